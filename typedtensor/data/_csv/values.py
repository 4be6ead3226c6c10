"""Reads the features and the labels out of a table's rows."""

from __future__ import annotations

import functools
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedtensor.data._csv.layout import Layout
from typedtensor.data._csv.numbers import is_missing, is_number, parse

_LARGEST = 2.0**128 - 2.0**103  # from here up a number rounds to float32's infinity
_BLOCK = 512  # rows parsed at a time, so that the parser's copy of them stays small
_MARK_NAMES = {".": "point", ",": "comma"}


class Cells(NamedTuple):
    features: NDArray[np.float32]
    labels: list[str]
    lines: list[int]


def read_cells(layout: Layout, decimal: str | None) -> tuple[Cells, str]:
    """The cells, and the decimal mark that they were read with."""
    plain = read_plain(layout) if decimal != "," else None
    if decimal is None:
        # Between commas, a decimal comma would have needed quotes.
        decimal = "." if plain and layout.sheet.delimiter == "," else decimal_mark(layout)
    return plain if plain and decimal == "." else read_any(layout, decimal), decimal


def decimal_mark(layout: Layout) -> str:
    """The mark that the first telling number uses. 1,5 and 0.125 are telling, and 1,234 is not."""
    sheet = layout.sheet
    signs = '"' if sheet.delimiter == "," else ".,"
    if not any(sign in line for line in sheet.lines[layout.first_line - 1 :] for sign in signs):
        return "."
    doubt = None
    for row in sheet.rows(layout.first_line):
        for column, cell in enumerate(row.cells):
            if ("." not in cell and "," not in cell) or column in layout.ignored:
                continue
            with_point, with_comma = parse(cell, "."), parse(cell, ",")
            if with_point is None and with_comma is None:
                continue
            if with_point is None or with_comma is None:
                return "," if with_point is None else "."
            if doubt is None and ("," in cell or sheet.delimiter != ","):
                cause = f'{cell!r} may be {with_point:g} or {with_comma:g}. Pass decimal="." or decimal=","'
                doubt = layout.error(row.line, column, cause)
    if doubt:
        raise doubt
    return "."


def read_plain(layout: Layout) -> Cells | None:
    """The quick way, with NumPy's parser. It gives None for anything but plain, finite numbers in even rows."""
    delimiter, columns = layout.sheet.delimiter, layout.features
    body = enumerate(layout.sheet.lines[layout.first_line - 1 :], layout.first_line)
    numbered = {at: line for at, line in body if line.lstrip(f"{delimiter} ")}
    lines = list(numbered.values())
    labels: list[str] = []

    def keep_label(text: str) -> int:
        labels.append(_unquoted(text))
        return 0

    def skip(text: str) -> int:
        _unquoted(text)
        return 0

    def expect_nothing(text: str) -> int:
        if text.strip():
            raise ValueError(text)
        return 0

    width = lines[0].count(delimiter) + 1
    if width < layout.width:
        return None
    converters: dict[int | str, Callable[[str], int]] = dict.fromkeys(set(range(width)) - set(columns), expect_nothing)
    converters.update(dict.fromkeys(layout.ignored, skip))
    if layout.label is not None:
        converters[layout.label] = keep_label

    features = np.empty((len(lines), len(columns)), np.float32)
    for start in range(0, len(lines), _BLOCK):
        for dtype in ("int32", "float64"):  # integers parse several times as fast
            del labels[start:]
            if (block := _load(lines[start : start + _BLOCK], dtype, delimiter, converters)) is not None:
                break
        if block is None or block.shape[1] != width:
            return None
        block = block.take(columns, axis=1)
        if dtype == "float64" and not (np.abs(block) < _LARGEST).all():
            return None
        features[start : start + _BLOCK] = block
    return Cells(features, labels, list(numbered))


def _unquoted(text: str) -> str:
    """A ValueError unless any quotes just enclose the cell, since others may hide a delimiter or a line's end."""
    if '"' not in text:
        return text.strip()
    if text.count('"') == 2 and text[0] == text[-1] == '"':
        return text[1:-1].strip()
    raise ValueError(text)


def _load(
    lines: list[str], dtype: str, delimiter: str, converters: dict[int | str, Callable[[str], int]]
) -> NDArray[np.int32 | np.float64] | None:
    with warnings.catch_warnings():
        warnings.simplefilter("error", DeprecationWarning)  # or older NumPy would read 1.5 as the integer 1
        try:
            return np.loadtxt(lines, dtype, comments=None, delimiter=delimiter, converters=converters, ndmin=2)
        except ValueError:
            return None


def read_any(layout: Layout, decimal: str) -> Cells:
    """The thorough way, a cell at a time. It knows every spelling, and says where and why a table is broken."""

    @functools.lru_cache(maxsize=1 << 16)
    def number(text: str) -> float | None:
        value = parse(text, decimal)
        return value if value is not None and abs(value) < _LARGEST else None

    known = {*layout.features, layout.label, *layout.ignored}
    empty = [column for column in range(layout.width) if column not in known]
    features, labels, lines = [], [], []
    for line, cells in layout.sheet.rows(layout.first_line):
        found = len(cells)
        if found > layout.width:
            raise layout.error(line, layout.width, f"expected {layout.width} cells in the row, found {found}")
        cells += [""] * (layout.width - found)
        values = [number(cells[column]) for column in layout.features]
        if None in values:
            column = layout.features[values.index(None)]
            short = f"the value is missing: expected {layout.width} cells in the row, found {found}"
            raise layout.error(line, column, short if column >= found else _why_not(cells[column], decimal))
        for column in empty:
            if cells[column]:
                raise layout.error(line, column, f"found {cells[column]!r} in a column that is otherwise empty")
        features.append(np.array(values, np.float32))
        lines.append(line)
        if layout.label is not None:
            labels.append(cells[layout.label])
    return Cells(np.stack(features), labels, lines)


def _why_not(text: str, decimal: str) -> str:
    if is_missing(text):
        return f"the value is missing{f' ({text!r})' if text else ''}. Fill it in, or delete the row"
    if parse(text, decimal) is not None:
        return f"{text[:40]} is too large for float32"
    if is_number(text):
        return f"{text!r} does not fit the table's decimal {_MARK_NAMES[decimal]}"
    return f"{text[:40]!r} is not a number. If the column is no feature, name it in label= or ignore="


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
            raise refuse(text, "the label is missing" + (f". If {text!r} is a class, pass classes=" if text else ""))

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
