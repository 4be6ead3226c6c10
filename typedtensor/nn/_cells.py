"""One step of a GRU and of an LSTM, with PyTorch's equations and order of gates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from typedtensor import _rules
from typedtensor._kernels.expr import Expr, sigmoid, tanh
from typedtensor._kernels.records import Pointwise
from typedtensor._ops import _checks, fused
from typedtensor._ops._checks import flag
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._ops.creation import zeros
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Dim, Shape, Weight
from typedtensor.nn._arguments import on_one_tape, settings
from typedtensor.nn._linear import uniform_parameter
from typedtensor.nn._module import Module

B = TypeVar("B", bound=int)
In = TypeVar("In", bound=int)
Hidden = TypeVar("Hidden", bound=int)

State: TypeAlias = Sequence[AnyTensor]  # (h,) for a GRU, and (h, c) for an LSTM


def _sigmoid_slope(x: Expr) -> Expr:
    return sigmoid(x) * (1 - sigmoid(x))


def _tanh_slope(x: Expr) -> Expr:
    return 1 - tanh(x) * tanh(x)


# Each is a value, and then its derivative by each operand.
_GRU_CANDIDATE = Pointwise(
    lambda reset, x, h: tanh(x + sigmoid(reset) * h),
    lambda reset, x, h, y: (1 - y * y) * _sigmoid_slope(reset) * h,
    lambda reset, x, h, y: 1 - y * y,
    lambda reset, x, h, y: (1 - y * y) * sigmoid(reset),
)
_GRU_BLEND = Pointwise(
    lambda keep, new, h: (1 - sigmoid(keep)) * new + sigmoid(keep) * h,
    lambda keep, new, h, y: _sigmoid_slope(keep) * (h - new),
    lambda keep, new, h, y: 1 - sigmoid(keep),
    lambda keep, new, h, y: sigmoid(keep),
)
_LSTM_MEMORY = Pointwise(
    lambda write, keep, new, c: sigmoid(keep) * c + sigmoid(write) * tanh(new),
    lambda write, keep, new, c, y: _sigmoid_slope(write) * tanh(new),
    lambda write, keep, new, c, y: _sigmoid_slope(keep) * c,
    lambda write, keep, new, c, y: sigmoid(write) * _tanh_slope(new),
    lambda write, keep, new, c, y: sigmoid(keep),
)
_LSTM_OUTPUT = Pointwise(
    lambda read, c: sigmoid(read) * tanh(c),
    lambda read, c, y: _sigmoid_slope(read) * tanh(c),
    lambda read, c, y: sigmoid(read) * _tanh_slope(c),
)


def gru_step(from_input: AnyTensor, from_hidden: AnyTensor, state: State) -> State:
    """The next state, given the projections (B, 3 * hidden) of the input and of h."""
    (h,) = state
    size = h.shape[1]
    input_gates, input_new = from_input.split((2 * size, size), 1)
    hidden_gates, hidden_new = from_hidden.split((2 * size, size), 1)
    reset, keep = (input_gates + hidden_gates).chunk(2, 1)
    new = unary("GRU", _GRU_CANDIDATE, reset, input_new, hidden_new)
    return (unary("GRU", _GRU_BLEND, keep, new, h),)


def lstm_step(from_input: AnyTensor, from_hidden: AnyTensor, state: State) -> State:
    """The next state, given the projections (B, 4 * hidden) of the input and of h."""
    _, c = state
    write, keep, new, read = (from_input + from_hidden).chunk(4, 1)
    c = unary("LSTM", _LSTM_MEMORY, write, keep, new, c)
    return unary("LSTM", _LSTM_OUTPUT, read, c), c


def _gru_equations(x: Sequence[Expr], h: Sequence[Expr], state: Sequence[Expr]) -> tuple[Expr, ...]:
    return _GRU_BLEND.value(x[1] + h[1], *_GRU_CANDIDATE.value(x[0] + h[0], x[2], h[2]), *state)


def _lstm_equations(x: Sequence[Expr], h: Sequence[Expr], state: Sequence[Expr]) -> tuple[Expr, ...]:
    (c,) = _LSTM_MEMORY.value(x[0] + h[0], x[1] + h[1], x[2] + h[2], state[1])
    return (*_LSTM_OUTPUT.value(x[3] + h[3], c), c)


# Each step as one formula, from one element of each gate and of the state.
EQUATIONS: dict[object, Callable[..., tuple[Expr, ...]]] = {gru_step: _gru_equations, lstm_step: _lstm_equations}


def gate_parameters(gates: int, inputs: int, hidden: int, bias: bool) -> dict[str, AnyTensor | None]:
    rows = gates * hidden
    return {
        "weight_ih": uniform_parameter((rows, inputs), hidden),
        "weight_hh": uniform_parameter((rows, hidden), hidden),
        "bias_ih": uniform_parameter((rows,), hidden) if bias else None,
        "bias_hh": uniform_parameter((rows,), hidden) if bias else None,
    }


def starting_point(
    name: str, x: AnyTensor, state: object, parts: int, shape: tuple[int, ...]
) -> tuple[AnyTensor, State]:
    """x and the checked state, on one tape. With no state given, its `parts` tensors are zeros."""
    if state is None:
        return x, [zeros(shape, dtype=x.dtype, device=x._device).on_tape_of(x)] * parts
    given: Sequence[object] = [state]
    if parts == 2:
        if not isinstance(state, tuple | list) or len(state) != 2:
            raise TypeError(f"{name}: the state must be a pair of tensors (h, c), not {type(state).__name__}")
        given = state
    tensors = [_checks.tensor(name, each) for each in given]
    _checks.operands(name, x, *tensors)
    for each in tensors:
        _rules.recurrent_state(name, each.shape, shape)
    x, *tensors = on_one_tape(x, *tensors)
    return x, tensors


class _Cell(Module[FloatDT, NewDev], Generic[In, Hidden, FloatDT, NewDev]):
    _gates: int
    weight_ih: Tensor[Shape[Any, In], FloatDT, NewDev, Weight]
    weight_hh: Tensor[Shape[Any, Hidden], FloatDT, NewDev, Weight]
    bias_ih: Tensor[Shape[Any], FloatDT, NewDev, Weight]
    bias_hh: Tensor[Shape[Any], FloatDT, NewDev, Weight]

    def __init__(self, input_size: Dim[In], hidden_size: Dim[Hidden], bias: bool = True) -> None:
        name = type(self).__name__
        self.input_size = _rules.integer(name, "input_size", input_size, 0)
        self.hidden_size = _rules.integer(name, "hidden_size", hidden_size, 1)
        parameters = gate_parameters(self._gates, self.input_size, self.hidden_size, flag(name, "bias", bias))
        for attribute, value in parameters.items():
            setattr(self, attribute, value)

    def _project(self, name: str, x: AnyTensor, given: object, parts: int) -> tuple[AnyTensor, AnyTensor, State]:
        _checks.operands(name, x, self.weight_ih)
        batch, _ = _rules.layer_input(name, x.shape, "B", self.input_size)
        x, state = starting_point(name, x, given, parts, (batch, self.hidden_size))
        from_input = fused.linear(name, x, self.weight_ih, self.bias_ih)
        return from_input, fused.linear(name, state[0], self.weight_hh, self.bias_hh), state

    def _settings(self) -> str:
        return settings(self.input_size, self.hidden_size, bias=(self.bias_ih is not None, True))


class GRUCell(_Cell[In, Hidden, FloatDT, NewDev]):
    """One step of a `GRU`: from an input (B, in) and a state (B, hidden), zeros by default, to the next state.

    >>> cell, x = nn.GRUCell(3, 8), tt.randn((2, 3))
    >>> cell(x, cell(x)).shape
    (2, 8)
    """

    _gates = 3

    def __call__(
        self,
        x: Tensor[Shape[B, In], FloatDT, NewDev, Any],
        state: Tensor[Shape[B, Hidden], FloatDT, NewDev, Any] | None = None,
    ) -> Tensor[Shape[B, Hidden], FloatDT, NewDev, Any]:
        return gru_step(*self._project("GRUCell", x, state, 1))[0]


class LSTMCell(_Cell[In, Hidden, FloatDT, NewDev]):
    """One step of an `LSTM`: from an input (B, in) and a state (h, c), zeros by default, to the next state.

    >>> cell, x = nn.LSTMCell(3, 8), tt.randn((2, 3))
    >>> h, c = cell(x, cell(x))
    >>> h.shape, c.shape
    ((2, 8), (2, 8))
    """

    _gates = 4

    def __call__(
        self,
        x: Tensor[Shape[B, In], FloatDT, NewDev, Any],
        state: tuple[Tensor[Shape[B, Hidden], FloatDT, NewDev, Any], Tensor[Shape[B, Hidden], FloatDT, NewDev, Any]]
        | None = None,
    ) -> tuple[Tensor[Shape[B, Hidden], FloatDT, NewDev, Any], Tensor[Shape[B, Hidden], FloatDT, NewDev, Any]]:
        h, c = lstm_step(*self._project("LSTMCell", x, state, 2))
        return h, c
