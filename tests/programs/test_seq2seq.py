"""A GRU encoder and a decoder with additive attention: padding masks, teacher forcing and greedy decoding."""

import random
from typing import Literal, TypeAlias, TypeVar

import typedtensor as tt
from typedtensor import DT, Dev, Shape, Tensor, nn, optim

PAD, START, END = 10, 11, 12
B = TypeVar("B", bound=int)
S = TypeVar("S", bound=int)
T = TypeVar("T", bound=int)
State: TypeAlias = Literal[32]
Memory: TypeAlias = Literal[64]
Vocabulary: TypeAlias = Literal[13]


class Attention(nn.Module[DT, Dev]):
    def __init__(self) -> None:
        self.query = nn.Linear(32, 32, bias=False)
        self.key = nn.Linear(64, 32)
        self.score = nn.Linear(32, 1, bias=False)

    def __call__(
        self, state: Tensor[Shape[B, State]], memory: Tensor[Shape[B, S, Memory]], mask: Tensor[Shape[B, S], tt.bool_]
    ) -> Tensor[Shape[B, Memory]]:
        scores = self.score((self.query(state).unsqueeze(1) + self.key(memory)).tanh()).squeeze(-1)
        weights = scores.masked_fill(~mask, float("-inf")).softmax(-1)
        return (weights.unsqueeze(1) @ memory).squeeze(1)


class Seq2Seq(nn.Module[DT, Dev]):
    def __init__(self) -> None:
        self.embed = nn.Embedding(13, 16, padding_idx=PAD)
        self.encoder = nn.GRU(16, 32, bidirectional=True)
        self.bridge = nn.Linear(64, 32)
        self.attention = Attention()
        self.decoder = nn.GRUCell(16 + 64, 32)
        self.head = nn.Linear(32 + 64, 13)

    def encode(
        self, source: Tensor[Shape[B, S], tt.int64]
    ) -> tuple[Tensor[Shape[B, S, Memory]], Tensor[Shape[B, State]]]:
        memory, h = self.encoder(self.embed(source), mask=source != PAD)
        return memory, self.bridge(tt.concat([h[0], h[1]], 1)).tanh()

    def step(
        self,
        token: Tensor[Shape[B], tt.int64],
        state: Tensor[Shape[B, State]],
        memory: Tensor[Shape[B, S, Memory]],
        mask: Tensor[Shape[B, S], tt.bool_],
    ) -> tuple[Tensor[Shape[B, Vocabulary]], Tensor[Shape[B, State]]]:
        context = self.attention(state, memory, mask)
        state = self.decoder(tt.concat([self.embed(token.on_tape_of(state)), context], 1), state)
        return self.head(tt.concat([state, context], 1)), state

    def __call__(
        self, source: Tensor[Shape[B, S], tt.int64], target: Tensor[Shape[B, T], tt.int64], forcing: float
    ) -> Tensor[Shape[B, T, Vocabulary]]:
        memory, state = self.encode(source)
        token = tt.full_like(source[:, 0], START)
        outputs = []
        for time in range(target.shape[1]):
            logits, state = self.step(token, state, memory, source != PAD)
            outputs.append(logits)
            token = target[:, time] if random.random() < forcing else logits.argmax(1)
        return tt.stack(outputs, 1)

    def greedy(self, source: Tensor[Shape[B, S], tt.int64], limit: int) -> Tensor[Shape[B, int], tt.int64]:
        memory, state = self.encode(source)
        token = tt.full_like(source[:, 0], START)
        done = token == END
        tokens = []
        for _ in range(limit):
            logits, state = self.step(token, state, memory, source != PAD)
            token = logits.argmax(1).masked_fill(done, PAD)
            tokens.append(token)
            done |= token == END
        return tt.stack(tokens, 1)


def padded(rows: list[list[int]], width: int) -> Tensor[Shape[int, int], tt.int64]:
    return tt.tensor([row + [PAD] * (width - len(row)) for row in rows])


def reversals(count: int) -> tuple[Tensor[Shape[int, int], tt.int64], Tensor[Shape[int, int], tt.int64]]:
    rows = [random.choices(range(10), k=random.randint(2, 5)) for _ in range(count)]
    return padded(rows, 5), padded([[*reversed(row), END] for row in rows], 6)


def test_it_learns_to_reverse_digits_whatever_the_padding() -> None:
    random.seed(0)
    model = Seq2Seq()
    optimizer = optim.Adam(model.parameters(), lr=1e-2, schedule=optim.CosineDecay(200))
    for _ in range(200):
        source, target = reversals(32)
        loss = nn.cross_entropy(model(source.trace(), target, forcing=0.8), target, ignore_index=PAD)
        optimizer.step(loss.backward().clip_norm(1.0, model.parameters()))

    source, target = reversals(200)
    guess = model.greedy(source, 6)
    assert (guess == target).all(1).sum().item() > 180
    assert (model.greedy(source.pad([(0, 0), (3, 4)], PAD), 6) == guess).all()
