"""Ops that choose between values, element by element."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._core.primitives.run import Run
from typedtensor._core.tensor import is_tensor
from typedtensor._dtypes import DType, bool_, float32, int64
from typedtensor._kernels import formulas
from typedtensor._kernels.buffer import Dims
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import binary, unary
from typedtensor._ops._typing import DT, Dev, S, Tp

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def where(
    mask: Tensor[Any, bool_, Dev, Any], a: Tensor[Any, DT, Dev, Any] | float, b: Tensor[Any, DT, Dev, Any] | float
) -> Tensor[Any, DT, Dev, Any]:
    """`a` where the mask is true, else `b`. All three broadcast. Two Python numbers get the dtype of `tt.tensor`.

    >>> x = tt.tensor([-1.0, 2.0])
    >>> tt.where(x > 0, x, 9).tolist()
    [9.0, 2.0]
    """
    tensors: list[AnyTensor] = [x for x in (a, b) if is_tensor(x)]
    _checks.mask("where", tensors[0] if tensors else _checks.tensor("where", mask), mask)
    if tensors:
        _checks.alike("where", *tensors)
    dtype = tensors[0].dtype if tensors else dtype_of_numbers("where", a, b)
    values = [x if is_tensor(x) else _checks.scalar("where", x, dtype) for x in (a, b)]
    _rules.broadcast("where", mask.shape, *(x.shape for x in tensors))
    return apply("where", MAP, (formulas.WHERE, dtype), *values, mask)


def dtype_of_numbers(op: str, *values: object) -> type[DType]:
    numbers = [_checks.number(op, value) for value in values]
    if any(isinstance(number, float) for number in numbers):
        return float32
    return bool_ if all(isinstance(number, bool) for number in numbers) else int64


def masked_fill(
    x: Tensor[S, DT, Dev, Any], mask: Tensor[Any, bool_, Dev, Any], value: Tensor[Any, DT, Dev, Any] | float
) -> Tensor[S, DT, Dev, Any]:
    """x with `value` wherever the mask is true. The mask broadcasts to x, as does a value that is a tensor.

    >>> tt.tensor([1.0, 2.0]).masked_fill(tt.tensor([True, False]), float("-inf")).tolist()
    [-inf, 2.0]
    """
    _checks.mask("masked_fill", x, mask)
    fill = _checks.beside("masked_fill", x, value)
    _rules.masked_fill(x.shape, mask.shape, shape_of(fill))
    return apply("masked_fill", MAP, (formulas.WHERE, x.dtype), fill, x, mask)


def shape_of(x: AnyTensor | float) -> Dims:
    return x.shape if is_tensor(x) else ()


def maximum(a: Tensor[Any, DT, Dev, Any] | float, b: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """The larger of each pair, or NaN if either is. A tie splits the gradient.

    >>> tt.maximum(tt.tensor([1, 5]), 3).tolist()
    [3, 5]
    """
    return binary("maximum", formulas.MAXIMUM, a, b)


def minimum(a: Tensor[Any, DT, Dev, Any] | float, b: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """The smaller of each pair, or NaN if either is. A tie splits the gradient.

    >>> tt.minimum(tt.tensor([1, 5]), 3).tolist()
    [1, 3]
    """
    return binary("minimum", formulas.MINIMUM, a, b)


@overload
def clip(x: Tensor[S, DT, Dev, Tp], low: float | None = None, high: float | None = None) -> Tensor[S, DT, Dev, Tp]: ...
@overload
def clip(
    x: Tensor[S, DT, Dev, Any],
    low: Tensor[Any, DT, Dev, Any] | float | None = None,
    high: Tensor[Any, DT, Dev, Any] | float | None = None,
) -> Tensor[S, DT, Dev, Any]: ...
def clip(x: AnyTensor, low: AnyTensor | float | None = None, high: AnyTensor | float | None = None) -> AnyTensor:
    """x limited to [low, high]. The gradient passes inside that range, ends included, and outside it goes to the bound.

    A bound is a number, or a tensor that broadcasts to x. Where tensors put `low` above `high`, the result is `high`.

    >>> tt.tensor([-2.0, 0.5, 2.0]).clip(0, 1).tolist(), tt.tensor([1, 5]).clip(high=tt.tensor([3, 4])).tolist()
    ([0.0, 0.5, 1.0], [1, 4])
    """
    lowest, highest = formulas.limits(x.dtype)
    low = lowest if low is None else _checks.beside("clip", x, low)
    high = highest if high is None else _checks.beside("clip", x, high)
    if is_tensor(low) or is_tensor(high):
        _rules.clip(x.shape, shape_of(low), shape_of(high))
    elif low > high:
        raise ValueError(f"clip: low ({low}) is above high ({high})")
    return unary("clip", formulas.CLIP, x, low, high)


def lerp(
    a: Tensor[Any, DT, Dev, Any], b: Tensor[Any, DT, Dev, Any] | float, weight: Tensor[Any, DT, Dev, Any] | float
) -> Tensor[Any, DT, Dev, Any]:
    """a + weight * (b - a), which is exactly `b` for a weight of 1. All three broadcast.

    >>> tt.lerp(tt.tensor([0.0, 4.0]), 8, 0.25).tolist()
    [2.0, 5.0]
    """
    _checks.operands("lerp", a)
    others = [_checks.beside("lerp", a, each) for each in (b, weight)]
    _rules.broadcast("lerp", a.shape, *map(shape_of, others))
    return unary("lerp", formulas.LERP, a, *others)


def _triangle(name: str, x: AnyTensor, k: int, upper: bool) -> AnyTensor:
    diagonal = max(-(2**62), min(_rules.integer(name, "k", k), 2**62))  # what a kernel's integers hold
    return _checks.tensor(name, Run.on_tensors(name, x._device).triangle(x, diagonal, upper))


def tril(x: Tensor[S, DT, Dev, Tp], k: int = 0) -> Tensor[S, DT, Dev, Tp]:
    """Zero what is above the k-th diagonal of the last two axes.

    >>> tt.ones((2, 2), dtype=tt.bool_).tril().tolist()
    [[True, False], [True, True]]
    """
    _rules.tril(x.shape, k)
    return _triangle("tril", x, k, upper=False)


def triu(x: Tensor[S, DT, Dev, Tp], k: int = 0) -> Tensor[S, DT, Dev, Tp]:
    """Zero what is below the k-th diagonal of the last two axes.

    >>> tt.ones((2, 2)).triu(1).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    _rules.triu(x.shape, k)
    return _triangle("triu", x, k, upper=True)
