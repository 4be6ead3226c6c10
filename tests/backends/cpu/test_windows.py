import numpy as np
import pytest

from typedtensor._dtypes import float32, float64
from typedtensor._kernels.expr import Formula, maximum
from typedtensor._kernels.fused import Window
from typedtensor._kernels.sink import Write

from .buffers import Sample, agree, sample
from .epilogues import with_epilogue


def window_of(image, size, stride=(1, 1), padding=(0, 0), dilation=(1, 1)):
    sides = zip(image, size, stride, padding, dilation, strict=True)
    output = tuple((n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap in sides)
    return Window(image, output, size, stride, padding, dilation)


def random_windows(rng, count, pooling=False):
    while count:
        image, size, stride, padding, dilation = (
            tuple(rng.integers(low, high, 2).tolist()) for low, high in [(1, 14), (1, 5), (1, 4), (0, 4), (1, 3)]
        )
        if pooling:
            padding, dilation = tuple(min(pad, k // 2) for pad, k in zip(padding, size, strict=True)), (1, 1)
        window = window_of(image, size, stride, padding, dilation)
        if min(window.output) > 0:
            count -= 1
            yield window


def conv(backend, x, weight, bias, grad, window, groups):
    y = backend.conv.forward(x, weight, bias, window, groups)
    return y, *backend.conv.backward(grad, x, weight, bias is not None, window, groups)


def check_conv(rng, dtype, batch, channels, filters, groups, window):
    x = sample(rng, (batch, channels * groups, *window.image), dtype)
    weight = sample(rng, (filters * groups, channels, *window.size), dtype)
    bias = sample(rng, (filters * groups,), dtype) if rng.random() < 0.7 else None
    grad = sample(rng, (batch, filters * groups, *window.output), dtype)
    agree(conv, x, weight, bias, grad, window, groups, slack=10)


@pytest.mark.parametrize("dtype", [float32, float64])
def test_conv_with_any_window(dtype):
    rng = np.random.default_rng(0)
    for window in random_windows(rng, 150):
        batch, groups, channels, filters = (
            int(rng.choice(sizes)) for sizes in [(1, 3), (1, 1, 5), (1, 3, 50), (1, 5, 40)]
        )
        check_conv(rng, dtype, batch, channels, filters, groups, window)


def test_depthwise_conv_with_any_window_and_width():
    rng = np.random.default_rng(0)
    for window in random_windows(rng, 60):
        wider = window_of((window.image[0], window.image[1] + int(rng.integers(70))), *window[2:])
        check_conv(rng, float32, 2, 1, 1, int(rng.choice([4, 23, 117])), wider)


@pytest.mark.parametrize(
    ("batch", "channels", "filters", "groups", "window"),
    [
        (0, 2, 3, 1, window_of((5, 5), (3, 3))),
        (1, 3, 64, 1, window_of((64, 64), (7, 7), (2, 2), (3, 3))),
        (1, 256, 300, 1, window_of((7, 7), (3, 3), padding=(1, 1))),
        (2, 128, 70, 1, window_of((14, 14), (1, 1), (2, 2))),
        (5, 32, 64, 1, window_of((26, 26), (3, 3))),
        (3, 40, 35, 1, window_of((17, 30), (3, 3), padding=(1, 2))),
        (7, 16, 48, 1, window_of((19, 18), (3, 3), padding=(1, 0))),
        (1, 144, 80, 1, window_of((14, 13), (3, 3), padding=(3, 1))),
        (40, 48, 16, 1, window_of((3, 30), (3, 3), padding=(0, 4))),
        (2, 1, 1, 37, window_of((20, 19), (3, 3), (2, 1), (1, 1))),
        (1, 1, 1, 20, window_of((12, 21), (9, 9), padding=(4, 4))),
    ],
)
@pytest.mark.parametrize("dtype", [float32, float64])
def test_conv_at_the_sizes_of_real_models(dtype, batch, channels, filters, groups, window):
    rng = np.random.default_rng(0)
    for _ in range(2):
        check_conv(rng, dtype, batch, channels, filters, groups, window)


@pytest.mark.parametrize(("groups", "channels"), [(1, 4), (2, 4), (1, 32), (80, 1)])
def test_conv_with_an_epilogue(groups, channels):
    formula, window = Formula(lambda y, other: maximum(y + other, 0)), window_of((21, 22), (3, 3))

    fused = []

    def run(backend, x, weight, other):
        y, is_fused = with_epilogue(
            backend,
            lambda on: on.conv.forward(x, weight, None, window, groups),
            lambda y: Write(formula, (y, other), (y,)),
        )
        fused.append(is_fused)
        return y

    rng = np.random.default_rng(0)
    for other in [(80, 1, 1), (3, 80, 19, 20), (20,)]:
        x, weight = sample(rng, (3, channels * groups, 21, 22)), sample(rng, (80, channels, 3, 3))
        agree(run, x, weight, sample(rng, other), slack=10)
    assert any(fused) == (groups != 2)


@pytest.mark.parametrize("dtype", [float32, float64])
def test_pooling_with_ties_nans_and_infinities(dtype):
    def pool(backend, x, grad, window):
        y, winners = backend.max_pool.forward(x, window)
        spread = backend.max_pool.backward(grad, winners, window)
        return y, spread, backend.avg_pool.forward(x, window), backend.avg_pool.backward(grad, window)

    rng = np.random.default_rng(0)
    for window in random_windows(rng, 60, pooling=True):
        images = (2, int(rng.choice([1, 3, 21])))
        x = rng.choice([-np.inf, -2, -1, 0, 1, np.nan], (*images, *window.image), p=[0.4, 0.15, 0.15, 0.15, 0.1, 0.05])
        for given in (Sample(x, dtype), sample(rng, x.shape, dtype)):
            agree(pool, given, sample(rng, (*images, *window.output), dtype), window)
