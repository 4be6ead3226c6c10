"""Random tensors. A draw depends only on the seed and on the draws before it, not on the device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.primitive import Value
from typedtensor._core.primitives.elementwise import GENERATE, MAP
from typedtensor._core.tensor import fixed
from typedtensor._core.variables import detached
from typedtensor._devices import Device
from typedtensor._dtypes import DType, bfloat16, computed_as, float16, float32, float64, int64
from typedtensor._errors import DTypeError
from typedtensor._kernels.expr import Expr, cast, cos, floor, isnan, log, maximum, sqrt, uniform, where
from typedtensor._kernels.formulas import POSITIONS
from typedtensor._kernels.records import Pointwise
from typedtensor._kernels.traits import BAD_WEIGHTS, NO_DISTRIBUTION
from typedtensor._ops import _checks
from typedtensor._ops._keys import keys
from typedtensor._ops._typing import DT, Dev, FloatDT, IntDT, LikeDev, LikeDT, NewDev, S, Tp
from typedtensor._ops.creation import Sizes, arange, generate, layout_like
from typedtensor._ops.gather import take_rows
from typedtensor._random import Generator
from typedtensor._rules import searching
from typedtensor._types import NoTape

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor


def _fine_uniform(coarse: Expr, fine: Expr) -> Expr:
    return cast(uniform(coarse), float64) + cast(uniform(fine), float64) * 2.0**-24


def _normal(u: Expr, v: Expr) -> Expr:
    """The Box-Muller transform. 1 - u is never 0."""
    return sqrt(-2 * log(1 - u)) * cos(2 * math.pi * v)


def _bits(a: Expr, b: Expr, c: Expr) -> Expr:
    """A uniform integer below 2 ** 63, from 21 bits of each key."""
    high, middle, low = (cast(uniform(key) * 2.0**21, int64) for key in (a, b, c))
    return (high * 2**21 + middle) * 2**21 + low


# Rounding down to what a half can hold keeps a draw from rounding up to 1.
_UNIFORM: dict[type[DType], Pointwise] = {
    float16: Pointwise(lambda key: floor(uniform(key) * 2.0**11) * 2.0**-11),
    bfloat16: Pointwise(lambda key: floor(uniform(key) * 2.0**8) * 2.0**-8),
    float32: Pointwise(uniform),
    float64: Pointwise(_fine_uniform),
}
_NORMAL = Pointwise(lambda a, b: _normal(uniform(a), uniform(b)))
_FINE_NORMAL = Pointwise(lambda a, b, c, d: _normal(_fine_uniform(a, b), _fine_uniform(c, d)))
_BITS = Pointwise(_bits)
_INTEGER = Pointwise(lambda a, b, c, low, count: low + _bits(a, b, c) % count)
_IF_POSSIBLE = Pointwise(lambda index, top: where(top > -math.inf, index, NO_DISTRIBUTION))
_PLUS_GUMBEL = Pointwise(lambda logit, key: logit - log(-log(maximum(uniform(key), 2.0**-25))))
_LOG_PLUS_GUMBEL = Pointwise(lambda weight, key: _PLUS_GUMBEL.value(log(weight), key)[0])
_BERNOULLI = Pointwise(lambda p, key: where(isnan(p), p, where(uniform(key) < p, 1, 0)))


def _keys(name: str, count: int, device: Device | None, generator: Generator | None) -> Sequence[Value]:
    if generator is not None and not isinstance(generator, Generator):
        raise TypeError(f"{name}: generator must be a tt.Generator, as in tt.Generator(0), not {generator!r}")
    return keys(count, _checks.device_or_cpu(name, device), generator)


def _draw(
    name: str, normal: bool, shape: Sizes, dtype: type[DType] | None, device: Device | None, generator: Generator | None
) -> AnyTensor:
    dtype = _checks.dtype_or(name, dtype, float32)
    if dtype.kind != "float":
        raise DTypeError(f"{name}: draws floats, not {dtype}. tt.randint draws integers.")
    op = (_FINE_NORMAL if dtype is float64 else _NORMAL) if normal else _UNIFORM[dtype]
    return generate(name, op, _keys(name, op.value.arity, device, generator), shape, dtype, device)


def rand(
    shape: Sizes,
    *,
    dtype: type[FloatDT] | None = None,
    device: NewDev | None = None,
    generator: Generator | None = None,
) -> Tensor[Any, FloatDT, NewDev, NoTape]:
    """Uniform draws from [0, 1).

    >>> x = tt.rand((1000,))
    >>> 0 <= x.min().item() < x.max().item() < 1
    True
    """
    return _draw("rand", False, shape, dtype, device, generator)


def randn(
    shape: Sizes,
    *,
    dtype: type[FloatDT] | None = None,
    device: NewDev | None = None,
    generator: Generator | None = None,
) -> Tensor[Any, FloatDT, NewDev, NoTape]:
    """Draws from the standard normal distribution.

    >>> round(tt.randn((100_000,)).std().item(), 1)
    1.0
    """
    return _draw("randn", True, shape, dtype, device, generator)


def rand_like(
    x: Tensor[S, DT, Dev, Any],
    *,
    dtype: type[LikeDT] | None = None,
    device: LikeDev | None = None,
    generator: Generator | None = None,
) -> Tensor[S, LikeDT, LikeDev, NoTape]:
    """`rand` with x's shape, and by default its dtype and device.

    >>> tt.rand_like(tt.zeros((2, 3))).shape
    (2, 3)
    """
    return _draw("rand_like", False, *layout_like("rand_like", x, dtype, device), generator)


def randn_like(
    x: Tensor[S, DT, Dev, Any],
    *,
    dtype: type[LikeDT] | None = None,
    device: LikeDev | None = None,
    generator: Generator | None = None,
) -> Tensor[S, LikeDT, LikeDev, NoTape]:
    """`randn` with x's shape, and by default its dtype and device.

    >>> tt.randn_like(tt.zeros((2,), dtype=tt.float16)).dtype
    float16
    """
    return _draw("randn_like", True, *layout_like("randn_like", x, dtype, device), generator)


def randint(
    low: int,
    high: int,
    shape: Sizes,
    *,
    dtype: type[IntDT] | None = None,
    device: NewDev | None = None,
    generator: Generator | None = None,
) -> Tensor[Any, IntDT, NewDev, NoTape]:
    """Uniform integers from low up to, and not including, high.

    >>> sorted(set(tt.randint(1, 4, (1000,)).tolist()))
    [1, 2, 3]
    """
    wanted = _checks.dtype_or("randint", dtype)
    low, high = _rules.integer("randint", "low", low), _rules.integer("randint", "high", high)
    if not 0 < high - low < 2**63:
        raise ValueError(f"randint: high ({high}) must be above low ({low}), by less than 2 ** 63")
    for end in (low, high - 1):
        _checks.scalar("randint", end, int64 if wanted.kind == "float" else wanted)
    drawn = _keys("randint", 3, device, generator)
    return generate("randint", _INTEGER, (*drawn, low, high - low), shape, wanted, device)


def randperm(
    n: int, *, device: NewDev | None = None, generator: Generator | None = None
) -> Tensor[Any, int64, NewDev, NoTape]:
    """The integers below n in a random order.

    >>> sorted(tt.randperm(4).tolist())
    [0, 1, 2, 3]
    """
    drawn = _keys("randperm", 3, device, generator)
    return generate("randperm", _BITS, drawn, _rules.randperm(n), int64, device).argsort()


def categorical(x: Tensor[Any, DT, Dev, Tp], *, generator: Generator | None = None) -> Tensor[Any, int64, Dev, Tp]:
    """Draw an index along the last axis, with the probabilities softmax(x). x holds logits, and -inf rules one out.

    A row with NaN, or with only -inf, is a ValueError.

    >>> never = float("-inf")
    >>> tt.tensor([[never, 0.0, never], [0.0, never, never]]).categorical().tolist()
    [1, 0]
    """
    _checks.operands("categorical", x)
    _rules.categorical(x.shape)
    # The largest of the logits plus Gumbel noise is such a draw, and needs no running sum.
    (key,) = _keys("categorical", 1, x._device, generator)
    noisy = apply("categorical", MAP, (_PLUS_GUMBEL, computed_as(x.dtype)), x, key)
    drawn = apply("categorical", MAP, (_IF_POSSIBLE, int64), noisy.argmax(-1), noisy.max(-1))
    classes = apply("categorical", GENERATE, (POSITIONS, int64, x.shape[-1:]), device=x._device)
    return take_rows("categorical", classes, drawn, 0, wrap=False)


def multinomial(
    x: Tensor[Any, DT, Dev, Tp], n: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor[Any, int64, Dev, Tp]:
    """Draw n indices along the last axis, with probabilities in proportion to x. `categorical` takes logits.

    The weights must be finite and not negative, and a row needs enough that are above 0, or it is a ValueError.

    >>> sorted(tt.tensor([2.0, 0.0, 1.0]).multinomial(2).tolist())
    [0, 2]
    """
    name, device = "multinomial", x._device
    _checks.operands(name, x)
    shape = searching.multinomial(x.shape, n, _checks.flag(name, "replacement", replacement))
    weights, wide = fixed(x), computed_as(x.dtype)
    top = weights.max(-1, keepdims=True)
    is_valid = (x.min(-1, keepdims=True) >= 0) & top.isfinite()
    if replacement:
        totals = (weights.astype(wide) / top.astype(wide)).cumsum(-1)
        drawn = (totals / totals[..., -1:]).searchsorted(_draw(name, False, shape, wide, device, generator), "right")
        is_valid &= top > 0
    else:
        noisy = apply(name, MAP, (_LOG_PLUS_GUMBEL, wide), weights, *_keys(name, 1, device, generator))
        best, drawn = noisy.topk(n)
        is_valid &= best[..., -1:].isfinite()
    return drawn.gather(arange(n, device=device).broadcast_to(shape).masked_fill(~is_valid, BAD_WEIGHTS), -1)


def bernoulli(x: Tensor[S, DT, Dev, Any], *, generator: Generator | None = None) -> Tensor[S, DT, Dev, NoTape]:
    """1 with the probability x, and else 0, with no tape. A probability outside [0, 1] is clipped, and NaN stays NaN.

    >>> tt.tensor([0.0, 1.0]).bernoulli().tolist()
    [0.0, 1.0]
    """
    dtype = _checks.operands("bernoulli", x)
    return apply("bernoulli", MAP, (_BERNOULLI, dtype), detached(x), *_keys("bernoulli", 1, x._device, generator))
