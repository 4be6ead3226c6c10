"""A GPT with a list of blocks, tied weights, a causal mask, a key-value cache and two sampling loops."""

import math
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

import typedtensor as tt
from typedtensor import DT, Add, Bs, Dev, Dim, Div, Shape, Tensor, nn, optim

B = TypeVar("B", bound=int)
T = TypeVar("T", bound=int)
S = TypeVar("S", bound=int)
V = TypeVar("V", bound=int)
D = TypeVar("D", bound=int)
H = TypeVar("H", bound=int)

Heads: TypeAlias = Tensor[Shape[B, H, T, Div[D, H]]]
Cache: TypeAlias = tuple[Heads[B, H, T, D], Heads[B, H, T, D]]


@dataclass(frozen=True)
class Config(Generic[V, D, H]):
    vocabulary: Dim[V]
    width: Dim[D]
    heads: Dim[H]
    layers: int = 2
    context: int = 10
    dropout: float = 0.1


class SelfAttention(nn.Module[DT, Dev], Generic[D, H, DT, Dev]):
    def __init__(self, width: Dim[D], heads: Dim[H]) -> None:
        self.heads = heads
        self.head_size = width // heads
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)

    def split_heads(self, x: Tensor[Shape[B, T, D]]) -> Heads[B, H, T, D]:
        b, t, _ = x.shape
        return x.reshape(b, t, self.heads, self.head_size).transpose(1, 2)

    def __call__(self, x: Tensor[Shape[B, T, D]]) -> Tensor[Shape[B, T, D]]:
        b, t, d = x.shape
        q, k, v = (self.split_heads(part) for part in self.qkv(x).chunk(3, -1))
        scores = q @ k.transpose(-2, -1) / self.head_size**0.5
        causal = tt.ones((t, t), dtype=tt.bool_, device=x.device).tril()
        weights = scores.masked_fill(~causal, -math.inf).softmax(-1)
        merged = (weights @ v).transpose(1, 2).reshape(b, t, d)
        return self.project(merged)

    def extend(
        self, x: Tensor[Shape[B, T, D]], cache: Cache[B, H, S, D]
    ) -> tuple[Tensor[Shape[B, T, D]], Cache[B, H, Add[S, T], D]]:
        q, k, v = self.qkv(x).chunk(3, axis=-1)
        keys = tt.concat([cache[0], self.split_heads(k)], axis=2)
        values = tt.concat([cache[1], self.split_heads(v)], axis=2)
        y = nn.scaled_dot_product_attention(self.split_heads(q), keys, values, causal=True)
        return self.project(y.permute(0, 2, 1, 3).flatten(2)), (keys, values)


class FeedForward(nn.Module[DT, Dev], Generic[D, DT, Dev]):
    def __init__(self, width: Dim[D], dropout: float) -> None:
        hidden = 4 * width
        self.net = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width), nn.Dropout(dropout))

    def __call__(self, x: Tensor[Shape[*Bs, D]]) -> Tensor[Shape[*Bs, D]]:
        return self.net(x)


class Block(nn.Module[DT, Dev], Generic[D, H, DT, Dev]):
    def __init__(self, config: Config[V, D, H]) -> None:
        self.norm1 = nn.LayerNorm(config.width)
        self.attention = SelfAttention(config.width, config.heads)
        self.norm2 = nn.LayerNorm(config.width)
        self.feed_forward = FeedForward(config.width, config.dropout)

    def __call__(self, x: Tensor[Shape[B, T, D]]) -> Tensor[Shape[B, T, D]]:
        x = x + self.attention(self.norm1(x))
        x += self.feed_forward(self.norm2(x))
        return x

    def extend(
        self, x: Tensor[Shape[B, T, D]], cache: Cache[B, H, S, D]
    ) -> tuple[Tensor[Shape[B, T, D]], Cache[B, H, Add[S, T], D]]:
        attended, cache = self.attention.extend(self.norm1(x), cache)
        x = x + attended
        return x + self.feed_forward(self.norm2(x)), cache


class GPT(nn.Module[DT, Dev], Generic[V, D, H, DT, Dev]):
    def __init__(self, config: Config[V, D, H]) -> None:
        self.config = config
        self.tokens = nn.Embedding(config.vocabulary, config.width)
        self.positions = nn.Embedding(config.context, config.width)
        self.blocks = [Block(config) for _ in range(config.layers)]
        self.norm = nn.LayerNorm(config.width)
        self.head = nn.Linear(config.width, config.vocabulary, bias=False)
        self.head.weight = self.tokens.weight

    def embed(self, ids: Tensor[Shape[B, T], tt.int64], start: int = 0) -> Tensor[Shape[B, T, D]]:
        positions = tt.arange(ids.shape[1], device=ids.device) + start
        return self.tokens(ids) + self.positions(positions.on_tape_of(ids))

    def __call__(self, ids: Tensor[Shape[B, T], tt.int64]) -> Tensor[Shape[B, T, V]]:
        x = self.embed(ids)
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))

    def sample(
        self, ids: Tensor[Shape[B, T], tt.int64], count: int, temperature: float = 1.0, top_k: int | None = None
    ) -> Tensor[Shape[B, int], tt.int64]:
        context = self.config.context
        for _ in range(count):
            logits = self(ids[:, -context:])[:, -1] / temperature
            if top_k is not None:
                best, _indices = logits.topk(top_k)
                logits = logits.masked_fill(logits < best[:, -1:], -math.inf)
            ids = tt.concat([ids, logits.categorical().unsqueeze(1)], axis=1)
        return ids

    def complete(self, prompt: Tensor[Shape[B, T], tt.int64], count: int) -> Tensor[Shape[B, int], tt.int64]:
        """The likeliest continuation, with each position computed once."""
        config = self.config
        shape = (prompt.shape[0], config.heads, 0, config.width // config.heads)
        empty = tt.zeros(shape, dtype=self.head.weight.dtype, device=prompt.device)
        caches = [(empty, empty) for _ in self.blocks]
        ids = fresh = prompt
        for _ in range(count):
            x = self.embed(fresh, start=ids.shape[1] - fresh.shape[1])
            for index, block in enumerate(self.blocks):
                x, caches[index] = block.extend(x, caches[index])
            logits = self.norm(x[:, -1]) @ self.tokens.weight.T
            fresh = logits.argmax(-1, keepdims=True)
            ids = tt.concat([ids, fresh], 1)
        return ids


def next_token_loss(model: GPT[V, D, H], ids: Tensor[Shape[B, T], tt.int64]) -> Tensor[Shape[()]]:
    logits = model(ids[:, :-1])
    *_lead, vocabulary = logits.shape
    return nn.cross_entropy(logits.reshape(-1, vocabulary), ids[:, 1:].reshape(-1))


def train(steps: int) -> list[float]:
    device = tt.cuda_if_available()
    model = GPT(Config(vocabulary=29, width=24, heads=4)).to(device)
    optimizer = optim.AdamW(model.parameters(), lr=1e-2)
    text = tt.randint(0, 29, (3, 8)).to(device)
    losses = []
    for _ in range(steps):
        loss = next_token_loss(model, text.trace())
        optimizer.step(loss.backward().clip_norm(1.0, model.parameters()))
        losses.append(loss.item())

    prompt = text[:, :5]
    assert model.sample(prompt, 7, temperature=0.8).shape == (3, 12)
    assert (model.complete(prompt, 2) == model.sample(prompt, 2, top_k=1)).all()
    return losses
