"""Rules for Fourier transforms. A spectrum ends in an axis of 2, for its real and imaginary parts."""

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims, axis_index, fits, integer, replaced
from typedtensor._rules.dims import below, differ, exceeds, shapes_differ, show


def rfft(x: Dims, n: int | None = None, axis: int = -1) -> Dims:
    axis = axis_index("rfft", x, axis)
    if n is None and x[axis] == 0:
        raise ShapeError(f"rfft: the signals of {show(x)} have no samples")
    length = x[axis] if n is None else integer("rfft", "n", n, 1)
    return fits("rfft", (*replaced(x, axis, length // 2 + 1), 2))


def irfft(x: Dims, n: int | None = None, axis: int = -1) -> Dims:
    if len(x) < 2 or differ(x[-1], 2):
        raise ShapeError(f"irfft: a spectrum is (..., frequencies, 2), with real and imaginary parts, not {show(x)}")
    axis = axis_index("irfft", x[:-1], axis)
    if n is None and below(x[axis], 2):
        raise ShapeError(f"irfft: {show(x)} has too few frequencies to tell the signal's length. Give it as n.")
    return fits("irfft", replaced(x[:-1], axis, 2 * (x[axis] - 1) if n is None else integer("irfft", "n", n, 1)))


def stft(
    x: Dims,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Dims | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
) -> Dims:
    n_fft = integer("stft", "n_fft", n_fft, 1)
    hop = integer("stft", "hop_length", n_fft // 4 if hop_length is None else hop_length, 1)
    width = n_fft if win_length is None else integer("stft", "win_length", win_length, 1)
    if exceeds(width, n_fft):
        raise ShapeError(f"stft: win_length {width} must be at most n_fft {n_fft}")
    if window is not None and shapes_differ(window, (width,)):
        raise ShapeError(f"stft: the window must be ({width},), as win_length or else n_fft says, not {show(window)}")
    length, margin = x[axis_index("stft", x, -1)], n_fft // 2 if center else 0
    least = margin + 1 if center and pad_mode == "reflect" else margin if center and pad_mode == "wrap" else 1
    if exceeds(n_fft, length + 2 * margin) or exceeds(least, length):
        raise ShapeError(f"stft: the signals of {show(x)} are too short for frames of {n_fft}. Pad them.")
    return fits("stft", (*x[:-1], n_fft // 2 + 1, (length + 2 * margin - n_fft) // hop + 1, 2))


def hann_window(n: int) -> Dims:
    return fits("hann_window", (integer("hann_window", "n", n, 0),))
