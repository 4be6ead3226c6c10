"""NumPy's indexing: `x[...]`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add
from types import EllipsisType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._core.primitives.layout import SLICE, along, whole
from typedtensor._core.tensor import is_tensor
from typedtensor._dtypes import bool_, int64
from typedtensor._errors import DTypeError, ShapeError
from typedtensor._kernels.buffer import packed_strides, with_dim
from typedtensor._kernels.formulas import COUNT
from typedtensor._kernels.traits import HostArray
from typedtensor._ops import _checks
from typedtensor._ops._tables import table
from typedtensor._ops._typing import DT, Dev, Tp
from typedtensor._ops.gather import take_rows
from typedtensor._ops.reshape import reshaped
from typedtensor._rules.indexing import span

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

    # Any: a list may nest, and holds ints or bools.
    Item: TypeAlias = SupportsIndex | slice | EllipsisType | AnyTensor | HostArray | list[Any] | range | None


def narrow(name: str, x: AnyTensor, axis: int, start: int, length: int) -> AnyTensor:
    return apply(name, SLICE, (along(x.shape, axis, start, length), with_dim(x.shape, axis, length)), x)


def getitem(x: Tensor[Any, DT, Dev, Any], index: Item | tuple[Item, ...]) -> Tensor[Any, DT, Dev, Any]:
    """Index as in NumPy: with ints, slices, None and `...`, integer tensors and lists, and `bool_` masks.

    The shape that a mask gives depends on its values, so they are read back from the device.

    >>> x = tt.arange(6).reshape(2, 3)
    >>> x[1, ::-1].tolist(), x[..., None].shape
    ([5, 4, 3], (2, 3, 1))
    >>> x[[0, 1], [2, 0]].tolist(), x[x > 3].tolist()
    ([2, 3], [4, 5])
    """
    items = items_of(x, index)
    if not any(map(is_tensor, items)):
        _rules.getitem(x.shape, tuple(items))
        return _basic(x, items)
    picks = Picks(x, items)
    return reshaped("index", _advanced(x, picks), picks.shape)


def items_of(x: AnyTensor, index: object) -> list[object]:
    return [_as_item(x, item) for item in (index if isinstance(index, tuple) else (index,))]


class Picks:
    """An index in one form: slices, and then arrays that index some axes of what those leave."""

    def __init__(self, x: AnyTensor, items: Sequence[object]) -> None:
        arrays = {place: item for place, item in enumerate(items) if is_tensor(item)}
        masks = {place: _positions(mask) for place, mask in arrays.items() if mask.dtype is bool_}
        described = list(items)
        for place, array in arrays.items():
            is_mask = place in masks
            described[place] = (
                _rules.Mask(array.shape, masks[place][0].size) if is_mask else _rules.Indices(array.shape)
            )
        self.shape = _rules.getitem(x.shape, tuple(described))

        used = sum(
            len(masks.get(place, [item])) for place, item in enumerate(items) if item is not None and item is not ...
        )
        self.slices: list[slice | None] = []
        self.indices: dict[int, AnyTensor | int] = {}  # by axis of the sliced tensor
        places: list[int] = []
        for place, item in enumerate(items):
            if item is ...:
                self.slices += [slice(None)] * (x.ndim - used)
            elif item is None or isinstance(item, slice):
                self.slices.append(item)
            else:
                places.append(place)
                alone = item if is_tensor(item) else _rules.integer("index", "an index", item)
                for each in masks.get(place) or (alone,):
                    self.indices[len(self.slices)] = each
                    self.slices.append(slice(None))
        # As in NumPy, the arrays' dims take their place if they stand together, and otherwise go first.
        self.at = min(self.indices) if places and places[-1] - places[0] == len(places) - 1 else 0


def _as_item(x: AnyTensor, item: object) -> object:
    """A list or an array becomes a tensor, and anything else is left for the shape rule to judge."""
    if isinstance(item, list | range | np.ndarray):
        array = np.array(item, np.int64 if np.size(item) == 0 else None)
        if array.dtype.kind not in "iub":
            raise DTypeError(_rules.wrong_dtype("index", array.dtype, "index"))
        return _upload(array, x)
    if is_tensor(item):
        (_checks.mask if item.dtype is bool_ else _checks.index)("index", x, item)
        if item.dtype is bool_ and not item.shape:
            raise ShapeError("index: a mask needs at least one axis. Use tt.where to choose by a single bool.")
    return item


def _upload(array: HostArray, beside: AnyTensor) -> AnyTensor:
    return table(array, bool_ if array.dtype.kind == "b" else int64, beside)


def _positions(mask: AnyTensor) -> list[AnyTensor]:
    """For each axis of a mask, where along it the true elements lie."""
    return [_upload(along, mask) for along in np.nonzero(mask.numpy())]


def _basic(x: AnyTensor, items: Sequence[object]) -> AnyTensor:
    source = x.shape
    skipped = len(source) - sum(item is not None and item is not ... for item in items)
    shape: list[int] = []
    region: list[tuple[int, int, int]] = []
    for item in items:
        axis = len(region)
        if item is None:
            shape.append(1)
        elif item is ...:
            shape += source[axis : axis + skipped]
            region += whole(source[axis : axis + skipped])
        elif isinstance(item, slice):
            region.append(span(source[axis], item))
            shape.append(region[-1][1])
        else:
            position = _rules.integer("index", "an index", item)
            region.append((position + source[axis] if position < 0 else position, 1, 1))
    rest = source[len(region) :]
    return apply("index", SLICE, ((*region, *whole(rest)), (*shape, *rest)), x)


def _advanced(x: AnyTensor, picks: Picks) -> AnyTensor:
    """The right elements in the right order: slice first, then merge the axes that arrays index and take from that."""
    y, indices, at = _basic(x, picks.slices), picks.indices, picks.at
    others = [axis for axis in range(y.ndim) if axis not in indices]
    sizes = [y.shape[axis] for axis in indices]
    y = y.permute(*others[:at], *indices, *others[at:]).flatten(at, at + len(indices) - 1)
    flat = reduce(add, offsets(list(indices.values()), sizes, packed_strides(tuple(sizes))))
    return take_rows("index", y, _checks.tensor("index", flat), at, wrap=True)


def offsets(indices: Sequence[AnyTensor | int], sizes: Sequence[int], strides: Sequence[int]) -> list[AnyTensor | int]:
    """How far each index leads along the axis that all their axes merge into."""
    found: list[AnyTensor | int] = []
    for index, size, stride in zip(indices, sizes, strides, strict=True):
        if isinstance(index, int):
            found.append((index + size if index < 0 else index) * stride)
        elif len(indices) == 1:
            found.append(index)
        else:  # taking from the axis's own offsets checks each index against it, and resolves the negative ones
            own = apply("index", GENERATE, (COUNT, int64, (size,)), 0, stride, device=index._device)
            found.append(take_rows("index", own, index, 0, wrap=True))
    return found


def iterate(x: Tensor[Any, DT, Dev, Tp]) -> Iterator[Tensor[Any, DT, Dev, Tp]]:
    """The slices along the first axis.

    >>> [row.tolist() for row in tt.tensor([[1, 2], [3, 4]])]
    [[1, 2], [3, 4]]
    """
    _rules.leading("iterate", x.shape)
    return (_basic(x, [row]) for row in range(x.shape[0]))
