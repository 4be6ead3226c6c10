"""Per-sample gradients beside torch.func, and the memory that tt.recompute saves: python -m benchmarks.transforms"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import typedtensor as tt
from benchmarks.worker import peak_megabytes
from typedtensor import nn, optim

BATCH = 64
# Both libraries' layers have these names and arguments. Each model takes one image with a batch axis of 1.
MODELS: dict[str, Callable[[Any], list[Any]]] = {
    "MLP": lambda nn: [nn.Flatten(), nn.Linear(784, 128), nn.Tanh(), nn.Linear(128, 10)],
    "CNN": lambda nn: [
        *(nn.Conv2d(1, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 32, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(512, 10)),
    ],
}


def per_sample_gradients(name: str) -> list[Callable[[], Any]]:
    """Ours in eager mode and compiled, and PyTorch's, from the same weights and data."""
    import torch

    model, theirs = nn.Sequential(*MODELS[name](nn)), torch.nn.Sequential(*MODELS[name](torch.nn))
    weights = {key: torch.tensor(x.numpy()) for key, x in model.state_dict().items()}
    images, labels = tt.randn((BATCH, 1, 1, 28, 28)), tt.randint(0, 10, (BATCH, 1))
    batch = torch.tensor(images.numpy()), torch.tensor(labels.numpy())

    def loss(weights: Any, image: Any, label: Any) -> Any:
        return torch.nn.functional.cross_entropy(torch.func.functional_call(theirs, weights, image), label)

    parameters = model.parameters()
    ours = tt.vmap(lambda image, label: tt.grad(nn.cross_entropy(model(image.trace()), label), parameters))
    compiled = tt.compile(lambda *batch: [grad.detach() for grad in ours(*batch)])
    mapped = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0, 0))
    return [lambda: ours(images, labels), lambda: compiled(images, labels), lambda: mapped(weights, *batch).values()]


def race(threads: int, turns: int) -> None:
    import torch

    tt.set_num_threads(threads)
    torch.set_num_threads(threads)
    for name in MODELS:
        contenders = per_sample_gradients(name)
        for *ours, theirs in zip(*[run() for run in contenders], strict=True):
            if not all(np.allclose(each.numpy(), theirs.numpy(), atol=1e-4) for each in ours):
                sys.exit(f"{name}: the two libraries gave different gradients")
        best = [float("inf")] * len(contenders)
        for _ in range(turns):
            for place, run in enumerate(contenders):
                time.sleep(0.05 * (threads > 1))  # lets the other's spinning threads go to sleep
                for _ in range(5):
                    start = time.perf_counter()
                    run()
                    best[place] = min(best[place], time.perf_counter() - start)
        print(f"| {name} | {threads} | {best[2] * 1000:.1f} | {best[0] / best[2]:.2f} | {best[1] / best[2]:.2f} |")


def train_transformer(recompute: bool, compiled: bool) -> None:
    """Prints the whole process's peak memory, the fastest step and the last loss."""
    tt.manual_seed(0)
    blocks = [nn.TransformerEncoderLayer(256, 4, 1024, activation="gelu", norm_first=True) for _ in range(12)]
    model = nn.Sequential(
        nn.Embedding(256, 256), *map(tt.recompute, blocks) if recompute else blocks, nn.Linear(256, 256)
    )
    optimizer, tokens = optim.AdamW(model.parameters()), tt.randint(0, 256, (8, 257))

    def step() -> Any:
        loss = nn.cross_entropy(model(tokens[:, :-1].trace()), tokens[:, 1:])
        optimizer.backward_step(loss)
        return loss.detach()

    run, seconds = tt.compile(step) if compiled else step, []
    for _ in range(3):
        start, loss = time.perf_counter(), run().item()
        seconds.append(time.perf_counter() - start)
    print(peak_megabytes(), min(seconds), loss)


def memory(compiled: bool) -> None:
    found = []
    for recompute in (False, True):
        code = f"from benchmarks.transforms import train_transformer; train_transformer({recompute}, {compiled})"
        found.append(list(map(float, subprocess.check_output([sys.executable, "-c", code]).split())))
    (plain, plain_time, plain_loss), (saved, saved_time, saved_loss) = found
    if not np.isclose(plain_loss, saved_loss, rtol=1e-5):
        sys.exit(f"recompute changed the loss from {plain_loss} to {saved_loss}")
    mode = "compiled" if compiled else "eager"
    print(f"| {mode} | {plain:.0f} | {saved:.0f} | {saved / plain:.2f} | {saved_time / plain_time:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["per-sample", "recompute"])
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, tt.get_num_threads()}))
    args = parser.parse_args()
    if "MALLOC_TRIM_THRESHOLD_" not in os.environ and args.only != "recompute":
        # PyTorch is faster if malloc keeps what it frees, which is settled when a process starts.
        tuned = os.environ | dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(1 << 32))
        command = [sys.executable, "-m", "benchmarks.transforms", *sys.argv[1:], "--only", "per-sample"]
        subprocess.run(command, env=tuned, check=True)
    elif args.only != "recompute":
        print("| model | threads | torch.func, ms | eager over it | compiled over it |\n|" + " --- |" * 5)
        for threads in args.threads:
            race(threads, args.turns)
    if args.only != "per-sample":
        print("\n| mode | peak MB | with recompute | ratio | time ratio |\n|" + " --- |" * 5)
        for compiled in (False, True):
            memory(compiled)


if __name__ == "__main__":
    main()
