"""A `Loader`'s batches, made of what the program's own data set gives for one sample."""

from dataclasses import replace

from typedtensor._rules.dims import UNKNOWN
from typedtensor.mypy_plugin.encoding.names import PLUGIN_TYPES, instance
from typedtensor.mypy_plugin.encoding.shapes import dim_type, read_dim
from typedtensor.mypy_plugin.encoding.tensors import tape_named
from typedtensor.mypy_plugin.interpreter import arrays
from typedtensor.mypy_plugin.interpreter.functions import models
from typedtensor.mypy_plugin.interpreter.heap import content, scalar_kind
from typedtensor.mypy_plugin.interpreter.library import Library
from typedtensor.mypy_plugin.interpreter.values import (
    ANYTHING,
    MISSING,
    Array,
    Class,
    Dict,
    History,
    Items,
    List,
    Native,
    Object,
    Tensor,
    Value,
    is_size,
)

_NUMBERS = {"bool": "bool_", "int": "int64", "float": "float32"}
_DEEPEST = 8


def _batched(library: Library, sample: Value, batch: Value, depth: int = 0) -> Value:
    heap, here = library.machine.heap, library.machine.place

    def each(part: Value) -> Value:
        return _batched(library, part, batch, depth + 1) if depth < _DEEPEST else ANYTHING

    if isinstance(sample, List) and (kind := scalar_kind(heap.each_of(content(sample)))) in _NUMBERS:
        sample = Array((content(sample).length,), _NUMBERS[kind])
    elif (kind := scalar_kind(sample)) in _NUMBERS:
        sample = Array((), _NUMBERS[kind])
    if isinstance(sample, Array):
        sample = Tensor(arrays.as_tensor(sample).type, History(here, here, here, here))
    match sample:
        case Tensor(type=row):
            return replace(sample, type=replace(row, shape=(batch, *row.shape), tape=tape_named("NoTape")))
        case tuple():
            return tuple(map(each, sample))
        case Dict() if content(sample) is not ANYTHING:
            return heap.new_dict({key: each(held) for key, held in content(sample).items()})
        case Object(cls=Class(record="dataclass" | "namedtuple")):
            record = sample.blank()
            for name, held in sample.fields.items():
                heap.write(record, name, each(held))
            return record
    return ANYTHING


@models("typedtensor.data._loader.Loader")
def _loader(library: Library, data: Value, batch_size: Value, **options: Value) -> Value:
    machine = library.machine
    size = batch_size if is_size(batch_size) else UNKNOWN
    batch = size if options.get("drop_last") is True else read_dim(instance(PLUGIN_TYPES + "Batch", dim_type(size)))

    def batches(*_: Value) -> Value:
        is_indexed = isinstance(data, Object) and data.cls and data.cls.lookup("__getitem__") is not MISSING
        if is_indexed:
            sample = machine.call(machine.attribute(data, "__getitem__"), [UNKNOWN], {})
        else:
            sample = machine.heap.each_of(machine.items(data))
        if (collate := options.get("collate_fn")) is not None:
            made = machine.call(collate, [machine.heap.new_list(Items((), sample, batch))], {})
        else:
            made = _batched(library, sample, batch) if options.get("pad") is None else ANYTHING
        return machine.heap.new_list(Items(rest=made))

    loader = Object(None, None, ())
    machine.heap.write(loader, "__iter__", Native(batches))
    return loader
