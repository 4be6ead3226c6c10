"""The elementwise functions of mathematics."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typedtensor import _rules
from typedtensor._backends.host import largest_finite
from typedtensor._dtypes import bool_, float64
from typedtensor._kernels import formulas, special
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import DT, Dev, S, Tp

if TYPE_CHECKING:
    from typedtensor._tensor import Tensor


def abs_(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The absolute value. Its gradient at 0 is 0.

    >>> tt.tensor([-2, 3]).abs().tolist()
    [2, 3]
    """
    return unary("abs", formulas.ABS, x)


def sign(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """-1, 0 or 1. NaN stays NaN.

    >>> tt.tensor([-2.5, 0.0, 4.0]).sign().tolist()
    [-1.0, 0.0, 1.0]
    """
    return unary("sign", formulas.SIGN, x)


def square(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """x * x.

    >>> tt.tensor([-2, 3]).square().tolist()
    [4, 9]
    """
    return unary("square", formulas.SQUARE, x)


def sqrt(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The square root, which is NaN below 0.

    >>> tt.tensor([4.0, 9.0]).sqrt().tolist()
    [2.0, 3.0]
    """
    return unary("sqrt", formulas.SQRT, x)


def rsqrt(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """1 / sqrt(x).

    >>> tt.tensor([4.0, 16.0]).rsqrt().tolist()
    [0.5, 0.25]
    """
    return unary("rsqrt", formulas.RSQRT, x)


def reciprocal(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """1 / x.

    >>> tt.tensor([2.0, -4.0]).reciprocal().tolist()
    [0.5, -0.25]
    """
    return unary("reciprocal", formulas.RECIPROCAL, x)


def exp(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """e to the power x.

    >>> round(tt.tensor(1.0).exp().item(), 4)
    2.7183
    """
    return unary("exp", formulas.EXP, x)


def expm1(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """exp(x) - 1, accurate near 0.

    >>> f"{tt.tensor(1e-10).expm1():.3e}"
    '1.000e-10'
    """
    return unary("expm1", formulas.EXPM1, x)


def log(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The natural logarithm.

    >>> tt.tensor([1.0, 0.0]).log().tolist()
    [0.0, -inf]
    """
    return unary("log", formulas.LOG, x)


def log1p(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """log(1 + x), accurate near 0.

    >>> f"{tt.tensor(1e-10).log1p():.3e}"
    '1.000e-10'
    """
    return unary("log1p", formulas.LOG1P, x)


def sin(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The sine of an angle in radians.

    >>> round(tt.tensor(1.0).sin().item(), 4)
    0.8415
    """
    return unary("sin", formulas.SIN, x)


def cos(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The cosine of an angle in radians.

    >>> round(tt.tensor(1.0).cos().item(), 4)
    0.5403
    """
    return unary("cos", formulas.COS, x)


def tanh(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The hyperbolic tangent.

    >>> round(tt.tensor(1.0).tanh().item(), 4)
    0.7616
    """
    return unary("tanh", formulas.TANH, x)


def erf(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The error function.

    >>> round(tt.tensor(1.0).erf().item(), 4)
    0.8427
    """
    return unary("erf", formulas.ERF, x)


def floor(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """Round down. The gradient is 0.

    >>> tt.tensor([-1.5, 1.5]).floor().tolist()
    [-2.0, 1.0]
    """
    return unary("floor", formulas.FLOOR, x)


def ceil(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """Round up. The gradient is 0.

    >>> tt.tensor([-1.5, 1.5]).ceil().tolist()
    [-1.0, 2.0]
    """
    return unary("ceil", formulas.CEIL, x)


def round_(x: Tensor[S, DT, Dev, Tp], decimals: int = 0) -> Tensor[S, DT, Dev, Tp]:
    """Round to so many decimal places, and a half to the even digit. The gradient is 0.

    >>> tt.tensor([0.5, 1.5, 2.6]).round().tolist(), tt.tensor([1.26, 345.0]).round(-1).tolist()
    ([0.0, 2.0, 3.0], [0.0, 340.0])
    """
    places, most = _rules.integer("round", "decimals", decimals), 308 if x.dtype is float64 else 38
    if abs(places) > most:
        raise ValueError(f"round: decimals must be from {-most} to {most} for {x.dtype}, not {places}")
    if not places:
        return unary("round", formulas.ROUND, x)
    return unary("round", special.ROUND_TO, x, 10.0 ** max(places, 0), 10.0 ** max(-places, 0))


def isnan(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, bool_, Dev, Tp]:
    """Where x is NaN.

    >>> tt.tensor([1.0, float("inf"), float("nan")]).isnan().tolist()
    [False, False, True]
    """
    return unary("isnan", formulas.ISNAN, x)


def isinf(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, bool_, Dev, Tp]:
    """Where x is infinite, of either sign.

    >>> tt.tensor([1.0, float("inf"), float("nan")]).isinf().tolist()
    [False, True, False]
    """
    return unary("isinf", formulas.ISINF, x)


def isfinite(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, bool_, Dev, Tp]:
    """Where x is neither infinite nor NaN.

    >>> tt.tensor([1.0, float("inf"), float("nan")]).isfinite().tolist()
    [True, False, False]
    """
    return unary("isfinite", formulas.ISFINITE, x)


def nan_to_num(
    x: Tensor[S, DT, Dev, Tp], nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor[S, DT, Dev, Tp]:
    """Replace NaN and the infinities, the latter by default with the dtype's largest finite values.

    >>> tt.tensor([1.0, float("inf"), float("nan")]).nan_to_num(posinf=9).tolist()
    [1.0, 9.0, 0.0]
    """
    _checks.operands("nan_to_num", x)
    largest = largest_finite(x.dtype)
    values = (nan, largest if posinf is None else posinf, -largest if neginf is None else neginf)
    return unary("nan_to_num", formulas.NAN_TO_NUM, x, *(_checks.scalar("nan_to_num", v, x.dtype) for v in values))
