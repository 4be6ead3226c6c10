"""Factorisations and solvers. As `MAP` runs any formula, `LAPACK` runs any of the routines here.

A routine's derivatives take the tangents of its inputs or the gradients of its results, and then all its inputs and
results. They are made of products and of other routines, so they have derivatives too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted
from typedtensor._core.primitives.matrices import Matrix, joined, packed, unpacked
from typedtensor._core.primitives.run import Run
from typedtensor._errors import LinAlgError
from typedtensor._kernels import lapack
from typedtensor._kernels.buffer import Dims
from typedtensor._kernels.library import Array, Module

_Rule = Callable[..., Sequence[Matrix]]


@dataclass(frozen=True)
class Routine:
    name: str  # in errors
    call: lapack.Call
    shapes: Callable[..., Sequence[Dims]]  # of the results' matrices, from the inputs'
    jvp: _Rule
    vjp: _Rule
    inputs: int = 1

    def __call__(self, *inputs: Matrix) -> list[Matrix]:
        """The results, for inputs that have the same batch dims."""
        return unpacked(inputs[0].through(LAPACK, self, *inputs[1:]), self.shapes_for(*[x.value for x in inputs]))

    def shapes_for(self, *inputs: Value) -> Sequence[Dims]:
        return self.shapes(*[x.shape[-2:] for x in inputs])


def _infer(routine: Routine, *inputs: Value) -> Spec:
    shapes = routine.shapes_for(*inputs)
    matrix = shapes[0] if len(shapes) == 1 else (1, sum(map(prod, shapes)))
    return Spec((*inputs[0].shape[:-2], *matrix), inputs[0].dtype)


def _compute(routine: Routine, xp: Module, *arrays: Array) -> Array:
    try:
        results = routine.call(xp, *arrays)
    except LinAlgError as error:
        raise LinAlgError(f"{routine.name}: {error}") from None
    if len(results) == 1:
        return results[0]
    return xp.concatenate([each.reshape(*each.shape[:-2], 1, -1) for each in results], -1)


def _vjp(run: Run, routine: Routine, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    *inputs, result = (Matrix(run, saved[place]) for place in range(routine.inputs + 1))
    shapes = routine.shapes_for(*[x.value for x in inputs])
    return [x.value for x in routine.vjp(*unpacked(Matrix(run, grad), shapes), *inputs, *unpacked(result, shapes))]


def _jvp(run: Run, routine: Routine, inputs: Sequence[Value], tangents: Sequence[Value], y: Value) -> Value:
    moves = [run.full(x.shape, 0, x.dtype) if t is None else t for x, t in zip(inputs, tangents, strict=True)]
    results = unpacked(Matrix(run, y), routine.shapes_for(*inputs))
    return packed(routine.jvp(*[Matrix(run, x) for x in (*moves, *inputs)], *results)).value


# Inputs: batches of matrices that are no halves. The result is `packed` if there are several.
LAPACK: Primitive = Primitive(
    "lapack",
    infer=_infer,
    kernel=lambda backend, routine, *xs: backend.library.call(
        partial(_compute, routine), xs, _infer(routine, *xs).shape
    ),
    saves=lambda wanted, routine: tuple(range(routine.inputs + 1)),
    vjp=_vjp,
    jvp=_jvp,
    batch=lambda run, routine, *inputs: run(LAPACK, routine, *run.spread(*inputs)),
    checks_indices=True,  # it may raise, as for a singular matrix
    cacheable=False,
    calls_library=True,
)


def _derivative(routine: Routine, of: str) -> Callable[..., Matrix]:
    """A routine that a derivative needs, under a name that says so if it fails."""
    named = replace(routine, name=f"the derivative of {of}")
    return lambda *inputs: named(*inputs)[0]


def _solve_vjp(grad: Matrix, a: Matrix, b: Matrix, x: Matrix) -> list[Matrix]:
    (db,) = SOLVE(a.T, grad)
    return [-db @ x.T, db]


SOLVE: Routine = Routine(
    "solve", lapack.solve, lambda a, b: [b], lambda da, db, a, b, x: SOLVE(a, db - da @ x), _solve_vjp, inputs=2
)


def solve_triangular(a: Matrix, b: Matrix, upper: bool, name: str = "solve_triangular") -> Matrix:
    """With its rows and columns in reverse order, a lower triangle is an upper one."""
    routine = replace(_SOLVE_UPPER, name=name)
    if upper:
        return routine(a, b)[0]
    return routine(a.flip(-2).flip(-1), b.flip(-2))[0].flip(-2)


def _solve_upper_vjp(grad: Matrix, a: Matrix, b: Matrix, x: Matrix) -> list[Matrix]:
    db = solve_triangular(a.T, grad, upper=False)
    return [(-db @ x.T).triu(), db]


_SOLVE_UPPER: Routine = replace(
    SOLVE,
    call=lapack.solve_upper,
    jvp=lambda da, db, a, b, x: [solve_triangular(a, db - da.triu() @ x, upper=True)],
    vjp=_solve_upper_vjp,
)

INV = Routine("inv", lapack.inv, lambda a: [a], lambda da, a, y: [-y @ da @ y], lambda g, a, y: [-y.T @ g @ y.T])


def _pinv_jvp(da: Matrix, a: Matrix, p: Matrix) -> list[Matrix]:
    """For changes that keep the rank. Products are grouped so that none is larger than a tall `a`."""
    left, right = p @ p.T @ da.T, da.T @ p.T
    return [left - (left @ a + p @ da) @ p + (right - p @ a @ right) @ p]


def _pinv_vjp(grad: Matrix, a: Matrix, p: Matrix) -> list[Matrix]:
    inner = p @ grad.T
    return [(grad.T - a @ inner) @ (p @ p.T) + p.T @ (inner - inner @ (p @ a) - inner.T)]


PINV = Routine("lstsq", lapack.pinv, lambda a: [a[::-1]], _pinv_jvp, _pinv_vjp)


def _lower_half(x: Matrix) -> Matrix:
    """Added to its transpose, it gives a symmetric x."""
    return (x.tril() + x.tril(-1)) * 0.5


def _cholesky_jvp(da: Matrix, a: Matrix, lower: Matrix) -> list[Matrix]:
    inner = solve_triangular(lower, solve_triangular(lower, da.symmetric(), upper=False).T, upper=False)
    return [lower @ _lower_half(inner)]


def _cholesky_vjp(grad: Matrix, a: Matrix, lower: Matrix) -> list[Matrix]:
    inner = _lower_half(lower.T @ grad).symmetric()
    return [solve_triangular(lower.T, solve_triangular(lower.T, inner, upper=True).T, upper=True)]


CHOLESKY = Routine("cholesky", lapack.cholesky, lambda a: [a], _cholesky_jvp, _cholesky_vjp)


def _over(x: Matrix, r: Matrix, upper: bool) -> Matrix:
    """x times the inverse of a triangle of a QR factorisation."""
    return solve_triangular(r.T, x.T, not upper, "the derivative of qr").T


def _qr_jvp(da: Matrix, a: Matrix, q: Matrix, r: Matrix) -> list[Matrix]:
    """The first columns of a wide matrix decide Q alone."""
    size = r.rows
    moved = _over(da.part(0, size), r.part(0, size), upper=True)
    inside = q.T @ moved
    turn = inside.tril(-1) - inside.tril(-1).T
    return [moved + q @ (turn - inside), (q.T @ da - turn @ r).triu()]


def _qr_vjp(dq: Matrix, dr: Matrix, a: Matrix, q: Matrix, r: Matrix) -> list[Matrix]:
    size, dr, inside = r.rows, dr.triu(), q.T @ dq
    turn = inside - dr @ r.T
    first = _over(dq + q @ ((turn - turn.T).tril(-1) - inside), r.part(0, size).T, upper=False)
    direct = q @ dr
    return [joined([direct.part(0, size) + first, direct.part(size, r.columns - size)])]


QR = Routine("qr", lapack.qr, lambda a: [(a[0], min(a)), (min(a), a[1])], _qr_jvp, _qr_vjp)


def _svd_turns(x: Matrix, y: Matrix, s: Matrix) -> tuple[Matrix, Matrix]:
    return x.off_diagonal() / (s - s.T) * 0.5, y.off_diagonal() / (s + s.T) * 0.5


def _svd_jvp(da: Matrix, a: Matrix, u: Matrix, s: Matrix, vh: Matrix) -> list[Matrix]:
    left = da @ vh.T
    inner = u.T @ left
    together, apart = _svd_turns(inner + inner.T, inner - inner.T, s)
    du, dvh = u @ (together + apart), (together - apart).T @ vh
    if a.rows > a.columns:  # the longer vectors can also leave the space that they span
        du += (left - u @ inner) / s
    elif a.rows < a.columns:
        dvh += (u.T @ da - inner @ vh) / s.T
    return [du, inner.diagonal(), dvh]


def _svd_vjp(du: Matrix, ds: Matrix, dvh: Matrix, a: Matrix, u: Matrix, s: Matrix, vh: Matrix) -> list[Matrix]:
    left, right = u.T @ du, vh @ dvh.T
    skew_left, skew_right = left - left.T, right - right.T
    together, apart = _svd_turns(skew_left + skew_right, skew_left - skew_right, s)
    inner = together + apart + ds.on_diagonal()
    if a.rows < a.columns:
        return [u @ (inner @ vh + (dvh - right.T @ vh) / s.T)]
    return [(u @ inner + (du - u @ left) / s if a.rows > a.columns else u @ inner) @ vh]


SVD = Routine("svd", lapack.svd, lambda a: [(a[0], min(a)), (1, min(a)), (min(a), a[1])], _svd_jvp, _svd_vjp)


def _eigh_jvp(da: Matrix, a: Matrix, values: Matrix, vectors: Matrix) -> list[Matrix]:
    inner = vectors.T @ da.symmetric() @ vectors
    return [inner.diagonal(), vectors @ (inner.off_diagonal() / (values - values.T))]


def _eigh_vjp(dvalues: Matrix, dvectors: Matrix, a: Matrix, values: Matrix, vectors: Matrix) -> list[Matrix]:
    turn = vectors.T @ dvectors
    return [vectors @ ((turn - turn.T) / (values - values.T) * 0.5 + dvalues.on_diagonal()) @ vectors.T]


EIGH = Routine("eigh", lapack.eigh, lambda a: [(1, a[0]), a], _eigh_jvp, _eigh_vjp)

_inverse_for_slogdet, _inverse_for_det = _derivative(INV, "slogdet"), _derivative(INV, "det's gradient")

SLOGDET = Routine(
    "slogdet",
    lapack.slogdet,
    lambda a: [(1, 1), (1, 1)],
    lambda da, a, sign, log: [sign * 0, (_inverse_for_slogdet(a).T * da).sum(-2, -1)],
    lambda dsign, dlog, a, sign, log: [_inverse_for_slogdet(a).T * dlog],
)


def _cofactors_jvp(da: Matrix, a: Matrix, c: Matrix) -> list[Matrix]:
    inverse = _inverse_for_det(a)
    return [c * (inverse.T * da).sum(-2, -1) - (da @ inverse).T @ c]


# Its derivative is a Hessian, which is symmetric, so one rule serves both ways.
_COFACTORS = Routine("the derivative of det", lapack.cofactors, lambda a: [a], _cofactors_jvp, _cofactors_jvp)

DET = Routine(
    "det",
    lapack.det,
    lambda a: [(1, 1)],
    lambda da, a, y: [(_COFACTORS(a)[0] * da).sum(-2, -1)],
    lambda grad, a, y: [_COFACTORS(a)[0] * grad],
)
