"""A variational autoencoder with mixer blocks, in the syntax of Python 3.12."""

from dataclasses import dataclass
from typing import Literal

import typedtensor as tt
from typedtensor import Device, Dim, DType, Mul, Shape, Tensor, nn, optim

type Rows[B: int, T: int, D: int] = Tensor[Shape[B, T, D]]


@dataclass
class Sizes[T: int, D: int, Z: int]:
    rows: Dim[T]
    columns: Dim[D]
    latent: Dim[Z]


class MLP[In: int, Out: int, DT: DType, Dev: Device](nn.Module[DT, Dev]):
    def __init__(self, inputs: Dim[In], outputs: Dim[Out], hidden: int = 32) -> None:
        self.hidden = nn.Linear(inputs, hidden)
        self.head = nn.Linear(hidden, outputs)

    def __call__[*Bs](self, x: Tensor[Shape[*Bs, In]]) -> Tensor[Shape[*Bs, Out]]:
        return self.head(self.hidden(x).gelu())


class Mixer[T: int, D: int, DT: DType, Dev: Device](nn.Module[DT, Dev]):
    def __init__(self, rows: Dim[T], columns: Dim[D]) -> None:
        self.down = MLP(rows, rows)
        self.across = MLP(columns, columns)

    def __call__[B: int](self, x: Rows[B, T, D]) -> Rows[B, T, D]:
        x = x + self.down(x.transpose(1, 2)).transpose(1, 2)
        return x + self.across(x)


def halves[*Bs, Z: int](
    x: Tensor[Shape[*Bs, Mul[Literal[2], Z]]],
) -> tuple[Tensor[Shape[*Bs, Z]], Tensor[Shape[*Bs, Z]]]:
    first, second = x.chunk(2, -1)
    return first, second


class Autoencoder[T: int, D: int, Z: int, DT: DType, Dev: Device](nn.Module[DT, Dev]):
    def __init__(self, sizes: Sizes[T, D, Z]) -> None:
        pixels = sizes.rows * sizes.columns
        self.encoder = nn.Sequential(Mixer(sizes.rows, sizes.columns), nn.Flatten(), MLP(pixels, 2 * sizes.latent))
        self.decoder = nn.Sequential(MLP(sizes.latent, pixels), nn.Unflatten(1, (sizes.rows, sizes.columns)))

    def __call__[B: int](self, x: Rows[B, T, D]) -> tuple[Rows[B, T, D], Tensor[Shape[B]]]:
        mean, log_variance = halves(self.encoder(x))
        z = mean + tt.randn_like(mean) * (log_variance / 2).exp()
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(1) / 2
        return self.decoder(z), divergence


def train(steps: int) -> list[float]:
    model = Autoencoder(Sizes(rows=28, columns=14, latent=5))
    optimizer = optim.Adam(model.parameters(), lr=1e-2)
    images = tt.data.mnist().test_images[:6, :, ::2]
    losses = []
    for _ in range(steps):
        logits, divergence = model(images.trace())
        errors = nn.binary_cross_entropy_with_logits(logits, images, reduction="none").sum((1, 2))
        loss = (errors + divergence).mean()
        optimizer.backward_step(loss)
        losses.append(loss.item())
    return losses
