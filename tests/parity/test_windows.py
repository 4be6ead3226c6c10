"""Pools, convolutions, resizing, sampling and CTC against PyTorch's, with random settings and sizes."""

import random

import numpy as np
import pytest

import typedtensor as tt
from tests.parity.harness import compare, torch
from typedtensor import nn

F = torch.nn.functional
pytestmark = pytest.mark.parametrize("seed", range(30))


class Draw(random.Random):
    def each(self, axes, low, high):
        return tuple(self.randint(low, high) for _ in range(axes))

    def tensor(self, *shape):
        return tt.tensor(np.random.default_rng(self.randrange(99)).standard_normal(shape), dtype=tt.float64)

    def images(self, axes, low, high):
        """With as many channels as each path of the kernels needs, and those first or last in memory."""
        batch, channels, sizes = self.choice([1, 3]), self.choice([1, 3, 6, 20]), self.each(axes, low, high)
        if self.random() < 0.5:
            return self.tensor(batch, channels, *sizes)
        return self.tensor(batch, *sizes, channels).moveaxis(-1, 1)


def same(name, inputs, *args):
    compare(lambda x, *rest: getattr(x, name)(*rest, *args), lambda *xs: getattr(F, name)(*xs, *args), inputs)


def test_pools(seed):
    draw, axes = Draw(seed), seed % 3 + 1
    size, stride, ceil_mode = draw.each(axes, 1, 3), draw.each(axes, 1, 4), draw.random() < 0.6
    padding = tuple(draw.randint(0, each // 2) for each in size)
    x = draw.images(axes, 5, 8)
    same(f"max_pool{axes}d", [x.round()], size, stride, padding, draw.each(axes, 1, 2), ceil_mode)  # with ties
    same(f"avg_pool{axes}d", [x], size, stride, padding, ceil_mode, draw.random() < 0.5)
    same(f"adaptive_max_pool{axes}d", [x.round()], draw.each(axes, 1, 9))
    same(f"adaptive_avg_pool{axes}d", [x], draw.each(axes, 1, 9))


def test_convolutions_of_volumes(seed):
    draw = Draw(seed)
    groups, stride, padding, dilation = draw.choice([1, 2]), draw.each(3, 1, 3), draw.each(3, 0, 1), draw.each(3, 1, 2)
    x, kernel = draw.tensor(2, 4, *draw.each(3, 5, 6)), draw.each(3, 1, 3)
    extra = tuple(draw.randrange(step) for step in stride)
    for name, weight, args in [
        ("conv3d", draw.tensor(6, 4 // groups, *kernel), (stride, padding, dilation, groups)),
        ("conv_transpose3d", draw.tensor(4, 3, *kernel), (stride, padding, extra, groups, dilation)),
    ]:
        compare(
            lambda x, w, name=name, args=args: getattr(x, name)(w, *args),
            lambda x, w, name=name, args=args: getattr(F, name)(x, w, None, *args),
            [x, weight],
        )


def test_resizing(seed):
    draw, axes = Draw(seed), seed % 3 + 1
    x, size = draw.images(axes, 3, 20 if axes < 3 else 6), draw.each(axes, 2, 23)
    for mode in ["area", *[["linear"], ["bilinear", "bicubic"], ["trilinear"]][axes - 1]]:
        option = {} if mode == "area" else {draw.choice(["align_corners", "antialias"][: 1 + (axes == 2)]): True}
        for scale, more in [(None, option), (draw.choice([0.7, 1.7, 2.0]), {})]:
            more = more | {"mode": mode, "size": None if scale else size}
            compare(
                lambda x, scale=scale, more=more: getattr(x, f"upsample{axes}d")(scale, **more),
                lambda x, scale=scale, more=more: F.interpolate(x, scale_factor=scale, **more),
                [x],
            )


def test_grid_sample(seed):
    draw, axes = Draw(seed), 2 if seed % 4 else 3
    x = draw.images(axes, 1, 7)
    grid = draw.tensor(len(x), *draw.each(axes, 1, 5), axes) * 1.5
    for mode in ["bilinear", "nearest", "bicubic"][: 5 - axes]:
        same("grid_sample", [x, grid], mode, ["zeros", "border", "reflection"][seed % 3], draw.random() < 0.5)


def test_ctc_loss(seed):
    draw = Draw(seed)
    batch, frames, room, blank = draw.randint(1, 5), draw.randint(1, 12), draw.randint(1, 6), draw.choice([0, 3])
    targets = [draw.each(room, 1, 2) for _ in range(batch)]
    integers = [tt.tensor(each) for each in (targets, draw.each(batch, 0, frames), draw.each(batch, 0, room))]
    options = {"blank": blank, "zero_infinity": True, "reduction": draw.choice(["mean", "sum", "none"])}
    compare(
        lambda x, *others: nn.ctc_loss(x.log_softmax(-1), *others, **options),
        lambda x, *others: F.ctc_loss(x.log_softmax(-1).transpose(0, 1), *others, **options),
        [draw.tensor(batch, frames, 4), *integers],
    )
