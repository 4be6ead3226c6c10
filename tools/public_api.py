"""Writes docs/public-api.txt from the code, unless that would break a promise. Run it with `make api`."""

from __future__ import annotations

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import typedtensor as tt

RECORD = Path(__file__).parents[1] / "docs/public-api.txt"
PACKAGES = ["", ".nn", ".nn.init", ".optim", ".linalg", ".data", ".custom", ".testing", ".distributed", ".models"]
# Public for annotations and for their methods. Only the library makes them, so their constructors are no promise.
NOT_CONSTRUCTED = {"Tensor", "Device", "Expr", "Optimizer", "Batches", "World"}
# Special methods that Python or a dataclass supplies, and that say nothing about the API.
PLUMBING = {"__init__", "__new__", "__repr__", "__hash__", "__setattr__", "__delattr__", "__deepcopy__", "__copy__"}
PLUMBING |= {"__reduce__", "__getstate__", "__setstate__", "__post_init__", "__init_subclass__", "__replace__"}
PLUMBING |= {"__annotate_func__", "__subclasshook__", "__class_getitem__"}


def _is_ours(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("typedtensor")


def _signature(function: object, bound: bool) -> str:
    if not inspect.isfunction(function):
        return ""
    parameters = list(inspect.signature(function).parameters.values())[bound:]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def _attributes(cls: type) -> list[str]:
    """The public attributes that a class declares in its body."""
    try:
        body = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
    except (OSError, TypeError):
        return []
    declared = [node.target for node in getattr(body, "body", []) if isinstance(node, ast.AnnAssign)]
    return [target.id for target in declared if isinstance(target, ast.Name) and not target.id.startswith("_")]


def _members(name: str, cls: type, public: set[type]) -> Iterator[str]:
    """What a class defines or gets from a private base. A public base lists its own."""
    seen: set[str] = set()
    listed = {base for parent in cls.__mro__[1:] if parent in public for base in parent.__mro__}
    for base in cls.__mro__:
        if base in listed or not _is_ours(base):
            continue
        for key, member in {**vars(base), **dict.fromkeys(_attributes(base))}.items():
            special = key.startswith("__") and key.endswith("__")
            if key in seen or key in PLUMBING or (key.startswith("_") and not special):
                continue
            member = member.__func__ if isinstance(member, classmethod) else member
            written_here = (
                inspect.isfunction(member) and member.__code__.co_filename.endswith(".py") and _is_ours(member)
            )
            if written_here or isinstance(member, property) or (member is None and not special):
                seen.add(key)
                yield f"{name}.{key}{_signature(member, bound=True)}"


def _constructor(cls: type) -> str:
    if cls.__name__ in NOT_CONSTRUCTED or issubclass(cls, tt.DType | tt.Tape | Exception):
        return ""
    for base in cls.__mro__:
        for key in ("__init__", "__new__"):
            if _is_ours(base) and key in vars(base):
                return _signature(getattr(base, key), bound=True)
    return "()"


def _lines() -> Iterator[str]:
    packages = {f"tt{suffix}": importlib.import_module(f"typedtensor{suffix}") for suffix in PACKAGES}
    things = [getattr(package, key) for package in packages.values() for key in package.__all__]
    public = {thing for thing in things if isinstance(thing, type)}
    for prefix, package in packages.items():
        yield prefix
        for key in sorted(package.__all__, key=str.lower):
            thing, name = getattr(package, key), f"{prefix}.{key}"
            if isinstance(thing, ModuleType):
                if name not in packages:
                    raise ValueError(f"{name} is public, so it belongs in PACKAGES")
            elif type(thing) is not type(tuple[int]) and isinstance(thing, type):
                yield name + _constructor(thing)
                yield from _members(name, thing, public)
            else:
                yield name + _signature(thing, bound=False)


def record() -> str:
    """One line for each public name, with its parameters and their defaults."""
    return "".join(f"{line}\n" for line in _lines())


def broken_promises(recorded: str, current: str) -> list[str]:
    """The recorded lines that today's API no longer honours. A signature may only gain optional parameters."""
    now = {line.partition("(")[0]: line for line in current.splitlines()}
    return [line for line in recorded.splitlines() if not _honours(now.get(line.partition("(")[0]), line)]


def _honours(new: str | None, old: str) -> bool:
    if new is None or "(" not in old:
        return new is not None
    (was_positional, was_named), (positional, named) = _parameters(old), _parameters(new)
    added = [*positional[len(was_positional) :], *(named - was_named)]
    kept = positional[: len(was_positional)] == was_positional and was_named <= named
    return kept and all("=" in each or each.startswith("*") for each in added)


def _parameters(line: str) -> tuple[list[str], set[str]]:
    """Those whose order matters, and the keyword-only ones."""
    parameters = re.findall(r"(?:[^,(]|\(.*?\))+", line.partition("(")[2][:-1].replace(" ", ""))
    stars = [place for place, each in enumerate(parameters) if each.startswith("*")]
    split = stars[0] if stars else len(parameters)
    return parameters[:split], set(parameters[split:]) - {"*"}


if __name__ == "__main__":
    if broken := broken_promises(RECORD.read_text(encoding="utf-8"), record()):
        raise SystemExit("these are promised to users, and have changed or gone:\n" + "\n".join(broken))
    RECORD.write_text(record(), encoding="utf-8")
