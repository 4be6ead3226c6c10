"""Train on MNIST as CSV: in each row a label, then 784 pixels from 0 to 255. The model is a dataclass of layers."""

import argparse
import sys
from dataclasses import dataclass
from typing import Literal, TypeVar

from tqdm import trange

import typedtensor as tt
from typedtensor import DT, Dev, Shape, Tensor, nn, optim
from typedtensor.data import Rows

B = TypeVar("B", bound=int)
Pixels = Literal[784]
Digits = Literal[10]


@dataclass
class Network(nn.Module[DT, Dev]):
    first: nn.Linear[Pixels, Literal[128], DT, Dev]
    second: nn.Linear[Literal[128], Literal[10], DT, Dev]
    third: nn.Linear[Literal[10], Digits, DT, Dev]

    def __call__(self, x: Tensor[Shape[B, Pixels]]) -> Tensor[Shape[B, Digits]]:
        return self.third(self.second(self.first(x).relu()).relu())

    def probabilities(self, x: Tensor[Shape[B, Pixels]]) -> Tensor[Shape[B, Digits]]:
        return self(x).softmax(1)


def load(
    path: str, device: Dev
) -> tuple[Tensor[Shape[Rows, Pixels], tt.float32, Dev], Tensor[Shape[Rows], tt.int64, Dev]]:
    table = tt.data.read_csv(path)
    pixels = table.features.expect_shape(table.labels.shape[0], 784)
    return pixels.to(device) / 255, table.labels.to(device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="the training rows, plain or gzipped")
    parser.add_argument("test", nargs="?", help="the test rows")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda:N or opencl:N")
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    tt.manual_seed(args.seed)
    device = tt.device(args.device)
    splits = {name: load(path, device) for name, path in (("training", args.train), ("test", args.test)) if path}
    pixels, labels = splits["training"]
    targets = labels.one_hot(10)

    model = Network(nn.Linear(784, 128), nn.Linear(128, 10), nn.Linear(10, 10)).to(device)
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    for _ in (progress := trange(args.epochs, unit="epoch")):
        loss = nn.cross_entropy(model(pixels.trace()), targets)
        optimizer.backward_step(loss)
        progress.set_postfix(loss=f"{loss.item():.4f}", refresh=False)

    for name, (pixels, labels) in splits.items():
        print(f"{name} accuracy {nn.accuracy(model.probabilities(pixels), labels).item():.2%}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, IndexError, tt.FormatError, tt.DeviceError, tt.ShapeError) as error:
        sys.exit(f"error: {error}")
