"""A convolutional GAN that is conditioned on a class."""

import typedtensor as tt
from typedtensor import Float, Int, Tensor, nn, optim

BATCH = 6
CLASSES = 10
NOISE = 20


class Generator(nn.Module):
    def __init__(self, noise: int, classes: int, base: int = 8) -> None:
        self.base = base
        self.label = nn.Embedding(classes, 7)
        self.fc = nn.Linear(noise + 7, base * 4 * 4 * 4)  # ! noise + 7 -> noise + classes
        self.up = nn.Sequential(
            nn.ConvTranspose2d(base * 4, base * 2, 4, stride=2, padding=1),  # ! , padding=1 ->
            nn.BatchNorm2d(base * 2),
            nn.ReLU(),
            nn.ConvTranspose2d(base * 2, 3, 4, stride=2, padding=1),  # ! 2, 3, 4 -> 2, 1, 4
            nn.Tanh(),
        )

    def __call__(self, z: Float[Tensor, "batch noise"], labels: Int[Tensor, "batch"]) -> Float[Tensor, "batch 3 16 16"]:
        h = self.fc(tt.concat([z, self.label(labels)], 1))  # ! ], 1) -> ])
        return self.up(h.reshape(len(h), self.base * 4, 4, 4))  # ! self.base * 4, 4, 4 -> 4, 4, self.base * 4


class Discriminator(nn.Module):
    def __init__(self, classes: int, base: int = 8) -> None:
        self.classes = classes
        self.conv1 = nn.Conv2d(3 + classes, base, 4, 2, 1)  # ! 3 + classes -> 3
        self.conv2 = nn.Conv2d(base, base * 2, 4, 2, 1)
        self.fc = nn.Linear(base * 2 * 4 * 4, 1)  # ! 4 * 4 -> 8 * 8

    def __call__(self, images: Float[Tensor, "batch 3 16 16"], labels: Int[Tensor, "batch"]) -> Float[Tensor, "batch"]:
        b, _, h, w = images.shape
        planes = labels.one_hot(self.classes)[:, :, None, None].broadcast_to((b, self.classes, h, w))  # ! [:, :, None, None] -> [:, None, None, :]
        x = tt.concat([images, planes], 1)
        x = self.conv1(x).leaky_relu(0.2)
        x = self.conv2(x).leaky_relu(0.2)
        return self.fc(x.flatten(1)).squeeze(1)  # ! .squeeze(1) ->


class Trainer:
    def __init__(self) -> None:
        self.generator = Generator(NOISE, CLASSES)
        self.critic = Discriminator(CLASSES)
        self.g_optimizer = optim.Adam(self.generator.parameters(), lr=2e-4)
        self.d_optimizer = optim.Adam(self.critic.parameters(), lr=2e-4)

    def step(self, real: Float[Tensor, "batch 3 16 16"], labels: Int[Tensor, "batch"]) -> float:
        n = real.shape[0]
        ones, zeros = tt.ones((n,)), tt.zeros((n,))
        fake = self.generator(tt.randn((n, NOISE)).trace(), labels.trace())  # ! labels.trace() -> labels
        d_loss = nn.binary_cross_entropy_with_logits(self.critic(real.trace(), labels), ones)
        d_loss += nn.binary_cross_entropy_with_logits(self.critic(fake.detach().trace(), labels), zeros)  # ! .detach().trace() -> .detach()
        self.d_optimizer.backward_step(d_loss)
        g_loss = nn.binary_cross_entropy_with_logits(self.critic(fake, labels), ones)
        self.g_optimizer.backward_step(g_loss)
        return float(g_loss)


if __name__ == "__main__":
    trainer = Trainer()
    for _ in range(2):
        trainer.step(tt.rand((BATCH, 3, 16, 16)), tt.randint(0, CLASSES, (BATCH,)))  # ! 3, 16, 16 -> 16, 16, 3
