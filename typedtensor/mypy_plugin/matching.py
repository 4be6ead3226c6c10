"""Matches what is given against what is declared: the arguments of any annotated callable, or a returned value."""

from collections.abc import Sequence
from typing import Any

from mypy.expandtype import expand_type
from mypy.types import (
    Type,
    TypeVarId,
    TypeVarLikeType,
    TypeVarTupleType,
    TypeVarType,
)

from typedtensor import _rules
from typedtensor._rules import dims, show
from typedtensor._rules.dims import UNKNOWN
from typedtensor.mypy_plugin import ranks
from typedtensor.mypy_plugin.calls import Call
from typedtensor.mypy_plugin.encoding import (
    ANY_DIMS,
    Rest,
    Shape,
    dim_type,
    read_dim,
    read_shape,
    shape_type,
    simplified,
)
from typedtensor.mypy_plugin.names import anything, members, transform
from typedtensor.mypy_plugin.pairs import Pair, Pairing
from typedtensor.mypy_plugin.signatures import role_of, unsolved
from typedtensor.mypy_plugin.site import DEVICE, DTYPE, SHAPE, TAPE
from typedtensor.mypy_plugin.strict import check_trusted
from typedtensor.mypy_plugin.tensors import (
    SLOTS,
    Slot,
    clearest,
    devices_differ,
    dtypes_differ,
    is_any,
    is_omitted,
    is_tape,
    kind_of,
    merge_tapes,
    name_of,
    untainted,
)


class Matcher(Pairing):
    """Solves `variables` from pairs of declared and given types, then checks each pair.

    What a signature omits is solved too, as if it were one more variable for each slot.
    """

    def __init__(self, call: Call, variables: Sequence[TypeVarLikeType] = ()) -> None:
        super().__init__(call, variables)
        self.solution: dict[TypeVarId, Type] = {}
        self.omitted: dict[Slot, list[Type]] = {slot: [] for slot in SLOTS}
        self._fixed_by: dict[TypeVarId, Pair] = {}

    # Solving

    def _is_open(self, variable: object) -> bool:
        return isinstance(variable, TypeVarLikeType) and variable.id in self.variables

    def _bind_dim(self, wanted: Any, found: Any) -> None:
        """Solve `wanted = found` if it is linear in the one variable that is still unknown."""
        unknown = [each for each in dims.symbols_in(wanted) if self._is_open(each.origin)]
        known = {
            each: read_dim(self.solution[each.origin.id])
            for each in unknown
            if isinstance(each.origin, TypeVarType) and each.origin.id in self.solution
        }
        unknown = [each for each in unknown if each not in known]
        if len(unknown) != 1 or found is UNKNOWN or not isinstance(variable := unknown[0].origin, TypeVarType):
            return
        probe = dims.symbol("probe")
        line = dims.substitute(wanted, {**known, unknown[0]: probe})
        offset = dims.substitute(wanted, {**known, unknown[0]: 0})
        slope = dims.ratio(line - offset, probe)
        if slope is not UNKNOWN and not dims.symbols_in(probe) & dims.symbols_in(slope):
            value = dims.divide(found - offset, slope)
            if value is not None and value is not UNKNOWN and not dims.below(value, 0):
                self.solution[variable.id] = dim_type(value)

    def _bind_rest(self, rest: Rest, found: Shape) -> None:
        variable = rest.origin
        if variable is None or not self._is_open(variable):
            return
        if variable.id in self.solution:
            held = read_shape(self.solution[variable.id])
            says_more = (ANY_DIMS in held or UNKNOWN in held) and ANY_DIMS not in found
            if not says_more or ranks.clash(held, found):
                return
        whole = shape_type(found)
        is_bare = isinstance(variable, TypeVarTupleType) and isinstance(whole, TypeVarType)
        self.solution[variable.id] = unsolved(variable) if is_bare else whole

    def _bind_slot(self, slot: Slot, declared: Type, found: Type) -> None:
        if is_omitted(declared, slot):
            self.omitted[slot].append(found)
        elif isinstance(declared, TypeVarType) and self._is_open(declared):
            given = [self.solution.get(declared.id, found), found]
            self.solution[declared.id] = untainted(merge_tapes(given)) if slot == "tape" else clearest(given)

    def solve(self) -> None:
        equations: list[tuple[Any, Any]] = []
        for pair in self.pairs:
            if pair.role == "dim":
                equations.append((read_dim(pair.declared), pair.found))
            elif pair.role == "shape":
                declared = read_shape(pair.declared)
                for wanted, found in zip(declared, ranks.align(declared, pair.found) or (), strict=False):
                    if isinstance(wanted, Rest):
                        self._bind_rest(wanted, found)
                        if wanted.origin is not None:
                            self._fixed_by.setdefault(wanted.origin.id, pair)
                    else:
                        equations.append((wanted, found))
            else:
                self._bind_slot(next(slot for slot in SLOTS if slot == pair.role), pair.declared, pair.found)
        # Bare variables first, then whatever those make solvable.
        equations.sort(key=lambda equation: not repr(equation[0]).isidentifier())
        for wanted, found in equations * 2:
            self._bind_dim(wanted, found)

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
        for pair in self.pairs:
            if pair.role == "shape":
                self._check_shape(pair)
            elif pair.role == "dim":
                wanted = read_dim(self.filled(pair.declared))
                if dims.differ(wanted, pair.found):
                    self.call.complain(SHAPE, f"{pair.label}: expected the size {wanted}, got {pair.found}")
            elif pair.role == "tape":
                self._check_tape(pair)
            else:
                self._check_placement("dtype" if pair.role == "dtype" else "device", pair)

    def _check_shape(self, pair: Pair) -> None:
        wanted = read_shape(self.filled(pair.declared))
        spelled = read_shape(expand_type(pair.declared, self.solution))
        reason = ranks.clash(wanted, pair.found)
        if reason is None and (aligned := ranks.align(spelled, pair.found)) is None and ANY_DIMS not in spelled:
            reason = "the numbers of dims differ"
        elif reason is None and ANY_DIMS not in spelled:
            reason = _indivisible(spelled, wanted, aligned or [])
        if reason is not None:
            # Dims that this argument alone has fixed are no part of the mistake.
            solved = {key: value for key, value in self.solution.items() if self._fixed_by.get(key) is not pair}
            shown = [
                ANY_DIMS if isinstance(size, Rest) and self._is_open(size.origin) else size
                for size in read_shape(expand_type(pair.declared, solved))
            ]
            message = f"{pair.label}: expected shape {show(shown)}, got {show(pair.found)}: {reason}"
            self.call.complain(SHAPE, message)
        else:
            check_trusted(
                self.call, pair.label, spelled if ANY_DIMS not in spelled else read_shape(pair.declared), pair.found
            )

    def _check_placement(self, slot: Slot, pair: Pair) -> None:
        given = self.omitted[slot] if is_omitted(pair.declared, slot) else []
        wanted = clearest(given) if given else self.filled(pair.declared)
        names = name_of(wanted), name_of(pair.found)
        if slot == "device" and devices_differ(wanted, pair.found):
            self.call.complain(DEVICE, _rules.device_mismatch(pair.label, *names))
        elif slot == "dtype" and is_omitted(pair.declared, slot) and kind_of(pair.found) in ("int", "bool"):
            message = (
                f"{pair.label}: an omitted dtype is a float, not {names[1]}. "
                f"Spell it, as in Tensor[Shape[B], tt.{names[1]}], or use .astype(tt.float32)."
            )
            self.call.complain(DTYPE, message)
        elif slot == "dtype" and kind_of(wanted) == "bool" and dtypes_differ(wanted, pair.found):
            self.call.complain(DTYPE, _rules.wrong_dtype(pair.label, names[1], "bool"))
        elif slot == "dtype" and all(dtypes_differ(each, pair.found) for each in members(wanted)):
            self.call.complain(DTYPE, _rules.dtype_mismatch(pair.label, *names))

    def _check_tape(self, pair: Pair) -> None:
        declared, found = pair.declared, pair.found
        if (
            is_any(declared)
            or is_any(found)
            or self._is_open(declared)
            or "Tape" in (name_of(declared), name_of(found))
        ):
            return
        if name_of(found) not in map(name_of, members(declared)):
            remedy = (
                "Call .trace() on the input."
                if is_tape(declared, "Traced")
                else "Did you mean .detach()?"
                if is_tape(declared, "NoTape")
                else ""
            )
            message = f"{pair.label}: expected the tape {name_of(declared)}, got {name_of(found)}. {remedy}"
            self.call.complain(TAPE, message.strip())


def _indivisible(spelled: Shape, wanted: Shape, found: Sequence[Any]) -> str | None:
    """Why no whole number solves a dim such as `2*D`, if none does."""
    for declared, solved, size in zip(spelled, wanted, found, strict=False):
        if solved is UNKNOWN and type(size) is int and len(terms := dims.terms_of(declared)) == 1:
            ((monomial, factor),) = terms.items()
            if all(isinstance(atom, dims.Symbol) and power > 0 for atom, power in monomial) and size % factor:
                return f"{size} is not a multiple of {factor}"
    return None
