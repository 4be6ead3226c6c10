"""Attention. A mask is `bool_`, and true keeps."""

from __future__ import annotations

from typing import Any, Generic, Literal, TypeVar

from typedtensor import _rules
from typedtensor._dtypes import bool_
from typedtensor._kernels.fused import Attending
from typedtensor._ops import _checks, fused
from typedtensor._ops._checks import flag
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._ops.creation import zeros
from typedtensor._ops.dropout import probability
from typedtensor._ops.mutable import parameter
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import DT, Args, Dev, Dim, Shape, Weight
from typedtensor.nn import init
from typedtensor.nn._arguments import check_batch_first, on_one_tape, optional, real, settings, shape_of
from typedtensor.nn._linear import Linear
from typedtensor.nn._module import Module
from typedtensor.nn._norms import filled_parameter

B = TypeVar("B", bound=int)
T = TypeVar("T", bound=int)
S = TypeVar("S", bound=int)
Features = TypeVar("Features", bound=int)


def scaled_dot_product_attention(
    q: Tensor[Any, DT, Dev, Any],
    k: Tensor[Any, DT, Dev, Any],
    v: Tensor[Any, DT, Dev, Any],
    mask: Tensor[Any, bool_, Dev, Any] | None = None,
    causal: bool = False,
    *,
    dropout_p: float = 0.0,
    scale: float | None = None,
    bias: Tensor[Any, DT, Dev, Any] | None = None,
    enable_gqa: bool = False,
) -> Tensor[Any, DT, Dev, Any]:
    """softmax(q @ k.T * scale + bias) @ v, for q (..., T, D), k (..., S, D) and v (..., S, E). `scale` is 1 / sqrt(D).

    The mask and the bias broadcast to (..., T, S). True in the mask keeps, and -inf in the bias hides. `causal` lines
    the last query up with the last key, so it is right with a key-value cache. A query that sees no key gives zeros.
    `dropout_p` drops weights, traced or not. With `enable_gqa`, each head of k and v, on axis -3, serves a group of
    neighbouring heads of q.

    >>> zeros, v = tt.zeros((2, 4)), tt.tensor([[1.0], [3.0]])
    >>> nn.scaled_dot_product_attention(zeros, zeros, v, causal=True).tolist()
    [[1.0], [2.0]]
    """
    name = "scaled_dot_product_attention"
    _checks.operands(name, q, _checks.tensor(name, k), _checks.tensor(name, v), bias)
    if mask is not None:
        _checks.mask(name, q, mask)
    enable_gqa = flag(name, "enable_gqa", enable_gqa)
    shape = _rules.scaled_dot_product_attention(q.shape, k.shape, v.shape, shape_of(mask), shape_of(bias), enable_gqa)
    scale = _default_scale(q) if scale is None else real(name, "scale", scale)
    how = Attending(flag(name, "causal", causal), scale, probability(name, dropout_p))
    if not enable_gqa or k.shape[-3] == q.shape[-3]:
        return fused.attention(name, q, k, v, mask, bias, how)
    groups = k.shape[-3]
    mask, bias = (None if x is None else _in_groups(x, groups) for x in (mask, bias))
    return fused.attention(name, _in_groups(q, groups), k.unsqueeze(-3), v.unsqueeze(-3), mask, bias, how).reshape(
        shape
    )


def _in_groups(x: AnyTensor, groups: int) -> AnyTensor:
    """With the axis of heads as (groups, heads in each), unless it is broadcast."""
    if x.ndim < 3:
        return x
    return x.unsqueeze(-3) if x.shape[-3] == 1 else x.unflatten(-3, (groups, x.shape[-3] // groups))


def _default_scale(q: AnyTensor) -> float:
    root: float = (q.shape[-1] or 1) ** 0.5
    return 1 / root


class MultiheadAttention(Module[FloatDT, NewDev], Generic[Features, Args, FloatDT, NewDev]):
    """Project queries (B, T, E) and keys and values (B, S, E), attend in each head, and project the joined heads.

    The batch comes first, and in each mask true keeps: the reverse of PyTorch's layer. `mask` is (T, S), (B, T, S) or
    (B, heads, T, S), and `key_mask` (B, S) is false at padding. The result is a pair, as in PyTorch: the output, and
    with `need_weights` the attention weights (B, T, S) averaged over the heads, or else None.

    >>> attention, x = nn.MultiheadAttention(16, 4), tt.randn((2, 5, 16))
    >>> y, _ = attention(x, x, x, causal=True)
    >>> y.shape
    (2, 5, 16)
    """

    in_proj_weight: Tensor[Shape[Any, Features], FloatDT, NewDev, Weight]
    in_proj_bias: Tensor[Shape[Any], FloatDT, NewDev, Weight]
    out_proj: Linear[Features, Features, FloatDT, NewDev]

    def __init__(
        self,
        embed_dim: Dim[Features],
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: Literal[True] = True,
    ) -> None:
        name = "MultiheadAttention"
        check_batch_first(name, batch_first)
        _rules.even_split(name, "embed_dim", embed_dim, "num_heads", num_heads)
        self.embed_dim, self.num_heads = int(embed_dim), int(num_heads)
        self.dropout = real(name, "dropout", dropout, 0, 1)
        stacked: AnyTensor = parameter(zeros((3 * self.embed_dim, self.embed_dim)))  # for q, then k, then v
        self.in_proj_weight = init.xavier_uniform_(stacked)
        self.in_proj_bias = optional(filled_parameter((3 * self.embed_dim,), 0.0) if flag(name, "bias", bias) else None)
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def __call__(
        self,
        query: Tensor[Shape[B, T, Features], FloatDT, NewDev, Any],
        key: Tensor[Shape[B, S, Features], FloatDT, NewDev, Any],
        value: Tensor[Shape[B, S, Features], FloatDT, NewDev, Any],
        *,
        mask: Tensor[Any, bool_, NewDev, Any] | None = None,
        key_mask: Tensor[Shape[B, S], bool_, NewDev, Any] | None = None,
        causal: bool = False,
        need_weights: bool = False,
    ) -> tuple[
        Tensor[Shape[B, T, Features], FloatDT, NewDev, Any], Tensor[Shape[B, T, S], FloatDT, NewDev, Any] | None
    ]:
        name = "MultiheadAttention"
        self._check(name, query, key, value, mask, key_mask)
        causal = flag(name, "causal", causal)
        inputs = on_one_tape(query, key, value, masks=(mask, key_mask))
        q, k, v = (self._split_heads(x) for x in self._project(*inputs))
        keep = _joined_masks(mask, key_mask)
        how = Attending(causal, _default_scale(q), self.dropout if self.trains_on(q) else 0.0)
        weights = None
        if flag(name, "need_weights", need_weights):
            weights = fused.attention_weights(name, q, k, keep, how)
            heads = (weights @ v.astype(weights.dtype)).astype(v.dtype)
        else:
            heads = fused.attention(name, q, k, v, keep, None, how)
        output = self.out_proj(heads.transpose(1, 2).flatten(2))
        return output, None if weights is None else weights.mean(1).astype(v.dtype)

    def _check(self, name: str, query: AnyTensor, key: AnyTensor, value: AnyTensor, *masks: AnyTensor | None) -> None:
        _checks.operands(name, query, _checks.tensor(name, key), _checks.tensor(name, value), self.in_proj_weight)
        for mask in masks:
            if mask is not None:
                _checks.mask(name, query, mask)
        _rules.multihead_attention(
            name, self.embed_dim, self.num_heads, query.shape, key.shape, value.shape, *map(shape_of, masks)
        )

    def _project(self, query: AnyTensor, key: AnyTensor, value: AnyTensor) -> tuple[AnyTensor, ...]:
        name, bias = "MultiheadAttention", self.in_proj_bias
        if query is key and key is value:
            return fused.linear(name, query, self.in_proj_weight, bias).chunk(3, -1)
        biases = (None, None, None) if bias is None else bias.chunk(3)
        parts = zip((query, key, value), self.in_proj_weight.chunk(3), biases, strict=True)
        return tuple(fused.linear(name, *part) for part in parts)

    def _split_heads(self, x: AnyTensor) -> AnyTensor:
        return x.unflatten(2, (self.num_heads, self.embed_dim // self.num_heads)).transpose(1, 2)

    def _settings(self) -> str:
        return settings(
            self.embed_dim, self.num_heads, dropout=(self.dropout, 0.0), bias=(self.in_proj_bias is not None, True)
        )


def _joined_masks(mask: AnyTensor | None, key_mask: AnyTensor | None) -> AnyTensor | None:
    """One mask that broadcasts to (B, heads, T, S)."""
    if mask is not None and mask.ndim == 3:
        mask = mask.unsqueeze(1)
    if key_mask is None:
        return mask
    keys = key_mask.unsqueeze(1).unsqueeze(1)
    return keys if mask is None else mask & keys
