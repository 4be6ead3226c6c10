"""A Conformer that labels the frames of a spectrogram."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Optional

import typedtensor as tt
from typedtensor import Bool, Float, Int, Tensor, nn


@dataclass(frozen=True)
class ConformerConfig:
    n_mels: int = 20
    d_model: int = 24
    n_heads: int = 4
    n_layers: int = 2
    kernel_size: int = 7
    n_phones: int = 11
    activation: str = "SiLU"

    @property
    def head_dim(self) -> int:
        return self.d_model // self.n_heads


def lengths_to_mask(lengths: Int[Tensor, "batch"], max_len: int) -> Bool[Tensor, "batch max_len"]:
    steps = tt.arange(max_len, device=lengths.device)  # ! , device=lengths.device ->
    return steps[None, :] < lengths[:, None]  # ! lengths[:, None] -> lengths


class Subsampling(nn.Module):
    def __init__(self, n_mels: int, d_model: int) -> None:
        super().__init__()
        self.conv = nn.Sequential(nn.Conv2d(1, d_model, 3, stride=2), nn.ReLU(), nn.Conv2d(d_model, d_model, 3, stride=2), nn.ReLU())
        self.out = nn.Linear(d_model * (((n_mels - 1) // 2 - 1) // 2), d_model)  # ! (((n_mels - 1) // 2 - 1) // 2) -> (n_mels // 4)

    def __call__(self, x: Float[Tensor, "batch frames n_mels"]) -> Float[Tensor, "batch time d_model"]:
        x = self.conv(x.unsqueeze(1))  # ! unsqueeze(1) -> unsqueeze(-1)
        b, c, t, f = x.shape
        return self.out(x.transpose(1, 2).reshape(b, t, c * f))


class SelfAttention(nn.Module):
    def __init__(self, cfg: ConformerConfig) -> None:
        super().__init__()
        self.cfg = cfg
        self.q, self.k, self.v, self.o = (nn.Linear(cfg.d_model, cfg.d_model) for _ in range(4))

    def _split(self, x: Float[Tensor, "batch time d_model"]) -> Float[Tensor, "batch n_heads time head_dim"]:
        return x.reshape(x.shape[0], -1, self.cfg.n_heads, self.cfg.head_dim).transpose(1, 2)

    def __call__(self, x: Float[Tensor, "batch time d_model"], mask: Optional[Bool[Tensor, "batch time"]] = None) -> Float[Tensor, "batch time d_model"]:
        q, k, v = (self._split(layer(x)) for layer in (self.q, self.k, self.v))
        scores = q @ k.transpose(-2, -1) / math.sqrt(self.cfg.head_dim)  # ! .transpose(-2, -1) ->
        if mask is not None:
            scores = scores.masked_fill(~mask[:, None, None, :], -1e9)  # ! [:, None, None, :] -> [:, None, :]
        out = (scores.softmax(-1) @ v).transpose(1, 2)  # ! .transpose(1, 2) ->
        return self.o(out.reshape(*x.shape))


class ConvModule(nn.Module):
    def __init__(self, d_model: int, kernel_size: int) -> None:
        super().__init__()
        assert kernel_size % 2 == 1
        self.norm = nn.LayerNorm(d_model)
        self.pointwise1 = nn.Conv1d(d_model, 2 * d_model, 1)  # ! 2 * d_model -> d_model
        self.depthwise = nn.Conv1d(d_model, d_model, kernel_size, padding=(kernel_size - 1) // 2, groups=d_model)  # ! padding=(kernel_size - 1) // 2 -> padding=1
        self.batch_norm = nn.BatchNorm1d(d_model)
        self.pointwise2 = nn.Conv1d(d_model, d_model, 1)

    def __call__(self, x: Float[Tensor, "batch time d_model"]) -> Float[Tensor, "batch time d_model"]:
        y = self.norm(x).transpose(1, 2)  # ! .transpose(1, 2) ->
        a, gate = self.pointwise1(y).chunk(2, axis=1)
        y = self.batch_norm(self.depthwise(a * gate.sigmoid())).silu()
        return self.pointwise2(y).transpose(1, 2)


def feed_forward(cfg: ConformerConfig, mult: int = 4) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(cfg.d_model),
        nn.Linear(cfg.d_model, mult * cfg.d_model),
        getattr(nn, cfg.activation)(),
        nn.Linear(mult * cfg.d_model, cfg.d_model),  # ! mult * cfg.d_model -> cfg.d_model
    )


class Block(nn.Module):
    def __init__(self, cfg: ConformerConfig) -> None:
        super().__init__()
        self.ff1, self.ff2 = feed_forward(cfg), feed_forward(cfg)
        self.attn_norm = nn.LayerNorm(cfg.d_model)
        self.attn = SelfAttention(cfg)
        self.conv = ConvModule(cfg.d_model, cfg.kernel_size)

    def __call__(self, x: Float[Tensor, "batch time d_model"], mask: Optional[Bool[Tensor, "batch time"]] = None) -> Float[Tensor, "batch time d_model"]:
        x = x + 0.5 * self.ff1(x)
        x = x + self.attn(self.attn_norm(x), mask=mask)
        x = x + self.conv(x)
        return x + 0.5 * self.ff2(x)


class Conformer(nn.Module):
    def __init__(self, cfg: ConformerConfig) -> None:
        super().__init__()
        self.subsample = Subsampling(cfg.n_mels, cfg.d_model)
        self.blocks = [Block(cfg) for _ in range(cfg.n_layers)]
        self.head = nn.Linear(cfg.d_model, cfg.n_phones)

    def __call__(self, features: Float[Tensor, "batch frames n_mels"], lengths: Int[Tensor, "batch"]) -> Float[Tensor, "batch time n_phones"]:
        x = self.subsample(features)
        mask = lengths_to_mask(((lengths - 1) // 2 - 1) // 2, x.shape[1])  # ! x.shape[1] -> features.shape[1]
        for block in self.blocks:
            x = block(x, mask)
        return self.head(x)
