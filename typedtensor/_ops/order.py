"""Ops that depend on the order along an axis: running sums and products, and sorting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._core.primitives.indexing import GATHER
from typedtensor._core.primitives.reduce import SCAN, SORT
from typedtensor._core.primitives.run import Run
from typedtensor._core.tensor import fixed, wants_gradient
from typedtensor._dtypes import computed_as, int64
from typedtensor._kernels import formulas, special
from typedtensor._kernels.buffer import Buffer, with_dim
from typedtensor._kernels.expr import equal, isnan, where
from typedtensor._kernels.records import Pointwise, Reduction
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, S, Tp
from typedtensor._ops.gather import gather

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

_IF_RECORD = Pointwise(lambda place, x, best: where(equal(x, best) | isnan(x), place, 0))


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


def cummax(x: Tensor[S, DT, Dev, Tp], axis: int) -> Tensor[S, DT, Dev, Tp]:
    """The running maximum along an axis, which is NaN from a NaN on. Of elements that tie, the last gets the gradient.

    >>> tt.tensor([1, 3, 2, 5]).cummax(0).tolist()
    [1, 3, 3, 5]
    """
    return _running_choice("cummax", formulas.MAX, x, axis)


def cummin(x: Tensor[S, DT, Dev, Tp], axis: int) -> Tensor[S, DT, Dev, Tp]:
    """The running minimum along an axis, as `cummax` is the maximum.

    >>> tt.tensor([3, 1, 2, 0]).cummin(0).tolist()
    [3, 1, 1, 0]
    """
    return _running_choice("cummin", formulas.MIN, x, axis)


def _running_choice(name: str, op: Reduction, x: AnyTensor, axis: int) -> AnyTensor:
    axis = _rules.axis_index(name, x.shape, axis)
    if type(x._data) is Buffer and not wants_gradient(x):
        return apply(name, SCAN, (op, axis), x)
    # A gather has the cheaper derivatives.
    run, values = Run.on_tensors(name, x._device), fixed(x)
    places = run(GENERATE, (formulas.POSITIONS, int64, with_dim((1,) * x.ndim, axis, x.shape[axis])))
    records = run.map(_IF_RECORD, places, values, run(SCAN, (op, axis), values))
    return apply(name, GATHER, (axis, False), x, run(SCAN, (formulas.MAX, axis), records))


def logcumsumexp(x: Tensor[S, DT, Dev, Tp], axis: int) -> Tensor[S, DT, Dev, Tp]:
    """log(cumsum(exp(x))) along an axis, without overflow.

    >>> tt.tensor([float("-inf"), 1000.0, 0.0]).logcumsumexp(0).tolist()
    [-inf, 1000.0, 1000.0]
    """
    dtype = _checks.operands("logcumsumexp", x)
    # The gradient reads the result, which a half would round too coarsely.
    return _scan("logcumsumexp", special.LOGSUMEXP, x.astype(computed_as(dtype)), axis).astype(dtype)


def ranked(name: str, x: AnyTensor, axis: int, descending: bool, start: int, count: int) -> AnyTensor:
    """The indices of the elements that sorting puts in `count` places from `start` on."""
    axis = _rules.axis_index(name, x.shape, axis)
    return apply(name, SORT, (axis, _checks.flag(name, "the direction", descending), start, count), x)


def _order(name: str, x: AnyTensor, axis: int, descending: bool) -> AnyTensor:
    return ranked(name, x, axis, descending, 0, x.shape[_rules.axis_index(name, x.shape, axis)])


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
    indices = ranked("topk", x, axis, largest, 0, shape[axis])
    return gather(x, indices, axis), indices
