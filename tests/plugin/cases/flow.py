from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias, reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, D, S, T
from typedtensor import Shape, Tensor, nn

Row: TypeAlias = Tensor[Shape[B, Literal[4]]]


def grows(ids: Tensor[Shape[B, T], tt.int64], steps: int) -> Tensor[Shape[B, int], tt.int64]:
    for _ in range(steps):
        ids = tt.concat([ids, ids[:, -1:]], 1)
    reveal_type(ids.sum(0).shape)  # T: tuple[int]
    return ids


def cached(k: Tensor[Shape[B, T, D]], v: Tensor[Shape[B, T, D]], past: Tensor[Shape[B, S, D]] | None) -> Tensor[Shape[B, T, D]]:
    q = k
    if past is not None:
        k = tt.concat([past, k], 1)
        v = tt.concat([past, v], 1)
    return q @ k.transpose(1, 2) @ v


def shrinks() -> None:
    x = tt.zeros((1, 3, 32, 32))
    for _ in range(3):
        x = x.max_pool2d(2)
    nn.Linear(48, 10)(x.flatten(1))


def one_branch(flag: bool) -> None:
    x = tt.zeros((2, 3))
    if flag:
        x = x.T
    nn.Linear(3, 4)(x.relu())  # E: [shape] Linear: expected shape (..., 3), got (3, 2)


def second_turn() -> None:
    x, layer = tt.zeros((2, 8)), nn.Linear(8, 4)
    for _ in range(2):
        x = layer(x)  # E: [shape] Linear: expected shape (..., 8), got (2, 4)


def mixed_layers() -> None:
    x = tt.zeros((2, 8))
    for layer in [nn.Linear(8, 4), nn.Linear(4, 2)]:
        x = layer(x)
    y = tt.zeros((2, 8))
    for step in (nn.Linear(8, 4), nn.Linear(4, 2)):
        y = step(y)


def skips(x: Tensor[Shape[B, Literal[3], Literal[8], Literal[8]]]) -> None:
    kept = []
    kept.append(x)
    small = x.max_pool2d(2)
    kept.append(small)
    small + kept.pop()
    x + kept.pop()


def declared_list(x: Row[B]) -> list[Row[B]]:
    rows: list[Row[B]] = []
    rows.append(x)
    rows.append(x.T)  # E: [shape] append: expected shape (B, 4), got (4, B)
    return rows


def pair(x: Row[B]) -> tuple[Row[B], Row[B] | None]:
    if x.sum() > 0:
        return x, None
    if x.sum() > 1:
        return x  # E: [return-value] Incompatible return value type
    return x, x.T  # E: [shape] return: expected shape (B, 4), got (4, B)


def rows(x: Row[B]) -> Iterator[Tensor[Shape[Literal[4]]]]:
    yield from x


def twice(f: Callable[[Row[B]], Row[B]], x: Row[B]) -> Row[B]:
    return f(f(x))


def identity(x: Row[B]) -> Row[B]:
    return x


reveal_type(twice(identity, tt.zeros((2, 4))))  # T: Tensor[tuple[2, 4], float32, Cpu, NoTape]
twice(lambda row: row * 2, tt.zeros((2, 4)))
[identity][0](tt.zeros((2, 5)))  # E: [shape] expected shape (2, 4), got (2, 5)
wrong: Row[Literal[2]] = tt.zeros((3, 4))  # E: [shape] assignment: expected shape (2, 4), got (3, 4)

mnist = tt.data.mnist()
tt.data.batches(mnist.train_images, mnist.test_labels, size=8)  # E: [shape] the dims TrainSize and TestSize differ
for images, labels in tt.data.batches(mnist.train_images, mnist.train_labels, size=64):
    reveal_type(images.reshape(-1, 784))  # T: Tensor[tuple[Batch[64], 784], float32, Cpu, NoTape]
    images.flatten(1) + tt.randn((64, 784))
    images.reshape(64, 784)
    nn.cross_entropy(images.flatten(1).T, labels)  # E: [shape] cross_entropy


def vaguer(given: Tensor[Shape[B, D]], anything: Tensor, axis: int) -> None:
    """A variable that is given a vaguer type does not keep what was known of its last value."""
    z = tt.zeros(given.shape)
    z = z + given
    z.sum().backward()
    y = tt.zeros((2, 3))
    y = anything
    y @ tt.zeros((5, 6))
    y.gather(y, 0)
    w = tt.zeros((2, 3))
    w = w.reshape(axis, -1)
    w @ tt.zeros((5, 6))
    total = tt.zeros(())
    for _ in range(3):
        total = total + given.sum()
    total.backward()
    other = tt.zeros(())
    if axis:
        other = given.sum()
    other.backward()


def moves(given: Tensor[Shape[B, D]], device: tt.Device) -> None:
    x = tt.zeros(given.shape)
    x = (x + given).to(device)
    x + tt.zeros(1, device=device)


def by_name(x: Row[B]) -> dict[str, Row[B]]:
    return {"right": x, "wrong": x[None]}  # E: [shape] return: expected shape (B, 4), got (1, B, 4)


compiled = tt.compile(identity)
reveal_type(compiled(tt.zeros((2, 4)).trace()))  # T: Tensor[tuple[2, 4], float32, Cpu, Traced]
tt.compile(identity)(tt.zeros((2, 5)))  # E: [shape] identity: expected shape (2, 4), got (2, 5)
square = tt.custom.Unary(lambda x: x * x, lambda x, y: 2 * x)
product = tt.custom.Binary(lambda a, b: a * b, lambda a, b, y: b, lambda a, b, y: a)
reveal_type(product(square(tt.zeros((2, 1))), tt.zeros(3).trace()))  # T: Tensor[tuple[2, 3], float32, Cpu, Traced]
product(tt.zeros(2), tt.zeros(3))  # E: [shape] Binary: (2,) and (3,) do not broadcast


def eat(token: Tensor[Shape[B], tt.int64], state: Tensor[Shape[B, Literal[8]]]) -> None:
    print("abc"[token[0].item()], (state > 0).any().item() is True)


def decodes(target: Tensor[Shape[B, T], tt.int64], state: Tensor[Shape[B, Literal[8]]]) -> None:
    token = target[:, 0]
    for t in range(1, target.shape[1]):
        eat(token, state)  # E: [shape] eat, argument "state": expected shape (T, 8), got (B, 8)
        token = target[t]


def crosses(x: Tensor[Shape[B, T]], memory: Tensor[Shape[B, S]] | None, mask: Tensor[Shape[B, S], tt.bool_] | None) -> None:
    source = x if memory is None else memory
    if mask is not None:
        source.masked_fill(mask, 0.0)


def resizes(x: Tensor[Shape[B, T]], skip: Tensor[Shape[B, S]]) -> Tensor[Shape[B, S]]:
    if x.shape != skip.shape:
        x = x.mean(1, keepdims=True).broadcast_to(skip.shape)
    return x + skip


class Ported(nn.Module):
    def forward(self, x: Row[B]) -> Row[B]:
        return x


Ported()(tt.zeros((2, 4)))  # E: [operator] Ported defines forward, but a call runs __call__
tt.full_like(tt.arange(3), 1.0)
tt.full_like(tt.arange(3), 0.5)  # E: [dtype] full_like: a Python float cannot meet a tensor of int64


Knot: TypeAlias = "tt.Add[Knot, Literal[1]]"


def knotted(x: "tt.Tensor[tt.Shape[Knot]]") -> None:
    x.exp()
