"""Linear layers with int8 weights, by c/int8_linear.c."""

from math import prod

from typedtensor._backends.cpu.family import CpuFamily
from typedtensor._backends.cpu.runtime import kernel
from typedtensor._dtypes import bfloat16, computed_as, float32
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.fused import Int8Linear


class CpuInt8Linear(CpuFamily, Int8Linear):
    def forward(self, x: Buffer, levels: Buffer, largest: Buffer, mean: Buffer, bias: Buffer | None) -> Buffer | None:
        if computed_as(x.dtype) is not float32 or 0 in (*x.shape, *levels.shape):
            return None
        backend, rows, (outputs, inputs) = self.backend, prod(x.shape[:-1]), levels.shape
        given = [each and backend.pack(backend.widened(each)) for each in (x, levels, largest, mean, bias)]
        y = backend.memory.empty((*x.shape[:-1], outputs), float32)
        room = (
            backend.memory.empty(x.shape, bfloat16),
            backend.memory.empty((2, rows), float32),
        )  # the first holds int16
        backend.launch(kernel("int8_linear.c", "int8_linear", T="f32"), *given, y, *room, rows, inputs, outputs)
        return backend.cast(y, x.dtype)
