"""Matches what is given against what is declared: the arguments of any annotated callable, or a returned value."""

from collections.abc import Sequence
from typing import Any

from mypy.expandtype import expand_type
from mypy.types import Type, TypeVarId, TypeVarLikeType, TypeVarTupleType, TypeVarType

from typedtensor import _rules
from typedtensor._rules import dims, mismatches
from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import ANY_DIMS, Rest, Shape, Solver
from typedtensor.mypy_plugin.checks.calls import Call
from typedtensor.mypy_plugin.checks.constraints import Collector, Constraint
from typedtensor.mypy_plugin.checks.strict import check_trusted
from typedtensor.mypy_plugin.encoding.names import anything, members, transform
from typedtensor.mypy_plugin.encoding.shapes import dim_type, read_dim, read_shape, shape_type, simplified
from typedtensor.mypy_plugin.encoding.signatures import role_of, unsolved
from typedtensor.mypy_plugin.encoding.tensors import (
    SLOTS,
    Slot,
    clearest,
    devices_differ,
    dtypes_differ,
    is_any,
    is_omitted,
    kind_of,
    merge_tapes,
    name_of,
    untainted,
)
from typedtensor.mypy_plugin.reading.site import DEVICE, DTYPE, SHAPE, TAPE


class Matcher(Collector):
    """Solves `variables` from the constraints, then checks each.

    What a signature omits is solved too, as if it were one more variable for each slot.
    """

    def __init__(self, call: Call, variables: Sequence[TypeVarLikeType] = ()) -> None:
        super().__init__(call, variables)
        self.solution: dict[TypeVarId, Type] = {}
        self.omitted: dict[Slot, list[Type]] = {slot: [] for slot in SLOTS}
        self._solver = Solver(lambda each: self._is_open(each.origin))

    # Solving

    def _is_open(self, variable: object) -> bool:
        return isinstance(variable, TypeVarLikeType) and variable.id in self.variables

    def _bind_slot(self, slot: Slot, declared: Type, found: Type) -> None:
        if is_omitted(declared, slot):
            self.omitted[slot].append(found)
        elif isinstance(declared, TypeVarType) and self._is_open(declared):
            given = [self.solution.get(declared.id, found), found]
            self.solution[declared.id] = untainted(merge_tapes(given)) if slot == "tape" else clearest(given)

    def solve(self) -> None:
        for each in self.constraints:
            if each.role in SLOTS:
                self._bind_slot(each.role, each.declared, each.found)
        self._solver.solve([_shapes(each) for each in self.constraints if each.role not in SLOTS])
        for key, value in self._solver.known.items():
            solved = shape_type(value) if isinstance(key, Rest) else dim_type(value)
            is_bare = isinstance(key.origin, TypeVarTupleType) and isinstance(solved, TypeVarType)
            self.solution[key.origin.id] = unsolved(key.origin) if is_bare else solved

    def sizes(self) -> dict[str, Any]:
        solved = [variable for variable in self.variables.values() if role_of(variable) == "dim"]
        return {each.name: read_dim(self.solution[each.id]) if each.id in self.solution else UNKNOWN for each in solved}

    def filled(self, typ: Type) -> Type:
        """`typ` with the variables' values put in."""
        values = {key: self.solution.get(key, unsolved(variable)) for key, variable in self.variables.items()}
        return simplified(expand_type(typ, values))

    def inherited(self, typ: Type, tape: Type) -> Type:
        """`typ` with what it omits taken from the arguments."""

        def change(part: Type) -> Type | None:
            for slot in SLOTS:
                if is_omitted(part, slot):
                    return tape if slot == "tape" else clearest(self.omitted[slot] or [anything()])
            return None

        return transform(typ, change)

    # Checking

    def check(self) -> None:
        for constraint in self.constraints:
            if constraint.role == "shape":
                self._check_shape(constraint)
            elif constraint.role == "dim":
                wanted = read_dim(self.filled(constraint.declared))
                if dims.differ(wanted, constraint.found):
                    self.call.complain(SHAPE, mismatches.wrong_size(constraint.label, wanted, constraint.found))
            elif constraint.role == "tape":
                self._check_tape(constraint)
            else:
                self._check_placement("dtype" if constraint.role == "dtype" else "device", constraint)

    def _check_shape(self, constraint: Constraint) -> None:
        declared, found = _shapes(constraint)
        spelled = self._solver.filled(declared)
        if reason := self._solver.mismatch(declared, found):
            # Leading dims that this argument alone has fixed are no part of the mistake.
            shapes = [_shapes(each)[0] for each in self.constraints[: self.constraints.index(constraint)]]
            earlier = {size for shape in shapes for size in shape}
            free = [each for each in declared if isinstance(each, Rest) and self._is_open(each.origin)]
            shown = self._solver.filled(tuple(ANY_DIMS if each in set(free) - earlier else each for each in declared))
            self.call.complain(SHAPE, mismatches.wrong_shape(constraint.label, shown, found, reason))
        else:
            check_trusted(self.call, constraint.label, declared if ANY_DIMS in spelled else spelled, found)

    def _check_placement(self, slot: Slot, constraint: Constraint) -> None:
        given = self.omitted[slot] if is_omitted(constraint.declared, slot) else []
        wanted = clearest(given) if given else self.filled(constraint.declared)
        names = name_of(wanted), name_of(constraint.found)
        if slot == "device" and devices_differ(wanted, constraint.found):
            self.call.complain(DEVICE, _rules.device_mismatch(constraint.label, *names))
        elif slot == "dtype" and is_omitted(constraint.declared, slot) and kind_of(constraint.found) in ("int", "bool"):
            self.call.complain(DTYPE, mismatches.omitted_dtype(constraint.label, names[1]))
        elif slot == "dtype" and kind_of(wanted) == "bool" and dtypes_differ(wanted, constraint.found):
            self.call.complain(DTYPE, _rules.wrong_dtype(constraint.label, names[1], "bool"))
        elif slot == "dtype" and all(dtypes_differ(each, constraint.found) for each in members(wanted)):
            self.call.complain(DTYPE, _rules.dtype_mismatch(constraint.label, *names))

    def _check_tape(self, constraint: Constraint) -> None:
        declared, found = constraint.declared, constraint.found
        if (
            is_any(declared)
            or is_any(found)
            or self._is_open(declared)
            or "Tape" in (name_of(declared), name_of(found))
        ):
            return
        if name_of(found) not in map(name_of, members(declared)):
            self.call.complain(TAPE, mismatches.wrong_tape(constraint.label, name_of(declared), name_of(found)))


def _shapes(constraint: Constraint) -> tuple[Shape, Shape]:
    """The declared shape and the found one. A dim counts as a shape of one."""
    if constraint.role == "dim":
        return (read_dim(constraint.declared),), (constraint.found,)
    return (read_shape(constraint.declared), constraint.found) if constraint.role == "shape" else ((), ())
