"""A U-Net for images of any size that it can halve twice, with a Dice loss."""

from typing import Generic, Literal, NewType, TypeVar

import typedtensor as tt
from typedtensor import DT, Dev, Dim, Div, Mul, Shape, Tensor, nn, optim

B = TypeVar("B", bound=int)
C = TypeVar("C", bound=int)
H = TypeVar("H", bound=int)
W = TypeVar("W", bound=int)
In = TypeVar("In", bound=int)
Out = TypeVar("Out", bound=int)

Two = Literal[2]
Scans = NewType("Scans", int)


class DoubleConv(nn.Module[DT, Dev], Generic[In, Out, DT, Dev]):
    def __init__(self, inputs: Dim[In], outputs: Dim[Out]) -> None:
        layers = [
            nn.Conv2d(inputs, outputs, 3, padding=1),
            nn.GroupNorm(2, outputs),
            nn.SiLU(),
            nn.Conv2d(outputs, outputs, 3, padding=1),
            nn.SiLU(),
        ]
        self.net = nn.Sequential(*layers)

    def __call__(self, x: Tensor[Shape[B, In, H, W]]) -> Tensor[Shape[B, Out, H, W]]:
        return self.net(x)


class Down(nn.Module[DT, Dev], Generic[C, DT, Dev]):
    def __init__(self, channels: Dim[C]) -> None:
        self.conv = DoubleConv(channels, 2 * channels)

    def __call__(self, x: Tensor[Shape[B, C, H, W]]) -> Tensor[Shape[B, Mul[C, Two], Div[H, Two], Div[W, Two]]]:
        return self.conv(x.max_pool2d(2))


class Up(nn.Module[DT, Dev], Generic[C, DT, Dev]):
    def __init__(self, channels: Dim[C]) -> None:
        self.up = nn.ConvTranspose2d(2 * channels, channels, kernel_size=2, stride=2)
        self.conv = DoubleConv(channels + channels, channels)

    def __call__(
        self, x: Tensor[Shape[B, Mul[C, Two], H, W]], skip: Tensor[Shape[B, C, Mul[H, Two], Mul[W, Two]]]
    ) -> Tensor[Shape[B, C, Mul[H, Two], Mul[W, Two]]]:
        return self.conv(tt.concat((skip, self.up(x)), axis=1))


class UNet(nn.Module[DT, Dev], Generic[In, Out, DT, Dev]):
    def __init__(self, channels: Dim[In], classes: Dim[Out]) -> None:
        base = 6
        self.start = DoubleConv(channels, base)
        self.down1 = Down(base)
        self.down2 = Down(base * 2)
        self.up2 = Up(base * 2)
        self.grow = nn.Upsample(scale_factor=2, mode="bilinear")
        self.up1 = DoubleConv(base * 3, base)
        self.end = nn.Conv2d(base, classes, 1)

    def __call__(self, x: Tensor[Shape[B, In, H, W]]) -> Tensor[Shape[B, Out, H, W]]:
        full = self.start(x)
        half = self.down1(full)
        x = self.down2(half)
        x = self.up2(x, half)
        x = self.up1(tt.concat([full, self.grow(x)], 1))
        return self.end(x)


def dice_loss(logits: Tensor[Shape[B, C, H, W]], masks: Tensor[Shape[B, H, W], tt.int64]) -> Tensor[Shape[()]]:
    predicted = logits.softmax(1)
    actual = masks.one_hot(logits.shape[1], logits.dtype).permute(0, 3, 1, 2)
    overlap = tt.einsum("bchw,bchw->bc", predicted, actual)
    areas = predicted.sum((2, 3)) + actual.sum((-2, -1))
    return 1 - (2 * overlap / (areas + 1e-6)).mean()


def load_scans(
    count: Scans,
) -> tuple[
    Tensor[Shape[Scans, Literal[1], Literal[16], Literal[20]], tt.float32, tt.Cpu, tt.NoTape],
    Tensor[Shape[Scans, Literal[16], Literal[20]], tt.int64, tt.Cpu, tt.NoTape],
]:
    images = tt.rand((count, 14, 18)).pad([(0, 0), (1, 1), (1, 1)])
    return images.unsqueeze(1), (images * 3).astype(tt.int64)


def train(steps: int) -> list[float]:
    model = UNet(channels=1, classes=3)
    optimizer = optim.Adam(model.parameters(), lr=1e-2)
    images, masks = load_scans(Scans(5))
    losses = []
    for _ in range(steps):
        logits = model(images.trace())
        loss = nn.cross_entropy(logits.permute(0, 2, 3, 1), masks) + dice_loss(logits, masks)
        optimizer.backward_step(loss)
        losses.append(float(loss))
    return losses
