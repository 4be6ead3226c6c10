"""Numbers the labels, and judges whether a column that was only guessed to hold them does."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from typedtensor.data._csv.layout import LABEL_NAMES, Layout
from typedtensor.data._csv.numbers import is_missing, is_number, parse
from typedtensor.data._csv.values import Cells

_LIKELY_NAMES = (*LABEL_NAMES, "labels", "target", "y", "digit", "category", "species", "outcome", "diagnosis")
_DATE_OR_TIME = re.compile(r"\d[-/.]\w+[-/.]\d|\d{4}-\d\d|\d:\d\d")


def doubt_about(layout: Layout, column: int, cells: Cells) -> str | None:
    """Why the first column, which was taken for want of one called label or class, may not hold the labels."""
    likely = [each for each in layout.columns_called(_LIKELY_NAMES) if each not in layout.ignored]
    if column in likely:
        return None
    if likely:
        return f"there is also a column {layout.name(likely[0])!r}"
    kinds, rows = set(cells.labels), len(cells.labels)
    if _DATE_OR_TIME.search(cells.labels[0]):
        return "it holds dates or times"
    if len(kinds) > max(10, rows / 2) or (layout.header and len(kinds) == rows):
        return "its values hardly repeat"
    if layout.header and is_number(cells.labels[0]):
        return "its name does not say so"
    last = np.unique(cells.features[:, -1]).tolist()
    if 1 < len(last) <= min(len(kinds), rows - 1) and last in ([-1, 1], *_numberings(len(last))):
        return "the last column looks as much like classes"
    return None


def _numberings(count: int) -> list[list[int]]:
    return [list(range(first, first + count)) for first in (0, 1)]


def read_labels(
    layout: Layout, column: int, cells: Cells, decimal: str, classes: Sequence[str] | None
) -> tuple[NDArray[np.int64], tuple[str, ...] | None]:
    """Each row's class, and the classes' names if they have any."""
    labels = [unicodedata.normalize("NFC", text) for text in cells.labels]  # macOS may store an accent apart
    if classes is not None:
        classes = [unicodedata.normalize("NFC", name) for name in classes]
    first_lines: dict[str, int] = {}
    for text, line in zip(labels, cells.lines, strict=True):
        first_lines.setdefault(text, line)

    def refuse(text: str, cause: str) -> Exception:
        return layout.error(first_lines[text], column, cause)

    for text in first_lines:
        if classes is not None and text not in classes:
            raise refuse(text, f"{text!r} is not one of the given classes")
        if classes is None and is_missing(text):
            otherwise = f", or classes= if {text!r} is a class" if text else ""
            raise refuse(text, f'the label is missing. Pass missing="drop" to leave such rows out{otherwise}')

    numbers = {text: value for text in first_lines if (value := parse(text, decimal)) is not None}
    if classes is None and len(numbers) == len(first_lines):
        for text, value in numbers.items():
            if not value.is_integer() or abs(value) >= 2**53:
                cause = f"{text} is no class number. Choose the labels with label=, or pass label=None"
                raise refuse(text, cause)
        return np.array([numbers[text] for text in labels], np.int64), None

    if classes is None:
        # A slip of the keyboard would otherwise become a class, and renumber the others.
        if numbers:
            names = [text for text in first_lines if text not in numbers]
            odd = names[0] if 2 * sum(text in numbers for text in labels) >= len(labels) else min(numbers)
            raise refuse(odd, f"with {odd!r} the labels mix numbers and names. If that is meant, pass classes=")
        spellings: dict[str, str] = {}
        for text in first_lines:
            if (other := spellings.setdefault(_look(text), text)) != text:
                raise refuse(text, f"{text!r} may be {other!r} spelled another way. If it is not, pass classes=")
        classes = sorted(first_lines)
    places = {name: place for place, name in enumerate(classes)}
    return np.array([places[text] for text in labels], np.int64), tuple(classes)


def _look(name: str) -> str:
    """What is left of a name without its case, spacing, width, invisible characters and full stop."""
    return (
        "".join(c for c in unicodedata.normalize("NFKC", name) if c.isprintable() and c != " ").casefold().rstrip(".")
    )
