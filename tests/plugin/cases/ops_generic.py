import math
from typing import Any, Literal, NewType, reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, C, D, H, N, S, T, W
from typedtensor import DT, Add, Bs, Dev, Dim, Div, Mul, Shape, Tensor, Tp


def attention(q: Tensor[Shape[B, T, D]], k: Tensor[Shape[B, S, D]]) -> Tensor[Shape[B, T, S]]:
    q @ k  # E: [shape] matmul: (B, T, D) @ (B, S, D): the inner dims D and S differ. Did you mean .transpose(-2, -1)?
    tt.concat([q, k], -1)  # E: [shape] the dims T and S on axis 1 differ
    d = q.shape[-1]
    scale = d**-0.5
    return scale * q @ k.transpose(-2, -1) / d**0.5 / math.sqrt(d)


def wrong_result(x: Tensor[Shape[B, T, D]]) -> Tensor[Shape[B, D]]:
    return x.mean(-1)  # E: [shape] return: expected shape (B, D), got (B, T): the dims D and T differ


def heads(x: Tensor[Shape[B, T, D]], h: Dim[H]) -> Tensor[Shape[B, T, D]]:
    b, t, d = x.shape
    split = x.reshape(b, t, h, d // h).transpose(1, 2)
    other = x.reshape(b, t, h, -1).transpose(1, 2)
    (split + other).reshape(b, t, d)  # E: [shape-ambiguous] scrambles the axes
    x.reshape(b, h, t, -1)  # E: [shape-ambiguous] scrambles the axes
    x.reshape(b, t, 8, -1).transpose(1, 2).reshape(b, t, -1)  # E: [shape-ambiguous] scrambles the axes
    x.reshape(t, b, d)  # E: [shape-ambiguous] scrambles the axes
    x.flatten().reshape(t, b, d)
    x.reshape(b * t, d).reshape(b, t, d).reshape(-1, 4)
    x.reshape(b, d)  # E: [shape] reshape: (B, T, D) has B*D*T elements, but (B, D) has B*D
    return split.transpose(1, 2).reshape(b, t, -1)


heads(tt.zeros((2, 5, 512)), 8)
heads(tt.zeros((2, 5, 512)), 7)  # E: [shape] heads: D = 512 and H = 7 cannot work


def images(x: Tensor[Shape[B, C, H, W]], groups: Dim[N]) -> None:
    b, c, h, w = x.shape
    x.reshape(b, groups, -1).reshape(b, c, h, w)
    x.reshape(b, c, h // 4, 4, w // 4, 4).permute(0, 2, 4, 1, 3, 5).reshape(b, -1, c * 16)
    x.reshape(b, h * w, c)  # E: [shape-ambiguous] scrambles the axes
    x.reshape(b, (h // 4) * (w // 4), c * 16)  # E: [shape-ambiguous] scrambles the axes
    x + x.max_pool2d(2).upsample2d(2)
    x.max_pool2d(2) + x.upsample2d(0.5, mode="area")
    tt.linalg.inv(x)  # E: [shape] inv: needs square matrices, not (B, C, H, W)
    x + x.max_pool2d(2)  # E: [shape] the dims H and H//2 differ


def square(x: Tensor[Shape[N, N]], column: Tensor[Shape[N, Literal[1]]], row: Tensor[Shape[N]]) -> None:
    x / x.sum(1)  # E: [shape-ambiguous] Did you forget keepdims=True?
    x / x.sum(1, keepdims=True)
    x / row.unsqueeze(0)
    column - row  # E: [shape-ambiguous] (N, 1) and (N,) broadcast to (N, N)


def leading(x: Tensor[Shape[*Bs, D]], w: Tensor[Shape[D, N]]) -> Tensor[Shape[*Bs, N]]:
    *lead, d = x.shape
    flat = x.reshape(-1, d) @ w
    x @ w.T  # E: [shape] matmul: (*Bs, D) @ (N, D): the inner dims D and N differ
    x - x.mean(-1)  # E: [shape] do not broadcast
    reveal_type(x.reshape(*x.shape[:-1], 2, d // 2).sum(-2))  # T: Tensor[tuple[*Bs, Div[D, 2]], Any, Any, Any]
    reveal_type(x.reshape(x.shape[:-1] + (1, d)))  # noqa: RUF005  # T: Tensor[tuple[*Bs, 1, D], Any, Any, Any]
    return flat.reshape(*lead, -1)


reveal_type(leading(tt.zeros((2, 3, 4)), tt.zeros((4, 5)).trace()))  # T: Tensor[tuple[2, 3, 5], float32, Cpu, Traced]
leading(tt.zeros((2, 3)), tt.zeros((4, 5)))  # E: [shape] leading, argument "w": expected shape (3, 5), got (4, 5)


def halves(x: Tensor[Shape[B, D]]) -> Tensor[Shape[B, D]]:
    first, second = x.chunk(2, -1)
    d = x.shape[1]
    return tt.concat([-second, first], -1) + tt.concat([x[:, d // 2 :], x[:, : d // 2]], 1)


def doubled(x: Tensor[Shape[B, D]]) -> Tensor[Shape[B, Mul[D, Literal[2]]]]:
    return tt.concat((x, x), 1)


def gate(x: Tensor[Shape[B, Mul[Literal[2], D]]]) -> Tensor[Shape[B, D]]:
    value, key = x.chunk(2, 1)
    return value * key.sigmoid()


def joined(a: Tensor[Shape[T, D], DT, Dev, Tp], b: Tensor[Shape[S, D], DT, Dev, Tp]) -> Tensor[Shape[Add[S, T], D], DT, Dev, Tp]:
    return tt.concat([a, b])


def pooled(x: Tensor[Shape[B, C, H, W]]) -> Tensor[Shape[B, C, Div[H, Literal[2]], Div[W, Literal[2]]]]:
    return x.max_pool2d(3, stride=2, padding=1)


reveal_type(gate(doubled(tt.zeros((3, 5)))))  # T: Tensor[tuple[3, 5], float32, Cpu, NoTape]
reveal_type(joined(tt.zeros((3, 5)), tt.zeros((4, 5))))  # T: Tensor[tuple[7, 5], float32, Cpu, NoTape]
gate(tt.zeros((3, 5)))  # E: [shape] 5 is not a multiple of 2
gate(tt.zeros(4))  # E: [shape] the numbers of dims differ


def slices(x: Tensor[Shape[B, T]], context: int) -> None:
    reveal_type(x[:, 1:] - x[:, :-1])  # T: Tensor[tuple[B, Sub[T, 1]], Any, Any, Any]
    reveal_type(x[:, -context:])  # T: Tensor[tuple[B, Any], Any, Any, Any]
    reveal_type(x[:, -1:])  # T: Tensor[tuple[B, 1], Any, Any, Any]
    x + x[:, 1:]  # E: [shape] the dims T and T-1 differ


def unknown(x: Tensor[Any], w: Tensor[Shape[Literal[4], Literal[5]]]) -> None:
    reveal_type(x @ w)  # T: Tensor[tuple[*tuple[Any, ...], 5], Any, Any, Any]
    reveal_type(x.sum())  # T: Tensor[tuple[()], Any, Any, Any]
    x.permute(5, 4, 3, 2, 1, 0)
    x @ w @ w  # E: [shape] the inner dims 5 and 4 differ


Rows = NewType("Rows", int)
table = tt.zeros((Rows(int(input())), 3))
table @ table  # E: [shape] the inner dims 3 and Rows differ
reveal_type(table.expect_shape(100, -1))  # T: Tensor[tuple[100, 3], float32, Cpu, NoTape]
