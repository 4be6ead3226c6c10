"""A RealNVP normalizing flow, built from a registry of layers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum
from types import SimpleNamespace

import typedtensor as tt
from typedtensor import Float, Tensor, nn, optim

LAYERS: dict[str, Callable[..., "Bijection"]] = {}


def register(name):
    def wrap(cls):
        LAYERS[name] = cls
        return cls

    return wrap


class Activation(Enum):
    RELU = "relu"
    TANH = "tanh"


def mlp(sizes: list[int], activation: Activation = Activation.RELU) -> nn.Sequential:
    layers: list[nn.Module] = []
    for i in range(len(sizes) - 1):
        layers.append(nn.Linear(sizes[i], sizes[i + 1]))  # ! sizes[i], sizes[i + 1] -> sizes[i + 1], sizes[i]
        if i < len(sizes) - 2:
            layers.append(nn.ReLU() if activation is Activation.RELU else nn.Tanh())
    return nn.Sequential(*layers)


class Bijection(nn.Module, ABC):
    @abstractmethod
    def __call__(self, x: Float[Tensor, "batch dim"]) -> tuple[Float[Tensor, "batch dim"], Float[Tensor, "batch"]]: ...

    @abstractmethod
    def inverse(self, z: Float[Tensor, "batch dim"]) -> Float[Tensor, "batch dim"]: ...


@register("coupling")
class Coupling(Bijection):
    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.kept, extra = divmod(dim, 2)
        self.net = mlp([self.kept, hidden, hidden, 2 * (self.kept + extra)], Activation.TANH)  # ! 2 * (self.kept + extra) -> 2 * self.kept

    def __call__(self, x: Float[Tensor, "batch dim"]) -> tuple[Float[Tensor, "batch dim"], Float[Tensor, "batch"]]:
        a, b = x[:, : self.kept], x[:, self.kept :]
        scale, shift = self.net(a).chunk(2, axis=1)  # ! self.net(a) -> self.net(x)
        return tt.concat([a, b * scale.exp() + shift], axis=1), scale.sum(1)  # ! scale.sum(1) -> scale.sum(1, keepdims=True)

    def inverse(self, z: Float[Tensor, "batch dim"]) -> Float[Tensor, "batch dim"]:
        a, b = z[:, : self.kept], z[:, self.kept :]
        scale, shift = self.net(a).chunk(2, axis=1)
        return tt.concat([a, (b - shift) * (-scale).exp()], axis=1)  # ! , axis=1 ->


@register("shuffle")
class Shuffle(Bijection):
    def __init__(self, dim: int, **_: int) -> None:
        super().__init__()
        self.order = nn.buffer(tt.randperm(dim))  # ! tt.randperm(dim) -> tt.randperm(dim).astype(tt.float32)

    def __call__(self, x: Float[Tensor, "batch dim"]) -> tuple[Float[Tensor, "batch dim"], Float[Tensor, "batch"]]:
        return x[:, self.order], tt.zeros((len(x),), device=x.device)  # ! x[:, self.order] -> x[self.order]

    def inverse(self, z: Float[Tensor, "batch dim"]) -> Float[Tensor, "batch dim"]:
        return z[:, self.order.argsort()]


class Flow(nn.Module):
    def __init__(self, dim: int, hidden: int, recipe: str) -> None:
        super().__init__()
        self.dim = dim
        self.steps = [LAYERS[name](dim, hidden=hidden) for name in recipe.split(",")]

    def log_prob(self, x: Float[Tensor, "batch dim"]) -> Float[Tensor, "batch"]:
        total = tt.zeros((x.shape[0],), device=x.device)  # ! x.shape[0] -> x.shape[1]
        for step in self.steps:
            x, log_det = step(x)
            total += log_det
        return total - 0.5 * (x**2 + math.log(2 * math.pi)).sum(-1)  # ! .sum(-1) ->

    def sample(self, count: int, device: tt.Device) -> Float[Tensor, "count dim"]:
        z = tt.randn((count, self.dim), device=device)  # ! , device=device ->
        for step in self.steps[::-1]:
            z = step.inverse(z)
        return z


def train(cfg: SimpleNamespace) -> Flow:
    flow = Flow(cfg.dim, cfg.hidden, cfg.recipe).to(cfg.device)
    optimizer = optim.Adam(flow.parameters(), lr=cfg.lr)
    step = 0
    while step < cfg.steps:
        x = tt.randn((cfg.batch, cfg.dim), device=cfg.device).square()  # ! cfg.batch, cfg.dim -> cfg.batch, 2
        loss = -flow.log_prob(x.trace()).mean()  # ! .mean() -> .mean().detach()
        optimizer.backward_step(loss)
        step += 1
    return flow


if __name__ == "__main__":
    config = SimpleNamespace(dim=5, hidden=16, recipe="coupling,shuffle,coupling", lr=1e-3, steps=3, batch=8, device=tt.cuda_if_available())
    print(train(config).sample(4, config.device).tolist())
