"""Lists calls of the NumPy kernels. Those allocate their own results, so a replay copies each to its slot."""

from collections.abc import Callable, Sequence
from typing import Any

from typedtensor._dtypes import DType, int64
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, Operand, reduced_shape
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.rehearsal import Launch, ListRehearsal

_Result = Callable[..., tuple[Dims, type[DType]]]

# The shape and dtype that each kernel returns.
_RESULTS: dict[tuple[str, str], _Result] = {
    ("reduce", "forward"): lambda op, x, axes, dtype: (reduced_shape(x.shape, axes), dtype),
    ("reduce", "locate"): lambda op, x, axis: (reduced_shape(x.shape, (axis,)), int64),
    ("matmul", "forward"): lambda a, b: ((*a.shape[:-1], b.shape[-1]), a.dtype),
    ("gather", "forward"): lambda x, index, axis, wrap: (index.shape, x.dtype),
    ("gather", "scatter_add"): lambda x, index, source, axis, wrap: (x.shape, x.dtype),
    ("scan", "forward"): lambda x, axis: (x.shape, x.dtype),
    ("sort", "forward"): lambda x, axis, descending: (x.shape, int64),
}


class ReferenceRehearsal(ListRehearsal):
    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self.twin = type(backend)()
        vars(self.twin.memory).update(empty=self.empty)
        vars(self.twin.elementwise).update(write=self._write)
        for (family, name), result in _RESULTS.items():
            kernel = getattr(getattr(backend, family), name)
            setattr(getattr(self.twin, family), name, self._listed(kernel, result))

    def _write(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        write, are_buffers = self.backend.elementwise.write, [isinstance(x, Buffer) for x in operands]

        def run(buffers: Sequence[Buffer], numbers: Sequence[float]) -> None:
            next_buffer, next_number = iter(buffers).__next__, iter(numbers).__next__
            real = [next_buffer() if is_buffer else next_number() for is_buffer in are_buffers]
            write(formula, real, buffers[sum(are_buffers) :])

        self.launches.append(Launch(run, (*operands, *outputs)))

    def _listed(self, kernel: Callable[..., Buffer], result: _Result) -> Callable[..., Buffer]:
        write = self.backend.elementwise.write

        def call(*args: Any) -> Buffer:  # Any: the arguments of any of the kernels
            def run(buffers: Sequence[Buffer], numbers: Sequence[float]) -> None:
                real = iter(buffers)
                write(COPY, (kernel(*[next(real) if isinstance(x, Buffer) else x for x in args]),), buffers[-1:])

            out = self.empty(*result(*args))
            self.launches.append(Launch(run, (*[x for x in args if isinstance(x, Buffer)], out)))
            return out

        return call
