"""The device is part of the type, so a batch that is left behind is caught before the program runs."""

import sys

import typedtensor as tt
from typedtensor import nn

# Name one to try it: python examples/05_devices.py opencl
device = tt.device(sys.argv[1]) if len(sys.argv) > 1 else tt.cuda_if_available()

# A module is built as float32 on the CPU. `to` and `astype` return copies, with new types.
model = nn.Linear(4, 2).to(device).astype(tt.float16)
batch = tt.randn((3, 4))

# Both conversions carry gradients, so grads[batch] is float32 and on the CPU, like the batch.
y = model(batch.trace().to(device).astype(tt.float16))
grads = y.sum().backward()
print(y)
print(grads[batch])
