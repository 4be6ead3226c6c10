"""A prototypical network, whose settings come from JSON."""

import json

import numpy as np
import typedtensor as tt
from typedtensor import Float, Tensor, nn, optim

SETTINGS = '{"ways": 3, "shots": 2, "queries": 4, "channels": 5, "size": 12}'


def block(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))  # ! BatchNorm2d -> BatchNorm1d


class Learner:
    def __init__(self, settings):
        self.settings = settings
        channels = settings["channels"]
        self.encoder = nn.Sequential(block(1, channels), block(channels, channels), nn.Flatten())  # ! block(channels, channels) -> block(1, channels)
        self.optimizer = optim.Adam(self.encoder.parameters())

    def episode(self):
        ways, size = self.settings["ways"], self.settings["size"]
        count = self.settings["shots"] + self.settings["queries"]
        images = np.random.rand(ways, count, 1, size, size).astype(np.float32)  # ! .astype(np.float32) ->
        return tt.tensor(images)

    def logits(self, images: Float[Tensor, "ways count 1 size size"]) -> Float[Tensor, "queries ways"]:
        ways, count = images.shape[:2]
        shots = self.settings["shots"]
        features = self.encoder(images.reshape(ways * count, *images.shape[2:])).reshape(ways, count, -1)  # ! shape[2:] -> shape[3:]
        prototypes = features[:, :shots].mean(1)
        queries = features[:, shots:].reshape(ways * (count - shots), -1)  # ! features[:, shots:] -> features[shots:]
        return -((queries[:, None] - prototypes[None]) ** 2).sum(-1)  # ! queries[:, None] -> queries

    def step(self):
        labels = tt.arange(self.settings["ways"]).repeat_interleave(self.settings["queries"])  # ! "queries" -> "shots"
        loss = nn.cross_entropy(self.logits(self.episode().trace()), labels)
        self.optimizer.backward_step(loss)  # ! (loss) -> (loss.detach())
        return loss.item()


def main():
    learner = Learner(json.loads(SETTINGS))
    print([learner.step() for _ in range(2)])


if __name__ == "__main__":
    main()
