"""A MobileNet with squeeze-and-excitation, and a whole recipe in one compiled step: clipping, a schedule and an EMA."""

import copy
from pathlib import Path
from typing import Generic, Literal, TypeVar

import pytest

import typedtensor as tt
from typedtensor import DT, Dev, Dim, Shape, Tensor, nn, optim

B = TypeVar("B", bound=int)
H = TypeVar("H", bound=int)
W = TypeVar("W", bound=int)
In = TypeVar("In", bound=int)
Out = TypeVar("Out", bound=int)


class SqueezeExcite(nn.Module[DT, Dev], Generic[In, DT, Dev]):
    def __init__(self, channels: Dim[In]) -> None:
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, channels // 4, 1),
            nn.ReLU(),
            nn.Conv2d(channels // 4, channels, 1),
            nn.Hardsigmoid(),
        )

    def __call__(self, x: Tensor[Shape[B, In, H, W]]) -> Tensor[Shape[B, In, H, W]]:
        return x * self.gate(x)


class Separable(nn.Module[DT, Dev], Generic[In, Out, DT, Dev]):
    def __init__(self, inputs: Dim[In], outputs: Dim[Out]) -> None:
        self.layers = nn.Sequential(
            nn.Conv2d(inputs, inputs, 3, stride=2, padding=1, groups=inputs, bias=False),
            nn.BatchNorm2d(inputs),
            nn.ReLU6(),
            SqueezeExcite(inputs),
            nn.Conv2d(inputs, outputs, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.Hardswish(),
        )

    def __call__(self, x: Tensor[Shape[B, In, H, W]]) -> Tensor[Shape[B, Out, int, int]]:
        return self.layers(x)


class MobileNet(nn.Module[DT, Dev]):
    def __init__(self) -> None:
        self.stem = nn.Sequential(nn.Conv2d(1, 8, 3, stride=2, padding=1), nn.Hardswish())
        self.blocks = nn.Sequential(Separable(8, 16), Separable(16, 32))
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.Linear(32 * 4 * 4, 10))

    def __call__(self, x: Tensor[Shape[B, Literal[28], Literal[28]]]) -> Tensor[Shape[B, Literal[10]]]:
        return self.head(self.blocks(self.stem(x.unsqueeze(1))))


def follow(average: nn.Module, model: nn.Module, decay: float) -> None:
    for kept, new in zip(average.parameters(), model.parameters(), strict=True):
        kept.assign(decay * kept + (1 - decay) * new)
    for old, statistic in zip(average.buffers(), model.buffers(), strict=True):
        old.assign(statistic)


def train(checkpoint: Path, epochs: int) -> MobileNet[tt.float32, tt.Cpu]:
    """The averaged model. A checkpoint that exists is resumed."""
    tt.manual_seed(0)
    mnist = tt.data.mnist()
    batches = tt.data.batches(mnist.train_images[:2000], mnist.train_labels[:2000], size=50, shuffle=True)
    model = MobileNet()
    average = copy.deepcopy(model).freeze()
    matrices = optim.Group([p for p in model.parameters() if p.ndim > 1], weight_decay=0.05)
    vectors = optim.Group([p for p in model.parameters() if p.ndim == 1], weight_decay=0.0)
    optimizer = optim.AdamW([matrices, vectors], lr=2e-2, schedule=optim.Warmup(10, then=optim.CosineDecay(70)))
    if checkpoint.exists():
        tt.load(checkpoint, [model, average], optimizer)

    @tt.compile
    def step(images: Tensor[Shape[B, Literal[28], Literal[28]]], labels: Tensor[Shape[B], tt.int64]) -> None:
        loss = nn.cross_entropy(model(images.trace()), labels, label_smoothing=0.1)
        optimizer.step(loss.backward().clip_norm(1.0, model.parameters()))
        follow(average, model, 0.8)

    for _ in range(optimizer.steps // len(batches), epochs):
        for images, labels in batches:
            step(images, labels)
        tt.save(checkpoint, [model, average], optimizer)
    return average


def test_the_average_learns_and_a_resumed_run_is_the_unbroken_one(tmp_path: Path) -> None:
    pytest.importorskip("safetensors")
    mnist = tt.data.mnist()
    unbroken = train(tmp_path / "unbroken.safetensors", 2)(mnist.test_images)
    assert nn.accuracy(unbroken, mnist.test_labels).item() > 0.85

    train(tmp_path / "resumed.safetensors", 1)
    assert (train(tmp_path / "resumed.safetensors", 2)(mnist.test_images) == unbroken).all()
