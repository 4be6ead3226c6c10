"""Every loss and the attention function, with right and wrong arguments."""

from typing import Literal, reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, D, S, T
from typedtensor import Shape, Tensor, nn

logits, column, values = tt.zeros((8, 4)), tt.zeros((8, 1)), tt.zeros((8,))
labels = tt.zeros((8,), dtype=tt.int64)


def elementwise() -> None:
    reveal_type(nn.mse_loss(logits.trace(), logits))  # T: Tensor[tuple[()], float32, Cpu, Traced]
    reveal_type(nn.l1_loss(logits, logits.trace(), reduction="none"))  # T: Tensor[tuple[8, 4], float32, Cpu, Traced]
    reveal_type(nn.huber_loss(values, values, reduction="sum", delta=2))  # T: Tensor[tuple[()], float32, Cpu, NoTape]
    reveal_type(nn.smooth_l1_loss(values, values, reduction="none").shape)  # T: tuple[Dim[8]]
    reveal_type(nn.binary_cross_entropy(logits, logits, column))  # T: Tensor[tuple[()], float32, Cpu, NoTape]
    reveal_type(nn.binary_cross_entropy_with_logits(column, column, reduction="none").shape)  # T: tuple[Dim[8], Dim[1]]
    reveal_type(nn.kl_div(logits, logits, reduction="batchmean"))  # T: Tensor[tuple[()], float32, Cpu, NoTape]
    nn.mse_loss(column, values)  # E: [shape] the prediction (8, 1) and the target (8,) must have the same shape
    nn.l1_loss(logits, logits.T)  # E: [shape] l1_loss: the prediction (8, 4) and the target (4, 8)
    nn.huber_loss(values, column)  # E: [shape] .squeeze(-1)
    nn.smooth_l1_loss(logits, column)  # E: [shape] must have the same shape
    nn.binary_cross_entropy(logits, logits, values)  # E: [shape] the weight (8,) does not broadcast
    nn.binary_cross_entropy_with_logits(logits, logits, pos_weight=values)  # E: [shape] the pos_weight (8,)
    nn.kl_div(logits, values)  # E: [shape] must have the same shape
    nn.binary_cross_entropy_with_logits(values, labels)  # E: [dtype] int64
    nn.mse_loss(labels, labels)  # E: [dtype] needs a float tensor
    nn.mse_loss(values, values.to(tt.Cuda(0)))  # E: [device] Cuda
    nn.mse_loss(values, values).backward()  # E: [tape] not traced
    nn.mse_loss(values.trace(), values, reduction="none").backward()  # E: [tape] must be a scalar, not (8,)


def classes() -> None:
    reveal_type(nn.cross_entropy(logits.trace(), labels))  # T: Tensor[tuple[()], float32, Cpu, Traced]
    reveal_type(nn.cross_entropy(logits, logits, reduction="none").shape)  # T: tuple[Dim[8]]
    reveal_type(nn.nll_loss(logits, labels, ignore_index=0, reduction="none").shape)  # T: tuple[Dim[8]]
    reveal_type(nn.accuracy(logits.astype(tt.float16).trace(), labels))  # T: Tensor[tuple[()], float32, Cpu, NoTape]
    nn.cross_entropy(logits, labels.unsqueeze(1))  # E: [shape] must be class indices (8,) or probabilities (8, 4)
    nn.cross_entropy(logits, labels, values)  # E: [shape] the weight must be (4,)
    nn.cross_entropy(logits, values)  # E: [dtype] needs integer indices, not float32
    nn.cross_entropy(logits, labels.one_hot(4, tt.int64))  # E: [dtype] float32 and int64
    nn.nll_loss(logits.T, labels)  # E: [shape] must be class indices (4,), not (8,)
    nn.nll_loss(logits, values)  # E: [dtype] needs integer indices
    nn.accuracy(logits, labels[:4])  # E: [shape] must be class indices (8,), not (4,)


def sequences(scores: Tensor[Shape[B, T, D]], targets: Tensor[Shape[B, T], tt.int64]) -> Tensor[Shape[()]]:
    nn.cross_entropy(scores.transpose(1, 2), targets)  # E: [shape] The classes go on the last axis
    return nn.cross_entropy(scores, targets)


def attention(q: Tensor[Shape[B, T, D]], k: Tensor[Shape[B, S, D]], keep: Tensor[Shape[T, S], tt.bool_]) -> None:
    reveal_type(nn.scaled_dot_product_attention(q, k, k, keep, causal=True).shape)  # T: tuple[Dim[B], Dim[T], Dim[D]]
    nn.scaled_dot_product_attention(q, k.transpose(1, 2), k)  # E: [shape] must have the same last dim, not D and S
    nn.scaled_dot_product_attention(q, k, q)  # E: [shape] must have the same length, not S and T
    nn.scaled_dot_product_attention(q, k, k, keep.T)  # E: [shape] the mask (S, T) does not broadcast
    nn.scaled_dot_product_attention(q, k, k, keep.astype(tt.float32))  # E: [dtype] mask == 0
    nn.scaled_dot_product_attention(q, k, k, bias=keep.T.astype(tt.float32))  # E: [shape] the bias (S, T) does not
    reveal_type(nn.rotary_embedding(q).shape)  # T: tuple[Dim[B], Dim[T], Dim[D]]
    nn.rotary_embedding(q, tt.arange(k.shape[1]))  # E: [shape] the positions (S,) do not broadcast


def grouped(q: Tensor[Shape[B, Literal[8], T, D]], k: Tensor[Shape[B, Literal[2], S, D]], odd: Tensor[Shape[B, Literal[3], S, D]]) -> None:
    nn.scaled_dot_product_attention(q, k, k, enable_gqa=True)
    nn.scaled_dot_product_attention(q, k, k)  # E: [shape] pass enable_gqa=True
    nn.scaled_dot_product_attention(q, odd, odd, enable_gqa=True)  # E: [shape] divides that of q
