"""What a function's body has shown that its signature does not say, kept for its callers.

The notes are JSON in the type of a hidden variable of the function's module. So they reach mypy's cache, and the
daemon sees when they change.
"""

import json
from typing import Any, TypeAlias

from mypy import nodes
from mypy.types import LiteralType, get_proper_type

from typedtensor.mypy_plugin.encoding.names import find, in_library, instance
from typedtensor.mypy_plugin.reading.rewriting import unwrapped
from typedtensor.mypy_plugin.reading.site import Site

Notes: TypeAlias = dict[str, Any]


def _hidden_name(name: str) -> str:
    return name.replace(".", "-") + "-notes"


def _inner_name(function: nodes.FuncDef) -> str:
    return f"{function.name}@{function.line}"


def _loaded(variable: object) -> Notes:
    held = get_proper_type(variable.type) if isinstance(variable, nodes.Var) else None
    notes: Notes = json.loads(str(held.value)) if isinstance(held, LiteralType) else {}
    return notes


def put(site: Site, function: nodes.FuncDef, topic: str, key: str, value: object) -> None:
    """Note something of a function that is being checked. A later note under the same key replaces it."""
    tree = site.checker.tree
    is_inner = function is not site.function
    name = _hidden_name(_inner_name(function) if is_inner else function.fullname.removeprefix(tree.fullname + "."))
    notes = _loaded(tree.names[name].node) if name in tree.names else {}
    notes.setdefault(topic, {})[key] = value
    variable = nodes.Var(name, LiteralType(json.dumps(notes), instance("builtins.str")))
    variable._fullname = f"{tree.fullname}.{name}"
    tree.names[name] = nodes.SymbolTableNode(
        nodes.GDEF, variable, module_public=False, module_hidden=True, plugin_generated=True
    )


def _read(site: Site, module: str, name: str) -> Notes:
    if not module or in_library(module):
        return {}
    fullname = f"{module}.{_hidden_name(name)}"
    if module != site.checker.tree.fullname:
        site.checker.tree.plugin_deps.setdefault(f"<{fullname}>", set()).add(site.checker.tree.fullname)
        site.checker.tree.plugin_deps[f"<{fullname}>"].add(site.checker.tscope.current_target())
    return _loaded(find(fullname))


def of_method(site: Site, info: nodes.TypeInfo, name: str) -> Notes:
    return _read(site, info.module_name, f"{info.fullname.removeprefix(info.module_name + '.')}.{name}")


def of_function(site: Site, fullname: str) -> Notes:
    callee = unwrapped(site.context.callee) if isinstance(site.context, nodes.CallExpr) else None
    if isinstance(callee, nodes.NameExpr) and callee.kind == nodes.LDEF:
        function = callee.node.func if isinstance(callee.node, nodes.Decorator) else callee.node
        if isinstance(function, nodes.FuncDef):
            return _read(site, site.checker.tree.fullname, _inner_name(function))
    module, _, name = fullname.rpartition(".")
    return _read(site, module, name)
