# mypy: enable-error-code="shape-unknown"
from typing import Literal

import numpy as np
import typedtensor as tt
from tests.plugin.cases.prelude import B, T
from typedtensor import Shape, Tensor, nn


def lost(x: Tensor[Shape[B, T]], axis: int, n: int) -> None:
    x.sum(axis)  # E: [shape-unknown] sum: (B, T) gives (...,), which is not known. Say what it is with .expect_shape
    x.reshape(n, -1)  # E: [shape-unknown] reshape: (B, T) gives (?, ?)
    x.sum(axis).expect_shape(x.shape[0])
    x.softmax(axis)


def kept(x: Tensor[Shape[B, T]], context: int) -> Tensor[Shape[B, int]]:
    for _ in range(5):
        x = tt.concat([x, kept(x[:, -context:], context)[:, -1:]], 1)
    return x


def vague(x: Tensor[Shape[B, T]]) -> Tensor:
    return x


def unseen(x: Tensor[Shape[B, T]]) -> Tensor:
    return tt.from_dlpack(x)


def short(x: tt.Float[Tensor, "batch 3"]) -> tt.Float[Tensor, "batch 4"]:
    return nn.Linear(3, 4)(x).relu()


def trusted(array: np.ndarray) -> Tensor[Shape[int, Literal[3]]]:
    data = tt.tensor(array)
    nn.Linear(3, 4)(data)  # E: [shape-unknown] Linear: the shape (...,) is taken on trust
    nn.Linear(3, 4)(data.expect_shape(-1, 3))
    vague(tt.zeros((2, 3)))
    unseen(tt.zeros((2, 3)))  # E: [shape-unknown] unseen: (2, 3) gives (...,)
    return data  # E: [shape-unknown] return: the shape (...,) is taken on trust for (?, 3)


class Norm(nn.Module):
    def __call__(self, x: Tensor[Shape[B, Literal[3]]]) -> Tensor[Shape[B, Literal[3]]]:
        return x


nn.Residual(nn.Sequential(Norm(), nn.Linear(3, 3)))
nn.Residual(nn.Sequential(Norm(), nn.Linear(3, 4)))  # E: [shape] Residual: the layer must keep its input's shape


def told_once(k: int) -> None:
    tt.zeros((2, 3)).topk(k)
    wrong = tt.zeros((2, 3)) @ tt.zeros((2, 3))  # E: [shape] matmul
    nn.Linear(3, 4)(wrong)
