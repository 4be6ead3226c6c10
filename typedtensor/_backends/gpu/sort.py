"""A stable merge sort, with one launch for each doubling of the sorted runs."""

from collections.abc import Sequence

from typedtensor._backends.gpu.kernel import Kernel, blocks_for
from typedtensor._backends.gpu.queue import GpuFamily
from typedtensor._backends.gpu.runtime import Hardware
from typedtensor._dtypes import computed_as, int64
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.traits import Sort

_FIRST_RUN = 64


class GpuSort(GpuFamily, Sort):
    def forward(self, x: Buffer, axis: int, descending: bool) -> Buffer:
        empty = self.backend.memory.empty
        if 0 in x.shape:
            return empty(x.shape, int64)
        rows = self.backend.pack(x.transpose(axis, -1))
        keys, order = empty(rows.shape, x.dtype), empty(rows.shape, int64)
        self.run(_plan, (rows, keys, order), (_FIRST_RUN, descending))
        run = _FIRST_RUN
        while run < x.shape[axis]:
            new_keys, new_order = empty(rows.shape, x.dtype), empty(rows.shape, int64)
            self.run(_plan, (keys, order, new_keys, new_order), (run, descending))
            keys, order, run = new_keys, new_order, 2 * run
        return order.transpose(axis, -1)


def _plan(hardware: Hardware, buffers: Sequence[Buffer], run: int, descending: bool) -> Kernel:
    *inputs, new_keys, new_order = buffers
    reads = dict(zip(("keys", "order"), inputs, strict=False))
    writes = {"new_keys": new_keys, "new_order": new_order}
    count = new_keys.size
    kernel = Kernel(hardware, ("sort.h",), reads, writes, count, blocks_for(count, hardware.block), hardware.block)
    kernel.sizes = {"elements": count, "length": new_keys.shape[-1], "run": run, "descending": int(descending)}
    kernel.defines = {"REAL": computed_as(new_keys.dtype)}
    return kernel
