"""One module for each library, whose `prepare(workload, problem, device, threads, compiled)` returns a step."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# Runs one training step to its end. It returns the loss and, if there is no optimizer to use it, the gradient.
Step = Callable[[], Sequence[Any]]


class Contender(NamedTuple):
    title: str
    module: str
    compiled: bool
    package: str


CONTENDERS = {
    "eager": Contender("typedtensor eager", "with_typedtensor", False, "typedtensor"),
    "compiled": Contender("tt.compile", "with_typedtensor", True, "typedtensor"),
    "torch": Contender("PyTorch eager", "with_torch", False, "torch"),
    "torch-compile": Contender("torch.compile", "with_torch", True, "torch"),
    "jax": Contender("JAX jit", "with_jax", True, "jax"),
}
