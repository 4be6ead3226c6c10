"""An op from any function and its gradient."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import TypeVar, cast

from typedtensor._core.variables import detached
from typedtensor._errors import TapeError
from typedtensor._ops import _checks
from typedtensor._rules.tapes import PLAIN
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor.custom._primitive import with_own_gradient

Function = TypeVar("Function", bound=Callable[..., object])


def with_gradient(gradient: Callable[..., object]) -> Callable[[Function], Function]:
    """Decorate a function of tensors, so that the tape calls `gradient` and does not look inside it.

    The function gets its tensors detached and returns one tensor. It may compute that in any way: with ops, with NumPy,
    or with a kernel of yours through DLPack. Its annotations are its shape rule, which mypy follows at each call.

    `gradient(grad, *arguments)` gets the result's gradient and then the function's own arguments, defaults included.
    It returns a gradient for each tensor among them, in order: one tensor, or a tuple with None for any that is not a
    float. The tape keeps all the arguments until then.

    >>> @tt.custom.with_gradient(lambda grad, x: grad)
    ... def round_straight_through(x):
    ...     return x.round()
    >>> x = tt.tensor([0.4, 1.6])
    >>> y = round_straight_through(x.trace())
    >>> y.tolist(), y.sum().backward()[x].tolist()
    ([0.0, 2.0], [1.0, 1.0])
    """

    def decorate(function: Function) -> Function:
        name, signature = getattr(function, "__name__", "op"), inspect.signature(function)

        @functools.wraps(function)
        def op(*args: object, **keywords: object) -> AnyTensor:
            bound = signature.bind(*args, **keywords)
            bound.apply_defaults()
            inputs = [x for x in (*bound.args, *bound.kwargs.values()) if isinstance(x, Tensor)]
            if not inputs:
                raise TypeError(f"{name}: an op with a gradient needs a tensor among its arguments")
            plain_args = [_constant(name, x) for x in bound.args]
            plain_keywords = {key: _constant(name, x) for key, x in bound.kwargs.items()}
            result = _checks.tensor(f"the result of {name}", function(*plain_args, **plain_keywords))
            if result._state != PLAIN:
                raise TapeError(
                    f"{name}: it uses a parameter or a traced tensor that is not one of its arguments, which would "
                    "miss its gradient. Pass that as an argument, or .detach() it."
                )

            def of_tensors(grad: AnyTensor, *tensors: AnyTensor) -> object:
                given = iter(tensors)
                values = [next(given) if x is _TENSOR else x for x in others]
                return gradient(grad, *values[:count], **dict(zip(names, values[count:], strict=True)))

            # The tape holds `of_tensors`, which must hold no tensor.
            others = [_TENSOR if isinstance(x, Tensor) else x for x in (*bound.args, *bound.kwargs.values())]
            count, names = len(bound.args), list(bound.kwargs)
            return with_own_gradient(name, of_tensors, result, inputs)

        return cast(Function, op)  # the wrapper takes and returns what the function does

    return decorate


_TENSOR = object()


def _constant(name: str, argument: object) -> object:
    if isinstance(argument, list | tuple | dict):
        items = argument.values() if isinstance(argument, dict) else argument
        if any(isinstance(item, Tensor) for item in items):
            raise TypeError(f"{name}: tensors inside a {type(argument).__name__} get no gradient. Pass each by itself.")
    return detached(argument) if isinstance(argument, Tensor) else argument
