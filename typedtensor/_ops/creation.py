"""New tensors. Unless told otherwise they are on the CPU, and Python floats give float32 and ints int64."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.context import context
from typedtensor._core.primitive import Value
from typedtensor._core.primitives.elementwise import GENERATE
from typedtensor._core.primitives.layout import PLACE
from typedtensor._core.tensor import new_tensor
from typedtensor._devices import Device
from typedtensor._dtypes import DType, float32, int64
from typedtensor._errors import DTypeError
from typedtensor._kernels import formulas
from typedtensor._kernels.expr import POSITION, where
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, AnyDT, Dev, FloatDT, LikeDev, LikeDT, NewDev, S
from typedtensor._ops.choose import dtype_of_numbers
from typedtensor._ops.interop import from_host
from typedtensor._rules import arrays
from typedtensor._rules.tapes import PLAIN
from typedtensor._types import NoTape

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

Sizes = int | Sequence[int]

# Each half counts from its own end, so that both ends are exact.
_SPACED = Pointwise(
    lambda start, stop, step, last: where(
        last >= 2 * POSITION, start + POSITION * step, stop - (last - POSITION) * step
    )
)


def generate(
    name: str, op: Pointwise, numbers: Sequence[Value], shape: Sizes, dtype: type[DType], device: Device | None
) -> AnyTensor:
    device = _checks.device_or_cpu(name, device)
    settings = op, dtype, _rules.new_shape(name, shape)
    if context.deferral is not None and not context.levels:
        return new_tensor(context.deferral.later(device, GENERATE, settings, numbers), device)
    made = apply(name, GENERATE, settings, *numbers, device=device)
    made._state = PLAIN
    return made


def layout_like(
    name: str, x: AnyTensor, dtype: type[DType] | None, device: Device | None
) -> tuple[Sizes, type[DType], Device]:
    """x's shape, with its dtype and its device unless others are given."""
    x = _checks.tensor(name, x)
    return x.shape, _checks.dtype_or(name, dtype, x.dtype), x.device if device is None else device


def _filled(name: str, value: float, shape: Sizes, dtype: type[DType], device: Device | None) -> AnyTensor:
    value = _checks.number(name, value)
    if dtype.kind != "float" and isinstance(value, float):
        if not value.is_integer():
            raise DTypeError(f"{name}: {value} is not a whole number, so {dtype} cannot hold it")
        value = int(value)
    return generate(name, formulas.IDENTITY, (_checks.scalar(name, value, dtype),), shape, dtype, device)


def zeros(
    shape: Sizes, *, dtype: type[FloatDT] | None = None, device: NewDev | None = None
) -> Tensor[Any, FloatDT, NewDev, NoTape]:
    """A tensor of zeros.

    >>> tt.zeros((2,)).tolist()
    [0.0, 0.0]
    """
    return _filled("zeros", 0, shape, _checks.dtype_or("zeros", dtype), device)


def ones(
    shape: Sizes, *, dtype: type[FloatDT] | None = None, device: NewDev | None = None
) -> Tensor[Any, FloatDT, NewDev, NoTape]:
    """A tensor of ones.

    >>> tt.ones((2,), dtype=tt.int32).tolist()
    [1, 1]
    """
    return _filled("ones", 1, shape, _checks.dtype_or("ones", dtype), device)


def full(
    shape: Sizes, value: float, *, dtype: type[AnyDT] | None = None, device: NewDev | None = None
) -> Tensor[Any, AnyDT, NewDev, NoTape]:
    """A tensor with one value throughout, whose type gives the default dtype.

    >>> tt.full((2,), 7).tolist(), tt.full((2,), 7.0).tolist()
    ([7, 7], [7.0, 7.0])
    """
    return _filled("full", value, shape, _checks.dtype_or("full", dtype, dtype_of_numbers("full", value)), device)


def zeros_like(
    x: Tensor[S, DT, Dev, Any], *, dtype: type[LikeDT] | None = None, device: LikeDev | None = None
) -> Tensor[S, LikeDT, LikeDev, NoTape]:
    """Zeros with x's shape and no tape, and by default with x's dtype and device.

    >>> tt.zeros_like(tt.tensor([5, 6])).tolist()
    [0, 0]
    """
    return _filled("zeros_like", 0, *layout_like("zeros_like", x, dtype, device))


def ones_like(
    x: Tensor[S, DT, Dev, Any], *, dtype: type[LikeDT] | None = None, device: LikeDev | None = None
) -> Tensor[S, LikeDT, LikeDev, NoTape]:
    """Ones with x's shape and no tape, and by default with x's dtype and device.

    >>> tt.ones_like(tt.tensor([5, 6]), dtype=tt.float32).tolist()
    [1.0, 1.0]
    """
    return _filled("ones_like", 1, *layout_like("ones_like", x, dtype, device))


def full_like(
    x: Tensor[S, DT, Dev, Any], value: float, *, dtype: type[LikeDT] | None = None, device: LikeDev | None = None
) -> Tensor[S, LikeDT, LikeDev, NoTape]:
    """One value throughout, with x's shape and no tape, and by default with x's dtype and device.

    >>> tt.full_like(tt.tensor([5.0, 6.0]), 2).tolist()
    [2.0, 2.0]
    """
    return _filled("full_like", value, *layout_like("full_like", x, dtype, device))


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: type[AnyDT] | None = None,
    device: NewDev | None = None,
) -> Tensor[Any, AnyDT, NewDev, NoTape]:
    """start, start + step and so on, short of stop. With one argument, that is the stop and the start is 0.

    >>> tt.arange(3).tolist(), tt.arange(1, 2, 0.5).tolist()
    ([0, 1, 2], [1.0, 1.5])
    """
    if stop is None:
        start, stop = 0, start
    start, stop, step = (_checks.number("arange", each) for each in (start, stop, step))
    shape = _rules.arange(start, stop, step)
    natural = dtype_of_numbers("arange", start, stop, step)
    wanted = _checks.dtype_or("arange", dtype, natural)
    if natural is float32:  # in float64 on the host, since some devices have none and steps would drift
        return from_host(
            start + np.arange(shape[0], dtype=np.float64) * step, wanted, _checks.device_or_cpu("arange", device)
        )
    for end in (start, start + (shape[0] - 1) * step) if shape[0] else ():
        _checks.scalar("arange", end, wanted)
    return generate(
        "arange",
        formulas.COUNT,
        [_checks.scalar("arange", each, int64) for each in (start, step)],
        shape,
        wanted,
        device,
    )


def _finite(name: str, dtype: type[DType] | None, *values: float) -> list[float]:
    numbers = [float(_checks.number(name, each)) for each in values]
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f"{name}: the arguments must be finite, not {' and '.join(map(str, values))}")
    # Libraries disagree on whether such an end is cut off before the spacing or after it.
    if _checks.dtype_or(name, dtype).kind != "float" and (odd := [x for x in numbers[:2] if not x.is_integer()]):
        raise DTypeError(f"{name}: {odd[0]} is not a whole number. Make floats, and convert them with .astype(...).")
    return numbers


def linspace(
    start: float, stop: float, n: int, *, dtype: type[FloatDT] | None = None, device: NewDev | None = None
) -> Tensor[Any, FloatDT, NewDev, NoTape]:
    """n evenly spaced values from start to stop, both included.

    >>> tt.linspace(0, 1, 5).tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    (start, stop), (n,) = _finite("linspace", dtype, start, stop), arrays.spaced("linspace", n)
    numbers = start, stop, (stop - start) / (n - 1) if n > 1 else 0.0, n - 1
    return generate("linspace", _SPACED, numbers, (n,), _checks.dtype_or("linspace", dtype), device)


def logspace(
    start: float,
    stop: float,
    n: int,
    base: float = 10.0,
    *,
    dtype: type[FloatDT] | None = None,
    device: NewDev | None = None,
) -> Tensor[Any, FloatDT, NewDev, NoTape]:
    """`base` to the power of each of `linspace(start, stop, n)`.

    >>> tt.logspace(0, 2, 3).tolist()
    [1.0, 10.0, 100.0]
    """
    (start, stop, base), (n,) = _finite("logspace", dtype, start, stop, base), arrays.spaced("logspace", n)
    wanted, device = _checks.dtype_or("logspace", dtype), _checks.device_or_cpu("logspace", device)
    with np.errstate(all="ignore"):  # in float64 on the host, since a power magnifies its exponent's rounding
        return from_host(np.logspace(start, stop, n, base=base), wanted, device)


def eye(
    n: int, m: int | None = None, *, dtype: type[FloatDT] | None = None, device: NewDev | None = None
) -> Tensor[Any, FloatDT, NewDev, NoTape]:
    """The n by n identity matrix, or with `m` an n by m one.

    >>> tt.eye(2).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    shape = _rules.eye(n, m)
    ones = _filled("eye", 1, arrays.diagonal(shape), _checks.dtype_or("eye", dtype), device)
    diagonal = ((0, ones.size, shape[1] + 1),)
    return apply("eye", PLACE, ((shape[0] * shape[1],), (diagonal,), 0), ones).reshape(shape)
