"""Weights in 8 bits, for inference."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.context import refuse
from typedtensor._core.primitives.elementwise import MAP
from typedtensor._core.primitives.quantized import DEQUANTIZE, INT8_LINEAR
from typedtensor._dtypes import computed_as, uint8
from typedtensor._ops import _checks
from typedtensor._ops.gather import take_rows
from typedtensor._ops.mutable import buffer
from typedtensor._tensor import AnyTensor
from typedtensor.nn._embedding import Embedding
from typedtensor.nn._linear import Linear
from typedtensor.nn._module import Module
from typedtensor.nn._tree import is_module

_Model = TypeVar("_Model", bound=Module[Any, Any])


class _Int8Weight:
    """Each row is the mean row plus whole levels from -127 to 127, in two's complement, of its own largest difference.

    The rows of a token table share a large part, which would use up the levels: it costs GPT-2 4% of its perplexity.
    """

    weight_levels: AnyTensor
    weight_largest: AnyTensor
    weight_mean: AnyTensor

    @property
    def weight(self) -> AnyTensor:
        """As floats, which are worked out each time."""
        return self._floats(self.weight_levels, self.weight_largest)

    @weight.setter
    def weight(self, value: AnyTensor) -> None:
        raise TypeError("a quantized layer's weight cannot change. Change the model, or merge its adapters, first.")

    def _floats(self, levels: AnyTensor, largest: AnyTensor) -> AnyTensor:
        return apply("quantize", MAP, (DEQUANTIZE, largest.dtype), largest.unsqueeze(-1), levels, self.weight_mean)


class Int8Linear(_Int8Weight, Linear[Any, Any, Any, Any]):
    def _product(self, x: AnyTensor) -> AnyTensor:
        _checks.operands("Linear", x, self.weight_largest, self.bias)
        _rules.layer_input("Linear", x.shape, "...", self.in_features)
        return apply(
            "Linear", INT8_LINEAR, None, x, self.weight_levels, self.weight_largest, self.weight_mean, self.bias
        )


class Int8Embedding(_Int8Weight, Embedding[Any, Any, Any, Any]):
    def __call__(self, indices: AnyTensor) -> AnyTensor:
        tables = self.weight_levels, self.weight_largest
        return self._floats(
            *[take_rows("Embedding", x, _checks.tensor("Embedding", indices), 0, wrap=False) for x in tables]
        )


def _rounded(name: str, weight: AnyTensor) -> dict[str, AnyTensor]:
    dtype, wide = weight.dtype, computed_as(weight.dtype)
    values = weight.detach().astype(wide)
    mean = (values.sum(0) / max(len(values), 1)).astype(dtype)
    values = values - mean.astype(wide)
    largest = values.norm(1, p=float("inf")).astype(dtype)
    if not largest.isfinite().all():
        raise ValueError(f"quantize: the weight of {name or 'the layer'} holds NaN or an infinity")
    levels = (values / largest.astype(wide).masked_fill(largest == 0, 1).unsqueeze(1) * 127).round().clip(-127, 127)
    parts = {"weight_levels": (levels % 256).astype(uint8), "weight_largest": largest, "weight_mean": mean}
    return {name: buffer(x) for name, x in parts.items()}


def quantize(model: _Model) -> _Model:
    """A frozen copy whose `Linear` and `Embedding` weights have 8 bits, with one scale for each row.

    It takes a quarter of the memory, and generates text sooner. Inputs and results keep their dtype, and ties stay.
    To load a saved one, quantize a model of the same shape and pass that to `tt.load`.

    >>> layer, x = nn.Linear(64, 3), tt.ones((64,))
    >>> small = tt.quantize(layer)
    >>> list(small.state_dict()), (small(x) - layer(x)).abs().max().item() < 0.02
    (['bias', 'weight_levels', 'weight_largest', 'weight_mean'], True)
    """
    refuse("a model cannot be quantized", "Do it once, outside.")
    if not is_module(model):
        raise TypeError(f"quantize: expected a module, got {type(model).__name__}")
    adapters = {id(x) for part in model.modules() if isinstance(part, Linear) for x in part.children()}
    kinds: dict[type, type[Module[Any, Any]]] = {Linear: Int8Linear, Embedding: Int8Embedding}
    layers = [(name, x) for name, x in model.named_modules() if type(x) in kinds and id(x) not in adapters]
    if not layers:
        raise ValueError("quantize: the model has no Linear or Embedding with float weights")
    memo: dict[int, Any] = {id(x): object.__new__(kinds[type(x)]) for _, x in layers}  # Any: the copies so far
    tables: dict[int, dict[str, AnyTensor]] = {}
    for name, layer in layers:
        state = dict(layer.__getstate__())
        weight = state.pop("weight")
        tables[id(weight)] = tables.get(id(weight)) or _rounded(name, weight)
        memo[id(layer)].__setstate__(copy.deepcopy(state, memo) | tables[id(weight)])
    return copy.deepcopy(model, memo).freeze()
