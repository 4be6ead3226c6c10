"""A model is a class with layers in its attributes. This one learns a sine."""

from typing import Generic, TypeVar

import typedtensor as tt
from typedtensor import DT, Bs, Dev, Dim, Shape, Tensor, nn, optim

In = TypeVar("In", bound=int)
Out = TypeVar("Out", bound=int)


class MLP(nn.Module[DT, Dev], Generic[In, Out, DT, Dev]):
    def __init__(self, inputs: Dim[In], outputs: Dim[Out]) -> None:
        self.hidden = nn.Linear(inputs, 32)
        self.head = nn.Linear(32, outputs)

    # The dtype and the device are the module's, and the tape is the caller's.
    def __call__(self, x: Tensor[Shape[*Bs, In]]) -> Tensor[Shape[*Bs, Out]]:
        return self.head(self.hidden(x).tanh())


tt.manual_seed(0)
model = MLP(1, 1)
print(model)

x = tt.rand((256, 1)) * 6 - 3
optimizer = optim.Adam(model.parameters(), lr=0.02)
for _ in range(500):
    optimizer.backward_step(nn.mse_loss(model(x.trace()), x.sin()))

print(f"mean squared error: {nn.mse_loss(model(x), x.sin()):.5f}")
