"""Random programs of ops and layers, with sizes around the edges of tiles and inputs in awkward layouts."""

import math
import random

import numpy as np

import typedtensor as tt
from tests.compare import strided, weights_for
from typedtensor import nn

SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 100, 129, 257, 513, 1025, 4100]
MOST = 150_000  # elements in an input


def _channels_last(x):
    return tt.tensor(x.permute(0, 2, 3, 1).numpy().copy(), dtype=x.dtype, device=x.device).permute(0, 3, 1, 2)


LAYOUTS = {
    "packed": lambda x: x,
    "strided": strided,
    "shifted": lambda x: x.pad([(1, 2)] * x.ndim, 7)[(slice(1, -2),) * x.ndim],
    "transposed": lambda x: tt.tensor(x.numpy().T.copy(), dtype=x.dtype, device=x.device).permute(
        *reversed(range(x.ndim))
    ),
    "channels last": lambda x: _channels_last(x) if x.ndim == 4 else x,
    "broadcast": lambda x: x[:1].broadcast_to(x.shape),
    "broadcast along rows": lambda x: x[..., :1].broadcast_to(x.shape),
}


class Program:
    """A chain of steps on a first input. A step may ask for further inputs, which it then finds by their places."""

    def __init__(self, seed, dtype, poison=False):
        self.random, self._numbers = random.Random(seed), np.random.default_rng(seed)
        self.dtype, self._poison = dtype, poison
        self.arrays, self.layouts, self.steps, self.names = [], [], [], []
        shape = self.shape(self.random.choice([1, 2, 2, 3, 4, 4, 4]))
        self.floats(shape)
        for _ in range(self.random.randint(1, 4)):
            name, step, shape = self._next_step(shape)
            self.steps.append(step)
            self.names.append(f"{name} -> {shape}")
            if not shape or math.prod(shape) > 4 * MOST:
                break

    def __repr__(self):
        inputs = [f"{array.shape} {layout}" for array, layout in zip(self.arrays, self.layouts, strict=True)]
        return f"{self.dtype}: {inputs}: {self.names}"

    def size(self, most=5000):
        return self.random.choice([size for size in SIZES if size <= max(most, 1)])

    def shape(self, rank):
        shape = []
        for _ in range(rank):
            shape.append(self.size(min(MOST // math.prod(shape), 65 if rank == 4 else 5000)))
        self.random.shuffle(shape)
        if self.random.random() < 0.04:
            shape[0] = 0
        return tuple(shape)

    def _add(self, array):
        self.arrays.append(array)
        self.layouts.append(self.random.choice(["packed"] * 5 + list(LAYOUTS)) if array.ndim else "packed")
        return len(self.arrays) - 1

    def floats(self, shape, scale=1.0):
        array = np.array(self._numbers.standard_normal(shape) * scale)
        if self._poison and array.size and not self.arrays:
            array.flat[self._numbers.integers(0, array.size, 2)] = np.nan
        return self._add(array)

    def indices(self, shape, limit):
        return self._add(np.array(self._numbers.integers(0, limit, shape)))

    def _next_step(self, shape):
        makers = ON_IMAGES * 3 + ON_ANY if len(shape) == 4 else ON_ANY
        while True:
            known = len(self.arrays)
            try:
                name, step = self.random.choice(makers)(self, shape)
                return name, step, self._shape_after(step, shape)
            except (ValueError, IndexError, ZeroDivisionError, tt.ShapeError):  # the step does not suit this shape
                del self.arrays[known:], self.layouts[known:]

    def _shape_after(self, step, shape):
        blanks = [tt.tensor(np.zeros((), array.dtype)).broadcast_to(array.shape) for array in self.arrays]
        return step(tt.zeros(shape, dtype=tt.float64), blanks).shape

    def inputs(self, device):
        tensors = [
            tt.tensor(array, dtype=self.dtype if array.dtype.kind == "f" else None, device=device)
            for array in self.arrays
        ]
        return [LAYOUTS[layout](x) for x, layout in zip(tensors, self.layouts, strict=True)]

    def __call__(self, *inputs):
        """The result, and the gradient of a weighted sum of it for each float input."""
        traced = [x.trace() for x in inputs]
        y = traced[0]
        for step in self.steps:
            y = step(y, traced)
        grads = (y * tt.tensor(weights_for(y.shape), dtype=y.dtype, device=y.device)).sum().backward()
        return [y.detach(), *[grads[x] for x in traced if x in grads]]


def unary(p, shape):
    name = p.random.choice(["relu", "tanh", "sigmoid", "gelu", "silu", "abs", "sin", "square", "softplus", "elu"])
    return name, lambda x, _: getattr(x, name)()


def binary(p, shape):
    other = p.floats(tuple(p.random.choice([1, size, size]) for size in shape[p.random.randint(0, len(shape)) :]))
    name, function = p.random.choice(
        [("add", lambda a, b: a + b), ("multiply", lambda a, b: b * a), ("twice", lambda a, b: a * b - a)]
    )
    return name, lambda x, inputs: function(x, inputs[other])


def reduction(p, shape):
    name = p.random.choice(["sum", "mean", "max", "min", "var", "logsumexp"])
    axes, keep = tuple(p.random.sample(range(len(shape)), p.random.randint(1, len(shape)))), p.random.random() < 0.5
    return f"{name}{axes}", lambda x, _: getattr(x, name)(axes, keep)


def along_an_axis(p, shape):
    name, axis = p.random.choice(["softmax", "log_softmax", "cumsum", "flip"]), p.random.randrange(len(shape))
    return f"{name}({axis})", lambda x, _: getattr(x, name)(axis)


def permutation(p, shape):
    axes = p.random.sample(range(len(shape)), len(shape))
    return f"permute{axes}", lambda x, _: x.permute(*axes)


def regrouping(p, shape):
    start = p.random.randrange(len(shape))
    return f"flatten({start})", lambda x, _: x.flatten(start)


def slicing(p, shape):
    key = tuple(slice(p.random.choice([None, 1, -2]), None, p.random.choice([1, 1, 2, -1, -3])) for _ in shape)
    return str(key), lambda x, _: x[key]


def joining(p, shape):
    axis = p.random.randrange(len(shape))
    return f"concat({axis})", lambda x, _: tt.concat([x.tanh(), x.flip(axis), x], axis)


def product(p, shape):
    batch = tuple(p.random.choice([1, size]) for size in shape[:-2]) if p.random.random() < 0.5 else ()
    most = 4 * MOST // max(math.prod(shape[:-1]), shape[-1] * math.prod(batch), 1)
    other = p.floats((*batch, shape[-1], p.size(most)), shape[-1] ** -0.5)
    return "matmul", lambda x, inputs: x @ inputs[other]


def _holding(layer, **places):
    """A step that runs a layer with inputs in place of its parameters."""

    def step(x, inputs):
        vars(layer).update({name: inputs[place] for name, place in places.items()})
        return layer(x)

    return step


def linear(p, shape):
    width = p.size(4 * MOST // max(math.prod(shape[:-1]), shape[-1], 1))
    weight, bias = p.floats((width, shape[-1]), shape[-1] ** -0.5), p.floats((width,))
    return "linear", _holding(nn.Linear(shape[-1], width), weight=weight, bias=bias)


def layer_norm(p, shape):
    layer = nn.LayerNorm(shape[-1], eps=0.1)
    return "layer norm", _holding(layer, weight=p.floats(shape[-1:]), bias=p.floats(shape[-1:]))


def cross_entropy(p, shape):
    labels, reduction = p.indices(shape[:-1], shape[-1]), p.random.choice(["none", "mean"])
    return "cross entropy", lambda x, inputs: nn.cross_entropy(x, inputs[labels], reduction=reduction)


def attention(p, shape):
    keys, causal = p.size(MOST // max(math.prod(shape[:-1]), math.prod(shape) // shape[-2], 1)), p.random.random() < 0.5
    k, v = p.floats((*shape[:-2], keys, shape[-1])), p.floats((*shape[:-2], keys, p.size(shape[-1])))
    return f"attention({causal})", lambda x, inputs: nn.scaled_dot_product_attention(
        x, inputs[k], inputs[v], causal=causal
    )


def taking(p, shape):
    axis = p.random.randrange(len(shape))
    index = p.indices((p.size(2 * shape[axis]),), shape[axis])
    return f"take({axis})", lambda x, inputs: x.take(inputs[index], axis)


def gathering(p, shape):
    axis = p.random.randrange(len(shape))
    index = p.indices(shape, shape[axis])
    if p.random.random() < 0.5:
        return f"gather({axis})", lambda x, inputs: x.gather(inputs[index], axis)
    return f"scatter_add({axis})", lambda x, inputs: x.scatter_add(inputs[index], x.sin(), axis)


def _pair(p, *choices):
    first = p.random.choice(choices)
    return first, first if p.random.random() < 0.7 else p.random.choice(choices)


def convolution(p, shape):
    channels = shape[1]
    groups = p.random.choice([1, 1, 1, channels, math.gcd(channels, 4)])
    filters = groups * (p.size(65) if groups < 5 else p.random.choice([1, 1, 2]))
    window, bias = _pair(p, 1, 2, 3, 3, 3, 3, 5), p.floats((filters,))
    options = {"stride": _pair(p, 1, 1, 1, 2, 3), "padding": _pair(p, 0, 1, 1, 2), "dilation": _pair(p, 1, 1, 1, 1, 2)}
    scale = (channels // groups * math.prod(window)) ** -0.5
    if p.random.random() < 0.2:
        name, weight = "conv_transpose2d", p.floats((channels, filters // groups, *window), scale)
    else:
        name, weight = "conv2d", p.floats((filters, channels // groups, *window), scale)
    return f"{name}({options}, {groups})", lambda x, inputs: getattr(x, name)(
        inputs[weight], groups=groups, bias=inputs[bias], **options
    )


def pooling(p, shape):
    name, options = p.random.choice(["max_pool2d", "avg_pool2d"]), (_pair(p, 2, 3), _pair(p, 1, 2, 3), _pair(p, 0, 1))
    return f"{name}{options}", lambda x, _: getattr(x, name)(*options)


def group_norm(p, shape):
    layer = nn.GroupNorm(p.random.choice([1, shape[1], math.gcd(shape[1], 4)]), shape[1], eps=0.1)
    return "group norm", _holding(layer, weight=p.floats(shape[1:2]), bias=p.floats(shape[1:2]))


def batch_norm(p, shape):
    weight, bias = p.floats(shape[1:2]), p.floats(shape[1:2])

    def step(x, inputs):
        layer = nn.BatchNorm2d(shape[1], eps=0.1).to(x.device).astype(x.dtype)
        return _holding(layer, weight=weight, bias=bias)(x.trace(), inputs)

    return "batch norm", step


ON_ANY = [unary, binary, reduction, along_an_axis, permutation, regrouping, slicing, joining, product, product]
ON_ANY += [linear, layer_norm, cross_entropy, attention, taking, gathering]
ON_IMAGES = [convolution, convolution, convolution, pooling, group_norm, batch_norm]
