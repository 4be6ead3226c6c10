"""With no compiler, the kernels that are in the cache run, and NumPy does the work of the others."""

import warnings
from collections.abc import Callable, Sequence

from typedtensor._backends.cpu.runtime import runtime
from typedtensor._backends.reference import ReferenceBackend
from typedtensor._dtypes import DType
from typedtensor._errors import MissingKernel
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.sink import Caller, Word

Run = Callable[[Callable[..., object], object, Sequence[Word]], object]

_MOST_REMEMBERED = 4096


class _InNativeMemory(Caller):
    def empty(self, shape: Dims, dtype: type[DType]) -> Buffer:
        return runtime().empty(shape, dtype)


def or_numpy(native: Run) -> Run:
    numpy = ReferenceBackend(_InNativeMemory())
    missing: dict[object, object] = {}  # looking for a kernel again would cost more than NumPy's work

    def run(function: Callable[..., object], settings: object, operands: Sequence[Word]) -> object:
        key = (function, repr(settings), *[x.dtype for x in operands if isinstance(x, Buffer)])
        if not missing or key not in missing:
            try:
                return native(function, settings, operands)
            except MissingKernel as error:
                if not missing:
                    warnings.warn(
                        f"typedtensor runs on NumPy, which is slower, where {error}. "
                        "Install gcc or clang, or `pip install ziglang`, or name a compiler in CC.",
                        RuntimeWarning,
                        stacklevel=2,
                    )
                if len(missing) >= _MOST_REMEMBERED:
                    missing.clear()
                missing[key] = None
        return function(numpy, settings, *operands)

    return run
