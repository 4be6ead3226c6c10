"""What a result omits and no argument decides is what the body returns."""

from typing import Literal, reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, N
from typedtensor import DT, Dev, Dim, Shape, Tensor, nn


def make_data(n: Dim[N]) -> tuple[Tensor[Shape[N, Literal[3]]], Tensor[Shape[N], tt.int64]]:
    return tt.randn((n, 3)), tt.zeros((n,), dtype=tt.int64)


def placed(device: tt.Device) -> Tensor[Shape[Literal[3]]]:
    return tt.randn(3).to(device)


def either(wide: bool) -> Tensor[Shape[Literal[3]]]:
    if wide:
        return tt.randn(3, dtype=tt.float64)
    return tt.randn(3)


x, y = make_data(8)
layer = nn.Linear(3, 2)
reveal_type(x)  # T: Tensor[tuple[8, 3], float32, Cpu, NoTape]
nn.cross_entropy(layer(x), y).backward()  # E: [tape] backward: this tensor is not traced
layer.to(tt.cuda_if_available())(x)  # E: [device] the devices Device and Cpu differ
layer(placed(tt.Cpu()))
layer(either(False))
layer.astype(tt.float64)(either(True))


class Noisy(nn.Module[DT, Dev]):
    def __call__(self, x: Tensor[Shape[B, Literal[3]]]) -> Tensor[Shape[B, Literal[3]]]:
        return x + make_data(x.shape[0])[0]
