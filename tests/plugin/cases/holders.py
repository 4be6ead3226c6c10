"""Tensors and layers inside other things: attributes, lists, configs and partials."""

import dataclasses
import functools
from typing import Generic, Literal, NamedTuple, reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, D, H, T, V, W
from typedtensor import DT, Add, Dev, Dim, Div, Shape, Tensor, nn


class Cached(nn.Module[DT, Dev], Generic[B, D, H, DT, Dev]):
    def __init__(self, batch: Dim[B], width: Dim[D], heads: Dim[H]) -> None:
        self.heads = heads
        self.keys = tt.zeros((batch, 0, width))
        self.last: Tensor[Shape[B, H, Div[D, H]]] | None = None

    def __call__(self, x: Tensor[Shape[B, T, D]]) -> Tensor[Shape[B, T, int]]:
        self.keys = tt.concat([self.keys, x], 1)
        self.last = x[:, -1].reshape(x.shape[0], self.heads, -1)
        self.last = x[:, -1]  # E: [shape] last: expected shape (B, H, D//H), got (B, D)
        return x @ self.keys.transpose(1, 2)


class Tied(nn.Module[DT, Dev], Generic[V, D, DT, Dev]):
    def __init__(self, words: Dim[V], width: Dim[D]) -> None:
        self.embed = nn.Embedding(words, width)
        self.head = nn.Linear(width, words)
        self.head.weight = self.embed.weight
        self.other = nn.Linear(words, width)
        self.other.weight = self.embed.weight  # E: [shape] weight: expected shape (D, V), got (V, D)


class Mixed(nn.Module):
    def __init__(self) -> None:
        self.layers = [nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2)]
        grown = [nn.Linear(2, 8)]
        grown.append(nn.Tanh())
        self.tail = nn.Sequential(*grown)

    def __call__(self, x: Tensor[Shape[B, Literal[3]]]) -> Tensor[Shape[B, Literal[8]]]:
        for layer in self.layers:
            x = layer(x)
        return self.tail(x)


def block(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU())


net = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 5))
reveal_type(net[-1].weight.shape)  # T: tuple[Dim[5], Dim[4]]
reveal_type(net[:2](tt.zeros(3)).shape)  # T: tuple[Dim[4]]
value = tt.zeros(3)
for step in net:
    value = step(value)


@dataclasses.dataclass(frozen=True)
class Config(Generic[D, H]):
    width: Dim[D]
    heads: H
    layers: int = 2


config = Config(64, 4)
reveal_type(tt.zeros((config.width, 2 * config.heads)).shape)  # T: tuple[Dim[64], Dim[8]]
reveal_type(dataclasses.replace(config, layers=3))  # T: Config[64, 4]
reveal_type(dataclasses.replace(config, width=32))  # T: Config[Any, Any]
dataclasses.replace(config, depth=3)  # E: [call-arg] Unexpected keyword argument "depth"
functools.partial(nn.Linear, 3)(4)(tt.zeros(3))


class Step(NamedTuple):
    state: Tensor[Shape[Literal[4]]]
    action: int


Step(tt.zeros(5), 1)  # E: [shape] Step: expected shape (4,), got (5,)
by_name = {"short": tt.zeros(3)}
by_name["long"] = tt.zeros(4)
by_name["long"] + tt.zeros(4)


class Shrinks(nn.Module[DT, Dev]):
    def __init__(self) -> None:
        self.features = nn.Sequential(nn.Conv2d(1, 4, 5), nn.MaxPool2d(2), nn.Conv2d(4, 8, 5))

    def __call__(self, x: Tensor[Shape[B, Literal[1], H, W]]) -> Tensor[Shape[B, Literal[8]]]:
        return self.features(x).mean((2, 3))


Shrinks()(tt.zeros((1, 1, 14, 14)))
Shrinks()(tt.zeros((1, 1, 14, 12)))  # E: [shape] Shrinks: W = 12 cannot work: 5 must fit within W//2-2


class Annotated(nn.Module[DT, Dev]):
    def __init__(self) -> None:
        self.conv: nn.Conv2d[Literal[1], Literal[4]] = nn.Conv2d(1, 4, 5)
        self.other: nn.Conv2d[Literal[1], Literal[4]] = nn.Conv2d(1, 8, 5)  # E: [shape] assignment: expected the size 4, got 8


reveal_type(Annotated().conv(tt.zeros((2, 1, 8, 8))).shape)  # T: tuple[Dim[2], Dim[4], Dim[4], Dim[4]]


class Listed(nn.Module):
    def __init__(self) -> None:
        self.layers = [
            nn.Linear(3, 4),
            nn.Linear(5, 2),
        ]

    def __call__(self, x: Tensor[Shape[B, Literal[3]]]) -> Tensor[Shape[B, Literal[2]]]:
        for layer in self.layers:
            x = layer(x).relu()  # E: [shape] self.layers[1]: Linear: expected shape (..., 5), got (..., 4)
        return x


@dataclasses.dataclass
class Past(Generic[T]):
    keys: Tensor[Shape[T, Literal[4]]]


def extend(
    pair: tuple[Tensor[Shape[T]], Tensor[Shape[T]]], past: Past[T], each: list[Tensor[Shape[T]]]
) -> tuple[tuple[Tensor[Shape[Add[T, Literal[1]]]], Tensor[Shape[Add[T, Literal[1]]]]], Past[Add[T, Literal[1]]], list[Tensor[Shape[Add[T, Literal[1]]]]]]:
    return (pair[0].pad((0, 1)), pair[1].pad((0, 1))), Past(past.keys.pad(((0, 1), (0, 0)))), [one.pad((0, 1)) for one in each]


def decode(steps: int) -> None:
    pair, past, each = (tt.zeros(2), tt.zeros(2)), Past(tt.zeros((2, 4))), [tt.zeros(2)]
    for _ in range(steps):
        pair, past, each = extend(pair, past, each)


class Placed(nn.Module[DT, Dev]):
    def __init__(self, device: tt.Device) -> None:
        self.layer = nn.Linear(3, 3).to(device)
        self.shift = tt.zeros(3, device=device)

    def __call__(self, x: Tensor[Shape[B, Literal[3]]]) -> Tensor[Shape[B, Literal[3]]]:
        return self.layer(x) + self.shift


def filled_elsewhere() -> None:
    rows: list[Tensor[Shape[Literal[3]]]] = []
    print(rows)
    more = []
    more += [tt.zeros(3)]
    tt.stack(rows) + tt.stack(more)
