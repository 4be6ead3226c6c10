"""All that a run needs in order to resume, as tensors under the names that a checkpoint gives them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from typedtensor import _random
from typedtensor._checkpoints.file_format import RANDOM, RESERVED, optimizer_prefix
from typedtensor._core.variables import is_mutable
from typedtensor._errors import TapeError
from typedtensor._interrupts import uninterrupted
from typedtensor._ops.interop import tensor
from typedtensor._ops.mutable import buffer
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor.nn import Module
from typedtensor.nn import _state as loading
from typedtensor.nn._tree import all_names, children
from typedtensor.optim import Optimizer
from typedtensor.optim._state import State

# `object`, since that is what a checker infers for a dict that holds both modules and tensors.
Model: TypeAlias = Module[Any, Any] | Mapping[str, object] | Sequence[object]
Optimizers: TypeAlias = Optimizer | Sequence[Optimizer] | None


class Contents:
    """The live tensors of models and optimizers, and a stand-in for the random state."""

    def __init__(self, op: str, model: Model, optimizers: Optimizers) -> None:
        if isinstance(model, loading.Resumable):
            raise TypeError(f'{op}: a loader needs a name. Put it in a dict, as in {{"model": model, "data": loader}}.')
        if isinstance(model, Tensor):
            raise TypeError(f'{op}: a tensor needs a name. Put it in a dict, as in {{"weight": tensor}}.')
        self._op = op
        self._named: dict[str, AnyTensor] = {}  # a tied tensor is here under each of its names
        self._resumables: dict[str, loading.Resumable] = {}
        for name, found in _found(op, model, ""):
            if isinstance(found, loading.Resumable):
                self._resumables[name] = found
            x = buffer(tensor(found._numbers())) if isinstance(found, loading.Resumable) else found
            if self._named.setdefault(name, x) is not x:
                raise ValueError(f"{op}: two different tensors are both named {name}")
            if name.startswith(RESERVED) or name == "__metadata__":
                raise ValueError(f"{op}: the name {name} is reserved by the file format")
        self._optional = loading.optional_in(model)
        self._first_names = {id(x): name for name, x in reversed(self._named.items())}

        self._states = [State(optimizer, self._names_in(optimizer)) for optimizer in _listed(op, optimizers)]
        self.resumes = bool(self._states)
        self._training: dict[str, AnyTensor] = {}
        for place, state in enumerate(self._states):
            self._training |= {optimizer_prefix(place) + name: x for name, x in state.tensors.items()}
        if self.resumes:
            self._training[RANDOM] = random_state()

    def _names_in(self, optimizer: Optimizer) -> list[str]:
        for slot in optimizer._slots:
            if id(slot.parameter) not in self._first_names:
                raise ValueError(
                    f"{self._op}: the optimizer trains a parameter of shape {slot.parameter.shape} that is not in the"
                    " model. model.to() and astype() make copies, so make the optimizer after them. Several models"
                    " go in a dict."
                )
        return [self._first_names[id(slot.parameter)] for slot in optimizer._slots]

    def tensors(self) -> dict[str, AnyTensor]:
        """What to save. A parameter or a buffer that is tied comes once, under its first name."""
        own = {name: x for name, x in self._named.items() if not is_mutable(x) or self._first_names[id(x)] == name}
        return own | self._training

    def check_writable(self) -> None:
        for name, x in self._named.items():
            if not is_mutable(x):
                raise TapeError(
                    f"{self._op}: {name} is no parameter or buffer, so it cannot change. Pass the model itself, or get"
                    " new tensors from tt.read_tensors(path)."
                )

    def prepare(self, values: Mapping[str, AnyTensor], strict: bool = True) -> Callable[[], loading.LoadReport]:
        """Check and convert the values, and give the function that puts them in place. Nothing has changed yet."""
        updates, report = loading.match(self._named | self._training, values, self._optional, strict)
        for place, state in enumerate(self._states):
            state.check_numbers({name: values[optimizer_prefix(place) + name] for name in state.tensors})
        places = {name: values[name].tolist() for name in self._resumables if name not in report.missing_keys}
        for name, numbers in places.items():
            self._resumables[name]._check_numbers(name, numbers)

        def restore() -> loading.LoadReport:
            with uninterrupted():
                loading.apply(updates)
                for state in self._states:
                    state.adopt_numbers()
                for name, numbers in places.items():
                    self._resumables[name]._adopt_numbers(numbers)
                if self.resumes:
                    seed, drawn = self._training[RANDOM].numpy().view(np.uint64).tolist()
                    _random.set_state((seed, drawn))
            return report

        return restore


def random_state() -> AnyTensor:
    return buffer(tensor(np.array(_random.get_state(), np.uint64).view(np.int64)))


def _found(op: str, holder: object, name: str) -> Iterator[tuple[str, AnyTensor | loading.Resumable]]:
    """A module's parameters and buffers, and any tensor or loader outside a module. Nothing is passed over."""
    prefix = f"{name}." if name else ""
    if isinstance(holder, Tensor | loading.Resumable):
        yield name, holder
    elif isinstance(holder, Module):
        yield from ((prefix + inner, x) for inner, x in all_names(holder) if is_mutable(x))
    elif isinstance(holder, Mapping | list | tuple):
        for key, child in children(holder):
            yield from _found(op, child, prefix + key)
    else:
        raise TypeError(
            f"{op}: expected a module, or a dict or list of modules, tensors and loaders, got {type(holder).__name__}"
            + (f" at {name}" if name else "")
        )


def _listed(op: str, optimizers: Optimizers) -> list[Optimizer]:
    if optimizers is None:
        return []
    listed = list(optimizers) if isinstance(optimizers, Sequence) else [optimizers]
    for optimizer in listed:
        if not isinstance(optimizer, Optimizer):
            hint = ". It goes in a dict with the model." if isinstance(optimizer, loading.Resumable) else ""
            raise TypeError(f"{op}: expected an optimizer or a list of them, got {type(optimizer).__name__}{hint}")
    return listed
