"""Tables of numbers, read from CSV files."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from types import EllipsisType
from typing import Any, Generic, Literal, NewType, overload

from typing_extensions import TypeVar

from typedtensor._devices import Cpu
from typedtensor._dtypes import float32, int64
from typedtensor._ops.interop import from_numpy
from typedtensor._tensor import Tensor
from typedtensor._types import NoTape, Shape
from typedtensor.data._paths import given_path

Rows = NewType("Rows", int)

Labels = TypeVar("Labels", default=Tensor[Shape[Rows], int64, Cpu, NoTape])


@dataclass(frozen=True, eq=False, repr=False)
class Table(Generic[Labels]):
    """What `read_csv` gives. Only the file knows how many features there are, so state that with `expect_shape`."""

    features: Tensor[Shape[Rows, Any], float32, Cpu, NoTape]
    labels: Labels
    feature_names: tuple[str, ...] | None  # None with no header
    classes: tuple[str, ...] | None  # label i stands for classes[i]; None where the labels are numbers

    def __repr__(self) -> str:
        rows, features = self.features.shape
        return f"Table({rows:,} rows of {features:,} features{', no labels' if self.labels is None else ''})"


@overload
def read_csv(
    path: str | os.PathLike[str],
    label: str | int | EllipsisType = ...,
    *,
    ignore: Sequence[str | int] = (),
    classes: Sequence[str] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    missing: Literal["drop"] | float | None = None,
) -> Table: ...
@overload
def read_csv(
    path: str | os.PathLike[str],
    label: None,
    *,
    ignore: Sequence[str | int] = (),
    classes: Sequence[str] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    missing: Literal["drop"] | float | None = None,
) -> Table[None]: ...
def read_csv(
    path: str | os.PathLike[str],
    label: str | int | EllipsisType | None = ...,
    *,
    ignore: Sequence[str | int] = (),
    classes: Sequence[str] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    missing: Literal["drop"] | float | None = None,
) -> Table[Any]:
    """A table of numbers, plain or gzipped. A broken or ambiguous one is a `FormatError` that says where and why.

    `label` is a column's name or index, or None. By default it is the column called label or class, else the first,
    with a warning where that is doubtful.
    `ignore` lists columns to leave out. Class names are numbered in sorted order, or in the order of `classes`.
    `header`, `delimiter`, `decimal` and `encoding` are found from the file unless they are given.
    A missing value is an error, unless `missing` is "drop", to leave its row out, or a number to take its place.

    >>> path = getfixture("tmp_path") / "pets.csv"
    >>> _ = path.write_text("kilos;class\\n30,5;dog\\n4;cat\\n")
    >>> pets = tt.data.read_csv(path)
    >>> pets.features.tolist(), pets.labels.tolist(), pets.classes
    ([[30.5], [4.0]], [1, 0], ('cat', 'dog'))
    """
    from typedtensor.data._csv import labels, values
    from typedtensor.data._csv.layout import find_layout
    from typedtensor.data._csv.sheet import open_sheet

    ignore = list(ignore) if isinstance(ignore, Iterable) and not isinstance(ignore, str) else [ignore]
    for name, text in {"delimiter": delimiter, "decimal": decimal, "encoding": encoding}.items():
        if not isinstance(text, str | None):
            raise TypeError(f"read_csv: {name} must be a string or None, not {text!r}")
    _check_options([*ignore, *([] if label is None or label is ... else [label])], classes, header, delimiter, decimal)
    if not isinstance(missing, Real | str | None) or (isinstance(missing, str) and missing != "drop"):
        raise ValueError(f'read_csv: missing must be "drop", a number or None, not {missing!r}')
    if isinstance(missing, Real) and values.LARGEST <= abs(missing) < math.inf:
        raise ValueError(f"read_csv: missing={missing} is too large for float32")
    layout = find_layout(open_sheet(given_path("read_csv", path), delimiter, encoding), header, label, ignore)
    cells, mark = values.read_cells(layout, decimal, missing, classes or ())

    found_labels = found_classes = None
    if (column := layout.label) is not None:
        numbers, found_classes = labels.read_labels(layout, column, cells, mark, classes)
        found_labels = from_numpy(numbers)
        if label is ... and classes is None and (doubt := labels.doubt_about(layout, column, cells)):
            place = layout.place(layout.first_line, column)
            layout.doubts.append(f"{place}: taken as the labels, but {doubt}. Choose the column with label=")
    for message in layout.doubts:
        warnings.warn(message, stacklevel=2)
    names = tuple(map(layout.name, layout.features)) if layout.header else None
    return Table(from_numpy(cells.features), found_labels, names, found_classes)


def _check_options(
    columns: list[str | int], classes: Sequence[str] | None, header: object, delimiter: str | None, decimal: str | None
) -> None:
    for column in columns:
        if isinstance(column, bool) or not isinstance(column, str | Integral):
            raise TypeError(f"read_csv: a column is given by its name or its index, not by {column!r}")
    if classes is not None:
        is_list = isinstance(classes, Collection) and not isinstance(classes, str)
        if not is_list or not all(isinstance(name, str) for name in classes):
            raise TypeError(f"read_csv: classes must be a list of names, not {classes!r}")
        if len(set(classes)) < len(classes):
            raise ValueError(f"read_csv: classes holds a name twice: {classes!r}")
    if header is not None and not isinstance(header, bool):  # to pandas, header=0 means that there is one
        raise TypeError(f"read_csv: header must be True, False or None, not {header!r}")
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"read_csv: delimiter must be one character, and no quote or line end, not {delimiter!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f'read_csv: decimal must be "." or ",", not {decimal!r}')
