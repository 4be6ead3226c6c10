"""The border with Python and NumPy: values in, and values out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from typedtensor import _rules
from typedtensor._backends.host import STORED_AS, convert, decode, with_plain_bools
from typedtensor._core.context import context, refuse
from typedtensor._core.tensor import NoValues, TensorBase, buffer_of, is_tensor, new_tensor, note_cut
from typedtensor._devices import Cpu, Device
from typedtensor._dtypes import DType, bfloat16, bool_, float32, int64
from typedtensor._errors import DTypeError, ShapeError
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.traits import HostArray
from typedtensor._ops import _checks
from typedtensor._ops._typing import AnyDT, NewDev
from typedtensor._types import NoTape

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor, Tensor

# By name, which also finds the bfloat16 of the ml_dtypes package, as JAX uses it.
_BY_NAME = {stored.name: dtype for dtype, stored in STORED_AS.items() if dtype is not bfloat16} | {"bfloat16": bfloat16}


def _dtype_of(op: str, array: HostArray) -> type[DType]:
    if array.dtype.name not in _BY_NAME:
        raise DTypeError(f"{op}: there is no dtype for NumPy's {array.dtype}. Use tt.tensor(array, dtype=...).")
    return _BY_NAME[array.dtype.name]


def from_stored(stored: HostArray, dtype: type[DType], device: Device) -> AnyTensor:
    """The reverse of `stored_values`. It may share the array's memory."""
    _rules.fits("tensor", stored.shape)
    if context.dry_run is not None:
        return new_tensor(context.dry_run.constant(stored, dtype), device)
    if not stored.flags.aligned:
        stored = stored.copy()
    return new_tensor(device._backend.memory.upload(with_plain_bools(stored), dtype), device)


def from_host(values: HostArray, dtype: type[DType], device: Device) -> AnyTensor:
    """A tensor that may share the memory of `values`."""
    return from_stored(convert(values, dtype), dtype, device)


def _first_element(data: object) -> object:
    """What nested lists begin with. A tensor among them is refused, since reading it would drop its tape."""
    level = [data]
    for _ in range(_rules.MAX_RANK + 1):
        if any(issubclass(kind, TensorBase) for kind in set(map(type, level))):
            raise TypeError("tensor: the list holds tensors. Join them with tt.stack, or read each with .item().")
        if not isinstance(level[0], list | tuple) or not level[0]:
            return level[0]
        level = [item for row in level if isinstance(row, list | tuple) for item in row]
    raise ShapeError(f"tensor: the lists nest deeper than the {_rules.MAX_RANK} dims that a tensor can have")


def tensor(
    data: object, *, dtype: type[AnyDT] | None = None, device: NewDev | None = None
) -> Tensor[Any, AnyDT, NewDev, NoTape]:
    """A copy of a number, nested lists or an array. Python floats give float32 and ints int64; arrays keep theirs.

    >>> tt.tensor([[1.0, 2.0], [3.0, 4.0]])
    tensor([[1., 2.],
            [3., 4.]], shape=(2, 2), dtype=float32, device=Cpu(), tape=NoTape)
    """
    if is_tensor(data):
        raise TypeError("tensor: this is a tensor already. Use .detach(), .astype(dtype) or .to(device).")
    first = _first_element(data)
    from_python = isinstance(first, int | float | list | tuple | range)
    try:
        array = np.array(np.asarray(data), order="C")
    except ValueError as error:
        raise ShapeError("tensor: the rows of the data differ in length") from error
    if array.dtype.name == "bfloat16":
        array, dtype = array.astype(np.float32), dtype or _BY_NAME["bfloat16"]
    if array.dtype.kind not in "fiub":
        raise DTypeError(
            f"tensor: expected real numbers of at most 64 bits, got {type(first).__name__} as {array.dtype}"
        )
    if dtype is None:
        wanted = {"f": float32, "b": bool_}.get(array.dtype.kind, int64) if from_python else _dtype_of("tensor", array)
    else:
        wanted = _checks.dtype_or("tensor", dtype, float32)
    if (
        wanted.kind == "int"
        and array.dtype.kind in "iu"
        and array.size
        and not np.can_cast(array.dtype, STORED_AS[wanted])
    ):
        for end in (array.min(), array.max()):
            _checks.scalar("tensor", end, wanted)
    return from_host(array, wanted, _checks.device_or_cpu("tensor", device))


def from_numpy(array: HostArray) -> Tensor[Any, Any, Cpu, NoTape]:
    """A tensor that shares an array's memory, which the caller must then leave alone.

    >>> import numpy as np
    >>> tt.from_numpy(np.arange(3, dtype=np.int32)).dtype
    int32
    """
    if not isinstance(array, np.ndarray) or isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"from_numpy: expected a NumPy array, got {type(array).__name__}. tt.tensor takes any data.")
    dtype = _dtype_of("from_numpy", array)
    return from_stored(
        np.asarray(array.view(np.uint16) if dtype is bfloat16 else array, STORED_AS[dtype]), dtype, Cpu()
    )


def buffer_to_read(x: AnyTensor) -> Buffer:
    """Every way for a tensor's values to leave the library starts here."""
    refuse(
        "a tensor's values cannot be read",
        "That is what item(), tolist(), numpy(), print(x), `if x > 0` and x[mask] do. Return the tensor and read it"
        " outside, or choose with tt.where.",
    )
    note_cut(x)
    data = buffer_of("reading a tensor's values", x._data)
    return data if context.dry_run is None else context.dry_run.read(x._device, data)


def stored_values(x: AnyTensor) -> HostArray:
    """x's elements as they are stored, in memory that will never change."""
    stored: HostArray = x._device._backend.memory.download(buffer_to_read(x))
    return stored if x._variable is None else stored.copy()


def numpy(x: Tensor[Any, Any, Any, Any]) -> HostArray:
    """The values as an array, read-only where it may share the tensor's memory. bfloat16 comes as float32.

    >>> tt.tensor([1, 2]).numpy()
    array([1, 2])
    """
    stored = stored_values(x)
    if x.dtype is bfloat16:
        return decode(stored, bfloat16)
    view = stored.view()
    view.flags.writeable = x._variable is not None
    return view


def as_array(x: Tensor[Any, Any, Any, Any], dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
    if copy is False and (x._device is not Cpu() or x._variable is not None or x.dtype is bfloat16):
        raise ValueError("this tensor cannot become an array without a copy")
    return np.array(numpy(x), dtype, copy=copy)


def numpy_dtype(x: Tensor[Any, Any, Any, Any]) -> np.dtype[Any]:
    """The dtype of `numpy()`. JAX asks NumPy for it before it converts a tensor."""
    return STORED_AS[float32 if x.dtype is bfloat16 else x.dtype]


def tolist(x: Tensor[Any, Any, Any, Any]) -> Any:  # Any: lists nest as deep as the shape
    """The values as nested lists of Python numbers.

    >>> tt.eye(2, dtype=tt.int64).tolist()
    [[1, 0], [0, 1]]
    """
    # The copy refuses at once a broadcast view that is too large, whose lists would fill the memory bit by bit.
    return numpy(x).copy().tolist()


def item(x: Tensor[Any, Any, Any, Any]) -> float:
    """The one value of a tensor with one element, as a Python float, int or bool.

    >>> tt.tensor([2.5]).item()
    2.5
    """
    _rules.item(x.shape)
    value: float = decode(x._device._backend.memory.download(buffer_to_read(x)), x.dtype).item()
    return value


def describe(x: Tensor[Any, Any, Any, Any]) -> str:
    values = "no values"
    if not isinstance(x._data, NoValues):
        values = np.array2string(numpy(x), precision=4, separator=", ", prefix="tensor(", threshold=200)
    return f"tensor({values}, shape={x.shape}, dtype={x.dtype}, device={x.device}, tape={x.tape.__name__})"
