"""Ops at sizes drawn at random, which finds the cliffs between the usual ones: python -m benchmarks.ops --drawn 3"""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

import typedtensor as tt
from benchmarks.op_cases import Case, functional, integers, method, normal, uniform
from typedtensor import nn

_ELEMENTS = 100_000, 2_000_000  # of a tensor that an op only passes over
_PRODUCTS = 5e6, 5e8  # multiplications in a product or a convolution


class _Sizes:
    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def __call__(self, low: float, high: float) -> int:
        """Each power of two in the range is as likely as the next."""
        return int(np.exp(self._rng.uniform(np.log(low), np.log(high + 1))))

    def among(self, *choices: int) -> int:
        return int(self._rng.choice(choices))

    def batch(self, total: tuple[float, float], *each: int) -> int:
        return max(1, self(*total) // prod(each))

    def shape(self, *ranges: tuple[int, int]) -> tuple[int, ...]:
        """With a first dim that brings it to a usual number of elements."""
        rest = [self(*each) for each in ranges]
        return (self.batch(_ELEMENTS, *rest), *rest)


def _small(*shape: int) -> Any:
    return uniform(-0.1, 0.1, *shape)


def _products(size: _Sizes) -> Iterator[Case]:
    inputs, outputs = size(16, 2048), size(4, 2048)
    rows = size.batch(_PRODUCTS, inputs + 32, outputs + 32)
    yield Case(
        f"linear, {rows} x {inputs} to {outputs}",
        lambda x, weight: x @ weight.T,
        functional("linear"),
        [normal(rows, inputs), _small(outputs, inputs)],
    )
    m, k, n = (size(3, 128) for _ in range(3))
    count = size.batch(_ELEMENTS, m * k + k * n + m * n)
    yield Case(
        f"products, {count} of {m} x {k} x {n}",
        lambda a, b: a @ b,
        lambda torch, a, b: a @ b,
        [normal(count, m, k), normal(count, k, n)],
    )
    heads, length, width, causal = size(1, 12), size(16, 1024), 8 * size(2, 16), size.among(0, 1) == 1
    shape = (size.batch(_PRODUCTS, heads, length + 64, length, width), heads, length, width)
    yield Case(
        f"attention, {shape}{', causal' * causal}",
        lambda q, k, v: nn.scaled_dot_product_attention(q, k, v, causal=causal),
        functional("scaled_dot_product_attention", is_causal=causal),
        [normal(*shape)] * 3,
    )


def _convolution(size: _Sizes, name: str, inputs: int, outputs: int, groups: int, kernel: int) -> Case:
    side, stride = size(7, 96), size.among(1, 1, 2)
    work = (side // stride) ** 2 * (outputs + 16) * (inputs // groups * kernel**2 + 64)
    shape = (min(64, size.batch(_PRODUCTS, work)), side, side, inputs)
    options = {"stride": stride, "padding": kernel // 2, "groups": groups}
    # Inside a model, both libraries have their images' channels last.
    return Case(
        f"{name}, {kernel} x {kernel} to {outputs}, stride {stride}, on {shape}",
        lambda x, weight: x.permute(0, 3, 1, 2).conv2d(weight, **options),
        lambda torch, x, weight: torch.nn.functional.conv2d(x.permute(0, 3, 1, 2), weight, **options),
        [normal(*shape), _small(outputs, inputs // groups, kernel, kernel)],
    )


def _images(size: _Sizes) -> Iterator[Case]:
    yield _convolution(size, "conv2d", size(8, 256), size(8, 256), 1, size.among(1, 3, 3, 5))
    yield _convolution(size, "stem", size.among(1, 3), 8 * size(2, 12), 1, size.among(3, 5, 7))
    channels = 8 * size(2, 64)
    yield _convolution(size, "depthwise", channels, channels, channels, size.among(3, 3, 5, 7))
    shape, window, factor = size.shape((3, 128), (8, 64), (8, 64)), size(2, 3), size(2, 3)
    images = [normal(*shape)]
    yield Case(
        f"max_pool2d by {window}, {shape}", method("max_pool2d", window), functional("max_pool2d", window), images
    )
    yield Case(
        f"bilinear by {factor}, {shape}",
        method("upsample2d", factor, mode="bilinear"),
        functional("interpolate", None, factor, "bilinear"),
        images,
    )
    yield Case(
        f"batch norm, {shape}",
        nn.BatchNorm2d(shape[1], affine=False).train(),
        functional("batch_norm", None, None, training=True),
        images,
    )


def _along_axes(size: _Sizes) -> Iterator[Case]:
    for name in ["sum", "softmax", "cumsum"]:
        shape, axis = size.shape((2, 512), (2, 512)), size.among(0, 1, 2)
        yield _same(f"{name} along {axis}, {shape}", method(name, axis), normal(*shape))
    shape = size.shape((16, 4096))
    norm = nn.LayerNorm(shape[1], elementwise_affine=False)
    yield Case(f"layer norm, {shape}", norm, functional("layer_norm", shape[1:]), [normal(*shape)])
    rows, width = shape = size.shape((4, 30_000))
    count, labels = size(1, min(width, 100)), integers(width, rows)
    yield _same(f"topk {count}, {shape}", method("topk", count), normal(*shape))
    yield Case(f"cross_entropy, {shape}", nn.cross_entropy, functional("cross_entropy"), [normal(*shape), labels])
    shape = size.shape((8, 2048))
    places = integers(shape[1], shape[0], size(shape[1] // 4, shape[1]))
    yield Case(f"gather, {shape}", method("gather", 1), lambda torch, x, i: x.gather(1, i), [normal(*shape), places])
    picked = integers(shape[0], size(shape[0] // 4, shape[0]))
    yield Case(f"take, {shape}", method("take"), lambda torch, x, i: x.index_select(0, i), [normal(*shape), picked])


def _elementwise(size: _Sizes) -> Iterator[Case]:
    shape = size.shape((2, 256), (2, 256))
    other = tuple([dim * size.among(0, 1) or 1 for dim in shape])
    yield _same(f"{shape} * {other}", lambda a, b: a * b, normal(*shape), normal(*other))
    turned = normal(shape[0], shape[2], shape[1])
    yield _same(f"{shape} + a transpose", lambda a, b: a + b.transpose(1, 2), normal(*shape), turned)
    yield _same(f"tril, {shape}", method("tril"), normal(*shape))
    yield _same(f"x ** 1.7, {shape}", lambda x: x**1.7, uniform(0.1, 2, *shape))
    yield _same(f"tanh, float64, {shape}", method("tanh"), normal(*shape, dtype=np.float64))
    yield Case(
        f"concat, {shape}", lambda *xs: tt.concat(xs, 2), lambda torch, *xs: torch.cat(xs, 2), [normal(*shape)] * 2
    )


def _same(name: str, op: Any, *inputs: Any) -> Case:
    return Case(name, op, lambda torch, *xs: op(*xs), inputs)


def drawn_cases(rounds: int, seed: int) -> list[Case]:
    """Each op once in each round."""
    size, kinds = _Sizes(seed), (_products, _images, _along_axes, _elementwise)
    return [case for _ in range(rounds) for kind in kinds for case in kind(size)]
