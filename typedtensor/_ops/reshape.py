"""Ops that change a tensor's shape or the order of its axes. They copy only where no view can serve."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.layout import BROADCAST, PERMUTE, RESHAPE
from typedtensor._kernels.buffer import Dims
from typedtensor._ops._typing import DT, Dev, Tp
from typedtensor._rules import arrays

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def reshaped(name: str, x: AnyTensor, shape: Dims) -> AnyTensor:
    return apply(name, RESHAPE, shape, x)


def reshape(x: Tensor[Any, DT, Dev, Tp], *dims: int | Sequence[int]) -> Tensor[Any, DT, Dev, Tp]:
    """The same elements in the same order under a new shape, in which one size may be -1 for "the rest".

    >>> tt.arange(6).reshape(2, -1).tolist()
    [[0, 1, 2], [3, 4, 5]]
    """
    return reshaped("reshape", x, _rules.reshape(x.shape, *dims))


def flatten(x: Tensor[Any, DT, Dev, Tp], start: int = 0, end: int = -1) -> Tensor[Any, DT, Dev, Tp]:
    """Merge the axes from `start` to `end`, both included.

    >>> tt.zeros((64, 28, 28)).flatten(1).shape
    (64, 784)
    """
    return reshaped("flatten", x, _rules.flatten(x.shape, start, end))


def unflatten(x: Tensor[Any, DT, Dev, Tp], axis: int, sizes: Sequence[int]) -> Tensor[Any, DT, Dev, Tp]:
    """Split one axis into several, of which one size may be -1.

    >>> tt.zeros((5, 12)).unflatten(1, (3, -1)).shape
    (5, 3, 4)
    """
    return reshaped("unflatten", x, _rules.unflatten(x.shape, axis, sizes))


def squeeze(x: Tensor[Any, DT, Dev, Tp], axis: int | Sequence[int]) -> Tensor[Any, DT, Dev, Tp]:
    """Remove axes of size 1. They must be named, so that a batch of one does not vanish with them.

    >>> tt.zeros((1, 3, 1)).squeeze(-1).shape
    (1, 3)
    """
    return reshaped("squeeze", x, _rules.squeeze(x.shape, axis))


def unsqueeze(x: Tensor[Any, DT, Dev, Tp], axis: int) -> Tensor[Any, DT, Dev, Tp]:
    """Add an axis of size 1, which is `axis` in the result.

    >>> tt.zeros((2, 3)).unsqueeze(-1).shape
    (2, 3, 1)
    """
    return reshaped("unsqueeze", x, _rules.unsqueeze(x.shape, axis))


def expect_shape(x: Tensor[Any, DT, Dev, Tp], *dims: int | Sequence[int]) -> Tensor[Any, DT, Dev, Tp]:
    """x itself, once its shape is checked. From here on mypy knows the shape. -1 accepts any size.

    >>> tt.zeros((2, 784)).expect_shape(-1, 784).shape
    (2, 784)
    """
    _rules.expect_shape(x.shape, *dims)
    return x


def permute(x: Tensor[Any, DT, Dev, Tp], *axes: int | Sequence[int]) -> Tensor[Any, DT, Dev, Tp]:
    """Put the axes in the given order.

    >>> tt.zeros((2, 3, 4)).permute(2, 0, 1).shape
    (4, 2, 3)
    """
    return apply("permute", PERMUTE, tuple(_rules.permutation(x.shape, *axes)), x)


def transpose(x: Tensor[Any, DT, Dev, Tp], a: int, b: int) -> Tensor[Any, DT, Dev, Tp]:
    """Swap two axes.

    >>> tt.zeros((2, 3, 4)).transpose(-2, -1).shape
    (2, 4, 3)
    """
    _rules.transpose(x.shape, a, b)
    axes = list(range(x.ndim))
    axes[a], axes[b] = axes[b], axes[a]
    return apply("transpose", PERMUTE, tuple(axes), x)


def moveaxis(
    x: Tensor[Any, DT, Dev, Tp], source: int | Sequence[int], destination: int | Sequence[int]
) -> Tensor[Any, DT, Dev, Tp]:
    """Move an axis, or several, to new places. The others keep their order.

    >>> tt.zeros((2, 3, 4)).moveaxis(0, -1).shape
    (3, 4, 2)
    """
    return apply("moveaxis", PERMUTE, arrays.moved_axes(x.shape, source, destination), x)


def broadcast_to(x: Tensor[Any, DT, Dev, Tp], shape: int | Sequence[int]) -> Tensor[Any, DT, Dev, Tp]:
    """Repeat x along new leading axes and axes of size 1, with no copy.

    >>> tt.tensor([1, 2]).broadcast_to((2, 2)).tolist()
    [[1, 2], [1, 2]]
    """
    return apply("broadcast_to", BROADCAST, _rules.broadcast_to(x.shape, shape), x)
