"""The rule for einsum, and the parser of its spec."""

from dataclasses import dataclass
from string import ascii_letters

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import MAX_RANK, Dims, fits
from typedtensor._rules.dims import better, differ, show

# One label for each dim that "..." stands for. They are Greek, so that no user's label is among them.
_HIDDEN = "".join(chr(0x3B1 + index) for index in range(MAX_RANK))


@dataclass(frozen=True)
class Einsum:
    """A spec with one character for each axis of each input and of the output, and each character's size.

    An input's dim may be 1 where its label's size is larger: it broadcasts, as in NumPy.
    """

    inputs: tuple[str, ...]
    output: str
    sizes: dict[str, int]


def _letters(spec: str, term: str) -> str:
    letters = term.replace("...", "", 1)
    if any(letter not in ascii_letters for letter in letters):
        raise ShapeError(f"einsum: {term!r} in {spec!r} must be letters and at most one ...")
    return letters


def _expand(spec: str, term: str, shape: Dims) -> str:
    spare = len(shape) - len(_letters(spec, term))
    if spare < 0 or (spare and "..." not in term):
        raise ShapeError(
            f"einsum: {term!r} in {spec!r} names {len(shape) - spare} dims, but {show(shape)} has {len(shape)}"
        )
    return term.replace("...", _HIDDEN[MAX_RANK - spare :])


def parse_einsum(spec: str, *tensors: Dims) -> Einsum:
    if not isinstance(spec, str):
        raise ShapeError(f"einsum: the first argument must be a spec such as 'ij,jk->ik', not {spec!r}")
    left, arrow, right = spec.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(tensors):
        raise ShapeError(f"einsum: {spec!r} is for {len(terms)} tensors, not {len(tensors)}")
    inputs = tuple(_expand(spec, term, shape) for term, shape in zip(terms, tensors, strict=True))

    sizes: dict[str, int] = {}
    for labels, shape in zip(inputs, tensors, strict=True):
        for label, size in zip(labels, shape, strict=True):
            held = sizes.get(label, 1)
            diagonal = shape[labels.index(label)]
            if differ(diagonal, size) or (held != 1 and size != 1 and differ(held, size)):
                raise ShapeError(
                    f"einsum: {spec!r} on {' and '.join(map(show, tensors))}: {'...' if label in _HIDDEN else label} "
                    f"is both {diagonal if differ(diagonal, size) else held} and {size}"
                )
            sizes[label] = size if held == 1 else held if size == 1 else better(held, size)

    hidden = "".join(label for label in _HIDDEN if label in sizes)
    if not arrow:
        once = sorted(label for label in sizes if left.count(label) == 1)
        return Einsum(inputs, hidden + "".join(once), sizes)
    for letter in _letters(spec, right):
        if letter not in sizes or right.count(letter) > 1:
            raise ShapeError(f"einsum: {letter} must stand once in the output of {spec!r}, and in an input too")
    if hidden and "..." not in right:
        raise ShapeError(f"einsum: the output of {spec!r} needs a ... for the dims that it stands for in the inputs")
    return Einsum(inputs, right.replace("...", hidden), sizes)


def einsum(spec: str, *tensors: Dims) -> Dims:
    parsed = parse_einsum(spec, *tensors)
    return fits("einsum", tuple([parsed.sizes[label] for label in parsed.output]))
