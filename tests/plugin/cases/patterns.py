from typing import reveal_type

import einops
import numpy as np
import typedtensor as tt
from einops import rearrange, reduce, repeat
from tests.plugin.cases.prelude import B, D, H, T
from typedtensor import Bs, Dim, Div, Float, Shape, Tensor

x = tt.zeros((2, 5, 12))
reveal_type(x.rearrange("b t (h d) -> b h t d", h=3))  # T: Tensor[tuple[2, 3, 5, 4], float32, Cpu, NoTape]
reveal_type(rearrange(x, "b ... -> (...) 1 b").shape)  # T: tuple[Dim[60], Dim[1], Dim[2]]
reveal_type(reduce(x, "b t (d 2) -> d b", "max").shape)  # T: tuple[Dim[6], Dim[2]]
reveal_type(reduce(x > 0, "b t d -> b", "sum"))  # T: Tensor[tuple[2], int64, Cpu, NoTape]
reveal_type(repeat(x, "b t d -> (b r) t d 2", r=3).shape)  # T: tuple[Dim[6], Dim[5], Dim[12], Dim[2]]
reveal_type(einops.einsum(x, x, "batch i dim, batch j dim -> batch i j").shape)  # T: tuple[Dim[2], Dim[5], Dim[5]]
x.rearrange("b t (h d) -> b h t d", h=5)  # E: [shape] (h d) must be a multiple of 5, but in (2, 5, 12) it is 12
x.rearrange("b (h d) -> b h d", h=2)  # E: [shape] its left side has 2 axes, but (2, 5, 12) has 3
x.rearrange("b t d -> b t")  # E: [shape] d is only on the left
repeat(x, "b t d -> b t d r")  # E: [shape] r is new, so give its size
reduce(x.argmax(-1), "b t -> b", "mean")  # E: [dtype] reduce: needs a float tensor, not int64
rearrange([x, x], "n b t d -> (n b) t d") + tt.zeros((4, 5, 12))
einops.pack([x, x], "b * d")[0] + tt.zeros((2, 10, 12))
rearrange(np.zeros((2, 3)), "a b -> b a").flags


def heads(x: Tensor[Shape[B, T, D]], count: Dim[H]) -> Tensor[Shape[B, H, T, Div[D, H]]]:
    return x.rearrange("b t (h d) -> b h t d", h=count)


def last(x: Tensor[Shape[*Bs, T, D]]) -> Tensor[Shape[*Bs, T, D]]:
    return rearrange(x, "... t d -> ... d t")  # E: [shape] return: expected shape (*Bs, T, D), got (*Bs, D, T)


def patches(images: Float[Tensor, "batch 3 height width"], p: int) -> Float[Tensor, "batch height*width//p//p 3*p*p"]:
    return rearrange(images, "b c (h p) (w q) -> b (h w) (p q c)", p=p, q=p)


def pooled(x: Float[Tensor, "batch time width"]) -> Float[Tensor, "batch width"]:
    return reduce(x, "b t d -> b t", "mean")  # E: [shape] expected shape "batch width", got (batch, time)
