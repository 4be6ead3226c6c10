"""Fourier transforms of real signals. There is no complex dtype, so a spectrum ends in (real, imaginary) pairs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitives.fourier import FOURIER, Fourier
from typedtensor._dtypes import computed_as
from typedtensor._ops import _checks
from typedtensor._ops._tables import table
from typedtensor._ops._typing import DT, Dev, FloatDT, NewDev, Tp
from typedtensor._ops.interop import from_host
from typedtensor._ops.rearrange import PadMode, pad_last
from typedtensor._rules import signals

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor
    from typedtensor._types import NoTape

Norm: TypeAlias = Literal["backward", "ortho", "forward"]


def _transform(name: str, x: AnyTensor, axis: int, length: int, norm: str) -> AnyTensor:
    """x is cut or padded with zeros to fit the length, and the transform runs on its axis moved to the end."""
    _checks.choice(name, "norm", norm, "backward", "ortho", "forward")
    inverse = name == "irfft"
    last, size = x.ndim - 1 - inverse, length // 2 + 1 if inverse else length
    y: AnyTensor = x.astype(computed_as(x.dtype)).transpose(axis, last)
    if y.shape[last] != size:
        y = y[(*[slice(None)] * last, slice(size))]
        y = pad_last(y, [(0, size - y.shape[last]), *[(0, 0)] * inverse])
    return apply(name, FOURIER, Fourier(inverse, length, norm), y).transpose(axis, last).astype(x.dtype)


def rfft(
    x: Tensor[Any, DT, Dev, Tp], n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Tensor[Any, DT, Dev, Tp]:
    """The n // 2 + 1 frequencies of signals along an axis, as in NumPy, with a new last axis for their two parts.

    A signal is first cut or padded with zeros to `n` samples.

    >>> tt.tensor([1.0, 2.0, 0.0, 1.0]).rfft().tolist()
    [[4.0, 0.0], [1.0, -1.0], [-2.0, 0.0]]
    """
    _checks.operands("rfft", x)
    signals.rfft(x.shape, n, axis)
    axis = _rules.axis_index("rfft", x.shape, axis)
    return _transform("rfft", x, axis, x.shape[axis] if n is None else int(n), norm)


def irfft(
    x: Tensor[Any, DT, Dev, Tp], n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Tensor[Any, DT, Dev, Tp]:
    """The inverse of `rfft`. `axis` does not count the last one, and `n` is by default the even length that fits.

    >>> tt.tensor([[4.0, 0.0], [1.0, -1.0], [-2.0, 0.0]]).irfft().tolist()
    [1.0, 2.0, 0.0, 1.0]
    """
    _checks.operands("irfft", x)
    shape = signals.irfft(x.shape, n, axis)
    axis = _rules.axis_index("irfft", shape, axis)
    return _transform("irfft", x, axis, shape[axis], norm)


def stft(
    x: Tensor[Any, DT, Dev, Any],
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor[Any, DT, Dev, Any] | None = None,
    center: bool = True,
    pad_mode: PadMode = "reflect",
    normalized: bool = False,
) -> Tensor[Any, DT, Dev, Any]:
    """The `rfft` of each frame of signals (..., samples), as (..., n_fft // 2 + 1, frames, 2).

    As in PyTorch, frames lie n_fft // 4 apart by default, and `center` pads so that frame t is centred on sample
    t * hop_length. The window has `win_length` elements, and stands in the middle of the frame.

    >>> power = tt.zeros((16000,)).stft(400, 160, window=tt.hann_window(400)).square().sum(-1)
    >>> power.shape
    (201, 101)
    """
    name, wide = "stft", computed_as(_checks.operands("stft", x, window))
    center, normalized = _checks.flag(name, "center", center), _checks.flag(name, "normalized", normalized)
    _checks.choice(name, "pad_mode", pad_mode, *_rules.PAD_MODES)
    signals.stft(x.shape, n_fft, hop_length, win_length, None if window is None else window.shape, center, pad_mode)
    size, hop = int(n_fft), n_fft // 4 if hop_length is None else int(hop_length)
    y: AnyTensor = x.astype(wide)
    if center:
        y = pad_last(y, [(size // 2, size // 2)], pad_mode)
    frames = y.unfold(-1, size, hop)
    weights = table(np.ones(win_length), wide, x) if window is None and win_length else window
    if weights is not None:
        spare = size - weights.size
        frames = frames * pad_last(weights.astype(wide), [(spare // 2, spare - spare // 2)])
    spectra = apply(name, FOURIER, Fourier(False, size, "ortho" if normalized else "backward"), frames)
    return spectra.transpose(-3, -2).astype(x.dtype)


def hann_window(
    n: int, periodic: bool = True, *, dtype: type[FloatDT] | None = None, device: NewDev | None = None
) -> Tensor[Any, FloatDT, NewDev, NoTape]:
    """A raised cosine, for `stft`. A periodic one leaves out the last zero, so that shifted copies add up evenly.

    >>> tt.hann_window(4).tolist()
    [0.0, 0.5, 1.0, 0.5]
    """
    name, (size,) = "hann_window", signals.hann_window(n)
    wanted = _checks.dtype_or(name, dtype)
    _checks.dtype_rule(name, wanted)
    extra = _checks.flag(name, "periodic", periodic) and size > 1
    return from_host(np.hanning(size + extra)[:size], wanted, _checks.device_or_cpu(name, device))
