"""A training step of each model for each contender, all from the same weights."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

from benchmarks.models import libraries
from benchmarks.models.definitions import MODELS, Size


class Contender(NamedTuple):
    library: Callable[[str], libraries.Library]
    compiled: bool = False
    autocast: bool = False
    graphs: bool = False  # CUDA's


CONTENDERS = {
    "eager": Contender(libraries.ours),
    "compiled": Contender(libraries.ours, compiled=True),
    "torch": Contender(libraries.pytorch),
    "torch-compile": Contender(libraries.pytorch, compiled=True),
    "eager-bf16": Contender(libraries.ours, autocast=True),
    "compiled-bf16": Contender(libraries.ours, compiled=True, autocast=True),
    "torch-bf16": Contender(libraries.pytorch, autocast=True),
    "compiled-graphs": Contender(libraries.ours, compiled=True, graphs=True),
}


def first_weights(name: str) -> dict[str, Any]:
    import typedtensor as tt

    tt.manual_seed(0)
    return {key: x.numpy() for key, x in MODELS[name](libraries.ours("cpu"), Size(0))[0].state_dict().items()}


def prepare(
    name: str, contender: str, size: Size, device: str = "cpu", threads: int = 1, lr: float = 1e-5
) -> Callable[[], Any]:
    """A function that takes one step with AdamW, waits for it, and gives the loss.

    The default rate never learns the one batch by heart, which would fill the gradients with slow subnormal numbers.
    """
    library, compiled, autocast, graphs = CONTENDERS[contender]
    lib = library(device)
    lib.set_threads(threads)
    model, arrays = MODELS[name](lib, size)
    model, batch = lib.loaded(model, first_weights(name)), [lib.tensor(array) for array in arrays]
    # A layer's input is traced. Labels, indices into activations and constants need not be.
    traced = {"unet": 2}.get(name, 1)

    def loss_of_batch() -> Any:
        with lib.autocast() if autocast else nullcontext():
            return model(*map(lib.traced, batch[:traced]), *batch[traced:])

    train = lib.trainer(model, loss_of_batch, lr, compiled)

    def step() -> Any:
        with lib.graphs() if graphs else nullcontext():
            loss = train()
        lib.synchronize()
        return loss

    return step
