"""The calls of NumPy's or CuPy's LAPACK, on batches of matrices. Each gives a tuple of matrices; a vector is a row."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TypeAlias

import numpy as np

from typedtensor._errors import LinAlgError
from typedtensor._kernels.library import Array, Module

Call: TypeAlias = Callable[..., tuple[Array, ...]]

_SINGULAR = "is singular. tt.linalg.lstsq gives the solution of least norm."
_DIVERGES = "holds a NaN or an infinity, or is scaled so badly that LAPACK does not converge."
_BLOCK = 16


def _failing_if(problem: str) -> Callable[[Call], Call]:
    """LAPACK does not say which matrix it failed on, so each is then tried by itself."""

    def decorate(call: Call) -> Call:
        def fails(xp: Module, *arrays: Array) -> bool:
            try:
                call(xp, *arrays)
            except np.linalg.LinAlgError:
                return True
            return False

        @wraps(call)
        def checked(xp: Module, *arrays: Array) -> tuple[Array, ...]:
            try:
                return call(xp, *arrays)
            except np.linalg.LinAlgError:
                places = (at for at in np.ndindex(arrays[0].shape[:-2]) if fails(xp, *[x[at] for x in arrays]))
                place = next(places, ())
            raise LinAlgError(f"the matrix {f'at {list(place)} of the batch ' if place else ''}{problem}")

        return checked

    return decorate


def _finite(xp: Module, a: Array) -> Array:
    """For the routines that iterate, and that may never end on an infinity."""
    if not xp.isfinite(a).all():
        raise np.linalg.LinAlgError
    return a


@_failing_if(_SINGULAR)
def solve(xp: Module, a: Array, b: Array) -> tuple[Array, ...]:
    return (xp.linalg.solve(a, b),)


def _solve_upper(xp: Module, a: Array, x: Array) -> None:
    """Overwrites x. NumPy has no triangular solver, and its general one would first spend n ** 3 on zeros."""
    if a.shape[-1] > _BLOCK:
        half = a.shape[-1] // 2
        _solve_upper(xp, a[..., half:, half:], x[..., half:, :])
        x[..., :half, :] -= a[..., :half, half:] @ x[..., half:, :]
        _solve_upper(xp, a[..., :half, :half], x[..., :half, :])
    elif x.shape[-1] > _BLOCK and x.dtype == np.float32:  # a product is far quicker, and in float64 it loses nothing
        x[...] = xp.linalg.inv(xp.triu(a).astype(np.float64)) @ x
    else:
        x[...] = xp.linalg.solve(xp.triu(a), x)


@_failing_if("has a zero on its diagonal, and so is singular.")
def solve_upper(xp: Module, a: Array, b: Array) -> tuple[Array, ...]:
    x = b.copy(order="C")
    _solve_upper(xp, xp.ascontiguousarray(a), x)
    return (x,)


@_failing_if(_SINGULAR)
def inv(xp: Module, a: Array) -> tuple[Array, ...]:
    return (xp.linalg.inv(a),)


@_failing_if(_DIVERGES)
def pinv(xp: Module, a: Array) -> tuple[Array, ...]:
    return (xp.linalg.pinv(_finite(xp, a), np.finfo(a.dtype).eps * max(a.shape[-2:])),)


@_failing_if("is not positive definite. If only rounding makes it so, add a small multiple of tt.eye(n).")
def cholesky(xp: Module, a: Array) -> tuple[Array, ...]:
    lower = xp.linalg.cholesky(a)
    _finite(xp, xp.diagonal(lower, 0, -2, -1))  # some builds of LAPACK let a NaN through
    return (lower,)


def qr(xp: Module, a: Array) -> tuple[Array, ...]:
    return tuple(xp.linalg.qr(a))


@_failing_if(_DIVERGES)
def svd(xp: Module, a: Array) -> tuple[Array, ...]:
    u, s, vh = xp.linalg.svd(_finite(xp, a), full_matrices=False)
    return u, s[..., None, :], vh


@_failing_if(_DIVERGES)
def eigh(xp: Module, a: Array) -> tuple[Array, ...]:
    values, vectors = xp.linalg.eigh(_finite(xp, xp.tril(a)))
    return values[..., None, :], vectors


def slogdet(xp: Module, a: Array) -> tuple[Array, ...]:
    return tuple([xp.asarray(each)[..., None, None] for each in xp.linalg.slogdet(a)])


def det(xp: Module, a: Array) -> tuple[Array, ...]:
    return (xp.asarray(xp.linalg.det(a))[..., None, None],)


def cofactors(xp: Module, a: Array) -> tuple[Array, ...]:
    """The gradient of the determinant, which a singular matrix has too."""
    (scale,) = det(xp, a)
    if not (abs(scale) < np.finfo(a.dtype).tiny).any():
        return (scale * xp.linalg.inv(a).swapaxes(-2, -1),)
    u, s, vh = svd(xp, a)
    others = xp.where(xp.eye(a.shape[-1], dtype=bool), a.dtype.type(1), s).prod(-1)[..., None, :]
    return (det(xp, u @ vh)[0] * (u * others) @ vh,)
