"""Ops that look for elements. Where a shape depends on what is found, that is read back from the device."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._core.primitives.indexing import GATHER, SCATTER
from typedtensor._core.primitives.run import Run
from typedtensor._core.tensor import fixed
from typedtensor._dtypes import bool_, int64
from typedtensor._kernels import formulas
from typedtensor._kernels.expr import isnan, where
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks
from typedtensor._ops._tables import table
from typedtensor._ops._typing import DT, Dev, S, Tp
from typedtensor._ops.gather import take_rows
from typedtensor._ops.interop import from_stored
from typedtensor._ops.reshape import reshaped
from typedtensor._ops.writes import operand
from typedtensor._rules import searching
from typedtensor._rules.tapes import PLAIN, WEIGHT
from typedtensor._types import NoTape

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

_FEW = 8  # values to look for, up to which comparing with each beats a search

# One step of a binary search, which passes the probed element if the value goes after it. NaN is the largest.
_STEPS = {
    "left": Pointwise(lambda at, probe, value, step: where(~(value <= probe) & ~isnan(probe), at + step, at)),
    "right": Pointwise(lambda at, probe, value, step: where((probe <= value) | isnan(value), at + step, at)),
}


def _true_places(mask: AnyTensor) -> AnyTensor:
    """In the flattened mask."""
    return table(np.flatnonzero(mask.numpy()), int64, mask)


def nonzero(x: Tensor[Any, Any, Dev, Any]) -> Tensor[Any, int64, Dev, NoTape]:
    """A row of indices for each element that is not 0, in order. `rows, columns = mask.nonzero().T` gives NumPy's form.

    >>> tt.tensor([[0, 5], [7, 0]]).nonzero().tolist()
    [[0, 1], [1, 0]]
    """
    flat = np.flatnonzero(x.astype(bool_).numpy())
    places = np.empty((x.ndim, len(flat)), np.int64)
    for axis in reversed(range(1, x.ndim)):
        outer = flat // max(x.shape[axis], 1)
        np.subtract(flat, outer * x.shape[axis], out=places[axis])
        flat = outer
    places[:1] = flat
    return from_stored(places, int64, x._device).T


@overload
def unique(
    x: Tensor[Any, DT, Dev, Tp],
    *,
    return_inverse: Literal[False] = False,
    return_counts: Literal[False] = False,
    axis: int | None = None,
) -> Tensor[Any, DT, Dev, Tp]: ...
@overload
def unique(
    x: Tensor[Any, DT, Dev, Tp], *, return_inverse: bool = False, return_counts: bool = False, axis: int | None = None
) -> Any: ...
def unique(  # Any: one, two or three tensors, which the plugin tells apart
    x: AnyTensor, *, return_inverse: bool = False, return_counts: bool = False, axis: int | None = None
) -> Any:
    """The distinct elements in ascending order, or the distinct slices along an axis. No two NaNs are equal.

    The flags add, in this order, each element's place among the results and how often each result occurs. The first
    of equal elements gets the gradient.

    >>> values, inverse, counts = tt.tensor([5, 3, 5]).unique(return_inverse=True, return_counts=True)
    >>> values.tolist(), inverse.tolist(), counts.tolist()
    ([3, 5], [1, 0, 1], [1, 2])
    """
    name = "unique"
    flags = _checks.flag(name, "return_inverse", return_inverse), _checks.flag(name, "return_counts", return_counts)
    shapes = searching.unique(x.shape, *flags, axis)
    x, axis = (x.flatten(), 0) if axis is None else (x, _rules.axis_index(name, x.shape, axis))
    count, run = x.shape[axis], Run.on_tensors(name, x._device)
    keys = fixed(x).moveaxis(axis, -1).reshape(math.prod(_rules.replaced(x.shape, axis)), count)

    # A stable sort by each key, from the last to the first, puts the slices in order.
    order = keys[-1].argsort() if len(keys) else run(GENERATE, (formulas.POSITIONS, int64, (count,)))
    for key in keys[-2::-1]:
        order = order.take(key.take(order).argsort())
    ordered = keys.take(order, 1)
    is_new = (ordered[:, 1:] != ordered[:, :-1]).any(0).pad((min(count, 1), 0), True)
    starts = _true_places(is_new)

    found = [take_rows(name, x, order.take(starts), axis, False)]
    if return_inverse:
        found.append(order.scatter(order, is_new.astype(int64).cumsum(0) - 1, 0).reshape(shapes[1]))
    if return_counts:
        found.append(starts.pad((0, 1), count).diff())
    for each in found[1:]:
        each._state = found[0]._state if found[0]._state >= WEIGHT else PLAIN  # as any integer result of x has
    return tuple(found) if any(flags) else found[0]


def bincount(
    x: Tensor[Any, Any, Dev, Any], weights: Tensor[Any, Any, Dev, Any] | None = None, minlength: int = 0
) -> Tensor[Any, Any, Dev, Any]:
    """How often each of 0, 1, 2 and so on is in a vector of integers, as int64, or else the sum of its `weights`.

    A negative label is an IndexError. The length depends on the largest label, whereas
    `tt.zeros((n,)).index_add(labels, weights)` has a fixed one.

    >>> tt.tensor([2, 0, 2]).bincount(minlength=4).tolist()
    [1, 0, 2, 0]
    """
    name, run = "bincount", Run.on_tensors("bincount", x._device)
    _checks.index(name, x if weights is None else _checks.tensor(name, weights), x)
    searching.bincount(x.shape, None if weights is None else weights.shape)
    length = _rules.integer(name, "minlength", minlength, 0)
    length = max(length, int(x.max()) + 1) if x.size else length
    source = run.broadcast(run.full((), 1, int64), x.shape) if weights is None else weights
    _checks.operands(name, source)
    return apply(name, SCATTER, (0, False, *searching.bincount(x.shape, found=length)), source, x, None)


def _insertion_places(name: str, x: AnyTensor, values: AnyTensor, side: str) -> AnyTensor:
    """All values search at once, so there is one step for each halving of the last axis."""
    run, last, length = Run.on_tensors(name, x._device), x.ndim - 1, int(x.shape[-1])  # an export fixes it
    wanted = values if last else reshaped(name, values, (values.size,))
    at = run.broadcast(run.full((), 0, int64), wanted.shape)
    if not length:  # a step that goes nowhere, for the sake of the tapes
        at = run.map(_STEPS[side], at, x.sum(last, keepdims=True), wanted, 0)
    while length:
        step = max(length // 2, 1)
        probes = run(GATHER, (last, False), run.narrow(x, last, step - 1, x.shape[-1] - step + 1), at)
        at, length = run.map(_STEPS[side], at, probes, wanted, step), length - step
    return reshaped(name, at, values.shape)


def searchsorted(
    x: Tensor[Any, DT, Dev, Any], values: Tensor[Any, DT, Dev, Any] | float, side: Literal["left", "right"] = "left"
) -> Tensor[Any, int64, Dev, Any]:
    """Where each value would go in x, which is sorted: before the elements that equal it or, with "right", after them.

    Where x has several rows, the values have a row for each.

    >>> tt.tensor([1.0, 3.0, 5.0]).searchsorted(tt.tensor([0.0, 3.0, 9.0])).tolist()
    [0, 1, 3]
    """
    name = "searchsorted"
    wanted = operand(name, x, values)
    searching.searchsorted(x.shape, wanted.shape)
    return _insertion_places(name, x, wanted, _checks.choice(name, "side", side, *_STEPS))


def isin(x: Tensor[S, DT, Dev, Any], values: Tensor[Any, DT, Dev, Any]) -> Tensor[S, bool_, Dev, Any]:
    """Where x equals any of the values.

    >>> tt.tensor([1, 2, 3]).isin(tt.tensor([3, 1])).tolist()
    [True, False, True]
    """
    _checks.alike("isin", x, _checks.tensor("isin", values))
    flat, choices = x.flatten(), values.flatten()
    if values.size <= _FEW:
        return reshaped("isin", (choices.unsqueeze(1) == flat).any(0), x.shape)
    ordered = choices.sort()
    return reshaped("isin", ordered.take(_insertion_places("isin", ordered[:-1], flat, "left")) == flat, x.shape)
