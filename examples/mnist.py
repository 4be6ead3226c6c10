"""Train a classifier of handwritten digits.

Every size in this file is checked before anything runs: change one, and see what `mypy examples/mnist.py` says.
For data-parallel training, run it as `mpiexec -n 2 python examples/mnist.py`.
"""

import argparse
import sys
from typing import Literal, TypeVar

from mnist_options import parse_options
from tqdm import tqdm

import typedtensor as tt
from typedtensor import DT, Dev, Shape, Tensor, distributed, nn, optim

B = TypeVar("B", bound=int)  # any number of images
Side = Literal[28]
Pixels = Literal[784]
Hidden = Literal[256]
Digits = Literal[10]


class Classifier(nn.Module[DT, Dev]):
    """What the three models share: their signature, and a way to train that each may change."""

    epochs = 5
    batch_size = 128

    def __call__(self, images: Tensor[Shape[B, Side, Side]]) -> Tensor[Shape[B, Digits]]:
        raise NotImplementedError

    def loss(self, images: Tensor[Shape[B, Side, Side]], labels: Tensor[Shape[B], tt.int64]) -> Tensor[Shape[()]]:
        return nn.cross_entropy(self(images), labels)

    def optimizer(self, loss_scale: optim.DynamicScale | None) -> optim.Optimizer:
        schedule = optim.CosineDecay(steps=2500, final=0.05)
        return optim.Adam(self.parameters(), lr=3e-3, schedule=schedule, loss_scale=loss_scale)


class SoftmaxRegression(Classifier[DT, Dev]):
    """One matrix, trained by plain gradient descent on all the images at once, with its loss spelled out."""

    epochs = 199
    batch_size = 60_000

    def __init__(self) -> None:
        self.weight: Tensor[Shape[Pixels, Digits], DT, Dev, tt.Weight] = nn.parameter(tt.zeros((784, 10)))
        self.bias: Tensor[Shape[Digits], DT, Dev, tt.Weight] = nn.parameter(tt.zeros((10,)))

    def __call__(self, images: Tensor[Shape[B, Side, Side]]) -> Tensor[Shape[B, Digits]]:
        return images.flatten(1) @ self.weight + self.bias

    def loss(self, images: Tensor[Shape[B, Side, Side]], labels: Tensor[Shape[B], tt.int64]) -> Tensor[Shape[()]]:
        return -self(images).log_softmax(1).gather(labels.unsqueeze(1), 1).mean()

    def optimizer(self, loss_scale: optim.DynamicScale | None) -> optim.Optimizer:
        return optim.SGD(self.parameters(), lr=1.0, loss_scale=loss_scale)


class Mlp(Classifier[DT, Dev]):
    def __init__(self) -> None:
        # mypy would infer these types. Stating them makes it report a wrong size here, and not where the layer is used.
        self.hidden: nn.Linear[Pixels, Hidden] = nn.Linear(784, 256)
        self.head: nn.Linear[Hidden, Digits] = nn.Linear(256, 10)

    def __call__(self, images: Tensor[Shape[B, Side, Side]]) -> Tensor[Shape[B, Digits]]:
        return self.head(self.hidden(images.flatten(1)).relu())


class Cnn(Classifier[DT, Dev]):
    epochs = 3
    batch_size = 64

    def __init__(self) -> None:
        self.conv1: nn.Conv2d[Literal[1], Literal[16]] = nn.Conv2d(1, 16, 5)
        self.conv2: nn.Conv2d[Literal[16], Literal[32]] = nn.Conv2d(16, 32, 5)
        self.head: nn.Linear[Literal[512], Digits] = nn.Linear(512, 10)

    def __call__(self, images: Tensor[Shape[B, Side, Side]]) -> Tensor[Shape[B, Digits]]:
        x = self.conv1(images.unsqueeze(1)).max_pool2d(2).relu()  # (B, 16, 12, 12)
        x = self.conv2(x).max_pool2d(2).relu()  # (B, 32, 4, 4)
        return self.head(x.flatten(1))


MODELS: dict[str, type[Classifier[tt.float32, tt.Cpu]]] = {"linear": SoftmaxRegression, "mlp": Mlp, "cnn": Cnn}
DTYPES: dict[str, type[tt.DType]] = {"float32": tt.float32, "float16": tt.float16, "bfloat16": tt.bfloat16}


def predict(model: Classifier, images: Tensor[Shape[B, Side, Side]]) -> Tensor[Shape[B, Digits]]:
    """The logits, a thousand images at a time to save memory. Nothing is traced, so nothing is recorded."""
    parts = [model(batch) for (batch,) in tt.data.batches(images, size=1000)]
    return tt.concat(parts).expect_shape(images.shape[0], 10)


def train(mnist: tt.data.Mnist, args: argparse.Namespace, world: distributed.World) -> None:
    device, dtype = tt.device(args.device), DTYPES[args.dtype]
    train_images, train_labels = mnist.train_images.astype(dtype).to(device), mnist.train_labels.to(device)
    test_images, test_labels = mnist.test_images.astype(dtype).to(device), mnist.test_labels.to(device)

    model = MODELS[args.model]().astype(dtype).to(device)
    # Small gradients round to zero in float16, unless the loss is scaled up first.
    optimizer = model.optimizer(optim.DynamicScale() if dtype is tt.float16 else None)
    if args.resume:
        tt.load(args.resume, model, optimizer)
    world.broadcast(model, optimizer)

    size = model.batch_size
    batches = tt.data.batches(train_images, train_labels, size=size, shuffle=size < len(train_images))
    done, last = optimizer.steps // len(batches), model.epochs if args.epochs is None else args.epochs
    if args.resume and world.rank == 0:
        print(f"Resuming after epoch {done} of {last}.")
    history: list[tuple[int, float, float]] = []
    for epoch in range(done + 1, last + 1):
        total, seen = 0.0, 0
        for images, labels in tqdm(batches, f"epoch {epoch}", leave=False, disable=world.rank > 0):
            images, labels = world.shard(images), world.shard(labels)
            loss = model.loss(images.trace(), labels)
            optimizer.step(world.average(optimizer.backward(loss), model.parameters(), weight=len(labels)))
            if len(labels):  # a short last batch may not reach every process
                total, seen = total + loss.item() * len(labels), seen + len(labels)

        mean_loss = world.mean(total / max(seen, 1), weight=seen)
        if args.save:
            world.save(args.save, model, optimizer)
        if world.rank == 0:
            accuracy = nn.accuracy(predict(model, test_images), test_labels).item()
            print(f"epoch {epoch}: loss {mean_loss:.5f}, test accuracy {accuracy:.2%}", flush=True)
            history.append((epoch, mean_loss, accuracy))

    if args.plot and world.rank == 0:
        from mnist_plot import draw

        draw(args.plot, history, test_images, test_labels, predict(model, test_images))


def main() -> None:
    args = parse_options(__doc__, models=list(MODELS), dtypes=list(DTYPES))
    tt.manual_seed(args.seed)
    world = distributed.init()
    mnist = tt.data.mnist(args.data, download=args.download)
    if args.data is None and not args.download and world.rank == 0:
        print(f"Using the sample that ships with typedtensor, {mnist}. For all of MNIST, pass --download or --data.")
    train(mnist, args, world)


if __name__ == "__main__":
    try:
        main()
    except (OSError, tt.FormatError, tt.DeviceError, tt.ShapeError) as error:
        sys.exit(f"error: {error}")
