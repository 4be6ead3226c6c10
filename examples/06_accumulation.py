"""Gradients are values. Add those of several small batches to step as if on a large one."""

import typedtensor as tt
from typedtensor import nn, optim

tt.manual_seed(0)
model = nn.Linear(8, 1)
optimizer = optim.SGD(model.parameters(), lr=0.1)
x, y = tt.randn((64, 8)), tt.randn((64, 1))

total = tt.Gradients()
for inputs, targets in tt.data.batches(x, y, size=16):
    total += nn.mse_loss(model(inputs.trace()), targets).backward()
average = total / 4

whole = nn.mse_loss(model(x.trace()), y).backward()
gap = (average[model.weight] - whole[model.weight]).abs().max()
print(f"largest difference from the gradient of the whole batch: {gap:.1e}")

optimizer.step(average.clip_norm(1.0, model.parameters()))
