"""The six workloads: their sizes, and the weights and data that every contender starts from.

Weights have PyTorch's names and layouts. Each contender builds the same model from them.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# So small that the one batch is never learnt by heart, which would fill the gradients with slow subnormal numbers.
LEARNING_RATE = 1e-5
WIDTH, HEADS, CONTEXT, VOCABULARY = 128, 4, 64, 65  # of the GPT


@dataclass(frozen=True)
class Workload:
    title: str
    model: Literal["mlp", "cnn", "gpt", "chain"]
    optimizer: Literal["SGD", "Adam", "AdamW"] | None
    batch: int
    widths: tuple[int, ...] = ()  # of an MLP, from its input to its classes
    depth: int = 0  # a GPT's blocks, or a chain's links of four ops

    def grown(self, what: str) -> "Workload":
        """With ten times the "batch" or the "depth"."""
        return replace(self, **{what: 10 * getattr(self, what)})


WORKLOADS = {
    "W1": Workload("softmax regression", "mlp", "SGD", 60_000, widths=(784, 10)),
    "W2": Workload("small MLP", "mlp", "Adam", 64, widths=(784, 128, 10, 10)),
    "W3": Workload("wide MLP", "mlp", "Adam", 256, widths=(784, 1024, 1024, 10)),
    "W4": Workload("CNN", "cnn", "Adam", 64),
    "W5": Workload("GPT", "gpt", "AdamW", 16, depth=4),
    "W6": Workload("100 tiny ops", "chain", None, 16, depth=25),
}


class Problem:
    """A workload's initial weights and its one batch."""

    def __init__(self, workload: Workload) -> None:
        self._random = np.random.default_rng(0)
        self.weights: dict[str, Array] = {}
        self.inputs, self.labels = getattr(self, f"_{workload.model}")(workload)

    def _normal(self, *shape: int, scale: float = 1.0) -> Array:
        values = self._random.standard_normal(shape, dtype=np.float32)
        values *= scale  # in place, so that a second copy does not count towards anyone's peak memory
        return values

    def _layer(self, name: str, weight: Array) -> None:
        self.weights[f"{name}.weight"] = weight
        self.weights[f"{name}.bias"] = np.zeros(len(weight), np.float32)

    def _linear(self, name: str, inputs: int, outputs: int) -> None:
        self._layer(name, self._normal(outputs, inputs, scale=inputs**-0.5))

    def _mlp(self, workload: Workload) -> tuple[Array, Array]:
        for place, (inputs, outputs) in enumerate(pairwise(workload.widths)):
            self._linear(f"layers.{place}", inputs, outputs)
        return self._normal(workload.batch, workload.widths[0]), self._random.integers(0, 10, workload.batch)

    def _cnn(self, workload: Workload) -> tuple[Array, Array]:
        for name, inputs, outputs, scale in [("first", 1, 32, 1 / 3), ("second", 32, 64, 1 / 17)]:
            self._layer(name, self._normal(3, 3, inputs, outputs, scale=scale).transpose(3, 2, 0, 1).copy())
        self._linear("hidden", 12 * 12 * 64, 128)
        self._linear("head", 128, 10)
        return self._normal(workload.batch, 1, 28, 28), self._random.integers(0, 10, workload.batch)

    def _gpt(self, workload: Workload) -> tuple[Array, Array]:
        self.weights["tokens.weight"] = self._normal(VOCABULARY, WIDTH)
        self.weights["positions"] = self._normal(CONTEXT, WIDTH)
        for block in (f"blocks.{place}" for place in range(workload.depth)):
            self._layer(f"{block}.attention_norm", np.ones(WIDTH, np.float32))
            self._linear(f"{block}.qkv", WIDTH, 3 * WIDTH)
            self._linear(f"{block}.mix", WIDTH, WIDTH)
            self._layer(f"{block}.mlp_norm", np.ones(WIDTH, np.float32))
            self._linear(f"{block}.up", WIDTH, 4 * WIDTH)
            self._linear(f"{block}.down", 4 * WIDTH, WIDTH)
        self._layer("norm", np.ones(WIDTH, np.float32))
        self._linear("head", WIDTH, VOCABULARY)
        tokens = self._random.integers(0, VOCABULARY, (workload.batch, CONTEXT))
        return tokens, self._random.integers(0, VOCABULARY, tokens.size)

    def _chain(self, workload: Workload) -> tuple[Array, Array]:
        self.weights["start"] = self._normal(workload.batch)
        return self._normal(workload.batch), np.zeros(1, np.int64)
