"""The implicit layers of darknet and YOLOR: learned constants, which the input's values do not affect."""

import typedtensor as tt
from typedtensor import nn, optim

tt.manual_seed(0)
images = tt.randn((8, 3, 4, 4))

# Implicit gives its (filters, atoms) weights once for each example in the batch.
print(nn.Implicit(3, atoms=2)(images).shape)

# ImplicitMul and ImplicitAdd scale and shift each channel. Here they learn to imitate a colour cast.
cast = images * tt.tensor([2.0, 1.0, 0.5]).reshape(3, 1, 1) + tt.tensor([0.0, 0.3, -0.3]).reshape(3, 1, 1)
model = nn.Sequential(nn.ImplicitMul(3), nn.ImplicitAdd(3))
optimizer = optim.SGD(model.parameters(), lr=0.5)
for _ in range(50):
    optimizer.backward_step(nn.mse_loss(model(images.trace()), cast))

for name, weight in model.named_parameters():
    print(name, [round(value, 2) + 0.0 for value in weight.flatten().tolist()])
