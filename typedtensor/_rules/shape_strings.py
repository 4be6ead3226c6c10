"""Reads the shape in `Float[Tensor, "batch time 2*width"]`, for `tt.checked` and for the plugin."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from typedtensor._errors import ShapeError
from typedtensor._rules import dims
from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import ANY_DIMS, Rest, Shape

# The kind of dtype that each annotation asks for.
KINDS = {"Float": "float", "Int": "int", "Bool": "bool"}

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: dims.ratio,
}
_NAME = re.compile(r"[^\W\d]\w*")


def names_in(text: str) -> list[str]:
    return _NAME.findall(text)


def parse(text: str, size_named: Callable[[str], Any], rest_named: Callable[[str], Rest]) -> Shape:
    """`_` is any one dim, and so is `#name`, which may be 1. `label=size` is that size."""
    shape = []
    for word in text.split():
        bare = word.lstrip("*#_").rpartition("=")[2]
        marks = word[: len(word) - len(word.lstrip("*#_"))]
        if word == "..." or ("*" in marks and marks != "*"):
            shape.append(ANY_DIMS)
        elif marks == "*" and bare.isidentifier():
            shape.append(rest_named(bare))
        elif marks and marks != "*":
            shape.append(UNKNOWN)
        else:
            try:
                # The prefix lets a dim be called `in`, and braces are how jaxtyping names an argument.
                source = _NAME.sub(r"_\g<0>", re.sub(r"self\.|[{}]", "", word if marks else bare))
                shape.append(_evaluate(ast.parse(source, mode="eval").body, size_named))
            except (SyntaxError, ValueError, ZeroDivisionError):
                raise ShapeError(
                    f'the shape "{text}" cannot be read at "{word}". Dims are names, numbers or arithmetic such as '
                    "2*width, with spaces only between them."
                ) from None
    if sum(isinstance(size, Rest) for size in shape) > 1:
        raise ShapeError(f'the shape "{text}" has more than one run of dims. Only one *name or ... can be solved.')
    return tuple(shape)


def _evaluate(node: ast.expr, size_named: Callable[[str], Any]) -> Any:
    match node:
        case ast.Constant(value=int(size)):
            return size
        case ast.Name(id=name):
            return size_named(name[1:])
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluate(left, size_named), _evaluate(right, size_named))
    raise ValueError(node)
