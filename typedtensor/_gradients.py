"""The gradients that a backward pass gives."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.apply import apply, compute
from typedtensor._core.backward import gradients
from typedtensor._core.context import context
from typedtensor._core.primitives.elementwise import GENERATE, MAP
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import Data, is_tensor, new_tensor, untaped
from typedtensor._core.variables import detached, is_mutable
from typedtensor._dtypes import DType, computed_as, float32, float64
from typedtensor._errors import DeviceError, DTypeError, ShapeError, TapeError
from typedtensor._kernels import formulas
from typedtensor._kernels.expr import where
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, S
from typedtensor._ops.join import stack
from typedtensor._ops.reduce import unit_of
from typedtensor._rules.tapes import GRADIENT, PLAIN, WEIGHT
from typedtensor._types import NoTape, Traced, Weight

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

_SCALED_SQUARE = Pointwise(lambda x, unit: (x / unit) * (x / unit))
# The factor on a gradient in the norm's unit, or inf to leave it alone. 1e-6 keeps 0 from dividing, as in PyTorch.
_CLIPPING = Pointwise(
    lambda unit, norm, limit: where(unit * norm + 1e-6 <= limit, math.inf, limit / (norm + 1e-6 / unit))
)
_CLIP_NORM = Pointwise(lambda grad, unit, factor: grad / unit * factor)


class Gradients:
    """The gradient of each parameter, and of each tensor that `trace()` was called on.

    They can be added, subtracted and scaled. `Gradients()` holds none, and `Gradients({x: grad})` is made from a dict.

    >>> x = tt.tensor([3.0, 4.0])
    >>> grads = (x.trace() ** 2).sum().backward()
    >>> x in grads, grads[x].tolist(), ((tt.Gradients() + grads + grads) / 4)[x].tolist()
    (True, [6.0, 8.0], [3.0, 4.0])
    """

    __slots__ = ("_buffers", "_keys")

    def __init__(self, grads: Mapping[Tensor[Any, Any, Any, Any], Tensor[Any, Any, Any, Any]] | None = None) -> None:
        # A half's gradient is in float32 once it has been unscaled, added to or multiplied, or it would underflow.
        self._buffers: dict[Ghost, Data] = {}
        self._keys: tuple[AnyTensor, ...] = ()  # a ghost does not keep its tensor alive, and unpickling makes new ones
        if grads is None:
            return
        if not isinstance(grads, Mapping):
            raise TypeError(f"Gradients: expected a dict from tensors to their gradients, got {type(grads).__name__}")
        self._keys = tuple(grads)
        for x, grad in grads.items():
            _checks.operands("Gradients", x)
            ghost = x._ghost if x._ghost is not None and x._ghost.watchers else x.trace()._ghost
            if ghost is None:
                raise TapeError(f"Gradients: the parameter of shape {_rules.show(x.shape)} is frozen")
            self._buffers[ghost] = _checked("Gradients", ghost, grad)

    def items(self) -> list[tuple[Tensor[Any, Any, Any, Any], Tensor[Any, Any, Any, NoTape]]]:
        """Each tensor with its gradient, oldest first. A half's gradient comes as float32, where it cannot underflow.

        >>> w = tt.nn.parameter(tt.tensor([1.0, 2.0]))
        >>> masked = tt.Gradients({p: g * tt.tensor([1.0, 0.0]) for p, g in (w * w).sum().backward().items()})
        >>> masked[w].tolist()
        [2.0, 0.0]
        """
        found = []
        for ghost in sorted(self._buffers, key=lambda ghost: ghost.order):
            # A tensor that is gone cannot be asked for.
            found += [(x, self._wide(ghost)) for each in ghost.watchers or () if (x := each()) is not None][:1]
        return found

    def map(self, function: Callable[[Tensor[Any, Any, Any, NoTape]], Tensor[Any, Any, Any, Any]]) -> Gradients:
        """With `function` applied to each gradient, as `items` gives it.

        >>> w = tt.nn.parameter(tt.tensor([1.0, -2.0]))
        >>> (w * w).sum().backward().map(lambda g: g.sign())[w].tolist()
        [1.0, -1.0]
        """
        if not callable(function) or isinstance(function, type):
            raise TypeError(f"map: expected a function of one gradient, got {type(function).__name__}")
        ghosts = sorted(self._buffers, key=lambda ghost: ghost.order)
        return self._with({ghost: _checked("map", ghost, function(self._wide(ghost))) for ghost in ghosts})

    def _wide(self, ghost: Ghost) -> AnyTensor:
        return new_tensor(self._buffers[ghost], ghost.device, GRADIENT).astype(computed_as(ghost.dtype))

    def _with(self, buffers: dict[Ghost, Data], *others: Gradients) -> Gradients:
        grads = gradients_from(buffers)
        grads._keys = tuple({id(x): x for each in (self, *others) for x in each._keys}.values())
        return grads

    def __contains__(self, x: Tensor[Any, Any, Any, Any]) -> bool:
        return _checks.tensor("gradients", x)._ghost in self._buffers

    def __getitem__(self, x: Tensor[S, DT, Dev, Any]) -> Tensor[S, DT, Dev, NoTape]:
        ghost = _checks.tensor("gradients", x)._ghost
        if ghost not in self._buffers:
            raise TapeError(_rules.no_gradient())
        return new_tensor(self._buffers[ghost], x._device, GRADIENT).astype(x.dtype)

    def __add__(self, other: Gradients) -> Gradients:
        if not isinstance(other, Gradients):
            return NotImplemented
        total = dict(self._buffers)
        for ghost, grad in other._buffers.items():
            total[ghost] = _widened(ghost, formulas.ADD, total[ghost], grad) if ghost in total else grad
        return self._with(total, other)

    def __radd__(self, zero: int) -> Gradients:
        """So that `sum` works."""
        return self if type(zero) is int and zero == 0 else NotImplemented

    def __sub__(self, other: Gradients) -> Gradients:
        return self + -other if isinstance(other, Gradients) else NotImplemented

    def __neg__(self) -> Gradients:
        return self * -1

    def __mul__(self, factor: float) -> Gradients:
        return self._each(formulas.MULTIPLY, self._buffers, float(_checks.number("gradients", factor)))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Gradients:
        return self._each(formulas.DIVIDE, self._buffers, float(_checks.number("gradients", divisor)))

    def __reduce__(self) -> tuple[type[Gradients], tuple[dict[AnyTensor, AnyTensor]]]:
        """Pickled together with a model, they come back as the gradients of that model's copy."""
        return Gradients, ({x if is_mutable(x) or x._state < WEIGHT else x.detach(): g for x, g in self.items()},)

    def __copy__(self) -> Gradients:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Gradients:  # Any: the copies so far
        return Gradients({memo.get(id(x), x): grad for x, grad in self.items()})

    def __repr__(self) -> str:
        return f"<Gradients of {len(self._buffers)} tensors>"

    def _each(self, op: Pointwise, ghosts: Iterable[Ghost], *rest: Data | float) -> Gradients:
        return self._with({g: _widened(g, op, self._buffers[g], *rest) for g in ghosts})

    def _among(self, op: str, parameters: Iterable[AnyTensor]) -> dict[Ghost, AnyTensor]:
        if is_tensor(parameters) or not isinstance(parameters, Iterable):
            given = type(parameters).__name__
            raise TypeError(f"{op}: expected a list of parameters, such as model.parameters(), got {given}")
        tensors = [_checks.tensor(op, x) for x in parameters]
        found: dict[Ghost, AnyTensor] = {
            x._ghost: new_tensor(self._buffers[x._ghost], x._device, GRADIENT)
            for x in tensors
            if x._ghost in self._buffers
        }
        if not found:
            raise TapeError(_rules.no_gradients_at_all(op))
        return found

    def norm(self, parameters: Iterable[Tensor[Any, Any, Any, Any]]) -> Tensor[tuple[()], Any, Any, NoTape]:
        """The Euclidean norm of these parameters' gradients taken together, in float32 or wider.

        >>> w = tt.nn.parameter(tt.tensor([1.5, 2.0]))
        >>> (w * w).sum().backward().norm([w]).item()
        5.0
        """
        unit, norm = _norm(list(self._among("norm", parameters).values()))
        return unit * norm

    def clip_norm(self, limit: float, parameters: Iterable[Tensor[Any, Any, Any, Any]]) -> Gradients:
        """These parameters' gradients, all scaled down by one factor if their `norm` is above the limit.

        >>> w = tt.nn.parameter(tt.tensor([1.5, 2.0]))
        >>> [round(g, 4) for g in (w * w).sum().backward().clip_norm(1.0, [w])[w].tolist()]
        [0.6, 0.8]
        """
        limit, found = _limit("clip_norm", limit), self._among("clip_norm", parameters)
        unit, norm = _norm(list(found.values()))
        factor = apply("clip_norm", MAP, (_CLIPPING, norm.dtype), unit, norm, limit)
        divisor = unit.masked_fill(factor == math.inf, 1)
        both = [divisor, factor.masked_fill(factor == math.inf, 1)]
        return gradients_from(
            {g: _widened(g, _CLIP_NORM, self._buffers[g], *[x.to(g.device)._data for x in both]) for g in found}
        )

    def clip_value(self, limit: float, parameters: Iterable[Tensor[Any, Any, Any, Any]]) -> Gradients:
        """These parameters' gradients, with each element limited to [-limit, limit].

        >>> w = tt.nn.parameter(tt.tensor([0.25, -2.0]))
        >>> (w * w).sum().backward().clip_value(1.0, [w])[w].tolist()
        [0.5, -1.0]
        """
        limit = _limit("clip_value", limit)
        return self._each(formulas.CLIP, self._among("clip_value", parameters), -limit, limit)


def _checked(op: str, ghost: Ghost, grad: AnyTensor) -> Data:
    """The data of a gradient that the caller gives."""
    if _checks.tensor(op, grad).shape != ghost.shape:
        raise ShapeError(f"{op}: a tensor is {_rules.show(ghost.shape)}, but its gradient {_rules.show(grad.shape)}")
    if grad.dtype not in (ghost.dtype, computed_as(ghost.dtype)):
        raise DTypeError(_rules.dtype_mismatch(op, ghost.dtype, grad.dtype))
    if grad._device is not ghost.device:
        raise DeviceError(_rules.device_mismatch(op, ghost.device, grad._device))
    return untaped(grad._data) if grad._variable is None else detached(grad)._data


def _widened(ghost: Ghost, op: Pointwise, grad: Data, *rest: Data | float) -> Data:
    operands = [x if isinstance(x, float) else new_tensor(x, ghost.device) for x in (grad, *rest)]
    return apply("gradients", MAP, (op, computed_as(grad.dtype)), *operands)._data


def _limit(op: str, limit: float) -> float:
    if not _checks.number(op, limit) >= 0:
        raise ValueError(f"{op}: the limit must be 0 or more, not {limit}")
    return float(limit)


def _norm(grads: list[AnyTensor]) -> tuple[AnyTensor, AnyTensor]:
    """As a unit, and the norm in that unit, since the squares may not fit the dtype, nor even the norm."""
    dtype: type[DType] = float64 if any(grad.dtype is float64 for grad in grads) else float32
    device, wide = grads[0].device, [grad.astype(dtype) for grad in grads]
    units = [unit_of("norm", x, tuple(range(x.ndim))).reshape(()) for x in wide]
    sums = [apply("norm", MAP, (_SCALED_SQUARE, dtype), x, unit).sum() for x, unit in zip(wide, units, strict=True)]
    own, total = (stack([x.to(device) for x in each]) for each in (units, sums))
    unit = own.masked_fill(total == 0, 0).max().clip(2.0**-126)
    return unit, (total * (own / unit).clip(high=1).square()).sum().sqrt()


def gradients_from(buffers: dict[Ghost, Data]) -> Gradients:
    grads = Gradients()
    grads._buffers = buffers
    return grads


def check_loss(op: str, loss: AnyTensor) -> None:
    if _checks.tensor(op, loss)._state < WEIGHT:
        raise TapeError(_rules.untraced_backward(op))
    if loss.shape:
        raise TapeError(
            f"{op}: the loss must be a scalar, not {_rules.show(loss.shape)}. Reduce it with .mean() or .sum()."
        )
    _checks.operands(op, loss)


def differentiate(
    op: str, loss: AnyTensor, wanted: Container[Ghost] | None = None, retain: bool = False, seed: Data | None = None
) -> Gradients:
    """The backward pass from `loss`, times `seed`. With `wanted` it runs only the steps that lead to those ghosts."""
    check_loss(op, loss)
    if loss._ghost is None:
        return Gradients()
    seed = seed or compute(loss._device, GENERATE, (formulas.IDENTITY, loss._data.dtype, ()), 1.0)
    if not context.levels:
        return gradients_from(gradients({loss._ghost: seed}, wanted, retain))
    found = gradients({loss._ghost: new_tensor(seed, loss._device)}, wanted, retain, PLAIN)
    return gradients_from({ghost: grad._data for ghost, grad in found.items()})


def backward(
    x: Tensor[tuple[()], Any, Any, Traced] | Tensor[tuple[()], Any, Any, Weight], retain: bool = False
) -> Gradients:
    """The gradients of this scalar by the parameters and traced tensors that it comes from.

    The steps that ran are freed, unless `retain` keeps them for another pass.

    >>> w = tt.nn.parameter(tt.tensor(3.0))
    >>> (w * w).backward()[w].item()
    6.0
    """
    return differentiate("backward", x, retain=retain)
