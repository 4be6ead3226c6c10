"""Rules for `tt.linalg`. Matrices lie on the last two axes, and the axes before them are a batch."""

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims
from typedtensor._rules.arithmetic import broadcast
from typedtensor._rules.dims import UNKNOWN, at_most, better, differ, show


def _matrices(op: str, a: Dims) -> Dims:
    if len(a) < 2:
        raise ShapeError(f"{op}: needs matrices (..., rows, columns), not {show(a)}")
    return a


def square(op: str, a: Dims) -> Dims:
    *batch, rows, columns = _matrices(op, a)
    if differ(rows, columns):
        raise ShapeError(f"{op}: needs square matrices, not {show(a)}")
    return (*batch, better(rows, columns), better(rows, columns))


def _solution(op: str, a: Dims, b: Dims) -> Dims:
    """As in NumPy, `b` is a vector only if it has one axis."""
    if not b or differ(a[-2], b[-2:][0]):
        hint = " A batch of vectors needs .unsqueeze(-1)." if b and b[-1] == a[-2] else ""
        raise ShapeError(f"{op}: the right side of {show(a)} must have {a[-2]} rows, and {show(b)} has not.{hint}")
    return (*broadcast(op, a[:-2], b[:-2]), a[-1], *b[1:][-1:])


def solve(op: str, a: Dims, b: Dims) -> Dims:
    return _solution(op, square(op, a), b)


def lstsq(a: Dims, b: Dims) -> Dims:
    return _solution("lstsq", _matrices("lstsq", a), b)


def _thin(op: str, a: Dims) -> tuple[Dims, Dims]:
    """The shapes of two factors that meet in the shorter side."""
    *batch, rows, columns = _matrices(op, a)
    least = rows if at_most(rows, columns) else columns if at_most(columns, rows) else UNKNOWN
    return (*batch, rows, least), (*batch, least, columns)


def qr(a: Dims) -> list[Dims]:
    return list(_thin("qr", a))


def svd(a: Dims, full_matrices: bool = False) -> list[Dims]:
    u, vh = _thin("svd", a)
    if full_matrices is True and differ(a[-2], a[-1]):
        raise ShapeError(
            f"svd: full_matrices=True is only for square matrices, not {show(a)}. Pad it with zeros to make it one."
        )
    return [u, vh[:-1], vh]


def eigh(a: Dims) -> list[Dims]:
    return [square("eigh", a)[:-1], square("eigh", a)]


def det(a: Dims) -> Dims:
    return square("det", a)[:-2]


def slogdet(a: Dims) -> list[Dims]:
    return [square("slogdet", a)[:-2]] * 2
