"""Rules for einops' patterns, such as "b t (h d) -> b h t d"."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims, fits, integer
from typedtensor._rules.dims import differ, divide, show

_Groups: TypeAlias = tuple[tuple[str, ...] | None, ...]  # the names in each axis, and None for a bare `...`

_AXIS = re.compile(r"\s*(?:\(([^()]*)\)|([^\s()]+))")


class Rearrangement(NamedTuple):
    """Reshape to `split`, permute to `order`, and reshape to `shape`."""

    split: Dims
    order: Dims
    shape: Dims


def _refuse(op: str, pattern: str, reason: str) -> ShapeError:
    return ShapeError(f'{op}: "{pattern}": {reason}')


def _side(op: str, pattern: str, text: str, tag: str) -> _Groups:
    """A number is an axis of its own, so it is told from its equals by where it stands."""
    if _AXIS.sub("", text).strip():
        raise _refuse(op, pattern, "its brackets must come in pairs, and cannot be nested")
    groups: list[tuple[str, ...] | None] = []
    for place, (inside, alone) in enumerate(_AXIS.findall(text)):
        words = [word for word in (alone or inside).split() if word != "1"]
        for word in words:
            if not (word == "..." or word.isidentifier() or (word.isdecimal() and int(word) > 0)):
                raise _refuse(op, pattern, f"{word} is neither a name nor a size")
        names = [f"{word}:{tag}{place}.{index}" if word.isdecimal() else word for index, word in enumerate(words)]
        groups.append(None if alone == "..." else tuple(names))
    if twice := [name for name in _names(tuple(groups)) if _names(tuple(groups)).count(name) > 1]:
        raise _refuse(op, pattern, f"{twice[0]} stands twice on one side")
    return tuple(groups)


def _names(groups: _Groups) -> list[str]:
    return [name for group in groups for name in (("...",) if group is None else group)]


@lru_cache(maxsize=256)
def _parse(op: str, pattern: str) -> tuple[_Groups, _Groups]:
    if pattern.count("->") != 1:
        raise _refuse(op, pattern, "it needs one ->")
    left, right = (_side(op, pattern, text, tag) for text, tag in zip(pattern.split("->"), "lr", strict=True))
    before, after = _names(left), _names(right)
    if "..." in before and None not in left:
        raise _refuse(op, pattern, "on the left, ... cannot be in brackets")
    lost = [name for name in before if name not in after and op != "reduce"]
    new = [name for name in after if name not in before and (op != "repeat" or name == "...")]
    if lost or new:
        raise _refuse(op, pattern, f"{(lost or new)[0].partition(':')[0]} is only on the {'left' if lost else 'right'}")
    return left, right


def _expanded(groups: _Groups, run: list[str]) -> list[list[str]]:
    """The groups with the axes of `...` spelled out."""
    axes = []
    for group in groups:
        inner = [each for name in group or () for each in (run if name == "..." else [name])]
        axes += [[name] for name in run] if group is None else [inner]
    return axes


def plan(op: str, x: Dims, pattern: str, given: Mapping[str, int]) -> Rearrangement:
    """`op` is "rearrange", "reduce" or "repeat". The order leaves out the axes that are reduced or are new."""
    if not isinstance(pattern, str):
        raise ShapeError(f'{op}: the pattern must be a string such as "b t d -> t b d", not {pattern!r}')
    left, right = _parse(op, pattern)
    named = len(left) - (None in left)
    if len(x) < named or (len(x) > named and None not in left):
        raise _refuse(op, pattern, f"its left side has {named} axes, but {show(x)} has {len(x)}")
    run = [f"...{index}" for index in range(len(x) - named)]
    before, after = _expanded(left, run), _expanded(right, run)
    names = _names(left) + _names(right)
    if strays := [name for name in given if name not in names]:
        raise _refuse(op, pattern, f"it has no axis {strays[0]}")
    sizes = {name: integer(op, name, size, 0) for name, size in given.items()}
    sizes |= {name: int(name.partition(":")[0]) for name in names if ":" in name}
    for group, size in zip(before, x, strict=True):
        unknown, known = [name for name in group if name not in sizes], math.prod(sizes.get(name, 1) for name in group)
        if len(unknown) > 1:
            raise _refuse(op, pattern, f"{' and '.join(unknown)} share an axis, so give a size, as in {unknown[0]}=2")
        quotient = divide(size, known) if unknown else None if differ(size, known) else 1
        if quotient is None:
            spelled = " ".join(name.partition(":")[0] for name in group)
            wanted = f"a multiple of {known}" if unknown else known
            raise _refuse(op, pattern, f"({spelled}) must be {wanted}, but in {show(x)} it is {size}")
        sizes |= dict.fromkeys(unknown, quotient)
    old, new = ([name for group in side for name in group] for side in (before, after))
    if missing := [name for name in new if name not in sizes]:
        raise _refuse(op, pattern, f"{missing[0]} is new, so give its size, as in {missing[0]}=2")
    shape = fits(op, tuple([math.prod(sizes[name] for name in group) for group in after]))
    return Rearrangement(tuple([sizes[name] for name in old]), tuple([old.index(n) for n in new if n in old]), shape)


def transformed(op: str, x: Dims, pattern: str, /, **sizes: int) -> Dims:
    return plan(op, x, pattern, sizes).shape


def as_letters(pattern: str) -> str:
    """The pattern of einops' `einsum`, whose axes have whole words for names, as an equation for `tt.einsum`."""
    letters: dict[str, str] = {}
    alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return re.sub(r"\w+", lambda word: letters.setdefault(word[0], alphabet[len(letters) % 52]), pattern).replace(
        " ", ""
    )
