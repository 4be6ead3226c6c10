"""The table of learned rows."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from typedtensor import _rules
from typedtensor._core.tensor import wants_gradient
from typedtensor._dtypes import int64
from typedtensor._kernels.expr import where
from typedtensor._kernels.records import Unary
from typedtensor._ops import _checks
from typedtensor._ops._pointwise import unary
from typedtensor._ops._typing import FloatDT, NewDev
from typedtensor._ops.creation import arange
from typedtensor._ops.gather import take_rows
from typedtensor._ops.mutable import parameter
from typedtensor._ops.random import randn
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Bs, Dim, Shape, Tp, Weight
from typedtensor.nn._arguments import settings
from typedtensor.nn._module import Module

Count = TypeVar("Count", bound=int)
Features = TypeVar("Features", bound=int)

_NO_GRADIENT_AT = Unary(value=lambda x, mask: x, derivative=lambda x, mask, y: where(mask, 0, 1))


class Embedding(Module[FloatDT, NewDev], Generic[Count, Features, FloatDT, NewDev]):
    """A table with a learned row for each index. Trace the indices to train it; one out of range is an IndexError.

    The rows start as standard normal draws. The row `padding_idx` starts at zero and gets no gradient.

    >>> nn.Embedding(100, 8)(tt.tensor([[5, 0, 99]])).shape
    (1, 3, 8)
    """

    weight: Tensor[Shape[Count, Features], FloatDT, NewDev, Weight]

    def __init__(
        self, num_embeddings: Dim[Count], embedding_dim: Dim[Features], padding_idx: int | None = None
    ) -> None:
        count = _rules.integer("Embedding", "num_embeddings", num_embeddings, 0)
        rows: AnyTensor = randn((count, _rules.integer("Embedding", "embedding_dim", embedding_dim, 0)))
        self.padding_idx: int | None = None
        if padding_idx is not None:
            if not -count <= _rules.integer("Embedding", "padding_idx", padding_idx) < count:
                raise IndexError(f"Embedding: padding_idx {padding_idx} is out of range for {count} rows")
            self.padding_idx = int(padding_idx) % count
            rows = rows.masked_fill(arange(count).unsqueeze(1) == self.padding_idx, 0)
        self.weight = parameter(rows)

    def __call__(
        self, indices: Tensor[Shape[*Bs], Any, NewDev, Tp]
    ) -> Tensor[Shape[*Bs, Features], FloatDT, NewDev, Tp]:
        rows = take_rows("Embedding", self.weight, _checks.tensor("Embedding", indices), 0, wrap=False)
        if self.padding_idx is None or not wants_gradient(rows):
            return rows
        padding = indices.astype(int64).unsqueeze(-1) == self.padding_idx
        return unary("Embedding", _NO_GRADIENT_AT, rows, padding)

    def _settings(self) -> str:
        return settings(*self.weight.shape, padding_idx=(self.padding_idx, None))
