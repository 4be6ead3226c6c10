"""`autocast`: products that may round their operands, so that they run on a device's narrow instructions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from typedtensor._core.context import context
from typedtensor._core.primitive import Primitive, Value
from typedtensor._dtypes import DType, bfloat16, float16, float32
from typedtensor._errors import DTypeError

if TYPE_CHECKING:
    from typedtensor._core.primitives.run import Run


@contextmanager
def autocast(dtype: type[DType]) -> Iterator[None]:
    """In this block and thread, float32 products, convolutions and their gradients may round their operands to `dtype`.

    Sums, results and parameters stay float32, so no tensor's type changes. A device that has no instructions for
    `dtype` computes as before. `tt.float32` turns it off for an inner block.

    >>> layer = nn.Linear(64, 64)
    >>> with tt.autocast(tt.bfloat16):
    ...     loss = layer(tt.ones((32, 64)).trace()).sum()
    >>> loss.dtype, loss.backward()[layer.weight].max().item()
    (float32, 32.0)
    """
    if dtype is not bfloat16 and dtype is not float16 and dtype is not float32:
        raise DTypeError(f"autocast: expected tt.bfloat16, tt.float16 or tt.float32, got {dtype!r}")
    before, context.autocast = context.autocast, None if dtype is float32 else dtype
    try:
        yield
    finally:
        context.autocast = before


@cache
def narrowed(primitive: Primitive, dtype: type[DType]) -> Primitive:
    """A primitive that `multiplies`, with its kernels and those of all its derivatives on the narrow instructions."""
    if not primitive.multiplies:
        return primitive

    def on_narrow_backend(kernel: Callable[..., Value] | None) -> Value:
        return kernel and (lambda backend, *rest: kernel(backend.narrowed(dtype), *rest))

    def with_narrow_run(rule: Callable[..., Value] | None) -> Value:
        def narrow(run: Run) -> Run:
            return type(run)(lambda other, *rest: run(narrowed(other, dtype), *rest), run.device, run.state)

        return rule and (lambda run, *rest: rule(narrow(run), *rest))

    kernels = {name: on_narrow_backend(getattr(primitive, name)) for name in ("kernel", "backward")}
    rules = {name: with_narrow_run(getattr(primitive, name)) for name in ("vjp", "jvp", "batch", "expand")}
    return replace(primitive, name=f"{primitive.name} in {dtype}", multiplies=False, **kernels, **rules)
