"""Reductions, products, gathers, scans and sorts, each a few NumPy calls."""

import numpy as np

from typedtensor._backends.host import STORED_AS
from typedtensor._backends.reference.memory import read, store
from typedtensor._dtypes import DType, computed_as, int64
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.formulas import MAX, SUM
from typedtensor._kernels.records import Reduction
from typedtensor._kernels.traits import Gather, HostArray, Matmul, Reduce, Scan, Sort, index_error

_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


class ReferenceReduce(Reduce):
    def forward(self, op: Reduction, x: Buffer, axes: Dims, dtype: type[DType]) -> Buffer:
        # NumPy sums pairwise only along the fastest axis, so floats are summed in float64.
        wide = np.dtype(np.float64) if op is SUM and dtype.kind == "float" else STORED_AS[computed_as(dtype)]
        with np.errstate(all="ignore"):
            total = _UFUNCS[op.name].reduce(read(x), axes, wide, keepdims=True, initial=op.identity(dtype))
        return store(np.asarray(total), dtype)

    def locate(self, op: Reduction, x: Buffer, axis: int) -> Buffer:
        return store((np.argmax if op is MAX else np.argmin)(read(x), axis, keepdims=True), int64)


class ReferenceMatmul(Matmul):
    def forward(self, a: Buffer, b: Buffer) -> Buffer:
        with np.errstate(all="ignore"):
            return store(read(a) @ read(b), a.dtype)


def _places(index: Buffer, axis: int, size: int, wrap: bool) -> tuple[HostArray, ...]:
    """A NumPy index that reaches, for each element of `index`, the place that it names."""
    along = read(index).astype(np.int64)
    bad = (along < (-size if wrap else 0)) | (along >= size)
    if bad.any():
        raise index_error(int(along[bad][0]), size)
    places: list[HostArray] = list(np.indices(index.shape, sparse=True))
    places[axis] = along
    return tuple(places)


class ReferenceGather(Gather):
    def forward(self, x: Buffer, index: Buffer, axis: int, wrap: bool) -> Buffer:
        return store(read(x)[_places(index, axis, x.shape[axis], wrap)], x.dtype)

    def scatter_add(self, x: Buffer, index: Buffer, source: Buffer, axis: int, wrap: bool) -> Buffer:
        total = read(x).copy()
        with np.errstate(all="ignore"):
            np.add.at(total, _places(index, axis, x.shape[axis], wrap), read(source))
        return store(total, x.dtype)


class ReferenceScan(Scan):
    def forward(self, x: Buffer, axis: int) -> Buffer:
        with np.errstate(all="ignore"):
            return store(np.cumsum(read(x), axis, np.float64 if x.dtype.kind == "float" else np.int64), x.dtype)


class ReferenceSort(Sort):
    def forward(self, x: Buffer, axis: int, descending: bool) -> Buffer:
        if not descending:
            return store(np.argsort(read(x), axis, kind="stable"), int64)
        # Sorting the reversed row and reversing the answer keeps equal elements in their order.
        order = np.argsort(np.flip(read(x), axis), axis, kind="stable")
        return store(x.shape[axis] - 1 - np.flip(order, axis), int64)
