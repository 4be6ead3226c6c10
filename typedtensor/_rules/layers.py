"""Rules for the layers whose shapes depend on how they were built.

Each has its layer's name, the constructor's parameters that bear on shapes, and a call that takes the inputs' shapes.
They only join up the rules that the layers themselves call at run time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from typedtensor._rules import arithmetic, functional, layout, windows
from typedtensor._rules.arguments import Dims, integers
from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.functional import even_split, layer_input
from typedtensor._rules.windows import Ints

RULES: dict[str, type] = {}


class _Rule:
    def __init_subclass__(cls) -> None:
        RULES[cls.__name__] = cls

    @property
    def name(self) -> str:
        return type(self).__name__


@dataclass
class Flatten(_Rule):
    start: int = 1
    end: int = -1

    def __call__(self, x: Dims) -> Dims:
        return layout.flatten(x, self.start, self.end)


@dataclass
class Unflatten(_Rule):
    axis: int
    sizes: Sequence[int]

    def __call__(self, x: Dims) -> Dims:
        return layout.unflatten(x, self.axis, self.sizes)


@dataclass
class Softmax(_Rule):
    axis: int = -1

    def __call__(self, x: Dims) -> Dims:
        return arithmetic.along("softmax", x, self.axis)


class LogSoftmax(Softmax):
    def __call__(self, x: Dims) -> Dims:
        return arithmetic.along("log_softmax", x, self.axis)


@dataclass
class PReLU(_Rule):
    num_parameters: int = 1

    def __call__(self, x: Dims) -> Dims:
        is_shared = self.num_parameters == 1 or self.num_parameters is UNKNOWN
        return x if is_shared else layer_input(self.name, x, "N", self.num_parameters, "...")


@dataclass
class Conv2d(_Rule):
    in_channels: int
    out_channels: int
    kernel_size: Ints
    stride: Ints = 1
    padding: Ints | str = 0
    dilation: Ints = 1
    groups: int = 1

    def __post_init__(self) -> None:
        self.axes = 1 if isinstance(self, Conv1d) else 2
        self.weight = _conv_weight(self, self.axes)
        windows.conv_padding(self.name, self.weight[2:], self.stride, self.padding, self.dilation)

    def __call__(self, x: Dims) -> Dims:
        rule = windows.conv1d if self.axes == 1 else windows.conv2d
        return _with_channels(rule(x, self.weight, self.stride, self.padding, self.dilation, self.groups), self, x)


class Conv1d(Conv2d):
    pass


@dataclass
class ConvTranspose2d(_Rule):
    in_channels: int
    out_channels: int
    kernel_size: Ints
    stride: Ints = 1
    padding: Ints = 0
    output_padding: Ints = 0
    groups: int = 1
    dilation: Ints = 1

    def __post_init__(self) -> None:
        self.weight = _conv_weight(self, 2)

    def __call__(self, x: Dims) -> Dims:
        settings = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return _with_channels(windows.conv_transpose2d(x, self.weight, *settings), self, x)


def _conv_weight(layer: Conv2d | ConvTranspose2d, axes: int) -> Dims:
    sizes = layer.in_channels, layer.out_channels, layer.kernel_size, layer.groups
    return functional.conv_weight(layer.name, axes, *sizes)


def _with_channels(result: Dims, layer: Conv2d | ConvTranspose2d, x: Dims) -> Dims:
    """The layer knows its channels even where its groups, and so its weight, are not known."""
    layer_input(layer.name, x, "N", layer.in_channels, "...")
    return result[0], layer.out_channels, *result[2:]


@dataclass
class MaxPool1d(_Rule):
    kernel_size: int
    stride: int | None = None
    padding: int = 0

    def __call__(self, x: Dims) -> Dims:
        return functional.pool1d(self.name, x, self.kernel_size, self.stride, self.padding)


class AvgPool1d(MaxPool1d):
    pass


@dataclass
class MaxPool2d(_Rule):
    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0

    def __call__(self, x: Dims) -> Dims:
        return windows.max_pool2d(x, self.kernel_size, self.stride, self.padding)


class AvgPool2d(MaxPool2d):
    def __call__(self, x: Dims) -> Dims:
        return windows.avg_pool2d(x, self.kernel_size, self.stride, self.padding)


@dataclass
class AdaptiveMaxPool2d(_Rule):
    output_size: Ints

    def __call__(self, x: Dims) -> Dims:
        return windows.adaptive_max_pool2d(x, self.output_size)


class AdaptiveAvgPool2d(AdaptiveMaxPool2d):
    def __call__(self, x: Dims) -> Dims:
        return windows.adaptive_avg_pool2d(x, self.output_size)


@dataclass
class Upsample(_Rule):
    size: Ints | None = None
    scale_factor: Ints | None = None

    def __call__(self, x: Dims) -> Dims:
        return windows.upsample2d(x, self.scale_factor, self.size)


@dataclass
class LayerNorm(_Rule):
    normalized_shape: Ints

    def __call__(self, x: Dims) -> Dims:
        return layer_input(self.name, x, "...", *integers(self.name, "a size", self.normalized_shape))


class RMSNorm(LayerNorm):
    pass


@dataclass
class GroupNorm(_Rule):
    num_groups: int
    num_channels: int

    def __post_init__(self) -> None:
        even_split(self.name, "num_channels", self.num_channels, "num_groups", self.num_groups)

    def __call__(self, x: Dims) -> Dims:
        return layer_input(self.name, x, "N", self.num_channels, "...")


@dataclass
class BatchNorm1d(_Rule):
    num_features: int

    def __call__(self, x: Dims) -> Dims:
        return functional.batch_norm_1d(x, self.num_features)


@dataclass
class MultiheadAttention(_Rule):
    embed_dim: int
    num_heads: int

    def __post_init__(self) -> None:
        even_split(self.name, "embed_dim", self.embed_dim, "num_heads", self.num_heads)

    def __call__(
        self, query: Dims, key: Dims, value: Dims, mask: Dims | None = None, key_mask: Dims | None = None
    ) -> Dims:
        sizes = self.embed_dim, self.num_heads
        return functional.multihead_attention(self.name, *sizes, query, key, value, mask, key_mask)


@dataclass
class _Transformer(_Rule):
    d_model: int
    nhead: int

    def __post_init__(self) -> None:
        even_split(self.name, "d_model", self.d_model, "nhead", self.nhead)

    def attend(self, x: Dims, source: Dims, mask: Dims | None, key_mask: Dims | None) -> Dims:
        return functional.multihead_attention(self.name, self.d_model, self.nhead, x, source, source, mask, key_mask)


class TransformerEncoderLayer(_Transformer):
    def __call__(self, x: Dims, mask: Dims | None = None, key_mask: Dims | None = None) -> Dims:
        return self.attend(x, x, mask, key_mask)


class TransformerDecoderLayer(_Transformer):
    def __call__(
        self,
        x: Dims,
        memory: Dims,
        mask: Dims | None = None,
        key_mask: Dims | None = None,
        memory_mask: Dims | None = None,
        memory_key_mask: Dims | None = None,
    ) -> Dims:
        return self.attend(self.attend(x, x, mask, key_mask), memory, memory_mask, memory_key_mask)


@dataclass
class GRU(_Rule):
    input_size: int
    hidden_size: int
    num_layers: int = 1
    bidirectional: bool = False

    def __call__(self, x: Dims, state: Any = None, mask: Dims | None = None) -> list[Dims]:
        """The shapes of the output and of each part of the state."""
        sizes = self.input_size, self.hidden_size, self.num_layers, self.bidirectional
        output, wanted = functional.recurrent(self.name, x, *sizes)
        functional.recurrent_mask(self.name, output, mask)
        for part in () if state is None else state if isinstance(self, LSTM) else [state]:
            functional.recurrent_state(self.name, part, wanted)
        return [output, wanted, wanted]


class LSTM(GRU):
    pass
