"""Gradients that would be lost: an untraced result of a parameter that later meets a tape."""

from collections.abc import Sequence

from mypy import nodes
from mypy.types import Type

from typedtensor import _rules
from typedtensor.mypy_plugin.calls import Call
from typedtensor.mypy_plugin.names import MODULE, is_a
from typedtensor.mypy_plugin.site import TAPE, Problem, Site
from typedtensor.mypy_plugin.tensors import is_callers, is_tape, merge_tapes, read_tensor, taint_of, tainted


def meet(call: Call, tapes: Sequence[Type], is_trainable: bool = False) -> Type:
    """The tape of a float that is computed from tensors on `tapes`, and from parameters if `is_trainable`."""
    merged = merge_tapes(tapes)
    # The caller's tape may well be none. In a forward pass, though, it will be a real one some day.
    if is_tape(merged, "Traced") or (is_callers(merged) and call.site.is_forward):
        taints = {taint_of(tape) for tape in tapes}
        if "gradient" in taints:
            call.complain(TAPE, _rules.gradient_meets_tape(call.label))
        elif "inferred" in taints:
            call.complain(TAPE, _rules.lost_gradient(call.label))
    return tainted("inferred") if is_trainable and is_tape(merged, "NoTape") and not taint_of(merged) else merged


def check_stored(site: Site, result: Type) -> None:
    """An op on parameters gives no parameter, so a module must not keep it."""
    tensor = read_tensor(result)
    if tensor is None or not is_tape(tensor.tape, "Weight") or not isinstance(site.context, nodes.Expression):
        return
    statement = site.source.assignments.get(site.context)
    for target in statement.lvalues if statement else ():
        if isinstance(target, nodes.MemberExpr) and is_a(holder := site.type_of(target.expr), MODULE):
            site.report(Problem(TAPE, _rules.stored_expression(f"{holder.type.name}.{target.name}")))


def check_backward(call: Call, tape: Type) -> None:
    if is_tape(tape, "NoTape"):
        call.complain(TAPE, _rules.untraced_backward(call.label))
