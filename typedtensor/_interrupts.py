"""Holds Ctrl-C back while a model is half updated."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enum look-ups that cost several microseconds
import threading
from types import FrameType, TracebackType


class uninterrupted:
    """Within this block Ctrl-C is noted, and it takes effect when the block ends."""

    __slots__ = ("_handler", "_pending")

    def __enter__(self) -> None:
        self._pending: tuple[int, FrameType | None] | None = None
        self._handler = None
        # Python handles signals on the main thread alone, and only a handler written in Python can be called later.
        if threading.current_thread() is threading.main_thread() and callable(_signal.getsignal(_signal.SIGINT)):
            self._handler = _signal.signal(_signal.SIGINT, self._note)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self._pending = number, frame

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._handler is not None:
            _signal.signal(_signal.SIGINT, self._handler)
            if self._pending is not None:
                self._handler(*self._pending)
