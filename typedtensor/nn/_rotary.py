"""Rotary position embeddings."""

from __future__ import annotations

from typing import Any

from typedtensor import _rules
from typedtensor._core.tensor import alias
from typedtensor._dtypes import computed_as, float32, float64
from typedtensor._errors import DTypeError
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, S, Tp
from typedtensor._ops.creation import arange
from typedtensor._ops.join import concat, stack
from typedtensor._rules.tapes import PLAIN, WEIGHT
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor.nn._arguments import real, shape_of


def rotary_embedding(
    x: Tensor[S, DT, Dev, Tp],
    positions: Tensor[Any, Any, Dev, Any] | None = None,
    *,
    base: float = 10000.0,
    frequencies: Tensor[Any, Any, Dev, Any] | None = None,
    interleaved: bool = False,
) -> Tensor[S, DT, Dev, Tp]:
    """Turn pair i of the features of queries or keys x (..., T, D) by the angle position * base ** (-2 * i / D).

    `positions` broadcasts to (..., T), and counts from 0 by default. Pair i is the features i and i + D / 2, as in
    Llama, or 2 * i and 2 * i + 1 if `interleaved`. `frequencies` (F,) take the place of the powers of `base`, and then
    only the first 2 * F features turn. Angles are in float32 or wider, so far positions stay right for halves.

    >>> x = tt.tensor([[1.0, 0.0], [1.0, 0.0]])
    >>> [[round(value, 3) for value in row] for row in nn.rotary_embedding(x).tolist()]
    [[1.0, 0.0], [0.54, 0.841]]
    """
    name = "rotary_embedding"
    wide = computed_as(_checks.operands(name, x))
    for given in (positions, frequencies):
        if given is not None:
            _checks.same_device(name, x, given)
    _rules.rotary_embedding(x.shape, shape_of(positions), shape_of(frequencies))
    if frequencies is None:
        if real(name, "base", base, 0) == 0:
            raise ValueError(f"{name}: base must be above 0")
        frequencies = 1 / base ** (arange(0, x.shape[-1], 2, dtype=wide, device=x.device) / max(x.shape[-1], 1))
    elif frequencies.dtype not in (float32, float64):
        raise DTypeError(
            f"{name}: frequencies in {frequencies.dtype} would turn far positions by the wrong angles. Hold them as"
            " nn.buffer(frequencies, keep_dtype=True)."
        )
    places: AnyTensor = arange(x.shape[-2], device=x.device) if positions is None else positions
    angles = _constant(places).astype(wide).unsqueeze(-1) * _constant(frequencies).astype(wide)
    turned: AnyTensor = _turned(x.astype(wide), angles, _checks.flag(name, "interleaved", interleaved))
    return turned.astype(x.dtype)


def _constant(x: AnyTensor) -> AnyTensor:
    """So that x needs no tape, and frequencies that are learned still get their gradient."""
    return alias(x, WEIGHT, None) if x._state == PLAIN else x


def _turned(x: AnyTensor, angles: AnyTensor, interleaved: bool) -> AnyTensor:
    pairs, cos, sin = angles.shape[-1], angles.cos(), angles.sin()
    if interleaved:
        a, b = x[..., 0 : 2 * pairs : 2], x[..., 1 : 2 * pairs : 2]
        parts = [stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(-2)]
    else:
        a, b = x[..., :pairs], x[..., pairs : 2 * pairs]
        parts = [a * cos - b * sin, a * sin + b * cos]
    if 2 * pairs < x.shape[-1]:
        parts.append(x[..., 2 * pairs :])
    return parts[0] if len(parts) == 1 else concat(parts, -1)
