"""Ops that depend on the order along an axis: running sums and products, and sorting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.layout import SLICE, whole
from typedtensor._core.primitives.reduce import SCAN, SORT
from typedtensor._dtypes import int64
from typedtensor._kernels import formulas
from typedtensor._kernels.records import Reduction
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, S, Tp
from typedtensor._ops.gather import gather

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def cumsum(x: Tensor[S, DT, Dev, Tp], axis: int) -> Tensor[S, DT, Dev, Tp]:
    """The running sum along an axis. Integers and booleans give int64.

    >>> tt.tensor([1, 2, 3]).cumsum(0).tolist()
    [1, 3, 6]
    """
    return _scan("cumsum", formulas.SUM, x, axis)


def cumprod(x: Tensor[S, DT, Dev, Tp], axis: int) -> Tensor[S, DT, Dev, Tp]:
    """The running product along an axis. Integers and booleans give int64. Its derivatives are exact at zeros too.

    >>> tt.tensor([2, 3, 4]).cumprod(0).tolist()
    [2, 6, 24]
    """
    return _scan("cumprod", formulas.PROD, x, axis)


def _scan(name: str, op: Reduction, x: AnyTensor, axis: int) -> AnyTensor:
    return apply(name, SCAN, (op, _rules.axis_index(name, x.shape, axis)), x.astype(_checks.operands(name, x)))


def _order(name: str, x: AnyTensor, axis: int, descending: bool) -> AnyTensor:
    axis = _rules.axis_index(name, x.shape, axis)
    return apply(name, SORT, (axis, _checks.flag(name, "the direction", descending)), x)


def argsort(x: Tensor[S, DT, Dev, Tp], axis: int = -1, descending: bool = False) -> Tensor[S, int64, Dev, Tp]:
    """The indices that sort x along an axis. Equal elements keep their order, and NaN counts as the largest.

    >>> tt.tensor([30, 10, 20]).argsort().tolist()
    [1, 2, 0]
    """
    return _order("argsort", x, axis, descending)


def sort(x: Tensor[S, DT, Dev, Tp], axis: int = -1, descending: bool = False) -> Tensor[S, DT, Dev, Tp]:
    """x in the order of `argsort`.

    >>> tt.tensor([30, 10, 20]).sort(descending=True).tolist()
    [30, 20, 10]
    """
    return gather(x, _order("sort", x, axis, descending), axis)


def topk(
    x: Tensor[Any, DT, Dev, Tp], k: int, axis: int = -1, largest: bool = True
) -> tuple[Tensor[Any, DT, Dev, Tp], Tensor[Any, int64, Dev, Tp]]:
    """The k largest or smallest values along an axis, in order, and their indices.

    >>> values, indices = tt.tensor([30, 10, 20]).topk(2)
    >>> values.tolist(), indices.tolist()
    ([30, 20], [0, 2])
    """
    shape = _rules.topk(x.shape, k, axis)
    indices = apply("topk", SLICE, (whole(shape), shape), _order("topk", x, axis, largest))
    return gather(x, indices, axis), indices
