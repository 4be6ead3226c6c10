"""Matches what is given against what is declared: the arguments of any annotated callable, or a returned value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mypy import nodes
from mypy.expandtype import expand_type
from mypy.maptype import map_instance_to_supertype
from mypy.types import (
    Instance,
    TupleType,
    Type,
    TypeVarId,
    TypeVarLikeType,
    TypeVarTupleType,
    TypeVarType,
    UnionType,
    UnpackType,
    get_proper_type,
)

from typedtensor import _shapes
from typedtensor._shapes import dims, show
from typedtensor._shapes.dims import UNKNOWN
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
from typedtensor.mypy_plugin.names import DIM, TENSOR, anything, is_a, members, transform
from typedtensor.mypy_plugin.operands import class_given, dtype_given
from typedtensor.mypy_plugin.signatures import role_of, unsolved
from typedtensor.mypy_plugin.site import DEVICE, DTYPE, SHAPE, TAPE
from typedtensor.mypy_plugin.strict import check_trusted
from typedtensor.mypy_plugin.tensors import (
    SLOTS,
    Slot,
    TensorType,
    clearest,
    devices_differ,
    dtypes_differ,
    is_any,
    is_omitted,
    is_tape,
    kind_of,
    merge_tapes,
    name_of,
    read_tensor,
    unknown_tensor,
    untainted,
)
from typedtensor.mypy_plugin.values import is_int, item_type


@dataclass(frozen=True)
class Pair:
    """One thing to match. `role` is "dim", "shape" or a slot, and `found` is a dim, a shape or a type to suit."""

    role: str
    label: str
    declared: Type
    found: Any
    where: nodes.Context | None = None


class Matcher:
    """Solves `variables` from pairs of declared and given types, then checks each pair.

    What a signature omits is solved too, as if it were one more variable for each slot.
    """

    def __init__(self, call: Call, variables: Sequence[TypeVarLikeType] = ()) -> None:
        self.call = call
        self.variables = {variable.id: variable for variable in variables}
        self.solution: dict[TypeVarId, Type] = {}
        self.pairs: list[Pair] = []
        self.omitted: dict[Slot, list[Type]] = {slot: [] for slot in SLOTS}
        self.tensors: list[TensorType] = []
        self._fixed_by: dict[TypeVarId, Pair] = {}
        self._label = call.label
        self._where: nodes.Context | None = None

    def add(
        self, label: str, declared: Type, given: Type, expr: nodes.Expression | None, where: nodes.Context | None = None
    ) -> None:
        self._label, self._where = label, where
        self._walk(declared, given, expr)

    def _note(self, role: str, declared: Type, found: Any) -> None:
        self.pairs.append(Pair(role, self._label, get_proper_type(declared), found, self._where))

    def _walk(self, declared: Type, given: Type, expr: nodes.Expression | None = None) -> None:
        declared, given = get_proper_type(declared), get_proper_type(given)
        role = role_of(declared) if isinstance(declared, TypeVarType) and declared.id in self.variables else None
        if isinstance(declared, UnionType):
            self._walk_union(declared, given, expr)
        elif is_a(declared, TENSOR):
            self._walk_tensor(declared, given)
        elif is_a(declared, DIM) or role == "dim":
            self._note("dim", declared, self.call.values.size(expr, given))
        elif role == "device":
            self._note("device", declared, given)
        elif (item := class_given(declared)) and isinstance(item, TypeVarType) and role_of(item) == "dtype":
            self._note("dtype", item, dtype_given(given, expr))
        elif len(members(given)) > 1:
            for member in members(given):
                self._walk(declared, member)
        elif isinstance(declared, TupleType):
            self._walk_tuple(declared, given, expr)
        elif isinstance(declared, Instance):
            self._walk_instance(declared, given, expr)

    def _walk_union(self, declared: UnionType, given: Type, expr: nodes.Expression | None) -> None:
        tensors = [each for each in members(declared) if is_a(each, TENSOR)]
        merged = read_tensor(UnionType(tensors)) if tensors else None
        if merged is not None and not is_any(given):
            self._walk_tensor(merged.write(), given)
        others = [
            each
            for each in members(declared)
            if each not in tensors and isinstance(each, (Instance, TupleType, TypeVarType))
        ]
        rest = [
            each
            for each in members(given)
            if (not read_tensor(each) and isinstance(each, (Instance, TupleType, TypeVarType))) or is_int(each)
        ]
        if len(others) > 1:
            others = [each for each in others if is_a(each, DIM) and is_int(given)]
        if len(others) == 1 and rest:
            self._walk(others[0], UnionType.make_union(rest), expr)

    def _walk_tensor(self, declared: Instance, given: Type) -> None:
        options = [each for each in members(given) if read_tensor(each)]
        tensor = unknown_tensor() if is_any(given) else read_tensor(UnionType(options))
        if tensor is not None and len(declared.args) == 4:
            self.tensors.append(tensor)
            self._note("shape", declared.args[0], tensor.shape)
            for slot, wanted in zip(SLOTS, declared.args[1:], strict=True):
                self._note(slot, wanted, getattr(tensor, slot))

    def _walk_tuple(self, declared: TupleType, given: Type, expr: nodes.Expression | None) -> None:
        if isinstance(given, TupleType) and len(given.items) == len(declared.items):
            spelled = isinstance(expr, nodes.TupleExpr) and len(expr.items) == len(given.items)
            for index, (wanted, item) in enumerate(zip(declared.items, given.items, strict=True)):
                if not isinstance(wanted, UnpackType) and not isinstance(item, UnpackType):
                    self._walk(
                        wanted, item, expr.items[index] if isinstance(expr, nodes.TupleExpr) and spelled else None
                    )

    def _walk_instance(self, declared: Instance, given: Type, expr: nodes.Expression | None) -> None:
        wanted = item_type(declared) if declared.type.fullname.startswith(("builtins.", "typing.")) else None
        if wanted is not None and isinstance(expr, nodes.DictExpr):
            for key, value in expr.items:
                if key is not None and len(declared.args) == 2:
                    self._walk(
                        declared.args[1], self.call.site.adopt(self.call.site.type_of(value) or anything()), value
                    )
        elif wanted is not None and isinstance(expr, (nodes.ListExpr, nodes.TupleExpr)):
            for item in expr.items:
                if not isinstance(item, nodes.StarExpr):
                    self._walk(wanted, self.call.site.adopt(self.call.site.type_of(item) or anything()), item)
        elif wanted is not None and isinstance(expr, nodes.ListComprehension):
            self._walk(wanted, self.call.site.adopt(self.call.site.type_of(expr.generator.left_expr) or anything()))
        elif wanted is not None and isinstance(given, TupleType):
            for member in given.items:
                self._walk(wanted, member)
        elif is_a(given, declared.type.fullname) and not declared.type.has_type_var_tuple_type:
            found = map_instance_to_supertype(given, declared.type).args
            for variable, parameter, argument in zip(declared.type.defn.type_vars, declared.args, found, strict=False):
                role = role_of(variable)
                if role == "dim":
                    self._note(role, parameter, read_dim(argument))
                elif role == "shape":
                    self._note(role, parameter, read_shape(argument))
                elif role in SLOTS:
                    self._note(role, parameter, argument)
                elif role is None:
                    self._walk(parameter, argument)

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
        if rest.origin is not None and self._is_open(rest.origin):
            held = read_shape(self.solution[rest.origin.id]) if rest.origin.id in self.solution else (ANY_DIMS,)
            if rest.origin.id not in self.solution or (
                (ANY_DIMS in held or UNKNOWN in held) and ANY_DIMS not in found and not ranks.clash(held, found)
            ):
                whole = shape_type(found)
                is_bare = isinstance(rest.origin, TypeVarTupleType) and isinstance(whole, TypeVarType)
                self.solution[rest.origin.id] = unsolved(rest.origin) if is_bare else whole

    def _bind_slot(self, slot: Slot, declared: Type, found: Type) -> None:
        if is_omitted(declared, slot):
            self.omitted[slot].append(found)
        elif isinstance(declared, TypeVarType) and self._is_open(declared):
            held = [self.solution[declared.id]] if declared.id in self.solution else []
            self.solution[declared.id] = (
                untainted(merge_tapes([*held, found])) if slot == "tape" else clearest([*held, found])
            )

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
                    self.call.complain(SHAPE, f"{pair.label}: expected the size {wanted}, got {pair.found}", pair.where)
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
            self.call.complain(SHAPE, message, pair.where)
        else:
            check_trusted(
                self.call, pair.label, spelled if ANY_DIMS not in spelled else read_shape(pair.declared), pair.found
            )

    def _check_placement(self, slot: Slot, pair: Pair) -> None:
        given = self.omitted[slot] if is_omitted(pair.declared, slot) else []
        wanted = clearest(given) if given else self.filled(pair.declared)
        names = name_of(wanted), name_of(pair.found)
        if slot == "device" and devices_differ(wanted, pair.found):
            self.call.complain(DEVICE, _shapes.device_mismatch(pair.label, *names), pair.where)
        elif slot == "dtype" and is_omitted(pair.declared, slot) and kind_of(pair.found) in ("int", "bool"):
            message = (
                f"{pair.label}: an omitted dtype is a float, not {names[1]}. "
                f"Spell it, as in Tensor[Shape[B], tt.{names[1]}], or use .astype(tt.float32)."
            )
            self.call.complain(DTYPE, message, pair.where)
        elif slot == "dtype" and kind_of(wanted) == "bool" and dtypes_differ(wanted, pair.found):
            self.call.complain(DTYPE, _shapes.wrong_dtype(pair.label, names[1], "bool"), pair.where)
        elif slot == "dtype" and all(dtypes_differ(each, pair.found) for each in members(wanted)):
            self.call.complain(DTYPE, _shapes.dtype_mismatch(pair.label, *names), pair.where)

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
            self.call.complain(TAPE, message.strip(), pair.where)


def _indivisible(spelled: Shape, wanted: Shape, found: Sequence[Any]) -> str | None:
    """Why no whole number solves a dim such as `2*D`, if none does."""
    for declared, solved, size in zip(spelled, wanted, found, strict=False):
        if solved is UNKNOWN and type(size) is int and len(terms := dims.terms_of(declared)) == 1:
            ((monomial, factor),) = terms.items()
            if all(isinstance(atom, dims.Symbol) and power > 0 for atom, power in monomial) and size % factor:
                return f"{size} is not a multiple of {factor}"
    return None
