"""A GAN: two optimizers, and one model's output as the other's input."""

import pytest

import typedtensor as tt
from typedtensor import nn, optim


def test_a_gan_moves_its_samples_onto_the_data() -> None:
    generator = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 2))
    critic = nn.Sequential(nn.Linear(2, 32), nn.LeakyReLU(0.2), nn.Linear(32, 1), nn.Flatten(0))
    generator_optimizer = optim.Adam(generator.parameters(), lr=3e-3, betas=(0.5, 0.9))
    critic_optimizer = optim.Adam(critic.parameters(), lr=1e-2, betas=(0.5, 0.9))
    centre, spread = tt.tensor([2.0, -1.0]), 0.5
    is_real, is_fake = tt.ones((128,)), tt.zeros((128,))

    for _ in range(500):
        real = tt.randn((128, 2)) * spread + centre
        fake = generator(tt.randn((128, 4)).trace())
        on_real = nn.binary_cross_entropy_with_logits(critic(real.trace()), is_real)
        on_fake = nn.binary_cross_entropy_with_logits(critic(fake.detach().trace()), is_fake)
        critic_optimizer.backward_step(on_real + on_fake)
        # The generator's tape is from before the critic's step, and still good, since it read none of its weights.
        generator_optimizer.backward_step(nn.binary_cross_entropy_with_logits(critic(fake), is_real))

    samples = generator(tt.randn((2000, 4)))
    assert samples.mean(0).tolist() == pytest.approx(centre.tolist(), abs=0.3)
    assert samples.std(0).tolist() == pytest.approx([spread, spread], abs=0.2)


def test_the_two_usual_mistakes_are_errors() -> None:
    generator, critic = nn.Linear(4, 2), nn.Linear(2, 1)
    optimizer = optim.SGD(critic.parameters(), lr=0.1)
    fake = generator(tt.randn((8, 4)).trace())
    on_real = critic(tt.randn((8, 2)).trace()).mean()

    with pytest.raises(tt.TapeError, match=r"fake\.detach\(\)\.trace\(\)"):
        on_real - critic(fake.detach()).mean()  # type: ignore[tape]  # mypy sees this one too

    verdict = critic(fake).mean()
    optimizer.backward_step(on_real)
    with pytest.raises(tt.TapeError, match="a parameter has changed"):
        verdict.backward()
