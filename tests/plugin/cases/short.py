"""Short signatures. Nothing calls most of these functions, so each is checked on its own."""

from dataclasses import dataclass
from typing import Optional, TypeAlias, reveal_type

import typedtensor as tt
from typedtensor import Bool, Float, Int, Tensor, nn

Images: TypeAlias = Float[Tensor, "batch 3 height width"]


def scores(q: Float[Tensor, "batch time width"], k: Float[Tensor, "batch source width"]) -> Float[Tensor, "batch time source"]:
    return q @ k  # E: [shape] matmul: (batch, time, width) @ (batch, source, width): the inner dims width and source differ


def gate(x: Float[Tensor, "*batch 2*width"]) -> Float[Tensor, "*batch width"]:
    value, key = x.chunk(2, -1)
    reveal_type(key)  # T: Tensor[tuple[*batch, width], Any, Any, Any]
    return value * key.sigmoid()


def labels(x: tt.Float[Tensor, "batch classes"]) -> tt.Float[Tensor, "batch"]:
    return x.argmax(1)  # E: [dtype] return: expected a float tensor, got int64


def counts(ids: Int[Tensor, "batch time"]) -> Float[Tensor, "batch"]:
    return ids.mean(1)  # E: [dtype] mean: needs a float tensor


def rows(n: int, x: "Float[Tensor, 'width']") -> Float[Tensor, "n width"]:
    return x.tile((n + 1, 1))  # E: [shape] expected shape "n width", got (n+1, width)


def grey(x: Images) -> Float[Tensor, "batch height width"]:
    return x.mean(1).transpose(1, 2)  # E: [shape] the dims height and width differ


def centred(x: Float[Tensor, "batch width"]) -> Float[Tensor, "batch width"]:
    mean: Float[Tensor, "batch 1"] = x.mean(1)  # E: [shape] assignment: expected shape "batch 1", got (batch,)
    return x - mean


def merged(x: Float[Tensor, "batch heads time size"]) -> Float[Tensor, "batch time heads*size"]:
    b, h, t, d = x.shape
    return x.reshape(b, t, h * d)  # E: [shape-ambiguous] scrambles the axes


def loosely(x: Float[Tensor, "... _ #rows columns=4"], mask: Optional[Bool[Tensor, "rows 4"]] = None) -> Float[Tensor, "... 4"]:
    return x if mask is None else x.masked_fill(mask, 0)


def equal(a: Float[Tensor, "n"], b: Float[Tensor, "m"]) -> Float[Tensor, "n"]:
    assert a.shape == b.shape
    return a + b


def unread(x: Float[Tensor, "batch 2 * width"]) -> None: ...  # E: [shape] the shape "batch 2 * width" cannot be read at "*"


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int = 32) -> None:
        self.up = nn.Linear(width, hidden)
        self.down = nn.Linear(hidden, width)

    def __call__(self, x: Float[Tensor, "*batch width"]) -> Float[Tensor, "*batch width"]:
        return self.down(self.up(x).relu())

    def features(self, x: Float[Tensor, "batch width"]) -> Float[Tensor, "batch hidden"]:
        return self.down(x)  # E: [shape] self.down: Linear: expected shape (..., hidden), got (batch, width)


class OwnWords(nn.Module):
    """A name that is no parameter's may stand for any size that the layers take."""

    def __init__(self, d_model: int, heads: int, head_size: int, stride: int, kernel: int) -> None:
        self.heads, self.head_size = heads, head_size
        self.conv = nn.Conv2d(3, d_model, kernel, stride, kernel // 2)
        self.flat = nn.Linear(784, d_model)

    def images(self, x: Float[Tensor, "batch channels h w"]) -> Float[Tensor, "batch dim h//stride w//stride"]:
        return self.conv(x)

    def digits(self, x: Float[Tensor, "batch rows columns"]) -> Float[Tensor, "batch heads head_size"]:
        return self.flat(x.flatten(1)).reshape(len(x), self.heads, self.head_size)


@dataclass
class Batch:
    inputs: Float[Tensor, "rows columns"]
    targets: Int[Tensor, "rows"]


reveal_type(Mlp(8)(tt.zeros((2, 5, 8))))  # T: Tensor[tuple[2, 5, 8], float32, Cpu, NoTape]
reveal_type(gate(tt.zeros((4, 6))).shape)  # T: tuple[Dim[4], Dim[3]]
Mlp(8)(tt.zeros((2, 9)))  # E: [shape] Mlp: expected shape "*batch width", which is (2, 8), got (2, 9)
gate(tt.zeros((2, 7)))  # E: [shape] 7 is not a multiple of 2
gate(tt.arange(6))  # E: [dtype] gate: expected a float tensor, got int64
Batch(tt.zeros((3, 2)), tt.arange(4))  # E: [shape] Batch, argument "targets": expected shape "rows", which is (3,), got (4,)
