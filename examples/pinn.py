"""A physics-informed network. It solves u'' = -pi² sin(pi x) with u(0) = u(1) = 0, and is never shown sin(pi x)."""

from math import pi

import typedtensor as tt
from typedtensor import nn, optim

STEPS = 2000

tt.manual_seed(0)
u = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
optimizer = optim.Adam(u.parameters(), lr=1e-2, schedule=optim.CosineDecay(STEPS))
ends = tt.tensor([[0.0], [1.0]])


@tt.compile
def step() -> None:
    x = tt.rand((64, 1)).trace()
    # Each row of u(x) depends on one row of x, so the gradient of the sum holds every point's derivative.
    slope = tt.grad(u(x).sum(), x)
    curvature = tt.grad(slope.sum(), x)
    residual = curvature + pi**2 * (pi * x).sin()
    optimizer.backward_step(residual.square().mean() + 10 * u(ends.trace()).square().mean())


for _ in range(STEPS):
    step()
grid = tt.arange(101).astype(tt.float32).unsqueeze(1) / 100
print(f"largest error: {(u(grid) - (pi * grid).sin()).abs().max():.1e}")
