"""Which of a function's arguments a tensor has its tape from, which the type "the caller's" does not say.

Only straight code is followed, and a loop as on its first turn. What comes out of a branch has no known origin.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from mypy import nodes
from mypy.types import Type

from typedtensor._rules.tapes import INFERRED
from typedtensor.mypy_plugin.encoding.names import TENSOR, is_a, parts
from typedtensor.mypy_plugin.encoding.tensors import is_any, is_callers, is_tape, kind_of, read_tensor, state_of
from typedtensor.mypy_plugin.reading.site import Site

_MAX_DEPTH = 24


@dataclass(frozen=True)
class Origin:
    """A tensor is traced if `is_traced`, or if one of `arguments` is.

    Otherwise it is a parameter's untraced result if `is_inferred`, or if one of `floats` is such a result.
    """

    arguments: frozenset[str] = frozenset()
    floats: frozenset[str] = frozenset()
    is_inferred: bool = False
    is_traced: bool = False

    def without_gradient(self) -> "Origin":
        return replace(self, floats=frozenset(), is_inferred=False)


def merged(origins: Iterable[Origin]) -> Origin:
    total = Origin()
    for each in origins:
        total = Origin(
            total.arguments | each.arguments,
            total.floats | each.floats,
            total.is_inferred or each.is_inferred,
            total.is_traced or each.is_traced,
        )
    return total


def remember(site: Site, origin: Origin | None) -> None:
    """Say where the expression that is being checked has its tape from."""
    site.source.origins[site.context] = origin


def origin_of(site: Site, expr: nodes.Expression | None, depth: int = 0) -> Origin | None:
    if expr is None or depth > _MAX_DEPTH:
        return None
    tensor = read_tensor(site.type_of(expr))
    if tensor and is_tape(tensor.tape, "Traced"):
        return Origin(is_traced=True)
    if tensor and (is_tape(tensor.tape, "NoTape") or is_tape(tensor.tape, "Weight")):
        return Origin(is_inferred=state_of(tensor.tape) == INFERRED)
    found = _of_variable(site, expr, depth) if isinstance(expr, nodes.NameExpr) else site.source.origins.get(expr)
    if not isinstance(found, Origin):
        return None
    return found.without_gradient() if tensor and kind_of(tensor.dtype) in ("int", "bool") else found


def _of_variable(site: Site, name: nodes.NameExpr, depth: int) -> Origin | None:
    function = site.checker.scope.current_function()
    if not isinstance(function, nodes.FuncDef) or name.kind != nodes.LDEF:
        return None
    binding = site.source.binding_before(name)
    if binding is not None:
        is_sure = binding.target.line >= function.line and site.source.surely_reaches(binding, name)
        value = binding.value or site.source.batched.get(binding.target)
        return origin_of(site, value, depth + 1) if is_sure else None
    for argument in function.arguments:
        declared = read_tensor(argument.variable.type) if argument.variable is name.node else None
        if declared and is_callers(declared.tape):
            return Origin(frozenset({name.name}), frozenset({name.name}))
    return None


def origins_in(site: Site, expr: nodes.Expression | None, typ: Type | None) -> list[Origin | None]:
    """The origin of each tensor that an argument holds."""
    if typ is not None and not is_any(typ) and not any(is_a(part, TENSOR) for part in parts(typ)):
        return []
    if isinstance(expr, (nodes.ListExpr, nodes.TupleExpr)):
        return [origin for item in expr.items for origin in origins_in(site, item, site.type_of(item))]
    return [origin_of(site, expr) if read_tensor(typ) else None]
