"""A loader's batches have the types that its samples imply."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict

import numpy as np
import typedtensor as tt
from typedtensor import nn
from typedtensor.data import ImageFolder, ImageTransform, Loader

Row = tt.Tensor[tt.Shape[Literal[4]], tt.float32, tt.Cpu, tt.NoTape]

folder = ImageFolder("pets", ImageTransform(32))
for images, labels in Loader(folder, 8, shuffle=True, num_workers=2):
    reveal_type(images)  # T: Tensor[tuple[Batch[8], 3, 32, 32], float32, Cpu, NoTape]
    reveal_type(labels)  # T: Tensor[tuple[Batch[8]], int64, Cpu, NoTape]
    nn.cross_entropy(nn.Linear(3072, 2)(images.flatten(1).trace()), labels).backward()
    nn.Conv2d(1, 4, 3)(images)  # E: [shape] 3
for grey, _ in Loader(ImageFolder("scans", ImageTransform(32, width=48, channels=1)), 8, drop_last=True):
    reveal_type(grey)  # T: Tensor[tuple[8, 1, 32, 48], float32, Cpu, NoTape]
for rows in Loader(tt.zeros((10, 4)), 5):
    reveal_type(rows)  # T: Tensor[tuple[Batch[5], 4], float32, Cpu, NoTape]


class Text(TypedDict):
    tokens: list[int]
    weight: float
    name: str


class Texts:
    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> Text:
        return {"tokens": [1], "weight": 1.0, "name": "a"}


for text in Loader(Texts(), 2, pad={"tokens": 0}):
    tokens, mask = text["tokens"]
    reveal_type(tokens)  # T: Tensor[tuple[Batch[2], Any], int64, Cpu, NoTape]
    reveal_type(text["tokens"].mask)  # T: Tensor[tuple[Batch[2], Any], bool_, Cpu, NoTape]
    reveal_type(text["name"])  # T: list[str]
    tokens + text["weight"].unsqueeze(1)  # E: [dtype] float32
    text["label"]  # E: [misc] label


class Pair(NamedTuple):
    x: Row
    y: bool


@dataclass
class Record:
    pair: Pair
    array: np.ndarray


def records() -> Iterator[Record]:
    yield Record(Pair(tt.zeros((4,)), True), np.zeros(3))


def use(record: Record) -> None: ...


for record in Loader(records(), 3):
    x, y = record.pair
    reveal_type(x)  # T: Tensor[tuple[Batch[3], 4], float32, Cpu, NoTape]
    reveal_type(record.pair.y)  # T: Tensor[tuple[Batch[3]], bool_, Cpu, NoTape]
    record.array.sum()
    use(record)


def joined(samples: list[tuple[list[int], str]]) -> str:
    (ids, real), _ = tt.data.collate(samples, pad=0)
    reveal_type(real)  # T: Tensor[tuple[Batch, Any], bool_, Cpu, NoTape]
    return str(ids)


reveal_type(Loader([([1], "a")], 2, collate_fn=joined))  # T: Loader[str]
reveal_type(Loader([{"a": 1, "b": "c"}], 2))  # T: Loader[dict[str, Any]]
Loader(3, 2)  # E: [arg-type] int
