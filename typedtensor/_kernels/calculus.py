"""Differentiates expressions, so that the derivative of a formula is a formula that has a derivative too."""

from collections.abc import Callable
from math import pi

from typedtensor._kernels.expr import Expr, Term, as_expr, cos, equal, exp, log, sigmoid, sin, walk, where


def sign(x: Expr) -> Expr:
    return where(x > 0, 1, where(x < 0, -1, 0))


def _share(wins: Expr, ties: Expr) -> Expr:
    """A tie splits the gradient, so that maximum(x, x) has the gradient of x."""
    return where(ties, 0.5, where(wins, 1, 0))


# From an op's arguments and then its result, to its derivative by each argument. An op that is not here has none.
SLOPES: dict[str, tuple[Callable[..., Term], ...]] = {
    "add": (lambda a, b, y: 1, lambda a, b, y: 1),
    "sub": (lambda a, b, y: 1, lambda a, b, y: -1),
    "mul": (lambda a, b, y: b, lambda a, b, y: a),
    "div": (lambda a, b, y: 1 / b, lambda a, b, y: -(a / b) / b),
    "mod": (lambda a, b, y: 1, lambda a, b, y: -(a // b)),
    "pow": (
        lambda a, b, y: where(equal(b, 0), 0, b * a ** (b - 1)),
        lambda a, b, y: where(equal(a, 0) & (b >= 0), 0, y * log(a)),
    ),
    "max": (lambda a, b, y: _share(~(a < b), equal(a, b)), lambda a, b, y: _share(~(b < a), equal(a, b))),
    "min": (lambda a, b, y: _share(~(a > b), equal(a, b)), lambda a, b, y: _share(~(b > a), equal(a, b))),
    "neg": (lambda x, y: -1,),
    "abs": (lambda x, y: sign(x),),
    "cast": (lambda x, y: int(y.value.kind == "float"),),
    "sqrt": (lambda x, y: 0.5 / y,),
    "exp": (lambda x, y: y,),
    "expm1": (lambda x, y: y + 1,),
    "log": (lambda x, y: 1 / x,),
    "log1p": (lambda x, y: 1 / (1 + x),),
    "sin": (lambda x, y: cos(x),),
    "cos": (lambda x, y: -sin(x),),
    "tanh": (lambda x, y: 1 - y * y,),
    "erf": (lambda x, y: 2 / pi**0.5 * exp(-x * x),),
    "sigmoid": (lambda x, definition, y: y * sigmoid(-x),),
}


def _is(node: Expr, number: int) -> bool:
    return node.op == "const" and node.value == number


def times(factor: Expr, slope: Term) -> Expr:
    """factor * slope, except that a branch with slope 0 gives exactly 0, even for an infinite factor."""
    slope = as_expr(slope)
    if _is(slope, 0) or _is(factor, 1):
        return slope
    if slope.op == "where":
        condition, a, b = slope.args
        return where(condition, times(factor, a), times(factor, b))
    return factor if _is(slope, 1) else factor * slope


def differentiate(result: Expr, by: Expr) -> Expr:
    """d result / d by. The chain rule runs forwards, so a NaN in a branch that is not taken stays there."""
    zero = as_expr(0)
    found = {by: as_expr(1)}  # for the nodes that depend on `by`
    for node in walk([result]):
        if node.op == "where" and not found.keys().isdisjoint(node.args[1:]):
            found[node] = where(node.args[0], *[found.get(arg, zero) for arg in node.args[1:]])
            continue
        slopes = zip(node.args, SLOPES.get(node.op, ()), strict=False)
        if terms := [times(found[arg], slope(*node.args, node)) for arg, slope in slopes if arg in found]:
            found[node] = sum(terms[1:], terms[0])
    return found.get(result, zero)
