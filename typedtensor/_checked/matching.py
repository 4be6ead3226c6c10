"""Matches the values of one call against their annotations."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeVar, get_args, get_origin

from typedtensor import _rules
from typedtensor._checked import hints, instances
from typedtensor._checked.sizes import new_solver, read_dim, read_shape, symbol_of
from typedtensor._devices import Device
from typedtensor._dtypes import DType, bool_
from typedtensor._errors import DeviceError, DTypeError, ShapeError, TapeError
from typedtensor._ops import _checks
from typedtensor._rules import dims, mismatches, shape_strings
from typedtensor._rules.solver import ANY_DIMS, Rest, align
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Dim, Omitted, Shaped, Tape, Traced


def _is_size(hint: object) -> bool:
    return get_origin(hint) is Dim or hints.is_variable_for(hint, int) or hints.is_named_size(hint)


def _is_ours(hint: Any, seen: tuple[object, ...] = ()) -> bool:
    """Whether there is a tensor or a dim anywhere in the hint."""
    if hint in seen:
        return False
    expanded = hints.expand(hint)
    if expanded is Tensor or isinstance(expanded, Shaped) or get_origin(expanded) is Tensor or _is_size(expanded):
        return True
    return any(_is_ours(part, (*seen, hint)) for part in get_args(expanded))


def _is_of_kind(hint: Any, value: object) -> bool:
    """Whether the value could be this member of a union, going by its class alone."""
    kind = Integral if _is_size(hint) else Tensor if isinstance(hint, Shaped) else get_origin(hint) or hint
    if kind is float:
        return isinstance(value, int | float)
    try:
        return isinstance(value, kind)
    except TypeError:  # Any, a literal, a protocol
        return not isinstance(value, Tensor) or kind is Any or isinstance(kind, TypeVar)


def _allowed(hint: Any) -> tuple[type, ...]:
    """The classes that a dtype, a device or a tape may be. With none, it may be any."""
    if isinstance(hint, TypeVar):
        return tuple(each for limit in hint.__constraints__ or [hint.__bound__] for each in _allowed(limit))
    options = hints.options(hint)
    return options if all(isinstance(each, type) and each not in (Any, Omitted) for each in options) else ()


def _names(classes: tuple[type, ...]) -> str:
    return " | ".join(each.__name__ for each in classes)


class Matcher:
    """Holds what a call's variables stand for. Whatever a signature omits counts as one more variable."""

    def __init__(self) -> None:
        self.sizes = new_solver()
        self._dtypes: dict[object, type[DType]] = {}
        self._devices: dict[object, Device] = {}
        self._traced: set[object] = set()  # the tape variables that a traced argument has
        self._is_result = False
        self._checks_omitted = True
        # Shapes wait until all are there, since a later one may give the variable of an earlier one's `2*D`.
        self._waiting: list[tuple[str, bool, tuple[Any, ...], tuple[int, ...]]] = []

    def name_sizes(self, values: Mapping[str, object]) -> None:
        """In a short signature, the name of one of these that is an int means that size."""
        self.sizes.known |= {dims.Symbol(name): size for name, size in instances.ints_in(values).items()}

    def enter_method(self, receiver: object, owner: type) -> None:
        """The class's variables are the object's, and in a module so are an omitted dtype and device."""
        self.sizes.known |= {symbol_of(each): size for each, size in instances.sizes_of(receiver, owner).items()}
        if instances.is_plain_module(owner):
            self._checks_omitted = False
        elif (held := instances.first_float(receiver)) is not None:
            for variable in (Omitted, *getattr(owner, "__parameters__", ())):
                self._dtypes[variable], self._devices[variable] = held.dtype, held.device

    def add(self, label: str, hint: Any, value: Any) -> None:
        options = hints.options(hint)
        hint, origin, arguments = options[0], get_origin(options[0]), get_args(options[0])
        if len(options) > 1:
            self._add_union(label, options, value)
        elif isinstance(hint, Shaped):
            self._add_shaped(label, hint, value)
        elif hint is Tensor:
            self._add_tensor(label, (Any, Any, Any, Any), value)
        elif origin is Tensor:
            self._add_tensor(label, arguments, value)
        elif _is_size(hint):
            self._add_size(label, hint, value)
        elif hints.is_variable_for(hint, Device) and isinstance(value, Device):
            self._add_device(label, hint, value)
        elif origin is type and hints.is_variable_for(arguments[0], DType):
            self._add_dtype(label, arguments[0], _checks.dtype_or(label, value, value))
        elif isinstance(origin, type) and _is_ours(hint):
            self._add_holder(label, origin, arguments, value)

    def add_result(self, label: str, hint: Any, value: object) -> None:
        self._is_result = True
        self.add(label, hint, value)
        self.check_shapes()

    def check_shapes(self) -> None:
        waiting, self._waiting = self._waiting, []
        self.sizes.solve([(declared, found) for _, _, declared, found in waiting])
        for label, is_size, declared, found in waiting:
            if reason := self._other_rest(declared, found) or self.sizes.mismatch(declared, found):
                wanted = self.sizes.filled(tuple(ANY_DIMS if isinstance(each, Rest) else each for each in declared))
                if is_size:
                    raise ShapeError(mismatches.wrong_size(label, wanted[0], found[0]))
                raise ShapeError(mismatches.wrong_shape(label, wanted, found, reason))

    def _other_rest(self, declared: tuple[Any, ...], found: tuple[int, ...]) -> str | None:
        """A message shows `*Bs` as dots, so it must say what they stood for."""
        for wanted, sizes in zip(declared, align(declared, found) or (), strict=False):
            if isinstance(wanted, Rest) and self.sizes.known.get(wanted, sizes) != sizes:
                return f"{_rules.show(sizes)} is not {_rules.show(self.sizes.known[wanted])}"
        return None

    def _add_union(self, label: str, options: tuple[Any, ...], value: object) -> None:
        fitting = [each for each in options if _is_of_kind(each, value)] or [each for each in options if _is_ours(each)]
        for option in fitting[:-1]:
            trial = copy.copy(self)
            trial.sizes = new_solver(self.sizes.known)
            trial._dtypes, trial._devices = dict(self._dtypes), dict(self._devices)
            trial._traced, trial._waiting = set(self._traced), list(self._waiting)
            try:
                trial.add(label, option, value)
                trial.check_shapes()
            except (ShapeError, TypeError, DeviceError, TapeError):
                continue
            return self.add(label, option, value)
        return self.add(label, fitting[-1], value) if fitting else None

    def _add_size(self, label: str, hint: Any, value: object) -> None:
        if not isinstance(value, Integral):
            raise TypeError(f"{label}: expected an int, got {type(value).__name__}")
        self._waiting.append((label, True, (read_dim(hint),), (int(value),)))

    def _add_holder(self, label: str, origin: type, arguments: tuple[Any, ...], value: Any) -> None:
        """A container of tensors or dims, or an object of a class with dim variables, such as a layer."""
        if not _is_of_kind(origin, value):
            raise TypeError(f"{label}: expected a {origin.__name__}, got {type(value).__name__}")
        if origin is tuple:
            self._add_tuple(label, arguments, value)
        elif variables := getattr(origin, "__parameters__", ()):
            shares = hints.arguments_by_variable(variables, arguments)
            for variable, size in instances.sizes_of(value, origin).items():
                self._add_size(label, shares[variable][0], size)
        elif isinstance(value, Mapping) and len(arguments) == 2:
            for key, item in value.items():
                self.add(f"{label}, item {key!r}", arguments[1], item)
        elif issubclass(origin, Iterable) and isinstance(value, Collection):  # an iterator would be used up
            for index, item in enumerate(value):
                self.add(f"{label}, item {index}", arguments[0], item)

    def _add_tuple(self, label: str, arguments: tuple[Any, ...], value: tuple[Any, ...]) -> None:
        if any(hints.unpacked(each) for each in arguments):
            return
        if arguments[-1] is ...:
            arguments = arguments[:1] * len(value)
        if len(value) != len(arguments):
            raise TypeError(f"{label}: expected a tuple of {len(arguments)}, got one of {len(value)}")
        for index, (hint, item) in enumerate(zip(arguments, value, strict=True)):
            self.add(f"{label}, item {index}", hint, item)

    def _add_tensor(self, label: str, arguments: tuple[Any, ...], value: object) -> None:
        x = _checks.tensor(label, value)
        shape, dtype, device, tape = map(hints.expand, arguments)
        self._waiting.append((label, False, read_shape(shape), x.shape))
        self._add_dtype(label, dtype, x.dtype)
        self._add_device(label, device, x.device)
        self._add_tape(label, tape, x)

    def _add_shaped(self, label: str, hint: Shaped, value: object) -> None:
        x = _checks.tensor(label, value)
        declared = shape_strings.parse(hint.shape, dims.symbol, lambda name: Rest(name, origin=name))
        self._waiting.append((label, False, declared, x.shape))
        if x.dtype.kind != (kind := shape_strings.KINDS[hint.annotation]):
            raise DTypeError(_rules.wrong_kind(label, kind, x.dtype))

    def _is_variable(self, hint: object) -> bool:
        return isinstance(hint, TypeVar) or (hint is Omitted and self._checks_omitted)

    def _add_dtype(self, label: str, hint: Any, dtype: type[DType]) -> None:
        if hint is Omitted and self._checks_omitted and dtype.kind != "float":
            raise DTypeError(mismatches.omitted_dtype(label, dtype))
        if (allowed := _allowed(hint)) and not issubclass(dtype, allowed):
            if allowed == (bool_,):
                raise DTypeError(_rules.wrong_dtype(label, dtype, "bool"))
            raise DTypeError(_rules.dtype_mismatch(label, _names(allowed), dtype))
        if self._is_variable(hint) and (wanted := self._dtypes.setdefault(hint, dtype)) is not dtype:
            raise DTypeError(_rules.dtype_mismatch(label, wanted, dtype))

    def _add_device(self, label: str, hint: Any, device: Device) -> None:
        if (allowed := _allowed(hint)) and not isinstance(device, allowed):
            raise DeviceError(_rules.device_mismatch(label, _names(allowed), type(device).__name__))
        if self._is_variable(hint) and (wanted := self._devices.setdefault(hint, device)) is not device:
            names = (wanted, device) if type(wanted) is type(device) else (type(wanted).__name__, type(device).__name__)
            raise DeviceError(_rules.device_mismatch(label, *names))

    def _add_tape(self, label: str, hint: Any, x: AnyTensor) -> None:
        if (allowed := _allowed(hint)) and not issubclass(x.tape, allowed):
            raise TapeError(mismatches.wrong_tape(label, _names(allowed), x.tape.__name__))
        if not self._is_result:
            self._traced |= {hint, Omitted} if x.tape is Traced else set()
        elif x.tape is Traced and hint is Omitted and Omitted not in self._traced:
            raise TapeError(mismatches.omitted_tape(label))
        elif hints.is_variable_for(hint, Tape) and (x.tape is Traced) != (hint in self._traced):
            wanted = "Traced" if hint in self._traced else "NoTape"
            raise TapeError(f"{label}: expected the tape {wanted}, got {x.tape.__name__}.")
