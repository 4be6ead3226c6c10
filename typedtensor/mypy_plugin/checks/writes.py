"""`x.at[index].set(value)`. The two objects on the way carry the types of `x` and of `x[index]`."""

from dataclasses import replace

from mypy import nodes
from mypy.types import CallableType, Instance, Type

from typedtensor._rules.ops import OPS
from typedtensor.mypy_plugin.checks.calls import Argument, Call
from typedtensor.mypy_plugin.checks.operations import Operation
from typedtensor.mypy_plugin.encoding.names import TENSOR, anything, instance
from typedtensor.mypy_plugin.reading.site import TAPE, Problem

AT, PLACES = "typedtensor._ops.writes.At", "typedtensor._ops.writes.Places"


def _with_tensors(call: Call, **tensors: Type) -> Call:
    """The call with these in front of its arguments. It shares the list of problems."""
    declared = instance(TENSOR, *[anything()] * 4)
    given = [Argument(name, declared, call.site.adopt(typ)) for name, typ in tensors.items()]
    own: CallableType = call.signature
    signature = own.copy_modified(
        arg_types=[declared] * len(given) + list(own.arg_types),
        arg_kinds=[nodes.ARG_POS] * len(given) + own.arg_kinds,
        arg_names=[*tensors, *own.arg_names],
    )
    return replace(call, signature=signature, arguments=given + call.arguments)


def check(owner: Instance, call: Call) -> Type:
    if owner.type.fullname == AT:
        call.label = "index"
        picked = Operation(_with_tensors(call, x=owner.args[0]), "__getitem__", OPS["__getitem__"]).run()
        return instance(PLACES, owner.args[0], picked)
    call.label = name = "at." + call.key.rpartition(".")[2]
    if call.site.context in call.site.source.discarded:
        advice = f"Write x = x.at[...]{name.removeprefix('at')}(...)."
        call.site.report(
            Problem(TAPE, f"{name}: this gives a copy and changes nothing, but the copy is dropped. {advice}")
        )
    return Operation(_with_tensors(call, x=owner.args[0], picked=owner.args[1]), name, OPS[name]).run()
