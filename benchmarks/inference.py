"""Times the examples' GPT and a ResNet-18 beside the same models in PyTorch, with random weights, in turns."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import typedtensor as tt
from benchmarks.harness import best_seconds
from typedtensor.models import ResNet, ResNetConfig

sys.path.append(str(Path(__file__).parent.parent / "examples"))
from gpt import Gpt

VOCABULARY, WIDTH, HEADS, LAYERS = 50257, 768, 12, 6  # DistilGPT2
PROMPT, NEW_TOKENS = 16, 16
Run = Callable[[], Any]


def weights_of(model: tt.nn.Module) -> dict[str, torch.Tensor]:
    weights = {name: torch.tensor(x.numpy()) for name, x in model.state_dict().items()}
    return {name: x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for name, x in weights.items()}


def gpt_runs() -> tuple[Run, Run]:
    """Both read a prompt, and then one token at a time with a key-value cache. They return the last logits."""
    model = Gpt(VOCABULARY, WIDTH, HEADS, LAYERS, 1024)
    weights = weights_of(model)
    pieces = [list(range(PROMPT)), *([token] for token in range(NEW_TOKENS - 1))]

    def ours() -> Any:
        cache: Any = model.empty_cache(1)
        for piece in pieces:
            features, cache = model.read(tt.tensor([piece]), cache)
            logits = features[0, -1] @ model.tokens.weight.T
        return logits

    def linear(name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, (WIDTH,), weights[f"{name}.weight"], weights[f"{name}.bias"])

    def theirs() -> Any:
        cache = [torch.zeros(0, 2 * WIDTH)] * LAYERS
        for piece in pieces:
            start = len(cache[0])
            x = weights["tokens.weight"][piece] + weights["positions.weight"][start : start + len(piece)]
            for layer in range(LAYERS):
                block = f"blocks.{layer}"
                queries, new = linear(f"{block}.qkv", norm(f"{block}.attention_norm", x)).split([WIDTH, 2 * WIDTH], -1)
                cache[layer] = torch.cat([cache[layer], new])
                q, k, v = (y.view(1, len(y), HEADS, -1).transpose(1, 2) for y in (queries, *cache[layer].chunk(2, -1)))
                heads = functional.scaled_dot_product_attention(q, k, v, is_causal=start == 0)
                x = x + linear(f"{block}.mix", heads.transpose(1, 2).reshape(-1, WIDTH))
                wide = functional.gelu(linear(f"{block}.expand", norm(f"{block}.mlp_norm", x)), approximate="tanh")
                x = x + linear(f"{block}.shrink", wide)
            logits = functional.linear(norm("norm", x)[-1], weights["tokens.weight"])
        return logits

    return ours, theirs


def resnet_runs() -> tuple[Run, Run]:
    model, image = ResNet(ResNetConfig()), tt.randn((1, 3, 224, 224))
    weights, channels_last = weights_of(model), torch.tensor(image.numpy()).to(memory_format=torch.channels_last)

    def layer(conv: str, norm: str, x: torch.Tensor, stride: int) -> torch.Tensor:
        filters = weights[f"{conv}.weight"]
        x = functional.conv2d(x, filters, None, stride, filters.shape[-1] // 2)
        state = [weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias")]
        return functional.batch_norm(x, state[0], state[1], state[2], state[3])

    def theirs() -> Any:
        x = functional.max_pool2d(layer("conv1", "bn1", channels_last, 2).relu_(), 3, 2, 1)
        for block in (f"layer{stage}.{place}" for stage in range(1, 5) for place in range(2)):
            halves = f"{block}.downsample.0.weight" in weights
            y = layer(f"{block}.conv1", f"{block}.bn1", x, 1 + halves).relu_()
            x = layer(f"{block}.downsample.0", f"{block}.downsample.1", x, 2) if halves else x
            x = layer(f"{block}.conv2", f"{block}.bn2", y, 1).add_(x).relu_()
        return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])

    return partial(model, image), theirs


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.inference", description=__doc__).parse_args()
    print("| ms | threads | typedtensor eager | PyTorch eager | ratio |\n| --- | --- | --- | --- | --- |")
    for title, make, turns, count in [("GPT-2, per token", gpt_runs, 2, NEW_TOKENS), ("ResNet-18", resnet_runs, 6, 1)]:
        runs = make()
        found, wanted = (run().numpy() for run in runs)
        if not np.allclose(found, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max()):
            sys.exit(f"{title}: the results differ by up to {np.abs(found - wanted).max()}")
        for threads in (1, 2):
            tt.set_num_threads(threads)
            torch.set_num_threads(threads)
            ours, theirs = (seconds / count * 1000 for seconds in best_seconds(runs, turns))
            print(f"| {title} | {threads} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    with torch.inference_mode():
        main()
