"""The fused kernel families. `composed` builds each from the basic ones, and a back end overrides what pays.

The rules in `traits` hold here too. Every buffer is float unless a docstring says otherwise.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import NamedTuple, Protocol

from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.traits import Family

Pair = tuple[int, int]
Needs = tuple[bool, ...]  # which inputs want a gradient
Grads = tuple[Buffer | None, ...]  # one for each input, None where it is not wanted


class Softmax(Family, Protocol):
    """Softmax along an axis, or with `log` its logarithm. A row whose maximum is not finite gives NaN."""

    @abstractmethod
    def forward(self, x: Buffer, axis: int, log: bool) -> Buffer: ...

    @abstractmethod
    def backward(self, grad: Buffer, y: Buffer, axis: int, log: bool) -> Buffer: ...


class Linear(Family, Protocol):
    """x @ weight.T + bias, for x (M, K), weight (N, K) and bias (N,)."""

    @abstractmethod
    def forward(self, x: Buffer, weight: Buffer, bias: Buffer | None) -> Buffer: ...

    @abstractmethod
    def backward(self, grad: Buffer, x: Buffer | None, weight: Buffer | None, bias: bool) -> Grads:
        """The gradients of x, weight and bias: the first if `weight` is given, the second if `x` is."""


class CrossEntropy(Family, Protocol):
    """-log_softmax(logits)[i, labels[i]], for float32 or float64 logits (N, C) and integer labels (N,).

    A label outside [0, C) is an `index_error`, as in `Gather`.
    """

    @abstractmethod
    def forward(self, logits: Buffer, labels: Buffer) -> tuple[Buffer, Buffer]:
        """The losses (N,), and an (N, C) buffer for `backward`."""

    @abstractmethod
    def backward(self, grad: Buffer, saved: Buffer, labels: Buffer) -> Buffer: ...


class Norm(Family, Protocol):
    """(x - mean) / sqrt(variance + eps) * weight + bias, with the statistics taken over `axes`.

    Weight and bias have one shape, which broadcasts to x's. Without `center` the mean is 0, which is RMS norm.
    """

    @abstractmethod
    def forward(
        self, x: Buffer, weight: Buffer | None, bias: Buffer | None, axes: Dims, eps: float, center: bool
    ) -> tuple[Buffer, Buffer, Buffer]:
        """The result, then the mean and the biased variance with `axes` kept, as `computed_as(x.dtype)`."""

    @abstractmethod
    def backward(
        self,
        grad: Buffer,
        x: Buffer,
        weight: Buffer | None,
        mean: Buffer,
        variance: Buffer,
        axes: Dims,
        eps: float,
        center: bool,
        needs: Needs,
    ) -> Grads:
        """The gradients of x, weight and bias. A bias comes only with a weight."""


class Attention(Family, Protocol):
    """softmax(q @ k.T * scale) @ v, for q (*batch, T, D), k (*batch, S, D) and v (*batch, S, E).

    The bool_ mask broadcasts to (*batch, T, S), and true keeps. With `causal`, query t sees the keys up to
    t + S - T. A query that sees no key gives zeros.
    """

    @abstractmethod
    def forward(
        self, q: Buffer, k: Buffer, v: Buffer, mask: Buffer | None, causal: bool, scale: float
    ) -> tuple[Buffer, Buffer]:
        """The result, and the attention weights (*batch, T, S) for `backward`."""

    @abstractmethod
    def backward(self, grad: Buffer, q: Buffer, k: Buffer, v: Buffer, weights: Buffer, scale: float) -> Grads: ...


class Window(NamedTuple):
    """How a window slides over an image. Each pair is (height, width)."""

    image: Pair
    output: Pair
    size: Pair
    stride: Pair
    padding: Pair  # before the image; after it there is as much as `output` needs
    dilation: Pair = (1, 1)


class Conv(Family, Protocol):
    """Cross-correlation of x (N, C, H, W) with weight (O, C / groups, h, w), plus bias (O,)."""

    @abstractmethod
    def forward(self, x: Buffer, weight: Buffer, bias: Buffer | None, window: Window, groups: int) -> Buffer: ...

    @abstractmethod
    def backward(
        self, grad: Buffer, x: Buffer | None, weight: Buffer | None, bias: bool, window: Window, groups: int
    ) -> Grads:
        """As `Linear.backward`. The gradient of x is also the forward pass of a transposed convolution."""


class MaxPool(Family, Protocol):
    """The maximum of each window of x (N, C, H, W). The first maximum gets the gradient, and padding never wins."""

    @abstractmethod
    def forward(self, x: Buffer, window: Window) -> tuple[Buffer, Buffer]:
        """The result, and for `backward` each winner's row-major place in its window, as any integer dtype."""

    @abstractmethod
    def backward(self, grad: Buffer, winners: Buffer, window: Window) -> Buffer: ...


class AvgPool(Family, Protocol):
    """The mean of each window of x (N, C, H, W). Padding counts as zeros."""

    @abstractmethod
    def forward(self, x: Buffer, window: Window) -> Buffer: ...

    @abstractmethod
    def backward(self, grad: Buffer, window: Window) -> Buffer: ...
