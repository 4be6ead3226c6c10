"""A module's `repr`: its tree, with parameter counts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from typedtensor.nn._tree import submodules

if TYPE_CHECKING:
    from typedtensor.nn._module import Module


def describe(module: Module[Any, Any], above: tuple[int, ...] = ()) -> str:
    count = sum(parameter.size for parameter in module.parameters())
    notes = [f"{count:,} parameter{'' if count == 1 else 's'}"] if count else []
    notes += ["frozen"] if module._is_frozen else []
    lines = [f"{type(module).__name__}({module._settings()})" + (f"  # {', '.join(notes)}" if notes else "")]
    above = (*above, id(module))
    for name, child in submodules(module, above):
        lines += [f"  {line}" for line in f"{name}: {describe(child, above)}".splitlines()]
    return "\n".join(lines)
