"""Turns a file into rows of cells."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from typedtensor._errors import FormatError
from typedtensor.data._csv.numbers import is_gap, is_value
from typedtensor.data._files import unzipped

# A tie goes to the earlier one, since a comma may also be a decimal mark.
DELIMITERS = ("\t", ";", "|", ",")

# A table is not prose, so next to none of it is sampled for how much it looks like a language.
_readings = partial(
    from_bytes, steps=1, chunk_size=1, threshold=inf, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"]
)
_SAMPLE_ROWS = 60
_SAMPLE_COLUMNS = 20


class Row(NamedTuple):
    line: int  # where it starts, counting from 1
    cells: list[str]  # stripped, and without the empty ones at the end
    written: int  # how many cells the file has, with those


@dataclass(frozen=True)
class Sheet:
    path: Path
    lines: list[str]
    delimiter: str

    def rows(self, first_line: int = 1) -> Iterator[Row]:
        """Each row that is not empty."""
        lines = (f"{line}\n" for line in itertools.islice(self.lines, first_line - 1, None))
        # Being strict refuses a quote that never closes, but also the harmless padding in `"cat" , 1`.
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = first_line
        try:
            for raw in reader:
                cells = list(map(str.strip, raw))
                while cells and not cells[-1]:
                    cells.pop()
                if self.delimiter == " " and cells[:1] == ["#"]:  # the mark of a comment is no cell
                    cells[:2] = [" ".join(cells[:2])]
                if cells:
                    yield Row(line, cells, len(cells if self.delimiter == " " else raw))
                line = first_line + reader.line_num
        except csv.Error as error:
            raise FormatError(f"{self.path}, line {line}: a quote is unclosed or out of place ({error})") from error

    def sample(self) -> list[Row]:
        return list(itertools.islice(self.rows(), _SAMPLE_ROWS))


def open_sheet(path: Path, delimiter: str | None, encoding: str | None) -> Sheet:
    text = _text(path, encoding).removeprefix("\N{BYTE ORDER MARK}")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    sheet = Sheet(path, text.split("\n"), delimiter or ",")
    if delimiter:
        return sheet
    best = max((replace(sheet, delimiter=each) for each in DELIMITERS), key=_plausibility)
    # Spaces also stand within cells, so they must explain far more of the file than anything else does.
    spaced = replace(sheet, delimiter=" ")
    return spaced if _plausibility(spaced) >= max(0.5, 2 * _plausibility(best)) else best


def _text(path: Path, encoding: str | None) -> str:
    try:
        with unzipped(path) as file:
            content = file.read()
    except EOFError as error:
        raise FormatError(f"{path}: the gzip data is cut short") from error
    if content.startswith(b"PK\x03\x04"):
        raise FormatError(f"{path}: this is a zip archive or a workbook. Unpack it, or save the sheet as CSV")
    try:
        text = content.decode(encoding) if encoding else _readings(content).best()
    except UnicodeError as error:
        raise FormatError(f"{path}: this is not {encoding} text ({error})") from error
    except LookupError:
        raise ValueError(f"read_csv: there is no text encoding called {encoding!r}") from None
    if text is None:
        raise FormatError(f"{path}: this is not UTF-8, UTF-16 or Windows-1252 text. If it is text, pass encoding=")
    return str(text)


def _plausibility(sheet: Sheet) -> float:
    """How much of the first rows turns out to be numbers, when they are cut at this sheet's delimiter."""
    score = 0.0
    try:
        for row in itertools.islice(sheet.rows(), _SAMPLE_ROWS):
            if len(row.cells) > 1:  # which counts for a little by itself
                filled = [cell for cell in row.cells if cell][:_SAMPLE_COLUMNS]
                score += 0.001 + sum(is_value(cell) or is_gap(cell) for cell in filled) / len(filled)
    except FormatError:
        pass  # the quotes do not fit this delimiter; if it wins even so, reading the rows reports them
    return score
