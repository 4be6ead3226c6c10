"""NumPy's indexing: `x[...]`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._core.primitives.layout import SLICE, along, whole
from typedtensor._core.tensor import constant, is_tensor
from typedtensor._dtypes import bool_, int64
from typedtensor._errors import DTypeError, ShapeError
from typedtensor._kernels.buffer import with_dim
from typedtensor._kernels.formulas import POSITIONS
from typedtensor._kernels.traits import HostArray
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, Tp
from typedtensor._ops.gather import take_rows
from typedtensor._ops.reshape import reshaped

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
    items = [_as_item(x, item) for item in (index if isinstance(index, tuple) else (index,))]
    arrays = {place: item for place, item in enumerate(items) if is_tensor(item)}
    if not arrays:
        _rules.getitem(x.shape, tuple(items))
        return _basic(x, items)

    found = {place: _positions(mask) for place, mask in arrays.items() if mask.dtype is bool_}
    described = list(items)
    for place, array in arrays.items():
        is_mask = place in found
        described[place] = _rules.Mask(array.shape, found[place][0].size) if is_mask else _rules.Indices(array.shape)
    shape = _rules.getitem(x.shape, tuple(described))
    return reshaped("index", _advanced(x, items, found), shape)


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
    memory = beside._device._backend.memory
    if array.dtype.kind == "b":
        return constant(memory.upload(array, bool_), beside._device)
    return constant(memory.upload(array.astype(np.int64), int64), beside._device)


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
            steps = range(*item.indices(source[axis]))
            shape.append(len(steps))
            region.append((steps.start, len(steps), steps.step if len(steps) > 1 else 1))
        else:
            region.append((_rules.integer("index", "an index", item) % source[axis], 1, 1))
    rest = source[len(region) :]
    return apply("index", SLICE, ((*region, *whole(rest)), (*shape, *rest)), x)


def _advanced(x: AnyTensor, items: Sequence[object], masks: dict[int, list[AnyTensor]]) -> AnyTensor:
    """The right elements in the right order: slice first, then merge the axes that arrays index and take from that."""
    used = sum(
        len(masks.get(place, [item])) for place, item in enumerate(items) if item is not None and item is not ...
    )
    slices: list[object] = []
    indices: dict[int, AnyTensor] = {}  # by axis of the sliced tensor
    places: list[int] = []
    for place, item in enumerate(items):
        if item is ...:
            slices += [slice(None)] * (x.ndim - used)
        elif item is None or isinstance(item, slice):
            slices.append(item)
        else:
            places.append(place)
            array = item if is_tensor(item) else _upload(np.array(item), x)
            for each in masks.get(place, [array]):
                indices[len(slices)] = each
                slices.append(slice(None))
    y = _basic(x, slices)

    # As in NumPy, the arrays' dims take their place if they stand together, and otherwise go first.
    at = min(indices) if places[-1] - places[0] == len(places) - 1 else 0
    others = [axis for axis in range(y.ndim) if axis not in indices]
    sizes = [y.shape[axis] for axis in indices]
    y = y.permute(*others[:at], *indices, *others[at:]).flatten(at, at + len(indices) - 1)
    return take_rows("index", y, _flat_index(list(indices.values()), sizes), at, wrap=True)


def _flat_index(indices: list[AnyTensor], sizes: list[int]) -> AnyTensor:
    if len(indices) == 1:
        return indices[0]
    checked = []
    for index, size in zip(indices, sizes, strict=True):
        # Taking from 0, 1, 2, ... checks each index against its own axis, and resolves the negative ones.
        counting = apply("index", GENERATE, (POSITIONS, int64, (size,)), device=index._device)
        checked.append(take_rows("index", counting, index, 0, wrap=True))
    flat = checked[0]
    for index, size in zip(checked[1:], sizes[1:], strict=True):
        flat = flat * size + index
    return flat


def iterate(x: Tensor[Any, DT, Dev, Tp]) -> Iterator[Tensor[Any, DT, Dev, Tp]]:
    """The slices along the first axis.

    >>> [row.tolist() for row in tt.tensor([[1, 2], [3, 4]])]
    [[1, 2], [3, 4]]
    """
    _rules.leading("iterate", x.shape)
    return (_basic(x, [row]) for row in range(x.shape[0]))
