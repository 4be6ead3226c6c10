"""The two blocks of "Attention is all you need". The batch comes first, and in each mask true keeps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar

from typedtensor import _rules
from typedtensor._dtypes import bool_
from typedtensor._ops._checks import choice, flag
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Args, Dim, Shape
from typedtensor.nn._arguments import check_batch_first, on_one_tape, real, settings
from typedtensor.nn._attention import MultiheadAttention
from typedtensor.nn._dropout import Dropout
from typedtensor.nn._linear import Linear
from typedtensor.nn._module import Module
from typedtensor.nn._norms import LayerNorm

B = TypeVar("B", bound=int)
T = TypeVar("T", bound=int)
S = TypeVar("S", bound=int)
Features = TypeVar("Features", bound=int)


class _Block(Module[FloatDT, NewDev], Generic[Features, Args, FloatDT, NewDev]):
    self_attn: MultiheadAttention[Features, Any, FloatDT, NewDev]
    linear1: Linear[Features, Any, FloatDT, NewDev]
    linear2: Linear[Any, Features, FloatDT, NewDev]
    norm1: LayerNorm[Features, Any, FloatDT, NewDev]
    norm2: LayerNorm[Features, Any, FloatDT, NewDev]
    # Only a decoder has these two.
    multihead_attn: MultiheadAttention[Features, Any, FloatDT, NewDev]
    norm3: LayerNorm[Features, Any, FloatDT, NewDev]

    def __init__(
        self,
        d_model: Dim[Features],
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Literal["relu", "gelu"] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: Literal[True] = True,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        name, decodes = type(self).__name__, isinstance(self, TransformerDecoderLayer)
        check_batch_first(name, batch_first)
        _rules.even_split(name, "d_model", d_model, "nhead", nhead)
        hidden = _rules.integer(name, "dim_feedforward", dim_feedforward, 0)
        p, eps = real(name, "dropout", dropout, 0, 1), real(name, "layer_norm_eps", layer_norm_eps, 0)
        self.activation = choice(name, "activation", activation, "relu", "gelu")
        self.norm_first = flag(name, "norm_first", norm_first)

        self.self_attn = MultiheadAttention(d_model, nhead, p, flag(name, "bias", bias))
        if decodes:
            self.multihead_attn = MultiheadAttention(d_model, nhead, p, bias)
        self.linear1 = Linear(d_model, hidden, bias)
        self.linear2 = Linear(hidden, d_model, bias)
        self.norm1 = LayerNorm(d_model, eps, bias=bias)
        self.norm2 = LayerNorm(d_model, eps, bias=bias)
        if decodes:
            self.norm3 = LayerNorm(d_model, eps, bias=bias)
        self.dropout = Dropout(p)

    def _add(
        self, x: AnyTensor, branch: Callable[[AnyTensor], AnyTensor], norm: Callable[[AnyTensor], AnyTensor]
    ) -> AnyTensor:
        if self.norm_first:
            return x + self.dropout(branch(norm(x)))
        return norm(x + self.dropout(branch(x)))

    def _add_self_attention(
        self, x: AnyTensor, mask: AnyTensor | None, key_mask: AnyTensor | None, causal: bool
    ) -> AnyTensor:
        def attend(x: AnyTensor) -> AnyTensor:
            return self.self_attn(x, x, x, mask=mask, key_mask=key_mask, causal=causal)[0]

        return self._add(x, attend, self.norm1)

    def _feed_forward(self, x: AnyTensor) -> AnyTensor:
        hidden: AnyTensor = self.linear1(x)
        return self.linear2(self.dropout(hidden.relu() if self.activation == "relu" else hidden.gelu()))

    def _settings(self) -> str:
        sizes = self.self_attn.embed_dim, self.self_attn.num_heads
        return settings(*sizes, activation=(self.activation, "relu"), norm_first=(self.norm_first, False))


class TransformerEncoderLayer(_Block[Features, Args, FloatDT, NewDev]):
    """Self-attention and then a two-layer network on (B, T, E), each added to its input and normalised.

    `norm_first` normalises each branch's input instead, as GPT and ViT do. The masks are `MultiheadAttention`'s.

    >>> nn.TransformerEncoderLayer(16, 4, 32)(tt.randn((2, 5, 16))).shape
    (2, 5, 16)
    """

    def __call__(
        self,
        x: Tensor[Shape[B, T, Features], FloatDT, NewDev, Any],
        *,
        mask: Tensor[Any, bool_, NewDev, Any] | None = None,
        key_mask: Tensor[Shape[B, T], bool_, NewDev, Any] | None = None,
        causal: bool = False,
    ) -> Tensor[Shape[B, T, Features], FloatDT, NewDev, Any]:
        self.self_attn._check("TransformerEncoderLayer", x, x, x, mask, key_mask)
        (y,) = on_one_tape(x, masks=(mask, key_mask))
        return self._add(self._add_self_attention(y, mask, key_mask, causal), self._feed_forward, self.norm2)


class TransformerDecoderLayer(_Block[Features, Args, FloatDT, NewDev]):
    """As `TransformerEncoderLayer`, with attention to an encoder's `memory` (B, S, E) between its two steps.

    As in PyTorch it is not causal unless you say so.

    >>> decoder = nn.TransformerDecoderLayer(16, 4, 32)
    >>> decoder(tt.randn((2, 5, 16)), tt.randn((2, 9, 16)), causal=True).shape
    (2, 5, 16)
    """

    def __call__(
        self,
        x: Tensor[Shape[B, T, Features], FloatDT, NewDev, Any],
        memory: Tensor[Shape[B, S, Features], FloatDT, NewDev, Any],
        *,
        mask: Tensor[Any, bool_, NewDev, Any] | None = None,
        key_mask: Tensor[Shape[B, T], bool_, NewDev, Any] | None = None,
        memory_mask: Tensor[Any, bool_, NewDev, Any] | None = None,
        memory_key_mask: Tensor[Shape[B, S], bool_, NewDev, Any] | None = None,
        causal: bool = False,
    ) -> Tensor[Shape[B, T, Features], FloatDT, NewDev, Any]:
        self.self_attn._check("TransformerDecoderLayer", x, x, x, mask, key_mask)
        self.multihead_attn._check("TransformerDecoderLayer", x, memory, memory, memory_mask, memory_key_mask)
        y, source = on_one_tape(x, memory, masks=(mask, key_mask, memory_mask, memory_key_mask))

        def attend(y: AnyTensor) -> AnyTensor:
            return self.multihead_attn(y, source, source, mask=memory_mask, key_mask=memory_key_mask)[0]

        y = self._add(self._add_self_attention(y, mask, key_mask, causal), attend, self.norm2)
        return self._add(y, self._feed_forward, self.norm3)
