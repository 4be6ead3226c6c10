"""Checks a call of one of the library's ops, and works out the type of its result."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from mypy.nodes import FloatExpr
from mypy.types import Instance, NoneType, TupleType, Type, get_proper_type

from typedtensor import _rules
from typedtensor._dtypes import float32
from typedtensor._errors import ShapeError
from typedtensor._rules import Kind, ambiguity, windows
from typedtensor._rules.dims import UNKNOWN, Undecided
from typedtensor._rules.ops import ACCEPTS, Op
from typedtensor._rules.solver import ANY_DIMS, Rest, Shape, clash
from typedtensor.mypy_plugin.checks import tapes
from typedtensor.mypy_plugin.checks.calls import Argument, Call
from typedtensor.mypy_plugin.checks.strict import check_kept
from typedtensor.mypy_plugin.encoding import ranks
from typedtensor.mypy_plugin.encoding.names import (
    CPU,
    TENSOR,
    TUPLE,
    anything,
    instance,
    is_a,
    members,
    mentions_ours,
    tuple_of,
)
from typedtensor.mypy_plugin.encoding.shapes import UNKNOWN_SHAPE, found_size
from typedtensor.mypy_plugin.encoding.tensors import (
    TensorType,
    clearest,
    devices_differ,
    dtype_class,
    dtype_named,
    dtypes_differ,
    is_any,
    is_tape,
    kind_of,
    name_of,
    read_tensor,
    tape_named,
    unknown_tensor,
    untainted,
)
from typedtensor.mypy_plugin.reading import operands
from typedtensor.mypy_plugin.reading.site import AMBIGUOUS, DEVICE, DTYPE, SHAPE, TAPE

# Whatever these are, the rank of the result is the same.
_PER_AXIS = frozenset(
    {"stride", "padding", "output_padding", "dilation", "size", "scale", "kernel_size", "output_size"}
)
_MAX_PARTS = 64


@lru_cache(maxsize=512)
def parameters_of(rule: Callable[..., Any]) -> tuple[inspect.Parameter, ...]:
    return tuple(inspect.signature(rule).parameters.values())


def finds_a_size(op: Op) -> bool:
    return op.rule is not None and any(each.name == "found" for each in parameters_of(op.rule))


def tensor_in(argument: Argument) -> TensorType | None:
    """The tensor that an argument is or may be."""
    if not any(is_a(each, TENSOR) for each in members(argument.declared)) or argument.is_starred:
        return None
    if is_any(argument.type):
        return unknown_tensor()
    return next(filter(None, [read_tensor(argument.type), *map(read_tensor, members(argument.type))]), None)


def value_of(call: Call, argument: Argument) -> Any:
    """What a shape rule is given for an argument."""
    if (tensor := tensor_in(argument)) is not None:
        return tensor.shape
    for member in members(argument.type) if mentions_ours(argument.declared) else ():
        if isinstance(member, TupleType) and all(map(read_tensor, member.items)):
            return [tensor.shape for tensor in map(read_tensor, member.items) if tensor]
    if read_tensor(argument.declared):  # mypy has said that this is no tensor
        raise Undecided
    takes = members(argument.declared)
    if all(any(is_a(each, kind) for each in takes) for kind in (TENSOR, "builtins.float")):
        if operands.number_dtype(argument.type):
            return ()  # a number in a tensor's place
        if not isinstance(argument.type, NoneType):
            raise Undecided
    try:
        return call.values.of(argument.expr, argument.type)
    except Undecided:
        if argument.name in _PER_AXIS and not any(isinstance(each, NoneType) for each in members(argument.type)):
            return UNKNOWN
        raise


def rule_arguments(call: Call, rule: Callable[..., Any]) -> tuple[list[Any], dict[str, Any]]:
    names = [call.receiver.name] if call.receiver else []
    names += [name or "" for name in call.signature.arg_names]
    wanted = parameters_of(rule)
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    for place, parameter in enumerate(wanted):
        is_by_name = parameter.name in names or parameter.default is not parameter.empty
        name = parameter.name if is_by_name else names[min(place, len(names) - 1)]
        given = [each for each in call.arguments if each.name == name]
        if parameter.kind is parameter.VAR_KEYWORD:
            named = [each for each in call.arguments if each.name == names[-1]]
            if any(each.is_starred for each in named):
                raise Undecided
            keywords |= {each.keyword: call.values.size(each.expr, each.type) for each in named if each.keyword}
        elif parameter.kind is parameter.VAR_POSITIONAL:
            for each in given:
                positional += call.values.sequence(each.expr) if each.is_starred else [value_of(call, each)]
        elif any(each.is_starred for each in given) or (not given and parameter.default is parameter.empty):
            raise Undecided
        elif parameter.default is parameter.empty:
            positional.append(value_of(call, given[0]))
        elif given:
            keywords[parameter.name] = value_of(call, given[0])
    return positional, keywords


def guarded(call: Call, compute: Callable[[], Any]) -> Any:
    """What a rule gives, or None if it cannot tell or finds a mistake."""
    try:
        return compute()
    except ambiguity.Ambiguous as doubt:
        call.complain(AMBIGUOUS, str(doubt))
    except (ShapeError, IndexError) as error:
        call.complain(TAPE if call.key.endswith(("backward", "backward_step")) else SHAPE, str(error))
    except Undecided:
        pass
    return None


def check_broadcast(call: Call, shapes: Sequence[Shape]) -> Shape:
    shape = guarded(call, lambda: ranks.apply(partial(_rules.broadcast, call.label), *shapes))
    if shape is not None and not any(ANY_DIMS in each for each in shapes):
        guarded(call, lambda: ranks.apply(partial(ambiguity.check_broadcast, call.label), *shapes))
    return UNKNOWN_SHAPE if shape is None else shape


def _joined(name: str, counts: list[Any], tensors: Sequence[Shape], axis: int = 0) -> Shape:
    """`concat` or `stack`, where each tensor stands for a number of like ones."""
    shape: Shape = getattr(_rules, name)(tensors, axis)
    axis = _rules.axis_index(name, shape, axis)
    sizes = [count * (each[axis] if name == "concat" else 1) for each, count in zip(tensors, counts, strict=True)]
    return _rules.replaced(shape, axis, sum(sizes))


def _expected(x: Shape, *dims: Any) -> Shape:
    """`expect_shape` is how a program says that two symbols are equal, so only numbers and ranks can be wrong."""
    try:
        return _rules.expect_shape(x, *dims)
    except ShapeError:
        wanted = _rules.spread(dims)
        if len(wanted) != len(x) or any(
            type(a) is type(b) is int and b not in (a, -1) for a, b in zip(x, wanted, strict=True)
        ):
            raise
        return tuple(have if want == -1 else want for have, want in zip(x, wanted, strict=True))


def require(call: Call, dtype: Type, needs: Kind | None) -> None:
    if needs and kind_of(dtype) not in (None, *ACCEPTS[needs]):
        call.complain(DTYPE, _rules.wrong_dtype(call.label, name_of(dtype), needs))


class Operation:
    def __init__(self, call: Call, name: str, op: Op) -> None:
        self.call, self.name, self.op = call, name, op
        self.tensors = [(each, tensor) for each in call.arguments if (tensor := tensor_in(each))]

    def run(self) -> Type:
        shape = guarded(self.call, self._shape)
        if shape is None:
            unknown = UNKNOWN_SHAPE if self.op.rank is None else (UNKNOWN,) * self.op.rank
            shape = self.tensors[0][1].shape if self.op.keeps_shape and self.tensors else unknown
        dtype = self._dtype()
        result = TensorType(UNKNOWN_SHAPE, dtype, self._device(), self._tape(dtype))
        if self.name == "item" and kind_of(dtype) in ("int", "bool"):
            return instance(f"builtins.{kind_of(dtype)}")
        if self.name in ("assign", "item", "backward", "backward_step", "allclose"):
            return self.call.signature.ret_type
        shapes = shape if isinstance(shape, list) else [shape]
        # What is cut out of a tensor, or joined from a list, may well have a size that only the run time knows.
        vague_dims = self.name in ("__getitem__", "concat", "stack", "expect_shape", "topk", "split")
        check_kept(self.call, [tensor.shape for _, tensor in self.tensors], shapes, vague_dims)
        return self._wrapped([replace(result, shape=each) for each in shapes], isinstance(shape, list))

    def _wrapped(self, results: list[TensorType], is_counted: bool) -> Type:
        if self.name == "meshgrid" and len(results) == len(self.tensors):  # each comes from one tensor alone
            results = [replace(grid, tape=x.tape) for grid, (_, x) in zip(results, self.tensors, strict=True)]
        if len(results) > _MAX_PARTS:
            results, is_counted = [replace(results[0], shape=ranks.common([each.shape for each in results]))], False
        types = [each.write() for each in results]
        if self.name in ("chunk", "split", "meshgrid"):
            return tuple_of(types) if is_counted else instance(TUPLE, types[0])
        if self.name == "unique" and not is_counted:
            return anything()
        if self.name == "topk" or (self.name == "unique" and len(results) > 1):
            others = [replace(x, dtype=dtype_named("int64"), tape=untainted(x.tape)) for x in results[1:] or results]
            return tuple_of([types[0], *[each.write() for each in others]])
        declared = get_proper_type(self.call.signature.ret_type)
        if isinstance(declared, TupleType):  # the rule gave a shape for each part, or could not tell any
            return tuple_of(types if is_counted else types * len(declared.items))
        return (
            declared.copy_modified(args=types)
            if self.name == "__iter__" and isinstance(declared, Instance)
            else types[0]
        )

    def _shape(self) -> Any:
        call, rule = self.call, self.op.rule
        shapes = [tensor.shape for _, tensor in self.tensors]
        if self.op.broadcasts:
            return check_broadcast(call, shapes) if len(shapes) > 1 else shapes[0] if shapes else None
        if self.name == "__getitem__":
            return self._indexed()
        if self.name in ("concat", "stack"):
            return self._joined()
        if rule is None:
            return shapes[0] if shapes else None
        if self.name == "einsum" and any(each.is_starred for each in call.arguments):
            return None
        positional, keywords = rule_arguments(call, rule)
        if finds_a_size(self.op):
            keywords["found"] = found_size(f"{self.name}@{call.site.context.line}:{call.site.context.column + 1}")
        if self.name == "chunk" and not (type(positional[1]) is int and positional[1] <= _MAX_PARTS):
            rule = _rules.chunk_shape
        shape = ranks.apply(_expected if self.name == "expect_shape" else rule, *positional, **keywords)
        if self.name == "reshape" and ANY_DIMS not in (*positional[0], *shape):
            guarded(call, lambda: ranks.apply(ambiguity.check_reshape, positional[0], shape))
        if self.name.startswith("conv") and (bias := call.argument("bias")) and (given := tensor_in(bias)):
            channels = (
                shape[1:2] if len(shape) > 1 and not any(isinstance(each, Rest) for each in shape) else (UNKNOWN,)
            )
            if clash(channels, given.shape):
                raise windows.wrong_bias(call.label, channels, given.shape)
        return shape

    def _indexed(self) -> Any:
        (receiver, x), index = self.tensors[0], self.call.arguments[1]
        found: list[TensorType] = []
        try:
            items = operands.index_items(self.call.values, index.expr, index.type, found)
        finally:
            self.tensors = [(receiver, x), *((index, tensor) for tensor in found)]
        for tensor in found:
            if kind_of(tensor.dtype) == "float":
                self.call.complain(DTYPE, _rules.wrong_dtype("index", name_of(tensor.dtype), "index"))
        return ranks.apply(_rules.getitem, x.shape, items)

    def _joined(self) -> Any:
        sequence, axis = self.call.argument("tensors"), self.call.argument("axis")
        if sequence is None or sequence.is_starred:
            return None
        runs = list(operands.runs_of(self.call.values, sequence.expr, get_proper_type(sequence.type)))
        runs = [(read_tensor(self.call.site.adopt(tensor.write())) or tensor, count) for tensor, count in runs]
        self.tensors = [(sequence, tensor) for tensor, _ in runs]
        rule = partial(_joined, self.name, [count for _, count in runs])
        return ranks.apply(rule, [tensor.shape for tensor, _ in runs], value_of(self.call, axis) if axis else 0)

    def _operand_dtypes(self) -> list[Type]:
        """The dtypes that must agree, once masks and indices have been checked."""
        dtypes: list[Type] = []
        for argument, tensor in self.tensors:
            name = argument.name
            if name in self.op.masks or name in self.op.indices:
                require(self.call, tensor.dtype, "bool" if name in self.op.masks else "index")
            elif name not in self.op.free and not (self.name == "__getitem__" and dtypes):
                dtypes.append(tensor.dtype)
        if self.name == "cross_entropy" and len(self.tensors) > 1:
            logits, target = self.tensors[0][1], self.tensors[1][1]
            if ANY_DIMS not in logits.shape + target.shape and not self.call.problems:
                if len(target.shape) == len(logits.shape):
                    dtypes.append(target.dtype)
                else:
                    require(self.call, target.dtype, "index")
        return dtypes

    def _dtype(self) -> Type:
        call, op = self.call, self.op
        dtypes = self._operand_dtypes()
        dtype = clearest(dtypes) if dtypes else dtype_named("int64") if self.name == "bincount" else anything()
        for other in dtypes[1:]:
            if dtypes_differ(dtypes[0], other):
                call.complain(DTYPE, _rules.dtype_mismatch(call.label, name_of(dtypes[0]), name_of(other)))
                dtype = anything()
        require(self.call, dtype, op.takes)
        scalars = [each for each in call.arguments if each.name in op.scalars and not read_tensor(each.type)]
        numbers = {operands.number_dtype(each.type) for each in scalars if not isinstance(each.type, NoneType)}
        if "float32" in numbers and kind_of(dtype) in ("int", "bool") and not self._fills_whole():
            call.complain(DTYPE, _rules.scalar_mismatch(call.label, name_of(dtype)))
        if any(problem.code is DTYPE for problem in call.problems):
            return anything() if op.gives != "bool_" else dtype_named("bool_")
        if (asked := call.argument("dtype")) and not isinstance(asked.type, NoneType):
            dtype = anything() if asked.is_starred else operands.dtype_given(asked.type, asked.expr)
            require(self.call, dtype, "float" if self.name in ("rand", "randn") else None)
            return dtype
        if op.gives == "numbers":
            name = operands.widest(numbers)
            return dtype if dtypes or name is None else dtype_named(name)
        # Where only the operands' kind is known, or nothing is, they are taken for floats.
        known = dtype_class(dtype)
        return (
            dtype_named(op.result_dtype(known or float32).__name__) if known or op.gives not in (None, "sum") else dtype
        )

    def _fills_whole(self) -> bool:
        """`full_like` takes 1.0 for an integer, so only a literal fraction is sure to be refused."""
        value = self.call.argument("value") if self.name == "full_like" else None
        return value is not None and not (isinstance(value.expr, FloatExpr) and not value.expr.value.is_integer())

    def _device(self) -> Type:
        if (asked := self.call.argument("device")) is not None:
            return device_given(asked)
        devices = [tensor.device for _, tensor in self.tensors[: 1 if self.name == "on_tape_of" else None]]
        for other in devices[1:]:
            if devices_differ(devices[0], other):
                message = _rules.device_mismatch(self.call.label, name_of(devices[0]), name_of(other))
                self.call.complain(DEVICE, message)
                return anything()
        if devices:
            return clearest(devices)
        return instance(CPU) if self._creates else anything()

    @property
    def _creates(self) -> bool:
        return "device" in self.call.signature.arg_names

    def _tape(self, dtype: Type) -> Type:
        call, found = self.call, [tensor.tape for _, tensor in self.tensors]
        if self.op.tape:
            return tape_named(self.op.tape)
        if not found:
            return tape_named("NoTape") if self._creates else anything()
        if self.name.startswith("backward"):
            tapes.check_backward(call, found[0])
        if self.name == "assign":
            return found[0]
        if self.name == "on_tape_of" and len(found) > 1:
            if is_tape(found[1], "Weight") and is_tape(found[0], "NoTape"):
                tapes.meet(call, [found[0], tape_named("Traced")])  # a weight brings its tape along here
                return found[1]
            found[1] = untainted(found[1])
        if kind_of(dtype) in ("int", "bool"):  # no gradient passes through these, so none is lost later
            return untainted(tapes.meet(call, found))
        weights = [argument.expr for argument, tensor in self.tensors if is_tape(tensor.tape, "Weight")]
        return tapes.meet(call, found, is_trainable=any(not call.site.may_be_frozen(each) for each in weights))


def device_given(argument: Argument) -> Type:
    options = members(argument.type)
    if argument.is_starred or (len(options) > 1 and any(isinstance(each, NoneType) for each in options)):
        return anything()
    return instance(CPU) if isinstance(options[0], NoneType) else argument.type


def make_tensor(call: Call) -> Type:
    """`tt.tensor` and `tt.from_numpy`, whose shape and dtype are their data's."""
    data, asked, device = call.arguments[0], call.argument("dtype"), call.argument("device")
    found = None if data.is_starred else guarded(call, lambda: operands.literal_data(call.values, data.expr, data.type))
    shape, dtype = found or (UNKNOWN_SHAPE, anything())
    if asked and not isinstance(asked.type, NoneType):
        dtype = operands.dtype_given(asked.type, asked.expr)
    place = device_given(device) if device else anything() if read_tensor(data.type) else instance(CPU)
    return TensorType(shape, dtype, place, tape_named("NoTape")).write()
