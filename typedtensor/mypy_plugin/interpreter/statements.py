"""Runs statements."""

import ast
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from typedtensor._rules.dims import UNKNOWN
from typedtensor.mypy_plugin.interpreter import containers, operators, signatures
from typedtensor.mypy_plugin.interpreter.expressions import Expressions
from typedtensor.mypy_plugin.interpreter.files import may_swallow
from typedtensor.mypy_plugin.interpreter.heap import content, is_same
from typedtensor.mypy_plugin.interpreter.machine import Junction, PathEnds
from typedtensor.mypy_plugin.interpreter.operators import truth
from typedtensor.mypy_plugin.interpreter.values import (
    ANY_ITEMS,
    ANYTHING,
    CONTENT,
    MISSING,
    Array,
    Items,
    List,
    Object,
    Scope,
    Value,
    is_constant,
    is_size,
    next_serial,
)

# A loop that counts is taken turn by turn while that is cheap, as it is where layers are built.
_CHEAP_STEPS = 400
_BUILDING_STEPS = 5000
_FEW = 16
_MAX_WIDENINGS = 4
# A context manager from elsewhere is taken at its name, as in `pytest.raises` and `contextlib.suppress`.
_CATCHING = re.compile("raise|suppress|catch|ignore|expect|fail|error|refus|attempt", re.IGNORECASE)


class Statements(Expressions):
    @abstractmethod
    def define(self, node: ast.FunctionDef | ast.ClassDef) -> Value: ...

    def run(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            self.at(statement)
            if self.frame.scope.file is self.file:
                self.last_line = statement.lineno
            self._run(statement)

    def _unless_faulty(self, statement: ast.stmt, compute: Callable[[], Value]) -> Value:
        """What comes of a line with a mistake is not known, so that the mistake is reported only once."""
        lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
        if not any((self.frame.scope.file, line) in self.faulty_lines for line in lines):
            return compute()
        count = len(self.findings)
        compute()
        self.findings[count:] = [replace(each, is_echo=True) for each in self.findings[count:]]
        self.frame.is_spoiled = self.frame.function is not None
        return ANYTHING

    def _run(self, statement: ast.stmt) -> None:
        frame = self.frame
        match statement:
            case ast.Assign(targets, value):
                found = self._unless_faulty(statement, lambda: self.evaluate(value))
                for target in targets:
                    self.assign(target, found, value)
            case ast.Expr(value):
                self._unless_faulty(statement, lambda: self.evaluate(value))
            case ast.Return(result):
                hint = (
                    frame.function.node.returns
                    if frame.function and isinstance(frame.function.node, ast.FunctionDef)
                    else None
                )
                found = result and self._declared(statement, "return", None if frame.is_spoiled else hint, result)
                self.leave(ANYTHING if frame.is_spoiled else found)
            case ast.AnnAssign(target, annotation, ast.expr() as value):
                self.assign(target, self._declared(statement, "assignment", annotation, value), value)
            case ast.AugAssign(target):
                self.assign(target, self._unless_faulty(statement, lambda: self._updated(statement)))
            case ast.If(test, body, orelse):
                self.branch(self.evaluate(test), lambda: self.run(body), lambda: self.run(orelse))
            case ast.For(target, iterable, body, orelse):

                def turn(value: Value) -> None:
                    self.assign(target, value)
                    self.run(body)

                self.loop(self.items(self.evaluate(iterable)), turn, orelse)
            case ast.While():
                self._while(statement)
            case ast.Break() | ast.Continue() if frame.loops:
                frame.loops[-1][isinstance(statement, ast.Continue)].arrive()
                raise PathEnds
            case ast.Raise():
                raise PathEnds
            case ast.Assert(test):
                if (
                    truth(self.evaluate(test)) is False
                    and not self.symbols.is_made_up
                    and isinstance(test, ast.Constant)
                ):
                    raise PathEnds
            case ast.With(items, body):
                self._with(items, body)
            case ast.Try():
                self._try(statement)
            case ast.Match(subject, cases):
                self._match(self.evaluate(subject), cases)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                self.assign(ast.copy_location(ast.Name(name), statement), self.define(statement))
            case ast.Import() | ast.ImportFrom():
                self._import(statement)
            case ast.Global(names) | ast.Nonlocal(names):
                frame.scope.homes.update(
                    {name: _home(frame.scope, name if isinstance(statement, ast.Nonlocal) else None) for name in names}
                )
            case ast.Delete(targets):
                for target in targets:
                    self.heap.forget(self.evaluate(target.value), False) if isinstance(
                        target, ast.Subscript
                    ) else self.assign(target, ANYTHING)
            case _ if type(statement).__name__ == "TypeAlias":  # from Python 3.12 on
                self.assign(vars(statement)["name"], self.evaluate(vars(statement)["value"]))

    def leave(self, value: Value) -> None:
        if self.frame.returns:
            self.frame.returns.arrive(value)
        raise PathEnds

    def _declared(self, statement: ast.stmt, label: str, annotation: ast.expr | None, value: ast.expr) -> Value:
        """A value that is returned or assigned, once it has been checked against its annotation."""
        frame = self.frame
        hint = signatures.read_hint(self, annotation, frame.function.scope if frame.function else frame.scope)
        names = frame.names or signatures.names_for(None, {})

        def checked() -> Value:
            found = self.evaluate(value)
            self.at(statement)
            return found if signatures.check(self, names, [(label, hint, found)]) else ANYTHING

        count = len(self.findings)
        found = self._unless_faulty(statement, checked)
        is_faulty = len(self.findings) > count or (frame.scope.file, statement.lineno) in self.faulty_lines
        # The annotation may be what is wrong.
        return found if is_faulty else signatures.refined(self, names, hint, found)

    def _updated(self, statement: ast.AugAssign) -> Value:
        old, change = self.evaluate(statement.target), self.evaluate(statement.value)
        if isinstance(old, List) and isinstance(statement.op, ast.Add):
            containers.list_method(self, old, "extend", [change])
            return old
        if isinstance(old, Array):  # in place, so it keeps its shape and its dtype
            return old
        return operators.binary(self.at(statement), operators.NAMES[type(statement.op)], old, change)

    # Loops

    def loop(self, items: Items, turn: Callable[[Value], object], otherwise: Sequence[ast.stmt] = ()) -> None:
        """The first turns are taken one by one. The rest are taken at once, from a state that covers them all."""
        end, start, taken = Junction(self.heap), self.steps_left, 0
        counts = all(map(is_size, items.known)) or (len(items.known) > _FEW and is_constant(items.known))
        known = items.known or (() if items.is_closed else (items.rest,))
        try:
            while taken < len(known) and (taken < 2 or not counts or self._can_afford(start)):
                self._turn(end, partial(turn, known[taken]))
                taken += 1
            if taken != items.length:
                self._remaining_turns(end, partial(turn, self.heap.each_of(items, taken)), items.length - taken)
            self.run(otherwise)
            end.arrive()
        except PathEnds:
            pass
        end.close()

    def _can_afford(self, start: int) -> bool:
        return start - self.steps_left < (_BUILDING_STEPS if self.building else _CHEAP_STEPS)

    def _turn(self, end: Junction, run: Callable[[], object]) -> None:
        frame, again = self.frame, Junction(self.heap)
        frame.loops.append((end, again))
        was_conditional = frame.is_conditional
        try:
            run()
            if not again.paths:
                return
            again.arrive()
        except PathEnds:
            pass
        finally:
            frame.loops.pop()
        frame.is_conditional = was_conditional or bool(frame.returns and frame.returns.paths)
        again.close()

    def _remaining_turns(self, end: Junction, run: Callable[[], object], count: Value) -> None:
        heap, serial, start = self.heap, next_serial(), self.heap.mark()
        earlier = heap.earlier(end.mark)
        heap.widen(earlier)  # a branch for the first turn alone must see that turn's values
        for attempt in range(_MAX_WIDENINGS + 1):
            mark, findings = heap.mark(), len(self.findings)
            lists = [
                holder
                for holder, name in heap.changes(end.mark)
                if isinstance(holder, List) and CONTENT in holder.fields
            ]
            for each in lists:
                heap.write(each, CONTENT, replace(content(each), added=0))
            try:
                self._turn(end, run)
            except PathEnds:
                heap.undo(start)
                return
            after = heap.changes(mark)
            heap.undo(mark)
            heap.merge([{key: value for key, value in after.items() if key[0].serial > serial}])
            changed = {key: value for key, value in after.items() if key[0].serial < serial}
            if not heap.widen(
                changed
                if attempt < _MAX_WIDENINGS - 1
                else {
                    key: _unknown_like(value)
                    for key, value in changed.items()
                    if not is_same(key[0].fields.get(key[1]), value)
                }
            ):
                break
            del self.findings[findings:]  # they may be of a state that no turn has
        # The loop ends as the turns so far left it, or as one more does.
        last = heap.changes(start) | changed
        heap.undo(start)
        grown = {
            (each, CONTENT): (content(each), last[each, CONTENT])
            for each in lists
            if each.serial < serial and (each, CONTENT) in changed and CONTENT in each.fields
        }
        heap.merge([{}, last])
        for key, (before, final) in grown.items():
            if isinstance(final, Items) and not end.paths and not (items := key[0].fields[CONTENT]).is_closed:
                more = final.added * count
                heap.write(*key, replace(items, count=before.length + more, added=before.added + more))

    def _while(self, statement: ast.While) -> None:
        end, start, taken = Junction(self.heap), self.steps_left, 0

        def turn() -> None:
            self.branch(self.evaluate(statement.test), lambda: self.run(statement.body), lambda: None)

        try:
            while (goes_on := truth(self.evaluate(statement.test))) and (taken < 2 or self._can_afford(start)):
                self._turn(end, lambda: self.run(statement.body))
                taken += 1
            if goes_on is not False:
                self._remaining_turns(end, turn, UNKNOWN)
            # An endless loop ends by its `break`. With none, it is a generator's, or nothing follows it.
            if (
                not isinstance(statement.test, ast.Constant)
                or not goes_on
                or not (end.paths or (self.frame.returns and self.frame.returns.paths))
            ):
                self.run(statement.orelse)
                end.arrive()
        except PathEnds:
            pass
        end.close()

    # Other blocks

    def _with(self, items: Sequence[ast.withitem], body: Sequence[ast.stmt]) -> None:
        may_catch = False
        for item in items:
            manager = self.evaluate(item.context_expr)
            is_module = isinstance(manager, Object) and manager.base is not None
            name = ast.unparse(getattr(item.context_expr, "func", item.context_expr)).rpartition(".")[2]
            may_catch |= bool(_CATCHING.search(name)) or name in self.frame.scope.file.catchers
            if item.optional_vars:
                self.assign(item.optional_vars, manager if is_module else ANYTHING)
        with self.muted(may_catch):
            self.run(body)

    def _try(self, statement: ast.Try) -> None:
        def attempt() -> None:
            with self.muted(any(map(may_swallow, statement.handlers))):
                self.run(statement.body)
            self.run(statement.orelse)

        def handle(handler: ast.ExceptHandler) -> None:
            if handler.name:
                self.heap.write(self.frame.scope, handler.name, ANYTHING)
            with self.muted():  # it starts from somewhere in the body
                self.run(handler.body)

        self.either(attempt, *(partial(handle, each) for each in statement.handlers))
        self.run(statement.finalbody)

    def _match(self, subject: Value, cases: Sequence[ast.match_case]) -> None:
        if not cases:
            return
        case, fits = cases[0], self._fits(subject, cases[0].pattern)
        for node in ast.walk(case.pattern):
            if isinstance(node, (ast.MatchAs, ast.MatchStar)) and node.name:
                self.heap.write(self.frame.scope, node.name, subject if node is case.pattern else ANYTHING)
        test = operators.as_bool(None if case.guard and fits else fits)
        self.branch(test, lambda: self.run(case.body), lambda: self._match(subject, cases[1:]))

    def _fits(self, subject: Value, pattern: ast.pattern) -> bool | None:
        match pattern:
            case ast.MatchValue(value):
                return operators.is_equal(self.library, subject, self.evaluate(value))
            case ast.MatchSingleton(value):
                return operators.is_identical(subject, value)
            case ast.MatchOr(options):
                answers = [self._fits(subject, each) for each in options]
                return True if True in answers else None if None in answers else False
        return True if isinstance(pattern, ast.MatchAs) and not pattern.pattern else None

    def _import(self, statement: ast.Import | ast.ImportFrom) -> None:
        scope = self.frame.scope
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                name = alias.asname or alias.name.partition(".")[0]
                self.heap.write(scope, name, self.module(alias.name if alias.asname else name))
                continue
            package = scope.file.module.split(".") + ["__init__"] * scope.file.path.endswith("__init__.py")
            home = self.module(
                ".".join([*(package[: -statement.level] if statement.level else ()), *filter(None, [statement.module])])
            )
            everything = [name for name in home.fields if not name.startswith("_")] if isinstance(home, Scope) else []
            for name in everything if alias.name == "*" else [alias.name]:
                found = self.attribute(home, name)
                self.heap.write(scope, alias.asname or name, ANYTHING if found is MISSING else found)


def _home(scope: Scope, nonlocal_name: str | None) -> Scope:
    while scope.parent and (scope := scope.parent) and nonlocal_name not in scope.fields:
        pass
    return scope


def _unknown_like(value: Value) -> Value:
    return ANY_ITEMS if isinstance(value, Items) else ANYTHING
