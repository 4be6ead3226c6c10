"""The interpreter's values as the types and expressions that the checks read, and their results as values again."""

from mypy import nodes
from mypy.types import (
    AnyType,
    Instance,
    LiteralType,
    NoneType,
    TupleType,
    Type,
    TypeType,
    UnionType,
    UnpackType,
    get_proper_type,
)

from typedtensor._rules.dims import UNKNOWN, Symbolic
from typedtensor._rules.solver import ANY_DIMS, Rest
from typedtensor.mypy_plugin.encoding.names import MODULE, TUPLE, anything, find, in_library, instance, is_a, tuple_of
from typedtensor.mypy_plugin.encoding.shapes import shape_type, value_type
from typedtensor.mypy_plugin.encoding.tensors import kind_of, read_tensor
from typedtensor.mypy_plugin.interpreter.heap import Heap, content
from typedtensor.mypy_plugin.interpreter.values import (
    ANYTHING,
    External,
    Items,
    List,
    Tensor,
    Typed,
    Value,
    Window,
    is_size,
)
from typedtensor.mypy_plugin.reading.values import from_type, is_int, to_type

# Their methods are given models and lists, and change none.
_INERT = ("logging.Logger", "logging.RootLogger")


def frozen(value: Value, depth: int = 0) -> Value:
    """The value with each list replaced by its present items."""
    if isinstance(value, (List, tuple)) and depth > 8:
        return ANYTHING
    if isinstance(value, List):
        return content(value).map(lambda each: frozen(each, depth + 1))
    return tuple(frozen(each, depth + 1) for each in value) if isinstance(value, tuple) else value


def key_of(value: Value) -> object:
    """Equal for two frozen values that no check tells apart. To Python, 1 is True, and to mypy one Any is another."""
    match value:
        case Tensor(type=tensor):
            return tensor, kind_of(tensor.dtype)
        case tuple():
            return tuple(map(key_of, value))
        case Items():
            return key_of(value.known), key_of(value.rest), value.length
        case slice():
            return slice, key_of((value.start, value.stop, value.step))
        case Typed(type=TypeType(item=item)):
            return value, kind_of(item)
    return type(value), value


def tensors_in(value: Value) -> list[Tensor]:
    inner = (*value.known, value.rest) if isinstance(value, Items) else value if isinstance(value, tuple) else ()
    return [value] if isinstance(value, Tensor) else [tensor for each in inner for tensor in tensors_in(each)]


def as_sizes(value: Value) -> Value:
    """In a flat sequence that is given for sizes, whatever is not known is at least an int."""
    held = value.known if isinstance(value, Items) else value if isinstance(value, tuple) else ()
    if not held or any(isinstance(each, (tuple, Items)) for each in held):
        return value
    sizes = tuple(UNKNOWN if each is ANYTHING else each for each in held)
    return sizes if isinstance(value, tuple) or value.is_closed else value


def type_of(value: Value) -> Type:
    match value:
        case Tensor(type=tensor):
            return tensor.write()
        case Typed(type=typ):
            return typ
        case None | int() | str():
            return to_type(value)
        case float():
            return instance("builtins.float")
        case slice() | Window():
            return instance("builtins.slice", anything(), anything(), anything())
        case Rest():
            whole = shape_type((value,))
            return whole.items[0] if isinstance(whole, TupleType) else UnpackType(instance(TUPLE, value_type(UNKNOWN)))
        case tuple():
            return tuple_of([type_of(each) for each in value])
        case Items():
            are_sizes = not value.is_closed and all(map(is_size, (*value.known, value.rest)))
            return instance("builtins.list", value_type(UNKNOWN) if are_sizes else anything())
        case External(fullname=name) if isinstance(info := find(name), nodes.TypeInfo) and not info.type_vars:
            return TypeType(Instance(info, []))
    if value is ...:
        return instance("types.EllipsisType")
    return value_type(value) if is_size(value) else anything()


def expression_of(value: Value, is_inner: bool = False) -> nodes.Expression:
    """An expression that says what a type cannot: a float's value, a slice's bounds, a list's items."""
    match value:
        case bool() if not is_inner:
            name = nodes.NameExpr(str(value))
            name.fullname = f"builtins.{value}"
            return name
        case float():
            return nodes.FloatExpr(value)
        case slice():
            start, stop, step = (nodes.TempNode(type_of(each)) for each in (value.start, value.stop, value.step))
            return nodes.SliceExpr(start, stop, step)
        case Rest():
            return nodes.StarExpr(nodes.TempNode(type_of((value,))))
        case tuple():
            return nodes.TupleExpr([expression_of(each, True) for each in value])
        case Items() if value.is_closed:
            return nodes.ListExpr([expression_of(each, True) for each in value.known])
        case Items(rest=Tensor()):
            times = nodes.TempNode(value_type(value.length - len(value.known)))
            rest = nodes.OpExpr("*", expression_of(Items((value.rest,))), times)
            return nodes.OpExpr("+", expression_of(Items(value.known)), rest)
        case Items(
            rest=Items() | tuple() | Typed() | int() | float() | Symbolic()
        ):  # rows of data, which are all alike
            counter = nodes.NameExpr("range")
            counter.fullname = "builtins.range"
            turns = nodes.CallExpr(counter, [nodes.TempNode(value_type(value.length))], [nodes.ARG_POS], [None])
            return nodes.ListComprehension(nodes.GeneratorExpr(expression_of(value.rest, True), [], [turns], [[]], []))
    return nodes.TempNode(type_of(value))


def value_of(heap: Heap, typ: Type) -> Value:
    proper = get_proper_type(typ)
    if tensor := read_tensor(proper):
        return Tensor(tensor)
    if isinstance(proper, (AnyType, UnionType)):
        return ANYTHING
    if isinstance(proper, NoneType):
        return None
    if isinstance(proper, TupleType):
        is_plain = proper.partial_fallback.type.fullname == TUPLE
        if is_plain and not any(isinstance(each, UnpackType) for each in proper.items):
            return tuple(value_of(heap, each) for each in proper.items)
        return ANYTHING
    if is_a(proper, "builtins.bool"):
        return Typed(instance("builtins.bool"))
    if isinstance(proper, LiteralType) or is_int(proper):
        return from_type(proper) if is_int(proper) else ANYTHING
    if isinstance(proper, Instance) and proper.type.fullname in (TUPLE, "builtins.list", "typing.Iterator"):
        each = value_of(heap, proper.args[0])
        return (ANY_DIMS,) if each is UNKNOWN and proper.type.fullname == TUPLE else heap.new_list(Items(rest=each))
    if isinstance(proper, Instance) and proper.type.fullname in ("builtins.float", "builtins.str"):
        return Typed(instance(proper.type.fullname))
    is_ours = isinstance(proper, Instance) and in_library(proper.type.fullname) and not is_a(proper, MODULE)
    is_inert = isinstance(proper, Instance) and proper.type.fullname in _INERT
    return Typed(proper) if is_ours or is_inert or isinstance(proper, TypeType) else ANYTHING
