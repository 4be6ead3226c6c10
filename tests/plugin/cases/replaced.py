"""Correct code in which a layer, a list or a total does not keep the type that it starts with."""

from dataclasses import dataclass
from typing import Generic, Literal, reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, C, D, H, N, T, W
from typedtensor import DT, Dev, Dim, Shape, Tensor, nn


class Classifier(nn.Module[DT, Dev]):
    def __init__(self) -> None:
        self.body = nn.Linear(4, 8)
        self.fc = nn.Linear(8, 1000)

    def __call__(self, x: Tensor) -> Tensor:
        return self.fc(self.body(x))


class LoRA(nn.Module):
    def __init__(self, base: nn.Linear, rank: int = 2) -> None:
        self.base = base
        self.down = nn.Linear(base.weight.shape[1], rank)
        self.up = nn.Linear(rank, base.weight.shape[0])

    def __call__(self, x: Tensor) -> Tensor:
        return self.base(x) + self.up(self.down(x))


def fine_tunes() -> None:
    m = Classifier()
    m.fc = nn.Linear(8, 10)
    nn.mse_loss(m(tt.zeros((2, 4))), tt.zeros((2, 10)))
    m.fc(tt.zeros((2, 8))) + tt.zeros(10)
    m.fc.weight + tt.zeros((10, 8))
    m.fc(tt.zeros((2, 8))) + tt.zeros(1000)  # E: [shape] the dims 10 and 1000 differ
    m.fc = nn.Identity()
    m(tt.zeros((2, 4))) + tt.zeros(8)
    m.body = LoRA(m.body)
    m(tt.zeros((2, 4))) + tt.zeros(8)
    m.fc = 3  # E: [assignment] Incompatible types in assignment


class Bottleneck(nn.Module[DT, Dev], Generic[C, DT, Dev]):
    def __init__(self, c: Dim[C]) -> None:
        self.layers = [nn.Linear(c, 2 * c), nn.Linear(2 * c, c)]
        self.mixed = [nn.Linear(c, c // 2), nn.ReLU(), nn.Linear(c // 2, 7), nn.Linear(7, c)]
        self.convs = {"wide": nn.Conv1d(c, 2 * c, 3), "narrow": nn.Conv1d(2 * c, c, 1)}

    def __call__(self, x: Tensor[Shape[B, C]]) -> Tensor[Shape[B, C]]:
        for layer in self.layers:
            x = layer(x)
        for other in self.mixed:
            x = other(x)
        self.convs["wide"](x[:, :, None].tile((1, 1, 5)))
        return x


def grows(c: int) -> nn.Sequential:
    layers = [nn.Conv2d(c, 8, 3)]
    layers += [nn.BatchNorm2d(8), nn.ReLU()]
    layers.extend([nn.Flatten(), nn.Linear(8, 2)])
    more = []
    more += [nn.Linear(2, 3), nn.Tanh()]
    more += [nn.Linear(3, 4)]
    rows = [tt.zeros(3)]
    rows += [tt.zeros(4)]
    rows.extend(tt.zeros((2, 5)))
    return nn.Sequential(*layers, *more)


class Skips(nn.Module[DT, Dev], Generic[C, D, DT, Dev]):
    def __init__(self, a: Dim[C], b: Dim[D], wide: bool) -> None:
        self.main = nn.Linear(a, b)
        if a != b:
            self.skip = nn.Linear(a, b)
        else:
            self.skip = nn.Identity()
        if wide:
            self.up = nn.Linear(b, 4 * b)
            self.down = nn.Linear(4 * b, b)
        else:
            self.up = nn.Linear(b, 2 * b)
            self.down = nn.Linear(2 * b, b)
        self.other = nn.Linear(a, b) if a != b else nn.Identity()

    def __call__(self, x: Tensor[Shape[B, C]]) -> Tensor[Shape[B, D]]:
        return self.down(self.up(self.main(x) + self.skip(x) + self.other(x)))


Skips(3, 3, True)(tt.zeros((2, 3)))
Skips(3, 5, False)(tt.zeros((2, 3)))


@dataclass
class Config(Generic[D]):
    dim: Dim[D] = 8


def ones(n: Dim[N] = 3) -> Tensor[Shape[N]]:
    return tt.ones((n,))


class Wide(nn.Module[DT, Dev], Generic[D, DT, Dev]):
    def __init__(self, width: Dim[D] = 16) -> None:
        self.layer = nn.Linear(width, width)


reveal_type(Config())  # T: Config[8]
reveal_type(Config(4))  # T: Config[4]
reveal_type(Wide())  # T: Wide[16, float32, Cpu]
reveal_type(ones())  # T: Tensor[tuple[3], float32, Cpu, NoTape]


class Same(nn.Module[DT, Dev], Generic[C, T, DT, Dev]):
    def __init__(self, c: Dim[C], k: Dim[T]) -> None:
        self.conv = nn.Conv2d(c, c, k, padding=k // 2)
        self.other = nn.Conv2d(c, c, k, padding=(k - 1) // 2)

    def __call__(self, x: Tensor[Shape[B, C, H, W]]) -> Tensor[Shape[B, C, H, W]]:
        return x + self.conv(x) + self.other(x)


Same(3, 5)(tt.zeros((1, 3, 8, 8)))
Same(3, 4)  # E: [shape] Same: T = 4 cannot work


def accumulates(layer: nn.Linear[Literal[3], Literal[1]], rows: list[Tensor[Shape[Literal[3]]]]) -> float:
    total = 0
    for row in rows:
        total += layer(row.trace()).sum()
    total.backward()
    other = 0.0
    for row in rows:
        other = other + layer(row.trace()).sum()
    (other / len(rows)).backward()
    tt.optim.SGD(layer.parameters(), lr=0.1).backward_step(other)
    count = 0
    for row in rows:
        count += len(row)
    count.backward()  # E: [attr-defined] has no attribute "backward"
    return total.item()


def asserts(a: Tensor[Shape[B, T]], b: Tensor[Shape[N, D]], c: Tensor[Shape[B, C]], d: Tensor[Shape[H, T]]) -> Tensor[Shape[B, T]]:
    a + c  # E: [shape] the dims T and C differ
    assert a.shape == b.shape
    if a.shape[1] != c.shape[1]:
        raise ValueError("the widths differ")
    a + b + c
    a + d  # E: [shape] the dims B and H differ
    return b
