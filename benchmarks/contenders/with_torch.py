"""The workloads in PyTorch, tuned: fused optimizers and channels-last images. The harness tunes malloc too."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.contenders import Step
from benchmarks.workloads import CONTEXT, HEADS, LEARNING_RATE, WIDTH, Problem, Workload

Weights = dict[str, Tensor]


def linear(weights: Weights, name: str, x: Tensor) -> Tensor:
    return functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


def norm(weights: Weights, name: str, x: Tensor) -> Tensor:
    return functional.layer_norm(x, (WIDTH,), weights[f"{name}.weight"], weights[f"{name}.bias"])


def mlp(workload: Workload, weights: Weights, x: Tensor) -> Tensor:
    last = len(workload.widths) - 2
    for place in range(last):
        x = linear(weights, f"layers.{place}", x).relu()
    return linear(weights, f"layers.{last}", x)


def cnn(workload: Workload, weights: Weights, x: Tensor) -> Tensor:
    for name in ("first", "second"):
        x = functional.conv2d(x, weights[f"{name}.weight"], weights[f"{name}.bias"]).relu()
    x = functional.max_pool2d(x, 2).permute(0, 2, 3, 1).flatten(1)
    return linear(weights, "head", linear(weights, "hidden", x).relu())


def gpt(workload: Workload, weights: Weights, tokens: Tensor) -> Tensor:
    x = functional.embedding(tokens, weights["tokens.weight"]) + weights["positions"]
    for place in range(workload.depth):
        block = f"blocks.{place}"
        qkv = linear(weights, f"{block}.qkv", norm(weights, f"{block}.attention_norm", x))
        q, k, v = qkv.view(-1, CONTEXT, 3, HEADS, WIDTH // HEADS).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + linear(weights, f"{block}.mix", heads.transpose(1, 2).reshape(-1, CONTEXT, WIDTH))
        wide = linear(weights, f"{block}.up", norm(weights, f"{block}.mlp_norm", x))
        x = x + linear(weights, f"{block}.down", functional.gelu(wide))
    return linear(weights, "head", norm(weights, "norm", x).view(-1, WIDTH))


def chain(workload: Workload, weights: Weights, c: Tensor) -> Tensor:
    x = weights["start"]
    for _ in range(workload.depth):
        x = (x * c + c).tanh() - c
    return x.sum()


def prepare(workload: Workload, problem: Problem, device: str, threads: int, compiled: bool) -> Step:
    torch.set_num_threads(threads)
    torch.backends.cudnn.allow_tf32 = False  # everyone computes in float32
    weights = {name: torch.from_numpy(values).to(device) for name, values in problem.weights.items()}
    inputs, labels = (torch.from_numpy(values).to(device) for values in (problem.inputs, problem.labels))
    if workload.model == "cnn":
        inputs = inputs.clone(memory_format=torch.channels_last)
        for name in ("first.weight", "second.weight"):
            weights[name] = weights[name].clone(memory_format=torch.channels_last)
    parameters = [weight.requires_grad_() for weight in weights.values()]
    model = {"mlp": mlp, "cnn": cnn, "gpt": gpt, "chain": chain}[workload.model]
    optimizer = None
    if workload.optimizer:
        optimizer = getattr(torch.optim, workload.optimizer)(parameters, LEARNING_RATE, fused=True)

    def loss_of_batch() -> Tensor:
        output = model(workload, weights, inputs)
        return functional.cross_entropy(output, labels) if workload.optimizer else output

    forward: Callable[[], Tensor] = torch.compile(loss_of_batch) if compiled else loss_of_batch

    def step() -> list[Tensor | None]:
        loss = forward()
        loss.backward()
        results: list[Tensor | None] = [loss.detach()]
        if optimizer:
            optimizer.step()
        else:
            results.append(parameters[0].grad)
        for parameter in parameters:
            parameter.grad = None
        if device != "cpu":
            torch.cuda.synchronize(device)
        return results

    return step
