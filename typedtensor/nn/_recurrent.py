"""Recurrent layers over whole sequences (B, T, features). The batch comes first."""

from __future__ import annotations

from typing import Any, Generic, Literal, TypeVar

from typedtensor import _rules
from typedtensor._dtypes import bool_
from typedtensor._ops import _checks
from typedtensor._ops._checks import flag
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._ops.choose import where
from typedtensor._ops.join import concat, stack
from typedtensor._rules.functional import recurrent_mask
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Args, Dim, Shape, Weight
from typedtensor.nn._arguments import check_batch_first, real, settings
from typedtensor.nn._cells import State, gate_parameters, gru_step, lstm_step, starting_point
from typedtensor.nn._module import Module
from typedtensor.nn._scan import Step, scan

B = TypeVar("B", bound=int)
T = TypeVar("T", bound=int)
In = TypeVar("In", bound=int)
Hidden = TypeVar("Hidden", bound=int)


def _suffix(layer: int, backwards: bool) -> str:
    return f"_l{layer}_reverse" if backwards else f"_l{layer}"


_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_MOST_LAYERS = 10_000  # layers are built one by one, so a wild count would run until memory ends


class _Recurrent(Module[FloatDT, NewDev], Generic[In, Hidden, Args, FloatDT, NewDev]):
    _gates: int
    # The first layer's parameters. The others' names end in _l1, _l2 and so on, and in _reverse.
    weight_ih_l0: Tensor[Shape[Any, In], FloatDT, NewDev, Weight]
    weight_hh_l0: Tensor[Shape[Any, Hidden], FloatDT, NewDev, Weight]
    bias_ih_l0: Tensor[Shape[Any], FloatDT, NewDev, Weight]
    bias_hh_l0: Tensor[Shape[Any], FloatDT, NewDev, Weight]

    def __init__(
        self,
        input_size: Dim[In],
        hidden_size: Dim[Hidden],
        num_layers: int = 1,
        bias: bool = True,
        batch_first: Literal[True] = True,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        name = type(self).__name__
        check_batch_first(name, batch_first)
        self.input_size = _rules.integer(name, "input_size", input_size, 0)
        self.hidden_size = _rules.integer(name, "hidden_size", hidden_size, 1)
        self.num_layers = _rules.integer(name, "num_layers", num_layers, 1)
        if self.num_layers > _MOST_LAYERS:
            raise ValueError(f"{name}: num_layers must be at most {_MOST_LAYERS}, not {num_layers}")
        self.dropout = real(name, "dropout", dropout, 0, 1)
        self.bidirectional = flag(name, "bidirectional", bidirectional)
        bias = flag(name, "bias", bias)
        for layer in range(self.num_layers):
            inputs = self.hidden_size * len(self._directions()) if layer else self.input_size
            for backwards in self._directions():
                for attribute, value in gate_parameters(self._gates, inputs, self.hidden_size, bias).items():
                    setattr(self, attribute + _suffix(layer, backwards), value)

    def _directions(self) -> tuple[bool, ...]:
        return (False, True) if self.bidirectional else (False,)

    def _run(
        self, name: str, step: Step, x: AnyTensor, given: object, parts: int, mask: AnyTensor | None
    ) -> tuple[AnyTensor, State]:
        _checks.operands(name, x, self.weight_ih_l0)
        _, shape = _rules.recurrent(
            name, x.shape, self.input_size, self.hidden_size, self.num_layers, self.bidirectional
        )
        if mask is not None:
            _checks.mask(name, x, mask)
            recurrent_mask(name, x.shape, mask.shape)
            mask = mask.unsqueeze(2)
            x = where(mask, x, 0)  # or a NaN in the padding would reach the weights' gradients
        x, start = starting_point(name, x, given, parts, shape)
        ends: list[State] = []
        for layer in range(self.num_layers):
            if layer and self.trains_on(x):
                x = x.dropout(self.dropout)
            outputs = []
            for backwards in self._directions():
                weights = [getattr(self, attribute + _suffix(layer, backwards)) for attribute in _WEIGHTS]
                output, end = scan(name, step, x, mask, [part[len(ends)] for part in start], weights, backwards)
                outputs.append(output)
                ends.append(end)
            x = concat(outputs, 2) if self.bidirectional else outputs[0]
        return x, [stack(part) for part in zip(*ends, strict=True)]

    def _settings(self) -> str:
        return settings(
            self.input_size,
            self.hidden_size,
            num_layers=(self.num_layers, 1),
            bias=(self.bias_ih_l0 is not None, True),
            dropout=(self.dropout, 0.0),
            bidirectional=(self.bidirectional, False),
        )


class GRU(_Recurrent[In, Hidden, Args, FloatDT, NewDev]):
    """Gated recurrent units. It gives the top layer's output at every step, and the last state.

    The output is (B, T, directions * hidden). The state is (layers * directions, B, hidden), and zeros by default.
    `dropout` acts between layers. A step where `mask` (B, T) is false is padding: it leaves the state as it is, and its
    output is 0.

    >>> output, h = nn.GRU(3, 8, num_layers=2)(tt.randn((4, 5, 3)))
    >>> output.shape, h.shape
    ((4, 5, 8), (2, 4, 8))
    """

    _gates = 3

    def __call__(
        self,
        x: Tensor[Shape[B, T, In], FloatDT, NewDev, Any],
        state: Tensor[Shape[Any, B, Hidden], FloatDT, NewDev, Any] | None = None,
        *,
        mask: Tensor[Shape[B, T], bool_, NewDev, Any] | None = None,
    ) -> tuple[Tensor[Shape[B, T, Any], FloatDT, NewDev, Any], Tensor[Shape[Any, B, Hidden], FloatDT, NewDev, Any]]:
        output, (h,) = self._run("GRU", gru_step, x, state, 1, mask)
        return output, h


class LSTM(_Recurrent[In, Hidden, Args, FloatDT, NewDev]):
    """Long short-term memory. It is called like a `GRU`, but its state is a pair (h, c).

    >>> output, (h, c) = nn.LSTM(3, 8, bidirectional=True)(tt.randn((4, 5, 3)))
    >>> output.shape, h.shape, c.shape
    ((4, 5, 16), (2, 4, 8), (2, 4, 8))
    """

    _gates = 4

    def __call__(
        self,
        x: Tensor[Shape[B, T, In], FloatDT, NewDev, Any],
        state: tuple[
            Tensor[Shape[Any, B, Hidden], FloatDT, NewDev, Any], Tensor[Shape[Any, B, Hidden], FloatDT, NewDev, Any]
        ]
        | None = None,
        *,
        mask: Tensor[Shape[B, T], bool_, NewDev, Any] | None = None,
    ) -> tuple[
        Tensor[Shape[B, T, Any], FloatDT, NewDev, Any],
        tuple[Tensor[Shape[Any, B, Hidden], FloatDT, NewDev, Any], Tensor[Shape[Any, B, Hidden], FloatDT, NewDev, Any]],
    ]:
        output, (h, c) = self._run("LSTM", lstm_step, x, state, 2, mask)
        return output, (h, c)
