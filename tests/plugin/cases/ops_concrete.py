from typing import Final, reveal_type

import numpy as np
import typedtensor as tt
from typedtensor import nn

x = tt.zeros((2, 3, 4))
m = tt.zeros((4, 5))
ids = tt.tensor([[0, 1, 2], [2, 1, 0]])
image = tt.zeros((8, 3, 32, 32))

reveal_type(x)  # T: Tensor[tuple[2, 3, 4], float32, Cpu, NoTape]
reveal_type(ids)  # T: Tensor[tuple[2, 3], int64, Cpu, NoTape]
reveal_type(tt.tensor([[1, 2.5]]))  # T: Tensor[tuple[1, 2], float32, Cpu, NoTape]
reveal_type(tt.tensor(True))  # T: Tensor[tuple[()], bool_, Cpu, NoTape]
reveal_type(tt.tensor([float(i) for i in range(5)]))  # T: Tensor[tuple[5], float32, Cpu, NoTape]
array = np.zeros(3, dtype=np.float32)
reveal_type(tt.from_numpy(array))  # T: Tensor[tuple[3], float32, Cpu, NoTape]
reveal_type(tt.full((2,), 1))  # T: Tensor[tuple[2], int64, Cpu, NoTape]
reveal_type(tt.arange(2, 11, 3))  # T: Tensor[tuple[3], int64, Cpu, NoTape]
reveal_type(tt.arange(0, 1, 0.25))  # T: Tensor[tuple[4], float32, Cpu, NoTape]
reveal_type(tt.eye(3, dtype=tt.float64, device=tt.Cuda(0)))  # T: Tensor[tuple[3, 3], float64, Cuda, NoTape]
reveal_type(tt.randint(0, 9, (4, 2)))  # T: Tensor[tuple[4, 2], int64, Cpu, NoTape]
reveal_type(x @ m)  # T: Tensor[tuple[2, 3, 5], float32, Cpu, NoTape]
reveal_type(x.sum((0, -1), keepdims=True))  # T: Tensor[tuple[1, 3, 1], float32, Cpu, NoTape]
reveal_type((x > 0).sum())  # T: Tensor[tuple[()], int64, Cpu, NoTape]
reveal_type(x.argmax(-1) == ids)  # T: Tensor[tuple[2, 3], bool_, Cpu, NoTape]
reveal_type(2 * x - 1 / x)  # T: Tensor[tuple[2, 3, 4], float32, Cpu, NoTape]
reveal_type(x.reshape(-1, 6).T)  # T: Tensor[tuple[6, 4], float32, Cpu, NoTape]
reveal_type(x.permute(2, 0, 1).shape)  # T: tuple[Dim[4], Dim[2], Dim[3]]
reveal_type(x[0, ..., None, 1:])  # T: Tensor[tuple[3, 1, 3], float32, Cpu, NoTape]
reveal_type(x[:, [0, 2]])  # T: Tensor[tuple[2, 2, 4], float32, Cpu, NoTape]
reveal_type(m[ids])  # T: Tensor[tuple[2, 3, 5], float32, Cpu, NoTape]
reveal_type(x[ids > 0])  # T: Tensor[tuple[Any, 4], float32, Cpu, NoTape]
reveal_type(x.select(ids))  # T: Tensor[tuple[2, 3], float32, Cpu, NoTape]
reveal_type(ids.one_hot(7))  # T: Tensor[tuple[2, 3, 7], float32, Cpu, NoTape]
reveal_type(x.topk(2)[1])  # T: Tensor[tuple[2, 3, 2], int64, Cpu, NoTape]
reveal_type(x.split([1, 3], -1)[1])  # T: Tensor[tuple[2, 3, 3], float32, Cpu, NoTape]
reveal_type(x.pad(((0, 0), (1, 2), (0, 1))))  # T: Tensor[tuple[2, 6, 5], float32, Cpu, NoTape]
reveal_type(tt.concat([x, x[:, :1]], axis=1))  # T: Tensor[tuple[2, 4, 4], float32, Cpu, NoTape]
reveal_type(tt.concat(x.chunk(2, -1), 0))  # T: Tensor[tuple[4, 3, 2], float32, Cpu, NoTape]
reveal_type(tt.stack([m * i for i in range(7)], -1))  # T: Tensor[tuple[4, 5, 7], float32, Cpu, NoTape]
reveal_type(tt.stack([m] * 3))  # T: Tensor[tuple[3, 4, 5], float32, Cpu, NoTape]
reveal_type(tt.einsum("...d,de->e...", x, m))  # T: Tensor[tuple[5, 2, 3], float32, Cpu, NoTape]
reveal_type(tt.where(ids > 0, 1.0, 0))  # T: Tensor[tuple[2, 3], float32, Cpu, NoTape]
reveal_type(image.conv2d(tt.zeros((6, 3, 5, 5)), stride=(1, 2)).max_pool2d(2))  # T: Tensor[tuple[8, 6, 14, 7], float32, Cpu, NoTape]
reveal_type(image.conv2d(tt.zeros((6, 1, 4, 4)), padding="same", groups=3))  # T: Tensor[tuple[8, 6, 32, 32], float32, Cpu, NoTape]
reveal_type(image.upsample2d(size=(5, 6)))  # T: Tensor[tuple[8, 3, 5, 6], float32, Cpu, NoTape]
reveal_type(image.upsample2d((0.5, 1.7), mode="bicubic"))  # T: Tensor[tuple[8, 3, 16, 54], float32, Cpu, NoTape]
reveal_type(x.rfft(axis=1))  # T: Tensor[tuple[2, 2, 4, 2], float32, Cpu, NoTape]
reveal_type(x.rfft().irfft())  # T: Tensor[tuple[2, 3, 4], float32, Cpu, NoTape]
reveal_type(tt.zeros((8, 1600)).stft(400, 160, window=tt.hann_window(400)))  # T: Tensor[tuple[8, 201, 11, 2], float32, Cpu, NoTape]
reveal_type(tt.linalg.svd(x)[1])  # T: Tensor[tuple[2, 3], float32, Cpu, NoTape]
reveal_type(tt.linalg.qr(m.T)[0])  # T: Tensor[tuple[5, 4], float32, Cpu, NoTape]
reveal_type(tt.linalg.slogdet(x[..., 1:])[1])  # T: Tensor[tuple[2], float32, Cpu, NoTape]
reveal_type(tt.linalg.solve(tt.eye(3), x))  # T: Tensor[tuple[2, 3, 4], float32, Cpu, NoTape]
reveal_type(tt.linalg.lstsq(x, tt.ones((3,))))  # T: Tensor[tuple[2, 4], float32, Cpu, NoTape]
reveal_type(image.grid_sample(tt.zeros((8, 5, 6, 2))))  # T: Tensor[tuple[8, 3, 5, 6], float32, Cpu, NoTape]
reveal_type(nn.ctc_loss(x, ids, ids[:, 0], ids[:, 1], reduction="none"))  # T: Tensor[tuple[2], float32, Cpu, NoTape]
nn.ctc_loss(x.transpose(0, 1), ids, ids[:, 0], ids[:, 1])  # E: [shape] The batch comes first
reveal_type(nn.triplet_margin_loss(x, x, x, reduction="none"))  # T: Tensor[tuple[2, 3], float32, Cpu, NoTape]
nn.cosine_embedding_loss(x, x, ids.T)  # E: [shape] the target must be (2, 3)
for row in x:
    reveal_type(row)  # T: Tensor[tuple[3, 4], float32, Cpu, NoTape]

WIDTH: Final = 8
rows = 3
cells = rows * WIDTH
shape = (rows, 2 * WIDTH)
reveal_type(tt.zeros(shape).reshape(cells, -1))  # T: Tensor[tuple[24, 2], float32, Cpu, NoTape]
reveal_type(tt.zeros((len(x), x.size)))  # T: Tensor[tuple[2, 24], float32, Cpu, NoTape]
parts = [x, x[:, :, :1]]
reveal_type(tt.concat(parts, -1))  # T: Tensor[tuple[2, 3, 5], float32, Cpu, NoTape]
changing = 3
changing += 1
reveal_type(tt.zeros((changing, 2)))  # T: Tensor[tuple[4, 2], float32, Cpu, NoTape]

m @ x  # E: [shape] matmul: (4, 5) @ (2, 3, 4): the inner dims 5 and 3 differ.
x + m  # E: [shape] +: (2, 3, 4) and (4, 5) do not broadcast: the dims 3 and 4 differ
x < m  # E: [shape] <: (2, 3, 4) and (4, 5) do not broadcast
x == m  # E: [shape] ==: (2, 3, 4) and (4, 5) do not broadcast
x.sum(3)  # E: [shape] sum: axis 3 is out of range for (2, 3, 4)
x.cumprod(3)  # E: [shape] cumprod: axis 3 is out of range
x.softmax(-4)  # E: [shape] softmax: axis -4 is out of range
x.reshape(5, -1)  # E: [shape] reshape: (2, 3, 4) has 24 elements, which do not divide into (5, -1)
x.permute(0, 1)  # E: [shape] permute: (0, 1) must name each of the 3 axes
x.T  # E: [shape] T: (2, 3, 4) is not a matrix
x.squeeze(0)  # E: [shape] squeeze: axis 0 of (2, 3, 4) has size 2, not 1
x.chunk(3, -1)  # E: [shape] chunk: axis 2 of (2, 3, 4) has size 4, which does not divide into 3 equal parts
x.split((1, 2), -1)  # E: [shape] split: the sizes (1, 2) add up to 3
x[2]  # E: [shape] index: 2 is out of range for axis 0 of (2, 3, 4)
x[0, 0, 0, 0]  # E: [shape] index: 4 indices are too many
x.gather(ids, -1)  # E: [shape] gather: the index (2, 3) must have as many dims
x.topk(5)  # E: [shape] topk: k is 5
x.item()  # E: [shape] item: (2, 3, 4) is not a single element
x.expect_shape(2, 4, 3)  # E: [shape] expect_shape: expected shape (2, 4, 3), got (2, 3, 4)
x.masked_fill(ids > 0, 0.0)  # E: [shape] masked_fill: the mask (2, 3) does not broadcast
tt.concat([x, x[:, :1]])  # E: [shape] concat: (2, 3, 4) and (2, 1, 4): the dims 3 and 1 on axis 1 differ
tt.stack(parts)  # E: [shape] stack: (2, 3, 4) and (2, 3, 1)
tt.einsum("abc,bd->ad", x, m)  # E: [shape] b is both 3 and 4
tt.tensor([[1, 2], [3]])  # E: [shape] tensor: the rows (2,) and (1,) of the data differ
image.conv2d(tt.zeros((6, 4, 3, 3)))  # E: [shape] conv2d: the input (8, 3, 32, 32) has 3 channels
image.max_pool2d(33)  # E: [shape] max_pool2d: the window (33, 33) is larger than the input
image.conv2d(tt.zeros((6, 3, 3, 3)), bias=tt.zeros(3))  # E: [shape] conv2d: the bias must be (6,), not (3,)
tt.zeros((4, 1)) - tt.zeros(4)  # E: [shape-ambiguous] -: (4, 1) and (4,) broadcast to (4, 4)
tt.zeros((4, 1)) - tt.zeros(4).unsqueeze(-2)
tt.zeros((4, 4)) - tt.zeros(4)
tt.zeros((2, 3)).reshape(3, 2)
x += m  # E: [shape] +: (2, 3, 4) and (4, 5) do not broadcast

y = tt.zeros((2, 3))
axes = (1, 0)
reveal_type(y.reshape(*y.shape, 1).transpose(*axes).shape)  # T: tuple[Dim[3], Dim[2], Dim[1]]
reveal_type(tt.einsum("ab,ab->b", *(y, y)).shape)  # T: tuple[Dim[3]]
reveal_type(y.sum().shape)  # T: tuple[()]
tt.tensor()  # E: [call-arg] Missing positional argument "data"
