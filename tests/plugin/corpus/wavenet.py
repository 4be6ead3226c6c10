"""A WaveNet: gated, dilated, causal convolutions with skip connections."""

from dataclasses import dataclass

import typedtensor as tt
from typedtensor import Float, Int, Tensor, nn, optim


@dataclass
class Config:
    levels: int = 32
    residual: int = 12
    skip: int = 20
    kernel: int = 2
    depth: int = 3


class GatedLayer(nn.Module):
    def __init__(self, config: Config, dilation: int) -> None:
        super().__init__()
        self.reach = (config.kernel - 1) * dilation  # ! (config.kernel - 1) -> config.kernel
        self.conv = nn.Conv1d(config.residual, 2 * config.residual, config.kernel, dilation=dilation)  # ! 2 * config.residual -> config.residual
        self.to_residual = nn.Conv1d(config.residual, config.residual, 1)
        self.to_skip = nn.Conv1d(config.residual, config.skip, 1)  # ! config.residual, config.skip -> config.skip, config.residual

    def __call__(self, x: Float[Tensor, "batch residual time"]) -> tuple[Float[Tensor, "batch residual time"], Float[Tensor, "batch skip time"]]:
        padded = x.pad([(0, 0), (0, 0), (self.reach, 0)])  # ! (0, 0), (self.reach, 0) -> (self.reach, 0), (0, 0)
        signal, gate = self.conv(padded).chunk(2, axis=1)  # ! axis=1 -> axis=0
        z = signal.tanh() * gate.sigmoid()
        return x + self.to_residual(z), self.to_skip(z)


class WaveNet(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embed = nn.Embedding(config.levels, config.residual)
        self.layers = [GatedLayer(config, 2**i) for i in range(config.depth)]
        self.head = nn.Sequential(
            nn.ReLU(),
            nn.Conv1d(config.skip, config.skip, 1),  # ! (config.skip, -> (config.residual,
            nn.ReLU(),
            nn.Conv1d(config.skip, config.levels, 1),  # ! levels, 1 -> levels, 3
        )

    def __call__(self, samples: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time levels"]:
        x = self.embed(samples).transpose(1, 2)  # ! .transpose(1, 2) ->
        skips = []
        for layer in self.layers:
            x, skip = layer(x)  # ! x, skip -> skip, x
            skips.append(skip)
        total = tt.stack(skips).sum(0)  # ! tt.stack -> tt.concat
        return self.head(total).transpose(1, 2)


def main() -> None:
    config = Config()
    device = tt.cuda_if_available()
    model = WaveNet(config).to(device)
    optimizer = optim.Adam(model.parameters())
    for _ in range(2):
        audio = tt.randint(0, config.levels, (4, 19)).to(device)  # ! .to(device) ->
        logits = model(audio[:, :-1].trace())
        loss = nn.cross_entropy(logits, audio[:, 1:])  # ! audio[:, 1:] -> audio
        optimizer.backward_step(loss)


if __name__ == "__main__":
    main()
