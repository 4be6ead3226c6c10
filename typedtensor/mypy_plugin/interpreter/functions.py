"""The functions from outside the program whose results matter to shapes, by their full names."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

from mypy import nodes

from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import Rest
from typedtensor.mypy_plugin.encoding.names import CPU, TENSOR, find, instance
from typedtensor.mypy_plugin.encoding.shapes import count_of
from typedtensor.mypy_plugin.interpreter import containers, operators
from typedtensor.mypy_plugin.interpreter.heap import content, scalar_kind
from typedtensor.mypy_plugin.interpreter.library import Library
from typedtensor.mypy_plugin.interpreter.values import (
    ANYTHING,
    CONTENT,
    MISSING,
    Applied,
    Bound,
    Class,
    External,
    Function,
    Items,
    List,
    Native,
    Object,
    Tensor,
    Typed,
    Value,
    is_size,
    some,
)

# Each takes the library, and then the call's own arguments.
FUNCTIONS: dict[str, Callable[..., Value]] = {}

_MAX_RANGE = 256


def _is(*fullnames: str) -> Callable[[Callable[..., Value]], None]:
    return lambda function: FUNCTIONS.update(dict.fromkeys(fullnames, function))


@_is(
    "typing.reveal_type",
    "builtins.reveal_type",
    "typing.assert_type",
    "tqdm.tqdm",
    "tqdm.std.tqdm",
    "tqdm.auto.tqdm",
    "tqdm.asyncio.tqdm_asyncio",
)
def _first(library: Library, value: Value, *_: Value, **__: Value) -> Value:
    return value


@_is("typing.cast")
def _cast(library: Library, hint: Value, value: Value) -> Value:
    return value


@_is("typing.TypeVar")
def _variable(library: Library, name: Value, *_: Value, **__: Value) -> Value:
    return Applied(External("typing.TypeVar"), (name,))


@_is("builtins.print", "builtins.repr", "builtins.str", "builtins.format")
def _text(library: Library, *_: Value, **__: Value) -> Value:
    return some("str")


# Sequences


@_is("builtins.range")
def _range(library: Library, *bounds: Value, **_: Value) -> Value:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if all(type(each) is int for each in (start, stop, step)) and step:
        count = max(0, -((start - stop) // step))
        known = tuple(range(start, stop, step)[:_MAX_RANGE])
        items = Items(known) if len(known) == count else Items(known, UNKNOWN, count)
    else:
        count = (stop - start) * step if all(map(is_size, (start, stop))) and step in (1, -1) else UNKNOWN
        items = Items((start,) if type(start) is int else (), UNKNOWN, count)
    return library.machine.heap.new_list(items)


FUNCTIONS["tqdm.trange"] = FUNCTIONS["tqdm.std.trange"] = FUNCTIONS["builtins.range"]


@_is("builtins.list", "builtins.iter")
def _list(library: Library, values: Value = ()) -> Value:
    return library.machine.heap.new_list(library.machine.items(values))


@_is("builtins.tuple")
def _tuple(library: Library, values: Value = ()) -> Value:
    items = library.machine.items(values)
    return (
        values
        if isinstance(values, tuple)
        else items.known
        if items.is_closed
        else library.machine.heap.new_list(items)
    )


@_is("builtins.dict", "collections.OrderedDict")
def _dict(library: Library, pairs: Value = (), /, **more: Value) -> Value:
    entries = containers.as_entries(library.machine, pairs)
    return library.machine.heap.new_dict(ANYTHING if entries is ANYTHING else entries | more)


@_is("builtins.next")
def _next(library: Library, iterator: Value, default: Value = MISSING) -> Value:
    heap = library.machine.heap
    if not isinstance(iterator, List):
        return ANYTHING
    items = content(iterator)
    heap.write(iterator, CONTENT, replace(items, known=items.known[1:], count=items.count - 1))
    return items.known[0] if items.known else heap.join(heap.each_of(items), default)


@_is("builtins.reversed")
def _reversed(library: Library, values: Value) -> Value:
    return library.machine.heap.new_list(containers.reverse(library.machine.heap, library.machine.items(values)))


@_is("builtins.zip")
def _zip(library: Library, *sequences: Value, strict: Value = False) -> Value:
    heap, columns = library.machine.heap, [library.machine.items(each) for each in sequences]
    known = tuple(zip(*(each.known for each in columns), strict=False))
    if not columns or any(each.is_closed and len(each.known) == len(known) for each in columns):
        return heap.new_list(Items(known))
    count = columns[0].length if strict is True or len({each.length for each in columns}) == 1 else UNKNOWN
    return heap.new_list(Items(known, tuple(heap.each_of(each, len(known)) for each in columns), count))


@_is("builtins.enumerate")
def _enumerate(library: Library, values: Value, start: Value = 0) -> Value:
    items, first = library.machine.items(values), start if is_size(start) else UNKNOWN
    known = tuple((first + index, each) for index, each in enumerate(items.known))
    return library.machine.heap.new_list(
        Items(known, MISSING if items.is_closed else (UNKNOWN, items.rest), items.count)
    )


@_is("itertools.pairwise")
def _pairwise(library: Library, values: Value) -> Value:
    heap, items = library.machine.heap, library.machine.items(values)
    each = heap.each_of(items)
    return heap.new_list(
        Items(tuple(zip(items.known, items.known[1:], strict=False)), MISSING if items.is_closed else (each, each))
    )


@_is("itertools.chain")
def _chain(library: Library, *sequences: Value) -> Value:
    machine = library.machine
    return machine.heap.new_list(reduce(machine.heap.chain, map(machine.items, sequences), Items()))


@_is("builtins.map")
def _map(library: Library, function: Value, *sequences: Value) -> Value:
    machine = library.machine
    rows = content(FUNCTIONS["builtins.zip"](library, *sequences))
    return machine.heap.new_list(rows.map(lambda row: machine.call(function, row, {})))


@_is("builtins.len")
def _len(library: Library, value: Value) -> Value:
    if isinstance(value, Object) and value.cls and isinstance(own := value.cls.lookup("__len__"), Function):
        return library.machine.call(own, [value], {})
    if isinstance(value, Tensor):
        return next((UNKNOWN if isinstance(size, Rest) else size for size in value.type.shape), UNKNOWN)
    return len(value) if isinstance(value, str) else library.machine.items(value).length


@_is("builtins.sum")
def _sum(library: Library, values: Value, start: Value = 0) -> Value:
    items = library.machine.items(values)
    rest = (
        ()
        if items.is_closed
        else (UNKNOWN if is_size(items.rest) else some("float") if isinstance(items.rest, float) else items.rest,)
    )
    return reduce(partial(operators.binary, library, "add"), (*items.known, *rest), start)


# Numbers


@_is("math.prod")
def _prod(library: Library, values: Value) -> Value:
    items = library.machine.items(values)
    if isinstance(values, tuple) and all(is_size(each) or isinstance(each, Rest) for each in values):
        return count_of(values)
    return reduce(partial(operators.binary, library, "mul"), items.known, 1) if items.is_closed else ANYTHING


@_is("builtins.abs")
def _abs(library: Library, value: Value) -> Value:
    return library.method(value, "__abs__") if isinstance(value, Tensor) else _pure(abs, None, library, value)


@_is("builtins.bool")
def _bool(library: Library, value: Value = False) -> Value:
    return operators.as_bool(operators.truth(value))


def _converted(kind: type, library: Library, value: Value = 0) -> Value:
    if isinstance(value, Tensor):
        library.method(value, "item")
    return value if kind is int and is_size(value) else _pure(kind, kind.__name__, library, value)


def _pure(function: Callable[..., Value], kind: str | None, library: Library, *values: Value) -> Value:
    """Computed if the numbers are known. With no `kind`, the result is of the same kind as they are."""
    if len(values) == 1 and function in (min, max):
        items = library.machine.items(values[0])
        values = (items.known * 2) if items.is_closed else (*items.known, items.rest, UNKNOWN)
    if all(isinstance(each, (int, float)) for each in values):
        return operators.computed(function, *values)
    kinds = {kind} if kind else set(map(scalar_kind, values))
    return UNKNOWN if kinds == {"int"} else some("float") if kinds <= {"int", "float"} else ANYTHING


FUNCTIONS["builtins.int"], FUNCTIONS["builtins.float"] = partial(_converted, int), partial(_converted, float)
FUNCTIONS["builtins.min"], FUNCTIONS["builtins.max"] = partial(_pure, min, None), partial(_pure, max, None)
FUNCTIONS["builtins.round"] = lambda library, value, digits=None: (
    _pure(round, "int", library, value) if digits is None else some("float")
)
for _name in ("ceil", "floor", "isqrt", "gcd", "lcm", "sqrt", "log", "log2", "log10"):
    FUNCTIONS[f"math.{_name}"] = partial(
        _pure, getattr(math, _name), "float" if _name.startswith(("sqrt", "log")) else "int"
    )


# Objects


@_is("builtins.isinstance")
def _isinstance(library: Library, value: Value, kinds: Value) -> Value:
    return operators.as_bool(_is_instance(value, kinds))


def _is_instance(value: Value, kind: Value) -> bool | None:
    if isinstance(kind, tuple) or (isinstance(kind, Applied) and kind.origin is None):
        answers = [_is_instance(value, each) for each in (kind if isinstance(kind, tuple) else kind.arguments)]
        return True if True in answers else None if None in answers else False
    scalar = scalar_kind(value) or ("tuple" if isinstance(value, tuple) else "object" if value is None else None)
    own = TENSOR if isinstance(value, Tensor) else f"builtins.{scalar}" if scalar else None
    if isinstance(value, Object) and value.base:
        own = value.base.fullname
    if isinstance(kind, Class):
        return bool(value.cls and kind in value.cls.mro) if isinstance(value, Object) else False if own else None
    wanted = find(kind.fullname) if isinstance(kind, External) else None
    if not isinstance(wanted, nodes.TypeInfo) or wanted.is_abstract or wanted.is_protocol:
        return None
    if isinstance(value, List):  # it may stand for a tuple or an iterator too
        return False if wanted.fullname in (TENSOR, "builtins.int", "builtins.str", "builtins.float") else None
    return info.has_base(wanted.fullname) if own and isinstance(info := find(own), nodes.TypeInfo) else None


@_is("builtins.getattr")
def _getattr(library: Library, holder: Value, name: Value, default: Value = ANYTHING) -> Value:
    found = library.machine.attribute(holder, name) if isinstance(name, str) else ANYTHING
    return default if found is MISSING else found


@_is("builtins.setattr", "builtins.object.__setattr__")
def _setattr(library: Library, holder: Value, name: Value, value: Value) -> Value:
    machine = library.machine
    if isinstance(name, str):
        machine.set_attribute(holder, name, value)
    else:  # it may be anything that the program holds
        machine.heap.forget(
            holder
            if isinstance(holder, Object)
            else tuple(each for frame in machine.frames for each in frame.scope.fields.values())
        )
    return None


@_is("functools.partial")
def _partial(library: Library, callee: Value, /, *arguments: Value, **keywords: Value) -> Value:
    return Bound(callee, arguments, tuple(keywords.items()))


@_is("copy.deepcopy")
def _deepcopy(library: Library, value: Value) -> Value:
    return library.machine.heap.copy(value, lambda each: each)


@_is("dataclasses.field")
def _field(
    library: Library, default: Value = MISSING, default_factory: Value = MISSING, init: Value = True, **_: Value
) -> Value:
    return Applied(External("dataclasses.field"), (default, default_factory, init))


@_is("dataclasses.replace")
def _replace(library: Library, old: Value, /, **changes: Value) -> Value:
    if not isinstance(old, Object) or not old.cls:
        return ANYTHING
    return library.machine.call(
        old.cls, [], {name: old.fields[name] for name in old.cls.declared() if name in old.fields} | changes
    )


@_is("argparse.ArgumentParser")
def _parser(library: Library, *_: Value, **__: Value) -> Value:
    """Gives the defaults, since a program must at least run with those."""
    machine = library.machine
    parser, options = Object(None, None, ()), Object(None, None, ())

    def add(flags: list[Value], settings: dict[str, Value]) -> Value:
        names = [each for each in flags if isinstance(each, str) and each.startswith("--")]
        name, default = settings.get("dest", names[0][2:].replace("-", "_") if names else None), settings.get("default")
        if isinstance(name, str):
            by_type = {External("builtins.int"): UNKNOWN, External("builtins.float"): some("float")}
            is_given = (
                "nargs" not in settings
                and settings.get("required") is True
                and isinstance(settings.get("type"), External)
            )
            is_usable = default is not None and not (isinstance(default, str) and "type" in settings)
            unset = (
                False
                if settings.get("action") == "store_true"
                else by_type.get(settings["type"], ANYTHING)
                if is_given
                else ANYTHING
            )
            machine.heap.write(options, name, default if is_usable else unset)
        return ANYTHING

    machine.heap.write(parser, "add_argument", Native(add))
    machine.heap.write(parser, "parse_args", Native(lambda given, _: options if given in ([], [None]) else ANYTHING))
    machine.heap.write(parser, "set_defaults", Native(lambda *_: machine.give_up_on(options)))
    return parser


@_is("typedtensor._devices.device")
def _device(library: Library, *arguments: Value, **keywords: Value) -> Value:
    return (
        Typed(instance(CPU))
        if arguments == ("cpu",)
        else library.function("typedtensor._devices.device", arguments, keywords)
    )


@_is("typedtensor.nn._lora.add_lora", "typedtensor.nn._lora.merge_lora")
def _adapted(library: Library, model: Value, *targets: Value, **options: Value) -> Value:
    library.machine.may_be_frozen = True
    return model
