"""What an op does on the host: it works out small tables from sizes, and looks at small tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from typedtensor._backends.host import encode
from typedtensor._core.apply import apply
from typedtensor._core.context import substitutable
from typedtensor._core.primitives.effects import TRANSFER, Trip
from typedtensor._core.tensor import constant
from typedtensor._dtypes import DType
from typedtensor._kernels.traits import HostArray

if TYPE_CHECKING:
    from typedtensor._tensor import AnyTensor


def table(values: HostArray, dtype: type[DType], beside: AnyTensor) -> AnyTensor:
    """A constant on the device of `beside`."""
    return constant(beside._device._backend.memory.upload(encode(values, dtype), dtype), beside._device)


@substitutable
def checked_on_host(name: str, x: AnyTensor, check: Callable[[HostArray], None]) -> AnyTensor:
    """x, once `check` has seen its values and not raised. A compiled function checks on every call.

    Under `vmap` the values have further axes in front.
    """

    def on_host(values: HostArray) -> HostArray:
        check(values)
        return values.copy()

    return apply(name, TRANSFER, Trip(x._device, x._device, on_host), x)
