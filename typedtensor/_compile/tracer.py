"""Follows the bytecode of captured code, to learn what it reads.

A trace function cannot see the interpreter's stack, so each frame keeps a copy of its top. Loads of variables,
attributes and items work on that copy. Any other instruction empties it, and is taken to read all of each container
that was on it. An attribute of a value that is not in the copy is read from every object that the frame has met.
"""

from __future__ import annotations

import copy
import dis
import functools
import gc
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib.util import resolve_name
from itertools import islice
from operator import attrgetter, methodcaller
from types import CodeType, FrameType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from typedtensor._compile import reads as places
from typedtensor._compile.reads import ABSENT, UNKNOWN, Read, Reads, contents_place, is_plain, item_place, same
from typedtensor._tensor import Tensor
from typedtensor.nn import _tree

Trace = Callable[..., Any]  # Any: the next trace function, or None

# Of this package only the layers are followed. The rest says what it depends on with `context.watch`.
_LAYERS = ("typedtensor.nn.", "typedtensor.models.")
_NOT_LAYERS = ("typedtensor.nn._tree", "typedtensor.nn._modes", "typedtensor.nn._module", "typedtensor.nn._closures")
# Of the standard library, only what holds the user's values. The state of `logging` or `re` changes no result.
_HOLDERS = ("collections", "configparser", "dataclasses", "os", "types")
_STANDARD_LIBRARY = copy.__file__.removesuffix("copy.py")

_NO_EFFECT = {"NOP", "RESUME", "PRECALL", "KW_NAMES", "PUSH_NULL", "NOT_TAKEN"}
_WRITES = {"STORE_ATTR": 2, "STORE_SUBSCR": 3, "STORE_GLOBAL": 1, "STORE_DEREF": 1}  # how many values each takes
_TAKE_UNREAD = _WRITES | {"STORE_FAST": 1, "POP_TOP": 1, "IS_OP": 2}
_BY_NAME = {id(each) for each in (getattr, hasattr, vars, attrgetter, methodcaller, copy.copy, copy.deepcopy)}
_GET = object()  # on the stack, `dict.get` before its dict


@functools.lru_cache(1024)
def _is_followed(module: str, called_by_followed: bool) -> bool:
    package = module.partition(".")[0]
    if package == "typedtensor":
        return module.startswith(_LAYERS) and module not in _NOT_LAYERS
    path = getattr(sys.modules.get(module), "__file__", None) or _STANDARD_LIBRARY  # the user's may have such a name
    if package in sys.stdlib_module_names and path.startswith(_STANDARD_LIBRARY):
        return called_by_followed and package in _HOLDERS
    return package != "numpy" and not package.startswith("namedtuple_")


@functools.lru_cache(1024)
def _instructions(code: CodeType) -> dict[int, dis.Instruction]:
    """By offset. The event for an instruction with a long argument may come at its prefix."""
    found: dict[int, dis.Instruction] = {}
    for instruction in reversed(list(dis.get_instructions(code))):
        is_prefix = instruction.opname == "EXTENDED_ARG"
        found[instruction.offset] = found[instruction.offset + 2] if is_prefix else instruction
    return found


class Tracer:
    """The thread's trace function during a capture. It passes events on to that of a debugger or a coverage tool."""

    def __init__(self, reads: Reads) -> None:
        self.reads = reads
        self.globals: dict[int, object] = {}
        self.inner_code: set[CodeType] = set()  # of the functions that followed frames can make
        self.compares_tensors = False
        self._outer: Trace | None = sys.gettrace()
        self._was_called = False

    def start(self) -> None:
        sys._getframe().f_trace_opcodes = True  # Python 3.12 has no such events unless they are asked for beforehand
        sys.settrace(self)

    def stop(self, failed: bool) -> bool:
        """Whether it saw everything: not if a debugger took over, as at a `breakpoint()`, or called from its prompt."""
        is_installed = sys.gettrace() is self
        if is_installed or (failed and sys.gettrace() is None):  # Python removes a trace function that Ctrl-C hits
            sys.settrace(self._outer)
        return is_installed and self._was_called

    def __call__(self, frame: FrameType, event: str, argument: object) -> Trace | None:
        self._was_called = True
        outer: Trace | None = None
        if self._outer is not None:
            outer = self._outer(frame, event, argument)
            if sys.gettrace() is self._outer:  # coverage.py puts itself back
                sys.settrace(self)
        if frame.f_code is _tree.children.__code__:
            if frame.f_back is not None and frame.f_back.f_code is _tree.walk.__code__:
                self.reads.structure(frame.f_locals["holder"])
        elif _is_followed(str(frame.f_globals.get("__name__")), _caller(frame) is not None):
            frame.f_trace = followed = _Frame(self, frame, outer)
            frame.f_trace_opcodes = True
            return followed
        return outer


@dataclass
class _Statement:
    """What a frame has done since its last store or branch."""

    uses: list[Read] = field(default_factory=list)
    passed: dict[int, list[Read]] = field(default_factory=dict)  # the uses for each container that left the stack
    strings: list[str] = field(default_factory=list)
    reads_by_name: bool = False  # whether it has met `getattr` or the like

    def take_back(self, reads: Iterable[Read]) -> None:
        for read in reads:
            if read in self.uses:
                self.uses.remove(read)
                read.uses -= 1


class _Frame:
    """The trace function of one frame."""

    def __init__(self, tracer: Tracer, frame: FrameType, outer: Trace | None) -> None:
        self._tracer, self._reads, self._outer = tracer, tracer.reads, outer
        self._instructions = _instructions(frame.f_code)
        self._is_ours = str(frame.f_globals.get("__name__")).startswith(_LAYERS)
        self._stack: list[Any] = []  # Any: the code's own values
        self._met: dict[int, object] = {}
        self._having: dict[str, tuple[int, list[object]]] = {}  # of how many of those, which have an attribute
        self._last: dis.Instruction | None = None
        self._after: Callable[[FrameType], object] | None = None  # to run once that instruction has
        self._statement = _Statement()
        self._enter(frame)

    def _enter(self, frame: FrameType) -> None:
        code, tracer, reads = frame.f_code, self._tracer, self._reads
        variables = frame.f_locals
        arguments = [variables.get(name) for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
        caller = _caller(frame)
        for value in arguments:
            self._meet(value)
            # What this frame reads of a container is seen here, so its caller has not read it all.
            if caller is not None:
                caller._statement.take_back(caller._statement.passed.pop(id(value), ()))
        tracer.globals[id(frame.f_globals)] = frame.f_globals
        tracer.inner_code.update(each for each in code.co_consts if type(each) is CodeType)
        if arguments and code.co_name.startswith("__"):  # Python found it in the class
            reads.attribute(type(arguments[0]), code.co_name)
        if {*code.co_freevars} - {"__class__"} and not reads.functions[code] and code not in tracer.inner_code:
            for referrer in gc.get_referrers(code):  # slow, but only for a closure that is called from other code
                reads.meet(referrer)
            if not (reads.functions[code] or self._is_ours) and gc.get_freeze_count():
                reads.read(code, places.NEXT)  # `gc.freeze` has hidden it, so its cells cannot be guarded
        for function in () if self._is_ours else reads.functions[code]:
            reads.read(function, places.ATTRIBUTE, "__code__")  # which reloading a notebook's modules replaces
            if function.__defaults__:
                reads.read(function, places.ATTRIBUTE, "__defaults__")
            for name in function.__kwdefaults__ or ():
                reads.read(reads.read(function, places.ATTRIBUTE, "__kwdefaults__"), places.ENTRY, name)

    def __call__(self, frame: FrameType, event: str, argument: object) -> Trace | None:
        self._reads.log = self._statement.uses
        if event == "opcode":
            if (instruction := self._instructions[frame.f_lasti]) is not self._last:
                if self._after is not None:
                    after, self._after = self._after, None
                    after(frame)
                self._step(frame, instruction)
                self._last = instruction
        elif self._outer is not None:
            self._outer = self._outer(frame, event, argument) or self._outer
        if event == "exception":
            self._stack.clear()
        elif event == "return":
            if (caller := _caller(frame)) is not None:
                caller._meet(argument)
            self._after, frame.f_trace_opcodes = None, False
            frame.f_trace = self._outer  # a generator or a traceback may keep the frame, which must not keep all this
            return self._outer
        self._reads.log = []
        return self

    def _step(self, frame: FrameType, instruction: dis.Instruction) -> None:
        op, name, stack = instruction.opname, instruction.argval, self._stack
        if op in _NO_EFFECT:
            pass
        elif op in ("LOAD_CONST", "LOAD_SMALL_INT"):
            self._push(name)
        elif op.startswith("LOAD_FAST") and op != "LOAD_FAST_AND_CLEAR":
            for each in name if isinstance(name, tuple) else (name,):
                self._push(frame.f_locals.get(each, UNKNOWN))
        elif op == "LOAD_DEREF":
            self._load_cell(frame, name)
        elif op in ("LOAD_GLOBAL", "LOAD_NAME"):
            is_local = op == "LOAD_NAME" and frame.f_locals is not frame.f_globals and name in frame.f_locals
            self._push(frame.f_locals[name] if is_local else self._global(frame, name))
        elif op in ("LOAD_ATTR", "LOAD_METHOD"):
            self._load_attribute(self._pop(), name)
        elif op in ("LOAD_SUPER_ATTR", "IMPORT_FROM"):
            stack.clear()
            self._load_attribute(UNKNOWN, name)
        elif (op == "BINARY_SUBSCR" or instruction.argrepr == "[]") and stack[1:] and item_place(*stack[-2:]):
            key = stack.pop()
            self._push(self._item(stack.pop(), key))
        elif op == "CONTAINS_OP" and stack[1:] and item_place(stack[-1], stack[-2]) == places.ENTRY:
            self._item(stack.pop(), stack[-1])
            stack[-1] = UNKNOWN
        elif op == "COPY" and len(stack) >= name:
            stack.append(stack[-name])
        elif not (op == "CALL" and len(stack) > name and self._call(frame, name)):
            self._other(frame, instruction)

    def _pop(self) -> object:
        return self._stack.pop() if self._stack else UNKNOWN

    def _push(self, value: object) -> None:
        self._stack.append(UNKNOWN if value is ABSENT else value)
        self._meet(value, is_loose=False)

    def _meet(self, value: object, is_loose: bool = True) -> None:
        """A loose value has left the stack, and may come back as one that is not known."""
        if type(value) in (str, attrgetter, methodcaller):
            self._statement.strings.append(str(value))
        if id(value) not in self._met and _has_state(value):
            self._reads.meet(value)
            if is_loose:
                self._met[id(value)] = value

    def _global(self, frame: FrameType, name: str) -> object:
        if self._is_ours:
            value = frame.f_globals.get(name, frame.f_builtins.get(name, UNKNOWN))
            return _INERT if isinstance(value, ModuleType | FunctionType) else value
        value = self._reads.read(frame.f_globals, places.ENTRY, name)
        return frame.f_builtins.get(name, UNKNOWN) if value is ABSENT else value

    def _load_cell(self, frame: FrameType, name: str) -> None:
        value = frame.f_locals.get(name, UNKNOWN)
        for function, index in self._reads.cells[name] if name in frame.f_code.co_freevars else ():
            if Read(function, places.CELL, index).now() is value:
                self._reads.read(function, places.CELL, index)
        self._push(value)

    def _item(self, owner: object, key: object) -> object:
        value = self._reads.read(owner, item_place(owner, key) or places.ITEM, key)
        if value is UNKNOWN:  # an IndexError, which the code may catch
            self._reads.read(owner, places.LENGTH)
        return value

    def _load_attribute(self, owner: object, name: str) -> None:
        if name == "get" and item_place(owner, None):
            self._stack += [_GET, owner]
            return
        value = UNKNOWN
        self._statement.reads_by_name |= name in ("format", "__getattribute__")
        if owner is UNKNOWN:
            self._search(name)
        elif _has_state(owner):
            if name in places.ADDING:
                self._reads.before_adding(owner)
            elif contents_place(type(owner)) and name not in places.LAYOUT:
                self._escape(owner)
            value = self._reads.attribute(owner, name)
        self._push(value)

    def _search(self, name: str) -> None:
        """Read an attribute of every object that the frame has met and that has it."""
        searched, having = self._having.get(name, (0, []))
        if searched < len(self._met):
            having += [each for each in islice(self._met.values(), searched, None) if _has_attribute(each, name)]
            self._having[name] = (len(self._met), having)
        for each in having:
            self._escape(self._reads.attribute(each, name, hidden_too=True))

    def _call(self, frame: FrameType, count: int) -> bool:
        """Follow a call of a builtin that reads one place, and say whether it is one."""
        stack, reads = self._stack, self._reads
        function, *arguments = stack[-count - 1 :]
        value = UNKNOWN
        if function is globals:
            value = frame.f_globals
        elif function is next and count and _has_state(iterator := arguments[0]):
            self._after = functools.partial(self._after_next, iterator)
            return False
        elif function is len and count == 1 and type(arguments[0]) in (list, dict, np.ndarray):
            value = reads.read(arguments[0], places.LENGTH)
        elif (function is getattr or function is hasattr) and count > 1 and type(arguments[1]) is str:
            self._load_attribute(arguments[0], arguments[1])
            found = stack.pop()
            value = found if function is getattr else UNKNOWN
            for default in arguments[2:]:
                self._escape(default)
        elif count and stack[-count - 2 : -count - 1] and stack[-count - 2] is _GET and is_plain(arguments[0]):
            value = self._item(function, arguments[0])
            self._escape(arguments[-1])
            count += 1
        else:
            return False
        del stack[-count - 1 :]
        self._push(value)
        return True

    def _after_next(self, iterator: object, frame: FrameType) -> None:
        if self._instructions[frame.f_lasti].opname != "POP_TOP":  # or it only counts calls
            self._reads.read(iterator, places.NEXT)

    def _other(self, frame: FrameType, instruction: dis.Instruction) -> None:
        op, name, stack = instruction.opname, instruction.argval, self._stack
        if op == "IMPORT_NAME" and stack[1:]:
            module = resolve_name("." * stack[-2] + name, frame.f_globals.get("__package__") or "_")
            self._after = lambda _: self._meet(sys.modules.get(module))
        elif op == "STORE_FAST_LOAD_FAST":
            self._after = lambda frame: self._push(frame.f_locals.get(name[1], UNKNOWN))
        elif op == "IS_OP":
            kinds = [type(value) for value in stack[-2:]]
            self._tracer.compares_tensors |= Tensor in kinds and NoneType not in kinds
        is_kept = self._last is not None and self._last.opname == "COPY"  # as in `(n := n + 1)`
        unread = 1 if op.endswith("_NONE") else _TAKE_UNREAD.get(op, 0)
        for _ in range(unread):
            self._meet(self._pop())
        is_update = op == "BINARY_OP" and instruction.argrepr.endswith("=")
        self._empty_stack(all_attributes=op == "MATCH_CLASS")
        if is_update or (op in _WRITES and not is_kept):
            before = {read: read.now() for read in self._statement.uses}
            self._after = lambda _: self._take_back_updates(before, ends_statement=op in _WRITES)
        elif op.startswith(("STORE_", "POP_")):
            self._end_statement()

    def _empty_stack(self, all_attributes: bool) -> None:
        for value in self._stack:
            self._escape(value)
            if all_attributes and _has_state(value):
                for attribute in self._reads.any_attribute(value):
                    self._meet(attribute)
            if id(value) in _BY_NAME or type(value) in (attrgetter, methodcaller):
                all_attributes = self._statement.reads_by_name = True
        if self._statement.reads_by_name:  # any word of its strings may be a name, as in `attrgetter("a.b")`
            for word in re.findall(r"\w+", " ".join(self._statement.strings)):
                self._search(word)
        self._stack.clear()

    def _escape(self, value: object) -> None:
        """A value goes where it cannot be followed."""
        self._meet(value)
        if found := self._reads.contents(value):
            if id(value) not in self._statement.passed:
                for item in (item for read in found if isinstance(read.value, tuple) for item in read.value):
                    self._meet(item)
            self._statement.passed[id(value)] = found

    def _take_back_updates(self, before: dict[Read, object], ends_statement: bool) -> None:
        """A statement such as `self.calls += 1` reads a place only to change it, so no result depends on that."""
        self._statement.take_back([read for read, value in before.items() if not same(read.now(), value)])
        if ends_statement:
            self._end_statement()

    def _end_statement(self) -> None:
        self._statement = _Statement()
        self._reads.log = self._statement.uses


_INERT = ()  # on the stack, a function or a module of this package, whose attributes need no guard


def _caller(frame: FrameType) -> _Frame | None:
    trace = frame.f_back and frame.f_back.f_trace
    return trace if isinstance(trace, _Frame) else None


def _has_state(value: object) -> bool:
    return value is not UNKNOWN and value is not ABSENT and type(value) is not Tensor and not is_plain(value)


def _has_attribute(owner: object, name: str) -> bool:
    bases = (*(owner.__mro__ if isinstance(owner, type) else ()), *type(owner).__mro__)
    own = Read(owner, places.OWN_ATTRIBUTE, name).now()
    return (own is not ABSENT and own is not UNKNOWN) or any(name in vars(base) for base in bases)
