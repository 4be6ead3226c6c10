"""Matrix products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import TYPE_CHECKING

from typedtensor import _rules
from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted, saving_the_other_factor
from typedtensor._errors import ShapeError
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer, Dims
from typedtensor._kernels.formulas import ADD

if TYPE_CHECKING:
    from typedtensor._core.primitives.run import Run


def bilinear(primitive: Callable[[], Primitive]) -> Callable[..., Value]:
    """The `jvp` of a product of the first two inputs. A third is a bias."""

    def jvp(run: Run, settings: object, inputs: Sequence[Value], tangents: Sequence[Value], y: Value) -> Value:
        (a, b, *bias), (da, db, *dbias) = inputs, tangents
        pairs = [pair for pair in ((da, b), (a, db)) if pair[0] is not None and pair[1] is not None]
        first, *rest = pairs or [(run.broadcast(run.full((), 0, a.dtype), a.shape), b)]  # only the bias moves
        terms = [run(primitive(), settings, *pair, *[None] * len(bias)) for pair in rest]
        return reduce(lambda total, term: run.map(ADD, total, term), terms, run(primitive(), settings, *first, *dbias))

    return jvp


def _as_rows(shape: Dims) -> Dims:
    return prod(shape[:-1]), shape[-1]


def _product(backend: Backend, a: Buffer, b: Buffer, bias: Buffer | None = None) -> Buffer:
    shape = _rules.matmul(a.shape, b.shape)
    if a.shape[-1] >= 2**31 and not (a.strides[-1] or b.strides[-2]):  # no memory bounds the time of such a sum
        raise ShapeError(
            f"matmul: the inner size {a.shape[-1]} is broadcast on both sides, and then must be below 2**31."
            " Multiply one term by the size."
        )
    if len(b.shape) == 2:  # with no batch on the right, the left one is just more rows
        return backend.reshape(backend.matmul.forward(backend.reshape(a, _as_rows(a.shape)), b, bias), shape)
    return backend.matmul.forward(a.broadcast_to(shape[:-2] + a.shape[-2:]), b.broadcast_to(shape[:-2] + b.shape[-2:]))


def _summed_over_rows(run: Run, a: Value, b: Value) -> Value:
    """a.T @ b as one large product, for two batches of rows."""
    return run(MATMUL, None, run.transpose(run.reshape(a, _as_rows(a.shape))), run.reshape(b, _as_rows(b.shape)))


def _matmul_vjp(run: Run, settings: None, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    da = wanted[0] and run(MATMUL, None, grad, run.transpose(saved[1]))
    if wanted[1] and len(wanted[1].shape) == 2:
        return [da, _summed_over_rows(run, saved[0], grad)]
    return [da, wanted[1] and run(MATMUL, None, run.transpose(saved[0]), grad)]


def _matmul_batch(run: Run, settings: None, a: Value, b: Value) -> Value:
    # A matrix that all rows share stays one matrix, so that its gradient is a single product.
    if b.shape[0] == 1 and len(b.shape) == 3:
        return run(MATMUL, None, a, run.reshape(b, b.shape[1:]))
    if a.shape[0] == 1 and len(a.shape) == 3:
        return run.transpose(_matmul_batch(run, None, run.transpose(b), run.transpose(a)))
    return run(MATMUL, None, *run.align(a, b))


# Both inputs have two axes or more, and their batch dims broadcast.
MATMUL: Primitive = Primitive(
    "matmul",
    infer=lambda settings, a, b: Spec(_rules.matmul(a.shape, b.shape), a.dtype),
    kernel=lambda backend, settings, a, b: _product(backend, a, b),
    saves=saving_the_other_factor,
    vjp=_matmul_vjp,
    jvp=bilinear(lambda: MATMUL),
    batch=_matmul_batch,
    multiplies=True,
)


def _linear_vjp(run: Run, settings: None, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    rows = run.reshape(grad, _as_rows(grad.shape))
    return [
        wanted[0] and run.reshape(run(MATMUL, None, rows, saved[1]), wanted[0].shape),
        wanted[1] and _summed_over_rows(run, rows, saved[0]),
        rows,
    ]


def _linear_batch(run: Run, settings: None, x: Value, weight: Value, bias: Value) -> Value:
    if all(each is None or each.shape[0] == 1 for each in (weight, bias)):
        return run(LINEAR, None, x, *[p if p is None else run.reshape(p, p.shape[1:]) for p in (weight, bias)])
    y = _matmul_batch(run, None, run.reshape(x, (x.shape[0], *_as_rows(x.shape[1:]))), run.transpose(weight))
    y = y if bias is None else run.map(ADD, *run.align(y, bias))
    return run.reshape(y, (y.shape[0], *x.shape[1:-1], weight.shape[1]))


# x @ weight.T + bias, for x (..., in), weight (out, in) and bias (out,) or None.
LINEAR: Primitive = Primitive(
    "linear",
    infer=lambda settings, x, weight, bias: Spec((*x.shape[:-1], weight.shape[0]), x.dtype),
    kernel=lambda backend, settings, x, weight, bias: _product(backend, x, weight.transpose(), bias),
    saves=saving_the_other_factor,
    vjp=_linear_vjp,
    jvp=bilinear(lambda: LINEAR),
    batch=_linear_batch,
    multiplies=True,
)
