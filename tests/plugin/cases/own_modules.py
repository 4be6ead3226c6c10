from dataclasses import dataclass
from typing import Generic, Literal, reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, D, H, In, Out, T
from typedtensor import DT, Bs, Dev, Dim, Shape, Tensor, nn


class MLP(nn.Module[DT, Dev], Generic[In, Out, DT, Dev]):
    def __init__(self, inputs: Dim[In], outputs: Dim[Out], hidden: int = 128) -> None:
        self.hidden = nn.Linear(inputs, 128)
        self.head = nn.Linear(128, outputs)
        self.wrong = nn.Linear(64, outputs)

    def __call__(self, x: Tensor[Shape[*Bs, In]]) -> Tensor[Shape[*Bs, Out]]:
        x = self.hidden(x).relu()
        self.wrong(x)  # E: [shape] Linear: expected shape (..., 64), got (*Bs, 128): the dims 64 and 128 differ
        return self.head(x)


class Digits(MLP[Literal[784], Literal[10], DT, Dev]):
    def __init__(self) -> None:
        super().__init__(784, 10)


class Letters(MLP[Literal[784], Literal[26], DT, Dev]):
    def __init__(self) -> None:
        super().__init__(784, 10)  # E: [shape] expected the size 26, got 10


reveal_type(Digits()(tt.zeros((5, 784))))  # T: Tensor[tuple[5, 10], float32, Cpu, NoTape]
reveal_type(MLP[Literal[3], Literal[4]](3, 4)(tt.zeros(3)).shape)  # T: tuple[Dim[4]]


@dataclass(frozen=True)
class Config(Generic[D, H]):
    width: Dim[D]
    heads: Dim[H]
    layers: int = 2


class Heads(nn.Module[DT, Dev], Generic[D, H, DT, Dev]):
    def __init__(self, width: Dim[D], heads: Dim[H] = 4) -> None:
        self.heads = heads
        self.each = [nn.Linear(width, width // heads) for _ in range(heads)]

    def __call__(self, x: Tensor[Shape[B, T, D]]) -> Tensor[Shape[B, T, D]]:
        return tt.concat([head(x) for head in self.each], -1)


class Tower(nn.Module[DT, Dev], Generic[D, H, DT, Dev]):
    def __init__(self, config: Config[D, H]) -> None:
        self.config = config
        self.blocks = [Heads(config.width, config.heads) for _ in range(config.layers)]
        self.tail = nn.Sequential(*[MLP(config.width, config.width) for _ in range(config.layers)])

    def __call__(self, x: Tensor[Shape[B, T, D]]) -> Tensor[Shape[B, T, D]]:
        for block in self.blocks:
            x = x + block(x)
        return self.tail(x)


reveal_type(Tower(Config(512, 8)))  # T: Tower[512, 8, float32, Cpu]
Heads(512, 7)  # E: [shape] Heads: D = 512 and H = 7 cannot work
Tower(Config(width=512, heads=7))  # E: [shape] Tower: D = 512 and H = 7 cannot work
Heads(512)


@dataclass
class Pair:
    first: nn.Linear[Literal[3], Literal[4]]
    second: nn.Linear[Literal[4], Literal[2]]

    def __call__(self, x: Tensor[Shape[B, Literal[3]]]) -> Tensor[Shape[B, Literal[2]]]:
        return self.second(self.first(x))


Pair(nn.Linear(3, 4), nn.Linear(4, 2))(tt.zeros((7, 3)))
Pair(nn.Linear(3, 4), nn.Linear(5, 2))  # E: [shape] Pair, argument "second": expected the size 4, got 5

net = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Dropout(0.1), MLP(128, 10), nn.Softmax())
reveal_type(net(tt.zeros((3, 28, 28)).trace()))  # T: Tensor[tuple[3, 10], float32, Cpu, Traced]
net(tt.zeros((3, 28, 29)))  # E: [shape] Sequential layer 1 (Linear): expected shape (..., 784), got (3, 812)
nn.Sequential(
    nn.Linear(784, 128),
    nn.ReLU(),
    nn.Linear(64, 10),  # E: [shape] Sequential layer 2 (Linear): expected shape (..., 64), got (..., 128)
)
steps = [nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 5)]
reveal_type(nn.Sequential(*steps)(tt.zeros(3)).shape)  # T: tuple[Dim[5]]
nn.Sequential(nn.Linear(3, 4), lambda x: x.flatten(), nn.Linear(8, 2))(tt.zeros((2, 3)))
nn.Residual(nn.Linear(4, 1))  # E: [shape] Residual: the layer must keep its input's shape
nn.Residual(nn.MaxPool2d(2))(tt.zeros((1, 1, 4, 4)))  # E: [shape] Residual: the layer must keep its input's shape, but takes (1, 1, 4, 4) to (1, 1, 2, 2)
