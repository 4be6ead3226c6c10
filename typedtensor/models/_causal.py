"""Attention to earlier tokens, with or without a key-value cache."""

from __future__ import annotations

import typedtensor as tt
from typedtensor import Bool, Float, Int, Tensor, _rules, nn
from typedtensor.models._tokens import check_tokens


class Cache:
    """The keys and values of up to `capacity` tokens in each row, padding included. A model adds to it as it reads.

    Its tensors never change their shapes, so one compiled step serves every token. More tokens are an `IndexError`.

    >>> model = models.GPT2(models.GPT2Config(vocab_size=9, n_embd=12, n_layer=1))
    >>> cache = models.Cache(8)
    >>> _ = model(tt.tensor([[1, 2]]), cache=cache)
    >>> (model(tt.tensor([[3]]), cache=cache) - model(tt.tensor([[1, 2, 3]]))[:, 2:]).abs().max().item() < 1e-4
    True
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = _rules.integer("Cache", "capacity", capacity, 1)
        # Each is made on first use, so no model has to describe them.
        self._filled: Tensor | None = None
        self._real: Tensor | None = None
        self._stored: list[Tensor] = []

    def clear(self) -> None:
        """Forget the tokens and keep the memory, and so the compiled steps that use it."""
        for x in (self._filled, self._real, *self._stored):
            if x is not None:
                x.assign(tt.zeros_like(x))

    def _add(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The new tokens' slots (time,), and which slots (batch, capacity) hold a token that is not padding."""
        batch, time = mask.shape
        if self._filled is None or self._real is None:
            self._filled = nn.buffer(tt.tensor(0, device=mask.device))
            self._real = nn.buffer(tt.zeros((batch, self.capacity), dtype=tt.bool_, device=mask.device))
        if batch != len(self._real):
            raise tt.ShapeError(f"the cache has {len(self._real)} rows, and the tokens have {batch}")
        slots = self._filled + tt.arange(time, device=mask.device)
        self._real.assign(self._real.at[:, slots].set(mask))
        self._filled.assign(self._filled + time)
        return slots, self._real

    def _write(self, place: int, slots: Tensor, new: Tensor) -> Tensor:
        if place == len(self._stored):
            batch, heads, _, size = new.shape
            shape = (batch, heads, self.capacity, size)
            self._stored.append(nn.buffer(tt.zeros(shape, dtype=new.dtype, device=new.device)))
        stored = self._stored[place]
        stored.assign(stored.at[:, :, slots].set(new))
        return stored


class Causal:
    """One pass of a decoder over some tokens: their `positions`, and what each may attend to.

    Padding takes up no position, so it may stand on either side. A model with `limit` positions makes one for each
    call, and each of its layers calls `attend` once.
    """

    positions: Int[Tensor, "#batch time"]

    def __init__(
        self,
        tokens: Int[Tensor, "batch time"],
        mask: Bool[Tensor, "batch time"] | None,
        cache: Cache | None,
        limit: int,
    ) -> None:
        check_tokens(tokens, mask, limit)
        self._cache, self._written = cache, 0
        self._slots: Tensor = tt.arange(tokens.shape[1], device=tokens.device)
        self._visible: Tensor | None = None
        if cache is not None:
            if tokens.tape is tt.Traced:
                raise tt.TapeError("no gradient passes through a cache. Leave it out, or do not trace the tokens.")
            self._slots, mask = cache._add(tt.ones_like(tokens, dtype=tt.bool_) if mask is None else mask)
        if mask is None:
            self.positions = self._slots.unsqueeze(0)
            return
        self.positions = (mask.cumsum(1) - 1).clip(0)
        self._visible = mask.rearrange("b s -> b 1 1 s")
        if cache is not None:
            self.positions = self.positions.take(self._slots, 1)
            self._visible &= tt.arange(cache.capacity, device=tokens.device) <= self._slots.unsqueeze(1)

    def attend(
        self,
        q: Float[Tensor, "batch heads time size"],
        k: Float[Tensor, "batch groups time size"],
        v: Float[Tensor, "batch groups time size"],
        *,
        dropout_p: float = 0.0,
        scale: float | None = None,
    ) -> Float[Tensor, "batch heads time size"]:
        """Attention to these keys and values and to the cached ones, of which several heads may share a group."""
        keys: Tensor = k
        values: Tensor = v
        if self._cache is not None:
            keys = self._cache._write(self._written, self._slots, k)
            values = self._cache._write(self._written + 1, self._slots, v)
            self._written += 2
        return nn.scaled_dot_product_attention(
            q, keys, values, self._visible, self._cache is None, dropout_p=dropout_p, scale=scale, enable_gqa=True
        )
