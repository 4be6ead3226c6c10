"""A recommender over named fields and a history of clicks, fed from dicts by a generator."""

import random
from collections.abc import Iterator
from typing import Optional

import numpy as np
import typedtensor as tt
from typedtensor import Bool, Float, Int, Tensor, nn, optim

FIELDS = {"user": 30, "item": 40, "hour": 24}
CONFIG = {"embedding": 6, "hidden": [20, 10], "dense": 5, "history": 7}


class Base(nn.Module):
    def features(self, batch: dict[str, Tensor]) -> Tensor:
        raise NotImplementedError

    def score(self, features: Tensor) -> Tensor:
        return features.sum(-1)

    def __call__(self, batch: dict[str, Tensor]) -> Float[Tensor, "batch"]:
        return self.score(self.features(batch))


class History(nn.Module):
    def __init__(self, items: int, size: int, state: int) -> None:
        self.state = state
        self.embed = nn.Embedding(items, size)
        self.cell = nn.LSTMCell(size, state)  # ! size, state -> state, size
        self.attend = nn.Linear(state, 1)

    def __call__(self, clicks: Int[Tensor, "batch steps"], valid: Optional[Bool[Tensor, "batch steps"]] = None) -> Float[Tensor, "batch state"]:
        x = self.embed(clicks)
        h = c = tt.zeros((len(x), self.state)).on_tape_of(x)  # ! len(x) -> x.shape[1]
        outputs = []
        for t in range(x.shape[1]):
            h, c = self.cell(x[:, t], (h, c))  # ! x[:, t] -> x[t]
            outputs.append(h)
        states = tt.stack(outputs, axis=1)  # ! axis=1 -> axis=0
        scores = self.attend(states).squeeze(-1)
        if valid is not None:
            scores = tt.where(valid, scores, -1e9)
        return (scores.softmax(1).unsqueeze(-1) * states).sum(1)  # ! .unsqueeze(-1) ->


class DeepFM(Base):
    def __init__(self, fields: dict[str, int], embedding: int, hidden: list[int], dense: int, **_: object) -> None:
        self.tables = {name: nn.Embedding(count, embedding) for name, count in fields.items()}
        self.history = History(fields["item"], embedding, 9)
        width = len(fields) * embedding + dense + 9 + embedding  # ! + dense ->
        self.layers: list[nn.Module] = []
        for size in hidden:
            self.layers.append(nn.Linear(width, size))
            self.layers.append(nn.ReLU())
            width = size
        self.out = nn.Linear(width, 1)

    @staticmethod
    def interact(rows: Float[Tensor, "batch fields k"]) -> Float[Tensor, "batch k"]:
        return 0.5 * (rows.sum(1) ** 2 - (rows**2).sum(1))  # ! (rows**2).sum(1) -> (rows**2).sum(2)

    def features(self, batch: dict[str, Tensor]) -> Tensor:
        rows = tt.stack([table(batch[name].trace()) for name, table in self.tables.items()], 1)
        past = self.history(batch["clicks"].trace(), batch["clicks"] != 0)  # ! != 0 -> * 1
        return tt.concat([rows.flatten(1), batch["dense"], past, self.interact(rows)], -1)

    def score(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = layer(features)
        return self.out(features)[:, 0]  # ! [:, 0] -> [0]


def stream(size: int) -> Iterator[dict[str, Tensor]]:
    while True:
        batch: dict[str, Tensor] = {name: tt.randint(0, count, (size,)) for name, count in FIELDS.items()}
        batch["clicks"] = tt.tensor([[random.randrange(40) for _ in range(7)] for _ in range(size)])
        batch["dense"] = tt.tensor(np.random.rand(size, 5), dtype=tt.float32)  # ! , dtype=tt.float32 ->
        batch["label"] = (tt.rand((size,)) > 0.5).astype(tt.float32)  # ! .astype(tt.float32) ->
        yield batch


def train() -> list[float]:
    model = DeepFM(FIELDS, **CONFIG)  # type: ignore[arg-type]
    optimizer = optim.Adam(model.parameters())
    losses = []
    try:
        for step, batch in enumerate(stream(11)):
            loss = nn.binary_cross_entropy_with_logits(model(batch), batch["label"])
            optimizer.backward_step(loss)
            losses.append(loss.item())
            if step == 1:
                break
    except KeyboardInterrupt:
        print("stopped")
    return losses


if __name__ == "__main__":
    train()
