"""Cuts tensors into batches along their first axis."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Generic, NewType, TypeVar, TypeVarTuple, overload

from typedtensor import _rules
from typedtensor._devices import Device
from typedtensor._dtypes import DType
from typedtensor._errors import ShapeError
from typedtensor._ops import _checks
from typedtensor._ops.random import randperm
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Shape, Tape

# The size of a batch. It is a name and not the literal `size`, because the last batch may be short.
Batch = NewType("Batch", int)

MYPY = False  # mypy takes this name to be true

Item = TypeVar("Item", covariant=True)
N = TypeVar("N", bound=int)
Rest1 = TypeVarTuple("Rest1")
Rest2 = TypeVarTuple("Rest2")
Rest3 = TypeVarTuple("Rest3")
Rest4 = TypeVarTuple("Rest4")
DT1 = TypeVar("DT1", bound=DType)
DT2 = TypeVar("DT2", bound=DType)
DT3 = TypeVar("DT3", bound=DType)
DT4 = TypeVar("DT4", bound=DType)
Dev1 = TypeVar("Dev1", bound=Device)
Dev2 = TypeVar("Dev2", bound=Device)
Dev3 = TypeVar("Dev3", bound=Device)
Dev4 = TypeVar("Dev4", bound=Device)
Tp1 = TypeVar("Tp1", bound=Tape)
Tp2 = TypeVar("Tp2", bound=Tape)
Tp3 = TypeVar("Tp3", bound=Tape)
Tp4 = TypeVar("Tp4", bound=Tape)


class Batches(Generic[Item]):
    """What `batches` returns. Each loop over it is one epoch, and `len` counts an epoch's batches."""

    def __init__(self, tensors: tuple[AnyTensor, ...], size: int, shuffle: bool, drop_last: bool) -> None:
        self._tensors = tensors
        self._size = size
        self._shuffle = shuffle
        count = len(tensors[0])
        self._starts = range(0, count - count % size if drop_last else count, size)

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Item]:
        epoch: Iterator[Any] = self._shuffled() if self._shuffle else self._in_order()  # the overloads type Item
        return epoch

    def _in_order(self) -> Iterator[tuple[AnyTensor, ...]]:
        for start in self._starts:
            yield tuple(x[start : start + self._size] for x in self._tensors)

    def _shuffled(self) -> Iterator[tuple[AnyTensor, ...]]:
        # One draw from the library's random state, which a checkpoint holds, orders the whole epoch.
        order: AnyTensor = randperm(len(self._tensors[0]))
        orders = [order.to(x.device) for x in self._tensors]
        for start in self._starts:
            rows = slice(start, start + self._size)
            yield tuple(x.take(order[rows], 0) for x, order in zip(self._tensors, orders, strict=True))


@overload
def batches(
    a: Tensor[Shape[N, *Rest1], DT1, Dev1, Tp1], /, *, size: int, shuffle: bool = False, drop_last: bool = False
) -> Batches[tuple[Tensor[Shape[Batch, *Rest1], DT1, Dev1, Tp1]]]: ...


@overload
def batches(
    a: Tensor[Shape[N, *Rest1], DT1, Dev1, Tp1],
    b: Tensor[Shape[N, *Rest2], DT2, Dev2, Tp2],
    /,
    *,
    size: int,
    shuffle: bool = False,
    drop_last: bool = False,
) -> Batches[tuple[Tensor[Shape[Batch, *Rest1], DT1, Dev1, Tp1], Tensor[Shape[Batch, *Rest2], DT2, Dev2, Tp2]]]: ...


@overload
def batches(
    a: Tensor[Shape[N, *Rest1], DT1, Dev1, Tp1],
    b: Tensor[Shape[N, *Rest2], DT2, Dev2, Tp2],
    c: Tensor[Shape[N, *Rest3], DT3, Dev3, Tp3],
    /,
    *,
    size: int,
    shuffle: bool = False,
    drop_last: bool = False,
) -> Batches[
    tuple[
        Tensor[Shape[Batch, *Rest1], DT1, Dev1, Tp1],
        Tensor[Shape[Batch, *Rest2], DT2, Dev2, Tp2],
        Tensor[Shape[Batch, *Rest3], DT3, Dev3, Tp3],
    ]
]: ...


@overload
def batches(
    a: Tensor[Shape[N, *Rest1], DT1, Dev1, Tp1],
    b: Tensor[Shape[N, *Rest2], DT2, Dev2, Tp2],
    c: Tensor[Shape[N, *Rest3], DT3, Dev3, Tp3],
    d: Tensor[Shape[N, *Rest4], DT4, Dev4, Tp4],
    /,
    *,
    size: int,
    shuffle: bool = False,
    drop_last: bool = False,
) -> Batches[
    tuple[
        Tensor[Shape[Batch, *Rest1], DT1, Dev1, Tp1],
        Tensor[Shape[Batch, *Rest2], DT2, Dev2, Tp2],
        Tensor[Shape[Batch, *Rest3], DT3, Dev3, Tp3],
        Tensor[Shape[Batch, *Rest4], DT4, Dev4, Tp4],
    ]
]: ...
@overload
def batches(
    a: AnyTensor,
    b: AnyTensor,
    c: AnyTensor,
    d: AnyTensor,
    e: AnyTensor,
    /,
    *more: AnyTensor,
    size: int,
    shuffle: bool = False,
    drop_last: bool = False,
) -> Batches[tuple[AnyTensor, ...]]: ...


if not MYPY:  # pyright would take an unknown shape for two dims, unless a second overload fits it too

    @overload
    def batches(
        *tensors: AnyTensor, size: int, shuffle: bool = False, drop_last: bool = False
    ) -> Batches[tuple[AnyTensor, ...]]: ...


def batches(
    *tensors: AnyTensor, size: int, shuffle: bool = False, drop_last: bool = False
) -> Batches[tuple[AnyTensor, ...]]:
    """Tuples of `size` matching rows from each tensor. The last may be short, unless `drop_last` leaves it out.

    With `shuffle`, each loop over the result draws a new order, which `tt.manual_seed` makes repeatable.

    >>> for x, y in tt.data.batches(tt.arange(3), tt.tensor([10, 11, 12]), size=2):
    ...     print(x.tolist(), y.tolist())
    [0, 1] [10, 11]
    [2] [12]
    """
    if not tensors:
        raise TypeError("batches: expected at least one tensor")
    shapes = [_checks.tensor("batches", x).shape for x in tensors]
    if () in shapes or len({shape[0] for shape in shapes}) > 1:
        found = ", ".join(_rules.show(shape) for shape in shapes)
        raise ShapeError(f"batches: the tensors need a first dim of the same size, and their shapes are {found}")
    shuffle, drop_last = _checks.flag("batches", "shuffle", shuffle), _checks.flag("batches", "drop_last", drop_last)
    return Batches(tensors, _rules.integer("batches", "size", size, least=1), shuffle, drop_last)
