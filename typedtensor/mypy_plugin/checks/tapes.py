"""Gradients that would be lost: an untraced result of a parameter that later meets a tape."""

from collections.abc import Sequence

from mypy import nodes
from mypy.types import Type

from typedtensor import _rules
from typedtensor._errors import TapeError
from typedtensor._rules.tapes import check_may_join
from typedtensor.mypy_plugin.checks.calls import Call
from typedtensor.mypy_plugin.encoding.names import MODULE, is_a
from typedtensor.mypy_plugin.encoding.tensors import is_callers, is_tape, merge_tapes, read_tensor, state_of
from typedtensor.mypy_plugin.reading.site import TAPE, Problem, Site


def meet(call: Call, tapes: Sequence[Type], is_trainable: bool = False) -> Type:
    """The tape of a float that is computed from tensors on `tapes`, and from parameters if `is_trainable`."""
    merged = merge_tapes(tapes, is_trainable)
    # The caller's tape may well be none. In a forward pass, though, it will be a real one some day.
    if is_tape(merged, "Traced") or (is_callers(merged) and call.site.is_forward):
        try:
            check_may_join(
                call.label, max((state_of(each) or 0 for each in tapes if is_tape(each, "NoTape")), default=0)
            )
        except TapeError as error:
            call.complain(TAPE, str(error))
    return merged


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
