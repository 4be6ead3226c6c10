"""The functions of the einops package, whose annotations say that a result has its argument's type, shape and all."""

from dataclasses import replace
from functools import partial

from mypy.types import Type

from typedtensor._rules import patterns
from typedtensor._rules.ops import OPS, Op
from typedtensor.mypy_plugin.checks import functions
from typedtensor.mypy_plugin.checks.calls import Argument, Call
from typedtensor.mypy_plugin.checks.operations import Operation, guarded
from typedtensor.mypy_plugin.encoding.names import anything
from typedtensor.mypy_plugin.encoding.shapes import UNKNOWN_SHAPE
from typedtensor.mypy_plugin.encoding.tensors import read_tensor
from typedtensor.mypy_plugin.reading.values import to_type

FUNCTIONS = [
    *(f"einops.einops.{name}" for name in ("rearrange", "reduce", "repeat", "einsum")),
    *(f"einops.packing.{name}" for name in ("pack", "unpack")),
]


def _text(call: Call, argument: Argument | None) -> str:
    found = argument and guarded(call, lambda: call.values.of(argument.expr, argument.type))
    return found if isinstance(found, str) else ""


def check(call: Call) -> Type:
    name = call.label = call.key.rpartition(".")[2]
    tensors = [replace(each, declared=each.type) for each in call.arguments if read_tensor(each.type)]
    if name == "einsum" and len(tensors) == len(call.arguments) - 1 and (pattern := _text(call, call.arguments[-1])):
        equation = Argument("equation", anything(), to_type(patterns.as_letters(pattern)))
        arguments = [equation, *(replace(each, name="tensors") for each in tensors)]
        return _as_op(call, arguments, ["equation", "tensors"], OPS["einsum"])
    if name in ("rearrange", "reduce", "repeat") and tensors and call.arguments[0].type is tensors[0].type:
        # A reduction takes and gives the dtypes that the method of its name does.
        reduction = OPS.get(_text(call, call.argument("reduction")), Op(name))
        op = replace(reduction, rule=partial(patterns.transformed, name))
        return _as_op(call, [tensors[0], *call.arguments[1:]], call.signature.arg_names, op)
    return functions.map_tensors(functions.result_of(call), lambda each: replace(each, shape=UNKNOWN_SHAPE))


def _as_op(call: Call, arguments: list[Argument], names: list[str | None], op: Op) -> Type:
    signature = call.signature.copy_modified()
    signature.arg_names = names
    return Operation(replace(call, arguments=arguments, signature=signature), call.label, op).run()
