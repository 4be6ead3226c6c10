"""Every layer: what it gives for a right input, and what mypy says of a wrong one."""

from typing import Literal, reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, D, S, T
from typedtensor import Shape, Tensor, nn

rows, sequences, images = tt.zeros((8, 4)), tt.zeros((8, 5, 4)), tt.zeros((8, 3, 12, 10))
ids = tt.zeros((8, 5), dtype=tt.int64)


def activations() -> None:
    plain = nn.Sequential(nn.ReLU(), nn.LeakyReLU(), nn.ELU(), nn.GELU(), nn.SiLU(), nn.Sigmoid(), nn.Tanh())
    reveal_type(plain(rows))  # T: Tensor[tuple[8, 4], float32, Cpu, NoTape]
    hard = nn.Sequential(nn.ReLU6(), nn.Hardsigmoid(), nn.Hardswish())
    reveal_type(hard(rows).norm(1, keepdims=True))  # T: Tensor[tuple[8, 1], float32, Cpu, NoTape]
    more = nn.Sequential(nn.Softplus(), nn.Identity(), nn.Dropout(), nn.PReLU(), nn.Softmax(), nn.LogSoftmax(0))
    reveal_type(more(rows.trace()))  # T: Tensor[tuple[8, 4], float32, Cpu, Traced]
    nn.PReLU(3)(rows)  # E: [shape] PReLU: expected shape (N, 3, ...), got (8, 4)
    nn.Softmax(2)(rows)  # E: [shape] axis 2 is out of range for (8, 4)
    nn.LogSoftmax(-3)(rows)  # E: [shape] axis -3 is out of range for (8, 4)
    nn.Sigmoid()(ids)  # E: [dtype] needs a float tensor, not int64


def dense() -> None:
    reveal_type(nn.Linear(4, 2)(sequences))  # T: Tensor[tuple[8, 5, 2], float32, Cpu, NoTape]
    reveal_type(nn.Linear(4, 2).bias)  # T: Tensor[tuple[2], float32, Cpu, Weight]
    nn.Linear(5, 2)(sequences)  # E: [shape] expected shape (..., 5), got (8, 5, 4)
    nn.Linear(4, 2)(rows.astype(tt.float16))  # E: [dtype] float16
    nn.Linear(4, 2).to(tt.Cuda(0))(rows)  # E: [device] Cuda
    reveal_type(nn.Embedding(9, 6)(ids.trace()))  # T: Tensor[tuple[8, 5, 6], float32, Cpu, Traced]
    nn.Embedding(9, 6)(rows)  # E: [dtype] needs integer indices, not float32
    reveal_type(nn.Flatten()(images).shape)  # T: tuple[Dim[8], Dim[360]]
    reveal_type(nn.Unflatten(1, (2, -1))(rows).shape)  # T: tuple[Dim[8], Dim[2], Dim[2]]
    nn.Unflatten(1, (3, 2))(rows)  # E: [shape] unflatten


def containers() -> None:
    model = nn.Sequential(nn.Linear(4, 6), nn.Residual(nn.Linear(6, 6)), nn.Linear(6, 2))
    reveal_type(model(rows).shape)  # T: tuple[Dim[8], Dim[2]]
    reveal_type(model[0](rows).shape)  # T: tuple[Dim[8], Dim[6]]
    nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(5, 2))  # E: [shape] (..., 5)


def convolutions() -> None:
    reveal_type(nn.Conv1d(5, 2, 3)(sequences).shape)  # T: tuple[Dim[8], Dim[2], Dim[2]]
    reveal_type(nn.Conv2d(3, 6, (3, 5), 2, 1)(images).shape)  # T: tuple[Dim[8], Dim[6], Dim[6], Dim[4]]
    reveal_type(nn.Conv2d(3, 6, 4, padding="same", groups=3)(images).shape)  # T: tuple[Dim[8], Dim[6], Dim[12], Dim[10]]
    reveal_type(nn.ConvTranspose2d(3, 2, 4, 2, 1)(images).shape)  # T: tuple[Dim[8], Dim[2], Dim[24], Dim[20]]
    nn.Conv1d(4, 2, 3)(sequences)  # E: [shape] has 5 channels
    nn.Conv2d(3, 6, 11)(images)  # E: [shape] the window (11, 11) is larger than the input
    nn.Conv2d(3, 6, 3, groups=2)  # E: [shape] in_channels 3 is not divisible by groups 2
    nn.Conv2d(3, 6, 3, 2, "same")  # E: [shape] needs a stride of 1
    nn.ConvTranspose2d(2, 3, 4)(images)  # E: [shape] has 3 channels


def pools() -> None:
    reveal_type(nn.MaxPool1d(2)(sequences).shape)  # T: tuple[Dim[8], Dim[5], Dim[2]]
    reveal_type(nn.AvgPool1d(3, 1, 1)(sequences).shape)  # T: tuple[Dim[8], Dim[5], Dim[4]]
    nn.MaxPool1d(5)(sequences)  # E: [shape] the window 5 is larger than the input (8, 5, 4)
    reveal_type(nn.MaxPool2d(3, 2, 1)(images).shape)  # T: tuple[Dim[8], Dim[3], Dim[6], Dim[5]]
    reveal_type(nn.AvgPool2d((4, 2))(images).shape)  # T: tuple[Dim[8], Dim[3], Dim[3], Dim[5]]
    reveal_type(nn.AdaptiveMaxPool2d((2, 7))(images).shape)  # T: tuple[Dim[8], Dim[3], Dim[2], Dim[7]]
    reveal_type(nn.AdaptiveAvgPool2d(1)(images).shape)  # T: tuple[Dim[8], Dim[3], Dim[1], Dim[1]]
    reveal_type(nn.GlobalMaxPool2d()(images).shape)  # T: tuple[Dim[8], Dim[3]]
    reveal_type(nn.GlobalAvgPool2d()(images).shape)  # T: tuple[Dim[8], Dim[3]]
    reveal_type(nn.Upsample(scale_factor=2)(images).shape)  # T: tuple[Dim[8], Dim[3], Dim[24], Dim[20]]
    reveal_type(nn.Upsample(scale_factor=0.5)(images).shape)  # T: tuple[Dim[8], Dim[3], Dim[6], Dim[5]]
    reveal_type(nn.MaxPool2d(3, 2, ceil_mode=True)(images).shape)  # T: tuple[Dim[8], Dim[3], Dim[6], Dim[5]]
    reveal_type(nn.ReflectionPad2d((1, 2, 0, 0))(images).shape)  # T: tuple[Dim[8], Dim[3], Dim[12], Dim[13]]
    reveal_type(nn.PixelUnshuffle(2)(images).shape)  # T: tuple[Dim[8], Dim[12], Dim[6], Dim[5]]
    reveal_type(nn.Conv3d(1, 4, 3)(images[:, None]).shape)  # T: tuple[Dim[8], Dim[4], Dim[1], Dim[10], Dim[8]]
    reveal_type(nn.ConvTranspose1d(12, 4, 4, 2)(images[0]).shape)  # T: tuple[Dim[3], Dim[4], Dim[22]]
    nn.PixelShuffle(2)(images)  # E: [shape] the 3 channels of (8, 3, 12, 10) do not divide into squares of 2
    nn.ReflectionPad2d(10)(images)  # E: [shape] too short to pad by 10
    nn.GLU(1)(images)  # E: [shape] must have an even size
    nn.InstanceNorm2d(4)(images)  # E: [shape] InstanceNorm2d
    nn.Dropout1d()(images)  # E: [shape] Dropout1d
    reveal_type(nn.Upsample((5, 6), mode="bilinear")(images).shape)  # T: tuple[Dim[8], Dim[3], Dim[5], Dim[6]]
    nn.MaxPool2d(11)(images)  # E: [shape] is larger than the input
    nn.AvgPool2d(2)(sequences)  # E: [shape] (8, 5, 4)
    nn.GlobalAvgPool2d()(sequences)  # E: [shape] got (8, 5, 4)


def norms() -> None:
    reveal_type(nn.LayerNorm(4)(sequences).shape)  # T: tuple[Dim[8], Dim[5], Dim[4]]
    reveal_type(nn.RMSNorm((5, 4))(sequences).shape)  # T: tuple[Dim[8], Dim[5], Dim[4]]
    reveal_type(nn.GroupNorm(3, 3)(images).shape)  # T: tuple[Dim[8], Dim[3], Dim[12], Dim[10]]
    reveal_type(nn.BatchNorm1d(4)(rows).shape)  # T: tuple[Dim[8], Dim[4]]
    reveal_type(nn.BatchNorm2d(3)(images.trace()))  # T: Tensor[tuple[8, 3, 12, 10], float32, Cpu, Traced]
    reveal_type(nn.BatchNorm2d(3).running_var)  # T: Tensor[tuple[3], Any, Cpu, NoTape]
    nn.LayerNorm((4, 4))(sequences)  # E: [shape] LayerNorm: expected shape (..., 4, 4), got (8, 5, 4)
    nn.RMSNorm(5)(sequences)  # E: [shape] RMSNorm: expected shape (..., 5), got (8, 5, 4)
    nn.GroupNorm(8, 4)  # E: [shape] num_channels 4 is not divisible by num_groups 8
    nn.GroupNorm(2, 4)(images)  # E: [shape] got (8, 3, 12, 10)
    nn.BatchNorm1d(4)(sequences)  # E: [shape] expected shape (N, 4, L), got (8, 5, 4)
    nn.BatchNorm2d(10)(images)  # E: [shape] got (8, 3, 12, 10)


def implicit() -> None:
    reveal_type(nn.Implicit(6)(images).shape)  # T: tuple[Dim[8], Dim[6], Dim[1]]
    reveal_type(nn.Implicit(6, 2)(ids.trace()))  # T: Tensor[tuple[8, 6, 2], float32, Cpu, Traced]
    reveal_type(nn.ImplicitMul(3)(nn.ImplicitAdd(3)(images)).shape)  # T: tuple[Dim[8], Dim[3], Dim[12], Dim[10]]
    nn.ImplicitAdd(4)(images)  # E: [shape] got (8, 3, 12, 10)
    nn.ImplicitMul(5)(sequences)  # E: [shape] got (8, 5, 4)


def attention(x: Tensor[Shape[B, T, D]], memory: Tensor[Shape[B, S, D]], keep: Tensor[Shape[B, S], tt.bool_]) -> None:
    width = x.shape[2]
    layer = nn.MultiheadAttention(width, 4)
    y, weights = layer(x, memory, memory, key_mask=keep, need_weights=True)
    reveal_type(y.shape)  # T: tuple[Dim[B], Dim[T], Dim[D]]
    assert weights is not None
    reveal_type(weights.shape)  # T: tuple[Dim[B], Dim[T], Dim[S]]
    layer(x, memory, x)  # E: [shape] got (B, T, D)
    layer(x, x, x, key_mask=keep)  # E: [shape] (B, S)
    layer(x, memory, memory, mask=keep)  # E: [shape] the mask (B, S) does not broadcast to the scores (B, T, S)
    nn.MultiheadAttention(512, 7)  # E: [shape] embed_dim 512 is not divisible by num_heads 7

    encoder, decoder = nn.TransformerEncoderLayer(width, 4), nn.TransformerDecoderLayer(width, 4)
    reveal_type(decoder(x, encoder(memory, key_mask=keep), memory_key_mask=keep).shape)  # T: tuple[Dim[B], Dim[T], Dim[D]]
    encoder(x.transpose(1, 2))  # E: [shape] got (B, D, T)
    decoder(x, memory.transpose(0, 1))  # E: [shape] got (S, B, D)
    nn.TransformerEncoderLayer(6, 4)  # E: [shape] d_model 6 is not divisible by nhead 4


def one_traced_input_traces_the_result() -> None:
    y, _ = nn.MultiheadAttention(4, 2)(sequences, sequences.trace(), sequences)
    reveal_type(y)  # T: Tensor[tuple[8, 5, 4], float32, Cpu, Traced]
    decoder = nn.TransformerDecoderLayer(4, 2)
    reveal_type(decoder(sequences, sequences.trace()))  # T: Tensor[tuple[8, 5, 4], float32, Cpu, Traced]


def recurrent() -> None:
    output, h = nn.GRU(4, 6, 3, bidirectional=True)(sequences.trace())
    reveal_type(output)  # T: Tensor[tuple[8, 5, 12], float32, Cpu, Traced]
    reveal_type(h.shape)  # T: tuple[Dim[6], Dim[8], Dim[6]]
    lstm = nn.LSTM(4, 7)
    _, state = lstm(sequences)
    reveal_type(lstm(sequences, state)[1][1].shape)  # T: tuple[Dim[1], Dim[8], Dim[7]]
    lstm(images)  # E: [shape] got (8, 3, 12, 10)
    lstm(sequences, (h, h))  # E: [shape] (6, 8, 6)
    nn.GRU(4, 6)(sequences, h)  # E: [shape] the state must be (1, 8, 6), not (6, 8, 6)
    reveal_type(lstm(sequences.trace(), mask=sequences[:, :, 0] > 0)[0])  # T: Tensor[tuple[8, 5, 7], float32, Cpu, Traced]
    lstm(sequences, mask=sequences[0] > 0)  # E: [shape] the mask must be (8, 5), not (5, 4)
    lstm(sequences, mask=sequences[:, :, 0])  # E: [dtype] bool_

    reveal_type(nn.GRUCell(4, 6)(rows.trace()))  # T: Tensor[tuple[8, 6], float32, Cpu, Traced]
    cell = nn.LSTMCell(4, 6)
    reveal_type(cell(rows, cell(rows.trace()))[0])  # T: Tensor[tuple[8, 6], float32, Cpu, Traced]
    nn.GRUCell(4, 6)(rows, rows)  # E: [shape] got (8, 4)
    cell(rows, (rows, rows))  # E: [shape] (8, 4)


def annotated(conv: nn.Conv2d[Literal[3], D], norm: nn.LayerNorm[D]) -> None:
    reveal_type(norm(conv(images).mean((2, 3))).shape)  # T: tuple[Dim[8], Dim[D]]


def initialisers(model: nn.Module) -> None:
    reveal_type(nn.init.normal_(nn.Linear(4, 2).weight))  # T: Tensor[tuple[2, 4], float32, Cpu, Weight]
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Conv2d):
            nn.init.kaiming_normal_(module.weight)
            nn.init.zeros_(module.bias)
