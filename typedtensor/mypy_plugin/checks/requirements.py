"""Tape mistakes that show only when a function meets its caller, because its signature omits the tapes.

A body that calls `backward()` requires a traced argument. One in which two results meet requires that neither misses
its gradient. Each requirement is noted with the function, and at a call it is met, broken or passed on to the caller.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mypy import nodes
from mypy.types import CallableType, Instance, Type

from typedtensor import _rules
from typedtensor._rules.ops import OPS
from typedtensor.mypy_plugin.checks import functions, modules
from typedtensor.mypy_plugin.checks.calls import Call
from typedtensor.mypy_plugin.encoding.names import MODULE, in_library, is_a
from typedtensor.mypy_plugin.encoding.tensors import is_callers, is_tape, kind_of, read_tensor
from typedtensor.mypy_plugin.reading.site import TAPE, Problem, Site
from typedtensor.mypy_plugin.summaries import notes, origins, results
from typedtensor.mypy_plugin.summaries.origins import Origin, merged


@dataclass(frozen=True)
class Requirement:
    """`own` must be traced: always, or with `beside`, only if that is traced and `own` would lose a gradient."""

    label: str
    own: Origin
    beside: Origin | None = None
    place: tuple[str, int] | None = None  # the module and line to blame, if not the call

    def to_json(self) -> list[Any]:
        sides = [side for side in (self.own, self.beside) if side]
        rows = [[sorted(each.arguments), sorted(each.floats), each.is_inferred, each.is_traced] for each in sides]
        return [self.label, self.place, *rows]


def _here(site: Site) -> tuple[str, int]:
    return site.checker.tree.fullname, site.context.line


def _takes_a_tape(site: Site) -> bool:
    """Whether the function here has an argument whose tape is the caller's. If not, the types say everything."""
    function = site.checker.scope.current_function()
    if site.is_internal or not isinstance(function, nodes.FuncDef) or not isinstance(function.type, CallableType):
        return False
    return any(tensor and is_callers(tensor.tape) for tensor in map(read_tensor, function.type.arg_types))


def _is_open(requirement: Requirement) -> bool:
    """Whether some caller could break it."""
    own, beside = requirement.own, requirement.beside
    if own.is_traced or beside is None:
        return not own.is_traced
    return bool(own.is_inferred or own.floats) and bool(beside.is_traced or beside.arguments - own.arguments)


def _is_broken(site: Site, requirement: Requirement) -> bool:
    own, beside = requirement.own, requirement.beside
    return not own.arguments and (beside is None or beside.is_traced or site.is_forward)


def _is_own_mistake(requirement: Requirement) -> bool:
    """Whether to blame the function, and not its caller, should the requirement be broken."""
    own, beside = requirement.own, requirement.beside
    if beside is None:  # the caller's, if it was to bring the finished loss
        return own.is_inferred or len(own.arguments) > 1 or own.floats != own.arguments
    # It has traced one side itself, or no argument could trace the other.
    return own.is_inferred and (beside.is_traced or not own.arguments)


def _pass_on(site: Site, requirement: Requirement, key: str) -> None:
    function = site.checker.scope.current_function()
    if not isinstance(function, nodes.FuncDef) or site.source.may_be_skipped(function, site.context.line):
        return
    if requirement.place is None and _is_own_mistake(requirement):
        requirement = replace(requirement, place=_here(site))
    context = site.context
    notes.put(site, function, "requirements", f"{context.line}:{context.end_column}:{key}", requirement.to_json())


def needs_a_tape(site: Site, label: str, expr: nodes.Expression | None) -> None:
    origin = origins.origin_of(site, expr)
    if origin and origin.arguments and not origin.is_traced and not site.is_internal:
        _pass_on(site, Requirement(label, origin), label)


def _operands(call: Call) -> list[Origin | None]:
    return [origin for each in call.arguments for origin in origins.origins_in(call.site, each.expr, each.type)]


def _meet(call: Call, is_trainable: bool) -> None:
    """The call computes a float from all its tensors, and from parameters if `is_trainable`."""
    site, operands = call.site, _operands(call)
    for index, own in enumerate(operands):
        beside = merged(each for place, each in enumerate(operands) if each and place != index)
        requirement = Requirement(call.label, own, beside) if own else None
        if (
            requirement and _is_open(requirement) and not _is_broken(site, requirement)
        ):  # the types have shown what is broken
            _pass_on(site, requirement, str(index))
    _remember(site, operands, is_trainable)


def _remember(site: Site, operands: Sequence[Origin | None], is_trainable: bool, keeps_gradient: bool = True) -> None:
    total = merged(filter(None, operands))
    total = total if keeps_gradient else total.without_gradient()
    origins.remember(site, replace(total, is_inferred=total.is_inferred or is_trainable) if all(operands) else None)


def after_op(call: Call, name: str, result: Type) -> None:
    site = call.site
    if OPS[name].tape or not _takes_a_tape(site):
        return
    tensors = [(each.expr, tensor) for each in call.arguments if (tensor := read_tensor(each.type))]
    weights = [expr for expr, tensor in tensors if is_tape(tensor.tape, "Weight")]
    made = read_tensor(result)
    if name.startswith("backward"):
        needs_a_tape(site, call.label, tensors[0][0] if tensors else None)
    elif name == "on_tape_of":
        first, *others = _operands(call) or [None]
        lent = [each and each.without_gradient() for each in others]
        _remember(site, [None] if weights else [first, *lent], is_trainable=False)
    elif made is None or kind_of(made.dtype) in ("int", "bool"):
        _remember(site, _operands(call), is_trainable=False, keeps_gradient=name in ("chunk", "split"))
    else:
        _meet(call, is_trainable=any(not site.may_be_frozen(each) for each in weights))


def after_call(call: Call, owner: Instance | None) -> None:
    """For any call but an op's: test the callee's requirements, and note where its result has its tape from."""
    site, noted = call.site, functions.notes_of(call, owner)
    is_followed = _takes_a_tape(site)
    if "requirements" not in noted and not is_followed:
        return
    may_train = not site.may_be_frozen(functions.holder_of(call))
    _check(call, noted, may_train)
    if not is_followed:
        return
    is_trainable, passes_tape_on = results.is_inferred(noted), not in_library(call.key) and functions.omits_tape(call)
    if is_a(owner, MODULE) and call.key.endswith(".__call__"):
        is_trainable = is_trainable or modules.holds_parameters(call, owner)
        definer = owner.type.get_containing_type_info("__call__")
        if definer is None or definer.fullname in (MODULE, modules.SEQUENTIAL, modules.RESIDUAL):
            passes_tape_on = modules.keeps_tape(call, owner)
        elif in_library(definer.fullname):
            _meet(call, is_trainable and may_train)
            return
    # A user's function may detach anything, so an argument's missing gradient need not be the result's.
    _remember(site, _operands(call) if passes_tape_on else [None], is_trainable and may_train, keeps_gradient=False)


def _given(call: Call, name: str) -> Origin | None:
    argument = call.argument(name)
    tensor = read_tensor(argument.type) if argument and not argument.is_starred else None
    if argument is None or tensor is None or is_tape(tensor.tape, "Weight"):
        return None
    return origins.origin_of(call.site, argument.expr)


def _at_call(call: Call, row: list[Any], may_train: bool) -> Origin | None:
    """An origin inside the callee, in the caller's terms."""
    arguments, floats, is_inferred, is_traced = row
    found = [Origin(is_inferred=is_inferred and may_train, is_traced=is_traced)]
    for name in arguments:
        if (given := _given(call, name)) is None:
            return None
        found.append(given if name in floats else given.without_gradient())
    return merged(found)


def _check(call: Call, noted: notes.Notes, may_train: bool) -> None:
    """Test the callee's requirements. With `may_train`, its layers are known not to be frozen."""
    site = call.site
    for index, (label, place, *rows) in enumerate(noted.get("requirements", {}).values()):
        sides = [side for row in rows if (side := _at_call(call, row, may_train))]
        if len(sides) != len(rows):
            continue
        is_near = place is not None and place[0] == site.checker.tree.fullname
        requirement = Requirement(label, sides[0], sides[1] if sides[1:] else None, tuple(place) if is_near else None)
        if _is_open(requirement) and _is_broken(site, requirement):
            site.report(_problem(call, requirement))
            return
        if _is_open(requirement):
            _pass_on(site, requirement, f"of {index}")


def _problem(call: Call, requirement: Requirement) -> Problem:
    word = _rules.untraced_backward if requirement.beside is None else _rules.lost_gradient
    # Where other calls trace their arguments, the function is as it was meant, and this call is not.
    if requirement.place is None or (requirement.beside is None and call.label in call.site.source.given_a_tape):
        return Problem(TAPE, word(f"{call.label}: {requirement.label}"))
    return Problem(
        TAPE, f"{word(requirement.label)} A call of {call.label} leads here.", nodes.Context(requirement.place[1])
    )
