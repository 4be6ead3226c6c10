"""The rarer elementwise functions. Those of two arguments broadcast, and either argument may be a Python number."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor._core.tensor import is_tensor
from typedtensor._dtypes import DType, computed_as
from typedtensor._kernels import special
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import binary, unary
from typedtensor._ops._typing import DT, Dev, S, Tp

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def log2(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The logarithm to the base 2.

    >>> tt.tensor([8.0, 0.5]).log2().tolist()
    [3.0, -1.0]
    """
    return unary("log2", special.LOG2(x.dtype), x)


def log10(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The logarithm to the base 10.

    >>> tt.tensor([1000.0, 1.0]).log10().tolist()
    [3.0, 0.0]
    """
    return unary("log10", special.LOG10(x.dtype), x)


def exp2(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """2 to the power x.

    >>> tt.tensor([3.0, -1.0]).exp2().tolist()
    [8.0, 0.5]
    """
    return unary("exp2", special.EXP2, x)


def tan(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The tangent of an angle in radians.

    >>> round(tt.tensor(1.0).tan().item(), 4)
    1.5574
    """
    return unary("tan", special.TAN, x)


def asin(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The inverse of the sine, which is NaN outside [-1, 1].

    >>> round(tt.tensor(1.0).asin().item(), 4)
    1.5708
    """
    return unary("asin", special.ASIN(x.dtype), x)


def acos(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The inverse of the cosine, which is NaN outside [-1, 1].

    >>> round(tt.tensor(-1.0).acos().item(), 4)
    3.1416
    """
    return unary("acos", special.ACOS(x.dtype), x)


def atan(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The inverse of the tangent.

    >>> round(tt.tensor(1.0).atan().item(), 4)
    0.7854
    """
    return unary("atan", special.ATAN(x.dtype), x)


def sinh(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The hyperbolic sine.

    >>> round(tt.tensor(1.0).sinh().item(), 4)
    1.1752
    """
    return unary("sinh", special.SINH, x)


def cosh(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The hyperbolic cosine.

    >>> round(tt.tensor(1.0).cosh().item(), 4)
    1.5431
    """
    return unary("cosh", special.COSH, x)


def asinh(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The inverse of `sinh`.

    >>> round(tt.tensor(1.0).asinh().item(), 4)
    0.8814
    """
    return unary("asinh", special.ASINH, x)


def acosh(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The inverse of `cosh`, which is NaN below 1.

    >>> round(tt.tensor(2.0).acosh().item(), 4)
    1.317
    """
    return unary("acosh", special.ACOSH, x)


def atanh(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The inverse of `tanh`, which is NaN outside [-1, 1].

    >>> round(tt.tensor(0.5).atanh().item(), 4)
    0.5493
    """
    return unary("atanh", special.ATANH, x)


def log_sigmoid(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """log(sigmoid(x)), without underflow.

    >>> tt.tensor([-200.0, 200.0]).log_sigmoid().tolist()
    [-200.0, 0.0]
    """
    return unary("log_sigmoid", special.LOG_SIGMOID, x)


def logit(x: Tensor[S, DT, Dev, Tp], eps: float | None = None) -> Tensor[S, DT, Dev, Tp]:
    """log(x / (1 - x)), the inverse of `sigmoid`. With `eps`, x is first clipped to [eps, 1 - eps].

    >>> tt.tensor([0.0, 0.5]).logit().tolist()
    [-inf, 0.0]
    """
    dtype = _checks.operands("logit", x)
    if eps is None:
        return unary("logit", special.LOGIT, x)
    if not 0 <= _checks.number("logit", eps) <= 0.5:
        raise ValueError(f"logit: eps must be from 0 to 0.5, not {eps}")
    wide: AnyTensor = x.astype(computed_as(dtype))  # a half would round 1 - eps to 1
    return unary("logit", special.LOGIT, wide.clip(eps, 1 - eps)).astype(dtype)


def lgamma(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The logarithm of the gamma function's absolute value, which is log((x - 1)!) for a whole x.

    >>> round(tt.tensor(4.0).lgamma().item(), 4)
    1.7918
    """
    return unary("lgamma", special.LGAMMA(x.dtype), x)


def digamma(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The derivative of `lgamma`.

    >>> round(tt.tensor(1.0).digamma().item(), 4)
    -0.5772
    """
    return unary("digamma", special.DIGAMMA, x)


def erfc(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """1 - erf(x), accurate where that is tiny.

    >>> f"{tt.tensor(5.0).erfc():.3e}"
    '1.537e-12'
    """
    return unary("erfc", special.ERFC(x.dtype), x)


def erfinv(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """The inverse of `erf`, which is NaN outside [-1, 1].

    >>> round(tt.tensor(0.5).erfinv().item(), 4)
    0.4769
    """
    return unary("erfinv", special.ERFINV(x.dtype), x)


def trunc(x: Tensor[S, DT, Dev, Tp]) -> Tensor[S, DT, Dev, Tp]:
    """Round towards zero. The gradient is 0.

    >>> tt.tensor([-1.5, 1.5]).trunc().tolist()
    [-1.0, 1.0]
    """
    return unary("trunc", special.TRUNC, x)


def _dtype(name: str, a: object, b: object) -> type[DType]:
    dtype: type[DType] = (a if is_tensor(a) else _checks.tensor(name, b)).dtype
    return dtype


def atan2(a: Tensor[Any, DT, Dev, Any] | float, b: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """The angle of the point whose y is `a` and whose x is `b`, from -pi to pi. Its gradient at the origin is 0.

    >>> round(tt.atan2(tt.tensor(1.0), -1).item(), 4)
    2.3562
    """
    return binary("atan2", special.ATAN2(_dtype("atan2", a, b)), a, b)


def hypot(a: Tensor[Any, DT, Dev, Any] | float, b: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """sqrt(a * a + b * b), without overflow. Its gradient at the origin is 0.

    >>> tt.hypot(tt.tensor([3.0, 5.0]), tt.tensor([4.0, 12.0])).tolist()
    [5.0, 13.0]
    """
    return binary("hypot", special.HYPOT(_dtype("hypot", a, b)), a, b)


def logaddexp(a: Tensor[Any, DT, Dev, Any] | float, b: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """log(exp(a) + exp(b)), without overflow.

    >>> round(tt.logaddexp(tt.tensor(100.0), 100).item(), 3)
    100.693
    """
    return binary("logaddexp", special.LOGADDEXP, a, b)


def xlogy(a: Tensor[Any, DT, Dev, Any] | float, b: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """a * log(b), which is 0 where `a` is 0, unless `b` is NaN.

    >>> tt.xlogy(tt.tensor([0.0, 1.0]), 0).tolist()
    [0.0, -inf]
    """
    return binary("xlogy", special.XLOGY, a, b)


def fmod(a: Tensor[Any, DT, Dev, Any] | float, b: Tensor[Any, DT, Dev, Any] | float) -> Tensor[Any, DT, Dev, Any]:
    """The remainder with the sign of `a`, as in C. `a % b` has that of `b`. An integer modulo 0 gives 0.

    >>> tt.fmod(tt.tensor([7, -7]), 3).tolist()
    [1, -1]
    """
    return binary("fmod", special.FMOD if _dtype("fmod", a, b).kind == "float" else special.WHOLE_FMOD, a, b)
