"""Small tables that an op works out on the host, from sizes alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typedtensor._backends.host import encode
from typedtensor._core.tensor import constant
from typedtensor._dtypes import DType
from typedtensor._kernels.traits import HostArray

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor


def table(values: HostArray, dtype: type[DType], beside: AnyTensor) -> AnyTensor:
    """A constant on the device of `beside`."""
    return constant(beside._device._backend.memory.upload(encode(values, dtype), dtype), beside._device)
