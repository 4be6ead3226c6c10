"""An MLP-Mixer."""

from dataclasses import dataclass

import typedtensor as tt
from typedtensor import Float, Tensor, nn, optim


@dataclass
class Config:
    image: int = 24
    patch: int = 4
    width: int = 20
    depth: int = 2
    classes: int = 7

    @property
    def patches(self) -> int:
        return (self.image // self.patch) ** 2  # ! ** 2 -> * 2


def feed_forward(width: int, factor: float = 2.0):
    hidden = int(width * factor)
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))  # ! Linear(hidden, width) -> Linear(width, hidden)


class Block(nn.Module):
    def __init__(self, patches: int, width: int):
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.tokens = feed_forward(patches)  # ! patches -> width
        self.channels = feed_forward(width)

    def __call__(self, x: Float[Tensor, "batch patches width"]) -> Float[Tensor, "batch patches width"]:
        y = self.tokens(self.norm1(x).transpose(1, 2))
        x = x + y.transpose(1, 2)  # ! y.transpose(1, 2) -> y
        return x + self.channels(self.norm2(x))


class Mixer(nn.Module):
    def __init__(self, config: Config):
        self.embed = nn.Conv2d(3, config.width, config.patch, stride=config.patch)  # ! , stride=config.patch ->
        self.blocks = nn.Sequential(*[Block(config.patches, config.width) for _ in range(config.depth)])
        self.head = nn.Linear(config.width, config.classes)

    def __call__(self, images: Float[Tensor, "batch 3 h w"]) -> Float[Tensor, "batch classes"]:
        x = self.embed(images).flatten(2).transpose(1, 2)  # ! flatten(2) -> flatten(1)
        return self.head(self.blocks(x).mean(1))  # ! mean(1) -> mean(-1)


def main():
    config, device = Config(), tt.cuda_if_available()
    model = Mixer(config).to(device)
    optimizer = optim.AdamW(model.parameters())
    images, labels = tt.randn((10, 3, config.image, config.image)), tt.randint(0, config.classes, (10,))
    for x, y in tt.data.batches(images, labels, size=5):
        loss = nn.cross_entropy(model(x.to(device).trace()), y.to(device))  # ! .trace() ->
        optimizer.backward_step(loss)


if __name__ == "__main__":
    main()
