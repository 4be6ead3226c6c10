"""Calls of the library's ops and layers. They go to the checks that mypy's own calls go to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from mypy import errorcodes, nodes
from mypy.erasetype import erase_typevars
from mypy.subtypes import is_subtype
from mypy.types import CallableType, FunctionLike, Instance, Type

from typedtensor._rules import dims
from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.ops import OPS
from typedtensor._rules.solver import ANY_DIMS, Rest
from typedtensor.mypy_plugin import report
from typedtensor.mypy_plugin.checks import dispatch
from typedtensor.mypy_plugin.checks.calls import Argument, Call, no_signature
from typedtensor.mypy_plugin.checks.operations import Operation, finds_a_size
from typedtensor.mypy_plugin.encoding.names import BATCHES, MODULE, TENSOR, find, is_a, parts
from typedtensor.mypy_plugin.encoding.signatures import erased, role_of
from typedtensor.mypy_plugin.encoding.tensors import SLOTS, described, unknown_tensor
from typedtensor.mypy_plugin.interpreter import blame, habits
from typedtensor.mypy_plugin.interpreter.blame import Clash
from typedtensor.mypy_plugin.interpreter.doubts import Evidence
from typedtensor.mypy_plugin.interpreter.encoding import (
    as_sizes,
    expression_of,
    frozen,
    key_of,
    tensors_in,
    type_of,
    value_of,
)
from typedtensor.mypy_plugin.interpreter.machine import Machine
from typedtensor.mypy_plugin.interpreter.values import ANYTHING, History, Items, Object, Tensor, Typed, Value
from typedtensor.mypy_plugin.reading.site import AMBIGUOUS, Problem, Site


class _Site(Site):
    """The interpreter knows what the checks would otherwise guess from the code around a call."""

    def __init__(self, machine: Machine) -> None:
        vars(self).update(vars(machine.site), context=nodes.Context(), owner=None, function=None, is_strict=False)
        self._machine = machine

    placement = None

    def may_be_frozen(self, expr: nodes.Expression | None) -> bool:
        return self._machine.may_be_frozen


@dataclass(frozen=True)
class _Outcome:
    result: Type | None
    problems: tuple[Problem, ...] = ()
    clash: Clash | None = None
    refusal: str | None = None  # why Python would not make the call


@dataclass(frozen=True)
class _Request:
    """A call of the function `name`, or of that method of the first argument."""

    name: str
    is_method: bool
    arguments: tuple[Value, ...]
    keywords: tuple[tuple[str, Value], ...]


class Library:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.site = machine, _Site(machine)
        self._types: dict[tuple[Type | None, str], Type] = {}
        self._outcomes: dict[object, _Outcome] = {}

    def type_named(self, name: str, owner: Type | None = None) -> Type:
        """The type of a global by its full name, or of a member of `owner`."""
        if (owner, name) not in self._types:
            expr: nodes.RefExpr = nodes.MemberExpr(nodes.TempNode(owner), name) if owner else nodes.NameExpr(name)
            if not owner and isinstance(node := find(name), nodes.SymbolNode):
                expr.node, expr.kind, expr.fullname = node, nodes.GDEF, name
            self._types[owner, name] = self.site.infer(expr)
        return self._types[owner, name]

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For calls that the program does not make, which are neither reported nor counted."""
        machine = self.machine
        kept, machine.met, machine.evidence = (machine.met, machine.evidence), None, Evidence()
        try:
            with machine.muted():
                yield
        finally:
            machine.met, machine.evidence = kept

    def function(self, fullname: str, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        return self._call(_Request(fullname, False, frozen(tuple(arguments)), frozen(tuple(keywords.items()))))

    def method(
        self,
        receiver: Value,
        name: str,
        arguments: Sequence[Value] = (),
        keywords: dict[str, Value] | None = None,
        layer: Object | None = None,
    ) -> Value:
        named = frozen(tuple(keywords.items())) if keywords else ()
        return self._call(_Request(name, True, frozen((receiver, *arguments)), named), layer)

    def _call(self, request: _Request, layer: Object | None = None) -> Value:
        machine, outcome = self.machine, self._outcome(request)
        tensors = tensors_in((request.arguments, request.keywords))
        is_known = not any(UNKNOWN in each.type.shape or ANY_DIMS in each.type.shape for each in tensors)
        is_known = is_known and outcome.result is not None and not any(each is ANYTHING for each in request.arguments)
        if not outcome.problems and is_known and not machine.symbols.is_made_up:
            machine.evidence.passed.add(machine.frame.node)
        if (
            machine.met is not None
            and tensors
            and dispatch.is_counted(request.name)
            and machine.frame.scope.file is machine.file
        ):
            report.keep(machine.expressions, described(machine.place.span, None, is_known))
        if outcome.refusal:
            habits.refuse(machine, errorcodes.CALL_ARG, outcome.refusal)
        for problem in outcome.problems:
            if blame.is_mistake(machine, problem, outcome.clash, tensors):
                blame.report(machine, problem, outcome.clash, tensors, layer)
                return ANYTHING
        if any(problem.code is not AMBIGUOUS for problem in outcome.problems):
            # The dims may be equal after all, so the call is made again without them.
            outcome = self._outcome(_blurred(request, outcome.clash))
            if any(problem.code is not AMBIGUOUS for problem in outcome.problems):
                return ANYTHING
        if outcome.result is None:
            return ANYTHING
        if is_a(outcome.result, MODULE) and not request.is_method:
            return Typed(outcome.result)
        return self._with_history(value_of(machine.heap, outcome.result), tensors, layer, request.name)

    def _with_history(self, result: Value, operands: list[Tensor], layer: Object | None, name: str) -> Value:
        if isinstance(result, tuple):
            return tuple(self._with_history(each, operands, layer, name) for each in result)
        if isinstance(result, Typed) and name == BATCHES:
            return replace(result, sources=tuple(operands))
        if not isinstance(result, Tensor):
            return result
        here, made = self.machine.place, result.type
        first = operands[0].history if operands else History()
        alike = next((each.history for each in operands if each.type.shape == made.shape), None)
        if alike is None or (layer and _sets_a_size(layer)):
            inherited = layer or next((each.history.layer for each in operands if each.history.layer), None)
            alike = History(here, layer=inherited, is_unsqueezed=bool(operands) and not layer and name != "__matmul__")
        dtype, device, tape = (
            next((getattr(x.history, slot) for x in operands if getattr(x.type, slot) == getattr(made, slot)), here)
            for slot in SLOTS
        )
        old = {size: x.history.sizes.get(size) for x in reversed(operands) for size in x.type.shape}
        if layer and _sets_a_size(layer):  # its own, even if its input happens to have that size too
            old = {size: maker for size, maker in old.items() if size not in blame.sizes_given(layer.calls[-1])}
        sizes = {size: maker for size in made.shape if (maker := old.get(size, (here, layer)))}
        return Tensor(made, replace(alike, dtype=dtype, device=device, tape=tape, variable=first.variable, sizes=sizes))

    def _outcome(self, request: _Request) -> _Outcome:
        key = request.name, key_of(request.arguments), key_of(request.keywords), self.machine.may_be_frozen
        if request.name in OPS and finds_a_size(OPS[request.name]):  # which is named after the place
            self.site.context.set_line(self.machine.place.node.lineno, self.machine.place.node.col_offset)
            return self._check(request)
        try:
            return self._outcomes[key]
        except KeyError:
            self.machine.steps_left -= 2
            return self._outcomes.setdefault(key, self._check(request))

    def _check(self, request: _Request) -> _Outcome:
        arguments, key, owner = request.arguments, request.name, None
        if request.is_method:
            receiver, arguments = type_of(arguments[0]), arguments[1:]
            if not isinstance(receiver, Instance):
                return _Outcome(None)
            key, owner = f"{receiver.type.fullname}.{request.name}", receiver
        op = dispatch.op_called(key, owner)
        # An op's own check reads its tensor, so one signature serves them all.
        callee = self.type_named(request.name, unknown_tensor().write() if op and is_a(owner, TENSOR) else owner)
        signatures = [no_signature()] if op in ("T", "mT") else callee.items if isinstance(callee, FunctionLike) else []
        bound = [
            (each, given) for each in signatures if (given := _bind(each, arguments, request.keywords)) is not None
        ]
        name = owner.type.name if owner and request.name == "__call__" else key.rpartition(".")[2]
        if not bound:
            return _Outcome(None, refusal=habits.misfit(name, signatures, arguments, dict(request.keywords)))
        # An empty list is most likely filled by code that has not been seen.
        if arguments[:1] == (Items(),) and op in ("concat", "stack"):
            return _Outcome(None)
        if len(bound) > 1 and any(each is ANYTHING for each in arguments):
            return _Outcome(None)
        signature, given = bound[0]
        call = Call(self.site, OPS[op].label if op else name, key, signature, given)
        if op and owner and is_a(owner, TENSOR):
            call.receiver = Argument("x", owner, owner)
            call.arguments.insert(0, call.receiver)
        with dims.noting_assumptions() as noted:
            result = Operation(call, op, OPS[op]).run() if op else dispatch.check_for(call, owner, None)(call)
        return _Outcome(result, tuple(call.problems), blame.first_clash(noted))


def _sets_a_size(layer: Object) -> bool:
    """Whether its output has a size of its own, even if that happens to be its input's."""
    return layer.base is not None and sum(role_of(each) == "dim" for each in layer.base.defn.type_vars) > 1


def _blurred(request: _Request, clash: Clash | None) -> _Request:
    doubtful = dims.symbols_in(clash[0]) ^ dims.symbols_in(clash[1]) if clash else set()

    def blur(value: Value) -> Value:
        match value:
            case Tensor():
                return Tensor(replace(value.type, shape=blur(value.type.shape)))
            case tuple():
                return tuple(map(blur, value))
            case Items():
                return value.map(blur)
        return UNKNOWN if dims.symbols_in(value) & doubtful else value

    return replace(request, arguments=blur(request.arguments), keywords=blur(request.keywords))


def _bind(
    signature: CallableType, arguments: Sequence[Value], keywords: Sequence[tuple[str, Value]]
) -> list[Argument] | None:
    """The arguments by parameter, or None if they do not fit, which mypy itself reports."""
    left, named, found = list(arguments), dict(keywords), []
    for name, kind, declared in zip(signature.arg_names, signature.arg_kinds, signature.arg_types, strict=True):
        given: list[tuple[str | None, Value]] = []
        if kind == nodes.ARG_STAR:
            given, left = (
                [
                    (None, each)
                    for each in (as_sizes(tuple(left)) if len(left) > 1 and _takes_sizes(declared) else left)
                ],
                [],
            )
        elif kind == nodes.ARG_STAR2:
            given, named = list(named.items()), {}
        elif left and kind.is_positional():
            given = [(None, left.pop(0))]
        elif name in named:
            given = [(None, named.pop(name))]
        elif kind.is_required():
            return None
        for keyword, value in given:
            is_starred = isinstance(value, Rest)
            value = (value,) if is_starred else as_sizes(value) if _takes_sizes(declared) else value
            typ = type_of(value)
            if (is_starred and kind != nodes.ARG_STAR) or not (
                is_starred or is_subtype(erased(typ), erase_typevars(erased(declared)))
            ):
                return None
            found.append(Argument(name or "", declared, typ, expression_of(value), is_starred, keyword))
    return None if left or named else found


def _takes_sizes(declared: Type) -> bool:
    found = list(parts(declared))
    return any(is_a(each, "builtins.int") for each in found) and not any(is_a(each, TENSOR) for each in found)
