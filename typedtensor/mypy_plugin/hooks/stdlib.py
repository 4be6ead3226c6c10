"""Python's own operators and functions, where they would lose a dim or a tensor, or refuse an int for a `Dim`."""

import operator

from mypy import nodes
from mypy.plugin import FunctionContext, FunctionSigContext, MethodContext
from mypy.types import CallableType, Instance, Type, TypeVarLikeType, UnionType

from typedtensor import _rules
from typedtensor._rules import dims
from typedtensor._rules.solver import Rest
from typedtensor.mypy_plugin.encoding import signatures
from typedtensor.mypy_plugin.encoding.names import (
    DIM,
    INT,
    anything,
    instance,
    is_a,
    members,
    mentions_ours,
    parts,
    transform,
)
from typedtensor.mypy_plugin.encoding.shapes import read_dim, value_type
from typedtensor.mypy_plugin.encoding.tensors import is_any, kind_of, read_tensor
from typedtensor.mypy_plugin.reading.operands import number_dtype
from typedtensor.mypy_plugin.reading.rewriting import uses_tensors
from typedtensor.mypy_plugin.reading.site import DTYPE, Problem, Site
from typedtensor.mypy_plugin.reading.values import Values

_OPERATORS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "floordiv": operator.floordiv}

DIM_OPERATORS = {f"{DIM}.__{side}{name}__": (name, side) for name in _OPERATORS for side in ("", "r")}
POWERS = frozenset(f"{owner}.__{side}pow__" for owner in (INT, "builtins.float", DIM) for side in ("", "r"))


def dim_arithmetic(fullname: str, site: Site, context: MethodContext) -> Type:
    if not context.args or not context.args[0] or number_dtype(context.arg_types[0][0]) not in ("int64", "bool_"):
        return context.default_return_type
    name, is_reflected = DIM_OPERATORS[fullname]
    left, right = read_dim(context.type), Values(site).size(context.args[0][0], context.arg_types[0][0])
    if is_reflected:
        left, right = right, left
    return instance(INT) if name == "floordiv" and right == 0 else value_type(_OPERATORS[name](left, right))


def power(site: Site, context: MethodContext) -> Type:
    """`d ** 0.5` is Any, since it might be complex, and an Any operand would end all checking of a tensor."""
    if not is_any(context.default_return_type) or not uses_tensors(site.checker.tree) or site.is_internal:
        return context.default_return_type
    kinds = {number_dtype(context.type), *map(number_dtype, context.arg_types[0])}
    if None in kinds:
        return context.default_return_type
    exponent = site.context.right if isinstance(site.context, nodes.OpExpr) else None
    is_negative = isinstance(exponent, nodes.UnaryExpr) or dims.below(Values(site).size(exponent), 0)
    return instance("builtins.float" if "float32" in kinds or is_negative else INT)


def length(site: Site, context: FunctionContext) -> Type:
    tensor = read_tensor(context.arg_types[0][0]) if context.arg_types and context.arg_types[0] else None
    if tensor is None or site.is_internal or not tensor.shape or isinstance(tensor.shape[0], Rest):
        return context.default_return_type
    return value_type(tensor.shape[0])


def absolute(site: Site, context: FunctionContext) -> Type:
    """`abs(x)` reaches the op through a protocol, where no hook sees its dtype."""
    tensor = read_tensor(context.default_return_type)
    if tensor is not None and kind_of(tensor.dtype) == "bool":
        site.report(Problem(DTYPE, _rules.wrong_dtype("abs", "bool_", "number")))
    return context.default_return_type


def total(site: Site, context: FunctionContext) -> Type:
    """The `sum` of some losses is a tensor. It is 0 only if there are none, which is a mistake of another kind."""
    options = members(context.default_return_type)
    tensors = [each for each in options if read_tensor(each)]
    if tensors:
        return UnionType.make_union(tensors)
    return instance(INT) if any(is_a(each, DIM) for each in options) else context.default_return_type


def summed(site: Site, context: MethodContext) -> Type:
    """Likewise for a total that a loop adds to."""
    options = members(context.arg_types[0][0])
    tensors = [each for each in options if read_tensor(each) or is_any(each)]
    return UnionType.make_union(tensors) if any(map(read_tensor, options)) else context.arg_types[0][0]


def partial_signature(site: Site, context: FunctionSigContext) -> CallableType:
    """mypy would solve a partial's dims by itself, and cannot. So the call is left to run time."""
    signature = context.default_signature
    if not context.args or not context.args[0] or not uses_tensors(site.checker.tree):
        return signature
    function = site.infer(context.args[0][0])
    if not isinstance(function, CallableType) or not mentions_ours(function):
        return signature
    vague = transform(function.ret_type, lambda part: anything() if isinstance(part, TypeVarLikeType) else None)
    return signature.copy_modified(
        arg_types=[anything(), anything()],
        arg_kinds=signature.arg_kinds[-2:],
        arg_names=signature.arg_names[-2:],
        ret_type=instance("functools.partial", signatures.erased(vague)),
        variables=[],
    )


def replace_signature(site: Site, context: FunctionSigContext) -> CallableType:
    """`dataclasses.replace` may give a config other sizes, which are then not known."""
    signature = context.default_signature
    if not any(map(mentions_ours, signature.arg_types[1:])):
        return signature
    changed = getattr(context.context, "arg_names", ())
    fields = zip(signature.arg_names, signature.arg_types, strict=True)
    result = signature.ret_type
    if any(name and name in changed and any(is_a(part, DIM) for part in parts(typ)) for name, typ in fields):
        result = transform(result, _without_dims)
    return signature.copy_modified(arg_types=list(map(signatures.erased, signature.arg_types)), ret_type=result)


def _without_dims(config: Type) -> Type | None:
    if not isinstance(config, Instance):
        return None
    pairs = zip(config.type.defn.type_vars, config.args, strict=False)
    return config.copy_modified(args=[anything() if signatures.role_of(each) == "dim" else arg for each, arg in pairs])
