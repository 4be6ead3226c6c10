"""Ops of your own: an elementwise formula, which runs on every device, or any function with its own gradient.

Formulas are made of Python's arithmetic, `abs`, `<`, `<=`, `>`, `>=`, `&`, `|` and `~`, and of the functions here.
"""

from typedtensor._kernels.expr import (
    Expr,
    ceil,
    cos,
    equal,
    erf,
    exp,
    expm1,
    floor,
    log,
    log1p,
    maximum,
    minimum,
    sin,
    sqrt,
    tanh,
    where,
)
from typedtensor.custom._formulas import Binary, Unary
from typedtensor.custom._functions import with_gradient

__all__ = [
    "Binary",
    "Expr",
    "Unary",
    "ceil",
    "cos",
    "equal",
    "erf",
    "exp",
    "expm1",
    "floor",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "sin",
    "sqrt",
    "tanh",
    "where",
    "with_gradient",
]
