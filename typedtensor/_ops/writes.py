"""Writing by index. Each op gives a new tensor, and leaves its operand as it was."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import GENERATE, MAP
from typedtensor._core.primitives.indexing import PUT, SCATTER
from typedtensor._core.primitives.run import Run
from typedtensor._core.tensor import is_tensor
from typedtensor._dtypes import bool_, int64
from typedtensor._kernels.buffer import Dims, packed_strides, with_dim
from typedtensor._kernels.formulas import COUNT, LAST, SUM, WHERE
from typedtensor._kernels.records import Reduction
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, S
from typedtensor._ops.slicing import Picks, items_of, offsets
from typedtensor._rules import writes as rules
from typedtensor._rules.indexing import span

if TYPE_CHECKING:
    from typedtensor._ops.slicing import Item
    from typedtensor._tensor import AnyTensor, Tensor

_Whole = TypeVar("_Whole", covariant=True)
_Part = TypeVar("_Part", covariant=True)  # the type of x[index], which only the plugin can say


class At(Generic[_Whole]):
    """`x.at`, which is there to be indexed."""

    def __init__(self, x: AnyTensor) -> None:
        self._x = x

    def __getitem__(self, index: Item | tuple[Item, ...]) -> Places[_Whole, Any]:
        return Places(self._x, items_of(self._x, index))

    __iter__ = None  # or Python would iterate by indexing, without end


class Places(Generic[_Whole, _Part]):
    """`x.at[index]`: the elements that `x[index]` would read."""

    def __init__(self, x: AnyTensor, items: list[object]) -> None:
        self._x, self._items = x, items

    def set(
        self: Places[Tensor[S, DT, Dev, Any], Any], value: Tensor[Any, DT, Dev, Any] | float
    ) -> Tensor[S, DT, Dev, Any]:
        """x with `value` in these places. Where an index repeats, the last value stays.

        >>> tt.zeros((2, 2)).at[0].set(tt.tensor([1.0, 2.0])).tolist()
        [[1.0, 2.0], [0.0, 0.0]]
        """
        return _write("at.set", LAST, self._x, self._items, value)

    def add(
        self: Places[Tensor[S, DT, Dev, Any], Any], value: Tensor[Any, DT, Dev, Any] | float
    ) -> Tensor[S, DT, Dev, Any]:
        """x with `value` added in these places. Where an index repeats, all its values are added.

        >>> tt.tensor([10, 20]).at[[1, 1]].add(1).tolist()
        [10, 22]
        """
        return _write("at.add", SUM, self._x, self._items, value)


def operand(name: str, x: AnyTensor, value: AnyTensor | float) -> AnyTensor:
    """A tensor or a number that is to go into x, as a tensor."""
    if not is_tensor(value):
        value = Run.on_tensors(name, x._device).full((), _checks.scalar(name, value, x.dtype), x.dtype)
    _checks.operands(name, x, _checks.tensor(name, value))
    return _checks.tensor(name, value)


def merged(name: str, op: Reduction, x: AnyTensor, index: AnyTensor, source: AnyTensor, axis: int) -> AnyTensor:
    """x combined with the source along an axis. On the others the source has x's size, and the index that or 1."""
    if op is SUM:
        return apply(name, SCATTER, (axis, True, x.shape[axis]), source, index, x)
    return apply(name, PUT, (axis, True, op), source, index, x)


def _write(name: str, op: Reduction, x: AnyTensor, items: list[object], given: AnyTensor | float) -> AnyTensor:
    run, value = Run.on_tensors(name, x._device), operand(name, x, given)
    mask = items[0] if len(items) == 1 else None
    if is_tensor(mask) and mask.dtype is bool_ and value.ndim <= x.ndim - mask.ndim:
        # All that the mask picks gets the same value, so there is no need to read how much that is.
        rules.write(name, x.shape, _rules.getitem(x.shape, _rules.Mask(mask.shape, 1)), value.shape)
        mask = run.reshape(mask, mask.shape + (1,) * (x.ndim - mask.ndim))
        return apply(name, MAP, (WHERE, x.dtype), x + value if op is SUM else value, x, mask)

    picks = Picks(x, items)
    rules.write(name, x.shape, picks.shape, value.shape)
    value = run.broadcast(run.reshape(value, value.shape[max(value.ndim - len(picks.shape), 0) :]), picks.shape)

    # The axes from the first that is not taken whole to the last become one, which one flat index can reach.
    sizes = iter(x.shape)
    shape = (*[1 if each is None else next(sizes) for each in picks.slices], *sizes) or (1,)
    spans = [span(size, each or slice(None)) for size, each in zip(shape, picks.slices, strict=False)]
    cut = [axis for axis, each in enumerate(spans) if axis in picks.indices or each != (0, shape[axis], 1)]
    first, end = (cut[0], cut[-1] + 1) if cut else (0, 0)
    index = _flat_index(run, shape[first:end], [picks.indices.get(axis, spans[axis]) for axis in range(first, end)])

    # The index has the dims of the arrays and then those of the slices, so the value must have them in that order.
    array_rank = index.ndim - (end - first - len(picks.indices))
    others = [axis for axis in range(value.ndim) if not picks.at <= axis < picks.at + array_rank]
    if array_rank and picks.at != first:
        value = value.permute(*others[:first], *range(picks.at, picks.at + array_rank), *others[first:])
    table = (*shape[:first], prod(shape[first:end]), *shape[end:])
    line = run.reshape(index, with_dim((1,) * len(table), first, index.size))
    source = run.reshape(value, with_dim(table, first, index.size))
    return _checks.tensor(name, run.reshape(merged(name, op, run.reshape(x, table), line, source, first), x.shape))


def _flat_index(run: Run, sizes: Dims, picked: list[AnyTensor | int | tuple[int, int, int]]) -> AnyTensor:
    """Where the picked elements lie once axes of these sizes are merged."""
    strides = packed_strides(sizes)
    spans = [(each, stride) for each, stride in zip(picked, strides, strict=True) if isinstance(each, tuple)]
    lines = [
        run(GENERATE, (COUNT, int64, (length, *[1] * after)), start * stride, step * stride)
        for after, ((start, length, step), stride) in enumerate(reversed(spans))
    ]
    terms = offsets([0 if isinstance(each, tuple) else each for each in picked], sizes, strides)
    lines += [run.reshape(each, each.shape + (1,) * len(spans)) for each in terms if is_tensor(each)]
    start = sum(each for each in terms if isinstance(each, int))
    index: AnyTensor = sum(lines[1:], lines[0]) if lines else run.full((), 0, int64)
    return index + start if start else index
