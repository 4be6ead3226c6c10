"""Differentially private SGD on the MNIST sample: each example's gradient is clipped by itself, and noise is added."""

from typing import Literal

import typedtensor as tt
from typedtensor import Shape, Tensor, nn, optim

Image = Tensor[Shape[Literal[28], Literal[28]]]
LIMIT, NOISE, BATCH = 1.0, 0.5, 100

tt.manual_seed(0)
data = tt.data.mnist()
model = nn.Sequential(nn.Flatten(0), nn.Linear(784, 32), nn.Tanh(), nn.Linear(32, 10))
optimizer = optim.SGD(model.parameters(), lr=1.0)


def clipped_gradients(image: Image, label: Tensor[Shape[()], tt.int64]) -> list[Tensor]:
    """For one example. vmap makes a function of a batch out of it, whose kernels each run once."""
    grads = tt.grad(nn.cross_entropy(model(image.trace()), label), model.parameters())
    norm = tt.stack([grad.square().sum() for grad in grads]).sum().sqrt()
    return [grad / (norm / LIMIT).clip(low=1) for grad in grads]


for epoch in range(3):
    for images, labels in tt.data.batches(data.train_images, data.train_labels, size=BATCH, shuffle=True):
        per_sample = tt.vmap(clipped_gradients)(images, labels)
        total = tt.Gradients({p: grads.sum(0) for p, grads in zip(model.parameters(), per_sample, strict=True)})
        optimizer.step(total.map(lambda grad: grad + NOISE * LIMIT * tt.randn_like(grad)) / BATCH)
    print(f"epoch {epoch + 1}: test accuracy {nn.accuracy(tt.vmap(model)(data.test_images), data.test_labels):.1%}")
