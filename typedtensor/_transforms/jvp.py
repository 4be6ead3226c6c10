"""`jvp`: forward-mode derivatives, by each primitive's `jvp` rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from typedtensor import _rules
from typedtensor._core.context import context
from typedtensor._core.primitive import Primitive, Value
from typedtensor._core.primitives.layout import RESHAPE
from typedtensor._core.primitives.run import Run
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import Data, Level, Wrapper, buffer_of, is_tensor, new_tensor, wants_gradient
from typedtensor._errors import ShapeError
from typedtensor._kernels.buffer import Buffer
from typedtensor._ops import _checks
from typedtensor._ops.creation import zeros_like
from typedtensor._rules.tapes import TRACED, WEIGHT, check_may_join
from typedtensor._tensor import AnyTensor
from typedtensor._transforms._levels import check_running, in_outer_state, leaving, off_tape, outer_state, running
from typedtensor._transforms.trees import layout, map_tensors, tensors_in

Result = TypeVar("Result")


class Dual(Wrapper):
    """A value and its tangent, which is None where it is zero."""

    def __init__(self, level: Level, primal: AnyTensor, tangent: AnyTensor | None) -> None:
        self.level, self.primal, self.tangent = level, primal, tangent
        self.shape, self.dtype = primal.shape, primal.dtype

    def tensors(self) -> list[AnyTensor]:
        return [self.primal] if self.tangent is None else [self.primal, self.tangent]

    def untaped(self, keep_tangents: bool) -> Data:
        primal, *tangent = (off_tape(x, keep_tangents) for x in self.tensors())
        return Dual(self.level, primal, tangent[0]) if tangent and keep_tangents else primal._data

    def buffer(self, op: str) -> Buffer:
        return buffer_of(op, self.primal._data)


class _Jvp(Level):
    def _split(self, x: Value) -> tuple[Value, Value]:
        data = x._data if is_tensor(x) else None
        return (data.primal, data.tangent) if isinstance(data, Dual) and data.level is self else (x, None)

    def apply(self, op: str, primitive: Primitive, settings: object, args: Sequence[Value], state: int) -> Value:
        check_running(self, op, "tt.jvp")
        run = Run.on_tensors(op, next(filter(is_tensor, args))._device)
        primals, tangents = (in_outer_state(each, state) for each in zip(*map(self._split, args), strict=True))
        moves = any(tangent is not None for tangent in tangents)
        if moves and primitive.jvp is None and primitive.expand is not None:
            duals = [
                x if tangent is None else new_tensor(Dual(self, x, tangent), x._device, outer_state(state))
                for x, tangent in zip(primals, tangents, strict=True)
            ]
            result = primitive.expand(run, settings, *duals)
            return tuple([y._data for y in result]) if isinstance(result, tuple) else result._data

        result = run(primitive, settings, *primals)
        y, *others = result if isinstance(result, tuple) else [result]
        rule = primitive.jvp if moves and y.dtype.kind == "float" else None
        dual = Dual(self, y, rule and rule(run, settings, primals, tangents, result))
        return (dual, *[each._data for each in others]) if others else dual

    def enter(self, x: AnyTensor, tangent: AnyTensor) -> AnyTensor:
        _checks.operands("jvp", x, tangent)
        if x.shape != tangent.shape:
            raise ShapeError(f"jvp: an input is {_rules.show(x.shape)}, but its tangent {_rules.show(tangent.shape)}")
        state = max(x._state, tangent._state) if tangent._state >= WEIGHT else x._state
        for each in (x, tangent) if state >= WEIGHT else ():
            check_may_join("jvp", each._state)
        held = [leaving(each, TRACED if wants_gradient(each) else outer_state(state)) for each in (x, tangent)]
        dual = new_tensor(Dual(self, *held), x._device, state)
        if wants_gradient(x):  # a ghost of its own, or a gradient by it would take in the uses of x itself
            dual._ghost = Ghost((x.shape, x.dtype), x._device, (x._ghost,), RESHAPE, x.shape, (), [])
            dual._ghost.watchers = None if x._ghost is None or x._ghost.watchers is None else ()
        return dual

    def value_of(self, y: AnyTensor) -> AnyTensor:
        primal, _ = self._split(y)
        return y if primal is y else leaving(primal, y._state)

    def tangent_of(self, y: AnyTensor) -> AnyTensor:
        _, tangent = self._split(y)
        return leaving(zeros_like(y) if tangent is None else tangent, y._state)


def jvp(function: Callable[..., Result], inputs: Sequence[Any], tangents: Sequence[Any]) -> tuple[Result, Result]:
    """`function(*inputs)`, and its derivative along `tangents`, in one forward pass.

    The tangents match the inputs, which are float tensors, alone or in tuples, lists, dicts and dataclasses. Both
    results have the tape that the function gives. Nothing need be traced.

    >>> y, slope = tt.jvp(lambda x: x**2, (tt.tensor([1.0, 2.0]),), (tt.tensor([1.0, 0.5]),))
    >>> y.tolist(), slope.tolist()
    ([1.0, 4.0], [2.0, 2.0])
    """
    if not callable(function):
        raise TypeError(f"jvp: expected a function or a module, got {type(function).__name__}")
    for name, given in (("inputs", inputs), ("tangents", tangents)):
        if not isinstance(given, tuple | list):
            raise TypeError(f"jvp: the {name} come in a tuple, as in jvp(f, (x,), (v,)), not {type(given).__name__}")
    if layout(tuple(inputs)) != layout(tuple(tangents)):
        raise TypeError("jvp: the inputs and the tangents must be tensors, in the same containers")
    level, each_tangent = _Jvp(), tensors_in(tangents)
    duals = map_tensors(lambda x: level.enter(x, next(each_tangent)), inputs)
    with running((*context.levels, level)):
        result = function(*duals)
    return map_tensors(level.value_of, result), map_tensors(level.tangent_of, result)
