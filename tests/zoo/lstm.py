"""An encoder and a decoder with attention, each of which steps an LSTM cell in a loop."""

from typing import Generic, Literal, TypeVar

import typedtensor as tt
from typedtensor import DT, Dev, Dim, Shape, Tensor, nn, optim

B = TypeVar("B", bound=int)
H = TypeVar("H", bound=int)
S = TypeVar("S", bound=int)
T = TypeVar("T", bound=int)
V = TypeVar("V", bound=int)
In = TypeVar("In", bound=int)

PADDING = 0


class Cell(nn.Module[DT, Dev], Generic[In, H, DT, Dev]):
    def __init__(self, inputs: Dim[In], hidden: Dim[H]) -> None:
        self.weight = nn.parameter(tt.randn((inputs + hidden, 4 * hidden)) / (inputs + hidden) ** 0.5)
        self.bias = nn.parameter(tt.zeros(4 * hidden))

    def __call__(
        self, x: Tensor[Shape[B, In]], state: tuple[Tensor[Shape[B, H]], Tensor[Shape[B, H]]]
    ) -> tuple[Tensor[Shape[B, H]], Tensor[Shape[B, H]]]:
        h, c = state
        gates = tt.concat([x, h], axis=1) @ self.weight + self.bias
        i, f, g, o = gates.chunk(4, axis=1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c


class Encoder(nn.Module[DT, Dev], Generic[V, H, DT, Dev]):
    def __init__(self, vocabulary: Dim[V], hidden: Dim[H]) -> None:
        self.hidden = hidden
        self.embed = nn.Embedding(vocabulary, 9, padding_idx=PADDING)
        self.both_ways = nn.LSTM(9, 7, num_layers=2, bidirectional=True)
        self.cell = Cell(2 * 7, hidden)

    def __call__(self, ids: Tensor[Shape[B, S], tt.int64]) -> Tensor[Shape[B, S, H]]:
        batch, length = ids.shape
        x, _ = self.both_ways(self.embed(ids))
        h = c = tt.zeros((batch, self.hidden), dtype=x.dtype, device=x.device)
        outputs = []
        for t in range(length):
            h, c = self.cell(x[:, t], (h, c))
            outputs.append(h)
        return tt.stack(outputs, axis=1)


def attend(
    query: Tensor[Shape[B, H]], memory: Tensor[Shape[B, S, H]], keep: Tensor[Shape[B, S], tt.bool_]
) -> Tensor[Shape[B, H]]:
    scores = (memory @ query.unsqueeze(2)).squeeze(2)
    weights = tt.where(keep, scores - scores.max(1, keepdims=True), -1e9).exp()
    weights = weights / weights.sum(1, keepdims=True)
    return (weights[..., None] * memory).sum(1)


class Translator(nn.Module[DT, Dev], Generic[In, V, H, DT, Dev]):
    def __init__(self, source: Dim[In], target: Dim[V], hidden: Dim[H]) -> None:
        self.encoder = Encoder(source, hidden)
        self.embed = nn.Embedding(target, 6)
        self.cell = nn.LSTMCell(6, hidden)
        self.head = nn.Linear(2 * hidden, target)

    def __call__(
        self, source: Tensor[Shape[B, S], tt.int64], target: Tensor[Shape[B, T], tt.int64]
    ) -> Tensor[Shape[B, T, V]]:
        memory = self.encoder(source)
        state = None
        steps = []
        for word in self.embed(target).transpose(0, 1):
            state = self.cell(word, state)
            context = attend(state[0], memory, source != PADDING)
            steps.append(tt.concat([state[0], context], -1))
        return tt.stack([self.head(step) for step in steps], 1)


def masked_loss(logits: Tensor[Shape[B, T, V]], target: Tensor[Shape[B, T], tt.int64]) -> Tensor[Shape[()]]:
    picked = logits.log_softmax(-1).gather(target.unsqueeze(-1), -1).squeeze(-1)
    keep = (target != PADDING).astype(logits.dtype)
    return -(picked * keep).sum() / keep.sum()


def shifted(target: Tensor[Shape[B, T], tt.int64], start: Literal[0, 1] = 1) -> Tensor[Shape[B, T], tt.int64]:
    first = tt.full((target.shape[0], 1), start, device=target.device)
    return tt.concat([first, target[:, :-1]], 1)


def train(steps: int) -> list[float]:
    batch, source_words, target_words = 3, 17, 13
    model = Translator(source_words, target_words, hidden=8)
    optimizer = optim.RMSprop(model.parameters(), lr=3e-3)
    source = tt.randint(1, source_words, (batch, 4)).pad([(0, 0), (0, 1)])
    target = tt.randint(0, target_words, (batch, 4))
    losses = []
    for _ in range(steps):
        loss = masked_loss(model(source.trace(), shifted(target).trace()), target)
        gradients = loss.backward()
        assert gradients[model.head.weight].shape == (13, 16)
        optimizer.step(gradients)
        losses.append(loss.item())
    return losses
