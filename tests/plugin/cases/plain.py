# mypy: allow-untyped-defs, allow-untyped-calls
"""Code with no shapes in its annotations."""

import contextlib
import random
from dataclasses import dataclass, replace
from typing import reveal_type

import typedtensor as tt
from typedtensor import Tensor, nn

device = tt.cuda_if_available()


class Net(nn.Module):
    def __init__(self, channels: int = 8) -> None:
        self.conv = nn.Conv2d(1, channels, 3)
        self.head = nn.Linear(1568, 10)

    def __call__(self, x: Tensor) -> Tensor:
        return self.head(self.conv(x).max_pool2d(2).flatten(1))  # E: [shape] self.head: Linear: expected shape (..., 1568), got (64, 1352)


Net()(tt.zeros((64, 1, 28, 28)))


class NeverBuilt(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        self.up = nn.Linear(width, hidden)
        self.down = nn.Linear(width, 1)

    def __call__(self, x):
        return self.down(self.up(x))  # E: [shape] self.down: Linear: expected shape (..., width), got (..., hidden)


class BuiltEqual(nn.Module):
    """Its only call shows that the two sizes are one."""

    def __init__(self, width: int, hidden: int) -> None:
        self.up = nn.Linear(width, hidden)
        self.down = nn.Linear(width, 1)

    def __call__(self, x):
        return self.down(self.up(x))


reveal_type(BuiltEqual(4, 4)(tt.zeros((2, 4))).shape)  # T: tuple[Dim[2], Dim[1]]


class Guarded(nn.Module):
    def __init__(self, inputs: int, outputs: int, residual: bool) -> None:
        self.first, self.second = nn.Linear(3, inputs), nn.Linear(inputs, outputs)
        self.residual, self.state = residual, tt.zeros(1)

    def reset(self, size: int) -> None:
        self.state = tt.zeros((size, 3))

    def __call__(self, x: Tensor) -> Tensor:
        x = self.first(x + self.state[:, :3])
        return x + self.second(x) if self.residual else self.second(x)


@dataclass
class Config:
    width: int = 12
    heads: int = 4


def split(x, config):
    return x.reshape(len(x), config.heads, config.width // config.heads)  # E: [shape] reshape: (2, 12) has 24 elements, but (2, 5, 2) has 20


split(tt.zeros((2, 12)), Config())
split(tt.zeros((2, 12)), replace(Config(), heads=5))


def spelled_in_any_way() -> None:
    x = tt.zeros((2, 3))
    for layer in [nn.Linear(3, 4), nn.Linear(5, 2)]:
        y = layer(x)  # E: [shape] Linear: expected shape (..., 5), got (2, 4)
        x = y.softplus()


def positions(x):
    return x + tt.arange(x.shape[-1]).astype(x.dtype)  # E: [device] the devices Device and Cpu differ


def noisy(x: Tensor) -> Tensor:
    return x + tt.randn(x.shape)  # E: [dtype] the dtypes float16 and float32 differ


def learn(model, x):
    model(x).sum().backward()  # E: [tape] backward: this tensor is not traced


positions(tt.zeros((2, 3), device=device))
noisy(tt.zeros(3, dtype=tt.float16))
learn(nn.Linear(3, 1), tt.zeros(3))


def local_class() -> None:
    class Scale(nn.Module):
        def __init__(self, size):
            self.gain = nn.parameter(tt.ones(size))
            self.apply = lambda x: x * self.gain

        def __call__(self, x):
            return self.apply(x) + self.gain  # E: [shape] (2, 1, 3, 1) and (4, 3) do not broadcast

    Scale(3).to(device)(tt.zeros(3, device=device))
    for layer in [Scale(2), Scale(3)]:
        layer.apply = lambda x: x[..., None]
    layer.gain = nn.parameter(tt.ones((4, 3)))
    layer(tt.zeros((2, 1, 3)))


# All that follows is correct.


def first_turn_only(steps):
    x, enter, step = tt.zeros((2, 3)), nn.Linear(3, 8), nn.Linear(8, 8)
    for t in range(steps):
        x = enter(x) if t == 0 else step(x)
    return x


def gathered(steps, skip):
    rows = []
    for t in range(steps):
        if t % skip:
            continue
        rows.append(tt.zeros(3))
    return tt.stack(rows)


def buckets():
    lists = [[tt.zeros(2)], [tt.zeros(2)]]
    lists[random.randrange(2)].append(tt.zeros(2))
    return tt.stack(lists[0])


def shuffled():
    sizes = [2, 3]
    random.shuffle(sizes)
    return tt.zeros(sizes)


def halved(x):
    while x.shape[-1] > 4:
        x = x.max_pool2d(2)
    return x


def depth(x, levels):
    return x if levels == 0 else depth(tt.concat([x, x]), levels - 1)


def refused(x):
    return x @ x


def either(x):
    try:
        return x.reshape(2, 2)
    except tt.ShapeError:
        return x


def pairwise(x):
    return x[:, None] - x


def twice(x):
    return x.squeeze(0)


reveal_type(first_turn_only(1000).shape)  # T: tuple[Dim[2], Dim[8]]
gathered(1000, 2) + tt.zeros((500, 3))
gathered(6, 2) + tt.zeros((3, 3))
buckets()
shuffled() @ tt.zeros((2, 2))
reveal_type(halved(tt.zeros((1, 1, 32, 32))).shape)  # T: tuple[Dim[1], Dim[1], Dim[4], Dim[4]]
reveal_type(depth(tt.zeros(1), 3).shape)  # T: tuple[Dim[8]]
depth(tt.zeros(1), 20) + tt.zeros(2**20)
with contextlib.suppress(tt.ShapeError):
    refused(tt.zeros((2, 3)))
either(tt.zeros(3))
pairwise(tt.zeros(5))
twice(tt.zeros((2, 3)))  # type: ignore[shape]
