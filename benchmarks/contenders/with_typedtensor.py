"""The workloads in typedtensor, through its public API. Sizes come from a table, so shapes are left to run time."""

from itertools import pairwise
from typing import Any

import typedtensor as tt
from benchmarks.contenders import Step
from benchmarks.workloads import CONTEXT, HEADS, LEARNING_RATE, VOCABULARY, WIDTH, Problem, Workload
from typedtensor import nn, optim


class MLP(nn.Module):
    def __init__(self, workload: Workload) -> None:
        self.layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(workload.widths)]

    def __call__(self, x: Any) -> Any:
        for layer in self.layers[:-1]:
            x = layer(x).relu()
        return self.layers[-1](x)


class CNN(nn.Module):
    def __init__(self, workload: Workload) -> None:
        self.first = nn.Conv2d(1, 32, 3)
        self.second = nn.Conv2d(32, 64, 3)
        self.hidden = nn.Linear(12 * 12 * 64, 128)
        self.head = nn.Linear(128, 10)

    def __call__(self, x: Any) -> Any:
        x = self.second(self.first(x).relu()).relu().max_pool2d(2)
        return self.head(self.hidden(x.permute(0, 2, 3, 1).flatten(1)).relu())


class Block(nn.Module):
    def __init__(self) -> None:
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def __call__(self, x: Any) -> Any:
        qkv = self.qkv(self.attention_norm(x)).reshape(-1, CONTEXT, 3, HEADS, WIDTH // HEADS).permute(2, 0, 3, 1, 4)
        heads = nn.scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], causal=True)
        x = x + self.mix(heads.transpose(1, 2).reshape(-1, CONTEXT, WIDTH))
        return x + self.down(self.up(self.mlp_norm(x)).gelu())


class GPT(nn.Module):
    def __init__(self, workload: Workload) -> None:
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.parameter(tt.zeros((CONTEXT, WIDTH)))
        self.blocks = [Block() for _ in range(workload.depth)]
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def __call__(self, tokens: Any) -> Any:
        x = self.tokens(tokens) + self.positions
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x).reshape(-1, WIDTH))


def prepare(workload: Workload, problem: Problem, device_name: str, threads: int, compiled: bool) -> Step:
    tt.set_num_threads(threads)
    device = tt.device(device_name)
    weights = {name: tt.tensor(values, device=device) for name, values in problem.weights.items()}
    inputs, labels = (tt.from_numpy(values).to(device) for values in (problem.inputs, problem.labels))

    def differentiate_chain(start: Any, c: Any) -> Any:
        x = start.trace()
        for _ in range(workload.depth):
            x = (x * c + c).tanh() - c
        loss = x.sum()
        return loss.detach(), loss.backward()[start]

    def train(inputs: Any, labels: Any) -> Any:
        loss = nn.cross_entropy(model(inputs.trace()), labels)
        optimizer.backward_step(loss)
        return (loss.detach(),)

    if workload.optimizer is None:
        function, arguments = differentiate_chain, (weights["start"], inputs)
    else:
        model = {"mlp": MLP, "cnn": CNN, "gpt": GPT}[workload.model](workload).to(device)
        model.load_state_dict(weights)
        optimizer = getattr(optim, workload.optimizer)(model.parameters(), lr=LEARNING_RATE)
        function, arguments = train, (inputs, labels)
    if compiled:
        function = tt.compile(function)

    def step() -> Any:
        results = function(*arguments)
        device.synchronize()
        return results

    return step
