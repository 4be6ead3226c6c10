"""Reads the features, and the text of the labels, out of a table's rows."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Collection
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedtensor._errors import FormatError
from typedtensor.data._csv.layout import Layout
from typedtensor.data._csv.numbers import TRUTHS, is_gap, is_missing, is_number, parse

LARGEST = 2.0**128 - 2.0**103  # from here up a number rounds to float32's infinity
_BLOCK = 512  # rows parsed at a time, so that the parser's copy of them stays small
_MARK_NAMES = {".": "point", ",": "comma"}
# Between commas a decimal comma would have needed quotes, and it is programs that part cells by spaces.
_WITH_POINTS = (",", " ")


class Cells(NamedTuple):
    features: NDArray[np.float32]
    labels: list[str]
    lines: list[int]


Missing = Literal["drop"] | float | None


def read_cells(layout: Layout, decimal: str | None, missing: Missing, classes: Collection[str]) -> tuple[Cells, str]:
    """The cells, and the decimal mark that they were read with."""
    plain = read_plain(layout) if decimal != "," else None
    if decimal is None:
        decimal = "." if plain and layout.sheet.delimiter in _WITH_POINTS else decimal_mark(layout)
    cells = plain if plain and decimal == "." else read_any(layout, decimal, missing)
    return _complete_rows(layout, cells, classes) if missing == "drop" else cells, decimal


def _complete_rows(layout: Layout, cells: Cells, classes: Collection[str]) -> Cells:
    kept: NDArray[np.bool] = np.isnan(cells.features).sum(axis=1) == 0
    kept[[row for row, text in enumerate(cells.labels) if is_missing(text) and text not in classes]] = False
    if not kept.any():
        raise FormatError(f"{layout.sheet.path}: every row lacks a value. Name an empty column in ignore=")
    return Cells(cells.features[kept], list(compress(cells.labels, kept)), list(compress(cells.lines, kept)))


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
            if doubt is None and ("," in cell or sheet.delimiter not in _WITH_POINTS):
                cause = f'{cell!r} may be {with_point:g} or {with_comma:g}. Pass decimal="." or decimal=","'
                doubt = layout.error(row.line, column, cause)
    if doubt:
        raise doubt
    return "."


def read_plain(layout: Layout) -> Cells | None:
    """The quick way, with NumPy's parser. It gives None for anything but plain, finite numbers in even rows."""
    columns = layout.features
    delimiter = None if layout.sheet.delimiter == " " else layout.sheet.delimiter  # None stands for runs of spaces
    body = enumerate(layout.sheet.lines[layout.first_line - 1 :], layout.first_line)
    numbered = {at: line for at, line in body if line.lstrip(f"{layout.sheet.delimiter} ")}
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

    width = len(lines[0].split(delimiter))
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
        if dtype == "float64" and not (np.abs(block) < LARGEST).all():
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
    lines: list[str], dtype: str, delimiter: str | None, converters: dict[int | str, Callable[[str], int]]
) -> NDArray[np.int32 | np.float64] | None:
    with warnings.catch_warnings():
        warnings.simplefilter("error", DeprecationWarning)  # or older NumPy would read 1.5 as the integer 1
        try:
            return np.loadtxt(lines, dtype, comments=None, delimiter=delimiter, converters=converters, ndmin=2)
        except ValueError:
            return None


def read_any(layout: Layout, decimal: str, missing: Missing) -> Cells:
    """The thorough way, a cell at a time. It knows every spelling, and says where and why a table is broken."""

    @functools.lru_cache(maxsize=1 << 16)
    def number(text: str) -> float | None:
        if is_gap(text):
            return math.nan if isinstance(missing, str) else missing
        value = TRUTHS.get(text.lower(), parse(text, decimal))
        return value if value is not None and abs(value) < LARGEST else None

    known = {*layout.features, layout.label, *layout.ignored}
    empty = [column for column in range(layout.width) if column not in known]
    features, labels, lines = [], [], []
    for line, cells, found in layout.sheet.rows(layout.first_line):
        if len(cells) > layout.width or found <= layout.features[-1]:
            raise layout.error(
                line, min(found, layout.width), f"expected {layout.width} cells in the row, found {found}"
            )
        cells += [""] * (layout.width - len(cells))
        values = [number(cells[column]) for column in layout.features]
        if None in values:
            column = layout.features[values.index(None)]
            raise layout.error(line, column, _why_not(cells[column], decimal))
        for column in empty:
            if cells[column]:
                raise layout.error(line, column, f"found {cells[column]!r} in a column that is otherwise empty")
        features.append(np.array(values, np.float32))
        lines.append(line)
        if layout.label is not None:
            labels.append(cells[layout.label])
    return Cells(np.stack(features), labels, lines)


def _why_not(text: str, decimal: str) -> str:
    if is_gap(text):
        shown = f" ({text!r})" if text else ""
        return f'the value is missing{shown}. Pass missing="drop" to leave such rows out, or a number to fill in'
    if parse(text, decimal) is not None:
        return f"{text[:40]} is too large for float32"
    if is_number(text):
        return f"{text!r} does not fit the table's decimal {_MARK_NAMES[decimal]}"
    return f"{text[:40]!r} is not a number. If the column is no feature, name it in label= or ignore="
