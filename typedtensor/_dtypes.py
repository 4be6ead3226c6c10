"""Element types. Each is a class, so one name serves in an annotation and as a value."""

from typing import ClassVar, Literal


class _Named(type):
    def __repr__(cls) -> str:
        return cls.__name__


class DType(metaclass=_Named):
    """The base of the eight dtypes."""

    itemsize: ClassVar[int]
    kind: ClassVar[Literal["float", "int", "bool"]]


class float16(DType):
    """IEEE half precision. Kernels compute and sum it in float32."""

    itemsize, kind = 2, "float"


class bfloat16(DType):
    """The upper half of a float32. Kernels compute and sum it in float32."""

    itemsize, kind = 2, "float"


class float32(DType):
    """IEEE single precision, the dtype of Python floats and of a new module."""

    itemsize, kind = 4, "float"


class float64(DType):
    """IEEE double precision."""

    itemsize, kind = 8, "float"


class int32(DType):
    """A signed 32-bit integer that wraps around."""

    itemsize, kind = 4, "int"


class int64(DType):
    """A signed 64-bit integer that wraps around, the dtype of Python ints."""

    itemsize, kind = 8, "int"


class uint8(DType):
    """An unsigned byte that wraps around."""

    itemsize, kind = 1, "int"


class bool_(DType):
    """True or false, the dtype of comparisons and masks."""

    itemsize, kind = 1, "bool"


DTYPES: tuple[type[DType], ...] = (float16, bfloat16, float32, float64, int32, int64, uint8, bool_)


def computed_as(dtype: type[DType]) -> type[DType]:
    """The dtype that arithmetic on `dtype` runs in: halves are for storage only."""
    return float32 if dtype is float16 or dtype is bfloat16 else dtype


def summed_as(dtype: type[DType]) -> type[DType]:
    """The dtype of a sum or a product. As in NumPy, small integers widen so that a count does not wrap."""
    return dtype if dtype.kind == "float" else int64
