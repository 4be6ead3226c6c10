"""Reads and sums at computed places. A bad index is left in the queue's `Faults`."""

from collections.abc import Sequence

from typedtensor._backends.c_family import combination
from typedtensor._backends.gpu.kernel import Kernel, per_element, walk_over
from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import computed_as, int32
from typedtensor._kernels.buffer import Buffer, Dims, with_dim
from typedtensor._kernels.expr import Formula, where
from typedtensor._kernels.formulas import COPY, LAST, MAX, POSITIONS, SUM
from typedtensor._kernels.records import Reduction
from typedtensor._kernels.traits import Gather

_SHORT_LINE = 16
_LONG_LINE = 256  # writes, past which finding the last for each place beats one thread's making them in order
_IF_WRITTEN = Formula(lambda x, turn, written: where(turn < 0, x, written))


class GpuGather(GpuFamily, Gather):
    def forward(self, x: Buffer, index: Buffer, axis: int, wrap: bool) -> Buffer:
        out = self.backend.memory.empty(index.shape, x.dtype)
        if 0 not in index.shape:
            self.run(_plan_gather, (x, index, out, self.fault), (axis, wrap))
        return out

    def scatter_add(self, x: Buffer, index: Buffer, source: Buffer, axis: int, wrap: bool) -> Buffer:
        total = self.backend.elementwise.map(COPY, (x,), x.shape, computed_as(x.dtype))
        return self.backend.cast(self._merge(SUM, total, index, source, axis, wrap), x.dtype)

    def backward(self, grad: Buffer, index: Buffer, shape: Dims, axis: int, wrap: bool) -> Buffer:
        zeros = self.backend.full(shape, 0, computed_as(grad.dtype))
        return self.backend.cast(self._merge(SUM, zeros, index, grad, axis, wrap, rechecks=True), grad.dtype)

    def put(self, op: Reduction, x: Buffer, index: Buffer, source: Buffer, axis: int, wrap: bool) -> Buffer:
        backend, count = self.backend, index.shape[axis]
        if op is not LAST:
            total = backend.elementwise.map(COPY, (x,), x.shape, computed_as(x.dtype))
            return backend.cast(self._merge(op, total, index, source, axis, wrap), x.dtype)
        if not _LONG_LINE < count < 2**31 or index.size // count > count:  # the lines alone keep a GPU busy
            return self._merge(op, backend.copy(x), index, source, axis, wrap)
        turns = backend.elementwise.map(POSITIONS.value, (), with_dim((1,) * len(x.shape), axis, count), int32)
        last = self._merge(MAX, backend.full(x.shape, -1, int32), index, turns.broadcast_to(index.shape), axis, wrap)
        return backend.map(_IF_WRITTEN, x, last, self.forward(source, last, axis, True))

    def _merge(
        self, op: Reduction, total: Buffer, index: Buffer, source: Buffer, axis: int, wrap: bool, rechecks: bool = False
    ) -> Buffer:
        if 0 not in index.shape:
            self.run(_plan_scatter, (index, source, total, self.fault), (op, axis, wrap, rechecks))
        return total


def _axis_sizes(x: Buffer, axis: int, wrap: bool) -> dict[str, int]:
    return {"size": x.shape[axis], "lowest": -x.shape[axis] if wrap else 0, "step": x.strides[axis]}


def _plan_gather(hardware: Hardware, buffers: Sequence[Buffer], axis: int, wrap: bool) -> Kernel:
    x, index, out, fault = buffers
    strides = {"x": with_dim(x.strides, axis, 0), "index": index.strides, "out": out.strides}
    reads, writes = {"x": x, "index": index}, {"out": out, "fault": fault}
    walk = walk_over(index.shape, strides.values())
    return per_element(hardware, "gather.h", reads, writes, list(strides), walk, _axis_sizes(x, axis, wrap))


def _plan_scatter(
    hardware: Hardware, buffers: Sequence[Buffer], op: Reduction, axis: int, wrap: bool, rechecks: bool
) -> Kernel:
    index, source, out, fault = buffers
    # Atomics sum in no fixed order, so they are used only where whole lines would leave a GPU idle.
    has_atomic = out.dtype.itemsize == 4 or (op is SUM and out.dtype.itemsize == 8 and hardware.has_wide_atomics)
    atomic = op is not LAST and has_atomic and not hardware.serial and index.shape[axis] > _SHORT_LINE
    shape = index.shape if atomic else with_dim(index.shape, axis, 1)

    strides = {"index": index.strides, "source": source.strides, "out": with_dim(out.strides, axis, 0)}
    sizes = _axis_sizes(out, axis, wrap) | {
        "count": 1 if atomic else index.shape[axis],
        "index_step": index.strides[axis],
        "source_step": source.strides[axis],
    }
    reads, writes = {"index": index, "source": source}, {"out": out, "fault": fault}
    kernel = per_element(hardware, "scatter.h", reads, writes, list(strides), walk_over(shape, strides.values()), sizes)
    real = computed_as(out.dtype)
    kernel.defines = {"REAL": real, "ATOMIC": atomic, "COMBINATION": combination(op, real)}
    kernel.defines["CHOOSES"] = atomic and op is not SUM
    kernel.rechecks = rechecks
    return kernel
