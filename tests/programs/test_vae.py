"""A variational autoencoder: noise that joins a tape, and one result that feeds two losses."""

from typing import Literal, TypeAlias, TypeVar

import typedtensor as tt
from typedtensor import DT, Dev, Shape, Tensor, nn, optim

B = TypeVar("B", bound=int)
Pixels: TypeAlias = Literal[784]
Latent: TypeAlias = Literal[8]


class VAE(nn.Module[DT, Dev]):
    def __init__(self) -> None:
        self.encoder = nn.Sequential(nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 16))
        self.decoder = nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 784))

    def encode(self, x: Tensor[Shape[B, Pixels]]) -> tuple[Tensor[Shape[B, Latent]], Tensor[Shape[B, Latent]]]:
        mean, log_variance = self.encoder(x).chunk(2, 1)
        return mean, log_variance

    def __call__(self, x: Tensor[Shape[B, Pixels]]) -> tuple[Tensor[Shape[()]], Tensor[Shape[()]]]:
        """The two terms of the bound, in nats for each image."""
        mean, log_variance = self.encode(x)
        code = mean + tt.randn_like(mean) * (log_variance / 2).exp()
        errors = nn.binary_cross_entropy_with_logits(self.decoder(code), x.detach(), reduction="none")
        divergence = (mean.square() + log_variance.exp() - log_variance - 1) / 2
        return errors.sum(1).mean(), divergence.sum(1).mean()


def test_a_vae_beats_the_best_model_that_has_no_code() -> None:
    mnist = tt.data.mnist()
    model = VAE()
    optimizer = optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(3):
        for images, _labels in tt.data.batches(mnist.train_images, mnist.train_labels, size=100, shuffle=True):
            reconstruction, divergence = model(images.flatten(1).trace())
            optimizer.backward_step(reconstruction + divergence)

    held_out = mnist.test_images.flatten(1)
    reconstruction, divergence = model(held_out)
    average = held_out.mean(0, keepdims=True).broadcast_to(held_out.shape)
    without_a_code = nn.binary_cross_entropy(average, held_out, reduction="none").sum(1).mean()
    assert (reconstruction + divergence).item() < 0.85 * without_a_code.item()
    assert divergence.item() > 3
