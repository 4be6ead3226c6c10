"""Reads the arguments of ops that hold tensors or numbers: sequences of tensors, indices and literal data."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mypy import nodes
from mypy.nodes import Expression
from mypy.types import (
    FunctionLike,
    Instance,
    LiteralType,
    NoneType,
    TupleType,
    Type,
    TypeType,
    UnpackType,
    get_proper_type,
)

from typedtensor._errors import ShapeError
from typedtensor._rules import Indices, Mask, show
from typedtensor._rules.dims import UNKNOWN, Undecided
from typedtensor._rules.solver import Shape, clash
from typedtensor.mypy_plugin.encoding.names import CHOSEN, DTYPES, PLUGIN_TYPES, anything, find, instance, is_a, members
from typedtensor.mypy_plugin.encoding.shapes import UNKNOWN_SHAPE
from typedtensor.mypy_plugin.encoding.tensors import (
    TensorType,
    dtype_named,
    is_any,
    kind_of,
    read_tensor,
    unknown_tensor,
)
from typedtensor.mypy_plugin.reading.source import path_of
from typedtensor.mypy_plugin.reading.values import Values, is_int, is_size, item_type

NUMBER_DTYPES = {"builtins.bool": "bool_", "builtins.int": "int64", "builtins.float": "float32"}  # a bool is an int too
_MAX_NESTING = 8


def number_dtype(typ: Type | None) -> str | None:
    """The name of the dtype that a Python number of this type gives."""
    found = set()
    for member in members(typ) if typ else ():
        member = member.fallback if isinstance(member, LiteralType) else member
        named = (dtype for name, dtype in NUMBER_DTYPES.items() if is_a(member, name))
        found.add(next(named, "int64" if is_int(member) else None))
    return widest(found)


def widest(dtypes: set[str | None]) -> str | None:
    return None if None in dtypes else next((name for name in ("float32", "int64", "bool_") if name in dtypes), None)


def batch_length(size: Type, drop_last: Expression | None) -> Type:
    """The first dim of a loader's batches, the last of which may be short unless it is dropped."""
    is_full = isinstance(drop_last, nodes.NameExpr) and drop_last.name == "True"
    return size if is_full else instance(PLUGIN_TYPES + "Batch", size)


def class_given(typ: Type) -> Type:
    """The dtype that a `dtype=` argument names."""
    proper = get_proper_type(typ)
    if isinstance(proper, FunctionLike) and proper.is_type_obj():
        return Instance(proper.type_object(), [])
    return proper.item if isinstance(proper, TypeType) else anything()


def dtype_given(typ: Type, expr: Expression | None) -> Type:
    """As `class_given`, but a `type[DType]` is a choice, unless it is the `.dtype` of some tensor."""
    dtype = class_given(typ)
    is_choice = isinstance(dtype, Instance) and dtype.type.fullname == DTYPES + "DType"
    return instance(CHOSEN) if is_choice and "dtype" not in path_of(expr)[1:] else dtype


def runs_of(
    values: Values, expr: Expression | None, typ: Type | None, depth: int = 0
) -> Iterator[tuple[TensorType, Any]]:
    """The tensors of a sequence, each with the number of times that it stands there."""
    site, defined = values.site, values.definition(expr)
    if isinstance(defined, (nodes.ListExpr, nodes.TupleExpr)) and depth < _MAX_NESTING:
        for item in defined.items:
            if isinstance(item, nodes.StarExpr):
                yield from runs_of(values, item.expr, site.type_of(item.expr), depth + 1)
            else:
                yield read_tensor(site.type_of(item) or item_type(typ)) or unknown_tensor(), 1
    elif isinstance(defined, nodes.ListComprehension):
        each = site.type_of(defined.generator.left_expr) or item_type(typ)
        yield read_tensor(each) or unknown_tensor(), values.length(defined)
    elif isinstance(defined, nodes.OpExpr) and defined.op in "+*" and depth < _MAX_NESTING:
        times = values.size(defined.right) if defined.op == "*" else 1
        for side in (defined.left, defined.right)[: 1 if defined.op == "*" else 2]:
            for tensor, count in runs_of(values, side, site.type_of(side), depth + 1):
                yield tensor, count * times
    elif isinstance(typ, TupleType):
        for member in typ.items:
            if isinstance(member, UnpackType):
                yield from runs_of(values, None, member.type)
            else:
                yield read_tensor(member) or unknown_tensor(), 1
    else:
        yield read_tensor(item_type(typ)) or unknown_tensor(), UNKNOWN


def literal_data(values: Values, expr: Expression | None, typ: Type | None, depth: int = 0) -> tuple[Shape, Type]:
    """The shape and dtype that `tt.tensor` makes of some data."""
    defined, proper = values.definition(expr), get_proper_type(typ)
    if depth > _MAX_NESTING:
        return UNKNOWN_SHAPE, anything()
    if isinstance(defined, (nodes.ListExpr, nodes.TupleExpr)) and values.length(defined) is not UNKNOWN:
        rows = [literal_data(values, item, values.site.type_of(item), depth + 1) for item in defined.items]
        if not rows:
            return (0,), dtype_named("float32")
        for shape, _ in rows:
            if clash(rows[0][0], shape):
                raise ShapeError(f"tensor: the rows {show(rows[0][0])} and {show(shape)} of the data differ in shape")
        names = {None if is_any(dtype) else str(dtype).removeprefix(DTYPES) for _, dtype in rows}
        name = widest(names) if names <= set(NUMBER_DTYPES.values()) else None
        return (len(rows), *rows[0][0]), dtype_named(name) if name else anything()
    if isinstance(defined, nodes.ListComprehension):
        row = defined.generator.left_expr
        shape, dtype = literal_data(values, row, values.site.type_of(row), depth + 1)
        return (values.length(defined), *shape), dtype
    if (tensor := read_tensor(proper)) is not None:
        return tensor.shape, tensor.dtype
    if (name := number_dtype(proper)) is not None:
        return (), dtype_named(name)
    if is_a(proper, "numpy.ndarray"):
        return UNKNOWN_SHAPE, array_dtype(proper)
    if is_a(proper, "typing.Sequence") and not is_a(proper, "builtins.str"):
        shape, dtype = literal_data(values, None, item_type(proper), depth + 1)
        return (values.length(expr) if expr else UNKNOWN, *shape), dtype
    return UNKNOWN_SHAPE, anything()


def array_dtype(array: Instance) -> Type:
    """The dtype of a NumPy array, where its type names one. NumPy spells most as a family and a width."""
    holder = get_proper_type(array.args[-1]) if array.args else None
    scalar = get_proper_type(holder.args[0]) if isinstance(holder, Instance) and holder.args else None
    if not isinstance(scalar, Instance):
        return anything()
    family = {"floating": "float", "signedinteger": "int", "unsignedinteger": "uint", "bool": "bool_"}
    widths = [get_proper_type(each) for each in scalar.args]
    bits = "".join(filter(str.isdigit, widths[0].type.name)) if widths and isinstance(widths[0], Instance) else ""
    name = DTYPES + (family[scalar.type.name] + bits if scalar.type.name in family else scalar.type.name)
    return instance(name) if find(name) else anything()


def index_items(values: Values, expr: Expression | None, typ: Type, tensors: list[TensorType]) -> tuple[Any, ...]:
    """What stands between the brackets of `x[...]`, as the shape rule takes it. Its tensors are put in `tensors`."""
    proper = get_proper_type(typ)
    if not isinstance(proper, TupleType):
        return (_index_item(values, expr, proper, tensors),)
    defined = values.definition(expr)
    spelled = isinstance(defined, nodes.TupleExpr) and len(defined.items) == len(proper.items)
    exprs = defined.items if isinstance(defined, nodes.TupleExpr) and spelled else [None] * len(proper.items)
    return tuple(_index_item(values, each, item, tensors) for each, item in zip(exprs, proper.items, strict=True))


def _index_item(values: Values, expr: Expression | None, typ: Type, tensors: list[TensorType]) -> Any:
    proper = get_proper_type(typ)
    if isinstance(proper, NoneType):
        return None
    if isinstance(expr, nodes.EllipsisExpr) or is_a(proper, "types.EllipsisType") or is_a(proper, "builtins.ellipsis"):
        return Ellipsis
    if isinstance(expr, nodes.SliceExpr):
        return values.of(expr)
    if is_a(proper, "builtins.slice"):
        return slice(UNKNOWN, UNKNOWN)
    if is_int(proper):
        size = values.size(expr, proper)
        return size if is_size(size) else UNKNOWN
    tensor = read_tensor(proper)
    if tensor is None:
        shape, dtype = literal_data(values, expr, proper)
        tensor = replace(unknown_tensor(), shape=shape, dtype=dtype_named("int64") if shape == (0,) else dtype)
    else:
        tensors.append(tensor)
    if kind_of(tensor.dtype) is None:
        raise Undecided
    return Mask(tensor.shape) if kind_of(tensor.dtype) == "bool" else Indices(tensor.shape)
