"""A Wasserstein GAN with a gradient penalty (WGAN-GP), which learns to draw points from a stretched Gaussian."""

from typing import Literal, TypeAlias, TypeVar

import typedtensor as tt
from typedtensor import Shape, Tensor, Traced, nn, optim

B = TypeVar("B", bound=int)
Points: TypeAlias = Tensor[Shape[B, Literal[2]]]

tt.manual_seed(0)
generator = nn.Linear(2, 2)
critic = nn.Sequential(nn.Linear(2, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 1))
generator_optimizer = optim.Adam(generator.parameters(), 2e-2, betas=(0.0, 0.9), schedule=optim.CosineDecay(1000))
critic_optimizer = optim.Adam(critic.parameters(), 3e-3, betas=(0.0, 0.9))


def penalty(points: Points[B]) -> Tensor[Shape[()], tt.float32, tt.Cpu, Traced]:
    """How far the critic's slope is from 1. It is made of a gradient, and gets a gradient itself."""
    traced = points.detach().trace()
    slope = tt.grad(critic(traced).sum(), traced)
    return (slope.norm(1) - 1).square().mean()


@tt.compile
def step() -> None:
    for _ in range(5):
        real = tt.randn((128, 2)) * tt.tensor([2.0, 0.5]) + tt.tensor([3.0, -1.0])
        fake, share = generator(tt.randn((128, 2))).detach(), tt.rand((128, 1))
        distance = critic(real.trace()).mean() - critic(fake.trace()).mean()
        critic_optimizer.backward_step(0.1 * penalty(share * real + (1 - share) * fake) - distance)
    generator_optimizer.backward_step(-critic(generator(tt.randn((128, 2)).trace())).mean())


if __name__ == "__main__":
    for _ in range(1000):
        step()
    drawn = generator(tt.randn((10_000, 2)))
    print("mean:", *(f"{value:.2f}" for value in drawn.mean(0).tolist()), "(true: 3 -1)")
    print("spread:", *(f"{value:.2f}" for value in drawn.std(0).tolist()), "(true: 2 0.5)")
