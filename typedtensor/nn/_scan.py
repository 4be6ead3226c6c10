"""One recurrent layer in one direction, as one primitive.

A step is a product and one formula, each way, and the recurrent weight's gradient is a single product over all steps.
Transforms and gradients of gradients take the plain loop of ops in its place.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from typedtensor._core.apply import apply_all
from typedtensor._core.backward import gradients
from typedtensor._core.context import context, substitutable
from typedtensor._core.primitive import Primitive, Saved, Spec, Value, Wanted
from typedtensor._core.primitives.layout import RESHAPE
from typedtensor._core.primitives.run import Run
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import new_tensor
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.calculus import differentiate
from typedtensor._kernels.expr import Expr, Formula, where
from typedtensor._kernels.formulas import ADD, COPY
from typedtensor._ops import choose, fused
from typedtensor._ops.join import concat, stack
from typedtensor._rules.tapes import TRACED
from typedtensor._tensor import AnyTensor
from typedtensor.nn._cells import EQUATIONS, State

Step = Callable[[AnyTensor, AnyTensor, State], State]


@substitutable
def scan(
    name: str, step: Step, x: AnyTensor, mask: AnyTensor | None, state: State, weights: State, backwards: bool
) -> tuple[AnyTensor, State]:
    """h at every step, and the last state. The mask is (B, T, 1)."""
    weight_ih, weight_hh, bias_ih, bias_hh = weights
    # The inputs do not depend on the state, so one product serves every step. From here on, time comes first.
    projected = fused.linear(name, x.transpose(0, 1), weight_ih, bias_ih)
    inputs: Sequence[Value] = (projected, None if mask is None else mask.transpose(0, 1), weight_hh, bias_hh, *state)
    how, length = _Scan(name, step, weight_hh.shape[0] // weight_hh.shape[1], backwards), x.shape[1]
    is_plain = all(each is None or type(each._data) is Buffer for each in inputs) and context.substitutes is None
    both = apply_all(name, RECURRENT, how, *inputs)[0] if is_plain and projected.size else _loop(how, *inputs)
    return both[:length].transpose(0, 1), list(both[length:])


class _Scan(NamedTuple):
    name: str
    step: Step
    gates: int
    backwards: bool

    def times(self, length: int) -> range:
        return range(length)[:: -1 if self.backwards else 1]


def _loop(how: _Scan, projected: AnyTensor, mask: AnyTensor | None, *rest: Value) -> AnyTensor:
    weight, bias, *state = rest
    inputs, outputs = list(projected), []
    for time in how.times(len(inputs)):
        stepped = how.step(inputs[time], fused.linear(how.name, state[0], weight, bias), state)
        state = [
            new if mask is None else choose.where(mask[time], new, old) for new, old in zip(stepped, state, strict=True)
        ]
        outputs.append(state[0])
    output = stack(outputs[::-1] if how.backwards else outputs)
    return concat([output if mask is None else choose.where(mask, output, 0), stack(state)])


@cache
def _formulas(step: Step, gates: int, parts: int, is_masked: bool) -> tuple[Formula, Formula]:
    """Each takes the gates from the input, those from h, the state and the mask, if there is one.

    The first gives the output and the next state. The second also takes their gradients and that of h through the next
    step's gates, and gives the gradients of its own gates and state.
    """
    count = 2 * gates + parts

    def forward(*operands: Expr) -> tuple[Expr, ...]:
        old = operands[2 * gates : count]
        new = EQUATIONS[step](operands[:gates], operands[gates : 2 * gates], old)
        if not is_masked:
            return (new[0], *new)
        keeps = operands[count]
        return (where(keeps, new[0], 0), *[where(keeps, a, b) for a, b in zip(new, old, strict=True)])

    def backward(*operands: Expr) -> tuple[Expr, ...]:
        doutput, dh, *dothers, through_gates = operands[count + is_masked :]
        terms = [y * dy for y, dy in zip(forward(*operands), (doutput, dh + through_gates, *dothers), strict=True)]
        return tuple([differentiate(sum(terms[1:], terms[0]), x) for x in operands[:count]])

    return Formula(forward, count + is_masked), Formula(backward, count + is_masked + parts + 2)


def _at(x: Buffer, time: int) -> Buffer:
    row = x.narrow(0, time, 1)
    return row.view(row.shape[1:], row.strides[1:])


def _split(x: Buffer, count: int) -> list[Buffer]:
    size = x.shape[1] // count
    return [x.narrow(1, place * size, size) for place in range(count)]


def _product(backend: Backend, steps: int, weight: Buffer, bias: Buffer | None) -> Callable[[Buffer], Buffer]:
    return backend.matmul.by(weight, bias) if steps > 2 else lambda x: backend.matmul.forward(x, weight, bias)


def _forward(backend: Backend, how: _Scan, projected: Buffer, mask: Buffer | None, *rest: Value) -> Value:
    weight, bias, *state = rest
    results = [backend.memory.empty(*spec) for spec in _infer(how, projected, mask, *rest)]
    (both, from_hidden, *histories), length, write = results, projected.shape[0], backend.elementwise.write
    formula, times = _formulas(how.step, how.gates, len(state), mask is not None)[0], how.times(length)
    to_gates = _product(backend, length, weight.transpose(), bias)
    for given, history in zip(state, histories, strict=True):
        write(COPY, (given,), (_at(history, times[0]),))
    for time in times:
        hidden, old = _at(from_hidden, time), [_at(history, time) for history in histories]
        write(COPY, (to_gates(old[0]),), (hidden,))
        new = [
            _at(both, length + part) if time == times[-1] else _at(x, time + times.step)
            for part, x in enumerate(histories)
        ]
        gates = (*_split(_at(projected, time), how.gates), *_split(hidden, how.gates))
        write(formula, (*gates, *old, _at(mask, time)) if mask else (*gates, *old), (_at(both, time), *new))
    return tuple(results)


def _backward(backend: Backend, how: _Scan, grad: Buffer, saved: Saved, wanted: Wanted) -> list[Value]:
    parts, empty = len(wanted) - 4, backend.memory.empty
    projected, mask, weight, *_ = saved.values()
    from_hidden, *histories = list(saved.values())[-1 - parts :]
    length, formula = projected.shape[0], _formulas(how.step, how.gates, parts, mask is not None)[1]
    dgates = [empty(projected.shape, grad.dtype) for _ in range(2)]
    dstate, through_gates = [_at(grad, length + part) for part in range(parts)], backend.full((), 0, grad.dtype)
    from_gates = _product(backend, length, weight, None)
    for time in reversed(how.times(length)):
        gates, outputs = (
            [part for x in pair for part in _split(_at(x, time), how.gates)]
            for pair in ((projected, from_hidden), dgates)
        )
        operands = (*gates, *[_at(x, time) for x in (*histories, mask, grad) if x], *dstate, through_gates)
        dstate = [empty(x.shape, grad.dtype) for x in dstate]
        backend.elementwise.write(formula, operands, (*outputs, *dstate))
        through_gates = from_gates(_at(dgates[1], time))
    rows, states = (backend.reshape(x, (length * x.shape[1], x.shape[2])) for x in (dgates[1], histories[0]))
    dweight = wanted[2] and backend.matmul.forward(rows.transpose(), states)
    return [dgates[0], None, dweight, rows, backend.map(ADD.value, dstate[0], through_gates), *dstate[1:]]


def _vjp(run: Run, how: _Scan, grad: AnyTensor, saved: Saved, wanted: Wanted) -> list[Value]:
    """On tensors: the loop runs again, from inputs that each have a ghost of their own."""
    assert run.state is not None
    inputs = [saved[place] for place in range(len(wanted))]
    for place, x in enumerate(inputs):
        if x is not None and wanted[place] and run.state == TRACED:
            inputs[place] = run(RESHAPE, x.shape, x)
        elif x is not None:
            inputs[place] = new_tensor(
                x._data, x._device, TRACED, Ghost((x.shape, x.dtype), x._device) if wanted[place] else None
            )
    ghosts: Sequence[Value] = [need and x._ghost for x, need in zip(inputs, wanted, strict=True)]
    ends, root = set(filter(None, ghosts)), _loop(how, *inputs)._ghost
    assert root is not None
    found = gradients({root: grad}, ends, True, run.state, ends)
    return [found.get(ghost) for ghost in ghosts]


def _infer(how: _Scan, projected: Value, mask: Value, weight: Value, bias: Value, *state: Value) -> list[Spec]:
    length, dtype, each = projected.shape[0], projected.dtype, state[0].shape
    return [
        Spec((length + len(state), *each), dtype),
        Spec(projected.shape, dtype),
        *[Spec((length, *each), dtype)] * len(state),
    ]


def _saves(wanted: int, how: _Scan) -> tuple[int, ...]:
    inputs = 4 + (2 if how.gates == 4 else 1)
    return (*range(inputs), *range(inputs + 1, 2 * inputs - 2))


# Inputs: the inputs' gates (T, B, gates * H), a mask (T, B, 1) or None, the weight, a bias or None, and the state.
# Results: the outputs with the last state after them (T + parts, B, H), and each step's gates from h and old state.
RECURRENT = Primitive("recurrent", _infer, _forward, _saves, _vjp, backward=_backward, multiplies=True)
