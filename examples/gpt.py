"""A GPT with a key-value cache, generic in its vocabulary and width. char_gpt.py trains one, and gpt2.py loads one."""

from collections.abc import Iterator, Sequence
from typing import Generic, Literal, TypeVar

import typedtensor as tt
from typedtensor import DT, Add, Dev, Dim, Div, Mul, Shape, Tensor, nn

B = TypeVar("B", bound=int)  # sequences
T = TypeVar("T", bound=int)  # new tokens in each
S = TypeVar("S", bound=int)  # tokens before them
V = TypeVar("V", bound=int)  # the vocabulary
D = TypeVar("D", bound=int)  # the width
H = TypeVar("H", bound=int)  # heads
K = TypeVar("K", bound=int)  # tokens to draw from
Two = Literal[2]


def split_heads(x: Tensor[Shape[B, T, D]], heads: Dim[H]) -> Tensor[Shape[B, H, T, Div[D, H]]]:
    batch, length, width = x.shape
    return x.reshape(batch, length, heads, width // heads).transpose(1, 2)


class Block(nn.Module[DT, Dev], Generic[D, H, DT, Dev]):
    def __init__(self, width: Dim[D], heads: Dim[H]) -> None:
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 4 * width)
        self.shrink = nn.Linear(4 * width, width)

    def __call__(
        self, x: Tensor[Shape[B, T, D]], past: Tensor[Shape[B, S, Mul[Two, D]]]
    ) -> tuple[Tensor[Shape[B, T, D]], Tensor[Shape[B, Add[S, T], Mul[Two, D]]]]:
        """`past` holds the key and the value of each earlier token, and comes back with those of x added."""
        batch, length, width = x.shape
        queries, new = self.qkv(self.attention_norm(x)).split((width, 2 * width), -1)
        seen = tt.concat([past, new], 1)
        keys, values = seen.chunk(2, -1)
        attended = nn.scaled_dot_product_attention(
            split_heads(queries, self.heads),
            split_heads(keys, self.heads),
            split_heads(values, self.heads),
            causal=True,
        )
        x = x + self.mix(attended.transpose(1, 2).reshape(batch, length, width))
        return x + self.shrink(self.expand(self.mlp_norm(x)).gelu("tanh")), seen


class Gpt(nn.Module[DT, Dev], Generic[V, D, H, DT, Dev]):
    def __init__(self, vocabulary: Dim[V], width: Dim[D], heads: Dim[H], layers: int, context: int) -> None:
        self.width, self.context = width, context
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = [Block(width, heads) for _ in range(layers)]
        self.norm = nn.LayerNorm(width)

    def __call__(self, tokens: Tensor[Shape[B, T], tt.int64]) -> Tensor[Shape[B, T, V]]:
        """At each position, the logits of the token that comes next."""
        features, _ = self.read(tokens, self.empty_cache(tokens.shape[0]))
        return features @ self.tokens.weight.T

    def empty_cache(self, batch: Dim[B]) -> list[Tensor[Shape[B, Literal[0], Mul[Two, D]]]]:
        like = self.tokens.weight
        return [tt.zeros((batch, 0, 2 * self.width), dtype=like.dtype, device=like.device) for _ in self.blocks]

    def read(
        self, tokens: Tensor[Shape[B, T], tt.int64], cache: Sequence[Tensor[Shape[B, S, Mul[Two, D]]]]
    ) -> tuple[Tensor[Shape[B, T, D]], list[Tensor[Shape[B, Add[S, T], Mul[Two, D]]]]]:
        """The features of the tokens that follow those in the cache, and the cache with them added."""
        places = tt.arange(tokens.shape[1], device=tokens.device) + cache[0].shape[1]
        x = self.tokens(tokens) + self.positions(places.on_tape_of(tokens))
        longer = []
        for block, past in zip(self.blocks, cache, strict=True):
            x, seen = block(x, past)
            longer.append(seen)
        return self.norm(x), longer

    def generate(self, prompt: list[int], temperature: float, top_k: int) -> Iterator[int]:
        """Tokens without end, each drawn from the `top_k` likeliest. At temperature 0 it is always the likeliest."""
        table, text = self.tokens.weight, list(prompt)
        unread = text[-self.context :]
        while True:
            cache = self.empty_cache(1)
            while cache[0].shape[1] + len(unread) <= self.context:
                tokens = tt.tensor([unread], device=table.device).expect_shape(1, len(unread))
                features, cache = self.read(tokens, cache)
                text.append(draw(features[0, -1] @ table.T, temperature, min(top_k, len(table))))
                unread = text[-1:]
                yield text[-1]
            unread = text[-max(self.context // 2, 1) :]  # out of positions, so start again from the latest half


def draw(logits: Tensor[Shape[V]], temperature: float, top_k: Dim[K]) -> int:
    if temperature == 0:
        return int(logits.argmax())
    best, tokens = logits.topk(top_k)
    return int(tokens.select((best / temperature).categorical()))
