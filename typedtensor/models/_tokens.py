"""What the models of text check of their input."""

from __future__ import annotations

import typedtensor as tt
from typedtensor import Tensor


def check_tokens(tokens: Tensor, mask: Tensor | None, limit: int) -> None:
    """Refuse tokens that are not (batch, time) with at most `limit` in a row, and a mask that is not theirs."""
    if not isinstance(tokens, Tensor):
        raise TypeError(f"the tokens must be a tensor, not {type(tokens).__name__}. Write tt.tensor([ids]).")
    if tokens.ndim != 2:
        raise tt.ShapeError(f"the tokens must be (batch, time), not {tokens.shape}. For one text, .unsqueeze(0) them.")
    if not 0 < tokens.shape[1] <= limit:
        raise tt.ShapeError(f"a row has {tokens.shape[1]} tokens, and the model reads from 1 to {limit}")
    if mask is None:
        return
    if not isinstance(mask, Tensor) or mask.dtype is not tt.bool_:
        raise tt.DTypeError("the mask must be a bool_ tensor that is false at padding: tt.tensor(attention_mask) == 1")
    if mask.shape != tokens.shape:
        raise tt.ShapeError(f"the mask is {mask.shape}, and the tokens are {tokens.shape}")
