"""A ResNet with sizes from constants, trained on batches from the data loader."""

from typing import Final, Generic, Literal, TypeVar

import typedtensor as tt
from typedtensor import DT, Dev, Dim, Div, Shape, Tensor, nn, optim

B = TypeVar("B", bound=int)
C = TypeVar("C", bound=int)
H = TypeVar("H", bound=int)
W = TypeVar("W", bound=int)
In = TypeVar("In", bound=int)
Out = TypeVar("Out", bound=int)

CHANNELS: Final = 3
WIDTH: Final = 8
CLASSES: Final = 10
IMAGE: Final = (20, 28)


class BasicBlock(nn.Module[DT, Dev], Generic[C, DT, Dev]):
    def __init__(self, channels: Dim[C]) -> None:
        self.conv1 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.conv2 = nn.Conv2d(channels, channels, kernel_size=(3, 3), padding="same", bias=False)
        self.bn2 = nn.BatchNorm2d(channels)

    def __call__(self, x: Tensor[Shape[B, C, H, W]]) -> Tensor[Shape[B, C, H, W]]:
        out = self.bn1(self.conv1(x)).relu()
        out = self.bn2(self.conv2(out))
        out += x
        return out.relu()


class SqueezeExcite(nn.Module[DT, Dev], Generic[C, DT, Dev]):
    def __init__(self, channels: Dim[C], reduction: int = 4) -> None:
        self.squeeze = nn.Linear(channels, channels // reduction)
        self.excite = nn.Linear(channels // reduction, channels)

    def __call__(self, x: Tensor[Shape[B, C, H, W]]) -> Tensor[Shape[B, C, H, W]]:
        gate = self.excite(self.squeeze(x.mean(axis=(2, 3))).relu()).sigmoid()
        return x * gate[:, :, None, None]


class Bottleneck(nn.Module[DT, Dev], Generic[In, Out, DT, Dev]):
    """Halves the height and the width."""

    def __init__(self, inputs: Dim[In], outputs: Dim[Out], attend: bool = False) -> None:
        middle = outputs // 4
        self.body = nn.Sequential(
            nn.Conv2d(inputs, middle, 1, bias=False),
            nn.BatchNorm2d(middle),
            nn.ReLU(),
            nn.Conv2d(middle, middle, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(middle),
            nn.ReLU(),
            nn.Conv2d(middle, outputs, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.attention = SqueezeExcite(outputs) if attend else None
        self.shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride=2, bias=False), nn.BatchNorm2d(outputs))

    def __call__(self, x: Tensor[Shape[B, In, H, W]]) -> Tensor[Shape[B, Out, Div[H, Literal[2]], Div[W, Literal[2]]]]:
        out = self.body(x)
        if self.attention is not None:
            out = self.attention(out)
        return (out + self.shortcut(x)).relu()


class ResNet(nn.Module[DT, Dev], Generic[Out, DT, Dev]):
    def __init__(self, classes: Dim[Out], depth: int = 2) -> None:
        self.stem = nn.Sequential(nn.Conv2d(CHANNELS, WIDTH, 5, padding=2), nn.BatchNorm2d(WIDTH), nn.ReLU())
        self.stage1 = nn.Sequential(*[BasicBlock(WIDTH) for _ in range(depth)])
        self.stage2 = nn.Sequential(Bottleneck(WIDTH, 2 * WIDTH), BasicBlock(2 * WIDTH))
        self.stage3 = Bottleneck(2 * WIDTH, 4 * WIDTH, attend=True)
        self.pool = nn.MaxPool2d(3, stride=2, padding=1)
        self.head = nn.Linear(4 * WIDTH * 3 * 4, classes)

    def __call__(self, x: Tensor[Shape[B, Literal[3], Literal[20], Literal[28]]]) -> Tensor[Shape[B, Out]]:
        x = self.stem(x)
        x = self.stage1(x)
        x = self.stage2(x)
        x = self.stage3(x)
        x = self.pool(x)
        x = x.flatten(1)
        return self.head(x)


def standardize(images: Tensor[Shape[B, C, H, W]]) -> Tensor[Shape[B, C, H, W]]:
    mean = images.mean(axis=(0, 2, 3), keepdims=True)
    return (images - mean) / images.std(axis=(0, 2, 3), keepdims=True)


def train(steps: int) -> list[float]:
    device = tt.cuda_if_available()
    model = ResNet(CLASSES).to(device)
    optimizer = optim.SGD(model.parameters(), lr=1e-2, momentum=0.5)
    photos = standardize(tt.rand((11, *IMAGE, CHANNELS)).permute(0, 3, 1, 2))
    answers = tt.randint(0, CLASSES, (11,))
    losses = []
    for epoch in range(steps):
        total = 0.0
        for images, labels in tt.data.batches(photos, answers, size=6, shuffle=True):
            images, labels = images.to(device), labels.to(device)
            if epoch % 2:
                images = images.flip(-1)
            loss = nn.cross_entropy(model(images.trace()), labels, label_smoothing=0.1)
            optimizer.backward_step(loss)
            total += loss.item() * len(labels)
        losses.append(total / len(answers))

    right = model(photos.to(device)).argmax(1) == answers.to(device)
    assert 0 <= right.astype(tt.float32).mean().item() <= 1
    return losses
