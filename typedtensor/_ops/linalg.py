"""The functions of `tt.linalg`. Matrices lie on the last two axes, and halves are computed in float32."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from typedtensor import _rules
from typedtensor._core.primitives import linalg as routines
from typedtensor._core.primitives.matrices import Matrix
from typedtensor._core.primitives.run import Run
from typedtensor._dtypes import computed_as
from typedtensor._kernels.buffer import Dims
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, S, Tp
from typedtensor._rules import linalg as rules

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

    _Part: TypeAlias = Tensor[Any, DT, Dev, Tp]


def _shape(name: str, a: AnyTensor, *others: AnyTensor) -> Dims:
    _checks.operands(name, a, *[_checks.tensor(name, other) for other in others])
    return a.shape


def _matrix(name: str, x: AnyTensor) -> Matrix:
    return Matrix(Run.on_tensors(name, x._device), x.astype(computed_as(x.dtype)))


def _results(routine: routines.Routine, a: AnyTensor, shapes: Sequence[Dims]) -> list[AnyTensor]:
    found = routine(_matrix(routine.name, a))
    return [each.value.reshape(shape).astype(a.dtype) for each, shape in zip(found, shapes, strict=True)]


def _solved(name: str, solver: Callable[[Matrix, Matrix], Matrix], a: AnyTensor, b: AnyTensor) -> AnyTensor:
    shape = rules.solve(name, _shape(name, a, b), b.shape)
    b = b.unsqueeze(-1) if b.ndim == 1 else b
    if a.ndim == 2 < b.ndim and b.size:  # one matrix is factored once, with the whole batch as its columns
        columns = b.transpose(0, -2)
        return _solved(name, solver, a, columns.flatten(1)).reshape(columns.shape).transpose(0, -2)
    batch = _rules.broadcast(name, a.shape[:-2], b.shape[:-2])
    x: AnyTensor = solver(*[_matrix(name, each.broadcast_to(batch + each.shape[-2:])) for each in (a, b)]).value
    return x.reshape(shape).astype(a.dtype)


def solve(a: Tensor[Any, DT, Dev, Any], b: Tensor[Any, DT, Dev, Any]) -> Tensor[Any, DT, Dev, Any]:
    """The x with a @ x == b, for a (..., n, n), and b (..., n, k) or one vector (n,). Batch dims broadcast.

    >>> tt.linalg.solve(tt.tensor([[2.0, 1.0], [0.0, 4.0]]), tt.tensor([4.0, 8.0])).tolist()
    [1.0, 2.0]
    """
    return _solved("solve", lambda a, b: routines.SOLVE(a, b)[0], a, b)


def solve_triangular(
    a: Tensor[Any, DT, Dev, Any], b: Tensor[Any, DT, Dev, Any], *, upper: bool
) -> Tensor[Any, DT, Dev, Any]:
    """`solve`, which reads only the upper or the lower triangle of a.

    >>> tt.linalg.solve_triangular(tt.tensor([[2.0, 9.0], [1.0, 4.0]]), tt.tensor([4.0, 6.0]), upper=False).tolist()
    [2.0, 1.0]
    """
    upper = _checks.flag("solve_triangular", "upper", upper)
    return _solved("solve_triangular", lambda a, b: routines.solve_triangular(a, b, upper), a, b)


def lstsq(a: Tensor[Any, DT, Dev, Any], b: Tensor[Any, DT, Dev, Any]) -> Tensor[Any, DT, Dev, Any]:
    """The x that brings a @ x closest to b, and of several the smallest, for a (..., m, n) and b (..., m, k) or (m,).

    Singular values below max(m, n) * machine epsilon times the largest count as 0.

    >>> round(tt.linalg.lstsq(tt.ones((3, 1)), tt.tensor([1.0, 2.0, 6.0])).item(), 4)
    3.0
    """
    rules.lstsq(_shape("lstsq", a, b), b.shape)
    is_wide = a.shape[-2] < a.shape[-1]  # the derivative is cheap for tall matrices
    (inverse,) = routines.PINV(_matrix("lstsq", a).T if is_wide else _matrix("lstsq", a))
    x: AnyTensor = (inverse.T if is_wide else inverse).value @ b.astype(computed_as(b.dtype))
    return x.astype(a.dtype)


def inv(a: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The inverse. To multiply by it, `solve` is quicker and more exact.

    >>> tt.linalg.inv(tt.tensor([[2.0, 1.0], [1.0, 1.0]])).tolist()
    [[1.0, -1.0], [-1.0, 2.0]]
    """
    return _results(routines.INV, a, [rules.square("inv", _shape("inv", a))])[0]


def cholesky(a: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The lower triangular L with L @ L.T == a, for a symmetric, positive definite a.

    As in PyTorch, it reads the lower triangle and gives a symmetric gradient.

    >>> tt.linalg.cholesky(tt.tensor([[4.0, 2.0], [2.0, 10.0]])).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    return _results(routines.CHOLESKY, a, [rules.square("cholesky", _shape("cholesky", a))])[0]


def qr(a: Tensor[Any, DT, Dev, Tp]) -> tuple[_Part[DT, Dev, Tp], _Part[DT, Dev, Tp]]:
    """Q (..., m, k) with orthonormal columns and an upper triangular R (..., k, n), for k = min(m, n).

    There are derivatives if the first k columns of a are independent.

    >>> q, r = tt.linalg.qr(tt.tensor([[0.0], [2.0]]))
    >>> q.abs().tolist(), r.abs().tolist()
    ([[0.0], [1.0]], [[2.0]])
    """
    q, r = _results(routines.QR, a, rules.qr(_shape("qr", a)))
    return q, r


def svd(
    a: Tensor[Any, DT, Dev, Tp], full_matrices: bool = False
) -> tuple[_Part[DT, Dev, Tp], _Part[DT, Dev, Tp], _Part[DT, Dev, Tp]]:
    """U (..., m, k), the singular values (..., k) from the largest down, and Vh (..., k, n), for k = min(m, n).

    The signs of the vectors are arbitrary, and those of equal singular values have no derivative.

    >>> u, s, vh = tt.linalg.svd(tt.tensor([[0.0, 2.0], [-3.0, 0.0], [0.0, 0.0]]))
    >>> u.shape, s.tolist(), vh.shape
    ((3, 2), [3.0, 2.0], (2, 2))
    """
    shapes = rules.svd(_shape("svd", a), _checks.flag("svd", "full_matrices", full_matrices))
    u, s, vh = _results(routines.SVD, a, shapes)
    return u, s, vh


def eigh(a: Tensor[S, DT, Dev, Tp]) -> tuple[_Part[DT, Dev, Tp], Tensor[S, DT, Dev, Tp]]:
    """The eigenvalues of a symmetric matrix from the smallest up, and its eigenvectors as columns.

    It reads the lower triangle and gives a symmetric gradient. The signs of the vectors are arbitrary, and those of
    equal eigenvalues have no derivative.

    >>> values, vectors = tt.linalg.eigh(tt.tensor([[2.0, 1.0], [1.0, 2.0]]))
    >>> values.tolist()
    [1.0, 3.0]
    """
    values, vectors = _results(routines.EIGH, a, rules.eigh(_shape("eigh", a)))
    return values, vectors


def det(a: Tensor[Any, DT, Dev, Tp]) -> Tensor[Any, DT, Dev, Tp]:
    """The determinant. That of a large matrix soon overflows, and `slogdet` does not.

    >>> tt.linalg.det(tt.tensor([[1.0, 2.0], [3.0, 4.0]])).item()
    -2.0
    """
    return _results(routines.DET, a, [rules.det(_shape("det", a))])[0]


def slogdet(a: Tensor[Any, DT, Dev, Tp]) -> tuple[_Part[DT, Dev, Tp], _Part[DT, Dev, Tp]]:
    """The determinant's sign and the logarithm of its size, which for a singular matrix are 0 and -inf.

    >>> [each.item() for each in tt.linalg.slogdet(tt.tensor([[0.0, 1.0], [1.0, 0.0]]))]
    [-1.0, 0.0]
    """
    sign, log = _results(routines.SLOGDET, a, rules.slogdet(_shape("slogdet", a)))
    return sign, log
