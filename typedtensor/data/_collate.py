"""Joins samples into a batch of the same structure."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from typedtensor import _rules
from typedtensor._backends.host import STORED_AS, convert, encode
from typedtensor._core.tensor import is_tensor
from typedtensor._devices import Cpu
from typedtensor._dtypes import DType, bfloat16, bool_, float32, int32, int64
from typedtensor._errors import DTypeError, ShapeError
from typedtensor._kernels.traits import HostArray
from typedtensor._ops import _checks
from typedtensor._ops.dlpack import from_dlpack
from typedtensor._ops.interop import from_stored, stored_values
from typedtensor._tensor import AnyTensor

Values = TypeVar("Values", covariant=True)
Mask = TypeVar("Mask", covariant=True)
Pad: TypeAlias = float | Mapping[Any, float] | None  # Any: names or places, and a Mapping's keys are invariant

_OF_ARRAYS: dict[np.dtype[Any], type[DType]] = {
    **{stored: dtype for dtype, stored in STORED_AS.items() if dtype is not bfloat16},
    **{np.dtype(name): int32 for name in ("int8", "int16", "uint16")},
    np.dtype("uint32"): int64,
}
_OF_NUMBERS: dict[str, type[DType]] = {"b": bool_, "i": int64, "f": float32}
_WIDTHS: dict[type[DType], int] = {bool_: 0, int64: 1, float32: 2}


class Padded(NamedTuple, Generic[Values, Mask]):
    """Sequences that are filled up to one length, (Batch, length, ...), and a mask (Batch, length), false at padding.

    >>> tokens, mask = tt.data.collate([[5, 6], [7]], pad=0)
    >>> tokens.tolist(), mask.tolist()
    ([[5, 6], [7, 0]], [[True, True], [True, False]])
    """

    values: Values
    mask: Mask


def collate(samples: Sequence[object], *, pad: Pad = None, pad_to_multiple_of: int = 1) -> Any:  # the plugin types it
    """What a `Loader` makes of a list of samples, for a `collate_fn` to build on. The options are the loader's.

    >>> batch = tt.data.collate([{"x": [0.5, 1.5], "name": "a"}, {"x": [2.5, 3.5], "name": "b"}])
    >>> batch["x"].shape, batch["name"]
    ((2, 2), ['a', 'b'])
    """
    if not isinstance(samples, list | tuple):
        raise TypeError(f"collate: expected a list of samples, got {type(samples).__name__}")
    if not samples:
        raise ValueError("collate: there are no samples")
    return Collator("collate", pad, pad_to_multiple_of)(samples, range(len(samples)))


class Collator:
    def __init__(self, op: str, pad: Pad, multiple: int) -> None:
        self.op = op
        given = pad if isinstance(pad, Mapping) else {} if pad is None else {"": pad}
        if pad is True or pad is False:
            raise TypeError(f"{op}: pad is the value to fill with, as in pad=0")
        self.fills = {str(field): _checks.number(f"{op}: pad", value) for field, value in given.items()}
        self.multiple = _rules.integer(op, "pad_to_multiple_of", multiple, 1)
        if self.multiple > 1 and not self.fills:
            raise ValueError(f"{op}: pad_to_multiple_of needs a value to fill with, as in pad=0")

    def __call__(self, samples: Sequence[object], indices: Sequence[int]) -> object:
        """`indices` are what errors call the samples."""
        joiner = _Joiner(self, indices)
        batch = joiner.field(samples, "", None)
        if unused := [field for field in self.fills if field not in joiner.padded]:
            what = f"{unused[0]}, which is no field of sequences" if unused[0] else "a value, but there is no sequence"
            raise ValueError(f"{self.op}: pad has {what}. The fields are: {', '.join(joiner.leaves)}")
        return batch


class _Joiner:
    """The work on one batch. A field has a dotted name, such as `1.tokens`, and the whole sample's is empty."""

    def __init__(self, settings: Collator, indices: Sequence[int]) -> None:
        self._settings, self._indices = settings, indices
        self.padded: set[str] = set()
        self.leaves: list[str] = []

    def field(self, values: Sequence[Any], name: str, padding: str | None) -> object:  # Any: a sample's part
        """`padding` is the key of `pad` that covers the field."""
        padding = name if name in self._settings.fills else padding
        first = next((each for each in values if not isinstance(each, list) or each), values[0])
        kind = _kind(first)

        def is_alike(x: object) -> bool:
            return _kind(x) == kind or (type(x) is list and not x and isinstance(first, list))

        if isinstance(first, list) or len(set(map(type, values))) > 1:  # or else the class has settled it
            self._expect(values, first, name, TypeError, is_alike, lambda x: f"of type {type(x).__name__}")
        if kind in ("numbers", "other"):
            self.leaves.append(name or "the sample itself")
            return self._numbers(values, name, padding) if kind == "numbers" else list(values)
        if kind == "image":
            raise TypeError(f"{self._where(name)} is a Pillow image. Make it a tensor with tt.data.ImageTransform.")

        parts = [_parts(each) for each in values]
        keys = parts[0].keys()
        self._expect(parts, parts[0], name, ValueError, lambda x: x.keys() == keys, lambda x: f"made of {list(x)}")
        prefix = f"{name}." if name else ""
        joined = {key: self.field([each[key] for each in parts], f"{prefix}{key}", padding) for key in keys}
        if kind == "dict":
            return joined
        if kind == "dataclass":  # not built anew, since its constructor may check what a sample is
            batch = copy.copy(first)
            for key, value in joined.items():
                object.__setattr__(batch, key, value)
            return batch
        return getattr(first, "_make", tuple if kind == "tuple" else list)(joined.values())

    def _numbers(self, values: Sequence[object], name: str, padding: str | None) -> object:
        if set(map(type, values)) <= {int, float, bool}:  # the usual labels, all at once
            whole = self._array(values, name, 0)
            return _tensor(encode(whole.array, whole.dtype), whole.dtype)
        rows = [self._array(each, name, place) for place, each in enumerate(values)]
        # Python's numbers have no dtype of their own, so 1 may stand beside 1.5, and an empty list beside anything.
        first = next((x for x in rows if x.has_dtype), None)
        first = first or max(rows, key=lambda x: (x.array.size > 0, _WIDTHS[x.dtype]))
        dtype = first.dtype
        if padding is not None and not first.has_dtype and not first.array.size:
            dtype = int64 if isinstance(self._settings.fills[padding], int) else float32

        def fits(x: _Row) -> bool:
            return x.dtype is dtype or not (x.has_dtype or (first.has_dtype and x.array.size))

        self._expect(rows, first, name, DTypeError, fits, lambda x: str(x.dtype))
        arrays = [x.array if x.has_dtype else encode(x.array, dtype) for x in rows]
        if padding is not None and first.array.ndim:
            self.padded.add(padding)
            return self._padded(arrays, dtype, name, self._settings.fills[padding])
        shape, advice = arrays[0].shape, ". Give pad= for sequences of several lengths."
        self._expect(arrays, arrays[0], name, ShapeError, lambda x: x.shape == shape, _shape_of, advice)
        return _tensor(np.array(arrays, STORED_AS[dtype], order="C"), dtype)

    def _padded(self, arrays: list[HostArray], dtype: type[DType], name: str, fill: float) -> object:
        first = max(arrays, key=lambda x: x.shape[:1])

        def fits(x: HostArray) -> bool:
            return x.shape == (0,) or (x.ndim > 0 and x.shape[1:] == first.shape[1:])

        self._expect(arrays, first, name, ShapeError, fits, _shape_of, ". Only the first axis is padded.")
        stored = convert(np.array(fill if abs(fill) < 2**63 else float(fill)), dtype)
        if dtype.kind != "float" and stored.item() != fill:
            raise DTypeError(f"{self._where(name)} is {dtype}, which cannot hold pad's {fill}. Give pad a dict.")
        length = len(first) + -len(first) % self._settings.multiple
        batch = np.full(_rules.fits(self._settings.op, (len(arrays), length, *first.shape[1:])), stored)
        for row, array in zip(batch, arrays, strict=True):
            if array.size:
                row[: len(array)] = array
        mask = np.arange(length) < np.array([[len(array)] for array in arrays])
        return Padded(_tensor(batch, dtype), _tensor(mask, bool_))

    def _array(self, value: Any, name: str, place: int) -> _Row:  # Any: some library's array
        if type(value) is np.ndarray and (dtype := _OF_ARRAYS.get(value.dtype)):
            return _Row(value, dtype, True)
        if hasattr(value, "detach") and not is_tensor(value):  # PyTorch's, whose bfloat16 NumPy cannot take
            value = value.detach().cpu()
            value = from_dlpack(value) if "bfloat16" in str(value.dtype) else value.numpy()
        if is_tensor(value):
            return _Row(stored_values(value), value.dtype, True)
        try:
            array = np.asarray(value)
        except ValueError:
            raise ShapeError(f"{self._where(name, place)} holds lists of several lengths") from None
        is_python = type(_innermost(value)) in (int, float, bool, list)
        dtype = _OF_NUMBERS.get(array.dtype.kind) if is_python else _OF_ARRAYS.get(array.dtype.newbyteorder("="))
        if dtype is None:
            raise DTypeError(f"{self._where(name, place)} holds NumPy's {array.dtype}, for which there is no dtype")
        return _Row(array, dtype, not is_python)

    def _where(self, name: str, place: int = 0) -> str:
        return f"{self._settings.op}: {f'the field {name} of ' if name else ''}sample {self._indices[place]}"

    def _expect(
        self,
        values: Sequence[Any],
        model: object,
        name: str,
        error: type[Exception],
        fits: Callable[[Any], bool],
        describe: Callable[[Any], str],
        advice: str = "",
    ) -> None:
        """Raise for the first value that does not fit `model`, which is one of them."""
        for place, each in enumerate(values):
            if not fits(each):
                other = self._indices[next(n for n, x in enumerate(values) if x is model)]
                raise error(
                    f"{self._where(name, place)} is {describe(each)}, but for sample {other} it is {describe(model)}"
                    + advice
                )


class _Row(NamedTuple):
    array: HostArray  # as `dtype` is stored, if it has one of its own
    dtype: type[DType]
    has_dtype: bool


def _tensor(stored: HostArray, dtype: type[DType]) -> AnyTensor:
    return from_stored(stored, dtype, Cpu())


def _shape_of(array: HostArray) -> str:
    return f"of shape {_rules.show(array.shape)}"


def _innermost(value: object) -> object:
    while isinstance(value, list) and value:
        value = value[0]
    return value


def _kind(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return "other" if value.dtype.kind in "OSUMm" else "numbers"
    if isinstance(value, int | float) or hasattr(value, "__dlpack__"):
        return "numbers"
    if isinstance(value, Mapping):
        return "dict"
    if isinstance(value, tuple):
        return "tuple"
    if isinstance(value, list):
        inner = _innermost(value)
        if isinstance(inner, int | float | np.number | np.bool_ | list):
            return "numbers"
        # `[image, label]` is a tuple in all but name. Words, or a record for each object, are left as they are.
        return "list" if inner is value[0] and _kind(inner) in ("numbers", "image") else "other"
    if dataclasses.is_dataclass(value):
        return "dataclass"
    return "image" if type(value).__module__.startswith("PIL.") else "other"


def _parts(value: Any) -> Mapping[Any, object]:  # Any: a container of a kind that `_kind` has found
    if type(value) is tuple or type(value) is list:
        return dict(enumerate(value))
    if isinstance(value, tuple | list):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if isinstance(value, Mapping):
        return value
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
