"""Makes the lambdas in a copied module refer to the copy.

`deepcopy` shares functions. So after `model.to(device)`, a `Residual(lambda x: self.attend(x))` would go on running the
old model's layers, and the new ones would never be trained.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from types import CellType, FunctionType
from typing import Any

from typedtensor.nn._tree import walk

Memo = dict[int, Any]  # deepcopy's: the copy of each object, by the original's id


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # a variable that has no value yet
        return None


def _captured(function: FunctionType) -> list[object]:
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    return [*map(_contents, function.__closure__ or ()), *defaults]


def _bound_to(held: list[object]) -> tuple[list[FunctionType], set[int]]:
    """The functions in `held` that capture some of it, also through each other, and the ids of all that will move."""
    functions = [x for x in held if isinstance(x, FunctionType)]
    for function in functions:  # grows as it goes
        functions += [x for x in _captured(function) if isinstance(x, FunctionType) and x not in functions]
    moving = {id(x) for x in held if x is not None and not isinstance(x, FunctionType)}
    bound: list[FunctionType] = []
    while found := [f for f in set(functions) if id(f) not in moving and any(id(x) in moving for x in _captured(f))]:
        bound += found
        moving.update(map(id, found))
    return bound, moving


@contextlib.contextmanager
def following(module: object, memo: Memo) -> Iterator[None]:
    """Around the deep copy of a module: give it new functions first, and point them at the copied parts afterwards."""
    bound, moving = _bound_to([x for _, x in walk(module)])
    originals = [function for function in bound if id(function) not in memo]  # a module further out has the others
    for function in originals:
        cells = tuple(CellType() if id(_contents(cell)) in moving else cell for cell in function.__closure__ or ())
        memo[id(function)] = FunctionType(function.__code__, function.__globals__, function.__name__, None, cells)
    yield

    def moved(x: object) -> object:
        return memo.get(id(x), x) if id(x) in moving else x

    for function in originals:
        twin: FunctionType = memo[id(function)]
        for old, new in zip(function.__closure__ or (), twin.__closure__ or (), strict=True):
            if new is not old:
                new.cell_contents = moved(old.cell_contents)
        twin.__defaults__ = tuple(map(moved, function.__defaults__ or ()))
        twin.__kwdefaults__ = {name: moved(x) for name, x in (function.__kwdefaults__ or {}).items()}
        twin.__dict__.update(function.__dict__)
