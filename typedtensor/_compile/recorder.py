"""The back end that ops reach during a capture. It adds nodes to the graph and runs nothing."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import MethodType
from typing import TYPE_CHECKING, Any

from typedtensor._compile import maps
from typedtensor._compile.graph import ORDER, Call, Write, is_real, keys_of
from typedtensor._dtypes import DType
from typedtensor._errors import CompileError
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims, Operand
from typedtensor._kernels.expr import Formula
from typedtensor._kernels.rehearsal import Rehearsal
from typedtensor._kernels.traits import Elementwise, HostArray, Memory

if TYPE_CHECKING:
    from typedtensor._compile.capture import Capture


def _rehearsal_of(backend: Backend) -> Rehearsal:
    # Imported here, so that a program loads only the back ends that it uses.
    if hasattr(backend, "launch"):
        from typedtensor._backends.cpu.rehearsal import CpuRehearsal

        return CpuRehearsal(backend)
    if hasattr(backend, "queue"):
        from typedtensor._backends.gpu import GpuBackend
        from typedtensor._backends.gpu.rehearsal import GpuRehearsal

        assert isinstance(backend, GpuBackend)
        return GpuRehearsal(backend)
    from typedtensor._backends.reference.rehearsal import ReferenceRehearsal

    return ReferenceRehearsal(backend)


class Recorder(Backend):
    def __init__(self, capture: Capture, backend: Backend) -> None:
        self.capture = capture
        self.rehearsal = _rehearsal_of(backend)
        self.memory = _Memory(self)
        self.elementwise = _Elementwise(self)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            return _Family(self, name)


class _Memory(Memory):
    backend: Recorder

    def empty(self, shape: Dims, dtype: type[DType]) -> Buffer:
        return self.backend.capture.outward(self.backend.rehearsal.empty(shape, dtype))

    def upload(self, array: HostArray, dtype: type[DType]) -> Buffer:
        return self.backend.rehearsal.backend.memory.upload(array, dtype)

    def download(self, x: Buffer) -> HostArray:
        raise CompileError(
            "tt.compile: a tensor's values cannot be read inside a compiled function, as item(), tolist(), numpy(),"
            " print(x), `if x > 0` and x[mask] would. Return the tensor and read it outside, or choose with tt.where."
        )


class _Elementwise(Elementwise):
    backend: Recorder

    def write(self, formula: Formula, operands: Sequence[Operand], outputs: Sequence[Buffer]) -> None:
        capture = self.backend.capture
        if 0 not in outputs[0].shape:
            write = Write(formula, capture.inward(operands), capture.inward(outputs))
            capture.add(maps.single(self.backend.rehearsal, write))

    def map(self, formula: Formula, operands: Sequence[Operand], shape: Dims, dtype: type[DType]) -> Buffer:
        out = self.backend.capture.outward(self.backend.rehearsal.result_of(formula, operands, shape, dtype))
        self.write(formula, operands, (out,))
        return out


@cache
def _takes_epilogue(method: Callable[..., object]) -> bool:
    return "epilogue" in inspect.signature(method).parameters


class _Family:
    """Any other family. A method that the back end has of its own is one node, and a default falls into its steps."""

    def __init__(self, backend: Recorder, name: str) -> None:
        self.backend = backend
        self._name = name
        self._real = type(getattr(backend.rehearsal.backend, name))

    def __getattr__(self, name: str) -> Callable[..., object]:
        method = getattr(self._real, name)
        if method.__module__.startswith("typedtensor._kernels."):
            return MethodType(method, self)
        return partial(self._record, name, _takes_epilogue(method))

    def _record(self, name: str, is_product: bool, *given: Any) -> object:  # Any: the arguments of any kernel
        capture, rehearsal, family = self.backend.capture, self.backend.rehearsal, self._name
        args = capture.inward(given)

        def call(backend: Backend, **options: object) -> object:
            return getattr(getattr(backend, family), name)(*args, **options)

        results, launches = rehearsal.record(call)
        reads = keys_of(args)
        used = [word for launch in launches for word in launch.words if isinstance(word, Buffer) and not is_real(word)]
        node = Call(reads, keys_of(used) - reads, rehearsal, launches)
        if is_product and isinstance(results, Buffer):
            node.product, node.again = results, call
        if (index := _checked_index(family, name, args)) and capture.is_first_check(index):
            node.writes.add(ORDER)
        capture.add(node)
        if isinstance(results, tuple | list):
            return tuple([x and capture.outward(x) for x in results])
        return capture.outward(results) if isinstance(results, Buffer) else results


def _checked_index(family: str, name: str, args: Sequence[Any]) -> object:  # Any: as above
    """If a kernel can meet a bad index: which indices it checks, and against what."""
    if family == "gather" and name in ("forward", "scatter_add"):
        return maps.view_of(args[1]), args[1].shape, args[0].shape[args[-2]], args[-1]
    if family == "cross_entropy" and name == "forward":
        return maps.view_of(args[1]), args[1].shape, args[0].shape[1], False
    return None
