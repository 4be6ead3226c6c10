"""A call's signature, and the stand-ins for its tensors."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Hashable, Iterable
from functools import partial

from typedtensor._core.autocast import autocast
from typedtensor._core.context import context
from typedtensor._core.tape import Ghost
from typedtensor._core.tensor import buffer_of
from typedtensor._core.variables import all_parameters, copied, is_mutable
from typedtensor._gradients import Gradients, gradients_from
from typedtensor._kernels.buffer import Buffer
from typedtensor._rules.tapes import WEIGHT
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._transforms.trees import opened
from typedtensor.nn import Module

_PLAIN_VALUES = (int, bool, str, type(None))

# The ids of the tensors and ghosts that a function reaches by itself, as globals or attributes, and tells from others.
# If one is passed as well it gets no stand-in, so that it is one tensor inside as it is outside.
Pinned = dict[int, object]


class Arguments:
    """What a call passes. Two calls with equal keys differ only in the values of `tensors`."""

    __slots__ = ("_names", "buffers", "key", "objects", "pinned", "tensors")

    def __init__(self, args: tuple[object, ...], kwargs: dict[str, object], pinned: Pinned) -> None:
        self.pinned = pinned
        self.key: list[object] = []
        self.tensors: list[AnyTensor] = []
        self.buffers: list[Buffer] = []
        self.objects: list[object] = []  # those that the key knows by their `id`
        self._names: dict[object, int] = {}
        self._add(args)
        if context.autocast:
            self.key.append((autocast, context.autocast))
        if kwargs:
            self.key.append((Arguments, *kwargs))
            self._add(kwargs.values())

    def _add(self, values: Iterable[object]) -> None:
        for x in values:
            if type(x) is not Tensor:
                self._add_other(x)
                continue
            if self.pinned and is_pinned(x, self.pinned):
                self._add_by_identity(x)
                continue
            data, ghost, variable = x._data, x._ghost, x._variable
            if type(data) is not Buffer:
                data = buffer_of("tt.compile", data)
            tape: object = None
            if ghost is not None and x._state >= WEIGHT:
                tape = bool(len(ghost.inputs))
            if variable is not None:
                if is_mutable(x):
                    self._add_by_identity(x)
                    continue
                # A view of a parameter. The function may return it or keep it for a backward pass, so it needs a copy.
                data = copied(data, x._device)
                tape = ghost if ghost is variable.ghost else tape
            # Tensors that are one to a tape, such as x and x.trace(), get one name.
            name = self._names.setdefault(ghost or id(x), len(self._names))
            self.key.append((data.shape, data.strides, data.dtype, x._device, x._state, tape, name))
            self.tensors.append(x)
            self.buffers.append(data)

    def _add_other(self, value: object) -> None:
        kind = type(value)
        if kind in _PLAIN_VALUES:
            self.key.append((kind, value))
        elif isinstance(value, float):
            self.key.append((kind, value.hex()))  # NaN equals itself, and 0.0 does not equal -0.0
        elif isinstance(value, Gradients):
            entries = _entries(value)
            self.key.append((kind, *[parameter for parameter, _ in entries]))
            pinned, self.pinned = self.pinned, {}  # a gradient carries a ghost, but is not that tensor
            self._add([x for _, x in entries])
            self.pinned = pinned
        elif (container := opened(value)) is not None:
            self.key.append(container.label)
            self._add(container.items)
        elif isinstance(value, Module) or kind.__hash__ is object.__hash__:
            self._add_by_identity(value)
        elif isinstance(value, Hashable):
            self.key.append((kind, value))
        elif kind.__dictoffset__ and not hasattr(kind, "__array__"):  # a namespace of settings, which guards watch
            self._add_by_identity(value)
        else:
            hint = " Make it a tensor first." if hasattr(kind, "__array__") else ""
            raise TypeError(
                f"tt.compile: an argument of type {kind.__name__} could change unnoticed between calls.{hint} Pass"
                " tensors, modules, optimizers and hashable values, alone or in tuples, lists, dicts and dataclasses."
            )

    def _add_by_identity(self, value: object) -> None:
        self.key.append(id(value))
        self.objects.append(value)


def is_pinned(x: AnyTensor, pinned: Pinned) -> bool:
    return id(x) in pinned or id(x._ghost) in pinned


def pin(x: AnyTensor, pinned: Pinned) -> None:
    for each in (x, x._ghost):
        if each is not None:
            pinned[id(each)] = weakref.ref(each, partial(pinned.pop, id(each)))


def _entries(grads: Gradients) -> list[tuple[Ghost | None, AnyTensor]]:
    """Each gradient, with its parameter's ghost. The ghost of an input is new in every call, so it must stay out of the
    signature: the gradient carries it, and so it gets a stand-in as an argument's ghost does."""
    parameters = {
        x._variable.ghost for reference in all_parameters.valuerefs() if (x := reference()) is not None and x._variable
    }
    entries = []
    for ghost, data in grads._buffers.items():
        gradient: AnyTensor = Tensor(data, ghost.device)
        gradient._ghost = None if ghost in parameters else ghost
        entries.append((ghost if ghost in parameters else None, gradient))
    return entries


def substituted(value: object, next_stand_in: Callable[[], AnyTensor], kept: Container[int]) -> object:
    """`value` with stand-ins for the tensors that `Arguments` finds in it, in that order. `kept` are ids."""
    if type(value) is Tensor:
        return value if id(value) in kept else next_stand_in()
    if isinstance(value, Gradients):
        entries = [(parameter, next_stand_in()) for parameter, _ in _entries(value)]
        return gradients_from({ghost: x._data for parameter, x in entries if (ghost := parameter or x._ghost)})
    container = opened(value)
    if container is None:
        return value
    return container.close([substituted(item, next_stand_in, kept) for item in container.items])


def contents(value: object) -> list[object]:
    """The containers' labels and the identity of all else, which shows whether a function has changed its arguments."""
    container = opened(value)
    if container is None:
        return [id(value)]
    return [container.label, *[entry for item in container.items for entry in contents(item)]]
