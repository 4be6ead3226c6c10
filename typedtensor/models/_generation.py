"""Writes text, one token at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from math import inf
from numbers import Integral
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np

import typedtensor as tt
from typedtensor import Float, Int, Tensor, _rules
from typedtensor.models._causal import Cache
from typedtensor.nn._arguments import real

Prompts = Sequence[Sequence[int]] | Tensor
_ROUNDING = 128  # of a cache's capacity, so that prompts of like lengths share a compiled step


class LanguageModel(Protocol):
    """What `generate` needs of a module."""

    @property
    def context(self) -> int:
        """The most tokens that it can read."""

    @property
    def stop_tokens(self) -> int | Sequence[int] | None:
        """What ends a text."""

    @property
    def next_logits(self) -> Callable[..., Tensor]:
        """A method from (tokens, mask, cache, *given) to the logits (batch, vocabulary) after the last token."""

    def parameters(self) -> Sequence[Tensor]: ...


class _Decoder:
    def __init__(self, batch: int, capacity: int) -> None:
        self.size, self.cache = (batch, capacity), Cache(capacity)

    @tt.compile
    def step(self, model: LanguageModel, tokens: Tensor, given: tuple[object, ...]) -> Tensor:
        return model.next_logits(tokens, None, self.cache, *given)


# Each model's latest. A call takes it out for as long as it runs, so two at once never share a cache.
_idle: WeakKeyDictionary[LanguageModel, _Decoder] = WeakKeyDictionary()


def generate(
    model: LanguageModel,
    prompts: Prompts,
    max_new_tokens: int,
    *,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    stop: int | Collection[int] | None = None,
    given: Sequence[object] = (),
) -> list[list[int]]:
    """The tokens that follow each prompt, up to a `stop` token and without it. Prompts may differ in length.

    It takes the likeliest token, unless an option asks for a draw. Logits are divided by `temperature`, and then cut to
    the `top_k` likeliest, and then to the fewest whose probabilities add up to `top_p`. `stop` is the model's own end
    of text by default. `given` holds further arguments for the model, such as an encoder's output.

    >>> model = models.GPT2(models.GPT2Config(vocab_size=9, n_embd=12, n_layer=1))
    >>> [len(row) for row in models.generate(model, [[1, 2, 3], [4]], 5, top_k=3)]
    [5, 5]
    """
    steps = stream(
        model, prompts, max_new_tokens, temperature=temperature, top_k=top_k, top_p=top_p, stop=stop, given=given
    )
    written = list(steps)
    return [[token for step in written if (token := step[row]) is not None] for row in range(len(prompts))]


def stream(
    model: LanguageModel,
    prompts: Prompts,
    max_new_tokens: int,
    *,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    stop: int | Collection[int] | None = None,
    given: Sequence[object] = (),
) -> Iterator[list[int | None]]:
    """`generate`, step by step: each item has the next token of every row, or None for a row that has stopped."""
    if not hasattr(model, "next_logits"):
        raise TypeError(f"generate: a {type(model).__name__} is no language model, which has next_logits")
    if isinstance(prompts, str) or not isinstance(prompts, Collection | Tensor):
        raise TypeError(f"generate: the prompts must be a list of lists of token ids, not {type(prompts).__name__}")
    rows = [_ids("each of the prompts", row) for row in prompts]
    if not all(rows):
        raise ValueError("generate: a prompt is empty. Start it with the model's first token, or its end of text.")
    count, longest = _rules.integer("generate", "max_new_tokens", max_new_tokens, 0), max(map(len, rows), default=0)
    if longest + count - 1 > model.context:  # the last token is never read
        raise tt.ShapeError(
            f"generate: a prompt of {longest} tokens and {count} new ones do not fit the model's {model.context}"
        )
    if top_k is not None:
        _rules.integer("generate", "top_k", top_k, 1)
    if top_p is not None:
        real("generate", "top_p", top_p, 0, 1)
    if temperature is None:
        temperature = 0 if top_k is None and top_p is None else 1
    heat = real("generate", "temperature", temperature, 0)
    stop = model.stop_tokens if stop is None else stop
    stops = set(_ids("stop", [] if stop is None else [stop] if isinstance(stop, Integral) else stop))
    if not rows or not count:
        return iter(())
    return _steps(model, rows, count, stops, tuple(given), lambda logits: draw(logits, heat, top_k, top_p))


def _ids(what: str, given: Any) -> list[int]:  # Any: it is checked here
    ids = given.tolist() if isinstance(given, (Tensor, np.ndarray)) else given
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        raise TypeError(
            f"generate: {what} must be a list of token ids, such as tokenizer.encode(text).ids, not {ids!r}"
        )
    return [_rules.integer("generate", "a token", token, 0) for token in ids]


def _steps(
    model: LanguageModel,
    rows: list[list[int]],
    count: int,
    stops: set[int],
    given: tuple[object, ...],
    choose: Callable[[Tensor], Tensor],
) -> Iterator[list[int | None]]:
    # With the padding on the left, every row's next token goes into the same slot.
    device, longest = model.parameters()[0].device, max(map(len, rows))
    tokens = tt.tensor([[0] * (longest - len(row)) + row for row in rows], device=device)
    mask = tt.tensor([[False] * (longest - len(row)) + [True] * len(row) for row in rows], device=device)
    size = len(rows), -((longest + count - 1) // -_ROUNDING) * _ROUNDING
    decoder = _idle.pop(model, None)
    if decoder is None or decoder.size != size:
        decoder = _Decoder(*size)
    try:
        decoder.cache.clear()
        logits = model.next_logits(tokens, mask, decoder.cache, *given)  # not compiled, since lengths vary
        is_writing = [True] * len(rows)
        for left in reversed(range(count)):
            chosen = choose(logits)
            ids: list[int] = chosen.tolist()
            is_writing = [was and token not in stops for was, token in zip(is_writing, ids, strict=True)]
            if not any(is_writing):
                return
            yield [token if writes else None for writes, token in zip(is_writing, ids, strict=True)]
            if left:
                logits = decoder.step(model, chosen.unsqueeze(1), given)
    finally:
        _idle[model] = decoder


def draw(
    logits: Float[Tensor, "batch vocabulary"], temperature: float, top_k: int | None, top_p: float | None
) -> Int[Tensor, "batch"]:
    scores = logits.astype(tt.float32)
    highest = scores.max(1, keepdims=True)
    if not highest.isfinite().all():
        raise FloatingPointError(f"generate: the model gave logits in {logits.dtype} that are NaN or infinite")
    if temperature == 0:
        return scores.argmax(1)
    scores = (scores - highest) / max(temperature, 1e-30)  # a smaller one would be 0 in float32
    if top_k is None and top_p in (None, 1):
        return scores.categorical()
    best, ids = scores.topk(min(top_k or scores.shape[1], scores.shape[1]))
    if top_p is not None and top_p < 1:
        probabilities = best.softmax(1)
        before = probabilities.cumsum(1) - probabilities
        best = best.masked_fill((before >= top_p) & (before > 0), -inf)
    return ids.select(best.categorical())
