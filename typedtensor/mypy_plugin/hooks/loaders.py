"""The type of a loader's batches, worked out from its samples' as `collate` works out the batches."""

from dataclasses import dataclass, replace

from mypy import nodes
from mypy.plugin import AttributeContext, FunctionContext
from mypy.types import Instance, LiteralType, TupleType, Type, TypedDictType, UnionType, UnpackType, get_proper_type

from typedtensor._rules.dims import UNKNOWN, Size
from typedtensor._rules.solver import ANY_DIMS, Rest, Shape
from typedtensor._rules.tapes import PLAIN
from typedtensor.mypy_plugin.encoding.names import BATCH, CPU, PLUGIN_TYPES, TUPLE, anything, find, instance, is_a
from typedtensor.mypy_plugin.encoding.shapes import dim_type, read_dim
from typedtensor.mypy_plugin.encoding.tensors import TensorType, dtype_named, read_tensor, tape_in
from typedtensor.mypy_plugin.reading.operands import NUMBER_DTYPES, batch_length
from typedtensor.mypy_plugin.reading.site import Site
from typedtensor.mypy_plugin.reading.values import Values, item_type

LOADER = "typedtensor.data._loader.Loader"
COLLATE = "typedtensor.data._collate.collate"
FIELDS = PLUGIN_TYPES + "Fields"

_DEEPEST = 8  # a dataclass may hold its own kind


def of_loader(site: Site, context: FunctionContext) -> Type:
    result = get_proper_type(context.default_return_type)
    data, size = _given(context, "data"), _given(context, "batch_size")
    if not isinstance(result, Instance) or not data or not size or _given(context, "collate_fn"):
        return result
    count, drops = dim_type(Values(site).size(*size)), _given(context, "drop_last")
    batch = batch_length(count, drops[0] if drops else None)
    return result.copy_modified(args=[_batch_of(site, context, _sample_of(site, data[1]), batch)])


def of_collate(site: Site, context: FunctionContext) -> Type:
    samples = _given(context, "samples")
    return _batch_of(site, context, (samples and item_type(samples[1])) or anything(), instance(BATCH))


def field(name: str, site: Site, context: AttributeContext) -> Type:
    """An attribute of a batch of dataclasses or named tuples."""
    holder = get_proper_type(context.type)
    holder = holder.partial_fallback if isinstance(holder, TupleType) else holder
    fields = get_proper_type(holder.args[0]) if is_a(holder, FIELDS) else None
    return fields.items.get(name, anything()) if isinstance(fields, TypedDictType) else anything()


def _given(context: FunctionContext, name: str) -> tuple[nodes.Expression, Type] | None:
    """An argument, unless it is left out or None."""
    place = context.callee_arg_names.index(name)
    expr = context.args[place][0] if context.args[place] else None
    if expr is None or (isinstance(expr, nodes.NameExpr) and expr.name == "None"):
        return None
    return expr, anything() if context.arg_kinds[place][0].is_star() else get_proper_type(context.arg_types[place][0])


def _sample_of(site: Site, data: Type) -> Type:
    data = get_proper_type(data)
    is_indexed = isinstance(data, Instance) and data.type.has_readable_member("__getitem__")
    if is_indexed and isinstance(data, Instance) and all(base.name != "IterableDataset" for base in data.type.mro):
        return site.infer(nodes.IndexExpr(nodes.TempNode(data), nodes.TempNode(instance("builtins.int"))))
    method = nodes.MemberExpr(nodes.TempNode(data), "__iter__")
    return item_type(site.infer(nodes.CallExpr(method, [], [], []))) or anything()


def _batch_of(site: Site, context: FunctionContext, sample: Type, batch: Type) -> Type:
    pad, padded = _given(context, "pad"), set[str]()
    if pad and isinstance(written := Values(site).definition(pad[0]), nodes.DictExpr):
        keys = [key for key, _ in written.items]
        if not all(isinstance(key, (nodes.StrExpr, nodes.IntExpr)) for key in keys):
            return anything()
        padded = {str(key.value) for key in keys if isinstance(key, (nodes.StrExpr, nodes.IntExpr))}
    elif pad:
        if not any(is_a(get_proper_type(pad[1]), name) for name in NUMBER_DTYPES):
            return anything()
        padded = {""}
    return _Field(site, read_dim(batch), frozenset(padded)).batched(sample)


@dataclass(frozen=True)
class _Field:
    site: Site
    batch: Size
    padded: frozenset[str]
    path: tuple[str, ...] = ()

    def inner(self, key: object) -> "_Field":
        return replace(self, path=(*self.path, str(key)))

    def batched(self, sample: Type) -> Type:
        typ = get_proper_type(sample)
        typ = typ.fallback if isinstance(typ, LiteralType) else typ
        if len(self.path) > _DEEPEST or isinstance(typ, UnionType):
            return anything()
        if row := read_tensor(typ):
            return self._stacked(row.shape, row.dtype)
        if isinstance(typ, TypedDictType):
            return self._record({key: self.inner(key).batched(each) for key, each in typ.items.items()})
        if isinstance(typ, TupleType):
            return self._of_tuple(typ)
        return self._of_instance(typ) if isinstance(typ, Instance) else anything()

    def _of_tuple(self, typ: TupleType) -> Type:
        if any(isinstance(each, UnpackType) for each in typ.items):
            return anything()
        names = typ.partial_fallback.type.metadata.get("namedtuple", {}).get("fields")
        keys = names or range(len(typ.items))
        items = {str(key): self.inner(key).batched(each) for key, each in zip(keys, typ.items, strict=False)}
        fallback = instance(FIELDS, self._record(items)) if names else instance(TUPLE, anything())
        return TupleType(list(items.values()), fallback)

    def _of_instance(self, typ: Instance) -> Type:
        shape: Shape = ()
        inner: Type = typ
        while is_a(inner := get_proper_type(inner), "builtins.list"):
            shape, inner = (*shape, UNKNOWN), inner.args[0]
        if dtype := next((dtype for name, dtype in NUMBER_DTYPES.items() if is_a(inner, name)), None):
            return self._stacked(shape, dtype_named("float64" if is_a(inner, "numpy.float64") else dtype))
        if is_a(inner, "builtins.str") or is_a(inner, "builtins.bytes"):
            return instance("builtins.list", typ.copy_modified(last_known_value=None))
        if typ.type.fullname in ("numpy.ndarray", "torch._tensor.Tensor"):
            return self._stacked((ANY_DIMS,), anything())
        if typ.type.fullname == "builtins.dict":
            is_mixed = not self._is_padded() and bool(self.padded)  # only some keys may be padded
            return typ.copy_modified(
                args=[typ.args[0], anything() if is_mixed else self.inner("").batched(typ.args[1])]
            )
        if "dataclass" in typ.type.metadata:
            names = [each["name"] for each in typ.type.metadata["dataclass"]["attributes"]]
            held = {name: self.site.infer(nodes.MemberExpr(nodes.TempNode(typ), name)) for name in names}
            return instance(FIELDS, self._record({name: self.inner(name).batched(x) for name, x in held.items()}))
        return anything()

    def _is_padded(self) -> bool:
        return any(".".join(self.path[:end]) in self.padded for end in range(len(self.path) + 1))

    def _stacked(self, shape: Shape, dtype: Type) -> Type:
        if not shape or not self._is_padded():
            return self._tensor(shape, dtype)
        padded = find("typedtensor.data._collate.Padded")
        if isinstance(shape[0], Rest) or not isinstance(padded, nodes.TypeInfo):  # it may have no axis to pad
            return anything()
        parts = [self._tensor((UNKNOWN, *shape[1:]), dtype), self._tensor((UNKNOWN,), dtype_named("bool_"))]
        return TupleType(parts, Instance(padded, parts))

    def _tensor(self, shape: Shape, dtype: Type) -> Type:
        return TensorType((self.batch, *shape), dtype, instance(CPU), tape_in(PLAIN)).write()

    @staticmethod
    def _record(items: dict[str, Type]) -> Type:
        return TypedDictType(items, set(items), set(), instance("typing._TypedDict"))
