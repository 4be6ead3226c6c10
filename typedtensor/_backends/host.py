"""How each dtype is stored in a NumPy array."""

from typing import Any

import numpy as np

from typedtensor._dtypes import DTYPES, DType, bfloat16, bool_, computed_as
from typedtensor._kernels.formulas import limits
from typedtensor._kernels.traits import HostArray

# NumPy has no bfloat16, so its bits travel as uint16.
STORED_AS: dict[type[DType], np.dtype[Any]] = {
    dtype: np.dtype({bfloat16: "uint16", bool_: "bool"}.get(dtype, dtype.__name__)) for dtype in DTYPES
}


def decode(stored: HostArray, dtype: type[DType]) -> HostArray:
    """Stored values as numbers to compute with, which for a half is float32."""
    if dtype is bfloat16:
        return np.asarray(stored.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return stored.astype(STORED_AS[computed_as(dtype)], copy=False)


def encode(values: HostArray, dtype: type[DType]) -> HostArray:
    """Values as `dtype` stores them, rounded to nearest with ties to even."""
    with np.errstate(over="ignore", invalid="ignore"):
        if dtype is not bfloat16:
            return np.asarray(values, STORED_AS[dtype])
        floats = np.asarray(values, np.float32)
        bits = floats.view(np.uint32)
        rounded = (bits + np.uint32(0x7FFF) + ((bits >> np.uint32(16)) & np.uint32(1))) >> np.uint32(16)
        return np.where(np.isnan(floats), 0x7FC0, rounded).astype(np.uint16)


def with_plain_bools(stored: HostArray) -> HostArray:
    """Kernels take a bool's byte to be 0 or 1. NumPy lets true be any other too, and Pillow makes it 255."""
    if stored.dtype.kind != "b" or not stored.size:
        return stored
    unrepeated = stored[(*[slice(None if stride else 1) for stride in stored.strides], ...)].view(np.uint8)
    return stored if unrepeated.max() <= 1 else np.broadcast_to(unrepeated != 0, stored.shape)


def convert(values: HostArray, dtype: type[DType]) -> HostArray:
    """As `encode`, and a float goes to an integer as the kernels take it there: saturating, and NaN gives 0."""
    if values.dtype.kind != "f" or dtype.kind != "int":
        return encode(values, dtype)
    low, high = (np.array(limit, STORED_AS[dtype]) for limit in limits(dtype))
    wide = values.astype(np.float64)
    inside = encode(np.where(np.isnan(wide), 0, wide), dtype)
    return np.where(wide <= float(low), low, np.where(wide >= float(high), high, inside))


def largest_finite(dtype: type[DType]) -> float:
    return (2 - 2**-7) * 2.0**127 if dtype is bfloat16 else float(np.finfo(STORED_AS[dtype]).max)
