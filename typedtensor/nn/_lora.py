"""Low-rank adapters (Hu and others, 2021): a frozen weight W is used as W + scale * B @ A, and A and B are trained."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any, TypeAlias, TypeVar

from typedtensor import _rules
from typedtensor._core.context import change
from typedtensor._core.variables import is_frozen, is_mutable, is_parameter, new_variable
from typedtensor._dtypes import computed_as
from typedtensor._interrupts import uninterrupted
from typedtensor._ops.copying import like
from typedtensor._ops.creation import full
from typedtensor._ops.dropout import probability
from typedtensor._tensor import AnyTensor
from typedtensor.nn import init
from typedtensor.nn._arguments import real
from typedtensor.nn._dropout import Dropout
from typedtensor.nn._linear import Linear
from typedtensor.nn._module import Module
from typedtensor.nn._tree import attributes, is_module, named_tensors, walk

_Model = TypeVar("_Model", bound=Module[Any, Any])
_Linear: TypeAlias = Linear[Any, Any, Any, Any]


class Adapter(Module):
    """What is added to a `Linear`'s result. The layer shows these attributes as its own."""

    def __init__(self, layer: _Linear, rank: int, scale: float, dropout: float) -> None:
        (outputs, inputs), dtype, device = layer.weight.shape, layer.weight.dtype, layer.weight.device
        self.lora_dropout = Dropout(dropout)
        self.lora_dropout._pinned_mode = layer._pinned_mode
        self.lora_A: _Linear = Linear(inputs, rank, bias=False).astype(dtype).to(device)
        self.lora_B: _Linear = Linear(rank, outputs, bias=False).astype(dtype).to(device)
        init.zeros_(self.lora_B.weight)  # so that training starts from the model as it is
        # A buffer, since adapters that were loaded with another scale would be wrong in silence.
        factor: AnyTensor = full((), scale, dtype=computed_as(dtype), device=device)
        self.lora_scale = new_variable("add_lora", factor, trainable=False, keeps="precision")

    def __call__(self, x: AnyTensor) -> AnyTensor:
        narrow = self.lora_A(self.lora_dropout(x))
        return self.lora_B(narrow * self.lora_scale.astype(narrow.dtype))

    def merged_with(self, weight: AnyTensor) -> AnyTensor:
        parts = weight, self.lora_scale, self.lora_B.weight, self.lora_A.weight
        w, scale, b, a = (x.detach().astype(computed_as(weight.dtype)) for x in parts)
        return (w + scale * b @ a).astype(weight.dtype)


def add_lora(
    model: _Model,
    targets: str | Iterable[str] | None = None,
    *,
    rank: int = 8,
    alpha: float | None = None,
    dropout: float = 0.0,
) -> _Model:
    """Freeze a model and give its `Linear` layers adapters that train, in place. Its results are as they were.

    A target is the end of a layer's dotted name, and may have `*` in it. The default is every `Linear` whose weight is
    not tied. An adapter's result is multiplied by alpha / rank, which is 1 by default.

    >>> model = nn.add_lora(nn.Sequential({"body": nn.Linear(4, 4), "head": nn.Linear(4, 2)}), "body", rank=1)
    >>> [name for name, x in model.named_parameters() if not x.is_frozen]
    ['body.lora_A.weight', 'body.lora_B.weight']
    """
    rank = _rules.integer("add_lora", "rank", rank, 1)
    scale = 1.0 if alpha is None else real("add_lora", "alpha", alpha, 0) / rank
    dropout = probability("add_lora", dropout)
    layers = _chosen(model, targets)
    adapters = [Adapter(layer, rank, scale, dropout) for layer in layers]
    earlier = [part for _, adapter in _adapted(model) for part in adapter.children() if not part._is_frozen]
    with uninterrupted():
        model.freeze()
        for part in earlier:
            part.unfreeze()
        for layer, adapter in zip(layers, adapters, strict=True):
            change(layer, "_adapter", adapter)
    return model


def _chosen(model: Module[Any, Any], targets: str | Iterable[str] | None) -> list[_Linear]:
    inner = {id(part) for _, adapter in _adapted(model, "add_lora") for part in adapter.children()}
    layers = {name: x for name, x in walk(model) if isinstance(x, Linear) and id(x) not in inner}
    if targets is None:
        users = [_stored_weight(module) for module in model.modules()]
        names = [name for name, x in layers.items() if sum(weight is _stored_weight(x) for weight in users) == 1]
    else:
        patterns = list(targets) if isinstance(targets, Iterable) and not isinstance(targets, str) else [targets]
        names = []
        for pattern in patterns:
            if not isinstance(pattern, str):
                raise TypeError(f"add_lora: a target is a layer's name, not {type(pattern).__name__}. Write rank=...")
            if not (found := [name for name in layers if fnmatchcase(f".{name}", f"*.{pattern}")]):
                ends = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in layers)) or "none"
                raise ValueError(f"add_lora: no Linear's name ends in {pattern!r}. The model has: {ends}")
            names += found
    if not names:
        raise ValueError("add_lora: there is no Linear to adapt")
    for name in names:
        if "lora_A" in layers[name]._children():
            raise ValueError(f"add_lora: {name or 'the layer'} has an adapter already. Call merge_lora first.")
    return list({id(x): x for name, x in layers.items() if name in names}.values())


def _stored_weight(module: Module[Any, Any]) -> object:
    own = attributes(module)
    return own.get("weight_levels", own.get("weight"))  # the first is that of a quantized layer


def _adapted(model: Module[Any, Any], op: str = "") -> list[tuple[_Linear, Adapter]]:
    if not is_module(model):
        raise TypeError(f"{op}: expected a module, got {type(model).__name__}")
    return [(x, x._adapter) for x in model.modules() if isinstance(x, Linear) and isinstance(x._adapter, Adapter)]


def _expect_adapters(op: str, model: Module[Any, Any]) -> list[tuple[_Linear, Adapter]]:
    if not (found := _adapted(model, op)):
        raise ValueError(f"{op}: the model has no adapters. Call add_lora first.")
    return found


def lora_state(model: Module[Any, Any]) -> dict[str, AnyTensor]:
    """The adapters' tensors by name, and those of whatever else is not frozen, for `tt.save` and `tt.load`.

    They are the model's own, and not a snapshot.

    >>> list(nn.lora_state(nn.add_lora(nn.Linear(4, 4))))
    ['lora_A.weight', 'lora_B.weight', 'lora_scale']
    """
    parts: list[Module[Any, Any]] = [adapter for _, adapter in _expect_adapters("lora_state", model)]
    changing = {id(x) for part in parts for _, x in named_tensors(part)}
    changing |= {id(x) for module in model.modules() if not module._is_frozen for x in module.buffers()}
    return {
        name: x
        for name, x in named_tensors(model)
        if is_mutable(x) and (id(x) in changing or (is_parameter(x) and not is_frozen(x)))
    }


def merge_lora(model: _Model) -> _Model:
    """Add the adapters into the weights and remove them, in place. The model stays frozen until `unfreeze()`.

    Each such layer gets a new weight, so one that was tied no longer is.

    >>> nn.merge_lora(nn.add_lora(nn.Linear(4, 2)))
    Linear(4, 2)  # 10 parameters, frozen
    """
    for layer, adapter in _expect_adapters("merge_lora", model):  # one at a time, to need no second model's memory
        weight = like(layer.weight, adapter.merged_with(layer.weight))
        with uninterrupted():
            change(layer, "weight", weight)
            change(layer, "_adapter", None)
    return model
