"""A moving average of a model's weights."""

from __future__ import annotations

import copy
from typing import Any, Generic, TypeVar

from typedtensor._core.tensor import buffer_of
from typedtensor._core.variables import new_variable, writable, write
from typedtensor._dtypes import DTYPES, DType, computed_as
from typedtensor._errors import ShapeError
from typedtensor._interrupts import uninterrupted
from typedtensor._kernels.expr import Expr, Formula
from typedtensor._ops import _checks
from typedtensor._tensor import AnyTensor
from typedtensor.nn import Module
from typedtensor.optim import _settings
from typedtensor.optim._update import master_or_stored

M = TypeVar("M", bound=Module[Any, Any])

_TOWARDS = Formula(lambda average, new, share: average + share * (new - average))


def _towards_with_master(dtype: type[DType]) -> Formula:
    def both(stored: Expr, master: Expr, new: Expr, share: Expr) -> tuple[Expr, Expr]:
        average = master_or_stored(master, stored, dtype)
        return (average + share * (new - average),) * 2

    return Formula(both)


_WITH_MASTER = {dtype: _towards_with_master(dtype) for dtype in DTYPES if dtype.kind == "float"}


class MovingAverage(Module[Any, Any], Generic[M]):
    """`model` is a frozen copy whose parameters follow the trained ones: average = decay * average + (1 - decay) * new.

    Buffers are copied. Halves are averaged in float32, where a small share does not round to nothing. It is a module,
    so `tt.save` takes it.

    >>> layer = nn.Linear(1, 1, bias=False)
    >>> layer.weight.assign(tt.zeros((1, 1)))
    >>> average = optim.MovingAverage(layer, decay=0.75)
    >>> layer.weight.assign(tt.ones((1, 1)))
    >>> average.update(layer)
    >>> average.model.weight.item()
    0.25
    """

    def __init__(self, model: M, decay: float = 0.999) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"MovingAverage: expected a module, got {type(model).__name__}")
        self.decay = _settings.fraction("MovingAverage: decay", decay)
        self.model = copy.deepcopy(model).freeze()
        self.masters: dict[str, AnyTensor] = {
            name: new_variable("buffer", x.detach().astype(computed_as(x.dtype)), trainable=False, keeps="precision")
            for name, x in self.model.named_parameters()
            if computed_as(x.dtype) is not x.dtype
        }

    def update(self, model: Module[Any, Any]) -> None:
        """Move towards the model's weights as they are now. Call it after each step."""
        share = 1 - _settings.fraction("MovingAverage: decay", self.decay)
        parameters = _paired(self.model.named_parameters(), model.named_parameters())
        buffers = _paired(self.model.named_buffers(), model.named_buffers())
        if any(computed_as(x.dtype) is not x.dtype and name not in self.masters for name, x, _ in parameters):
            raise ValueError("MovingAverage: it was converted to halves. Make it anew, from the converted model.")
        with uninterrupted():
            for name, kept, new in parameters:
                own = [writable(x) for x in (kept, self.masters.get(name)) if x is not None]
                formula = _WITH_MASTER[kept.dtype] if name in self.masters else _TOWARDS
                write(kept.device, formula, (*own, buffer_of("update", new._data), share), own)
            for _, kept, new in buffers:
                kept.assign(new)


def _paired(
    kept: list[tuple[str, AnyTensor]], new: list[tuple[str, AnyTensor]]
) -> list[tuple[str, AnyTensor, AnyTensor]]:
    ours, theirs = ({(name, x.shape) for name, x in each} for each in (kept, new))
    if ours != theirs:
        raise ShapeError(f"MovingAverage: this model differs from its own in {min(ours ^ theirs)[0]}")
    given = dict(new)
    for name, x in kept:
        _checks.alike("MovingAverage", x, given[name])
    return [(name, x, given[name]) for name, x in kept]
