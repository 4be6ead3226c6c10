"""NumPy's arrays, as far as programs use them to make data: their shapes, and whether they are float64.

The library's ops have NumPy's names and shapes, so their rules serve. A mistake in NumPy's own code is not reported.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import ANY_DIMS, Shape
from typedtensor.mypy_plugin.encoding.names import CPU, anything, instance
from typedtensor.mypy_plugin.encoding.tensors import TensorType, dtype_class, dtype_named, tape_named
from typedtensor.mypy_plugin.interpreter.heap import scalar_kind
from typedtensor.mypy_plugin.interpreter.library import Library
from typedtensor.mypy_plugin.interpreter.values import (
    ANYTHING,
    Array,
    External,
    Items,
    List,
    Native,
    Tensor,
    Value,
    is_size,
    some,
)

_DTYPES = {name: name for name in ("float16", "float32", "float64", "int32", "int64", "uint8")}
_DTYPES |= {"float": "float64", "int": "int64", "bool": "bool_", "bool_": "bool_"}
_OF_FLOATS = {"sin", "cos", "tanh", "exp", "log", "log1p", "sqrt"}
_REDUCTIONS = {"mean", "std", "var", "sum", "max", "min"}
_MOVES = {"reshape", "flatten", "squeeze"}
_KEYWORDS = {"dtype", "shape", "size", "axis", "keepdims", "num", "endpoint", "seed", "loc", "scale", "low", "high"}
# For each, the place of the argument that is the shape, and the dtype.
_MAKERS = {
    **dict.fromkeys(["zeros", "ones", "empty", "random", "standard_normal"], (0, "float64")),
    **dict.fromkeys(["normal", "uniform"], (2, "float64")),
    **dict.fromkeys(["randint", "integers"], (2, "int64")),
}


def dtype_name(value: Value) -> str | None:
    return _DTYPES.get(value.fullname.rpartition(".")[2] if isinstance(value, External) else str(value))


def as_tensor(array: Array) -> Tensor:
    dtype = dtype_named(array.dtype) if array.dtype else anything()
    return Tensor(TensorType(array.shape, dtype, instance(CPU), tape_named("NoTape")))


def of_tensor(value: Value) -> Value:
    if not isinstance(value, Tensor):
        return ANYTHING
    dtype = dtype_class(value.type.dtype)
    return Array(value.type.shape, _DTYPES.get(dtype.__name__) if dtype else None)


def _untyped(value: Value) -> Value:
    """NumPy mixes dtypes, so only the shapes go to the library's rule."""
    return as_tensor(replace(value, dtype=None)) if isinstance(value, Array) else value


def _by_rule(library: Library, compute: Callable[[], Value], dtype: str | None) -> Value:
    with library.aside():
        found = compute()
    # What has no dims is one of NumPy's scalars, which may serve as a size.
    return Array(found.type.shape, dtype) if isinstance(found, Tensor) and found.type.shape else ANYTHING


def _widest(operands: Sequence[Value]) -> str | None:
    """Python's numbers adapt to an array of their kind."""
    dtypes = {each.dtype for each in operands if isinstance(each, Array)}
    kinds = {scalar_kind(each) for each in operands if not isinstance(each, Array)}
    if None in dtypes | kinds:
        return None
    if "float64" in dtypes or ("float" in kinds and dtypes <= {"int32", "int64", "uint8"}):
        return "float64"
    # Beside float32, a float that is not a literal may be one of NumPy's float64s.
    is_literal = all(isinstance(each, (Array, float)) or is_size(each) for each in operands)
    return dtypes.pop() if len(dtypes) == 1 and is_literal and "bool_" not in dtypes else None


def binary(library: Library, name: str, a: Value, b: Value) -> Value:
    array, other = (a, b) if isinstance(a, Array) else (b, a)
    if name == "matmul" and not isinstance(other, Array):
        return ANYTHING
    dtype = _widest([a, b, 1.0] if name == "truediv" else [a, b])
    dtype = "bool_" if name in ("eq", "ne", "lt", "le", "gt", "ge") else dtype
    op = "__matmul__" if name == "matmul" else "__add__"
    return _by_rule(library, lambda: library.method(_untyped(array), op, [_untyped(other)]), dtype)


def item(library: Library, array: Array, index: Value, pick: Callable[[Value, Value], Value]) -> Value:
    parts = index if isinstance(index, tuple) else (index,)
    indices = tuple(as_tensor(each) if isinstance(each, Array) else each for each in parts)
    return _by_rule(library, lambda: pick(_untyped(array), indices), array.dtype)


def _method(library: Library, array: Array, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    if name == "astype":
        return replace(array, dtype=dtype_name(arguments[0]) if arguments else None)
    if name == "copy":
        return array
    if name in _OF_FLOATS:
        return replace(array, dtype=_widest([array, 1.0]) if array.dtype != "uint8" else None)
    if name == "transpose" and arguments:
        name = "permute"
    elif name not in _REDUCTIONS | _MOVES and not (name == "cumsum" and (arguments or keywords)):
        return ANYTHING
    keeps_dtype = name in (*_MOVES, "permute") or str(array.dtype).startswith("float")
    dtype = array.dtype if keeps_dtype else None
    return _by_rule(library, lambda: library.method(_untyped(array), name, arguments, keywords), dtype)


def attribute(library: Library, array: Array, name: str) -> Value:
    if name == "T":
        return replace(array, shape=array.shape[::-1])
    if name in ("shape", "ndim", "size"):
        return library.machine.attribute(as_tensor(array), name)
    return ANYTHING if name == "dtype" else Native(partial(_method, library, array, name))


def _shape(library: Library, size: Value) -> Shape:
    if isinstance(size, (tuple, List)) and (items := library.machine.items(size)).is_closed:
        return tuple(each if is_size(each) else UNKNOWN for each in items.known)
    return (size,) if is_size(size) else (ANY_DIMS,)


def _of_data(library: Library, data: Value) -> Value:
    if isinstance(data, (Array, Tensor)):
        return data if isinstance(data, Array) else of_tensor(data)
    if kind := scalar_kind(data):
        return Array((), _DTYPES.get(kind))
    if not isinstance(data, (List, tuple)):
        return Array((ANY_DIMS,), None)
    items = library.machine.items(data)
    row = library.machine.heap.each_of(items)
    row = _of_data(library, row) if row is not data else Array((ANY_DIMS,), None)
    return Array((items.length, *row.shape), row.dtype)


def _joined(library: Library, name: str, arrays: Value, axis: Value) -> Value:
    rows: Items = library.machine.items(arrays)
    given = [*rows.known, *([] if rows.is_closed else [rows.rest])]
    if not given or not all(isinstance(each, Array) for each in given):
        return ANYTHING
    tensors = library.machine.heap.new_list(rows.map(_untyped))
    op = f"typedtensor._ops.join.{'stack' if name == 'stack' else 'concat'}"
    return _by_rule(library, lambda: library.function(op, [tensors, axis], {}), _widest(given))


def _made(library: Library, name: str, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
    machine, first = library.machine, arguments[0] if arguments else None
    match name, arguments:
        case (("default_rng" | "RandomState"), _):
            return External("numpy.random")
        case (("rand" | "randn"), _):
            return Array(_shape(library, tuple(arguments)), "float64") if arguments else some("float")
        case (("array" | "asarray"), [data, *dtype]):
            found = _of_data(library, data)
            return replace(found, dtype=dtype_name(dtype[0])) if dtype else found
        case (("stack" | "concatenate"), [arrays, *axis]):
            return _joined(library, name, arrays, axis[0] if axis else keywords.get("axis", 0))
        case "linspace", _:
            count = arguments[2] if arguments[2:] else keywords.get("num", 50)
            return Array(_shape(library, count), "float64") if all(map(scalar_kind, arguments[:2])) else ANYTHING
        case "arange", _ if arguments and all(map(is_size, arguments)):
            return Array((machine.items(machine.call(External("builtins.range"), arguments, {})).length,), "int64")
        case "permutation", [count] if is_size(count):
            return Array((count,), "int64")
        case "prod", [tuple() | List()]:
            return machine.call(External("math.prod"), arguments, {})
    if name in _MAKERS:
        place, dtype = _MAKERS[name]
        size = arguments[place] if arguments[place:] else keywords.get("size", keywords.get("shape"))
        dtype = dtype_name(arguments[place + 1]) if arguments[place + 1 :] else dtype
        return ANYTHING if size is None else Array(_shape(library, size), dtype)
    return _method(library, first, name, list(arguments[1:]), keywords) if isinstance(first, Array) else ANYTHING


def call(library: Library, fullname: str, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
    if not _KEYWORDS.issuperset(keywords):
        return ANYTHING
    found = _made(library, fullname.rpartition(".")[2], arguments, keywords)
    if isinstance(found, Array) and "dtype" in keywords:
        return replace(found, dtype=dtype_name(keywords["dtype"]))
    return found
