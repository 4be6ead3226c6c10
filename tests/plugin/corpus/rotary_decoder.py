"""A decoder with rotary positions, grouped keys and a cache, whose signatures do not use its config's names."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import typedtensor as tt
from typedtensor import Bool, Float, Int, Tensor, nn, optim


@dataclass
class Args:
    dim: int = 24
    n_layers: int = 2
    n_heads: int = 6
    n_kv_heads: int | None = 2
    vocab_size: int = 37
    batch: int = 3
    max_len: int = 20
    head_dim: int = field(init=False)

    def __post_init__(self) -> None:
        self.head_dim = self.dim // self.n_heads


class Cache(NamedTuple):
    keys: Float[Tensor, "batch past kv d"]
    values: Float[Tensor, "batch past kv d"]


def angles(d: int, length: int) -> tuple[Float[Tensor, "length d//2"], Float[Tensor, "length d//2"]]:
    rates = 1.0 / 10000.0 ** (tt.arange(0, d, 2).astype(tt.float32) / d)  # ! (0, d, 2) -> (d)
    table = tt.einsum("i,j->ij", tt.arange(length).astype(tt.float32), rates)  # ! ij" -> ji"
    return table.cos(), table.sin()


def rotate(x: Float[Tensor, "batch seq heads d"], cos: Float[Tensor, "seq half"], sin: Float[Tensor, "seq half"]) -> Float[Tensor, "batch seq heads d"]:
    pairs = x.reshape(*x.shape[:-1], -1, 2)
    a, b = pairs[..., 0], pairs[..., 1]
    cos, sin = cos[None, :, None, :], sin[None, :, None, :]  # ! cos[None, :, None, :] -> cos[None, None]
    return tt.stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(3)  # ! flatten(3) -> flatten(2)


def repeat_heads(x: Float[Tensor, "batch seq kv d"], times: int) -> Float[Tensor, "batch seq heads d"]:
    if times == 1:
        return x
    b, t, h, d = x.shape
    return x[:, :, :, None].broadcast_to((b, t, h, times, d)).reshape(b, t, h * times, d)


class Attention(nn.Module):
    def __init__(self, args: Args) -> None:
        self.args = args
        self.kv_heads = args.n_heads if args.n_kv_heads is None else args.n_kv_heads
        self.wq = nn.Linear(args.dim, args.n_heads * args.head_dim, bias=False)
        self.wk, self.wv = (nn.Linear(args.dim, self.kv_heads * args.head_dim, bias=False) for _ in range(2))  # ! self.kv_heads -> args.n_heads
        self.wo = nn.Linear(args.n_heads * args.head_dim, args.dim, bias=False)

    @property
    def groups(self) -> int:
        return self.args.n_heads // self.kv_heads  # ! // self.kv_heads -> // 1

    def __call__(
        self,
        x: Float[Tensor, "batch seq embed"],
        turn: tuple[Tensor, Tensor],
        mask: Bool[Tensor, "seq total"] | None = None,
        cache: Cache | None = None,
    ) -> tuple[Float[Tensor, "batch seq embed"], Cache]:
        b, t, _ = x.shape
        q = rotate(self.wq(x).reshape(b, t, -1, self.args.head_dim), *turn)
        k = rotate(self.wk(x).reshape(b, t, self.kv_heads, self.args.head_dim), *turn)
        v = self.wv(x).reshape(b, t, self.kv_heads, -1)
        if cache is not None:
            k = tt.concat([cache.keys, k], axis=1)  # ! axis=1 -> axis=2
            v = tt.concat([cache.values, v], axis=1)
        new = Cache(k, v)
        q, k, v = (each.transpose(1, 2) for each in (q, repeat_heads(k, self.groups), repeat_heads(v, self.groups)))
        scores = q @ k.transpose(2, 3) / math.sqrt(self.args.head_dim)
        if mask is not None:
            scores = scores.masked_fill(~mask, float("-inf"))
        out = (scores.softmax(-1) @ v).transpose(1, 2).reshape(b, t, -1)  # ! .transpose(1, 2) ->
        return self.wo(out), new


class Decoder(nn.Module):
    def __init__(self, args: Args) -> None:
        self.embed = nn.Embedding(args.vocab_size, args.dim)
        self.layers = [(nn.RMSNorm(args.dim), Attention(args)) for _ in range(args.n_layers)]
        self.out = nn.Linear(args.dim, args.vocab_size, bias=False)
        self.out.weight = self.embed.weight
        cos, sin = angles(args.head_dim, args.max_len)
        self.cos, self.sin = nn.buffer(cos), nn.buffer(sin)

    def __call__(self, tokens: Int[Tensor, "batch seq"], caches: list[Cache] | None = None) -> tuple[Float[Tensor, "batch seq vocab"], list[Cache]]:
        start = caches[0].keys.shape[1] if caches else 0
        length = tokens.shape[1]
        turn = self.cos[start : start + length], self.sin[start : start + length]  # ! sin[start : start + length] -> sin[:, :length]
        mask = None
        if length > 1:
            mask = tt.ones((length, start + length), dtype=tt.bool_, device=tokens.device).tril(start)  # ! , dtype=tt.bool_ ->
        h, kept = self.embed(tokens), []
        for i, (norm, attention) in enumerate(self.layers):
            change, cache = attention(norm(h), turn, mask, caches[i] if caches else None)
            h = h + change
            kept.append(cache)
        return self.out(h), kept

    def generate(self, tokens: Int[Tensor, "batch seq"], count: int) -> Int[Tensor, "batch seq+count"]:
        logits, caches = self(tokens)
        for _ in range(count):
            latest = logits[:, -1].argmax(-1, keepdims=True)  # ! , keepdims=True ->
            tokens = tt.concat([tokens, latest], 1)
            logits, caches = self(latest, caches)
        return tokens


def sample(data: Int[Tensor, "tokens"], args: Args) -> tuple[Int[Tensor, "rows 9"], Int[Tensor, "rows 9"]]:
    starts = tt.randint(0, len(data) - 10, (args.batch,)).tolist()
    x = tt.stack([data[i : i + 9] for i in starts])
    return x, tt.stack([data[i + 1 : i + 10] for i in starts])


if __name__ == "__main__":
    args = Args()
    model = Decoder(args)
    optimizer = optim.AdamW(model.parameters())
    data = tt.randint(0, args.vocab_size, (100,))
    step = 0
    while step < 2:
        x, y = sample(data, args)
        logits, _ = model(x.trace())
        optimizer.backward_step(nn.cross_entropy(logits.reshape(-1, args.vocab_size), y.flatten()))  # ! y.flatten() -> y
        step += 1
    print(model.generate(tt.zeros((1, 5), dtype=tt.int64), 3).tolist())  # ! , dtype=tt.int64 ->
