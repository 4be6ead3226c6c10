from typing import Generic, Literal, reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, D, T
from typedtensor import DT, Dev, Dim, Shape, Tensor, nn

x = tt.zeros((2, 3))
ids = tt.zeros((2, 3), dtype=tt.int64)
device = tt.cuda_if_available()

x + x.astype(tt.float16)  # E: [dtype] +: the dtypes float32 and float16 differ
ids.exp()  # E: [dtype] exp: needs a float tensor, not int64
abs(ids > 0)  # E: [dtype] abs: needs numbers, not bool_
abs(ids), abs(x), abs(-3)
ids / 2  # E: [dtype] /: needs a float tensor, not int64
ids * 0.5  # E: [dtype] *: a Python float cannot meet a tensor of int64
0.5 * ids  # E: [dtype] *: a Python float cannot meet a tensor of int64
(x > 0).mean()  # E: [dtype] mean: needs a float tensor, not bool_
x * (x > 0)  # E: [dtype] *: the dtypes float32 and bool_ differ
~x  # E: [dtype] ~: needs a bool_ tensor or integers, not float32
x.gather(x, 1)  # E: [dtype] gather: needs integer indices, not float32
x[x]  # E: [dtype] index: needs integer indices, not float32
x.masked_fill(x, 0.0)  # E: [dtype] masked_fill: needs a bool_ tensor, not float32
tt.where(ids, x, x)  # E: [dtype] where: needs a bool_ tensor, not int64
tt.concat([x, ids])  # E: [dtype] concat: the dtypes float32 and int64 differ
nn.cross_entropy(x, tt.zeros(2))  # E: [dtype] cross_entropy: needs integer indices, not float32
nn.mse_loss(x, ids)  # E: [dtype] mse_loss: the dtypes float32 and int64 differ
nn.Linear(3, 4)(ids)  # E: [dtype] Linear: needs a float tensor, not int64
ids > 0.5

x.to(device) + x  # E: [device] +: the devices Device and Cpu differ. Move one with .to(device).
x.to(tt.Cuda(0))[ids]  # E: [device] index: the devices Cuda and Cpu differ
nn.cross_entropy(x.to(device), ids[:, 0])  # E: [device] cross_entropy: the devices Device and Cpu differ
x.to(device)  # E: [device] to: this gives a copy and changes nothing
x.astype(tt.float16)  # E: [dtype] astype: this gives a copy
x.trace()  # E: [tape] trace: this gives a copy


class Scale(nn.Module[DT, Dev], Generic[D, DT, Dev]):
    def __init__(self, width: Dim[D]) -> None:
        self.gain = nn.parameter(tt.ones(width))
        self.steps = nn.buffer(tt.arange(width))
        self.inner = nn.Linear(width, 2 * width)

    def __call__(self, x: Tensor[Shape[B, D]]) -> Tensor[Shape[B, D]]:
        x + tt.ones(x.shape, dtype=x.dtype)  # E: [device] the devices Dev and Cpu differ
        x + tt.ones(x.shape, device=x.device)  # E: [dtype] the dtypes DT and float32 differ
        return x * self.gain + self.steps.astype(x.dtype) + tt.ones(x.shape, dtype=x.dtype, device=x.device)


model = Scale(3)
model.to(device)  # E: [device] to: this gives a copy
half = model.to(device).astype(tt.float16)
reveal_type(half.inner.weight)  # T: Tensor[tuple[6, 3], float16, Device, Weight]
reveal_type(half.steps)  # T: Tensor[tuple[3], int64, Device, NoTape]
half(x.astype(tt.float16))  # E: [device] Scale: the devices Device and Cpu differ
half(x.to(device))  # E: [dtype] Scale: the dtypes float16 and float32 differ
stack = nn.Sequential(nn.Linear(3, 4), nn.ReLU()).to(device)
stack(x)  # E: [device] Sequential layer 0 (Linear): the devices Device and Cpu differ


class Plain(nn.Module):
    def __init__(self) -> None:
        self.layer = nn.Linear(3, 4)

    def __call__(self, x: Tensor[Shape[B, Literal[3]]]) -> Tensor[Shape[B, Literal[4]]]:
        return self.layer(x) + tt.ones(4)  # E: [dtype] self.layer: Linear: the dtypes float32 and float64 differ


Plain().to(device)(x.to(device).astype(tt.float64))


def add(a: Tensor[Shape[B, T]], b: Tensor[Shape[B, T]]) -> Tensor[Shape[B, T]]:
    return a + b + tt.ones(1)  # E: [device] the devices Device and Cpu differ


def run(net: Scale[D], batch: Tensor[Shape[B, D]]) -> Tensor[Shape[B, D]]:
    return net(batch)


def labels(scores: Tensor[Shape[B, T]]) -> Tensor[Shape[B]]:
    return scores.argmax(1)  # E: [dtype] return: an omitted dtype is a float, not int64


def explicit(a: Tensor[Shape[B], DT, Dev]) -> Tensor[Shape[B], DT, Dev]:
    return a + tt.ones(1, dtype=a.dtype)  # E: [device] the devices Dev and Cpu differ


reveal_type(add(x.to(device), x.to(device)))  # T: Tensor[tuple[2, 3], float32, Device, NoTape]
add(x, x.to(device))  # E: [device] add, argument "b": the devices Cpu and Device differ
add(x, x.astype(tt.float64))  # E: [dtype] add, argument "b": the dtypes float32 and float64 differ
add(ids, ids)  # E: [dtype] an omitted dtype is a float, not int64
run(model.to(device), x)  # E: [device] run, argument "batch": the devices Device and Cpu differ
moved: Tensor[Shape[Literal[2], Literal[3]], tt.float32, tt.Device] = x  # E: [device] assignment: the devices Device and Cpu differ


def chosen(dtype: type[tt.DType]) -> None:
    net = Scale(3).astype(dtype)
    net(x.astype(dtype))
    net(x)  # E: [dtype] Scale: the dtypes DType and float32 differ
    batch = {"inputs": x, "labels": ids}
    batch["inputs"] + x + tt.zeros(3, dtype=batch["inputs"].dtype)
