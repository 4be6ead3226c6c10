"""Gradients. Only a traced tensor records what is done to it."""

import typedtensor as tt
from typedtensor import nn

x = tt.tensor([1.0, 2.0, 3.0])
print((x**2).sum().tape.__name__)  # NoTape: nothing was recorded, and mypy refuses .backward() here

grads = (x.trace() ** 2).sum().backward()
print("d/dx of the sum of squares:", grads[x].tolist())

# A parameter gets a gradient when it meets a traced tensor. With an untraced one, it is inference.
w = nn.parameter(tt.tensor([0.5, 0.5, 0.5]))
for _ in range(20):
    loss = ((x.trace() * w).sum() - 10) ** 2
    w.assign(w - 0.02 * loss.backward()[w])
print(f"after 20 steps of gradient descent, x . w = {(x * w).sum():.3f}")

# A gradient that does not exist is an error, and never a silent zero.
try:
    grads[w]
except tt.TapeError as error:
    print(error)
