"""Works out where a table starts, and what each of its columns is for."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import EllipsisType

from typedtensor._errors import FormatError
from typedtensor.data._csv.numbers import is_gap, is_number, is_value
from typedtensor.data._csv.sheet import Row, Sheet

Column = str | int

LABEL_NAMES = ("label", "class")
_YEARS = range(1800, 2200)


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
    doubts: list[str] = field(default_factory=list)  # guesses that the user should be warned of

    def name(self, column: int) -> str:
        names = self.header.cells if self.header else []
        return names[column] if column < len(names) else ""

    def place(self, line: int, column: int) -> str:
        name = f" ({self.name(column)})" if self.name(column) else ""
        return f"{self.sheet.path}, line {line}, column {column + 1}{name}"

    def error(self, line: int, column: int, cause: str) -> FormatError:
        return FormatError(f"{self.place(line, column)}: {cause}")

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
    known_names = [*LABEL_NAMES, *(name for name in (label, *ignore) if isinstance(name, str))]
    has_row_names = header is not False and _has_short_header(sheet, sample)
    if has_row_names:
        sample[0] = sample[0]._replace(cells=["", *sample[0].cells])
    names = None if header is False else _find_header(sample, used, numeric, known_names, bool(header) or has_row_names)

    body = [row for row in sample if row.line > names.line] if names else list(itertools.dropwhile(_is_comment, sample))
    if not body:
        raise FormatError(f"{sheet.path}: the file has no rows of numbers")
    if names:
        names = names._replace(cells=[names.cells[0].removeprefix("# "), *names.cells[1:]])  # as numpy.savetxt has it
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
        candidates = [column for column in columns if column or not has_row_names]
        layout.label = _guess_label(layout, candidates) if label is ... else layout.find(label)
    if names and not layout.name(start) and start in used and start != layout.label:
        layout.ignored.add(start)  # pandas and R write their row names in a first column with no name
    layout.features = [column for column in columns if column != layout.label and column not in layout.ignored]
    if not layout.features:
        raise layout.error(
            layout.first_line,
            0,
            "no column is left for features. Cells are parted by a comma, semicolon, tab or spaces:"
            " pass delimiter= for another, or label=None if the table has no labels",
        )
    return layout


def _survey(sample: list[Row]) -> tuple[set[int], set[int]]:
    """The columns that the rows of data fill, and those that they mostly fill with numbers."""
    rows = [row for row in sample if any(map(is_value, row.cells))]
    if not rows:
        return set(range(max(len(row.cells) for row in sample))), set()
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda each: (widths[each], each))
    written = max(row.written for row in rows if len(row.cells) == width)  # more, where most rows end in gaps
    rows = [row for row in rows if width <= len(row.cells) <= written]
    used = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    counts = Counter(column for row in rows for column, cell in enumerate(row.cells) if is_value(cell))
    return used, {column for column, count in counts.items() if 2 * count >= len(rows)}


def _has_short_header(sheet: Sheet, sample: list[Row]) -> bool:
    """R's write.table gives each row a name, quoted or counting up, and leaves that column out of the header."""
    first, *rows = sample
    names = [row.cells[0] for row in rows]
    if _is_comment(first) or any(map(is_number, first.cells)) or len(set(names)) < len(names):
        return False
    if {row.written for row in rows} != {first.written + 1} or all(len(row.cells) < row.written for row in rows):
        return False
    if not any(is_value(cell) or is_gap(cell) for cell in rows[0].cells[1:]):
        return False  # that is the header, under a title
    if all(sheet.lines[row.line - 1].startswith('"') for row in sample):
        return True
    # With other numbers in front, the extra cell may be half of a number that has a decimal comma.
    counts_up = len(rows) > 1 and names in ([str(at + start) for at in range(len(rows))] for start in (0, 1))
    return len(first.cells) > 1 and (counts_up or not any(map(is_number, names)))


def _find_header(sample: list[Row], used: set[int], numeric: set[int], known: list[str], certain: bool) -> Row | None:
    """The row of names. Whatever is above it is a title."""

    def cell(row: Row, column: int) -> str:
        return row.cells[column] if column < len(row.cells) else ""

    def is_data(row: Row) -> bool:
        return bool(numeric) and all(is_value(cell(row, column)) for column in numeric)

    def names_every_column(row: Row) -> bool:
        return all(cell(row, column) for column in sorted(used)[1:] or used)

    def is_wordy(row: Row) -> bool:
        """Names are no numbers, and unlike `NA,NA` or `unknown,unknown` they tell the columns apart."""
        names = [cell(row, column) for column in numeric] or row.cells
        no_names = all(is_value(text) or is_gap(text) or text.lower().strip("+-") == "inf" for text in names)
        return not (no_names or len(set(names)) == 1 < len(names) or any(map(is_number, row.cells)))

    above_data = list(itertools.takewhile(lambda row: not is_data(row), sample))
    wanted = {name.strip().casefold() for name in known}
    # A header may be numbers but for one name, as in `label,0,1,2`, and would then pass for data.
    for row in sample[: len(above_data) + 1]:
        if names_every_column(row) and any(text.casefold() in wanted and not is_number(text) for text in row.cells):
            return row
    wordy = [row for row in above_data if is_wordy(row) and names_every_column(row)]
    # One with more cells than the data is likelier a title that holds the delimiter.
    fitting = [row for row in wordy if len(row.cells) <= sample[-1].written]
    if found := next(iter(fitting or itertools.filterfalse(_is_comment, wordy)), None):
        return found
    return next(filter(names_every_column, sample), sample[0]) if certain else None


def _is_comment(row: Row) -> bool:
    """`sep=;` is how a file tells Excel its delimiter."""
    start = row.cells[0]
    if start.startswith("# "):
        return True
    return start.startswith(("#", "sep=")) and not is_gap(start) and not any(map(is_number, row.cells))


def _count_in(row: Row) -> range:
    """The row's numbers, if they are whole and count up."""
    numbers = [int(cell) if cell.isdecimal() and len(cell) < 10 else -1 for cell in filter(is_number, row.cells)]
    counted = range(numbers[0], numbers[0] + len(numbers)) if numbers and numbers[0] >= 0 else range(0)
    return counted if numbers == list(counted) else range(0)


def _check_is_data(layout: Layout, body: list[Row], numeric: set[int]) -> None:
    """Refuse a first row that could as well be a header."""
    first, *rest = body
    if rest and (count := _count_in(first)):
        cause = "this row counts up, as column names might. Pass header=True or header=False"
        if count[0] == 0:  # as pandas numbers the columns that have no names
            above_fractions = any(all("." in "".join(row.cells[at : at + 1]) for row in rest) for at in numeric)
            if len(count) > 2 or not first.cells[0] or above_fractions:
                raise layout.error(first.line, 0, cause)
            if first.cells[0] == "0":  # `0,1` is too often data to refuse the file for
                layout.doubts.append(f"{layout.place(first.line, 0)}: read as data, but {cause}")
        elif len(count) >= (2 if count[0] in _YEARS else 10) and not _count_in(rest[0]):
            raise layout.error(first.line, 0, cause)
    for column, cell in enumerate(first.cells):
        if column in numeric and not is_value(cell) and not is_gap(cell):
            if len(first.cells) < layout.width:
                cause = f"{cell!r} is neither data nor a header for all {layout.width} columns. Mend or delete the line"
            else:
                cause = f"{cell!r} is not a number, though others in its row are. If they are names, pass header=True"
            raise layout.error(first.line, column, cause)


def _guess_label(layout: Layout, columns: list[int]) -> int | None:
    if layout.header is None or not columns:
        return min(columns, default=None)
    named = [column for column in layout.columns_called(LABEL_NAMES) if column in columns]
    if len(named) > 1:
        raise layout.error(
            layout.header.line, named[1], f"this or column {named[0] + 1} may be the labels. Pass label="
        )
    if not named and not layout.name(columns[0]):
        raise layout.error(layout.header.line, columns[0], "with no name, this may be labels or row names. Pass label=")
    return (named or columns)[0]
