from typing import Literal, reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, D
from typedtensor import Shape, Tensor, nn


@tt.compile
def doubled(x: Tensor[Shape[B, D]], *, scale: float = 1.0) -> Tensor[Shape[B, tt.Mul[Literal[2], D]]]:
    return tt.concat([x, x], 1) * scale


@tt.compile
def wrong(x: Tensor[Shape[B, D]]) -> Tensor[Shape[B, D]]:
    return x.T  # E: [shape] expected shape (B, D), got (D, B)


def square(x: Tensor[Shape[D, D]]) -> Tensor[Shape[D]]:
    return x.sum(0)


class Head(nn.Module):
    def __init__(self) -> None:
        self.layer = nn.Linear(3, 5)

    @tt.compile
    def __call__(self, x: Tensor[Shape[B, Literal[3]]]) -> Tensor[Shape[B, Literal[5]]]:
        return self.layer(x)


x = tt.zeros((2, 3))
reveal_type(doubled(x.trace(), scale=2))  # T: Tensor[tuple[2, 6], float32, Cpu, Traced]
doubled(x, size=2)  # E: [call-arg] size
doubled(x[0])  # E: [shape] the numbers of dims differ
fast = tt.compile(square)
reveal_type(fast(tt.eye(4)).shape)  # T: tuple[Dim[4]]
fast(x)  # E: [shape] the dims 2 and 3 differ
reveal_type(Head()(x).shape)  # T: tuple[Dim[2], Dim[5]]
Head()(x.T)  # E: [shape] the dims 3 and 2 differ
layer = tt.compile(nn.Linear(3, 7))
reveal_type(layer(x).shape)  # T: tuple[Dim[2], Dim[7]]
reveal_type(layer.weight.shape)  # T: tuple[Dim[7], Dim[3]]
