"""The functions from outside the program whose results matter to shapes, by their full names."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

from mypy import nodes

from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import ANY_DIMS, Rest
from typedtensor.mypy_plugin.encoding.names import CPU, TENSOR, find, instance
from typedtensor.mypy_plugin.encoding.shapes import count_of
from typedtensor.mypy_plugin.interpreter import arrays, containers, operators
from typedtensor.mypy_plugin.interpreter.constants import MAX_ITEMS
from typedtensor.mypy_plugin.interpreter.heap import content, scalar_kind
from typedtensor.mypy_plugin.interpreter.library import Library
from typedtensor.mypy_plugin.interpreter.values import (
    ANYTHING,
    CONTENT,
    MISSING,
    Applied,
    Array,
    Bound,
    Class,
    External,
    Function,
    History,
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


def models(*fullnames: str) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    def register(function: Callable[..., Value]) -> Callable[..., Value]:
        FUNCTIONS.update(dict.fromkeys(fullnames, function))
        return function

    return register


@models(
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


@models("typing.cast")
def _cast(library: Library, hint: Value, value: Value) -> Value:
    return value


@models("typing.TypeVar")
def _variable(library: Library, name: Value, *_: Value, **__: Value) -> Value:
    return Applied(External("typing.TypeVar"), (name,))


@models("builtins.print", "builtins.repr", "builtins.format")
def _text(library: Library, *_: Value, **__: Value) -> Value:
    return some("str")


@models("builtins.str")
def _str(library: Library, value: Value = "") -> Value:
    return str(value) if isinstance(value, (int, str)) else some("str")


# Sequences


@models("builtins.range", "tqdm.trange", "tqdm.std.trange", "tqdm.auto.trange")
def _range(library: Library, first: Value, /, *rest: Value, **_: Value) -> Value:
    bounds = (first, *rest)
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if all(type(each) is int for each in (start, stop, step)) and step:
        count = max(0, -((start - stop) // step))
        known = tuple(range(start, stop, step)[:MAX_ITEMS])
        items = Items(known) if len(known) == count else Items(known, UNKNOWN, count)
    else:
        count = (stop - start) * step if all(map(is_size, (start, stop))) and step in (1, -1) else UNKNOWN
        items = Items((start,) if type(start) is int else (), UNKNOWN, count)
    return library.machine.heap.new_list(items)


@models("builtins.list", "builtins.iter")
def _list(library: Library, values: Value = ()) -> Value:
    return library.machine.heap.new_list(library.machine.items(values))


@models("builtins.tuple")
def _tuple(library: Library, values: Value = ()) -> Value:
    items = library.machine.items(values)
    return (
        values
        if isinstance(values, tuple)
        else items.known
        if items.is_closed
        else library.machine.heap.new_list(items)
    )


@models("builtins.dict", "collections.OrderedDict")
def _dict(library: Library, pairs: Value = (), /, **more: Value) -> Value:
    entries = containers.as_entries(library.machine, pairs)
    return library.machine.heap.new_dict(ANYTHING if entries is ANYTHING else entries | more)


@models("collections.defaultdict")
def _default_dict(library: Library, factory: Value) -> Value:
    made = library.machine.heap.new_dict({})
    made.factory = factory
    return made


@models("builtins.sorted", "random.sample")
def _reordered(library: Library, values: Value, k: Value = None, **_: Value) -> Value:
    heap, items = library.machine.heap, library.machine.items(values)
    return heap.new_list(containers.unordered(heap, items, items.length if k is None else k if is_size(k) else UNKNOWN))


@models("builtins.set", "builtins.frozenset", "itertools.cycle")
def _some_of(library: Library, values: Value) -> Value:
    return _reordered(library, values, UNKNOWN)


@models("itertools.islice")
def _islice(library: Library, values: Value, *_: Value) -> Value:
    return _some_of(library, values)


@models("random.choice")
def _choice(library: Library, values: Value) -> Value:
    return library.machine.heap.each_of(library.machine.items(values))


@models("functools.reduce")
def _reduce(library: Library, function: Value, values: Value, *start: Value) -> Value:
    machine = library.machine
    items = machine.heap.chain(Items(start), machine.items(values))
    if not items.known:
        return ANYTHING
    rest = replace(items, known=items.known[1:], count=items.count - 1)
    return machine.fold(items.known[0], rest, lambda total, each: machine.call(function, [total, each], {}))


@models("builtins.next")
def _next(library: Library, iterator: Value, default: Value = MISSING) -> Value:
    heap = library.machine.heap
    if not isinstance(iterator, List):
        return ANYTHING
    items = content(iterator)
    heap.write(iterator, CONTENT, replace(items, known=items.known[1:], count=items.count - 1))
    return items.known[0] if items.known else heap.join(heap.each_of(items), default)


@models("builtins.reversed")
def _reversed(library: Library, values: Value) -> Value:
    return library.machine.heap.new_list(containers.reverse(library.machine.heap, library.machine.items(values)))


@models("builtins.zip")
def _zip(library: Library, *sequences: Value, strict: Value = False) -> Value:
    heap, columns = library.machine.heap, [library.machine.items(each) for each in sequences]
    known = tuple(zip(*(each.known for each in columns), strict=False))
    if not columns or any(each.is_closed and len(each.known) == len(known) for each in columns):
        return heap.new_list(Items(known))
    count = columns[0].length if strict is True or len({each.length for each in columns}) == 1 else UNKNOWN
    return heap.new_list(Items(known, tuple(heap.each_of(each, len(known)) for each in columns), count))


@models("builtins.enumerate")
def _enumerate(library: Library, values: Value, start: Value = 0) -> Value:
    items, first = library.machine.items(values), start if is_size(start) else UNKNOWN
    known = tuple((first + index, each) for index, each in enumerate(items.known))
    return library.machine.heap.new_list(
        Items(known, MISSING if items.is_closed else (UNKNOWN, items.rest), items.count)
    )


@models("itertools.pairwise")
def _pairwise(library: Library, values: Value) -> Value:
    heap, items = library.machine.heap, library.machine.items(values)
    each = heap.each_of(items)
    return heap.new_list(
        Items(tuple(zip(items.known, items.known[1:], strict=False)), MISSING if items.is_closed else (each, each))
    )


@models("itertools.chain")
def _chain(library: Library, *sequences: Value) -> Value:
    machine = library.machine
    return machine.heap.new_list(reduce(machine.heap.chain, map(machine.items, sequences), Items()))


@models("builtins.map")
def _map(library: Library, function: Value, *sequences: Value) -> Value:
    machine = library.machine
    rows = content(_zip(library, *sequences))
    return machine.heap.new_list(rows.map(lambda row: machine.call(function, row, {})))


@models("builtins.len")
def _len(library: Library, value: Value) -> Value:
    if isinstance(value, Object) and value.cls and isinstance(own := value.cls.lookup("__len__"), Function):
        return library.machine.call(own, [value], {})
    if isinstance(value, Array):
        value = arrays.as_tensor(value)
    if isinstance(value, Tensor):
        return next((UNKNOWN if isinstance(size, Rest) else size for size in value.type.shape), UNKNOWN)
    return library.machine.items(value).length


@models("builtins.sum")
def _sum(library: Library, values: Value, start: Value = 0) -> Value:
    items = library.machine.items(values)
    rest = (
        ()
        if items.is_closed
        else (UNKNOWN if is_size(items.rest) else some("float") if isinstance(items.rest, float) else items.rest,)
    )
    return reduce(partial(operators.binary, library, "add"), (*items.known, *rest), start)


# Numbers


@models("math.prod")
def _prod(library: Library, values: Value) -> Value:
    items = library.machine.items(values)
    if isinstance(values, tuple) and all(is_size(each) or isinstance(each, Rest) for each in values):
        return count_of(values)
    return reduce(partial(operators.binary, library, "mul"), items.known, 1) if items.is_closed else ANYTHING


@models("builtins.abs")
def _abs(library: Library, value: Value) -> Value:
    if isinstance(value, Tensor):
        return library.method(value, "__abs__")
    return abs(value) if isinstance(value, (int, float)) else _number(None, library, value)


@models("builtins.bool")
def _bool(library: Library, value: Value = False) -> Value:
    return operators.as_bool(operators.truth(value))


@models("builtins.divmod")
def _divmod(library: Library, a: Value, b: Value) -> Value:
    return operators.binary(library, "floordiv", a, b), operators.binary(library, "mod", a, b)


def _converted(kind: str, library: Library, value: Value = 0) -> Value:
    if isinstance(value, Tensor):
        library.method(value, "item")
    return value if kind == "int" and is_size(value) else _number(kind, library)


def _number(kind: str | None, library: Library, *values: Value) -> Value:
    """A number that is not known. With no `kind`, it is of the same kind as the values."""
    kinds = {kind} if kind else set(map(scalar_kind, values))
    return UNKNOWN if kinds == {"int"} else some("float") if kinds <= {"int", "float"} else ANYTHING


@models("builtins.min", "builtins.max")
def _extreme(library: Library, first: Value, *more: Value) -> Value:
    values = (first, *more) if more else (library.machine.heap.each_of(library.machine.items(first)),)
    return first if len(values) > 1 and all(each == first for each in more) else _number(None, library, *values)


FUNCTIONS["builtins.int"], FUNCTIONS["builtins.float"] = partial(_converted, "int"), partial(_converted, "float")
FUNCTIONS["builtins.round"] = lambda library, value, digits=None: UNKNOWN if digits is None else some("float")
for _name in ("ceil", "floor", "trunc"):
    FUNCTIONS[f"math.{_name}"] = partial(_number, "int")
for _name in ("add", "sub", "mul", "matmul"):
    FUNCTIONS[f"_operator.{_name}"] = lambda library, a, b, name=_name: operators.binary(library, name, a, b)


# Objects


@models("builtins.isinstance")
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


@models("builtins.getattr")
def _getattr(library: Library, holder: Value, name: Value, default: Value = ANYTHING) -> Value:
    found = library.machine.attribute(holder, name) if isinstance(name, str) else ANYTHING
    return default if found is MISSING else found


@models("builtins.type")
def _type(library: Library, value: Value) -> Value:
    return value.cls if isinstance(value, Object) and value.cls else ANYTHING


@models("functools.wraps")
def _wraps(library: Library, wrapped: Value) -> Value:
    return Native(lambda arguments, _: arguments[0] if arguments else ANYTHING)


@models("builtins.setattr", "builtins.object.__setattr__")
def _setattr(library: Library, holder: Value, name: Value, value: Value) -> Value:
    machine = library.machine
    if isinstance(name, str):
        machine.set_attribute(holder, name, value)
    elif isinstance(holder, Object):
        machine.heap.forget(holder, records=True)
    else:  # it may be anything that the program holds
        machine.heap.forget(tuple(each for frame in machine.frames for each in frame.scope.fields.values()))
    return None


@models("functools.partial")
def _partial(library: Library, callee: Value, /, *arguments: Value, **keywords: Value) -> Value:
    return Bound(callee, arguments, tuple(keywords.items()))


@models("copy.deepcopy")
def _deepcopy(library: Library, value: Value) -> Value:
    return library.machine.heap.copy(value, lambda each: each)


@models("typedtensor._devices.device")
def _device(library: Library, *arguments: Value, **keywords: Value) -> Value:
    return (
        Typed(instance(CPU))
        if arguments == ("cpu",)
        else library.function("typedtensor._devices.device", arguments, keywords)
    )


@models("typedtensor.nn._lora.add_lora", "typedtensor.nn._lora.merge_lora")
def _adapted(library: Library, model: Value, *targets: Value, **options: Value) -> Value:
    library.machine.may_be_frozen = True
    return model


@models("typedtensor._ops.interop.tensor")
def _tensor(library: Library, data: Value, **keywords: Value) -> Value:
    if isinstance(data, Array):
        here = library.machine.place
        data = Tensor(arrays.as_tensor(data).type, History(here, here, here, here))
        keywords.setdefault("device", None)
    return library.function("typedtensor._ops.interop.tensor", [data], keywords)


@models("typedtensor._ops.interop.from_numpy")
def _from_numpy(library: Library, array: Value) -> Value:
    return _tensor(library, array if isinstance(array, Array) else Array((ANY_DIMS,), None))
