"""What every part of the interpreter shares: the state, the call stack, and the ways in which paths split and meet."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from mypy.errorcodes import ErrorCode
from mypy.nodes import TypeInfo

from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import Solver
from typedtensor.mypy_plugin.interpreter.doubts import Evidence, Symbols
from typedtensor.mypy_plugin.interpreter.files import File, Place
from typedtensor.mypy_plugin.interpreter.heap import Changes, Heap, content
from typedtensor.mypy_plugin.interpreter.values import (
    ANYTHING,
    MISSING,
    Class,
    Function,
    Items,
    List,
    Object,
    Scope,
    Step,
    Value,
    is_size,
)
from typedtensor.mypy_plugin.reading.site import AMBIGUOUS, SHAPE, TAPE, Site
from typedtensor.mypy_plugin.report import Expression, Span


class PathEnds(Exception):
    """The path has raised, or has jumped to a junction."""


class OutOfSteps(Exception):
    """A run has taken as long as it may."""


class Junction:
    """Where paths meet: the end of a function, of a loop or of one of its turns."""

    def __init__(self, heap: Heap) -> None:
        self.heap, self.mark = heap, heap.mark()
        self.paths: list[Changes] = []
        self.values: list[Value] = []

    def arrive(self, value: Value = MISSING) -> None:
        self.paths.append(self.heap.changes(self.mark))
        self.values.append(value)

    def close(self) -> Value:
        """Go on from the paths that have arrived, with what they brought."""
        if not self.paths:
            raise PathEnds
        self.heap.undo(self.mark)
        self.heap.merge(self.paths)
        return self.heap.join_all(self.values)


@dataclass
class Frame:
    scope: Scope
    node: ast.expr | ast.stmt  # what is being run
    function: Function | None = None
    receiver: Value = MISSING
    returns: Junction | None = None
    loops: list[tuple[Junction, Junction]] = field(default_factory=list)  # where `break` and `continue` go
    names: "Names | None" = None
    call: Step | None = None  # that entered it
    is_conditional: bool = False  # whether some test that could not be decided leads here
    is_spoiled: bool = False  # whether a mistake has been found in it


@dataclass
class Names:
    """What the names in a function's short signature stand for, in one call."""

    sizes: dict[str, Value]
    solver: Solver


@dataclass(frozen=True)
class Finding:
    code: ErrorCode
    message: str
    stack: tuple[Place, ...]  # the innermost last
    notes: tuple[tuple[Place, str], ...]
    cause: object  # the two dims that differ, or else the words
    layers: frozenset[Place] = frozenset()  # where those that have a part in it are built
    entry: Place | None = None  # the outermost call of a module's method on the way
    is_echo: bool = False  # whether it lies in a statement that has an error already

    def repeats(self, other: "Finding") -> bool:
        """Whether both are likely to come of one mistake."""
        ours, theirs = ({(place.file, place.line) for place, _ in each.notes} for each in (self, other))
        is_one_pass = self.stack[0] == other.stack[0] and max(len(self.stack), len(other.stack)) > 2
        if self.entry and self.entry == other.entry:  # the program would not have come so far
            return True
        if self.cause == other.cause:
            return is_one_pass or bool(ours & theirs)
        is_alike = self.code is other.code or {self.code, other.code} == {SHAPE, AMBIGUOUS}
        is_one_layer = self.layers & other.layers and self.code is not TAPE  # a tape is the input's doing
        return is_alike and bool(is_one_layer or (is_one_pass and ours & theirs))


class Machine(ABC):
    def __init__(self, site: Site, file: File) -> None:
        self.site, self.file = site, file
        self.heap = Heap()
        self.frames: list[Frame] = []
        self.building: list[Object] = []
        self.steps_left = 0
        self.last_line = 1  # in the file that is being checked
        self.symbols, self.evidence = Symbols(), Evidence()
        self.unsure_attributes: set[str] = set()  # they have been set on an object that could not be told
        self.stale_sizes: set[Value] = set()  # those of layers that have been replaced
        self.may_be_frozen = False
        self.findings: list[Finding] = []
        self.faulty_lines: set[tuple[File, int]] = set()
        self.is_muted = False
        self.expressions: dict[Span, Expression] = {}
        self.hints: dict[tuple[ast.expr, Scope], Value] = {}
        self.given: dict[tuple[str, Value], Place] = {}  # where each name was last given each size
        self.generators: dict[ast.AST, bool] = {}
        self.met: dict[Span, list[Value]] | None = None  # the values of each expression of the file, if that is wanted

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def call(self, callee: Value, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value: ...

    @abstractmethod
    def attribute(self, holder: Value, name: str) -> Value:
        """`MISSING` if it surely has none."""

    @abstractmethod
    def set_attribute(self, holder: Value, name: str, value: Value) -> None: ...

    @abstractmethod
    def items(self, iterable: Value) -> Items: ...

    @abstractmethod
    def loop(self, items: Items, turn: Callable[[Value], object]) -> None: ...

    @abstractmethod
    def module(self, name: str) -> Value: ...

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def place(self) -> Place:
        return Place(self.frame.scope.file, self.frame.node)

    @property
    def is_conditional(self) -> bool:
        return any(frame.is_conditional for frame in self.frames)

    def step(self) -> None:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise OutOfSteps

    @contextmanager
    def entering(self, frame: Frame) -> Iterator[None]:
        self.frames.append(frame)
        try:
            yield
        finally:
            self.frames.pop()

    @contextmanager
    def muted(self, is_muted: bool = True) -> Iterator[None]:
        was_muted, self.is_muted = self.is_muted, self.is_muted or is_muted
        try:
            yield
        finally:
            self.is_muted = was_muted

    def either(self, *branches: Callable[[], Value]) -> Value:
        """Take each branch from the present state, and go on from all of them."""
        end, frame = Junction(self.heap), self.frame
        was_conditional = frame.is_conditional
        for branch in branches:
            frame.is_conditional = True
            try:
                end.arrive(branch())
            except PathEnds:
                was_conditional |= bool(frame.returns and frame.returns.paths) or bool(frame.loops)
            self.heap.undo(end.mark)
        frame.is_conditional = was_conditional
        return end.close()

    def note_size(self, name: str, value: Value, node: ast.expr | ast.stmt) -> None:
        for size in content(value).known if isinstance(value, List) else (value,):
            if is_size(size) and size is not UNKNOWN:
                self.given[name, size] = Place(self.frame.scope.file, node)

    def fold(self, start: Value, items: Items, step: Callable[[Value, Value], Value]) -> Value:
        """A loop whose only variable is its result."""
        running = Scope(self.frame.scope.file)
        self.heap.write(running, "x", start)
        self.loop(items, lambda each: self.heap.write(running, "x", step(running.fields["x"], each)))
        return running.fields["x"]

    def new_object(self, cls: Class | None, base: TypeInfo | None, call: Step) -> Object:
        return Object(cls, base, (*(frame.call for frame in self.frames if frame.call), call))

    def give_up_on(self, *values: Value) -> Value:
        """The result of a call that is not followed."""
        self.heap.forget(values)
        return ANYTHING
