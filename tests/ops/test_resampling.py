"""Resizing, sampling, padding and spectra, at their edges."""

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn

INF, NAN = float("inf"), float("nan")


def test_an_infinity_reaches_only_the_results_that_read_it(device):
    x = tt.tensor([[[0.0, 3.0, 6.0, INF]]], device=device)
    assert x.upsample1d(size=7, mode="linear", align_corners=True).tolist() == [[[0, 1.5, 3, 4.5, 6, INF, INF]]]
    grid = tt.tensor([[[[5.0, 0.0], [INF, 0.0], [-1e30, 0.0], [NAN, 0.0]]]], device=device)
    assert_close(x.flip(2)[:, None].grid_sample(grid), [[[[0, 0, 0, NAN]]]])


def test_a_grid_on_the_pixels_has_a_gradient(device):
    """Half of its weights are 0, and they still have slopes."""
    x, grid = tt.tensor([[[[1.0, 3.0, 9.0]]]], device=device), tt.tensor([[[[-1.0, 0], [0, 0]]]], device=device)
    for gradient in (lambda y: y.backward()[grid], lambda y: tt.grad(y, grid)):
        assert gradient(x.grid_sample(grid.trace(), align_corners=True).sum()).tolist() == [[[[2, 0], [6, 0]]]]


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_padding_is_numpys(mode, device):
    x, widths = np.arange(24).reshape(2, 3, 4), [(1, 0), (2, 2), (0, 3)]
    assert_close(tt.tensor(x, device=device).pad(widths, mode=mode), np.pad(x, widths, mode))


def test_a_dilated_window_of_minus_infinity_sends_its_gradient_inside(device):
    x = tt.full((1, 1, 4), -INF, device=device)
    assert x.trace().max_pool1d(3, 1, 1, 2).sum().backward()[x].tolist() == [[[1, 1, 0, 0]]]


def test_channels_are_dropped_whole_and_anew(device):
    x, layer = tt.ones((20, 30, 2, 2), device=device), nn.Dropout2d(0.25)
    step = tt.compile(lambda x: layer(x.trace()).detach())
    y = layer(x.trace())
    assert_close(y.sum().backward()[x], y)
    for dropped in (y, step(x), tt.vmap(step)(tt.stack([x, x]))[1]):
        assert (dropped.min((2, 3)) == dropped.max((2, 3))).all()
        assert (dropped == 0).astype(tt.float32).mean().item() == pytest.approx(0.25, abs=0.06)
        assert dropped.max().item() == pytest.approx(4 / 3)
    assert (step(x) != step(x)).any()


@pytest.mark.parametrize("length", [1, 2, 7, 400])
def test_the_inverse_transform_gives_the_signal_back(length):
    x = tt.randn((3, length))
    spectrum = np.fft.rfft(x.numpy().astype(np.float64))
    assert_close(x.rfft(), np.stack([spectrum.real, spectrum.imag], -1))
    assert_close(x.rfft().irfft(length), x)


def ones(*shape):
    return tt.ones(shape)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ones(3).pad(3, mode="reflect"), tt.ShapeError, "an axis of 3 in (3,) is too short to pad by 3"),
        (lambda: ones(3).pad(1, mode="replicate"), ValueError, 'Write mode="edge"'),
        (lambda: ones(3).pad(1, "reflect"), ValueError, "the mode is a keyword"),
        (lambda: ones(3).pad(1, 2.0, mode="edge"), ValueError, 'a value is only for mode="constant"'),
        (lambda: ones(1, 1, 3, 3).upsample2d(0.2), tt.ShapeError, "a scale of 0.2 leaves nothing of (1, 1, 3, 3)"),
        (lambda: nn.Upsample(4, mode="linear")(ones(1, 1, 3, 3)), tt.ShapeError, "the input must be (N, C, L)"),
        (lambda: ones(1, 1, 2).max_pool1d(2, 1, 1, 3), tt.ShapeError, "a window holds only padding"),
        (
            lambda: ones(2, 1, 3, 3).grid_sample(ones(2, 2, 3, 3)),
            tt.ShapeError,
            "must be (2, H, W, 2), not (2, 2, 3, 3)",
        ),
        (lambda: ones(2, 3).irfft(), tt.ShapeError, "a spectrum is (..., frequencies, 2)"),
        (lambda: ones(100).stft(400), tt.ShapeError, "too short for frames of 400"),
        (lambda: ones(900).stft(400, window=ones(300)), tt.ShapeError, "the window must be (400,)"),
        (lambda: nn.InstanceNorm1d(2)(ones(3, 2, 1)), tt.ShapeError, "has one value"),
    ],
)
def test_mistakes(call, error, words):
    with pytest.raises(error) as caught:
        call()
    assert words in str(caught.value)
