"""A table of every layer and loss with small inputs. Gradient, device and PyTorch tests all read it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import typedtensor as tt
from typedtensor import nn


def tensors_in(result):
    """The tensors of a nested result, in order."""
    if isinstance(result, tuple):
        return tuple(x for part in result for x in tensors_in(part))
    return () if result is None else (result,)


def normal(*shape):
    return lambda generator: generator.standard_normal(shape)


def between(low, high, *shape):
    return lambda generator: generator.uniform(low, high, shape)


def distribution(*shape):
    return lambda generator: generator.dirichlet(np.full(shape[-1], 4.0), shape[:-1])


def fixed(values):
    return lambda generator: np.array(values)


def keep(*shape):
    """A random mask that keeps the first key, so that every query sees one."""
    return lambda generator: (generator.random(shape) < 0.6) | (np.arange(shape[-1]) == 0)


def call_plainly(subject, *inputs):
    return subject(*inputs)


@dataclass
class Case:
    name: str  # in `nn`
    inputs: list[Callable]
    args: tuple = ()
    options: dict = field(default_factory=dict)
    call: Callable = call_plainly
    variant: str = ""
    training: bool = True

    @property
    def is_layer(self):
        return isinstance(getattr(nn, self.name), type)

    @property
    def id(self):
        words = [self.name, *map(str, self.args), *(f"{key}={value}" for key, value in self.options.items())]
        return "-".join(filter(None, [*words, self.variant])).replace(" ", "")

    def make_inputs(self, dtype, device):
        generator = np.random.default_rng(1)
        arrays = [make(generator) for make in self.inputs]
        return [tt.tensor(a, dtype=dtype if a.dtype.kind == "f" else None, device=device) for a in arrays]

    def make(self, dtype, device):
        """The function under test, and its layer or None. No parameter or statistic keeps its tidy first value."""
        target = getattr(nn, self.name)
        if not self.is_layer:
            return lambda *inputs: self.call(lambda *a, **k: target(*a, **k, **self.options), *inputs), None
        layer = target(*self.args, **self.options)
        generator = np.random.default_rng(2)
        layer.load_state_dict({name: _scrambled(name, x, generator) for name, x in layer.state_dict().items()})
        layer = layer.astype(dtype).to(device)
        if not self.training:
            layer.eval()
        return self.bind(layer), layer

    def bind(self, layer):
        return lambda *inputs: tensors_in(self.call(layer, *inputs))


def _scrambled(name, x, generator):
    if x.dtype.kind != "float":
        return x
    return tt.tensor(generator.uniform(*((0.5, 1.5) if name == "running_var" else (-0.8, 0.8)), x.shape))


def case(name, *args, on, call=call_plainly, variant="", training=True, **options):
    return Case(name, on if isinstance(on, list) else [on], args, options, call, variant, training)


ROWS, SEQUENCES, IMAGES = normal(3, 4), normal(2, 4, 5), normal(2, 4, 5, 4)
VOLUMES = normal(1, 2, 3, 2, 3)
TOKENS, MEMORY = normal(2, 3, 4), normal(2, 5, 4)
UNPADDED = fixed([[True, False, False], [True, True, True]])
LABELS = fixed([1, 3, 0])

LAYERS = [
    case("Linear", 4, 2, on=ROWS),
    case("Linear", 4, 3, bias=False, on=TOKENS),
    case("Linear", 4, 1, on=normal(4)),
    *[case(name, on=ROWS) for name in ("ReLU", "GELU", "SiLU", "Sigmoid", "Tanh", "Softplus", "Identity")],
    *[case(name, on=fixed([-7.0, -2.5, -0.5, 0.5, 2.5, 4, 7])) for name in ("ReLU6", "Hardsigmoid", "Hardswish")],
    case("GELU", "tanh", on=ROWS),
    case("LeakyReLU", 0.2, on=ROWS),
    case("ELU", 0.7, on=ROWS),
    case("PReLU", on=ROWS),
    case("PReLU", 4, on=SEQUENCES),
    case("Softmax", -1, on=ROWS),
    case("LogSoftmax", 1, on=SEQUENCES),
    case("Dropout", 0.5, on=ROWS, training=False),
    case("Flatten", on=SEQUENCES),
    case("Flatten", 0, 1, on=SEQUENCES),
    case("Unflatten", 1, (2, -1), on=ROWS),
    case("Embedding", 5, 3, on=fixed([[4, 0, 4], [1, 2, 4]])),
    case("Embedding", 5, 3, -2, on=fixed([4, 0, 1]), variant="no padding"),
    case("Conv1d", 4, 2, 3, on=SEQUENCES),
    case("Conv1d", 4, 2, 2, 2, 1, 2, 2, False, on=SEQUENCES),
    case("Conv2d", 4, 2, 3, on=IMAGES),
    case("Conv2d", 4, 2, (3, 1), padding="same", dilation=2, bias=False, on=IMAGES),
    case("Conv2d", 4, 4, 2, (2, 1), (1, 0), 1, 4, on=IMAGES),
    case("ConvTranspose2d", 4, 2, 2, on=IMAGES),
    case("ConvTranspose2d", 4, 2, 3, 2, 1, (1, 0), 2, False, (1, 2), on=IMAGES),
    case("MaxPool1d", 2, on=SEQUENCES),
    case("AvgPool1d", 3, 2, 1, on=SEQUENCES),
    case("MaxPool2d", 2, on=IMAGES),
    case("MaxPool2d", 3, 2, 1, on=IMAGES),
    case("AvgPool2d", (2, 3), 1, 1, on=IMAGES),
    case("AdaptiveMaxPool2d", (3, 2), on=IMAGES),
    case("AdaptiveAvgPool2d", (2, 3), on=IMAGES),
    case("AdaptiveAvgPool2d", 1, on=IMAGES),
    case("GlobalMaxPool2d", on=IMAGES),
    case("GlobalAvgPool2d", on=IMAGES),
    case("Upsample", scale_factor=2, on=normal(1, 2, 2, 3)),
    case("Upsample", (5, 4), mode="bilinear", align_corners=True, on=normal(1, 2, 2, 3)),
    case("Upsample", scale_factor=2.0, on=SEQUENCES),
    case("Upsample", scale_factor=(1.5, 0.5), mode="bicubic", on=normal(1, 2, 2, 4)),
    case("Upsample", 3, mode="area", on=normal(1, 1, 2, 4, 3)),
    *[case(name, on=ROWS) for name in ("SELU", "Mish", "GLU")],
    case("Softplus", 2.5, on=ROWS),
    case("Conv1d", 4, 2, 4, padding="same", padding_mode="circular", on=SEQUENCES),
    case("Conv2d", 4, 2, 3, 2, (2, 1), padding_mode="reflect", on=IMAGES),
    case("Conv3d", 2, 2, 2, padding=(1, 0, 0), padding_mode="replicate", on=VOLUMES),
    case("ConvTranspose1d", 4, 2, 3, 2, 1, 1, on=SEQUENCES),
    case("ConvTranspose3d", 2, 1, 2, (2, 1, 1), on=VOLUMES),
    case("MaxPool1d", (3,), 2, 1, 2, on=SEQUENCES),
    case("MaxPool3d", 2, ceil_mode=True, on=VOLUMES),
    case("AvgPool3d", 2, 2, 1, True, False, on=VOLUMES),
    *[
        case(f"{name}{axes}d", *args, on=[SEQUENCES, IMAGES, VOLUMES][axes - 1])
        for name, args, ranks in [
            ("AdaptiveMaxPool", [2], (1, 3)),
            ("AdaptiveAvgPool", [2], (1, 3)),
            ("ZeroPad", [1], (1, 2)),
            ("ReplicationPad", [2], (1, 2)),
            ("CircularPad", [1], (1, 2)),
        ]
        for axes in ranks
    ],
    case("ReflectionPad1d", (2, 0), on=SEQUENCES),
    case("ReflectionPad2d", (1, 2, 3, 0), on=IMAGES),
    case("PixelShuffle", 2, on=IMAGES),
    case("PixelUnshuffle", 2, on=normal(1, 2, 2, 4)),
    case("Dropout1d", on=SEQUENCES, training=False),
    case("Dropout2d", on=IMAGES, training=False),
    case("Dropout3d", on=VOLUMES, training=False),
    case("InstanceNorm1d", 4, on=SEQUENCES),
    case("InstanceNorm2d", 4, 0.1, affine=True, on=IMAGES),
    case("InstanceNorm3d", 2, on=VOLUMES),
    case("LayerNorm", 4, on=TOKENS),
    case("LayerNorm", (3, 4), 0.1, bias=False, on=TOKENS),
    case("LayerNorm", 4, elementwise_affine=False, on=ROWS),
    case("RMSNorm", 4, on=TOKENS),
    case("RMSNorm", (3, 4), 0.1, False, on=TOKENS),
    case("GroupNorm", 2, 4, on=IMAGES),
    case("GroupNorm", 1, 4, 0.1, False, on=ROWS),
    case("BatchNorm1d", 4, on=ROWS),
    case("BatchNorm1d", 4, 0.1, 0.3, False, on=SEQUENCES),
    case("BatchNorm1d", 4, affine=False, on=ROWS, training=False, variant="eval"),
    case("BatchNorm2d", 4, on=IMAGES),
    case("BatchNorm2d", 4, 0.1, on=IMAGES, training=False, variant="eval"),
    case("BatchNorm3d", 2, on=VOLUMES),
    case("Implicit", 3, 2, on=LABELS),
    case("ImplicitAdd", 4, on=IMAGES),
    case("ImplicitMul", 4, on=IMAGES),
    case("MultiheadAttention", 4, 2, on=TOKENS, call=lambda f, x: f(x, x, x), variant="self"),
    case("MultiheadAttention", 4, 2, bias=False, on=[TOKENS, MEMORY, MEMORY], variant="cross"),
    case("MultiheadAttention", 4, 1, on=TOKENS, call=lambda f, x: f(x, x, x, causal=True), variant="causal"),
    case(
        "MultiheadAttention",
        *(4, 2),
        on=[TOKENS, MEMORY, keep(2, 3, 5), keep(2, 5)],
        call=lambda f, x, y, mask, keys: f(x, y, y, mask=mask, key_mask=keys),
        variant="mask for each example",
    ),
    case(
        "MultiheadAttention",
        *(4, 2),
        on=[TOKENS, keep(2, 2, 3, 3)],
        call=lambda f, x, mask: f(x, x, x, mask=mask, causal=True, need_weights=True),
        variant="mask for each head and weights",
    ),
    case("TransformerEncoderLayer", 4, 2, 6, 0.0, on=TOKENS),
    case(
        "TransformerEncoderLayer",
        *(4, 2, 6, 0.0, "gelu", 0.1, True, True, False),
        on=[TOKENS, keep(2, 3)],
        call=lambda f, x, keys: f(x, key_mask=keys, causal=True),
    ),
    case("TransformerDecoderLayer", 4, 2, 3, 0.0, on=[TOKENS, MEMORY], call=lambda f, x, y: f(x, y, causal=True)),
    case(
        "TransformerDecoderLayer",
        *(4, 1, 3, 0.0),
        norm_first=True,
        on=[TOKENS, MEMORY, keep(3, 3), keep(3, 5), keep(2, 5)],
        call=lambda f, x, y, own, across, keys: f(x, y, mask=own, memory_mask=across, memory_key_mask=keys),
    ),
    case("GRUCell", 4, 2, on=[ROWS, normal(3, 2)]),
    case("LSTMCell", 4, 2, False, on=ROWS),
    case("LSTMCell", 4, 2, on=[ROWS, normal(3, 2), normal(3, 2)], call=lambda f, x, h, c: f(x, (h, c))),
    case("GRU", 4, 2, on=TOKENS),
    case("GRU", 4, 2, 2, False, bidirectional=True, on=[TOKENS, normal(4, 2, 2)]),
    case("LSTM", 4, 2, bidirectional=True, on=TOKENS),
    *[
        case(
            name, 4, 2, 2, bidirectional=True, on=[TOKENS, UNPADDED], call=lambda f, x, m: f(x, mask=m), variant="mask"
        )
        for name in ("GRU", "LSTM")
    ],
    case("LSTM", 4, 2, 2, on=[TOKENS, normal(2, 2, 2), normal(2, 2, 2)], call=lambda f, x, h, c: f(x, (h, c))),
]

CLASS_WEIGHTS = between(0.5, 2, 4)
PROBABILITIES = between(0.1, 0.9, 3, 4)
HEADS, KEYS, VALUES = normal(2, 2, 3, 4), normal(2, 2, 5, 4), normal(2, 2, 5, 3)
TRANSCRIPTS = [normal(3, 4, 4), fixed([[1, 1], [2, 1], [2, 2]]), fixed([4, 3, 4]), fixed([2, 1, 0])]


def from_logits(loss, x, *others):
    """PyTorch's gradient of CTC is right only through a log-softmax."""
    return loss(x.log_softmax(-1) if hasattr(x, "log_softmax") else x, *others)


LOSSES = [
    each
    for reduction in ("mean", "sum", "none")
    for each in (
        case("mse_loss", on=[ROWS, ROWS], reduction=reduction),
        case("l1_loss", on=[ROWS, ROWS], reduction=reduction),
        case("huber_loss", on=[ROWS, ROWS], reduction=reduction, delta=0.75),
        case("smooth_l1_loss", on=[ROWS, ROWS], reduction=reduction, beta=1.5),
        case("binary_cross_entropy", on=[PROBABILITIES, PROBABILITIES], reduction=reduction),
        case("binary_cross_entropy_with_logits", on=[ROWS, PROBABILITIES], reduction=reduction),
        case("kl_div", on=[ROWS, distribution(3, 4)], reduction=reduction),
        case("nll_loss", on=[ROWS, LABELS], reduction=reduction),
        case("nll_loss", on=[ROWS, LABELS, CLASS_WEIGHTS], ignore_index=3, reduction=reduction),
        case("cross_entropy", on=[ROWS, LABELS], reduction=reduction),
        case("cross_entropy", on=[ROWS, distribution(3, 4)], reduction=reduction, variant="probabilities"),
        case("cross_entropy", on=[ROWS, LABELS, CLASS_WEIGHTS], reduction=reduction, variant="weighted"),
        case("cross_entropy", on=[ROWS, LABELS], label_smoothing=0.2, reduction=reduction),
        case("cross_entropy", on=[TOKENS, fixed([[0, -100, 3], [2, 2, -100]])], ignore_index=-100, reduction=reduction),
        case(
            "cross_entropy", on=[ROWS, LABELS, CLASS_WEIGHTS], ignore_index=0, label_smoothing=0.2, reduction=reduction
        ),
        case(
            "cross_entropy", on=[TOKENS, distribution(2, 3, 4), CLASS_WEIGHTS], label_smoothing=0.3, reduction=reduction
        ),
    )
] + [
    case("triplet_margin_loss", on=[ROWS, ROWS, ROWS], reduction="mean"),
    case("triplet_margin_loss", on=[TOKENS, TOKENS, TOKENS], margin=0.5, p=3, swap=True, reduction="none"),
    *[
        case("cosine_embedding_loss", on=[ROWS, ROWS, fixed([1, -1, -1])], margin=-0.5, reduction=reduction)
        for reduction in ("mean", "none")
    ],
    case("ctc_loss", on=TRANSCRIPTS, call=from_logits, reduction="mean"),
    case("ctc_loss", on=TRANSCRIPTS, call=from_logits, blank=3, reduction="none"),
    case("smooth_l1_loss", on=[ROWS, ROWS], beta=0),
    case("kl_div", on=[TOKENS, distribution(2, 3, 4)], variant="sequences"),
    case("kl_div", on=[TOKENS, distribution(2, 3, 4)], reduction="batchmean"),
    case("kl_div", on=[ROWS, ROWS], reduction="sum", log_target=True),
    case("cross_entropy", on=[normal(4), fixed(2)], variant="one example"),
    case("binary_cross_entropy", on=[PROBABILITIES, PROBABILITIES, CLASS_WEIGHTS], variant="weighted"),
    case(
        "binary_cross_entropy_with_logits",
        on=[ROWS, PROBABILITIES, between(0.5, 2, 3, 1), CLASS_WEIGHTS],
        call=lambda f, x, target, weight, positive: f(x, target, weight, pos_weight=positive),
        variant="weighted",
    ),
]

ATTENTION = [
    case("scaled_dot_product_attention", on=[HEADS, KEYS, VALUES]),
    case("scaled_dot_product_attention", on=[HEADS, KEYS, VALUES], causal=True, scale=0.3),
    case("scaled_dot_product_attention", on=[HEADS, KEYS, VALUES, keep(2, 1, 3, 5)], variant="masked"),
    case("scaled_dot_product_attention", on=[HEADS, normal(2, 1, 5, 4), normal(2, 1, 5, 3)], variant="shared keys"),
    case(
        "scaled_dot_product_attention",
        on=[normal(2, 4, 3, 4), normal(2, 2, 5, 4), normal(2, 2, 5, 3), normal(4, 1, 5)],
        call=lambda f, q, k, v, bias: f(q, k, v, bias=bias),
        enable_gqa=True,
        variant="biased",
    ),
]

ROTARY = [
    case("rotary_embedding", on=[HEADS]),
    case("rotary_embedding", on=[HEADS], base=100.0, interleaved=True),
]

CASES = LAYERS + LOSSES + ATTENTION + ROTARY
