"""Rules for the layers whose shapes depend on how they were built.

Each takes its layer's name and those of the constructor's parameters that bear on shapes, and gives a function of the
inputs' shapes. They only join up the rules that the layers themselves call at run time.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from typedtensor._rules import arithmetic, functional, layout, pools, windows
from typedtensor._rules.arguments import Dims, integers
from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.functional import even_split, layer_input
from typedtensor._rules.windows import Ints, Scale
from typedtensor._rules.wording import Kind

Rule: TypeAlias = Callable[..., Dims | list[Dims]]

RULES: dict[str, Callable[..., Rule]] = {}

# What a layer's first input must be, if not a float.
INPUTS: dict[str, Kind | None] = {
    "Embedding": "index",
    "ReLU": "number",
    **dict.fromkeys(
        ["Identity", "Flatten", "Unflatten", "Implicit", "Dropout", "PixelShuffle", "PixelUnshuffle", "_Pad"]
    ),
}
_PAD_MODES = {"ZeroPad": "constant", "ReflectionPad": "reflect", "ReplicationPad": "edge", "CircularPad": "wrap"}


def _rule_of(*names: str) -> Callable[[Callable[..., Rule]], None]:
    return lambda rule: RULES.update({name: partial(rule, name) for name in names})


def _ranks(*stems: str, most: int = 3) -> list[str]:
    return [f"{stem}{axes}d" for stem in stems for axes in range(1, most + 1)]


def _axes(name: str) -> int:
    return int(name[-2])


@_rule_of("Flatten")
def _flatten(name: str, start: int = 1, end: int = -1) -> Rule:
    return lambda x: layout.flatten(x, start, end)


@_rule_of("Unflatten")
def _unflatten(name: str, axis: int, sizes: Sequence[int]) -> Rule:
    return lambda x: layout.unflatten(x, axis, sizes)


@_rule_of("Softmax", "LogSoftmax")
def _softmax(name: str, axis: int = -1) -> Rule:
    return lambda x: arithmetic.along("softmax" if name == "Softmax" else "log_softmax", x, axis)


@_rule_of("PReLU")
def _prelu(name: str, num_parameters: int = 1) -> Rule:
    return lambda x: x if num_parameters in (1, UNKNOWN) else layer_input(name, x, "N", num_parameters, "...")


def _with_channels(name: str, x: Dims, result: Dims, in_channels: int, out_channels: int) -> Dims:
    """A convolution knows its channels even where its groups, and so its weight, are not known."""
    layer_input(name, x, "N", in_channels, "...")
    return result[0], out_channels, *result[2:]


@_rule_of(*_ranks("Conv"))
def _conv(
    name: str,
    in_channels: int,
    out_channels: int,
    kernel_size: Ints,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Rule:
    conv = partial(windows.conv, name.lower(), _axes(name))
    weight = functional.conv_weight(name, _axes(name), in_channels, out_channels, kernel_size, groups)
    windows.conv_padding(name, weight[2:], stride, padding, dilation)
    settings = weight, stride, padding, dilation, groups
    return lambda x: _with_channels(name, x, conv(x, *settings), in_channels, out_channels)


@_rule_of(*_ranks("ConvTranspose"))
def _conv_transpose(
    name: str,
    in_channels: int,
    out_channels: int,
    kernel_size: Ints,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Rule:
    conv = partial(windows.conv_transpose, f"conv_transpose{name[-2:]}", _axes(name))
    weight = functional.conv_weight(name, _axes(name), in_channels, out_channels, kernel_size, groups)
    settings = weight, stride, padding, output_padding, groups, dilation
    return lambda x: _with_channels(name, x, conv(x, *settings), in_channels, out_channels)


@_rule_of(*_ranks("MaxPool"))
def _max_pool(
    name: str,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
) -> Rule:
    return lambda x: pools.pool(name, _axes(name), x, kernel_size, stride, padding, dilation, ceil_mode)


@_rule_of(*_ranks("AvgPool"))
def _avg_pool(
    name: str, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, ceil_mode: bool = False
) -> Rule:
    return lambda x: pools.avg_pool(name, _axes(name), x, kernel_size, stride, padding, ceil_mode)


@_rule_of(*_ranks("AdaptiveMaxPool", "AdaptiveAvgPool"))
def _adaptive_pool(name: str, output_size: Ints) -> Rule:
    return lambda x: pools.adaptive(name, _axes(name), x, output_size)


@_rule_of(*_ranks(*_PAD_MODES, most=2))
def _pad(name: str, padding: Ints) -> Rule:
    def pad(x: Dims) -> Dims:
        sides = windows.pad_sides(name, _axes(name), x, padding)
        return layout.pad(x, [(0, 0)] * (len(x) - len(sides)) + sides, _PAD_MODES[name[:-2]])

    return pad


@_rule_of("PixelShuffle")
def _pixel_shuffle(name: str, upscale_factor: int) -> Rule:
    return lambda x: windows.pixel_shuffle(x, upscale_factor)


@_rule_of("PixelUnshuffle")
def _pixel_unshuffle(name: str, downscale_factor: int) -> Rule:
    return lambda x: windows.pixel_unshuffle(x, downscale_factor)


@_rule_of("GLU")
def _glu(name: str, axis: int = -1) -> Rule:
    return lambda x: functional.glu(x, axis)


@_rule_of("Upsample")
def _upsample(name: str, size: Ints | None = None, scale_factor: Scale | None = None, mode: str = "nearest") -> Rule:
    return lambda x: windows.upsample_layer(x, scale_factor, size, mode)


@_rule_of("LayerNorm", "RMSNorm")
def _layer_norm(name: str, normalized_shape: Ints) -> Rule:
    return lambda x: layer_input(name, x, "...", *integers(name, "a size", normalized_shape))


@_rule_of("GroupNorm")
def _group_norm(name: str, num_groups: int, num_channels: int) -> Rule:
    even_split(name, "num_channels", num_channels, "num_groups", num_groups)
    return lambda x: layer_input(name, x, "N", num_channels, "...")


@_rule_of("BatchNorm1d")
def _batch_norm(name: str, num_features: int) -> Rule:
    return lambda x: functional.batch_norm_1d(x, num_features)


@_rule_of("MultiheadAttention")
def _attention(name: str, embed_dim: int, num_heads: int) -> Rule:
    even_split(name, "embed_dim", embed_dim, "num_heads", num_heads)
    return partial(functional.multihead_attention, name, embed_dim, num_heads)


@_rule_of("TransformerEncoderLayer", "TransformerDecoderLayer")
def _transformer(name: str, d_model: int, nhead: int) -> Rule:
    even_split(name, "d_model", d_model, "nhead", nhead)
    attend = partial(functional.multihead_attention, name, d_model, nhead)

    def encode(x: Dims, mask: Dims | None = None, key_mask: Dims | None = None) -> Dims:
        return attend(x, x, x, mask, key_mask)

    def decode(
        x: Dims,
        memory: Dims,
        mask: Dims | None = None,
        key_mask: Dims | None = None,
        memory_mask: Dims | None = None,
        memory_key_mask: Dims | None = None,
    ) -> Dims:
        return attend(encode(x, mask, key_mask), memory, memory, memory_mask, memory_key_mask)

    return encode if name == "TransformerEncoderLayer" else decode


@_rule_of("GRU", "LSTM")
def _recurrent(name: str, input_size: int, hidden_size: int, num_layers: int = 1, bidirectional: bool = False) -> Rule:
    def run(x: Dims, state: Any = None, mask: Dims | None = None) -> list[Dims]:
        """The shapes of the output and of each part of the state."""
        output, wanted = functional.recurrent(name, x, input_size, hidden_size, num_layers, bidirectional)
        functional.recurrent_mask(name, output, mask)
        for part in () if state is None else state if name == "LSTM" else [state]:
            functional.recurrent_state(name, part, wanted)
        return [output, wanted, wanted]

    return run
