"""What tt.compile costs from an empty kernel cache where shapes vary: python -m benchmarks.varying_shapes"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import typedtensor as tt
from typedtensor import nn, optim

WIDTH, HEADS, WORDS = 64, 4, 100


class Block(nn.Module):
    def __init__(self) -> None:
        self.norm, self.qkv, self.out = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def __call__(self, x: Any, past: Any) -> Any:
        q, k, v = self.qkv(self.norm(x)).reshape(*x.shape[:2], 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        if past is not None:
            k, v = tt.concat([past[0], k], 2), tt.concat([past[1], v], 2)
        x = x + self.out(nn.scaled_dot_product_attention(q, k, v, causal=True).transpose(1, 2).reshape(*x.shape))
        return x + self.mlp(x), (k, v)


class Decoder(nn.Module):
    def __init__(self) -> None:
        self.words, self.blocks, self.head = nn.Embedding(WORDS, WIDTH), [Block(), Block()], nn.Linear(WIDTH, WORDS)

    def __call__(self, ids: Any, past: Any = (None, None)) -> Any:
        x, present = self.words(ids), []
        for block, earlier in zip(self.blocks, past, strict=True):
            x, now = block(x, earlier)
            present.append(now)
        return self.head(x), present


def train(wrap: Callable[[Any], Any], device: tt.Device) -> None:
    model = Decoder().to(device)
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)

    @wrap
    def step(ids: Any) -> Any:
        loss = nn.cross_entropy(model(ids.trace())[0].reshape(-1, WORDS), ids.reshape(-1))
        optimizer.backward_step(loss)
        return loss

    for length in range(16, 217):
        step(tt.randint(0, WORDS, (2, length)).to(device)).item()


def generate(wrap: Callable[[Any], Any], device: tt.Device) -> None:
    model, ids, past = wrap(Decoder().to(device)), tt.randint(0, WORDS, (1, 8)).to(device), [None, None]
    for _ in range(300):
        logits, past = model(ids, past)
        ids = logits[:, -1:].argmax(-1)
    ids.item()


WORK = {"training on 201 lengths": train, "300 tokens with a growing key-value cache": generate}


def measure(name: str, mode: str, device: str) -> Any:
    """In a process of its own: CPU seconds with the compiler's, the kernels that were built, and their bytes."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.varying_shapes", "--device", device, "--run", name, mode]
        environment = os.environ | {"TYPEDTENSOR_CACHE": folder, "POCL_CACHE_DIR": folder}
        seconds = json.loads(subprocess.check_output(command, env=environment))
        kernels = list(Path(folder).rglob("*.so"))
        return seconds, len(kernels), sum(file.stat().st_size for file in kernels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run:
        name, mode = options.run
        warnings.filterwarnings("ignore", "tt.compile")
        start = sum(os.times()[:4])
        WORK[name](tt.compile if mode == "compiled" else lambda function: function, tt.device(options.device))
        print(sum(os.times()[:4]) - start)
        return
    for name in WORK:
        turns = [[measure(name, mode, options.device) for mode in ("eager", "compiled")] for _ in range(options.turns)]
        eager, compiled = turns[-1]
        ratio = median(ours[0] / theirs[0] for theirs, ours in turns)
        print(f"{name}: {ratio:.2f} of eager mode's {eager[0]:.1f} s; {compiled[1]} kernels for {eager[1]}", end="")
        print(f", {compiled[2] >> 10} KiB on disk")


if __name__ == "__main__":
    main()
