"""The forward algorithm of CTC, over a row of states that a path may stay in, or leave for one of the next two.

`reach` says how many states before each one lead to it, and paths start where that is 0. So the states of many examples
can lie in one row. All values are logarithms. The kernels write each frame in place, and so take one launch for it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from typedtensor._core.primitive import Primitive, Saved, Value, Wanted, like_input, saving
from typedtensor._core.primitives.layout import PLACE, along
from typedtensor._kernels.backend import Backend
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.expr import Expr, equal, exp, log, maximum, where
from typedtensor._kernels.formulas import COPY
from typedtensor._kernels.records import Pointwise

if TYPE_CHECKING:
    from typedtensor._core.primitives.run import Run

NEVER = -1e30  # the logarithm of 0, kept finite so that no derivative is NaN


def _advanced(stay: Expr, step: Expr, skip: Expr, score: Expr, reach: Expr) -> Expr:
    step, skip = where(reach > 0, step, NEVER), where(reach > 1, skip, NEVER)
    top = maximum(maximum(stay, step), skip)
    return maximum(top + log(exp(stay - top) + exp(step - top) + exp(skip - top)) + score, NEVER)


def _retreated(grad: Expr, state: Expr, *later: Expr) -> Expr:
    """`later` has the next frame's gradient, score, value and reach for this state, and then for the two after it."""
    for gap in range(3):
        its_grad, score, value, reach = later[4 * gap : 4 * gap + 4]
        grad = grad + where(reach >= gap, its_grad * exp(state + score - value), 0)
    return where(state <= NEVER, 0, grad)


_START = Pointwise(lambda reach: where(equal(reach, 0), 0.0, NEVER))
_ADVANCE = Pointwise(_advanced)
_RETREAT = Pointwise(_retreated, arity=14)


def _padded(run: Run, x: Value, before: int, after: int, value: float = 0, axis: int = -1) -> Value:
    shape = list(x.shape)
    shape[axis] += before + after
    return run(PLACE, (tuple(shape), (along(tuple(shape), axis, before, x.shape[axis]),), value), x)


def _stacked(run: Run, rows: Sequence[Value]) -> Value:
    shape = (len(rows), rows[0].shape[1])
    return run(PLACE, (shape, tuple([along(shape, 0, at, 1) for at in range(len(rows))]), 0), *rows)


def _expand(run: Run, settings: None, scores: Value, reach: Value) -> Value:
    (frames, width), rows = scores.shape, [run.map(_START, reach, dtype=scores.dtype)]
    for frame in range(frames):
        before = _padded(run, rows[-1], 2, 0)
        ways = [run.narrow(before, 1, 2 - gap, width) for gap in range(3)]
        rows.append(run.map(_ADVANCE, *ways, run.narrow(scores, 0, frame, 1), reach))
    return _stacked(run, rows[1:])


def _vjp(run: Run, settings: None, grad: Value, saved: Saved, wanted: Wanted) -> list[Value]:
    (frames, width), rows = grad.shape, [run.full((1, grad.shape[1]), 0, grad.dtype)]
    scores, states = (_padded(run, _padded(run, saved[place], 0, 1, axis=0), 0, 2) for place in (0, 2))
    reach = _padded(run, saved[1], 0, 2)
    for frame in reversed(range(frames)):
        later = _padded(run, rows[-1], 0, 2), *[run.narrow(each, 0, frame + 1, 1) for each in (scores, states)], reach
        now = [run.narrow(each, 0, frame, 1) for each in (grad, saved[2])]
        rows.append(run.map(_RETREAT, *now, *[run.narrow(each, 1, gap, width) for gap in range(3) for each in later]))
    return [_stacked(run, rows[:0:-1]), None]


def _row(x: Buffer, start: int, width: int) -> Buffer:
    """Of packed memory."""
    return Buffer(x.memory, x.dtype, (width,), (1,), x.offset + start)


def _kernel(backend: Backend, settings: None, scores: Buffer, reach: Buffer) -> Buffer:
    (frames, width), write = scores.shape, backend.elementwise.write
    scores, reach = backend.pack(scores), backend.reshape(reach, (width,))
    states = backend.memory.empty((2 + width + scores.size,), scores.dtype)
    write(COPY, (0,), (_row(states, 0, 2),))
    write(_START.value, (reach,), (_row(states, 2, width),))
    for at in [frame * width for frame in range(frames)]:
        ways = [_row(states, at + 2 - gap, width) for gap in range(3)]
        write(_ADVANCE.value, (*ways, _row(scores, at, width), reach), (_row(states, at + 2 + width, width),))
    return backend.reshape(_row(states, 2 + width, scores.size), scores.shape)


def _backward(backend: Backend, settings: None, grad: Buffer, saved: Saved, wanted: Wanted) -> list[Buffer | None]:
    (frames, width), write = grad.shape, backend.elementwise.write

    def with_room(x: Buffer) -> Buffer:
        roomy = backend.full((x.size + width + 2,), 0, x.dtype)
        write(COPY, (x,), (backend.reshape(_row(roomy, 0, x.size), x.shape),))
        return roomy

    found, scores, reach, states = map(with_room, (grad, saved[0], saved[1], saved[2]))
    for at in [frame * width for frame in reversed(range(frames))]:
        own, later = _row(found, at, width), []
        for gap in range(3):
            later += [
                *[_row(each, at + width + gap, width) for each in (found, scores, states)],
                _row(reach, gap, width),
            ]
        write(_RETREAT.value, (own, _row(states, at, width), *later), (own,))
    return [backend.reshape(_row(found, 0, grad.size), grad.shape), None]


def _batch(run: Run, settings: None, *inputs: Value) -> Value:
    scores, reach = (run.move(x, 0, 1) for x in run.spread(*inputs))
    joined = [run.reshape(x, (x.shape[0], x.shape[1] * x.shape[2])) for x in (scores, reach)]
    return run.move(run.reshape(run(TRELLIS, None, *joined), scores.shape), 1, 0)


# From scores (frames, states) that are no halves, and the reach (1, states), to the sum over all paths to each state at
# each frame. There is at least one frame.
TRELLIS: Primitive = Primitive(
    "trellis",
    infer=like_input,
    kernel=_kernel,
    saves=saving(0, 1, 2),
    vjp=_vjp,
    batch=_batch,
    expand=_expand,
    backward=_backward,
    cacheable=False,  # the lengths of speech seldom recur
)
