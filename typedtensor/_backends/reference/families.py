"""Reductions, products, gathers, scans and sorts, each a few NumPy calls."""

from collections.abc import Callable, Sequence

import numpy as np

from typedtensor._backends.host import STORED_AS, encode
from typedtensor._backends.reference.memory import array_of, read
from typedtensor._dtypes import DType, computed_as, int64
from typedtensor._kernels.buffer import Buffer, Dims, reduced_shape
from typedtensor._kernels.formulas import LAST, MAX, SUM
from typedtensor._kernels.records import Reduction
from typedtensor._kernels.traits import Family, Gather, HostArray, Matmul, Reduce, Scan, Sort, index_error

_UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "logsumexp": np.logaddexp,
}


def _launch(
    family: Family, compute: Callable[..., HostArray], inputs: Sequence[Buffer], shape: Dims, dtype: type[DType]
) -> Buffer:
    """`compute` of the inputs' values, in a new buffer."""
    return _launch_into(family, compute, inputs, family.backend.sink.empty(shape, dtype))


def _launch_into(family: Family, compute: Callable[..., HostArray], inputs: Sequence[Buffer], out: Buffer) -> Buffer:
    def kernel(buffers: Sequence[Buffer], numbers: Sequence[float]) -> None:
        with np.errstate(all="ignore"):
            array_of(buffers[-1])[...] = encode(compute(*map(read, buffers[:-1])), buffers[-1].dtype)

    family.backend.sink.launch(kernel, (*inputs, out), ())
    return out


class ReferenceReduce(Reduce):
    def launch(self, op: Reduction, x: Buffer, axes: Dims, out: Buffer) -> None:
        dtype = out.dtype
        # NumPy sums pairwise only along the fastest axis, so floats are summed in float64.
        wide = np.dtype(np.float64) if op is SUM and dtype.kind == "float" else STORED_AS[computed_as(dtype)]

        def reduce(x: HostArray) -> HostArray:
            return np.asarray(_UFUNCS[op.name].reduce(x, axes, wide, keepdims=True, initial=op.identity(dtype)))

        _launch_into(self, reduce, [x], out)

    def locate(self, op: Reduction, x: Buffer, axis: int) -> Buffer:
        find = np.argmax if op is MAX else np.argmin
        return _launch(self, lambda x: find(x, axis, keepdims=True), [x], reduced_shape(x.shape, (axis,)), int64)


class ReferenceMatmul(Matmul):
    def forward(self, a: Buffer, b: Buffer, bias: Buffer | None = None) -> Buffer:
        inputs, shape = [a, b] if bias is None else [a, b, bias], (*a.shape[:-1], b.shape[-1])
        return _launch(self, lambda a, b, *bias: sum(bias, a @ b), inputs, shape, a.dtype)


def _places(index: HostArray, axis: int, size: int, wrap: bool) -> tuple[HostArray, ...]:
    """A NumPy index that reaches, for each element of `index`, the place that it names."""
    along = index.astype(np.int64)
    bad = (along < (-size if wrap else 0)) | (along >= size)
    if bad.any():
        raise index_error(int(along[bad][0]), size)
    places: list[HostArray] = list(np.indices(index.shape, sparse=True))
    places[axis] = along
    return tuple(places)


class ReferenceGather(Gather):
    def forward(self, x: Buffer, index: Buffer, axis: int, wrap: bool) -> Buffer:
        def gather(x: HostArray, index: HostArray) -> HostArray:
            return x[_places(index, axis, x.shape[axis], wrap)]

        return _launch(self, gather, [x, index], index.shape, x.dtype)

    def scatter_add(self, x: Buffer, index: Buffer, source: Buffer, axis: int, wrap: bool) -> Buffer:
        def scatter(x: HostArray, index: HostArray, source: HostArray) -> HostArray:
            total = x.copy()
            np.add.at(total, _places(index, axis, x.shape[axis], wrap), source)
            return total

        return _launch(self, scatter, [x, index, source], x.shape, x.dtype)

    def put(self, op: Reduction, x: Buffer, index: Buffer, source: Buffer, axis: int, wrap: bool) -> Buffer:
        def put(x: HostArray, index: HostArray, source: HostArray) -> HostArray:
            out, places = x.copy(), _places(index, axis, x.shape[axis], wrap)
            if op is LAST:  # NumPy does not promise which of several writes to one place stays
                last = np.zeros(x.shape, np.int64)
                np.maximum.at(last, places, np.indices(index.shape, sparse=True)[axis])
                out[places] = np.take_along_axis(source, last[places], axis)
            else:
                _UFUNCS[op.name].at(out, places, source)
            return out

        return _launch(self, put, [x, index, source], x.shape, x.dtype)


class ReferenceScan(Scan):
    def forward(self, op: Reduction, x: Buffer, axis: int) -> Buffer:
        wide = np.float64 if x.dtype.kind == "float" else np.int64
        return _launch(self, lambda x: _UFUNCS[op.name].accumulate(x, axis, wide), [x], x.shape, x.dtype)


class ReferenceSort(Sort):
    def forward(self, x: Buffer, axis: int, descending: bool) -> Buffer:
        def order(x: HostArray) -> HostArray:
            if not descending:
                return np.argsort(x, axis, kind="stable")
            # Sorting the reversed row and reversing the answer keeps equal elements in their order.
            return np.asarray(x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis))

        return _launch(self, order, [x], x.shape, int64)
