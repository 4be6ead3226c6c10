from typing import Literal, reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, D, T
from typedtensor import Mul, Shape, Tensor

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

# Everyday

v, labels = tt.linspace(0, 1, 5), tt.arange(6)
reveal_type(v)  # T: Tensor[tuple[5], float32, Cpu, NoTape]
reveal_type(tt.eye(2, 3).mT.diagonal(-2).diag(1))  # T: Tensor[tuple[2, 2], float32, Cpu, NoTape]
reveal_type(tt.meshgrid(v, m[0], indexing="xy")[1].shape)  # T: tuple[Dim[4], Dim[5]]
reveal_type(tt.kron(tt.outer(v, v), m).diff(2).shape)  # T: tuple[Dim[15], Dim[18]]
reveal_type(tt.tensordot(tt.zeros((4, 7, 3)), m, ([0, 2], [1, 0])).shape)  # T: tuple[Dim[7]]
reveal_type(m.unfold(1, 2, 2).moveaxis(0, -1).repeat_interleave(3, 0).shape)  # T: tuple[Dim[6], Dim[2], Dim[3]]
reveal_type(m.split(3, 1)[1].cummax(0).shape)  # T: tuple[Dim[3], Dim[1]]
reveal_type(m.split(labels.tolist()[0]))  # T: tuple[Tensor[tuple[Any, ...], float32, Cpu, NoTape], ...]
tt.outer(v, m)  # E: [shape] outer: (3, 4) is not a vector
tt.cross(m, m)  # E: [shape] cross: (3, 4) must have 3 elements along axis -1
tt.tensordot(m, m, 1)  # E: [shape] tensordot: (3, 4) and (3, 4): the dims 4 and 3
v.mT  # E: [shape] mT: (5,) is not a matrix
v.unfold(0, 6, 1)  # E: [shape] unfold: the window 6 is longer
v.repeat_interleave(labels)  # E: [shape] repeat_interleave: the repeats (6,) must have one count for each of 5
m.index_add(labels, m)  # E: [shape] index_add: the source must be (6, 4)
m.scatter(labels, 1, 0)  # E: [shape] scatter: the index (6,) must have as many dims
v.scatter_reduce(labels, v, 0, "max")  # E: [shape] scatter_reduce: the index (6,) and the source (5,)


def heads(qkv: Tensor[Shape[B, T, Mul[Literal[3], D]]], k: Tensor[Shape[B, T, D]]) -> Tensor[Shape[B, T, T]]:
    q, _, _ = qkv.split(k.shape[-1], -1)
    return tt.cdist(q, k) + q @ k.mT


# Searches and statistics

values, inverse, counts = m.unique(return_inverse=True, return_counts=True)
reveal_type(inverse)  # T: Tensor[tuple[3, 4], int64, Cpu, NoTape]
reveal_type(m.unique(axis=0))  # T: Tensor[tuple[Found['unique@79:13'], 4], float32, Cpu, NoTape]
reveal_type(m.nonzero().sum(0))  # T: Tensor[tuple[2], int64, Cpu, NoTape]
reveal_type(labels.bincount().sum())  # T: Tensor[tuple[()], int64, Cpu, NoTape]
reveal_type(labels[1:].bincount(v.trace()).sum())  # T: Tensor[tuple[()], float32, Cpu, Traced]
values * counts.astype(tt.float32) + v  # it may have 5 values
values.diff() + values  # E: [shape] +: (unique@77:27-1,) and (unique@77:27,) do not broadcast
m.unique()[1:] + m.unique()
reveal_type(v.searchsorted(m))  # T: Tensor[tuple[3, 4], int64, Cpu, NoTape]
reveal_type(m.quantile(v, 1, True).median(0).isin(v))  # T: Tensor[tuple[3, 1], bool_, Cpu, NoTape]
reveal_type(m.quantile(0.5, 0).nanmean())  # T: Tensor[tuple[()], float32, Cpu, NoTape]
reveal_type(m.trace().bernoulli().multinomial(2, generator=tt.Generator(0)))  # T: Tensor[tuple[3, 2], int64, Cpu, NoTape]
reveal_type(tt.cosine_similarity(m[:, None], m).shape)  # T: tuple[Dim[3], Dim[3]]
v.bincount()  # E: [dtype] bincount: needs integer indices
m.searchsorted(v)  # E: [shape] searchsorted: the rows (3, 4) and the values (5,)
m.multinomial(5)  # E: [shape] multinomial: cannot draw 5 of the 4 choices
tt.cdist(m, m.T)  # E: [shape] cdist: the points of (3, 4) and (4, 3) have 4 and 3 coordinates


def gaps(x: Tensor) -> Tensor:
    steps = x.unique()
    return steps.diff() / steps  # E: [shape] do not broadcast


gaps(m)
