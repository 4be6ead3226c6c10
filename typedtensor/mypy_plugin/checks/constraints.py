"""Walks a declared type and a given one side by side, and notes the dims, shapes and slots that stand opposite."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mypy import nodes
from mypy.maptype import map_instance_to_supertype
from mypy.types import Instance, TupleType, Type, TypeVarLikeType, TypeVarType, UnionType, UnpackType, get_proper_type

from typedtensor._rules.dims import UNKNOWN
from typedtensor.mypy_plugin.checks.calls import Call
from typedtensor.mypy_plugin.encoding import ranks
from typedtensor.mypy_plugin.encoding.names import DIM, TENSOR, anything, is_a, members
from typedtensor.mypy_plugin.encoding.shapes import read_dim, read_shape
from typedtensor.mypy_plugin.encoding.signatures import role_of
from typedtensor.mypy_plugin.encoding.tensors import SLOTS, TensorType, is_any, read_tensor, unknown_tensor
from typedtensor.mypy_plugin.reading.operands import class_given, dtype_given
from typedtensor.mypy_plugin.reading.values import is_int, item_type


@dataclass(frozen=True)
class Constraint:
    """One thing to match. `role` is "dim", "shape" or a slot, and `found` is a dim, a shape or a type to suit."""

    role: str
    label: str
    declared: Type
    found: Any


def _may_hold_dims(typ: Type) -> bool:
    """Whether a member of a union is worth walking, other than as a tensor."""
    return isinstance(typ, (Instance, TupleType, TypeVarType)) and not read_tensor(typ)


class Collector:
    def __init__(self, call: Call, variables: Sequence[TypeVarLikeType]) -> None:
        self.call = call
        self.variables = {variable.id: variable for variable in variables}
        self.constraints: list[Constraint] = []
        self.tensors: list[TensorType] = []
        self._label = call.label

    def add(self, label: str, declared: Type, given: Type, expr: nodes.Expression | None) -> None:
        self._label = label
        self._walk(declared, given, expr)

    def _note(self, role: str, declared: Type, found: Any) -> None:
        self.constraints.append(Constraint(role, self._label, get_proper_type(declared), found))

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
            self._walk_alternatives(declared, members(given))
        elif isinstance(declared, TupleType):
            self._walk_tuple(declared, given, expr)
        elif isinstance(declared, Instance):
            self._walk_instance(declared, given, expr)

    def _walk_alternatives(self, declared: Type, options: list[Type]) -> None:
        """Note what the members of a union share. A cache that has grown in a loop is such a union."""
        found = []
        for option in options:
            alone = Collector(self.call, list(self.variables.values()))
            alone.add(self._label, declared, option, None)
            found += [alone.constraints] if alone.constraints else []
        if len({tuple(constraint.role for constraint in constraints) for constraints in found}) != 1:
            return
        for column in zip(*found, strict=True):
            first, values = column[0], [constraint.found for constraint in column]
            if first.role == "shape":
                self._note(first.role, first.declared, ranks.common(values))
            elif all(value == first.found for value in values):
                self._note(first.role, first.declared, first.found)
            else:
                self._note(first.role, first.declared, UNKNOWN if first.role == "dim" else anything())

    def _walk_union(self, declared: UnionType, given: Type, expr: nodes.Expression | None) -> None:
        tensors = [each for each in members(declared) if is_a(each, TENSOR)]
        merged = read_tensor(UnionType(tensors)) if tensors else None
        if merged is not None and not is_any(given):
            self._walk_tensor(merged.write(), given)
        others = [each for each in members(declared) if _may_hold_dims(each)]
        rest = [each for each in members(given) if _may_hold_dims(each) or is_int(each)]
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
