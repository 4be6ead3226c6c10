"""Works out where a table starts, and what each of its columns is for."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import EllipsisType

from typedtensor._errors import FormatError
from typedtensor.data._csv.numbers import is_missing, is_number
from typedtensor.data._csv.sheet import Row, Sheet

Column = str | int

_LABEL_NAMES = ("label", "class")


@dataclass
class Layout:
    """Columns count from 0 here, and from 1 in messages. One that is in none of the three roles must be empty."""

    sheet: Sheet
    first_line: int
    header: Row | None
    width: int
    features: list[int] = field(default_factory=list)
    label: int | None = None
    ignored: set[int] = field(default_factory=set)

    def name(self, column: int) -> str:
        names = self.header.cells if self.header else []
        return names[column] if column < len(names) else ""

    def error(self, line: int, column: int, cause: str) -> FormatError:
        name = f" ({self.name(column)})" if self.name(column) else ""
        return FormatError(f"{self.sheet.path}, line {line}, column {column + 1}{name}: {cause}")

    def columns_called(self, names: Sequence[str]) -> list[int]:
        folded = [name.strip().casefold() for name in names]
        return [column for column in range(self.width) if self.name(column).casefold() in folded]

    def find(self, wanted: Column) -> int:
        path = self.sheet.path
        if not isinstance(wanted, str):
            if not -self.width <= wanted < self.width:
                raise FormatError(f"{path}: there is no column at index {wanted}, since the table has {self.width}")
            return wanted % self.width
        if self.header is None:
            raise FormatError(f"{path}: no header names a column {wanted!r}. Pass the column's index instead")
        alike = self.columns_called([wanted])
        found = [column for column in alike if self.name(column) == wanted] or alike
        if not found:
            names = ", ".join(self.header.cells[:20]) + (", ..." if self.width > 20 else "")
            raise FormatError(f"{path}, line {self.header.line}: no column is called {wanted!r}. There are: {names}")
        if len(found) > 1:
            raise self.error(self.header.line, found[1], f"column {found[0] + 1} has this name too. Pass an index")
        return found[0]


def find_layout(
    sheet: Sheet, header: bool | None, label: Column | EllipsisType | None, ignore: Sequence[Column]
) -> Layout:
    sample = sheet.sample()
    if not sample:
        raise FormatError(f"{sheet.path}: the file is empty")
    used, numeric = _survey(sample)
    known_names = [*_LABEL_NAMES, *(name for name in (label, *ignore) if isinstance(name, str))]
    names = None if header is False else _find_header(sample, used, numeric, known_names, certain=bool(header))

    body = [row for row in sample if row.line > names.line] if names else list(itertools.dropwhile(_is_comment, sample))
    if not body:
        raise FormatError(f"{sheet.path}: the file has no rows of numbers")
    if names:
        names = Row(names.line, [names.cells[0].removeprefix("# "), *names.cells[1:]])  # as numpy.savetxt writes it
    layout = Layout(sheet, body[0].line, names, len(names.cells) if names else max(used, default=0) + 1)
    if header is None and names is None:
        _check_is_data(layout, body, numeric)

    layout.ignored = {layout.find(column) for column in ignore}
    start = min(used, default=0)  # a table need not begin in a sheet's first column
    columns = [column for column in range(layout.width) if layout.name(column) or column >= start]
    if names:
        columns = [column for column in columns if layout.name(column) or column in used]
    columns = [column for column in columns if column not in layout.ignored]
    if label is not None:
        layout.label = _guess_label(layout, columns) if label is ... else layout.find(label)
    if names and not layout.name(start) and start in used and start != layout.label:
        layout.ignored.add(start)  # pandas and R write their row names in a first column with no name
    layout.features = [column for column in columns if column != layout.label and column not in layout.ignored]
    if not layout.features:
        raise layout.error(
            layout.first_line,
            0,
            "no column is left for features. Cells are parted by a comma, semicolon or tab:"
            " pass delimiter= for another, or label=None if the table has no labels",
        )
    return layout


def _survey(sample: list[Row]) -> tuple[set[int], set[int]]:
    """The columns that the rows of data fill, and those that they mostly fill with numbers."""
    numbers = [{column for column, cell in enumerate(row.cells) if is_number(cell)} for row in sample]
    rows = [(row, columns) for row, columns in zip(sample, numbers, strict=True) if columns]
    if not rows:
        return set(range(max(len(row.cells) for row in sample))), set()
    widths = Counter(len(row.cells) for row, _ in rows)
    width = max(widths, key=lambda each: (widths[each], each))
    rows = [(row, columns) for row, columns in rows if len(row.cells) == width]
    used = {column for row, _ in rows for column, cell in enumerate(row.cells) if cell}
    counts = Counter(column for _, columns in rows for column in columns)
    return used, {column for column, count in counts.items() if 2 * count >= len(rows)}


def _find_header(sample: list[Row], used: set[int], numeric: set[int], known: list[str], certain: bool) -> Row | None:
    """The row of names. Whatever is above it is a title."""

    def cell(row: Row, column: int) -> str:
        return row.cells[column] if column < len(row.cells) else ""

    def is_data(row: Row) -> bool:
        return bool(numeric) and all(is_number(cell(row, column)) for column in numeric)

    def names_every_column(row: Row) -> bool:
        return all(cell(row, column) for column in sorted(used)[1:] or used)

    above_data = list(itertools.takewhile(lambda row: not is_data(row), sample))
    wanted = {name.strip().casefold() for name in known}
    # A header may be numbers but for one name, as in `label,0,1,2`, and would then pass for data.
    for row in sample[: len(above_data) + 1]:
        if names_every_column(row) and any(text.casefold() in wanted and not is_number(text) for text in row.cells):
            return row
    wordy = [row for row in above_data if not any(map(is_number, row.cells)) and not all(map(is_missing, row.cells))]
    if found := next(filter(names_every_column, wordy), None):
        return found
    return next(filter(names_every_column, sample), sample[0]) if certain else None


def _is_comment(row: Row) -> bool:
    """`sep=;` is how a file tells Excel its delimiter."""
    return row.cells[0].startswith(("#", "sep=")) and not any(map(is_number, row.cells))


def _check_is_data(layout: Layout, body: list[Row], numeric: set[int]) -> None:
    """Refuse a first row that could as well be a header."""

    def counts_up(row: Row) -> bool:
        numbers = [int(cell) for cell in row.cells if cell.isdecimal() and len(cell) < 10]
        return len(numbers) >= 10 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))

    first = body[0]
    if len(body) > 1 and counts_up(first) and not counts_up(body[1]):
        raise layout.error(first.line, 0, "this row counts up, as column names might. Pass header=True or header=False")
    for column, cell in enumerate(first.cells):
        if column in numeric and not is_number(cell) and not is_missing(cell):
            if len(first.cells) < layout.width:
                cause = f"{cell!r} is neither data nor a header for all {layout.width} columns. Mend or delete the line"
            else:
                cause = f"{cell!r} is not a number, though others in its row are. If they are names, pass header=True"
            raise layout.error(first.line, column, cause)


def _guess_label(layout: Layout, columns: list[int]) -> int | None:
    if layout.header is None or not columns:
        return min(columns, default=None)
    named = [column for column in layout.columns_called(_LABEL_NAMES) if column in columns]
    if len(named) > 1:
        raise layout.error(
            layout.header.line, named[1], f"this or column {named[0] + 1} may be the labels. Pass label="
        )
    if not named and not layout.name(columns[0]):
        raise layout.error(layout.header.line, columns[0], "with no name, this may be labels or row names. Pass label=")
    return (named or columns)[0]
