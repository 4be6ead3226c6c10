"""Evaluates expressions."""

import ast
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

from mypy import errorcodes

from typedtensor._rules import dims, pytorch_names, shape_strings, show
from typedtensor._rules.dims import UNKNOWN
from typedtensor._rules.solver import rest_at
from typedtensor.mypy_plugin import report
from typedtensor.mypy_plugin.encoding import names
from typedtensor.mypy_plugin.encoding.names import INT, TYPES, anything, instance, is_a
from typedtensor.mypy_plugin.encoding.tensors import described
from typedtensor.mypy_plugin.interpreter import arrays, blame, constants, containers, habits, operators
from typedtensor.mypy_plugin.interpreter.files import File, Place
from typedtensor.mypy_plugin.interpreter.heap import content
from typedtensor.mypy_plugin.interpreter.library import Library
from typedtensor.mypy_plugin.interpreter.machine import Machine
from typedtensor.mypy_plugin.interpreter.operators import as_bool, truth
from typedtensor.mypy_plugin.interpreter.values import (
    ANY_ITEMS,
    ANYTHING,
    MISSING,
    Applied,
    Array,
    Class,
    Dict,
    External,
    Function,
    Items,
    List,
    Object,
    Scope,
    Shaped,
    Tensor,
    Typed,
    Value,
    Window,
    is_constant,
    is_size,
    some,
)
from typedtensor.mypy_plugin.reading.site import SHAPE, Problem, Site

YIELDED = "<yielded>"  # the variable in which a generator gathers its items


class Expressions(Machine):
    def __init__(self, site: Site, file: File) -> None:
        super().__init__(site, file)
        self.library = Library(self)

    def evaluate(self, node: ast.expr) -> Value:
        value = self._value(node)
        self.show(node, value)
        return value

    def show(self, node: ast.expr, value: Value) -> None:
        """Keep the value of an expression for those who look at the file."""
        if self.met is not None and self.frame.scope.file is self.file and value is not ANYTHING:
            span = Place(self.file, node).span
            self.met.setdefault(span, []).append(value)
            if isinstance(value, Tensor):
                report.keep(self.expressions, described(span, value.type, None))

    def at(self, node: ast.expr | ast.stmt) -> Library:
        """Say what is being run, once its operands have been."""
        self.step()
        self.frame.node = node
        return self.library

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Name(id=name):
                return self.variable(name)
            case ast.Attribute(value=holder, attr=name):
                held = self.evaluate(holder)
                self.at(node)
                found = self.attribute(held, name)
                habits.check_attribute(self, held, name)
                return ANYTHING if found is MISSING else found
            case ast.Constant(value=constant):
                return constant if is_constant(constant) or constant is ... else ANYTHING
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left, op, right):
                a, b = self.evaluate(left), self.evaluate(right)
                if isinstance(op, ast.Pow) and isinstance(right, ast.UnaryOp) and b is UNKNOWN:
                    b = some("float")  # `10**-k` is no int
                return operators.binary(self.at(node), operators.NAMES[type(op)], a, b)
            case ast.Subscript(value=holder, slice=index):
                held, key = self.evaluate(holder), self.evaluate(index)
                self.at(node)
                return self.item(held, key)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                found = self._spread(parts)
                if isinstance(node, ast.Tuple) and isinstance(found, tuple):
                    return found
                return self.heap.new_list(self.items(found) if isinstance(found, tuple) else found)
            case ast.Slice(lower, upper, step):
                bounds = slice(*(None if each is None else self.evaluate(each) for each in (lower, upper, step)))
                is_vague = not step and (bounds.start is UNKNOWN or not is_size(bounds.start))
                return (self._window(lower, upper) if lower and upper and is_vague else None) or bounds
            case ast.Set(elts=parts):
                found = self._spread(parts)
                return self.call(External("builtins.set"), [found], {}) if isinstance(found, tuple) else ANYTHING
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return operators.negated(self.evaluate(operand))
            case ast.UnaryOp(op, operand):
                value = self.evaluate(operand)
                return operators.unary(self.at(node), operators.NAMES[type(op)], value)
            case ast.Compare():
                return self._compare(node)
            case ast.BoolOp(op, values):
                return self._first_that_is(isinstance(op, ast.Or), values)
            case ast.IfExp(test, body, orelse):
                return self.branch(self.evaluate(test), lambda: self.evaluate(body), lambda: self.evaluate(orelse))
            case ast.ListComp(elt=each, generators=loops) | ast.GeneratorExp(elt=each, generators=loops):
                return self._comprehension(loops, lambda: self.evaluate(each))
            case ast.DictComp(first, second, loops):
                pairs = self._comprehension(loops, lambda: (self.evaluate(first), self.evaluate(second)))
                entries, pair = containers.as_entries(self, pairs), self.heap.each_of(content(pairs))
                if entries is ANYTHING and isinstance(pair, tuple) and is_size(pair[1]):  # such as a vocabulary
                    return Typed(instance("builtins.dict", anything(), instance(INT)))
                return self.heap.new_dict(entries)
            case ast.Dict(keys, values):
                return self.heap.new_dict(
                    self._entries(
                        [
                            (each and self.evaluate(each), self.evaluate(value), each is None)
                            for each, value in zip(keys, values, strict=True)
                        ]
                    )
                )
            case ast.JoinedStr(values=parts):
                texts = [self.evaluate(each) for each in parts]
                return "".join(texts) if all(isinstance(each, str) for each in texts) else some("str")
            case ast.FormattedValue(value=inner, conversion=conversion, format_spec=spec):
                value = self.evaluate(inner)
                if isinstance(value, Tensor) and spec:
                    self.at(node).method(value, "item")
                return str(value) if isinstance(value, (int, str)) and not spec and conversion < 0 else some("str")
            case ast.Lambda():
                return self.function(node)
            case ast.NamedExpr(target, inner):
                self.assign(target, value := self.evaluate(inner))
                return value
            case ast.Yield(value=inner) | ast.YieldFrom(value=inner):
                value = inner and self.evaluate(inner)
                if isinstance(gathered := self.variable(YIELDED), List):
                    containers.list_method(
                        self, gathered, "append" if isinstance(node, ast.Yield) else "extend", [value]
                    )
        return ANYTHING

    def _window(self, lower: ast.expr, upper: ast.expr) -> Window | None:
        """`i : i + n` and `i * n : (i + 1) * n` have a length, whatever i is."""

        def formula(node: ast.expr) -> Value:
            if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.Sub, ast.Mult)):
                return getattr(operator, operators.NAMES[type(node.op)])(formula(node.left), formula(node.right))
            if not isinstance(node, (ast.Name, ast.Attribute, ast.Subscript, ast.Constant)):
                return UNKNOWN
            found = self.evaluate(node)
            return found if is_size(found) and found is not UNKNOWN else dims.symbol(ast.unparse(node), "window")

        length = formula(upper) - formula(lower)
        is_known = not any(each.scope == "window" for each in dims.symbols_in(length)) and dims.below(0, length)
        return Window(length) if is_known else None

    def variable(self, name: str) -> Value:
        scope: Scope | None = self.frame.scope.homes.get(name, self.frame.scope)
        while scope:
            if name in scope.fields:
                return scope.fields[name]
            scope = scope.parent
        found = self.attribute(External("builtins"), name)
        return External(f"builtins.{name}") if name == "reveal_type" else ANYTHING if found is MISSING else found

    def function(self, node: ast.FunctionDef | ast.Lambda) -> Function:
        given = node.args
        positional = [*given.posonlyargs, *given.args][::-1]
        pairs = [
            *zip(positional, given.defaults[::-1], strict=False),
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ]
        return Function(
            node, self.frame.scope, {each.arg: self.evaluate(default) for each, default in pairs if default}
        )

    def branch(self, test: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        known = truth(test)
        return self.either(yes, no) if known is None else yes() if known else no()

    def _first_that_is(self, wanted: bool, parts: Sequence[ast.expr]) -> Value:
        """`a or b` for True, and `a and b` for False."""
        first = self.evaluate(parts[0])
        if len(parts) == 1 or truth(first) is wanted:
            return first
        if truth(first) is not None:
            return self._first_that_is(wanted, parts[1:])
        return self.either(
            lambda: wanted if first == some("bool") else first, lambda: self._first_that_is(wanted, parts[1:])
        )

    def _compare(self, node: ast.Compare) -> Value:
        values, answers = [self.evaluate(each) for each in (node.left, *node.comparators)], []
        for op, a, b in zip(node.ops, values, values[1:], strict=False):
            if type(op) in operators.NAMES:
                answers.append(operators.binary(self.at(node), operators.NAMES[type(op)], a, b))
                continue
            known = (
                operators.is_identical(a, b)
                if isinstance(op, (ast.Is, ast.IsNot))
                else operators.contains(self.library, b, a)
            )
            answers.append(
                operators.negated(as_bool(known)) if isinstance(op, (ast.IsNot, ast.NotIn)) else as_bool(known)
            )
        truths = [truth(each) for each in answers]
        return (
            answers[0] if len(answers) == 1 else as_bool(False if False in truths else None if None in truths else True)
        )

    def _spread(self, parts: Sequence[ast.expr]) -> tuple[Value, ...] | Items:
        """The values of `a, *b, c`: a tuple, in which a `Rest` may stand for some dims, or else their `Items`."""
        found: tuple[Value, ...] | Items = ()
        for part in parts:
            more = self.evaluate(part.value) if isinstance(part, ast.Starred) else (self.evaluate(part),)
            if not isinstance(more, tuple):
                items = self.items(more)
                more = items.known if items.is_closed else items
            if isinstance(found, tuple) and isinstance(more, tuple) and None in (rest_at(found), rest_at(more)):
                found += more
            else:
                found = self.heap.chain(
                    *(self.items(each) if isinstance(each, tuple) else each for each in (found, more))
                )
        return found

    def _entries(self, rows: Sequence[tuple[Value, Value, bool]]) -> Value:
        """Each row is a key, a value, and whether that is a dict to be spread."""
        entries: dict[Value, Value] = {}
        for key, value, is_spread in rows:
            more = (
                (content(value) if isinstance(value, Dict) else ANYTHING)
                if is_spread
                else {key: value}
                if containers.is_key(key)
                else ANYTHING
            )
            if more is ANYTHING:
                return ANYTHING
            entries |= more
        return entries

    def _call(self, node: ast.Call) -> Value:
        callee, arguments = self.evaluate(node.func), self._spread(node.args)
        keywords = self._entries([(each.arg, self.evaluate(each.value), each.arg is None) for each in node.keywords])
        for each in node.keywords if isinstance(callee, (Class, Function)) and keywords is not ANYTHING else ():
            if each.arg and isinstance(each.value, ast.Constant):
                self.note_size(each.arg, keywords[each.arg], each.value)
        self.at(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "size" and is_size(callee):
            habits.refuse(self, errorcodes.OPERATOR, pytorch_names.SIZE)
        # Arguments whose number is not known go as one `Items`.
        return (
            self.call(callee, arguments if isinstance(arguments, tuple) else [arguments], keywords)
            if keywords is not ANYTHING
            else self.call(callee, [ANY_ITEMS], {})
        )

    def _comprehension(self, loops: Sequence[ast.comprehension], make: Callable[[], Value]) -> List:
        frame, made = self.frame, self.heap.new_list(Items())

        def run(level: int, tests: Sequence[ast.expr]) -> None:
            if tests:
                self.branch(self.evaluate(tests[0]), lambda: run(level, tests[1:]), lambda: None)
            elif level == len(loops):
                containers.list_method(self, made, "append", [make()])
            else:
                self.loop(self.items(self.evaluate(loops[level].iter)), lambda each: turn(level, each))

        def turn(level: int, value: Value) -> None:
            self.assign(loops[level].target, value)
            run(level + 1, loops[level].ifs)

        outer, frame.scope = frame.scope, Scope(frame.scope.file, frame.scope)
        try:
            run(0, ())
        finally:
            frame.scope = outer
        return made

    def item(self, holder: Value, index: Value) -> Value:
        match holder:
            case Tensor():
                return self._item_of_tensor(holder, index)
            case Array():
                return arrays.item(self.library, holder, index, self._item_of_tensor)
            case str():
                found = (
                    constants.computed(
                        self.heap, lambda *bounds: holder[slice(*bounds)], index.start, index.stop, index.step
                    )
                    if isinstance(index, slice)
                    else constants.computed(self.heap, holder.__getitem__, index)
                )
                return some("str") if found is MISSING else found
            case Typed(type=typ) if is_a(typ, "builtins.dict"):
                return UNKNOWN
            case tuple():
                found = containers.item_of_tuple(self.heap, holder, index)
                if found is MISSING and _is_shape(getattr(self.frame.node, "value", None)):
                    blame.complain(self, Problem(SHAPE, f"shape: {show(holder)} has no axis {index}"))
                return ANYTHING if found is MISSING else found
            case List():
                return containers.item_of_list(self.heap, content(holder), index)
            case Dict():
                entries = content(holder)
                if holder.factory is not MISSING and entries is not ANYTHING and index not in list(entries):
                    containers.set_item(self.heap, holder, index, self.call(holder.factory, [], {}))
                return containers.item_of_dict(self.heap, content(holder), index)
            case Object(cls=Class(record="namedtuple")):
                return self.item(self.items(holder).known, index)
            case External(fullname=name) if name.removeprefix(TYPES) in shape_strings.KINDS:
                return self._shaped(shape_strings.KINDS[name.removeprefix(TYPES)], index)
            case External() | Class() | Applied(origin=External(fullname=names.TENSOR)):
                if isinstance(holder, Class) and holder.record == "enum":
                    return holder.fields.get(index, ANYTHING) if isinstance(index, str) else ANYTHING
                return Applied(holder, index if isinstance(index, tuple) and index else (index,))
        method = self.attribute(holder, "__getitem__")
        return ANYTHING if method is MISSING or method is ANYTHING else self.call(method, [index], {})

    def _item_of_tensor(self, x: Tensor, index: Value) -> Value:
        parts = index if isinstance(index, tuple) else (index,)
        is_basic = all(
            each is None or each is ... or is_size(each) or isinstance(each, (slice, Window)) for each in parts
        )
        if not is_basic or not any(isinstance(each, Window) for each in parts):
            # An array indexes a tensor on any device.
            lists = tuple(
                Tensor(replace(arrays.as_tensor(each).type, device=anything())) if isinstance(each, Array) else each
                for each in parts
            )
            return self.library.method(x, "__getitem__", [lists if isinstance(index, tuple) else lists[0]])
        whole = tuple(slice(None) if isinstance(each, Window) else each for each in parts)
        found = self.library.method(x, "__getitem__", [whole])
        if not isinstance(found, Tensor):
            return found
        shape, kept = list(found.type.shape), [each for each in parts if not is_size(each)]
        for place, part in enumerate(kept):
            axis = place - len(kept) if ... in kept[:place] else place
            passed = shape[axis:] if axis < 0 else shape[: axis + 1]
            if isinstance(part, Window) and rest_at(tuple(passed)) is None:
                shape[axis] = containers.clamped(part, shape[axis])
            elif isinstance(part, Window):
                return self.library.method(x, "__getitem__", [index])
        return Tensor(replace(found.type, shape=tuple(shape)), replace(found.history, shape=self.place))

    def _shaped(self, kind: str, index: Value) -> Value:
        if not isinstance(index, tuple) or len(index) != 2 or not isinstance(index[1], str):
            return ANYTHING
        return Shaped(kind, index[1], self.place)

    def assign(self, target: ast.expr, value: Value, source: ast.expr | None = None) -> None:
        if (
            source
            and isinstance(target, (ast.Name, ast.Attribute))
            and not isinstance(source, (ast.Name, ast.Attribute))
        ):
            self.note_size(target.id if isinstance(target, ast.Name) else target.attr, value, target)
        match target:
            case ast.Name(id=name):
                if isinstance(value, Tensor):
                    value = replace(
                        value, history=replace(value.history, variable=(name, Place(self.frame.scope.file, target)))
                    )
                self.heap.write(self.frame.scope.homes.get(name, self.frame.scope), name, value)
            case ast.Attribute(value=holder, attr=name):
                held = self.evaluate(holder)
                if isinstance(held, Array):  # its shape is set
                    self.assign(holder, ANYTHING)
                self.set_attribute(held, name, value)
            case ast.Subscript(value=holder, slice=index):
                held, key = self.evaluate(holder), self.evaluate(index)
                if isinstance(held, Object):
                    self.call(self.attribute(held, "__setitem__"), [key, value], {})
                if isinstance(held, Tensor):
                    self.at(target)
                    habits.refuse(self, errorcodes.INDEX, pytorch_names.IMMUTABLE)
                containers.set_item(self.heap, held, key, value)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                for each, part in zip(targets, self._unpacked(targets, value, source), strict=True):
                    self.assign(each.value if isinstance(each, ast.Starred) else each, part)
        self.show(target, value)

    def _unpacked(self, targets: Sequence[ast.expr], value: Value, source: ast.expr | None) -> Sequence[Value]:
        """One value for each target."""
        star = next((index for index, each in enumerate(targets) if isinstance(each, ast.Starred)), None)
        count = len(targets)
        if isinstance(value, tuple) and rest_at(value) is not None:
            places = [index if star is None or index < star else index - count for index in range(count)]
            if star is None:
                gap = rest_at(value) or 0
                places = [index if index < gap else index - count for index in range(count)]
            parts = [
                containers.item_of_tuple(
                    self.heap, value, slice(star, star + 1 - count or None) if index == star else place
                )
                for index, place in enumerate(places)
            ]
            return [UNKNOWN if each is MISSING else each for each in parts]
        items = self.items(value)
        if star is None and type(items.length) is int and items.length != count:
            if source and (
                isinstance(value, Tensor)
                or _is_shape(source)
                or (isinstance(source, ast.Call) and isinstance(value, tuple) and _is_split(source))
            ):
                what = (
                    f"shape: {show(value)} has {items.length} dims"
                    if _is_shape(source)
                    else f"there are {items.length} parts"
                )
                holder = (
                    self.evaluate(source.value)
                    if isinstance(source, ast.Attribute) and isinstance(source.value, ast.Name)
                    else value
                )
                self.at(source)
                blame.complain(self, Problem(SHAPE, f"{what}, but {count} names take them"), [holder])
            return [ANYTHING] * count
        if star is None:
            return [containers.item_of_list(self.heap, items, index) for index in range(count)]
        return [
            containers.item_of_list(
                self.heap,
                items,
                slice(star, star + 1 - count or None) if index == star else index if index < star else index - count,
            )
            for index in range(count)
        ]


def _is_shape(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "shape"


def _is_split(node: ast.Call) -> bool:
    return isinstance(node.func, ast.Attribute) and node.func.attr in ("chunk", "split")
