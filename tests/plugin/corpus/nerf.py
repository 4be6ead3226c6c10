"""A neural radiance field, rendered along rays."""

from dataclasses import asdict, dataclass, field

import typedtensor as tt
from typedtensor import Float, Tensor, nn, optim


@dataclass
class FieldConfig:
    depth: int = 4
    width: int = 32
    position_bands: int = 4
    direction_bands: int = 2
    skips: list[int] = field(default_factory=lambda: [2])


def encode(x: Float[Tensor, "*points 3"], bands: int) -> Float[Tensor, "*points 3+6*bands"]:
    parts = [x]  # ! [x] -> []
    for band in range(bands):
        for wave in (Tensor.sin, Tensor.cos):
            parts.append(wave(x * 2.0**band))
    return tt.concat(parts, axis=-1)


class Field(nn.Module):
    def __init__(self, depth: int, width: int, position_bands: int, direction_bands: int, skips: list[int]) -> None:
        super().__init__()
        self.position_bands, self.direction_bands, self.skips = position_bands, direction_bands, skips
        position, direction = 3 + 6 * position_bands, 3 + 6 * direction_bands
        self.layers = [nn.Linear(position, width)]
        self.layers += [nn.Linear(width + position if i in skips else width, width) for i in range(1, depth)]  # ! if i in skips -> if i + 1 in skips
        self.density = nn.Linear(width, 1)
        self.colour = nn.Sequential(nn.Linear(width + direction, width // 2), nn.ReLU(), nn.Linear(width // 2, 3), nn.Sigmoid())  # ! width + direction -> width + position

    def __call__(self, points: Float[Tensor, "rays samples 3"], directions: Float[Tensor, "rays 3"]) -> tuple[Float[Tensor, "rays samples 3"], Float[Tensor, "rays samples"]]:
        h = encoded = encode(points, self.position_bands)
        for i, layer in enumerate(self.layers):
            if i in self.skips:
                h = tt.concat([h, encoded], axis=-1)  # ! axis=-1 -> axis=1
            h = layer(h).relu()
        views = directions[:, None].broadcast_to(points.shape)  # ! .broadcast_to(points.shape) ->
        rgb = self.colour(tt.concat([h, encode(views, self.direction_bands)], axis=-1))
        return rgb, self.density(h).relu().squeeze(-1)  # ! .squeeze(-1) ->


def render(model: Field, origins: Float[Tensor, "rays 3"], directions: Float[Tensor, "rays 3"], samples: int, near: float = 2.0, far: float = 6.0) -> Float[Tensor, "rays 3"]:
    rays = len(origins)
    depths = near + (far - near) * (tt.arange(samples, dtype=tt.float32, device=origins.device) + tt.rand((rays, samples), device=origins.device)) / samples  # ! (rays, samples), device=origins.device -> (rays, samples)
    points = origins[:, None, :] + directions[:, None, :] * depths[..., None]  # ! depths[..., None] -> depths
    rgb, sigma = model(points, directions)  # ! rgb, sigma -> sigma, rgb
    gaps = depths[:, 1:] - depths[:, :-1]
    gaps = tt.concat([gaps, tt.full_like(gaps[:, :1], 1e10)], axis=-1)  # ! gaps = tt.concat([gaps, tt.full_like(gaps[:, :1], 1e10)], axis=-1) -> pass
    alpha = 1 - (-sigma * gaps).exp()
    through = tt.concat([tt.ones_like(alpha[:, :1]), 1 - alpha + 1e-10], axis=-1).cumprod(-1)[:, :-1]  # ! [:, :-1] ->
    return ((alpha * through)[..., None] * rgb).sum(-2)  # ! sum(-2) -> sum(-1)


def main(steps: int = 3, batch: int = 10) -> None:
    device = tt.cuda_if_available()
    model = Field(**asdict(FieldConfig())).to(device)
    optimizer = optim.Adam(model.parameters(), lr=5e-4)
    rays, pixels = tt.randn((100, 6), device=device), tt.rand((100, 3), device=device)
    for step in range(steps):
        chosen = tt.randint(0, len(rays), (batch,), device=device)
        origins, directions = rays[chosen].trace().split([3, 3], axis=-1)  # ! .trace() ->
        loss = nn.mse_loss(render(model, origins, directions.normalize(), samples=7), pixels[chosen])  # ! pixels[chosen] -> pixels
        optimizer.backward_step(loss)
        if step % 2 == 0:
            print(step, (-10 * loss.detach().log()).item())


if __name__ == "__main__":
    main()
