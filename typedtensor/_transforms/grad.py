"""Gradients that stay on the tape, and the Jacobians that are made of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, overload

from typedtensor import _rules
from typedtensor._core.apply import apply
from typedtensor._core.backward import gradients
from typedtensor._core.primitive import Primitive, like_input
from typedtensor._core.primitives.layout import RESHAPE
from typedtensor._core.tape import Before, Ghost
from typedtensor._core.tensor import alias, in_state, is_tensor, wants_gradient
from typedtensor._errors import TapeError
from typedtensor._gradients import check_loss
from typedtensor._ops import _checks
from typedtensor._ops._typing import DT, Dev, S
from typedtensor._ops.creation import eye, ones_like, zeros_like
from typedtensor._rules.tapes import TRACED, WEIGHT
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._transforms.trees import map_tensors, tensors_in
from typedtensor._transforms.vmap import vmap
from typedtensor._types import Traced, Weight

Key = TypeVar("Key")

# Its first input, which depends on the second by a derivative of 0. So the third derivative of a square is 0, while a
# tensor that the loss does not depend on at all is still an error.
_DEPEND: Primitive = Primitive(
    "depend",
    infer=like_input,
    kernel=lambda backend, settings, x, other: x,
    vjp=lambda run, settings, grad, saved, wanted: [grad, None],
    jvp=lambda run, settings, inputs, tangents, y: tangents[0],
    batch=lambda run, settings, x, other: run(_DEPEND, None, x, other),
    cacheable=False,
)


def _pulled_back(y: AnyTensor, seed: AnyTensor, inputs: Sequence[AnyTensor]) -> list[AnyTensor | None]:
    """The gradient of (y * seed).sum() by each input, or None if y does not depend on it."""
    ghosts = {x._ghost for x in inputs if x._ghost is not None}
    if y._ghost is None or not ghosts:
        return [None] * len(inputs)
    ends = Before(min(ghost.order for ghost in ghosts))
    found = gradients({y._ghost: in_state(seed, TRACED)}, ghosts, retain=True, state=TRACED, ends=ends)
    return [in_state(found[x._ghost], TRACED) if x._ghost in found else None for x in inputs]


@overload
def grad(
    loss: Tensor[tuple[()], Any, Any, Traced] | Tensor[tuple[()], Any, Any, Weight], x: Tensor[S, DT, Dev, Any]
) -> Tensor[S, DT, Dev, Traced]: ...
@overload
def grad(
    loss: Tensor[tuple[()], Any, Any, Traced] | Tensor[tuple[()], Any, Any, Weight],
    x: Sequence[Tensor[Any, DT, Dev, Any]],
) -> list[Tensor[Any, DT, Dev, Traced]]: ...
@overload
def grad(
    loss: Tensor[tuple[()], Any, Any, Traced] | Tensor[tuple[()], Any, Any, Weight],
    x: Mapping[Key, Tensor[Any, DT, Dev, Any]],
) -> dict[Key, Tensor[Any, DT, Dev, Traced]]: ...
def grad(loss: AnyTensor, x: AnyTensor | Sequence[AnyTensor] | Mapping[Key, AnyTensor]) -> object:
    """The gradient of a scalar by a tensor, or by each in a list or a dict. It is traced, so it has gradients too.

    x is a parameter, a tensor that `trace()` was called on, or any traced one. Unlike `backward()`, this frees nothing.

    >>> x = tt.tensor(2.0)
    >>> slope = tt.grad(x.trace() ** 3, x)
    >>> slope.item(), tt.grad(slope, x).item()
    (12.0, 12.0)
    """
    check_loss("grad", loss)
    if isinstance(x, Mapping):
        return dict(zip(x, grad(loss, list(x.values())), strict=True))
    if not isinstance(x, Sequence) and not is_tensor(x):
        raise TypeError(f"grad: expected a tensor, or a list or a dict of them, got {type(x).__name__}")
    inputs = [_checks.tensor("grad", each) for each in ([x] if is_tensor(x) else x)]
    grads = []
    for place, found in enumerate(_pulled_back(loss, ones_like(loss), inputs)):
        if found is None:
            which = "" if is_tensor(x) else f" at place {place}"
            raise TapeError(_rules.no_gradient(f"the tensor of shape {_rules.show(inputs[place].shape)}{which}"))
        grads.append(apply("grad", _DEPEND, None, found, loss))
    return grads[0] if is_tensor(x) else grads


def _with_own_ghost(x: AnyTensor) -> AnyTensor:
    """So that a gradient by it takes in no use of x that goes around it."""
    _checks.operands("jacobian", x)
    if wants_gradient(x):
        return apply("jacobian", RESHAPE, x.shape, in_state(x, TRACED))
    return alias(x, TRACED, Ghost((x.shape, x.dtype), x._device))


# Any, here and below: the result has the axes of an output and then of an input, which only the plugin can say.
def jacobian(function: Callable[..., object]) -> Callable[..., Any]:
    """A function that gives the derivative of each element of `function`'s result by each of its first argument.

    Its shape is the result's followed by the argument's. Either may be a tuple, a list, a dict or a dataclass of
    tensors. The argument is passed in traced, and the Jacobian is traced too. It takes one batched backward pass.

    >>> tt.jacobian(lambda x: x * x[0])(tt.tensor([2.0, 3.0])).tolist()
    [[4.0, 0.0], [3.0, 2.0]]
    """
    if not callable(function):
        raise TypeError(f"jacobian: expected a function or a module, got {type(function).__name__}")

    @functools.wraps(function, updated=())
    def differentiated(x: object, /, *args: object, **keywords: object) -> object:
        own = map_tensors(_with_own_ghost, x)
        inputs = list(tensors_in(own))
        if not inputs:
            raise TypeError(f"jacobian: the first argument must be a tensor or hold some, not {type(x).__name__}")

        def by_each_input(y: AnyTensor) -> object:
            _checks.operands("jacobian", y)
            if y._state < WEIGHT:
                raise TapeError("jacobian: the result is not traced. The function must not detach all of it.")

            def row(seed: AnyTensor) -> list[AnyTensor]:
                found = zip(inputs, _pulled_back(y, seed, inputs), strict=True)
                return [in_state(zeros_like(x), TRACED) if grad is None else grad for x, grad in found]

            rows = iter(vmap(row)(eye(y.size, dtype=y.dtype, device=y._device).reshape(y.size, *y.shape)))
            return map_tensors(lambda x: next(rows).reshape((*y.shape, *x.shape)), own)

        return map_tensors(by_each_input, function(own, *args, **keywords))

    return differentiated


def hessian(function: Callable[..., object]) -> Callable[..., Any]:
    """The `jacobian` of the `jacobian`: all second derivatives by the first argument.

    >>> tt.hessian(lambda x: x[0] * x[1] ** 2)(tt.tensor([2.0, 3.0])).tolist()
    [[0.0, 6.0], [6.0, 4.0]]
    """
    return jacobian(jacobian(function))
