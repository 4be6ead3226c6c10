"""The columns of the tables of ops and layers: higher orders, jvp and vmap, for any function of tensors."""

import numpy as np

import typedtensor as tt
from tests.compare import as_tuple, assert_close, weights_for, with_gradients

STEP = 1e-6


def is_float(x):
    return x.dtype.kind == "float"


def like(x, seed):
    return tt.tensor(weights_for(x.shape, seed), dtype=x.dtype, device=x.device)


def on_floats(function, inputs):
    """The function of the float inputs alone, with its float results alone, and those inputs."""

    def restricted(*floats):
        given = iter(floats)
        results = function(*[next(given) if is_float(x) else x.trace() for x in inputs])
        return [y for y in as_tuple(results) if is_float(y)]

    return restricted, [x for x in inputs if is_float(x)]


def gradient_of(function, parameters=()):
    """A function that gives the gradients of a loss. The loss is not linear, so every rule's cotangent varies."""

    def gradient(*inputs):
        inputs = [x.trace() for x in inputs]
        terms = [((y / 4).sin() * like(y, place)).sum() for place, y in enumerate(function(*inputs))]
        touched = [(x * 0).sum() for x in (*inputs, *parameters)]
        return tt.grad(sum([*terms, *touched][1:], terms[0]), [*inputs, *parameters])

    return gradient


def differences(function, inputs, directions):
    def at(step):
        tt.manual_seed(0)
        return function(*[(x + step * v).trace() for x, v in zip(inputs, directions, strict=True)])

    return [(a.detach() - b.detach()) / (2 * STEP) for a, b in zip(at(STEP), at(-STEP), strict=True)]


def all_close(actual, expected, tolerance=None):
    for a, b in zip(actual, expected, strict=True):
        assert a.dtype is b.dtype
        assert_close(a, b, tolerance)


def check_jvp(function, inputs):
    """In float64, against central differences."""
    directions = [like(x, 7 + place) for place, x in enumerate(inputs)]
    tt.manual_seed(0)
    values, tangents = tt.jvp(lambda *xs: function(*[x.trace() for x in xs]), inputs, directions)
    all_close(tangents, differences(function, inputs, directions), 1e-6)
    tt.manual_seed(0)
    all_close(values, function(*[x.trace() for x in inputs]))


def check_gradient(function, inputs):
    """In float64: `tt.grad` and `backward` against central differences, along one direction."""
    directions = [like(x, 7 + place) for place, x in enumerate(inputs)]
    slopes = differences(function, inputs, directions)
    tt.manual_seed(0)
    traced = [x.trace() for x in inputs]
    terms = [(y * like(y, place)).sum() for place, y in enumerate(function(*traced))]
    loss = sum([*terms, *[(x * 0).sum() for x in traced]][1:], terms[0])
    found, grads = tt.grad(loss, traced), loss.backward()
    all_close(found, [grads[x] for x in traced])
    expected = sum((slope * like(slope, place)).sum().item() for place, slope in enumerate(slopes))
    actual = sum((grad * v).sum().item() for grad, v in zip(found, directions, strict=True))
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-6)


def check_higher_orders(function, inputs, parameters=()):
    first = gradient_of(function, parameters)
    check_gradient(function, inputs)
    check_gradient(first, inputs)
    check_gradient(gradient_of(first), inputs)


def check_forward_mode(function, inputs, parameters=()):
    def tangents(*xs):
        return tt.jvp(function, xs, [like(x, 3) for x in xs])[1]

    check_jvp(function, inputs)
    check_jvp(gradient_of(function, parameters), inputs)
    check_gradient(tangents, inputs)
    check_jvp(tangents, inputs)


def rows_of(x, count=3):
    """Rows that differ, and that are all as valid as x."""
    flat = x.reshape(-1)
    return [
        flat.roll(row, 0).reshape(x.shape) if x.size > 1 or not is_float(x) else x * (1 + row / 8)
        for row in range(count)
    ]


def check_vmap(function, inputs, parameters=(), each_alone=True):
    """Against a loop: with all inputs mapped and with each alone, for values and for gradients outside and inside."""
    choices = [
        range(len(inputs)),
        *([[place] for place in range(len(inputs))] if len(inputs) > 1 and each_alone else []),
    ]
    for mapped in choices:
        axes = tuple(-1 if place in mapped else None for place in range(len(inputs)))
        batches = [tt.stack(rows_of(x), -1) if place in mapped else x for place, x in enumerate(inputs)]

        def looped(function, axes=axes):
            def run(*xs):
                rows = [
                    [x if axis is None else x[..., row] for x, axis in zip(xs, axes, strict=True)] for row in range(3)
                ]
                return [tt.stack(ys) for ys in zip(*[as_tuple(function(*row)) for row in rows], strict=True)]

            return run

        def per_row(*xs):
            floats = [x * 1 if is_float(x) else x for x in xs]
            restricted, floats = on_floats(function, floats)
            return gradient_of(restricted, parameters)(*floats)

        has_gradient = any(map(is_float, inputs)) and any(map(is_float, as_tuple(function(*inputs))))
        for each in [function, per_row] if has_gradient else [function]:
            actual, expected = (with_gradients(f, batches, parameters) for f in (tt.vmap(each, axes), looped(each)))
            all_close(actual[0], expected[0])
            for a, b in zip(actual[1], expected[1], strict=True):
                assert (a is None) == (b is None)
                if a is not None:
                    assert_close(a, b)


def everything_at_once(function, parameters=()):
    """vmap over jvp over grad, which reaches every rule, to compare devices and modes."""

    def nested(*inputs):
        def one(*directions):
            return tt.jvp(gradient_of(function, parameters), inputs, directions)[1]

        return [y.detach() for y in tt.vmap(one)(*[tt.stack([like(x, 1), like(x, 2)]) for x in inputs])]

    return nested
