"""The Fourier transform of real signals and its inverse, by the device's library. Each is the other's transpose."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted, linear
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._kernels.expr import POSITION, equal, where
from typedtensor._kernels.formulas import MULTIPLY
from typedtensor._kernels.library import Array, Module
from typedtensor._kernels.records import Pointwise

if TYPE_CHECKING:
    from typedtensor._core.primitives.run import Run


class Fourier(NamedTuple):
    inverse: bool
    length: int  # of the signal
    norm: str  # as in NumPy: the direction that is divided by the length, or "ortho"


_TRANSPOSED_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
# Every frequency but the first and the middle one also stands for its mirror image.
_MIRRORED = Pointwise(lambda length, factor: where(equal(POSITION // 2 * 2 % length, 0), 1, factor))


def _infer(how: Fourier, x: Value) -> Spec:
    return Spec((*x.shape[:-2], how.length) if how.inverse else (*x.shape[:-1], how.length // 2 + 1, 2), x.dtype)


def _transform(how: Fourier, xp: Module, x: Array) -> Array:
    real = x.dtype
    if how.inverse:
        if xp is not np:  # cuFFT leaves the result undefined unless these parts, which NumPy ignores, are zero
            x = x.copy()
            x[..., 0, 1] = x[..., (how.length + 1) // 2 :, 1] = 0
        x = xp.ascontiguousarray(x).view(np.result_type(real, np.complex64))[..., 0]
    # NumPy does a transform that is not scaled in float64, which takes three times as long.
    detour = real == np.float32 and how.norm == ("forward" if how.inverse else "backward")
    y = (xp.fft.irfft if how.inverse else xp.fft.rfft)(x, how.length, norm="ortho" if detour else how.norm)
    y = y if how.inverse else xp.ascontiguousarray(y)[..., None].view(real)
    if detour:
        y *= how.length**0.5
    return y


def _vjp(run: Run, how: Fourier, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    transposed = Fourier(not how.inverse, how.length, _TRANSPOSED_NORM[how.norm])
    shares = run(GENERATE, (_MIRRORED, grad.dtype, (how.length // 2 + 1, 2)), how.length, 2.0 if how.inverse else 0.5)
    if how.inverse:
        return [run.map(MULTIPLY, run(FOURIER, transposed, grad), shares)]
    return [run(FOURIER, transposed, run.map(MULTIPLY, grad, shares))]


# Between signals (..., length) and spectra (..., length // 2 + 1, 2), which are no halves.
FOURIER: Primitive = Primitive(
    "fourier",
    infer=_infer,
    kernel=lambda backend, how, x: backend.library.call(partial(_transform, how), [x], _infer(how, x).shape),
    vjp=_vjp,
    jvp=linear(lambda: FOURIER),
    batch=lambda run, how, x: run(FOURIER, how, x),
    cacheable=False,
    calls_library=True,
)
