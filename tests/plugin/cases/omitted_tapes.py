"""Mistakes that show only when a function whose signature omits the tapes meets its caller."""

from typing import Any, Literal

import typedtensor as tt
from tests.plugin.cases.prelude import B, T
from typedtensor import DT, Dev, Shape, Tensor, nn, optim

Rows = Tensor[Shape[B, Literal[3]]]
Labels = Tensor[Shape[B], tt.int64]
Loss = Tensor[Shape[()]]

x = tt.zeros((2, 3))
y = tt.zeros((2,), dtype=tt.int64)
model = nn.Sequential(nn.Linear(3, 3), nn.ReLU())
optimizer = optim.SGD(model.parameters(), lr=0.1)


def forgets(x: Rows[B], y: Labels[B]) -> None:
    loss = nn.cross_entropy(model(x), y)
    optimizer.backward_step(loss)  # E: [tape] this tensor is not traced


def expects(x: Rows[B], y: Labels[B]) -> None:
    nn.cross_entropy(model(x), y).backward()  # E: [tape] this tensor is not traced


def update(loss: Loss) -> None:
    optimizer.backward_step(loss)  # E: [tape] this tensor is not traced


def claims(x: Rows[B]) -> Tensor[Shape[()], Any, Any, tt.Traced]:
    return model(x).sum()  # E: [tape] this tensor is not traced


def starts(x: Rows[B]) -> Tensor[Shape[()], DT, Dev, tt.Traced]:
    return model(x.trace()).sum()


def either(x: Rows[B], train: bool) -> None:
    if train:
        x = x.trace()
    loss = model(x).sum()
    if train:
        loss.backward()


def leaves_early(x: Rows[B], train: bool) -> None:
    loss = model(x).sum()
    if not train:
        return
    loss.backward()


def traces_in_a_branch(x: Rows[B], wanted: bool) -> None:
    if wanted:
        x = x.trace()
    model(x).sum().backward()


forgets(x, y)
expects(x.trace(), y)
expects(tt.zeros((2, 3)), y)
update(model(tt.zeros((2, 3))).sum())
update(nn.parameter(x).sum())
claims(tt.zeros((2, 3)))
starts(x).backward()
either(x, False)
leaves_early(x, False)
traces_in_a_branch(x, True)


class Towers(nn.Module):
    def __init__(self) -> None:
        self.left = nn.Linear(3, 3)
        self.right = nn.Linear(3, 3)
        self.tokens = nn.Embedding(5, 3)

    def __call__(self, a: Rows[B], b: Rows[B]) -> Rows[B]:
        b = self.right(b).relu()
        return self.left(a) * b  # E: [tape] *: a result that a parameter gave for an untraced input meets a tape

    def lending(self, a: Rows[B], b: Rows[B]) -> Rows[B]:
        return self.left(a) * self.right(b.on_tape_of(a))

    def cutting(self, a: Rows[B], b: Rows[B]) -> Rows[B]:
        return self.left(a) * self.right(b).detach()

    def joining(self, a: Rows[B], b: Rows[B]) -> Rows[B]:
        return self.left(a + b)

    def choosing(self, a: Rows[B], b: Rows[B]) -> Tensor[Shape[B]]:
        return self.left(a).select(self.right(b).argmax(1))

    def decode(self, state: Rows[B]) -> Rows[B]:
        start = self.tokens(tt.zeros((len(state),), dtype=tt.int64))
        return state + start  # E: [tape] would miss its gradient

    def sample(self, state: Rows[B]) -> Rows[B]:
        return state + self.tokens(tt.zeros((len(state),), dtype=tt.int64))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        self.input, self.hidden = nn.Linear(3, 3), nn.Linear(3, 3)

    def __call__(self, steps: Tensor[Shape[T, B, Literal[3]]]) -> Rows[B]:
        state = tt.zeros((steps.shape[1], 3))
        self.cell(steps[0], state.on_tape_of(steps))
        return self.cell(steps[0], state)

    def cell(self, step: Rows[B], state: Rows[B]) -> Rows[B]:
        return self.input(step) + self.hidden(state)  # E: [tape] +: a result that a parameter gave


towers = Towers()
towers(x, x)
towers(x.trace(), x.trace())
towers(x.trace(), x)
towers.lending(x.trace(), x)
towers.cutting(x.trace(), x)
towers.joining(x.trace(), x)
towers.choosing(x.trace(), x)
Towers().decode(tt.zeros((2, 3)).trace())
towers.sample(x)


def distance(a: Rows[B], b: Rows[B]) -> Loss:
    return ((a - b) ** 2).mean()  # E: [tape] -: a result that a parameter gave


def predict(x: Rows[B]) -> Rows[B]:
    return model(x)


def teach(x: Rows[B]) -> Rows[B]:
    return model(x).detach()


def bootstrap(now: Rows[B], later: Rows[B]) -> None:
    nn.mse_loss(model(now.trace()), model(later)).backward()  # E: [tape] would miss its gradient


distance(model(x.trace()), predict(tt.ones((2, 3))))
distance(model(x.trace()), teach(x))
distance(model(x), model(x))
bootstrap(tt.zeros((2, 3)), tt.ones((2, 3)))


def main() -> None:
    def step(x: Rows[B]) -> None:
        model(x).sum().backward()  # E: [tape] this tensor is not traced

    step(tt.zeros((2, 3)))


class Stateful(nn.Module):
    def __init__(self) -> None:
        self.state = tt.zeros((2, 3))
        self.fixed = tt.zeros(())

    def advance(self) -> None:
        self.state = model(self.state.trace())
        self.state.sum().backward()
        self.fixed.backward()  # E: [tape] backward: this tensor is not traced


def fit(x: Rows[B], y: Labels[B]) -> None:
    for rows, labels in tt.data.batches(x, y, size=2):
        nn.cross_entropy(model(rows.trace()), labels).backward()
        nn.cross_entropy(model(rows), labels).backward()  # E: [tape] this tensor is not traced


fit(tt.zeros((2, 3)), y)
