"""Attributes: a tensor's own, and those of any object that holds tensors, modules or dims."""

from dataclasses import replace

from mypy import nodes
from mypy.plugin import AttributeContext
from mypy.types import FunctionLike, Instance, TupleType, Type, UnionType, UnpackType, get_proper_type

from typedtensor._rules.dims import UNKNOWN, show
from typedtensor._rules.solver import ANY_DIMS, Rest
from typedtensor.mypy_plugin.checks import declared, dispatch
from typedtensor.mypy_plugin.checks.calls import Call, no_signature
from typedtensor.mypy_plugin.checks.functions import map_tensors
from typedtensor.mypy_plugin.checks.modules import is_built_again, moved
from typedtensor.mypy_plugin.encoding.names import (
    INT,
    MODULE,
    TENSOR,
    TUPLE,
    anything,
    instance,
    is_a,
    members,
    tuple_of,
)
from typedtensor.mypy_plugin.encoding.shapes import UNKNOWN_SHAPE, count_of, simplified, value_type
from typedtensor.mypy_plugin.encoding.signatures import erased, role_of
from typedtensor.mypy_plugin.encoding.tensors import TensorType, is_tape, read_tensor
from typedtensor.mypy_plugin.reading.site import Site
from typedtensor.mypy_plugin.reading.source import Binding, is_anothers, path_of


def of_tensor(name: str, site: Site, context: AttributeContext) -> Type:
    """`x.T`, `x.mT`, `x.size` and `x.shape`."""
    tensor = read_tensor(context.type)
    if tensor is None or site.is_internal:
        return context.default_attr_type
    if name in ("T", "mT"):
        receiver = dispatch.receiver_of(site, context.type)
        return dispatch.check_op(Call(site, name, f"{TENSOR}.{name}", no_signature(), [receiver], receiver), name)
    if name == "size":
        return value_type(count_of(tensor.shape))
    if ANY_DIMS in tensor.shape or (len(tensor.shape) == 1 and isinstance(tensor.shape[0], Rest)):
        return context.default_attr_type
    many = UnpackType(instance(TUPLE, instance(INT)))
    sizes = tuple_of([many if isinstance(size, Rest) else value_type(size) for size in tensor.shape])
    return declared.unpacked(site, sizes, f"shape: {show(tensor.shape)} has {{}} dims")


def _growing(tensor: TensorType) -> TensorType:
    """An empty dim is there to grow, as a key-value cache's length is."""
    return replace(tensor, shape=tuple(UNKNOWN if size == 0 else size for size in tensor.shape))


def _unless_placeholder(tensor: TensorType) -> TensorType:
    return replace(tensor, shape=UNKNOWN_SHAPE) if tensor.shape in ((1,), (UNKNOWN,)) else tensor


def _reassignments(site: Site, context: AttributeContext) -> list[Binding]:
    """Where an attribute with no annotation is assigned again."""
    holder, member = get_proper_type(context.type), context.context
    if not isinstance(holder, Instance) or not isinstance(member, nodes.MemberExpr):
        return []
    symbol = holder.type.get(member.name)
    if symbol is None or not isinstance(symbol.node, nodes.Var) or not symbol.node.is_inferred:
        return []
    return [each for each in site.source.attribute_bindings(member.name, symbol.node) if each.target.node is None]


def _as_state(held: Type, later: list[Binding]) -> Type:
    """What starts untraced may be traced later, and what is moved or converted may be so already."""
    held = map_tensors(held, lambda each: replace(each, tape=anything()) if is_tape(each.tape, "NoTape") else each)
    methods = {name for each in later for name in path_of(each.value)}
    if "to" in methods:
        held = map_tensors(moved(held, "device", anything()), lambda each: replace(each, device=anything()))
    if "astype" in methods:
        held = map_tensors(moved(held, "dtype", anything()), lambda each: replace(each, dtype=anything()))
    return held


def _replaceable(site: Site, context: AttributeContext) -> Type | None:
    """A layer may be replaced by any other: from outside its model, or by its own class if it has no annotation."""
    member, holder = context.context, get_proper_type(context.type)
    if not isinstance(member, nodes.MemberExpr) or not isinstance(holder, Instance):
        return None
    options = members(context.default_attr_type)
    symbol = holder.type.get(member.name)
    if not any(is_a(each, MODULE) for each in options) or not symbol or not isinstance(symbol.node, nodes.Var):
        return None
    if not (member.name in site.source.replaced if is_anothers(member) else is_built_again(site, symbol.node)):
        return None
    any_layer = instance(MODULE, anything(), anything())
    return UnionType.make_union(
        [(any_layer if context.is_lvalue else erased(each)) if is_a(each, MODULE) else each for each in options]
    )


def of_holder(site: Site, context: AttributeContext) -> Type:
    """The attribute with its holder's dims worked in. What is assigned to it is checked here, and not by mypy."""
    if isinstance(get_proper_type(context.default_attr_type), FunctionLike):
        return context.default_attr_type
    if (replaceable := _replaceable(site, context)) is not None:
        return replaceable
    held = map_tensors(simplified(context.default_attr_type), _growing)
    if later := _reassignments(site, context):
        held = _as_state(held, later)
        # `zeros(1)` or `zeros(0)` may only hold the place of what is to come, unless the class is generic in it.
        if isinstance(holder := get_proper_type(context.type), Instance) and "dim" not in map(
            role_of, holder.type.defn.type_vars
        ):
            held = map_tensors(held, _unless_placeholder)
    if not context.is_lvalue or not isinstance(target := context.context, nodes.MemberExpr):
        return held
    for binding in site.source.bindings.get(target.name, ()):
        if binding.target is target and binding.value is not None:
            given = site.infer(binding.value, erased(held))
            if binding.part is None:
                declared.match(site, target.name, held, given, binding.value)
            elif isinstance(given, TupleType) and isinstance(binding.part, int) and binding.part < len(given.items):
                declared.match(site, target.name, held, given.items[binding.part], None)
    return erased(held)
