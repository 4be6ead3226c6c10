"""A recurrent layer as ONNX's LSTM or GRU. Its loop over the steps would fix their number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from typedtensor._core.apply import apply_all
from typedtensor._core.primitive import Primitive, Spec
from typedtensor._core.tensor import new_tensor
from typedtensor._devices import Device
from typedtensor._dtypes import float32, float64, int32, int64
from typedtensor._kernels.buffer import Buffer
from typedtensor._onnx.formulas import equal
from typedtensor._onnx.graph import Graph, Value
from typedtensor._onnx.reductions import sort
from typedtensor._rules.tapes import TRACED
from typedtensor._tensor import AnyTensor
from typedtensor.nn import _scan
from typedtensor.nn._cells import State

# Where each of ONNX's gates is among ours, by the number of parts of the state.
_GATES = {1: ("GRU", (1, 0, 2)), 2: ("LSTM", (0, 3, 1, 2))}


class _Scan(NamedTuple):
    device: Device
    name: str
    step: Any  # Any: as `_scan.scan` takes it
    backwards: bool

    def run(self, *inputs: Buffer | None) -> object:
        x, mask, *rest = (each and new_tensor(each, self.device) for each in inputs)
        assert x is not None
        output, state = _scan.scan(self.name, self.step, x, mask, rest[4:], rest[:4], self.backwards)  # type: ignore[arg-type]
        return tuple([each._data for each in (output, *state)])


def _infer(how: _Scan, x: Buffer, mask: Buffer | None, *rest: Buffer) -> list[Spec]:
    return [Spec((*x.shape[:2], rest[4].shape[1]), x.dtype), *[Spec(each.shape, x.dtype) for each in rest[4:]]]


# Inputs: x, a mask or None, the two weights, the two biases or None, and the state. Results: the output and the state.
RECURRENCE = Primitive("recurrence", infer=_infer, kernel=lambda backend, how, *inputs: how.run(*inputs))


def scan(
    op: Callable[..., tuple[AnyTensor, State]],
    name: str,
    step: object,
    x: AnyTensor,
    mask: AnyTensor | None,
    state: State,
    weights: State,
    backwards: bool,
) -> tuple[AnyTensor, State]:
    if x._state == TRACED or x.dtype is float64:  # ONNX's ops have no gradient, and runtimes have none for float64
        return op(name, step, x, mask, state, weights, backwards)
    output, *end = apply_all(name, RECURRENCE, _Scan(x.device, name, step, backwards), x, mask, *weights, *state)
    return output, end


def recurrence_row(g: Graph, how: _Scan, x: Value, mask: Value | None, *rest: Value) -> list[Value]:
    (batch, length, _), start = x.shape, [g.cast(each, float32) for each in rest[4:]]
    (op, gates), hidden = _GATES[len(start)], rest[4].shape[1]
    rows = [gate * hidden + row for gate in gates for row in range(hidden)]
    first, second, *biases = (g.op("Unsqueeze", g.op("Gather", g.cast(w, float32), rows), [0]) for w in rest[:4] if w)
    steps, lengths, order = g.cast(x, float32), None, None
    if mask:  # ONNX wants the padding at the end, so the real steps are moved to the front and back again
        order = sort(g, (1, True, 0, mask.shape[1]), mask)
        steps = g.op("GatherElements", steps, g.expand(order, mask.shape, x.shape), axis=1)
        lengths = g.op("ReduceSum", g.cast(mask, int32), [1, 2], keepdims=0)
    output, *end = g.node(
        op,
        [
            *(g.permute(steps, (1, 0, 2)), first, second, g.op("Concat", *biases, axis=1) if biases else None, lengths),
            *[g.op("Unsqueeze", each, [0]) for each in start],
        ],
        [float32] * (1 + len(start)),
        hidden_size=hidden,
        direction="reverse" if how.backwards else "forward",
        **({"linear_before_reset": 1} if op == "GRU" else {}),
    )
    output, end = g.permute(g.op("Squeeze", output, [1]), (1, 0, 2)), [g.op("Squeeze", each, [0]) for each in end]
    if mask and order and lengths:
        back = g.node("TopK", (order, [length]), [None, int64], axis=1, largest=0)[1]
        output = g.op("GatherElements", output, g.expand(back, mask.shape, (batch, length, hidden)), axis=1)
        is_empty = g.op("Unsqueeze", equal(g, lengths, 0), [1])
        output, end = g.where(mask, output, 0), [g.where(is_empty, *pair) for pair in zip(start, end, strict=True)]
    return [output, *end]
