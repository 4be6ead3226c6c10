"""Lets the einops package work on tensors. It finds its back ends among the subclasses of one class."""

from collections.abc import Sequence
from typing import Any

from einops._backends import AbstractBackend

from typedtensor._ops.creation import arange
from typedtensor._ops.einsum import einsum
from typedtensor._ops.join import concat, stack
from typedtensor._tensor import AnyTensor, Tensor


class Backend(AbstractBackend):
    """The base class calls `shape`, `reshape` and the reductions, which are as it expects them."""

    framework_name = "typedtensor"

    def is_appropriate_type(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor)

    def is_float_type(self, x: AnyTensor) -> bool:
        return bool(x.dtype.kind == "float")

    def to_numpy(self, x: AnyTensor) -> Any:
        return x.numpy()

    def arange(self, start: int, stop: int) -> AnyTensor:
        return arange(start, stop)

    def transpose(self, x: AnyTensor, axes: Sequence[int]) -> AnyTensor:
        return x.permute(axes)

    def add_axis(self, x: AnyTensor, new_position: int) -> AnyTensor:
        return x.unsqueeze(new_position)

    def tile(self, x: AnyTensor, repeats: Sequence[int]) -> AnyTensor:
        return x.tile(repeats)

    def stack_on_zeroth_dimension(self, tensors: Sequence[AnyTensor]) -> AnyTensor:
        return stack(tensors)

    def concat(self, tensors: Sequence[AnyTensor], axis: int) -> AnyTensor:
        return concat(tensors, axis)

    def einsum(self, pattern: str, *x: AnyTensor) -> AnyTensor:
        return einsum(pattern, *x)
