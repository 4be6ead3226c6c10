"""The type variables of the ops' signatures. They say what any checker can follow, and the plugin does the rest."""

from typing import Any

from typing_extensions import TypeVar

from typedtensor._devices import Cpu, Device
from typedtensor._dtypes import DType, float32, int64
from typedtensor._types import DT, Dev, Tp

__all__ = ["DT", "AnyDT", "Dev", "FloatDT", "IntDT", "LikeDT", "LikeDev", "NewDev", "S", "ToDT", "ToDev", "Tp"]

S = TypeVar("S", bound=tuple[Any, ...])
ToDT = TypeVar("ToDT", bound=DType)
ToDev = TypeVar("ToDev", bound=Device)

# For `dtype=` and `device=` of a new tensor: the default is what leaving the argument out gives.
FloatDT = TypeVar("FloatDT", bound=DType, default=float32)
IntDT = TypeVar("IntDT", bound=DType, default=int64)
AnyDT = TypeVar("AnyDT", bound=DType, default=Any)
NewDev = TypeVar("NewDev", bound=Device, default=Cpu)
LikeDT = TypeVar("LikeDT", bound=DType, default=DT)
LikeDev = TypeVar("LikeDev", bound=Device, default=Dev)
