"""Keeps signal handlers, and a save on another thread, from seeing a model that is half updated."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enum look-ups that cost several microseconds
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import get_ident
from time import monotonic, sleep
from types import FrameType

_Handlers = Sequence[tuple[int, Callable[[int, FrameType | None], object]]]

# These cannot be caught, or report a fault of the running instruction, which no handler in Python can mend.
_UNHANDLED = {getattr(_signal, f"SIG{name}", 0) for name in ("KILL", "STOP", "SEGV", "BUS", "FPE", "ILL")}
_SIGNALS = sorted(_signal.valid_signals() - _UNHANDLED)
_getsignal, _setsignal = _signal.getsignal, _signal.signal


class _Survey:
    """The signals that have a handler in Python. No other handler can run in the middle of an update."""

    def __init__(self) -> None:
        self._next_full_look = 0.0
        self._renew()

    def _renew(self) -> None:
        found = {number: _getsignal(number) for number in _SIGNALS}
        handlers: _Handlers = [(number, handler) for number, handler in found.items() if callable(handler)]
        usual = [number for number in _SIGNALS if number < 32 or callable(found[number])]
        of_all, of_usual = [*found.values()], [found[number] for number in usual]
        self._handlers, self._usual, self._of_all, self._of_usual = handlers, usual, of_all, of_usual

    def handlers(self) -> _Handlers:
        """Nothing says when a handler changes, so each call looks.

        To look at the unused real-time signals too would slow the shortest steps, so calls within 0.1 ms share that.
        """
        if (now := monotonic()) < self._next_full_look:
            unchanged = [*map(_getsignal, self._usual)] == self._of_usual
        else:
            unchanged = [*map(_getsignal, _SIGNALS)] == self._of_all
            self._next_full_look = now + 0.0001
        if not unchanged:
            self._renew()
        return self._handlers


_survey = _Survey()
_main_thread = threading.main_thread().ident  # the one on which Python runs handlers
_updating: set[int] = set()  # the threads that are in an update
_readers: list[int] = []  # the thread that is in `between_updates`, once for each level
_reading = threading.RLock()


class uninterrupted:
    """An update. A signal that comes within this block is noted, and its handler runs when the block ends."""

    __slots__ = ("_handlers", "_pending", "_thread")

    def __enter__(self) -> None:
        thread = get_ident()
        if thread in _updating:
            self._thread = None
            return
        self._thread = thread
        self._pending: dict[int, FrameType | None] = {}
        self._handlers: _Handlers = ()
        try:
            if thread == _main_thread:
                self._handlers = _survey.handlers()
                for number, _ in self._handlers:
                    _setsignal(number, self._note)
            _updating.add(thread)
            if _readers:
                _updating.remove(thread)
                with _reading:
                    _updating.add(thread)
        except BaseException:  # from a handler that had not been replaced yet
            self.__exit__(None, None, None)
            raise

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self._thread == get_ident():
            self._pending[number] = frame
        else:  # the block is ending, or it is another thread's in the process that this one was forked from
            dict(self._handlers)[number](number, frame)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._thread is None:
            return
        _updating.discard(self._thread)
        try:
            self._thread = None
            for number, handler in self._handlers:
                _setsignal(number, handler)
        except BaseException:  # from a handler that was back already
            for number, handler in self._handlers:
                _setsignal(number, handler)
            raise
        finally:
            if self._pending:
                self._deliver()

    def _deliver(self) -> None:
        """Run the handlers in the order of their signals, each even if one before it raises."""
        handlers = dict(self._handlers)
        with ExitStack() as calls:
            for number, frame in reversed(self._pending.items()):
                calls.callback(handlers[number], number, frame)


@contextmanager
def between_updates() -> Iterator[None]:
    """Wait for the updates that other threads are making, and let none begin within this block."""
    thread = get_ident()
    with _reading:
        outer = len(_readers)
        try:
            _readers.append(thread)
            while _updating - {thread}:
                sleep(0.0005)
            yield
        finally:
            del _readers[outer:]


@contextmanager
def handlers_within(setting: Callable[[], AbstractContextManager[None]]) -> Iterator[None]:
    """Within this block, a signal's handler runs inside `setting()`."""

    def run(number: int, frame: FrameType | None) -> None:
        with setting():
            own[number](number, frame)

    handlers = _Survey().handlers() if get_ident() == _main_thread else ()
    own = {number: handler for number, handler in handlers if handler is not _signal.default_int_handler}
    try:
        for number in own:
            _setsignal(number, run)
        yield
    finally:
        for number, handler in own.items():
            if _getsignal(number) is run:  # or the block, or a handler, has set another
                _setsignal(number, handler)


def _forget_other_threads() -> None:
    global _main_thread, _reading
    _main_thread, _reading = get_ident(), threading.RLock()
    _updating.intersection_update({_main_thread})
    _readers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
