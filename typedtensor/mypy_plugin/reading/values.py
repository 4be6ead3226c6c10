"""The values of arguments, as far as they can be known: what a shape rule would be given at run time."""

import operator
from collections.abc import Callable
from typing import Any

from mypy import nodes
from mypy.maptype import map_instance_to_supertype
from mypy.nodes import Expression
from mypy.types import (
    Instance,
    LiteralType,
    NoneType,
    TupleType,
    Type,
    TypeVarTupleType,
    TypeVarType,
    UnpackType,
    get_proper_type,
)

from typedtensor._rules import dims
from typedtensor._rules.dims import UNKNOWN, Symbol, Symbolic, Undecided
from typedtensor._rules.solver import ANY_DIMS, Rest, rest_at
from typedtensor.mypy_plugin.encoding.names import INT, anything, class_named, instance, is_a, members, tuple_of
from typedtensor.mypy_plugin.encoding.shapes import count_of, dim_type, read_dim, rest_of
from typedtensor.mypy_plugin.encoding.tensors import read_tensor
from typedtensor.mypy_plugin.reading.site import Site
from typedtensor.mypy_plugin.reading.source import Binding

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
}
_MAX_DEPTH = 24  # names can be defined in terms of each other
_MAX_POWER = 64


def is_size(value: object) -> bool:
    return type(value) is int or isinstance(value, Symbolic)


def is_int(typ: Type) -> bool:
    def check(member: Type) -> bool:
        proper = members(member.upper_bound)[0] if isinstance(member, TypeVarType) else member
        return is_a(proper.fallback if isinstance(proper, LiteralType) else proper, INT)

    return all(map(check, members(typ)))


def item_type(typ: Type | None) -> Type | None:
    """What a list or any other iterable holds."""
    proper = get_proper_type(typ)
    if is_a(proper, "typing.Iterable"):
        return get_proper_type(map_instance_to_supertype(proper, class_named("typing.Iterable")).args[0])
    return None


def from_type(typ: Type | None) -> Any:
    """The value that a type pins down. An int that it does not is UNKNOWN, and anything else is Undecided."""
    proper = get_proper_type(typ)
    if isinstance(proper, Instance) and proper.last_known_value is not None:
        proper = proper.last_known_value
    if isinstance(proper, LiteralType) and not proper.is_enum_literal():
        return proper.value
    if isinstance(proper, NoneType):
        return None
    if isinstance(proper, TupleType):
        return tuple(_run_of(item) if isinstance(item, UnpackType) else from_type(item) for item in proper.items)
    if proper is not None and is_int(proper):
        return read_dim(proper)
    inner = item_type(proper)
    if inner is not None and is_int(inner):
        return (ANY_DIMS,)
    raise Undecided


def _run_of(item: UnpackType) -> Rest:
    return rest_of(item.type) if isinstance(item.type, TypeVarTupleType) else ANY_DIMS


def to_type(value: object) -> Type:
    """The type that `from_type` reads as `value`."""
    if value is None:
        return NoneType()
    if isinstance(value, (bool, str, float)):
        return LiteralType(value, instance(f"builtins.{type(value).__name__}"))
    if isinstance(value, tuple):
        return anything() if rest_at(value) is not None else tuple_of([to_type(item) for item in value])
    return instance(INT) if value is UNKNOWN else dim_type(value)


def pick(items: Any, part: Any) -> Any:
    """`items[part]`, if it is the same however many dims a Rest among the items stands for."""
    if not isinstance(items, tuple):
        raise Undecided
    gap = rest_at(items)
    bounds = [part.start, part.stop] if isinstance(part, slice) else [part, part + 1 or None]
    if gap is not None and not all(each is None or gap + 1 - len(items) <= each <= gap for each in bounds):
        raise Undecided
    picked = items[part]
    if isinstance(picked, Rest):
        raise Undecided
    return picked


class Values:
    """Reads expressions, and follows a name that is assigned only once to its value."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._depth = 0

    def of(self, expr: Expression | None, typ: Type | None = None) -> Any:
        typ = typ or self.site.type_of(expr)
        if expr is not None and self._depth < _MAX_DEPTH:
            self._depth += 1
            try:
                value = self._from_syntax(expr)
                if value is not UNKNOWN:
                    return value
            except (Undecided, ArithmeticError, IndexError, TypeError, ValueError):
                pass
            finally:
                self._depth -= 1
        return from_type(typ)

    def size(self, expr: Expression | None, typ: Type | None = None) -> Any:
        try:
            value = self.of(expr, typ)
        except Undecided:
            return UNKNOWN
        return value if is_size(value) else UNKNOWN

    def equalities(self) -> dict[Symbol, Any]:
        """The symbols that the code has made sure to be equal to something else here."""
        found: dict[Symbol, Any] = {}
        for lines, *sides in self.site.source.equalities:
            try:
                values = [self.of(each) for each in sides] if self.site.context.line in lines else [(), ()]
            except Undecided:
                continue
            for pair in zip(*(each[::-1] if isinstance(each, tuple) else (each,) for each in values), strict=False):
                sizes = [dims.substitute(each, found) for each in pair if is_size(each) and each is not UNKNOWN]
                for size, other in zip(sizes, sizes[::-1], strict=True):
                    if lone := [
                        each for each in dims.symbols_in(size) - dims.symbols_in(other) if dims.of_atom(each) == size
                    ]:
                        found = {key: dims.substitute(each, {lone[0]: other}) for key, each in found.items()} | {
                            lone[0]: other
                        }
                        break
        return found

    def binding(self, expr: Expression | None) -> Binding | None:
        """The one assignment to a variable, or to an attribute of self."""
        owner, variable = self.site.owner, None
        if isinstance(expr, nodes.NameExpr):
            variable = expr.node
        elif isinstance(expr, nodes.MemberExpr) and isinstance(expr.expr, nodes.NameExpr) and expr.expr.name == "self":
            variable = owner.names[expr.name].node if owner and expr.name in owner.names else None
        if not isinstance(variable, nodes.Var):
            return None
        found = self.site.source.only_binding(variable.name, variable)
        if found is None or found.value is None:
            return None
        is_empty = isinstance(found.value, nodes.ListExpr) and not found.value.items  # so something else will fill it
        changes = variable.name in self.site.source.mutated and is_a(get_proper_type(variable.type), "builtins.list")
        return None if is_empty or changes else found

    def definition(self, expr: Expression | None) -> Expression | None:
        """The expression that a name stands for, or `expr` itself."""
        found = self.binding(expr)
        return found.value if found and found.part is None else expr

    def items(self, exprs: list[Expression]) -> tuple[Any, ...]:
        found: list[Any] = []
        for expr in exprs:
            found += self.sequence(expr.expr) if isinstance(expr, nodes.StarExpr) else [self.of(expr)]
        return tuple(found)

    def sequence(self, expr: Expression | None, typ: Type | None = None) -> tuple[Any, ...]:
        value = self.of(expr, typ)
        if not isinstance(value, tuple):
            raise Undecided
        return value

    def length(self, expr: Expression, depth: int = 0) -> Any:
        """How many items iterating over `expr` gives."""
        typ, defined = self.site.type_of(expr), self.definition(expr)
        tensor = read_tensor(typ)
        if tensor is not None:
            return tensor.shape[0] if tensor.shape and not isinstance(tensor.shape[0], Rest) else UNKNOWN
        if isinstance(defined, (nodes.ListExpr, nodes.TupleExpr)):
            return UNKNOWN if any(isinstance(item, nodes.StarExpr) for item in defined.items) else len(defined.items)
        if isinstance(defined, nodes.ListComprehension) and depth < _MAX_DEPTH:
            loops = defined.generator
            if len(loops.sequences) == 1 and not loops.condlists[0]:
                return self.length(loops.sequences[0], depth + 1)
        if isinstance(defined, nodes.CallExpr) and getattr(defined.callee, "fullname", "") == "builtins.range":
            return self.size(defined.args[0]) if len(defined.args) == 1 else UNKNOWN
        if isinstance(typ, TupleType) and not any(isinstance(item, UnpackType) for item in typ.items):
            return len(typ.items)
        return UNKNOWN

    def _from_syntax(self, expr: Expression) -> Any:
        if isinstance(expr, (nodes.IntExpr, nodes.FloatExpr, nodes.StrExpr)):
            return expr.value
        if isinstance(expr, (nodes.TupleExpr, nodes.ListExpr)):
            return self.items(expr.items)
        if isinstance(expr, nodes.SliceExpr):
            bounds = (expr.begin_index, expr.end_index, expr.stride)
            return slice(*(None if each is None else self._bound(each) for each in bounds))
        if isinstance(expr, nodes.UnaryExpr) and expr.op == "-":
            return -self.of(expr.expr)
        if isinstance(expr, nodes.OpExpr) and expr.op in _OPERATORS:
            return self._arithmetic(expr.op, self.of(expr.left), self.of(expr.right))
        if isinstance(expr, nodes.IndexExpr):
            return pick(self.of(expr.base), self.of(expr.index))
        if isinstance(expr, nodes.CallExpr) and len(expr.args) == 1 and expr.arg_kinds[0] == nodes.ARG_POS:
            return self._builtin(getattr(expr.callee, "fullname", ""), expr.args[0])
        if isinstance(expr, nodes.MemberExpr) and (tensor := read_tensor(self.site.type_of(expr.expr))):
            if expr.name == "ndim" and rest_at(tensor.shape) is None:
                return len(tensor.shape)
            return {"shape": tensor.shape, "size": count_of(tensor.shape)}.get(expr.name, UNKNOWN)
        if isinstance(expr, nodes.RefExpr):
            return self._named(expr)
        return UNKNOWN

    def _bound(self, expr: Expression) -> Any:
        return None if isinstance(self.site.type_of(expr), NoneType) else self.size(expr)

    def _named(self, expr: nodes.RefExpr) -> Any:
        if expr.fullname in ("builtins.True", "builtins.False"):
            return expr.fullname == "builtins.True"
        typ = self.site.type_of(expr)
        if typ is not None and (size := read_dim(typ)) is not UNKNOWN and is_int(typ):
            return size
        if isinstance(expr.node, nodes.Var) and expr.node.final_value is not None:
            return expr.node.final_value
        found = self.binding(expr)
        if found is None:
            return UNKNOWN
        return self.of(found.value) if found.part is None else pick(self.of(found.value), found.part)

    def _arithmetic(self, symbol: str, left: Any, right: Any) -> Any:
        if symbol == "**" and is_size(left) and type(right) is int and 0 <= right <= _MAX_POWER:
            return count_of((left,) * right) if type(left) is int or right <= 4 else UNKNOWN
        if symbol != "**" and is_size(left) and is_size(right):
            return _OPERATORS[symbol](left, right)
        if symbol == "+" and isinstance(left, tuple):
            return left + right
        if symbol == "*" and isinstance(left, tuple) and type(right) is int and right <= _MAX_POWER:
            return left * right
        return UNKNOWN

    def _builtin(self, name: str, argument: Expression) -> Any:
        if name == "builtins.len":
            return self.length(argument)
        if name in ("builtins.tuple", "builtins.list"):
            return self.sequence(argument)
        if name == "math.prod":
            return count_of(self.sequence(argument))
        return sum(self.sequence(argument)) if name == "builtins.sum" else UNKNOWN
