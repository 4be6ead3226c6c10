"""Which parameters an optimizer trains, and with what settings."""

from collections.abc import Iterable
from typing import Any

from typedtensor._core.variables import is_parameter
from typedtensor._errors import TapeError
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import Weight
from typedtensor.optim import _settings


class Group:
    """Parameters with a multiple of the optimizer's learning rate, and a weight decay in place of its own.

    >>> body, head = nn.Linear(4, 4), nn.Linear(4, 2)
    >>> slow = optim.Group(body.parameters(), lr_scale=0.1, weight_decay=0.0)
    >>> optimizer = optim.AdamW([slow, *head.parameters()], lr=1e-3)
    """

    def __init__(
        self,
        parameters: Iterable[Tensor[Any, Any, Any, Weight]],
        lr_scale: float = 1.0,
        weight_decay: float | None = None,
    ) -> None:
        self._parameters = [_parameter("Group", x) for x in _listed("Group", parameters)]
        self._lr_scale = _settings.non_negative("lr_scale", lr_scale)
        self._weight_decay = None if weight_decay is None else _settings.non_negative("weight_decay", weight_decay)


Parameters = Iterable[Tensor[Any, Any, Any, Weight] | Group]


def grouped(op: str, parameters: Parameters) -> list[tuple[AnyTensor, Group]]:
    """Each parameter once, in order, with its group."""
    ungrouped = Group(())
    found: dict[int, tuple[AnyTensor, Group]] = {}
    for item in _listed(op, parameters):
        members, group = (item._parameters, item) if isinstance(item, Group) else ([_parameter(op, item)], ungrouped)
        for x in members:
            if found.setdefault(id(x), (x, group))[1] is not group:
                raise ValueError(f"{op}: a parameter of shape {x.shape} is given twice, with different groups")
    if not found:
        raise ValueError(f"{op}: there are no parameters to train")
    return list(found.values())


def _listed(op: str, parameters: Iterable[object]) -> list[object]:
    if isinstance(parameters, Tensor) or not isinstance(parameters, Iterable):
        raise TypeError(
            f"{op}: expected a list of parameters, such as model.parameters(), got {type(parameters).__name__}"
        )
    return list(parameters)


def _parameter(op: str, x: object) -> AnyTensor:
    if not isinstance(x, Tensor):
        hint = ". Write optim.Group(parameters, ...) for a group" if isinstance(x, dict) else ""
        raise TypeError(f"{op}: expected a parameter, got {type(x).__name__}{hint}")
    if not is_parameter(x):
        raise TapeError(f"{op}: a tensor of shape {x.shape} is not a parameter. Make one with nn.parameter(tensor).")
    return x
