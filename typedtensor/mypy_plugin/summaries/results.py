"""What a function's result omits and no argument decides, as in `def make_data(n: int) -> Tensor[Shape[int]]`.

It is what the body returns, if every `return` agrees.
"""

from collections.abc import Mapping, Sequence

from mypy import nodes
from mypy.types import CallableType, Instance, Type, get_proper_type

from typedtensor.mypy_plugin.encoding.names import CPU, TYPES, instance
from typedtensor.mypy_plugin.encoding.signatures import role_of
from typedtensor.mypy_plugin.encoding.tensors import Slot, kind_of, untainted
from typedtensor.mypy_plugin.reading.site import Site
from typedtensor.mypy_plugin.reading.source import statements
from typedtensor.mypy_plugin.summaries import notes


def _definite(typ: Type) -> str | None:
    """A `Device` is not, since the caller may have passed a `Cpu` for it."""
    proper = get_proper_type(untainted(typ))
    name = proper.type.fullname if isinstance(proper, Instance) else None
    return name if name in (CPU, TYPES + "NoTape") or kind_of(proper) == "float" else None


def record(site: Site, found: Mapping[Slot, Sequence[Type]]) -> None:
    """Note what one `return` gives for each slot that the annotation omits."""
    function = site.checker.scope.current_function()
    if not isinstance(function, nodes.FuncDef) or site.is_internal:
        return
    entry: notes.Notes = {
        "count": sum(isinstance(each, nodes.ReturnStmt) for each in statements(function.body, nested=False)),
        **{str(slot): list(dict.fromkeys(map(_definite, types))) for slot, types in found.items()},
    }
    notes.put(site, function, "returns", str(site.context.line), entry)


def _returns(noted: notes.Notes) -> list[notes.Notes]:
    """Nothing, until the whole body has been checked."""
    found = list(noted.get("returns", {}).values())
    return found if all(each["count"] == len(found) for each in found) else []


def _is_generic_in_placement(site: Site) -> bool:
    signature = site.function.type if site.function else None
    variables = signature.variables if isinstance(signature, CallableType) else ()
    return site.placement is not None or any(role_of(each) in ("dtype", "device") for each in variables)


def returned(site: Site, noted: notes.Notes, slot: Slot) -> list[Type]:
    """The one value of a slot, if it is known. In generic code, an omitted dtype or device goes on fitting any."""
    names = {name for each in _returns(noted) for name in each[slot]}
    if len(names) != 1 or None in names or (slot != "tape" and _is_generic_in_placement(site)):
        return []
    return [instance(names.pop())]
