"""A denoising diffusion model for rows of a table."""

import math

import typedtensor as tt
from typedtensor import Float, Int, Tensor, nn, optim


def time_features(t: Int[Tensor, "batch"], width: int) -> Float[Tensor, "batch width"]:
    half = width // 2
    frequencies = (tt.arange(half).astype(tt.float32) * (-math.log(10000) / half)).exp()  # ! .astype(tt.float32) ->
    angles = t.astype(tt.float32)[:, None] * frequencies[None]  # ! [:, None] ->
    return tt.concat([angles.sin(), angles.cos()], axis=-1)  # ! tt.concat -> tt.stack


class Film(nn.Module):
    def __init__(self, width: int, condition: int, expansion: int = 2) -> None:
        self.modulate = nn.Linear(condition, 2 * width)  # ! 2 * width -> width
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, expansion * width)
        self.down = nn.Linear(expansion * width, width)  # ! width, width) -> width, condition)

    def __call__(self, x: Float[Tensor, "batch width"], c: Float[Tensor, "batch condition"]) -> Float[Tensor, "batch width"]:
        scale, shift = self.modulate(c).chunk(2, -1)
        return x + self.down(self.up(self.norm(x) * (1 + scale) + shift).silu())


class Denoiser(nn.Module):
    def __init__(self, columns: int, width: int, condition: int, depth: int) -> None:
        self.condition = condition
        self.enter = nn.Linear(columns, width)
        self.time = nn.Linear(condition, condition)
        self.blocks = [Film(width, condition) for _ in range(depth)]
        self.leave = nn.Linear(width, columns)  # ! width, columns -> width, width

    def __call__(self, x: Float[Tensor, "batch columns"], t: Int[Tensor, "batch"]) -> Float[Tensor, "batch columns"]:
        c = self.time(time_features(t, self.condition).on_tape_of(x))  # ! .on_tape_of(x) ->
        h = self.enter(x)
        for block in self.blocks:
            h = block(h, c)  # ! (h, c) -> (c, h)
        return self.leave(h)


class Diffusion:
    def __init__(self, model: Denoiser, steps: int = 50) -> None:
        self.model, self.steps = model, steps
        self.signal = (1 - tt.arange(steps).astype(tt.float32) / steps).clip(0.01, 0.99)

    def loss(self, x: Float[Tensor, "batch columns"]) -> Float[Tensor, ""]:
        t = tt.randint(0, self.steps, (x.shape[0],))
        signal = self.signal[t].unsqueeze(-1)  # ! .unsqueeze(-1) ->
        noise = tt.randn(x.shape)
        noisy = signal.sqrt() * x + (1 - signal).sqrt() * noise
        return nn.mse_loss(self.model(noisy.trace(), t), noise)

    def sample(self, count: int, columns: int) -> Float[Tensor, "count columns"]:
        x = tt.randn((count, columns))
        for step in range(self.steps - 1, 0, -10):
            t = tt.full((count,), step)  # ! (count,) -> (count, 1)
            x = x - 0.1 * self.model(x, t)
        return x


if __name__ == "__main__":
    diffusion = Diffusion(Denoiser(columns=5, width=24, condition=16, depth=2))
    optimizer = optim.AdamW(diffusion.model.parameters())
    total = 0.0
    for (rows,) in tt.data.batches(tt.randn((18, 5)), size=9, shuffle=True):
        loss = diffusion.loss(rows)
        optimizer.backward_step(loss)
        total += loss.item()
    print(total, diffusion.sample(3, 5).tolist())  # ! (3, 5) -> (5, 3)
