"""Makes an epoch's batches ahead of time, in other processes.

Each worker knows which batches are its own, and sends them down a socket that it shares with no other. So there is no
lock or half-written message that a killed worker could leave the others waiting on.
"""

from __future__ import annotations

import io
import multiprocessing
import multiprocessing.util
import pickle
import queue
import signal
import socket
import struct
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from typedtensor._backends.threads import set_num_threads
from typedtensor._core.tensor import is_tensor
from typedtensor._devices import Cpu
from typedtensor._kernels.traits import HostArray
from typedtensor._ops.interop import from_stored, stored_values
from typedtensor.data._epochs import Epoch, Made, like

_AHEAD = 2  # finished batches that wait for each worker
_GRACE = 0.5  # seconds for which a dead worker's last messages may still arrive
_LENGTH = struct.Struct("<q")


class _Failure(NamedTuple):
    """An error, which itself may not survive pickling."""

    kinds: list[type]
    message: str
    traceback: str


def prefetched(epoch: Epoch, count_asked: int, timeout: float | None) -> Iterator[Made]:
    total = 1 if epoch.length is None else min(count_asked, len(epoch.starts(epoch.length)))
    Cpu()  # opened once here, and not in each worker
    with ExitStack() as stack:
        workers = []
        for place in range(total):
            workers.append(_Worker(epoch, place, total))
            stack.callback(workers[-1].stop)
        for worker in workers:  # only now, since threads and forks mix badly
            worker.reader.start()
        for number in count() if epoch.length is None else range(len(epoch.starts(epoch.length))):
            try:
                message = workers[number % total].receive(timeout)
            except (ChildProcessError, TimeoutError) as error:
                kind = TimeoutError if isinstance(error, TimeoutError) else RuntimeError
                raise kind(f"Loader: a worker {error} while it was {epoch.describe(number)}") from None
            if message is None:
                return
            if isinstance(message, _Failure):
                failure = like(message.kinds, message.message)
                failure.add_note(f"In the worker:\n{message.traceback}")
                raise failure
            yield message


class _Worker:
    def __init__(self, epoch: Epoch, place: int, total: int) -> None:
        # A fork needs no pickling, so a data set may hold lambdas, and shares its memory.
        method = multiprocessing.get_start_method(allow_none=True) or ("fork" if sys.platform == "linux" else "spawn")
        context: Any = multiprocessing.get_context(method)  # Any: the stubs give Process only for a literal name
        ours, theirs = socket.socketpair()
        ours.setblocking(True)  # whatever the program's default timeout
        handled = [number for number in signal.valid_signals() if callable(signal.getsignal(number))]
        self._messages: queue.Queue[list[HostArray]] = queue.Queue(_AHEAD)
        self.reader = threading.Thread(target=_read, args=(ours, self._messages), daemon=True)
        self._process = context.Process(target=_work, args=(epoch, place, total, theirs, ours, handled), daemon=True)
        with theirs, ExitStack() as undo:
            if hasattr(signal, "pthread_sigmask"):  # until the worker has put the program's handlers aside
                undo.callback(
                    signal.pthread_sigmask, signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_BLOCK, handled)
                )
            self._process.start()
            # It runs at exit too, before multiprocessing would wait for a worker that does not heed SIGTERM.
            parts = self._process, ours, self._messages, self.reader
            self.stop = multiprocessing.util.Finalize(self, _stop, parts, exitpriority=0)

    def receive(self, timeout: float | None) -> Made | _Failure | None:
        began, is_dead = time.monotonic(), False
        while True:
            with suppress(queue.Empty):
                parts = self._messages.get(timeout=min(_GRACE, timeout or _GRACE))
                if parts:
                    message: Made | _Failure | None = pickle.loads(parts[0].data, buffers=parts[1:])
                    return message
                self._process.join(_GRACE)
                is_dead = True
            if is_dead:
                raise ChildProcessError(_ending(self._process.exitcode))
            is_dead = not self._process.is_alive()  # a process that it started may keep its socket open
            if timeout is not None and time.monotonic() - began > timeout:
                raise TimeoutError(f"took more than {timeout} s")


def _ending(status: int | None) -> str:
    if status is None or status >= 0:
        return "lost its connection" if status is None else f"exited with status {status}"
    hint = ", perhaps for want of memory," if -status == signal.SIGKILL else ""
    return f"was ended by signal {-status} ({signal.strsignal(-status)}){hint}"


def _stop(process: Any, channel: socket.socket, messages: queue.Queue[Any], reader: threading.Thread) -> None:
    process.kill()
    process.join()
    with suppress(OSError):
        channel.shutdown(socket.SHUT_RDWR)
    while reader.is_alive() and reader is not threading.current_thread():
        with suppress(queue.Empty):
            messages.get_nowait()
        reader.join(0.01)
    channel.close()


def _read(channel: socket.socket, messages: queue.Queue[list[HostArray]]) -> None:
    """Takes batches in while the program computes. An empty message says that the socket has closed."""

    def exactly(size: int) -> HostArray:
        array = np.empty(size, np.uint8)
        rest = array.data
        while rest:
            if not (received := channel.recv_into(rest, 0, socket.MSG_WAITALL)):
                raise EOFError
            rest = rest[received:]
        return array

    try:
        with suppress(EOFError, OSError):
            while True:
                sizes = exactly(_LENGTH.size * _LENGTH.unpack(exactly(_LENGTH.size).data)[0])
                messages.put([exactly(size) for (size,) in _LENGTH.iter_unpack(sizes.data)])
    finally:
        messages.put([])


class _Pickler(pickle.Pickler):
    def reducer_override(self, x: object) -> Any:  # Any: as `__reduce__`
        """A tensor's own pickling copies it."""
        return (from_stored, (stored_values(x), x.dtype, Cpu())) if is_tensor(x) else NotImplemented


def _send(channel: socket.socket, message: Made | _Failure | None) -> None:
    """Arrays go straight from their memory here to their memory there."""
    text, arrays = io.BytesIO(), list[pickle.PickleBuffer]()
    _Pickler(text, 5, buffer_callback=arrays.append).dump(message)
    parts = [text.getbuffer(), *(array.raw() for array in arrays)]
    try:
        channel.sendall(b"".join(map(_LENGTH.pack, [len(parts), *map(len, parts)])))
        for part in filter(len, parts):
            channel.sendall(part)
    except OSError:  # the program has gone
        sys.exit()


def _work(
    epoch: Epoch, place: int, total: int, channel: socket.socket, other_end: socket.socket, handled: list[int]
) -> None:
    other_end.close()
    channel.setblocking(True)
    # Ctrl-C and a scheduler's SIGTERM reach the whole group of processes. They are the program's to act on: its handler
    # must not save from here, and it may want another batch before it stops.
    for number in handled:
        signal.signal(number, lambda number, frame: None)
    signal.set_wakeup_fd(-1)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, handled)
    set_num_threads(1)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
    try:
        for made in epoch.batches(place, total):
            _send(channel, made)
        _send(channel, None)
    except Exception as error:
        text = error.args[0] if isinstance(error, KeyError) and error.args else error  # whose str adds quotes
        _send(channel, _Failure([*filter(_is_importable, type(error).__mro__)], str(text), traceback.format_exc()))


def _is_importable(kind: type) -> bool:
    return getattr(sys.modules.get(kind.__module__), kind.__qualname__, None) is kind
