"""Loads named tensors into a module, all or nothing."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from math import inf

from typedtensor import _rules
from typedtensor._backends.host import largest_finite
from typedtensor._core.context import context
from typedtensor._core.variables import is_mutable
from typedtensor._dtypes import DType
from typedtensor._errors import ShapeError
from typedtensor._interrupts import uninterrupted
from typedtensor._ops import _checks
from typedtensor._tensor import AnyTensor
from typedtensor.nn._tree import all_names, walk

Update = tuple[AnyTensor, AnyTensor]


class HasOptionalState:
    """A layer with buffers that no result depends on. Where a state lacks one, it keeps its value."""

    def _optional_state(self) -> list[AnyTensor]:
        raise NotImplementedError


def optional_in(holder: object) -> set[int]:
    """The ids of the tensors that a state may lack."""
    return {id(x) for _, part in walk(holder) if isinstance(part, HasOptionalState) for x in part._optional_state()}


def match(module: object, state: Mapping[str, AnyTensor], optional: Collection[int] = ()) -> list[Update]:
    """Each parameter and buffer with its new value, converted and ready. Nothing has changed yet."""
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict: expected a dict of tensors by name, got {type(state).__name__}")
    targets = {name: x for name, x in all_names(module) if is_mutable(x)}
    names_of: dict[int, list[str]] = {}
    for name, x in targets.items():
        names_of.setdefault(id(x), []).append(name)

    problems = [f"extra: {name}" for name in state if name not in targets]
    updates: list[Update] = []
    for names in names_of.values():
        target = targets[names[0]]
        given = {name: _checks.tensor(f"load_state_dict: {name}", state[name]) for name in names if name in state}
        if not given and id(target) in optional:
            continue
        unfit = [problem for name, value in given.items() if (problem := _unfit(name, target, value))]
        if not given or unfit:
            problems += unfit or [f"missing: {names[0]} {_rules.show(target.shape)}"]
            continue
        first, *others = (value.detach().astype(target.dtype).to(target.device) for value in given.values())
        if any(((first != other) & (first == first)).any() for other in others):
            problems.append(f"tied in the model, but given different values: {', '.join(given)}")
        updates.append((target, first))
    if problems:
        raise ShapeError("the tensors do not fit the model, so nothing was loaded:\n  " + "\n  ".join(problems))
    return updates


def _unfit(name: str, target: AnyTensor, value: AnyTensor) -> str | None:
    if value.shape != target.shape:
        return f"wrong shape: {name} is {_rules.show(value.shape)}, and the model has {_rules.show(target.shape)}"
    if value.dtype.kind != target.dtype.kind:
        return f"wrong dtype: {name} is {value.dtype}, and the model has {target.dtype}"
    if _overflows(value, target.dtype):
        return f"out of range: {name} is {value.dtype}, with values that the model's {target.dtype} cannot hold"
    return None


def _overflows(value: AnyTensor, dtype: type[DType]) -> bool:
    """Whether a conversion would make a finite value infinite, or wrap an integer around."""
    if value.dtype is dtype or context.capture is not None:  # a capture has no values to look at
        return False
    value = value.detach()
    if dtype.kind == "int":
        return value.dtype.itemsize > dtype.itemsize and bool((value.astype(dtype).astype(value.dtype) != value).any())
    if largest_finite(value.dtype) < largest_finite(dtype):
        return False
    return bool(((value.astype(dtype).abs() == inf) & (value.abs() != inf)).any())


def apply(updates: list[Update]) -> None:
    with uninterrupted():
        for target, value in updates:
            target.assign(value)
