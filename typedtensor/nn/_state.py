"""Loads named tensors into a module, all or nothing."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from math import inf, isfinite
from typing import NamedTuple

from typedtensor import _rules
from typedtensor._backends.host import largest_finite
from typedtensor._core.context import context
from typedtensor._core.deferred import Deferred, copied
from typedtensor._core.tensor import buffer_of, new_tensor
from typedtensor._core.variables import is_mutable, replace
from typedtensor._errors import ShapeError
from typedtensor._interrupts import uninterrupted
from typedtensor._ops import _checks
from typedtensor._tensor import AnyTensor
from typedtensor.nn._tree import all_names, walk

Update = tuple[AnyTensor, AnyTensor]


class LoadReport(NamedTuple):
    """What a load with `strict=False` skipped. A tensor of the wrong shape is in both lists.

    >>> print(nn.Linear(2, 1).load_state_dict({"weight": tt.ones((1, 2)), "scale": tt.ones((1,))}, strict=False))
    missing: bias
    extra: scale
    """

    missing_keys: list[str]  # the model's tensors that keep their values
    unexpected_keys: list[str]  # the given tensors that were not used

    @property
    def mismatched_keys(self) -> list[str]:
        """The names that both sides have, with different shapes."""
        return [name for name in self.missing_keys if name in self.unexpected_keys]

    def __str__(self) -> str:
        both = self.mismatched_keys
        groups = {
            "missing": [name for name in self.missing_keys if name not in both],
            "extra": [name for name in self.unexpected_keys if name not in both],
            "wrong shape": both,
        }
        return "\n".join(f"{kind}: {', '.join(names)}" for kind, names in groups.items() if names) or "nothing skipped"


class HasOptionalState:
    """A layer with buffers that no result depends on. Where a state lacks one, it keeps its value."""

    def _optional_state(self) -> list[AnyTensor]:
        raise NotImplementedError


class Resumable:
    """Something other than a module that a checkpoint keeps, as one tensor of a fixed number of int64s."""

    def _numbers(self) -> list[int]:
        raise NotImplementedError

    def _check_numbers(self, name: str, numbers: list[int]) -> None:
        """Raise a ValueError if it cannot go on from these."""
        raise NotImplementedError

    def _adopt_numbers(self, numbers: list[int]) -> None:
        raise NotImplementedError


def optional_in(holder: object) -> set[int]:
    """The ids of the tensors that a state may lack."""
    return {id(x) for _, part in walk(holder) if isinstance(part, HasOptionalState) for x in part._optional_state()}


def match(
    module: object, state: Mapping[str, AnyTensor], optional: Collection[int] = (), strict: bool = True
) -> tuple[list[Update], LoadReport]:
    """Each parameter and buffer with its new value, converted and ready. Nothing has changed yet."""
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict: expected a dict of tensors by name, got {type(state).__name__}")
    targets = {name: x for name, x in all_names(module) if is_mutable(x)}
    names_of: dict[int, list[str]] = {}
    for name, x in targets.items():
        names_of.setdefault(id(x), []).append(name)

    report = LoadReport([], [name for name in state if name not in targets])
    problems = [f"extra: {name}" for name in report.unexpected_keys] if _checks.flag("load", "strict", strict) else []
    updates: list[Update] = []
    for names in names_of.values():
        target = targets[names[0]]
        given = {name: _checks.tensor(f"load_state_dict: {name}", state[name]) for name in names if name in state}
        if not given and id(target) in optional:
            continue
        if misfits := _misfits(names[0], target, given):
            report.missing_keys.append(next(iter(given), names[0]))
            report.unexpected_keys.extend(given)
            problems += misfits if strict else []
        elif other_kinds := {name: x.dtype for name, x in given.items() if x.dtype.kind != target.dtype.kind}:
            problems += [
                f"wrong dtype: {n} is {its}, and the model has {target.dtype}" for n, its in other_kinds.items()
            ]
        else:
            updates.append((target, _new_value(target, given, problems)))
    if problems:
        raise ShapeError("the tensors do not fit the model, so nothing was loaded:\n  " + "\n  ".join(problems))
    if report.missing_keys and report.unexpected_keys and not updates:
        warnings.warn(
            f"nothing was loaded: the model has names such as {report.missing_keys[0]}, and was given such as"
            f" {report.unexpected_keys[0]}",
            stacklevel=3,
        )
    return updates, report


def _misfits(name: str, target: AnyTensor, given: Mapping[str, AnyTensor]) -> list[str]:
    """What `strict=False` skips."""
    shape = _rules.show(target.shape)
    if not given:
        return [f"missing: {name} {shape}"]
    wrong = {name: _rules.show(x.shape) for name, x in given.items() if x.shape != target.shape}
    return [f"wrong shape: {name} is {its}, and the model has {shape}" for name, its in wrong.items()]


def _new_value(target: AnyTensor, given: Mapping[str, AnyTensor], problems: list[str]) -> AnyTensor:
    """For a deferred target, it is in memory that the target can take over."""
    values = []
    for name, x in given.items():
        is_new = isinstance(x._data, Deferred)
        source = new_tensor(copied(x._data, x._device), x._device) if is_new else x.detach()
        converted = source.astype(target.dtype)
        if _overflows(source, converted):
            problems.append(
                f"out of range: {name} is {x.dtype}, with values that the model's {target.dtype} cannot hold"
            )
        value = converted.to(target.device)
        if isinstance(target._data, Deferred) and not (is_new and buffer_of("load", value._data).packed):
            value = new_tensor(copied(value._data, value._device), value._device)
        values.append(value)
    first, *others = values
    if any(((first != other) & (first == first)).any() for other in others):
        problems.append(f"tied in the model, but given different values: {', '.join(given)}")
    return first


def _overflows(value: AnyTensor, converted: AnyTensor) -> bool:
    """Whether a conversion made a finite value infinite, or wrapped an integer around."""
    if converted is value or not value.size or context.capture is not None:  # a capture has no values to look at
        return False
    if value.dtype.kind == "int":
        return value.dtype.itemsize > converted.dtype.itemsize and bool((converted.astype(value.dtype) != value).any())
    if largest_finite(value.dtype) < largest_finite(converted.dtype):
        return False
    if isfinite(converted.min().item()) and isfinite(converted.max().item()):  # which takes no memory
        return False
    return bool(((converted.abs() == inf) & (value.abs() != inf)).any())


def apply(updates: list[Update]) -> None:
    with uninterrupted():
        for target, value in updates:
            if isinstance(target._data, Deferred):
                replace(target, value._data)
            else:
                target.assign(value)
