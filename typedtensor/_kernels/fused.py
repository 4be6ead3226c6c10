"""The fused kernel families, which a back end implements where that pays.

A method that returns None has no kernel for its arguments, and the primitive does the work in simpler ones. The
families with windows have defaults in `windows`. The rules in `traits` hold here too. Every buffer is float unless a
docstring says otherwise.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import NamedTuple, Protocol

from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.traits import Family

Pair = tuple[int, int]
Needs = tuple[bool, ...]  # which inputs want a gradient
Grads = tuple[Buffer | None, ...]  # one for each input, None where it is not wanted


class Softmax(Family):
    """Softmax along an axis, or with `log` its logarithm. A row whose maximum is not finite gives NaN."""

    def forward(self, x: Buffer, axis: int, log: bool) -> Buffer | None:
        return None

    def backward(self, grad: Buffer, y: Buffer, axis: int, log: bool) -> Buffer | None:
        return None


class CrossEntropy(Family):
    """-log_softmax(logits)[i, labels[i]], for float32 or float64 logits (N, C) and integer labels (N,).

    A row whose label is `ignored` has a loss and a gradient of 0. Any other label outside [0, C) is
    an `index_error`, as in `Gather`.
    """

    def forward(self, logits: Buffer, labels: Buffer, ignored: int | None) -> Buffer | None:
        return None

    def backward(self, grad: Buffer, logits: Buffer, labels: Buffer, ignored: int | None) -> Buffer | None:
        return None


class Normalization(NamedTuple):
    axes: Dims  # that the statistics are taken over
    eps: float
    center: bool  # without it the mean is 0, which is RMS norm


class Norm(Family):
    """(x - mean) / sqrt(variance + eps) * weight + bias. Weight and bias have one shape, which broadcasts to x's."""

    def forward(
        self, x: Buffer, weight: Buffer | None, bias: Buffer | None, how: Normalization
    ) -> tuple[Buffer, Buffer, Buffer] | None:
        """The result, then the mean and the biased variance with the axes kept, as `computed_as(x.dtype)`."""
        return None

    def backward(
        self,
        grad: Buffer,
        x: Buffer,
        weight: Buffer | None,
        mean: Buffer,
        variance: Buffer,
        how: Normalization,
        needs: Needs,
    ) -> Grads | None:
        """The gradients of x, weight and bias. A bias comes only with a weight."""
        return None


class Attending(NamedTuple):
    causal: bool  # query t sees the keys up to t + S - T
    scale: float
    dropout: float  # the probability that a weight is dropped

    @property
    def kept_factor(self) -> float:
        return 0.0 if self.dropout == 1 else 1 / (1 - self.dropout)


class Heads(NamedTuple):
    """The inputs of attention. The mask, which is bool_ and keeps where true, and the bias broadcast to the scores."""

    q: Buffer  # (*batch, T, D)
    k: Buffer  # (*batch, S, D)
    v: Buffer  # (*batch, S, E)
    mask: Buffer | None
    bias: Buffer | None
    key: int | None  # with dropout: weight number i of (*batch, T, S) is dropped if uniform(key, i) < dropout

    @property
    def scores(self) -> Dims:
        return (*self.q.shape[:-1], self.k.shape[-2])


class Attention(Family):
    """dropout(softmax(q @ k.T * scale + bias)) @ v, with memory that is linear in the length.

    A bias of -inf hides a key as the mask does, and a query that sees no key gives zeros.
    """

    def forward(self, heads: Heads, how: Attending) -> Buffer | None:
        return None

    def backward(self, grad: Buffer, heads: Heads, how: Attending, for_bias: bool) -> Grads | None:
        """The gradients of q, k and v, and `for_bias` that of the scores. Those of halves may be float32."""
        return None


class Resampling(NamedTuple):
    axis: int
    size: int  # the result's, along the axis
    transposed: bool = False


class Resample(Family):
    """y[i] = the sum over j of weights[j, i] * x[index[j, i]], along one axis of an x that is no half.

    Transposed, each weights[j, i] * x[i] is added to y[index[j, i]]. The two tables have one shape, and may begin with
    some of x's axes before that one. The int32 index is within range. A weight of 0 adds nothing, even to an infinity.
    """

    def forward(self, x: Buffer, index: Buffer, weights: Buffer, how: Resampling) -> Buffer | None:
        return None

    def weight_gradient(self, grad: Buffer, x: Buffer, index: Buffer, axis: int) -> Buffer | None:
        """Of a `forward` that is not transposed."""
        return None


class Int8Linear(Family):
    """x @ (levels * largest[:, None] / 127 + mean).T + bias, where uint8 `levels` hold int8. x may round to 14 bits."""

    def forward(self, x: Buffer, levels: Buffer, largest: Buffer, mean: Buffer, bias: Buffer | None) -> Buffer | None:
        return None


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
        """The gradients of x, weight and bias: the first if `weight` is given, the second if `x` is."""


class MaxPool(Family, Protocol):
    """The maximum of each window of x (N, C, H, W). The first maximum gets the gradient, and padding never wins."""

    @abstractmethod
    def forward(self, x: Buffer, window: Window) -> tuple[Buffer, Buffer]:
        """The result, and for `backward` each winner's row-major place in its window, as int32."""

    @abstractmethod
    def backward(self, grad: Buffer, winners: Buffer, window: Window) -> Buffer: ...


class AvgPool(Family, Protocol):
    """The mean of each window of x (N, C, H, W). Padding counts as zeros."""

    @abstractmethod
    def forward(self, x: Buffer, window: Window) -> Buffer: ...

    @abstractmethod
    def backward(self, grad: Buffer, window: Window) -> Buffer: ...
