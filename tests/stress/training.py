"""A small training run whose every number is decided by a seed."""

import numpy as np

import typedtensor as tt
from typedtensor import nn, optim


class Run:
    """It draws nothing from the global random state after it is made, so runs on several threads are independent."""

    def __init__(self, seed=0, device=None, compiled=False, norm=True, width=256, **options):
        numbers = np.random.default_rng(seed)
        layers = [nn.Linear(64, width), nn.BatchNorm1d(width) if norm else nn.Identity(), nn.ReLU()]
        self.model = nn.Sequential(*layers, nn.Linear(width, 4)).to(device or tt.Cpu())
        for x in self.model.parameters():
            x.assign(tt.tensor(numbers.uniform(-0.2, 0.2, x.shape), dtype=x.dtype, device=device))
        self.x = tt.tensor(numbers.standard_normal((width, 64)), dtype=tt.float32, device=device)
        self.labels = tt.tensor(numbers.integers(0, 4, width), device=device)
        self.optimizer = optim.Adam(self.model.parameters(), lr=0.01, **options)
        self._step = tt.compile(self._eager_step) if compiled else self._eager_step

    def _eager_step(self, x, labels):
        loss = nn.cross_entropy(self.model(x.trace()), labels)
        self.optimizer.backward_step(loss)
        return loss.detach()

    def train(self, steps=1):
        for _ in range(steps):
            self._step(self.x, self.labels)
        return self

    def state(self):
        """The bytes of everything that training changes."""
        tensors = self.model.state_dict() | self.optimizer.state_dict()
        return {name: x.numpy().tobytes() for name, x in tensors.items()}


def trained(seed, compiled=False, device=None, steps=5):
    return Run(seed, device, compiled).train(steps).state()
