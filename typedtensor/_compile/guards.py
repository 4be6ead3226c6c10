"""Guards: the check that all the Python state which a capture read is still as it was."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator
from types import CodeType, TracebackType
from typing import Any

from typedtensor._compile.reads import ATTRIBUTE, NAMESPACE, UNKNOWN, Read, Reads, contents_place, is_plain, same
from typedtensor._compile.tracer import Tracer
from typedtensor._core.variables import is_mutable
from typedtensor._kernels.buffer import Buffer
from typedtensor._tensor import AnyTensor, Tensor

_Needed = tuple[weakref.ref[object] | None, weakref.ref[object]]  # an owner, and an object that it must have


class Guards:
    """Enter it around one capture of a function. Afterwards `hold()` says whether a replay would still be right.

    `roots` are the function, and those of its arguments that a signature knows by their identity.
    """

    def __init__(self, *roots: object) -> None:
        self.hold: Callable[[], bool] = lambda: False
        self.is_complete = False  # it is not if a debugger took over
        self.compares_tensors = False  # whether the code asked if one tensor is another
        self._tensors: list[weakref.ref[AnyTensor]] = []
        self._needed: list[_Needed] = []
        self._roots = roots
        self._watched: dict[tuple[int, str], tuple[weakref.ref[object], str, object]] = {}

    def __enter__(self) -> None:
        self._tracer = Tracer(Reads())
        for root in self._roots:
            self._tracer.reads.meet(root)
        self._tracer.start()

    def watch(self, owner: object, name: str) -> None:
        """Guard a setting that `context.change` sets. The library's own code is not traced, and says this instead."""
        known = self._watched.get((id(owner), name))
        if known is None or known[0]() is not owner:  # an `id` may pass from an object that is gone to a new one
            self._watched[id(owner), name] = (weakref.ref(owner), name, getattr(owner, name))

    def changes(self) -> list[tuple[object, str, object]]:
        """The owner, name and new value of each watched setting that has changed. A replay must repeat these."""
        return [(read.owner, str(read.key), read.now()) for read in self._settings() if _has_changed(read)]

    def tensors(self) -> list[AnyTensor]:
        """Afterwards: the tensors that the code found in Python's objects, but for parameters and buffers."""
        return [x for reference in self._tensors if (x := reference()) is not None and not is_mutable(x)]

    def is_expired(self) -> bool:
        """Whether they can never hold again, since an object that they expect is gone."""
        return any(value() is None and (owner is None or owner() is not None) for owner, value in self._needed)

    def _settings(self) -> Iterator[Read]:
        for reference, name, value in self._watched.values():
            if (owner := reference()) is not None:
                yield Read(owner, ATTRIBUTE, name, value, uses=1)

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        """Undo the changes to watched settings, and let go of all that the function made."""
        tracer, roots = self._tracer, self._roots
        self.is_complete = tracer.stop(failed=kind is not None)
        for read in self._settings():
            if _has_changed(read):
                object.__setattr__(read.owner, str(read.key), read.value)
            tracer.reads.by_owner[id(read.owner)][ATTRIBUTE, read.key] = read
        self.compares_tensors = tracer.compares_tensors
        self._tensors = list(map(weakref.ref, tracer.reads.tensors()))
        for x in (*self.tensors(), *roots):
            # A view of a parameter moves to memory of its own when the parameter is about to change.
            if type(x) is Tensor and _is_view(x):
                tracer.reads.read(x, ATTRIBUTE, "_data")
        if self.is_complete and kind is None:
            check = _Check(tracer.reads, [*tracer.globals.values(), *roots])
            self.hold, self._needed = check.function(), check.needed
        del self._tracer, self._roots, self._watched


def _has_changed(read: Read) -> bool:
    return not same(read.now(), read.value)


def _is_view(x: AnyTensor) -> bool:
    """Whether it lies in a parameter's or a buffer's memory. One that the function made is only a stand-in."""
    owner = None if x._variable is None else x._variable.owner()
    if owner is None or not isinstance(x._data, Buffer) or not isinstance(owner._data, Buffer):
        return False
    return x._data.memory is owner._data.memory


def _is_weak(value: object) -> bool:
    return bool(type(value).__weakrefoffset__) and not is_plain(value)


@functools.lru_cache(64)
def compiled(source: str) -> CodeType:
    return compile(source, "<tt.compile>", "exec")


class _Check:
    """Writes the guards as one Python function, which is several times as quick as a loop over them.

    It keeps no model alive. An object is held weakly, and one that is gone needs no guard: that is how those that the
    function made for itself drop out. A list or a dict cannot be held weakly, so it is reached through its owner.
    """

    def __init__(self, reads: Reads, roots: list[object]) -> None:
        self._reads = reads
        self._namespace: dict[str, Any] = dict(NAMESPACE)  # Any: it gets the function too
        self._lines: list[str] = []
        self.needed: list[_Needed] = []
        self._owner: weakref.ref[object] | None = None  # of the block of lines at hand
        self._variables: dict[int, str] = {}
        owners = [next(iter(known.values())).owner for known in reads.by_owner.values() if known]
        for root in roots:
            if not _is_weak(root):
                self._add_owner(root, self._constant(root), "")
        for owner in filter(_is_weak, owners):
            self._owner, self._variables, start = weakref.ref(owner), {}, len(self._lines)
            self._add_owner(owner, "owner", "    ")
            if self._lines[start:]:
                self._lines.insert(start, f"if (owner := {self._constant(self._owner)}()) is not None:")

    def function(self) -> Callable[[], bool]:
        body = "".join(f"        {line}\n" for line in [*self._lines, "return True"])
        exec(compiled(f"def hold():\n    try:\n{body}    except Exception:\n        return False"), self._namespace)
        hold: Callable[[], bool] = self._namespace.pop("hold")
        return hold

    def _constant(self, value: object) -> str:
        name = f"c{len(self._namespace)}"
        self._namespace[name] = value
        return name

    def _add_owner(self, owner: object, variable: str, indent: str) -> None:
        self._variables[id(owner)] = variable
        for read in self._reads.by_owner.get(id(owner), {}).values():
            if not (read.uses or read.guessed):
                continue
            if _has_changed(read):
                if read.uses:  # the function changes what its result depends on, which no replay would do
                    self._lines.append(f"{indent}return False")
            elif read.value is not UNKNOWN:
                self._add_value(read.value, read.place.format(owner=variable, key=self._constant(read.key)), indent)

    def _add_value(self, value: object, expression: str, indent: str) -> None:
        def fail_if(condition: str) -> None:
            self._lines.append(f"{indent}if {condition}: return False")

        variable = f"v{len(self._lines)}"
        bound = f"({variable} := {expression})"
        if is_plain(value):
            kept = self._constant(value)
            fail_if(f"(value := {expression}) is not {kept} and not same(value, {kept})")
        elif _is_weak(value):
            self.needed.append((self._owner, weakref.ref(value)))
            fail_if(f"(value := {expression}) is not {self._constant(weakref.ref(value))}() or value is None")
        elif id(value) in self._variables:
            fail_if(f"{expression} is not {self._variables[id(value)]}")
        elif contents_place(type(value)) is None:
            fail_if(f"{expression} is not {(kept := self._constant(value))}")
            self._add_owner(value, kept, indent)
        elif type(value) is tuple:
            fail_if(f"type({bound}) is not tuple or len({variable}) != {len(value)}")
            for index, item in enumerate(value):
                self._add_value(item, f"{variable}[{index}]", indent)
        else:
            fail_if(f"type({bound}) is not {self._constant(type(value))}")
            self._add_owner(value, variable, indent)
