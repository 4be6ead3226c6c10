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

# Elementwise

m = tt.zeros((3, 4))
reveal_type(tt.atan2(m.lgamma(), x))  # T: Tensor[tuple[2, 3, 4], float32, Cpu, NoTape]
reveal_type(m.clip(0, m[0].trace()))  # T: Tensor[tuple[3, 4], float32, Cpu, Traced]
reveal_type(tt.isclose(m, 1))  # T: Tensor[tuple[3, 4], bool_, Cpu, NoTape]
reveal_type(tt.allclose(m, x))  # T: bool
reveal_type(1 << tt.arange(3) & 5)  # T: Tensor[tuple[3], int64, Cpu, NoTape]
tt.lerp(m, m, m.T)  # E: [shape] lerp
tt.allclose(m, m.T)  # E: [shape] allclose
m.clip(high=m.T)  # E: [shape] clip: the upper bound (4, 3) does not broadcast
m.masked_fill(m > 0, m.T)  # E: [shape] masked_fill: the value (4, 3) does not broadcast
m.clip(tt.tensor(0))  # E: [dtype] clip
tt.arange(3).log2()  # E: [dtype] log2: needs a float tensor
m >> 1  # E: [dtype] >>: needs integers
