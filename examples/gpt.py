"""A GPT with a key-value cache. char_gpt.py trains one."""

from collections.abc import Iterator, Sequence

import typedtensor as tt
from typedtensor import Float, Int, Tensor, nn


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 4 * width)
        self.shrink = nn.Linear(4 * width, width)

    def __call__(
        self, x: Float[Tensor, "batch time width"], past: Float[Tensor, "batch before 2*width"]
    ) -> tuple[Float[Tensor, "batch time width"], Float[Tensor, "batch before+time 2*width"]]:
        """`past` holds the key and the value of each earlier token, and comes back with those of x added."""
        width = x.shape[-1]
        queries, new = self.qkv(self.attention_norm(x)).split((width, 2 * width), -1)
        seen = tt.concat([past, new], 1)
        q, k, v = (each.rearrange("b t (h d) -> b h t d", h=self.heads) for each in (queries, *seen.chunk(2, -1)))
        attended = nn.scaled_dot_product_attention(q, k, v, causal=True)
        x = x + self.mix(attended.rearrange("b h t d -> b t (h d)"))
        return x + self.shrink(self.expand(self.mlp_norm(x)).gelu("tanh")), seen


class Gpt(nn.Module):
    def __init__(self, vocabulary: int, width: int, heads: int, layers: int, context: int) -> None:
        self.width, self.context = width, context
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = [Block(width, heads) for _ in range(layers)]
        self.norm = nn.LayerNorm(width)

    def __call__(self, tokens: Int[Tensor, "batch time"]) -> Float[Tensor, "batch time vocabulary"]:
        """At each position, the logits of the token that comes next."""
        features, _ = self.read(tokens, self.empty_cache(tokens.shape[0]))
        return features @ self.tokens.weight.T

    def empty_cache(self, batch: int) -> list[Float[Tensor, "batch 0 2*width"]]:
        like = self.tokens.weight
        return [tt.zeros((batch, 0, 2 * self.width), dtype=like.dtype, device=like.device) for _ in self.blocks]

    def read(
        self, tokens: Int[Tensor, "batch time"], cache: Sequence[Float[Tensor, "batch before 2*width"]]
    ) -> tuple[Float[Tensor, "batch time width"], list[Float[Tensor, "batch before+time 2*width"]]]:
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
                features, cache = self.read(tt.tensor([unread], device=table.device), cache)
                text.append(draw(features[0, -1] @ table.T, temperature, min(top_k, len(table))))
                unread = text[-1:]
                yield text[-1]
            unread = text[-max(self.context // 2, 1) :]  # out of positions, so start again from the latest half


def draw(logits: Float[Tensor, "vocabulary"], temperature: float, top_k: int) -> int:
    if temperature == 0:
        return int(logits.argmax())
    best, tokens = logits.topk(top_k)
    return int(tokens.select((best / temperature).categorical()))
