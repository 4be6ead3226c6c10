"""A module's `repr` and its `summary`: its tree, with parameter counts."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from typedtensor import _rules
from typedtensor._core.tensor import is_tensor
from typedtensor._core.variables import is_frozen
from typedtensor.nn._tree import submodules, walk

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


def table(model: Module[Any, Any], inputs: Sequence[object], options: Mapping[str, object]) -> str:
    from typedtensor._dry_run.listener import call_dry

    try:
        inspect.signature(model).bind(*inputs, **options)
    except TypeError as error:
        raise TypeError(f"summary: give it what a call of the {type(model).__name__} takes: {error}") from None

    def run() -> str:
        clone = model._sharing_tensors({})  # whose layers may be watched, and may store what they like
        outputs = {id(module): _watch(module) for module in clone.modules()}
        clone(*inputs, **options)
        rows = [("layer", "type", "output", "parameters"), *_rows("(model)", clone, outputs, ())]
        a, b, c, d = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(f"{row[0]:{a}}  {row[1]:{b}}  {row[2]:{c}}  {row[3]:>{d}}".rstrip() for row in rows)

    lines, parameters = call_dry(run)[0], model.parameters()
    count, trained = sum(x.size for x in parameters), sum(x.size for x in parameters if not is_frozen(x))
    size = sum(x.size * x.dtype.itemsize for x in parameters)
    power = min(max((size.bit_length() - 1) // 10, 1), 4)
    room = f"{size / 1024**power:.1f} {'KMGT'[power - 1]}iB"
    return f"{lines}\n{count:,} parameters, of which {trained:,} are trained, in {room}"


def _watch(module: Module[Any, Any]) -> list[str]:
    """A list that gets a description of each result."""
    kind, outputs = type(module), []

    def call(self: Module[Any, Any], /, *args: object, **keywords: object) -> object:
        result = kind.__call__(self, *args, **keywords)
        shown = [f"{_rules.show(x.shape)} {x.dtype}" for _, x in walk(result) if is_tensor(x)]
        outputs.append(", ".join(shown if len(shown) <= 3 else [*shown[:2], f"and {len(shown) - 2} more"]))
        return result

    if callable(module):
        object.__setattr__(module, "__class__", type(kind.__name__, (kind,), {"__call__": call, "__slots__": ()}))
    return outputs


def _rows(
    name: str, module: Module[Any, Any], outputs: Mapping[int, list[str]], above: tuple[int, ...]
) -> Iterator[tuple[str, str, str, str]]:
    settings, calls = module._settings(), outputs.get(id(module), [])
    output = "not called" if not calls else calls[0] if len(calls) == 1 else f"{calls[0]}, first of {len(calls)} calls"
    count = sum(parameter.size for parameter in module.parameters())
    kind = type(module).__name__ + (f"({settings})" if settings else "")
    yield "  " * len(above) + name, kind, output, f"{count:,}" if count else ""
    above = (*above, id(module))
    for inner, child in submodules(module, above):
        yield from _rows(inner, child, outputs, above)
