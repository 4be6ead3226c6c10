"""One call, with its arguments by name, and the checking of it once for each member of a union."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from mypy import nodes
from mypy.errorcodes import ErrorCode
from mypy.subtypes import is_subtype
from mypy.typeops import make_simplified_union
from mypy.types import CallableType, Type, UnionType

from typedtensor._rules import dims
from typedtensor._rules.dims import UNKNOWN, Poly
from typedtensor._rules.solver import ANY_DIMS, Shape
from typedtensor.mypy_plugin.encoding import ranks
from typedtensor.mypy_plugin.encoding.names import anything, instance, members
from typedtensor.mypy_plugin.encoding.tensors import is_any, read_tensor
from typedtensor.mypy_plugin.reading.site import AMBIGUOUS, TAPE, UNKNOWN_SHAPE, Problem, Site
from typedtensor.mypy_plugin.reading.values import Values
from typedtensor.mypy_plugin.summaries import assumptions

_MAX_COMBINATIONS = 32


@dataclass(frozen=True)
class Argument:
    name: str  # of the parameter that it is given for
    declared: Type
    type: Type
    expr: nodes.Expression | None = None
    is_starred: bool = False
    keyword: str | None = None  # its name, if the parameter is a `**`


@dataclass
class Call:
    """`label` is what messages call the callee, and `key` is its full name."""

    site: Site
    label: str
    key: str
    signature: CallableType
    arguments: list[Argument]
    receiver: Argument | None = None
    problems: list[Problem] = field(default_factory=list)

    @property
    def values(self) -> Values:
        return Values(self.site)

    def argument(self, name: str) -> Argument | None:
        return next((each for each in self.arguments if each.name == name), None)

    def complain(self, code: ErrorCode, message: str) -> None:
        if not any(problem.code is code for problem in self.problems):
            self.problems.append(Problem(code, message))

    @property
    def has_failed(self) -> bool:
        return any(problem.code not in (AMBIGUOUS, UNKNOWN_SHAPE) for problem in self.problems)


def no_signature() -> CallableType:
    """For what is checked as a call, though it is not one."""
    return CallableType([], [], [], anything(), instance("builtins.function"))


def _covers(general: Shape, shape: Shape) -> bool:
    return (UNKNOWN in general or ANY_DIMS in general) and ranks.common([general, shape]) == general


def _alternatives(typ: Type) -> list[Type]:
    """The tensors that a union may be. What is known of one gives way to a vaguer one that covers it."""
    options = members(typ)
    tensors = [tensor for tensor in map(read_tensor, options) if tensor]
    if len(tensors) < 2:
        return [typ]
    found: list[Type] = [each for each in options if not read_tensor(each)]
    for tensor in tensors:
        for other in tensors:
            if _covers(other.shape, tensor.shape):
                tensor = replace(tensor, shape=other.shape)
            if is_subtype(tensor.write(), other.write()):
                dtype = tensor.dtype if is_any(tensor.dtype) else other.dtype
                tensor = replace(tensor, dtype=dtype, device=tensor.device if is_any(tensor.device) else other.device)
        found.append(tensor.write())
    return list(dict.fromkeys(found))


def _blurred(typ: Type, kept: set[object]) -> Type:
    tensor = read_tensor(typ)
    if tensor is None:
        return typ
    shape = tuple(UNKNOWN if isinstance(size, Poly) and size not in kept else size for size in tensor.shape)
    return replace(tensor, shape=shape).write()


def _join(results: Sequence[Type], inputs: Sequence[Sequence[Type]]) -> Type:
    """Shapes that were merely passed on stay apart. New ones are merged, or a loop would make them without end."""
    tensors = [tensor for tensor in map(read_tensor, results) if tensor]
    given = {tensor.shape for types in inputs for tensor in map(read_tensor, types) if tensor}
    if len(tensors) == len(results) and any(tensor.shape not in given for tensor in tensors):
        shape = ranks.common([tensor.shape for tensor in tensors])
        results = [replace(tensor, shape=shape).write() for tensor in tensors]
    distinct = list(dict.fromkeys(results))
    return UnionType.make_union(distinct) if len(tensors) == len(results) else make_simplified_union(distinct)


def check(call: Call, run: Callable[[Call], Type], callee_varies: bool = False) -> Type:
    """Run a check on the call and report what it finds.

    Branches and loops make unions, and nothing says which members go together. So a member is blamed only if it fails
    beside every member of the other arguments, whatever the sizes that a branch may depend on: the two branches of a
    residual block differ just when its channels do.
    """

    equalities = call.values.equalities()

    def attempt(types: Sequence[Type]) -> tuple[Type, Call]:
        given = [replace(each, type=typ) for each, typ in zip(call.arguments, types, strict=True)]
        trial = replace(call, arguments=given, problems=[])
        with dims.taking_as_equal(equalities):
            return run(trial), trial

    options = [_alternatives(each.type) for each in call.arguments]
    combinations = list(itertools.islice(itertools.product(*options), _MAX_COMBINATIONS + 1))
    if len(combinations) == 1 or len(combinations) > _MAX_COMBINATIONS:
        with dims.noting_assumptions() as assumed:
            result, trial = attempt(combinations[0] if len(combinations) == 1 else [a.type for a in call.arguments])
        if not callee_varies:
            assumptions.record(call.site, assumed)
            for problem in trial.problems:
                call.site.report(problem)
        return result

    outcomes = {types: attempt(types) for types in combinations}
    passed = [types for types, (_, trial) in outcomes.items() if not trial.has_failed]
    problems = outcomes[combinations[0]][1].problems if all(each.problems for _, each in outcomes.values()) else []
    for index, choices in enumerate(options if passed and not call.site.compares_shapes else ()):
        for choice in choices:
            having = [types for types in combinations if types[index] == choice]
            if not problems and set(having).isdisjoint(passed):
                retries = [
                    attempt([_blurred(each, call.site.independent_dims) for each in types])[1] for types in having
                ]
                if all(
                    any(problem.code is not TAPE for problem in each.problems) and each.has_failed for each in retries
                ):
                    problems = outcomes[having[0]][1].problems
    for problem in () if callee_varies else problems:
        call.site.report(problem)
    return _join([outcomes[types][0] for types in passed or combinations], options)
