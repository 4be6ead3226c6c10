"""A signature that names a constructor's size does not hold a model to it once that layer has been replaced."""

import typedtensor as tt
from typedtensor import Float, Tensor, nn


class Net(nn.Module):
    def __init__(self, inputs: int, classes: int) -> None:
        self.classes = classes
        self.body = nn.Sequential(nn.Linear(inputs, 8), nn.ReLU())
        self.head = nn.Linear(8, classes)

    def __call__(self, x: Float[Tensor, "batch inputs"]) -> Float[Tensor, "batch classes"]:
        return self.head(self.body(x))


class Wrapper(nn.Module):
    def __init__(self, labels: int) -> None:
        self.net = Net(4, labels)

    def __call__(self, x: Float[Tensor, "batch 4"]) -> Float[Tensor, "batch labels"]:
        return self.net(x)


tuned = Net(4, 10)
tuned.head = nn.Linear(8, 3)
tuned(tt.zeros((2, 4))) + tt.zeros((2, 3))
tuned(tt.zeros((2, 4))) + tt.zeros((2, 10))  # E: [shape] 10
tuned.body[0] = nn.Linear(6, 8)
tuned(tt.zeros((2, 6)))

wrapper = Wrapper(7)
wrapper.net.head = nn.Linear(8, 5)
wrapper(tt.zeros((2, 4))) + tt.zeros((2, 5))
