"""The reverses of `gather` and `take`. Each gives a new tensor. A negative index counts from the end."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._core.primitives.run import Run
from typedtensor._dtypes import computed_as, int32
from typedtensor._kernels import formulas
from typedtensor._kernels.buffer import with_dim
from typedtensor._kernels.expr import where
from typedtensor._kernels.records import Reduction, Unary
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, S
from typedtensor._ops.reshape import reshaped
from typedtensor._ops.writes import merged, operand
from typedtensor._rules import writes

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

_REDUCTIONS = {"sum": formulas.SUM, "mean": formulas.SUM, "max": formulas.MAX, "min": formulas.MIN}
_MEAN = Unary(value=lambda x, n: where(n > 0, x / n, x), derivative=lambda x, n, y: where(n > 0, 1 / n, 1))


def _scattered(
    name: str, op: Reduction, x: AnyTensor, index: AnyTensor, given: AnyTensor | float, axis: int
) -> AnyTensor:
    _checks.index(name, x, index)
    source = operand(name, x, given)
    writes.scatter(name, x.shape, index.shape, source.shape, axis)
    axis = _rules.axis_index(name, x.shape, axis)
    source, reached = (
        Run.on_tensors(name, x._device).broadcast(source, index.shape),
        with_dim(index.shape, axis, x.shape[axis]),
    )
    if reached == x.shape:
        return merged(name, op, x, index, source, axis)
    corner = tuple(map(slice, reached))  # the index is shorter than x on other axes
    return x.at[corner].set(merged(name, op, x[corner], index, source, axis))


def scatter(
    x: Tensor[S, DT, Dev, Any], index: Tensor[Any, Any, Dev, Any], source: Tensor[Any, DT, Dev, Any] | float, axis: int
) -> Tensor[S, DT, Dev, Any]:
    """For axis 1, x with source[i, j] put at [i, index[i, j]]. Where an index repeats, the last value stays.

    >>> tt.zeros((2, 3)).scatter(tt.tensor([[2], [0]]), 1, axis=1).tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    return _scattered("scatter", formulas.LAST, x, index, source, axis)


def scatter_add(
    x: Tensor[S, DT, Dev, Any], index: Tensor[Any, Any, Dev, Any], source: Tensor[Any, DT, Dev, Any], axis: int
) -> Tensor[S, DT, Dev, Any]:
    """The reverse of `gather`: for axis 1, x with source[i, j] added at [i, index[i, j]]. Repeated indices add up.

    >>> tt.zeros((3,)).scatter_add(tt.tensor([0, 0, 2]), tt.tensor([2.0, 3.0, 7.0]), 0).tolist()
    [5.0, 0.0, 7.0]
    """
    return _scattered("scatter_add", formulas.SUM, x, index, source, axis)


def scatter_reduce(
    x: Tensor[S, DT, Dev, Any],
    index: Tensor[Any, Any, Dev, Any],
    source: Tensor[Any, DT, Dev, Any],
    axis: int,
    reduce: Literal["sum", "mean", "max", "min"],
    *,
    include_self: bool = True,
) -> Tensor[S, DT, Dev, Any]:
    """As `scatter_add`, with a choice of how the values for one place combine. A mean needs floats.

    Without `include_self`, x's own value counts only where no index leads. Values that tie share the gradient.

    >>> index, values = tt.tensor([0, 0, 2]), tt.tensor([-2.0, -4.0, -7.0])
    >>> tt.zeros((3,)).scatter_reduce(index, values, 0, "max", include_self=False).tolist()
    [-2.0, 0.0, -7.0]
    """
    name, dtype = "scatter_reduce", x.dtype
    op = _REDUCTIONS[_checks.choice(name, "reduce", reduce, *_REDUCTIONS)]
    base: AnyTensor = x
    if not _checks.flag(name, "include_self", include_self):
        base = _scattered(name, formulas.LAST, x, index, op.identity(dtype), axis)
    if reduce != "mean":
        return _scattered(name, op, base, index, source, axis)
    if dtype.kind != "float":
        raise _checks.wrong_kind(name, "float", dtype)
    _checks.alike(name, x, _checks.tensor(name, source))
    total = _scattered(name, op, base.astype(computed_as(dtype)), index, source.astype(computed_as(dtype)), axis)
    run = Run.on_tensors(name, x._device)
    counts = _scattered(name, op, run.broadcast(run.full((), int(include_self), int32), x.shape), index, 1, axis)
    return apply(name, MAP, (_MEAN, dtype), total, counts)


def index_add(
    x: Tensor[S, DT, Dev, Any], index: Tensor[Any, Any, Dev, Any], source: Tensor[Any, DT, Dev, Any], axis: int = 0
) -> Tensor[S, DT, Dev, Any]:
    """The reverse of `take`: for axis 0, x with the slice source[i] added to x[index[i]]. Repeated indices add up.

    >>> tt.zeros((2, 2)).index_add(tt.tensor([1, 1]), tt.tensor([[1.0, 2.0], [3.0, 4.0]])).tolist()
    [[0.0, 0.0], [4.0, 6.0]]
    """
    name = "index_add"
    _checks.index(name, x, index)
    _checks.operands(name, x, _checks.tensor(name, source))
    writes.index_add(x.shape, index.shape, source.shape, axis)
    axis = _rules.axis_index(name, x.shape, axis)
    line = reshaped(name, index, with_dim((1,) * x.ndim, axis, index.size))
    return merged(name, formulas.SUM, x, line, reshaped(name, source, with_dim(x.shape, axis, index.size)), axis)
