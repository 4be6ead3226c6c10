"""What a chain can do to its tensor, `x`. Each `{hole arguments}` is filled by the method of that name in holes.py."""

_ELEMENTWISE = """abs sign square sqrt rsqrt reciprocal exp expm1 log log1p sin cos tanh erf floor ceil round isnan
    isinf isfinite nan_to_num relu leaky_relu elu sigmoid softplus silu gelu"""
_ACTIVATIONS = "ReLU ReLU6 Hardsigmoid Hardswish LeakyReLU ELU GELU SiLU Sigmoid Tanh Softplus Dropout Identity"

ANY_RANK = [
    f"x.{{one {_ELEMENTWISE}}}()",
    f"nn.{{one {_ACTIVATIONS}}}()(x)",
    "{one - ~ abs}(x)",
    "x.{one trace trace detach}()",
    "x.on_tape_of({like (2,)})",
    "nn.{one parameter buffer}(x)",
    "x.astype(tt.{one float16 bfloat16 float32 float32 float64 int32 int64 uint8 bool_})",
    "x.to(tt.Cpu()).to(device)",
    "x {one + - * / // % ** == != < <= > >= & | ^} {like {stretchable}}",
    "{like {stretchable}} {one + - * /} x",
    "x {one + - * / // % ** == < >= & |} {one 2 0.5 True}",
    "{one 2 0.5} {one + - * / // % **} x",
    "x {one + *} {earlier}",
    "tt.{one maximum minimum}(x, {one {like {stretchable}} 1 0.5})",
    "tt.where({mask {stretchable}}, x, {one {like {stretchable}} 1 0.5})",
    "x.masked_fill({mask {stretchable}}, {one 1 0.5})",
    "x.clip(0, {one 1 0.5})",
    "x.dropout(0.5)",
    "tt.{one zeros_like ones_like rand_like randn_like}(x)",
    "tt.full_like(x, {one 1 0.5})",
    "tt.{one zeros ones rand randn}({shape}, device=device)",
    "tt.full({shape}, {one 1 0.5 True}, device=device)",
    "tt.randint(0, 3, {shape}, device=device)",
    "tt.tensor({one 1.5 [1,2] [[1.0],[2.0]] [[True,False]] [[1,2.5,3]]}, device=device)",
    "x.{one sum mean prod max min any all var std norm logsumexp}({axes}, keepdims={flag})",
    "x.unsqueeze({one 0 -1 {axis}})",
    "x.broadcast_to(({n}, {sizes}))",
    "x.reshape({regrouped})",
    "x.expect_shape({sizes})",
    "x.tile({one 2 (2,1) (1,2,3)})",
    "x[{index}]",
    "tt.stack([x, {like {shape}}, x], {axis})",
    "tt.stack([x * 1 for _ in range({n})], {axis})",
    "{indices {shape}}.one_hot({n})",
    "{layer nn.Embedding({n}, {int})}({indices {shape}})",
    "nn.{one mse_loss l1_loss huber_loss smooth_l1_loss}(x, {like {shape}}, reduction={reduction})",
    "nn.binary_cross_entropy_with_logits(x, {like {shape}}, reduction={reduction})",
    "nn.binary_cross_entropy(x.nan_to_num().sigmoid(), {like {shape}}, reduction={reduction})",
    "x.{one sum abs}().backward()[x]",
]

WITH_AN_AXIS = [
    "x.{one argmax argmin}({axis}, keepdims={flag})",
    "x.{one softmax log_softmax cumsum cumprod sort argsort normalize flip}({axis})",
    "nn.{one Softmax LogSoftmax}({axis})(x)",
    "x.roll({int}, {axis})",
    "x.topk({int}, {axis})[{one 0 1}]",
    "x.nan_to_num().categorical()",
    "x.flatten({axis})",
    "x.flatten({axis}, {axis})",
    "nn.Flatten({axis})(x)",
    "x.unflatten({k}, ({int}, -1))",
    "nn.Unflatten({k}, (-1, {int}))(x)",
    "x.rearrange('... (a b) -> b ... a', b={int})",
    "x.squeeze({axis})",
    "x.permute({permutation})",
    "x.transpose({axis}, {axis})",
    "x.chunk({int}, {axis})[{one 0 -1}]",
    "x.split([1, {size {k}} - 1], {k})[{one 0 1}]",
    "tt.concat([x, {like {shape_with {k} {int}}}], {k})",
    "tt.concat(x.chunk(2, {k}), {one {k} {axis}})",
    "x.pad({one 1 (1,2) {widths}})",
    "x.gather({indices {shape_with {k} {int}}}, {k})",
    "x.scatter_add({indices {shape_with {k} {n}}}, {like {shape_with {k} {n}}}, {k})",
    "x.take({indices ({int}, {int})}, {axis})",
    "x.select({indices {shape_before {k}}}, {k})",
    "x @ {like ({size -1}, {int})}",
    "x @ {like ({size -1},)}",
    "x.prelu({like {one (1,) {stretchable}}})",
    "tt.einsum('...i,ij->...j', x, {like ({size -1}, {int})})",
    "tt.{one arange eye randperm}({size {k}}, device=device)",
    "{layer nn.Linear({size -1}, {one {int} {size {k}}})}(x)",
    "{layer nn.{one LayerNorm RMSNorm}({size -1})}(x)",
    "{layer nn.Sequential(nn.Linear({size -1}, {n}), nn.ReLU(), nn.Linear({n}, {int}))}(x)",
    "{layer nn.Residual(nn.Linear({size -1}, {size -1}))}(x)",
    "nn.{one cross_entropy nll_loss}(x, {indices {shape_before -1}}, reduction={reduction})",
    "nn.{one cross_entropy kl_div}(x, {like {shape}}, reduction={reduction})",
    "nn.accuracy(x, {indices {shape_before -1}})",
]

WITH_TWO_AXES = [
    "x.{one tril triu}({int})",
    "x @ x.transpose(-1, -2)",
    "{like ({int}, {size -2})} @ x",
    "tt.einsum('...ij,...kj->...{one ik ki i}', x, {like {shape_with -2 {int}}})",
    "nn.scaled_dot_product_attention(x, {like {shape_with -2 {n}}}, {like {shape_with -2 {n}}}, causal={flag})",
    "nn.scaled_dot_product_attention(x, x, x, {mask ({size -2}, {size -2})})",
    "{layer nn.LayerNorm(({size -2}, {size -1}))}(x)",
    "{layer nn.PReLU({one 1 {size 1}})}(x)",
    "{layer nn.GroupNorm({int}, {size 1})}(x)",
    "{layer nn.Implicit({int}, {int})}(x)",
]

MATRIX = [
    "x.T",
    "{layer nn.BatchNorm1d({size 1})}(x)",
    "{layer nn.GRUCell({size 1}, {n})}(x, {one None {like ({size 0}, {n})}})",
    "{layer nn.LSTMCell({size 1}, {n})}(x, ({like ({size 0}, {n})}, {like ({size 0}, {n})}))[{one 0 1}]",
]

SEQUENCES = [
    "x.conv1d({like ({int}, {size 1}, {int})}, {int}, {one 0 1 'same'}, {one 1 2})",
    "{layer nn.Conv1d({size 1}, {int}, {int}, stride={int}, padding={one 0 2})}(x)",
    "{layer nn.BatchNorm1d({size 1})}(x)",
    "nn.{one MaxPool1d AvgPool1d}({int}, {one None {int}}, {one 0 0 1})(x)",
    "{layer nn.GRU({size 2}, {n}, {int}, bidirectional={flag})}(x)[{one 0 1}]",
    "{layer nn.GRU({size 2}, {n})}(x, {like (1, {size 0}, {n})})[{one 0 1}]",
    "{layer nn.LSTM({size 2}, {n}, {int}, bidirectional={flag})}(x)[{one 0 1][0 1][1}]",
    "{layer nn.MultiheadAttention({size 2}, {int})}(x, {like {shape_with 1 {n}}}, {like {shape_with 1 {n}}})[0]",
    "{layer nn.MultiheadAttention({size 2}, 1)}(x, x, x, key_mask={mask {shape_before 2}})[0]",
    "{layer nn.TransformerEncoderLayer({size 2}, {int}, 4)}(x, mask={mask ({size 1}, {size 1})})",
    "{layer nn.TransformerDecoderLayer({size 2}, {int}, 4)}(x, {like {shape_with 1 {n}}})",
]

IMAGES = [
    "x.conv2d({like ({int}, {size 1}, {int}, {int})}, {pair}, {one 0 1 (2,0) 'same'}, {one 1 2})",
    "x.conv_transpose2d({like ({size 1}, {int}, {int}, {int})}, {pair}, {one 0 1}, {one 0 0 1})",
    "x.{one max_pool2d avg_pool2d}({pair}, {one None {pair}}, {one 0 0 1})",
    "x.{one adaptive_max_pool2d adaptive_avg_pool2d upsample2d}({pair})",
    "{layer nn.Conv2d({size 1}, {int}, {pair}, {pair}, {one 0 1 (0,2) 'valid'}, dilation={one 1 2})}(x)",
    "{layer nn.Conv2d({size 1}, {size 1}, 3, padding='same', groups={one 2 {size 1}})}(x)",
    "{layer nn.ConvTranspose2d({size 1}, {int}, {pair}, {pair}, {one 0 1})}(x)",
    "{layer nn.{one BatchNorm2d ImplicitAdd ImplicitMul}({size 1})}(x)",
    "nn.{one MaxPool2d AvgPool2d}({pair}, {one None {pair}}, {one 0 0 1})(x)",
    "nn.{one AdaptiveMaxPool2d AdaptiveAvgPool2d}({pair})(x)",
    "nn.{one GlobalMaxPool2d GlobalAvgPool2d}()(x)",
    "nn.Upsample({one size scale_factor}={pair})(x)",
    "{layer nn.Sequential(nn.Conv2d({size 1}, {n}, {pair}), nn.BatchNorm2d({n}), nn.MaxPool2d(2), nn.Flatten())}(x)",
]

ALL = ANY_RANK + WITH_AN_AXIS + WITH_TWO_AXES + MATRIX + SEQUENCES + IMAGES


def suiting(rank):
    """The steps for a tensor of that rank. Those that suit no other are listed twice, to be drawn as often."""
    special = {2: MATRIX, 3: SEQUENCES, 4: IMAGES}.get(rank, [])
    return ANY_RANK + (WITH_AN_AXIS if rank >= 1 else []) + (WITH_TWO_AXES if rank >= 2 else []) + 2 * special
