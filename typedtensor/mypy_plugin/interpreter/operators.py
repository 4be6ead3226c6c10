"""Python's operators, on numbers, dims, sequences and tensors."""

import ast
import operator

from typedtensor._rules import dims
from typedtensor._rules.dims import UNKNOWN, Poly
from typedtensor._rules.solver import rest_at
from typedtensor.mypy_plugin.encoding.tensors import dtype_class, unknown_tensor
from typedtensor.mypy_plugin.interpreter import arrays
from typedtensor.mypy_plugin.interpreter.constants import MAX_ITEMS, computed
from typedtensor.mypy_plugin.interpreter.encoding import type_of
from typedtensor.mypy_plugin.interpreter.heap import content, scalar_kind
from typedtensor.mypy_plugin.interpreter.library import Library
from typedtensor.mypy_plugin.interpreter.values import (
    ANY_ITEMS,
    ANYTHING,
    MISSING,
    Applied,
    Array,
    Class,
    Dict,
    External,
    Items,
    List,
    Object,
    Shaped,
    Tensor,
    Typed,
    Value,
    is_constant,
    is_size,
    some,
)
from typedtensor.mypy_plugin.reading.operands import class_given

NAMES: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def truth(value: Value) -> bool | None:
    """None if it cannot be told."""
    match value:
        case List():
            items = content(value)
            return True if items.known else truth(items.length)
        case Dict():
            return None if content(value) is ANYTHING else bool(content(value))
        case tuple() if rest_at(value) is not None:
            return len(value) > 1 or None
        case Poly():
            return dims.below(0, value) or None
        case Object(cls=Class(record="enum")):
            return None
        case Object(cls=cls):
            has_length = cls and any(cls.lookup(name) is not MISSING for name in ("__len__", "__bool__"))
            return None if has_length or "layers" in value.fields else True
        case None | int() | float() | str() | tuple():
            return bool(value)
    return (
        None if value is ANYTHING or value is UNKNOWN or isinstance(value, (Tensor, Array, Typed, External)) else True
    )


def as_bool(known: bool | None) -> Value:
    return some("bool") if known is None else known


def negated(value: Value) -> Value:
    known = truth(value)
    return as_bool(None if known is None else not known)


def unary(library: Library, name: str, value: Value) -> Value:
    if isinstance(value, Tensor):
        return value if name == "pos" else library.method(value, f"__{name}__")
    if isinstance(value, (int, float)):
        return _computed(library, name, value)
    if is_size(value) and name == "neg":
        return -value
    return value if scalar_kind(value) == "float" or isinstance(value, Array) else ANYTHING


def binary(library: Library, name: str, a: Value, b: Value) -> Value:
    machine = library.machine
    if name in ("eq", "ne") and (_is_member(a) or _is_member(b)):
        return as_bool(_compared(library, name, a, b))
    if isinstance(a, Object) or isinstance(b, Object):
        method = machine.attribute(a, f"__{name}__") if isinstance(a, Object) else MISSING
        return ANYTHING if method is MISSING else machine.call(method, [b], {})
    if isinstance(a, Tensor) or (isinstance(b, Tensor) and a is ANYTHING):
        return library.method(Tensor(unknown_tensor()) if a is ANYTHING else a, f"__{name}__", [b])
    if isinstance(b, Tensor):
        return library.method(b, f"__{_MIRRORED.get(name, 'r' + name)}__", [a])
    if isinstance(a, Array) or isinstance(b, Array):
        return arrays.binary(library, name, a, b)
    if name in _MIRRORED:
        return as_bool(_compared(library, name, a, b))
    if name == "or" and any(isinstance(each, (Applied, Shaped, Class, External)) for each in (a, b)):
        return Applied(None, (a, b))
    if isinstance(a, (List, tuple)) or isinstance(b, (List, tuple)):
        return _on_sequences(library, name, a, b)
    kinds = {scalar_kind(a), scalar_kind(b)}
    if "str" in kinds:
        is_short = name == "add" or (name == "mul" and any(type(each) is int and each <= MAX_ITEMS for each in (a, b)))
        return _computed(library, name, a, b) if is_short and is_constant((a, b)) else some("str")
    if None in kinds:
        return ANYTHING
    if is_constant(a) and is_constant(b):
        is_huge = name in ("pow", "lshift") and abs(b) > 1024
        return ANYTHING if is_huge else _computed(library, name, a, b)
    if "float" in kinds or name == "truediv":
        return some("float")
    return _on_dims(
        name, *(each if is_size(each) else int(each) if isinstance(each, bool) else UNKNOWN for each in (a, b))
    )


def _computed(library: Library, name: str, *operands: Value) -> Value:
    found = computed(library.machine.heap, getattr(operator, f"__{name}__"), *operands)
    return ANYTHING if found is MISSING else found


def _on_dims(name: str, a: Value, b: Value) -> Value:
    if name == "mod":
        return 0 if dims.is_whole(dims.ratio(a, b)) else UNKNOWN
    if name == "pow" and dims.below(b, 0):
        return some("float")
    if name == "pow" and type(b) is int and b <= 4:
        result = 1 if b == 0 else a * _on_dims(name, a, b - 1)
    else:
        result = getattr(operator, name)(a, b) if name in ("add", "sub", "mul", "floordiv") else UNKNOWN
    return result if len(repr(result)) < 200 else UNKNOWN


def _on_sequences(library: Library, name: str, a: Value, b: Value) -> Value:
    machine = library.machine
    if name == "mul" and not isinstance(a, (List, tuple)):
        a, b = b, a
    if name == "add" and isinstance(a, tuple) and isinstance(b, tuple) and len(a + b) <= MAX_ITEMS:
        return a + b if rest_at(a) is None or rest_at(b) is None else ANYTHING
    if name == "add":
        return machine.heap.new_list(machine.heap.chain(machine.items(a), machine.items(b)))
    if name != "mul" or not isinstance(a, (List, tuple)):
        return ANYTHING
    items = machine.items(a)
    if type(b) is int and items.is_closed and b * len(items.known) <= MAX_ITEMS:
        return a * b if isinstance(a, tuple) else machine.heap.new_list(Items(items.known * b))
    return machine.heap.new_list(Items((), machine.heap.each_of(items), items.length * b) if is_size(b) else ANY_ITEMS)


def _compared(library: Library, name: str, a: Value, b: Value) -> bool | None:
    if name in ("eq", "ne"):
        same = is_equal(library, a, b)
        return None if same is None else same == (name == "eq")
    if is_constant(a) and is_constant(b):
        result = _computed(library, name, a, b)
        return result if isinstance(result, bool) else None
    if not is_size(a) or not is_size(b):
        return None
    small, large = (a, b) if name in ("lt", "le") else (b, a)
    gap = 1 if name in ("lt", "gt") else 0
    return True if dims.at_most(small + gap, large) else False if dims.below(large, small + gap) else None


def is_equal(library: Library, a: Value, b: Value) -> bool | None:
    if is_constant(a) and is_constant(b):
        return bool(a == b)
    if isinstance(a, tuple) and isinstance(b, tuple):
        if rest_at(a) is not None or rest_at(b) is not None:
            library.machine.symbols.compared.update(each for size in a + b for each in dims.symbols_in(size))
            return None
        answers = [is_equal(library, *pair) for pair in zip(a, b, strict=False)]
        return False if len(a) != len(b) or False in answers else None if None in answers else True
    if is_size(a) and is_size(b):
        if a is not UNKNOWN and (a == b or dims.below(a, b) or dims.below(b, a)):
            return bool(a == b)
    elif a is None or b is None or (_is_member(a) and _is_member(b)):
        return is_identical(a, b)
    elif None not in (dtypes := [dtype_class(class_given(type_of(each))) for each in (a, b)]):
        return dtypes[0] is dtypes[1]
    library.machine.symbols.compared |= dims.symbols_in(a) | dims.symbols_in(b)
    return None


def is_identical(a: Value, b: Value) -> bool | None:
    if a is ANYTHING or b is ANYTHING or isinstance(a, External) or isinstance(b, External):
        return None
    are_unique = all(isinstance(each, bool) or _is_member(each) for each in (a, b))
    return a is b if a is None or b is None or are_unique else None


def _is_member(value: Value) -> bool:
    """Of an enum."""
    return isinstance(value, Object) and value.cls is not None and value.cls.record == "enum"


def contains(library: Library, holder: Value, value: Value) -> bool | None:
    if isinstance(holder, str) and isinstance(value, str):
        return value in holder
    if not isinstance(holder, (tuple, List, Dict)):
        return None
    items = library.machine.items(holder)
    answers = [is_equal(library, each, value) for each in items.known]
    return True if True in answers else None if None in answers or not items.is_closed else False
