"""Makes the lambdas in a copied module refer to the copy.

`deepcopy` shares functions. So after `model.to(device)`, a `Residual(lambda x: self.attend(x))` would go on running the
old model's layers, and the new ones would never be trained. That holds wherever the lambda is: in `tt.compile`, in a
`functools.partial`, in another lambda, or in some object of the user's.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import weakref
from collections.abc import Iterator
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from typedtensor._tensor import Tensor
from typedtensor.nn._tree import walk

Memo = dict[int, Any]  # deepcopy's: the copy of each object, by the original's id

_Cached = type(functools.cache(len))


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # a variable that has no value yet
        return None


def _inside(x: object) -> list[object]:
    """What a function, a wrapper of one or a container refers to."""
    if isinstance(x, FunctionType):
        defaults = [*(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()]
        return [*map(_contents, x.__closure__ or ()), *defaults, *vars(x).values()]
    if isinstance(x, MethodType):
        return [x.__func__, x.__self__]
    if isinstance(x, functools.partial):
        return [x.func, *x.args, *x.keywords.values()]
    if isinstance(x, list | tuple | dict):
        return list(x.values() if isinstance(x, dict) else x)
    if type(x) is weakref.ref:
        return [x()]
    return [vars(x)["__wrapped__"]] if callable(x) and "__wrapped__" in getattr(x, "__dict__", ()) else []


def _has_identity(x: object) -> bool:
    return not isinstance(x, int | float | str | type | ModuleType | BuiltinFunctionType | None)


def _copied_with(module: object) -> list[object]:
    """The module's parts, and those of the other objects that it holds."""
    found = {id(x): x for _, x in walk(module) if _has_identity(x)}
    for x in (parts := list(found.values())):  # grows as it goes
        if not isinstance(x, FunctionType | Tensor) and type(x) is not weakref.ref:
            # One that copies itself in its own way, such as a device or a logger, may leave its attributes behind.
            is_ordinary = type(x).__reduce__ in (object.__reduce__, SimpleNamespace.__reduce__)
            for part in _inside(x) or (getattr(x, "__dict__", {}).values() if is_ordinary else ()):
                if _has_identity(part) and id(part) not in found:
                    found[id(part)] = part
                    parts.append(part)
    return parts


def _leading_to(parts: list[object]) -> tuple[list[object], Memo]:
    """Of all that the parts refer to: what leads back to one of them, and by id the rest, which stays shared."""
    rest = {id(x): x for x in parts}
    holders: dict[int, list[object]] = {}
    for x in (waiting := list(parts)):  # grows as it goes
        for inner in filter(_has_identity, _inside(x)):
            holders.setdefault(id(inner), []).append(x)
            if id(inner) not in rest:
                rest[id(inner)] = inner
                waiting.append(inner)
    leading = [rest.pop(id(x)) for x in parts if type(x) not in (FunctionType, _Cached, weakref.ref)]
    for x in leading:  # grows too
        leading += [rest.pop(id(holder)) for holder in holders.get(id(x), ()) if id(holder) in rest]
    return leading, rest


@contextlib.contextmanager
def following(module: object, memo: Memo) -> Iterator[None]:
    """Around the deep copy of a module: give it new functions first, and point them at the copied parts afterwards."""
    parts = _copied_with(module)
    leading, shared = _leading_to(parts)
    originals = [x for x in leading if id(x) not in memo]  # a module further out has seen to the others
    functions = [x for x in originals if isinstance(x, FunctionType)]
    moving = set(map(id, leading))
    for old in functions:
        cells = tuple(CellType() if id(_contents(cell)) in moving else cell for cell in old.__closure__ or ())
        memo[id(old)] = FunctionType(old.__code__, old.__globals__, old.__name__, None, cells)
    for x in originals:  # the wrappers that `deepcopy` does not look into
        if isinstance(x, MethodType) and id(x.__func__) in moving:
            memo[id(x)] = MethodType(copy.deepcopy(x.__func__, memo), copy.deepcopy(x.__self__, memo))
        elif isinstance(x, _Cached):
            memo[id(x)] = functools.lru_cache(**x.cache_parameters())(copy.deepcopy(x.__wrapped__, memo))
        elif type(x) is weakref.ref:
            memo[id(x)] = weakref.ref(copy.deepcopy(x(), memo))
    yield
    known = shared | {id(x): x for x in parts} | memo if functions else memo  # a part that was left behind is shared

    def moved(x: object) -> object:
        return copy.deepcopy(x, known) if id(x) in moving else x

    for old in functions:
        new: FunctionType = memo[id(old)]
        for old_cell, new_cell in zip(old.__closure__ or (), new.__closure__ or (), strict=True):
            if new_cell is not old_cell:
                new_cell.cell_contents = moved(old_cell.cell_contents)
        new.__defaults__ = tuple(map(moved, old.__defaults__ or ()))
        new.__kwdefaults__ = {name: moved(x) for name, x in (old.__kwdefaults__ or {}).items()}
        vars(new).update({name: moved(x) for name, x in vars(old).items()})
