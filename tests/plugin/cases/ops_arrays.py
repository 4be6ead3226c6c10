from typing import reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, D, T
from typedtensor import Shape, Tensor

x = tt.zeros((2, 3, 4))
ids = tt.tensor([[0, 1, 2], [2, 1, 0]])

# Writing by index

reveal_type(x.at[0].set(1))  # T: Tensor[tuple[2, 3, 4], float32, Cpu, NoTape]
reveal_type(x.at[:, ids].add(tt.ones((3, 4)).trace()))  # T: Tensor[tuple[2, 3, 4], float32, Cpu, Traced]
x = x.at[2].set(1)  # E: [shape] index: 2 is out of range for axis 0
x = x.at[0].set(tt.ones((4, 3)))  # E: [shape] at.set: the value (4, 3) does not broadcast to (3, 4)
x = x.at[0, 0, :3].add(ids[0])  # E: [dtype] at.add
ids = ids.at[0].set(0.5)  # E: [dtype] at.set
x.at[0].set(1)  # E: [tape] at.set: this gives a copy and changes nothing


def remember(cache: Tensor[Shape[B, T, D]], new: Tensor[Shape[B, D]], step: int) -> Tensor[Shape[B, T, D]]:
    cache = cache.at[step].set(new)  # E: [shape] at.set: the value (B, D) does not broadcast to (T, D)
    return cache.at[:, step].set(new)


def plain_write(cache: Tensor, new: Tensor) -> Tensor:
    return cache.at[:, 0].set(new)  # E: [shape] at.set: the value (3, 4) does not broadcast to (2, 4)


plain_write(tt.zeros((2, 3, 4)), tt.zeros((3, 4)))
