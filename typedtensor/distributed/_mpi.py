"""The connection to the other ranks, made so that a rank which fails or strays ends the job and never hangs it."""

from __future__ import annotations

import atexit
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import TracebackType
from typing import TypeVar

import numpy as np

from typedtensor._backends.threads import get_num_threads, set_num_threads
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.traits import HostArray, Peers

T = TypeVar("T")

# Set by the launchers of MPICH and Intel MPI, Open MPI, and MVAPICH, and by Slurm's srun with PMI.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
_OTHER_SIZES = ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
_MESSAGE_BYTES = 1 << 30  # MPI before version 4 counts in 32 bits
_EXIT = "the end of the program"


def _launched_size() -> int | None:
    """How many ranks the launcher has started, or None under PMIx, which does not say."""
    sizes = (int(os.environ[name]) for name in _SIZE_VARIABLES if name in os.environ)
    return next(sizes, None if "PMIX_RANK" in os.environ else 1)


def _check_no_other_launcher(size: int) -> None:
    """Refuse to train beside processes that were started to train together, but that MPI's `size` ranks leave out."""
    counts = {name: int(value) for name, value in os.environ.items() if name in _OTHER_SIZES and value.isdecimal()}
    if "RANK" in os.environ and counts.get("WORLD_SIZE", 1) > size:
        raise RuntimeError(
            f"torchrun or a launcher like it has started {counts['WORLD_SIZE']} processes, which MPI cannot connect."
            " Launch them with mpiexec, or unset WORLD_SIZE if each is meant to train alone."
        )
    if size > 1 or any(name in os.environ for name in _SIZE_VARIABLES):
        return  # mpiexec may itself use srun, with a task for each machine
    variable = "SLURM_STEP_NUM_TASKS" if "SLURM_STEP_NUM_TASKS" in counts else "SLURM_NTASKS"
    if (tasks := counts.get(variable, 1)) > 1:
        advice = "Launch them with `srun --mpi=pmi2`, `srun --mpi=pmix` or mpiexec, as your MPI library needs"
        if "SLURM_STEP_ID" in os.environ or variable != "SLURM_NTASKS" or os.environ.get("SLURM_PROCID", "0") != "0":
            raise RuntimeError(
                f"srun has started {tasks} processes, which MPI cannot connect. {advice}, or set {variable}=1 for"
                " each if they are meant to train alone."
            )
        # A batch script sees the job's tasks too, though it has started only this process.
        warnings.warn(f"the Slurm job has {tasks} tasks, but this process trains alone. {advice}.", stacklevel=4)


def leave_at_exit() -> None:
    """Tell the other ranks when this one ends, even before `init`. MPI would wait for it for good."""
    if _launched_size() == 1:
        return
    # A rank's child processes inherit the launcher's variables, and must not speak for it.
    rank_process = os.environ.setdefault("TYPEDTENSOR_RANK_PID", str(os.getpid()))

    def leave() -> None:
        if rank_process == str(os.getpid()):
            with suppress(ImportError, RuntimeError):  # no MPI to tell, which `init` reports
                if connection := connect():
                    connection.leave()

    atexit.register(leave)


@cache
def connect() -> Connection | None:
    """The connection, or None if this process is alone."""
    launched = _launched_size()
    if launched == 1:
        _check_no_other_launcher(1)
        return None
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise ImportError("several ranks were launched, which needs mpi4py: pip install mpi4py mpich") from error
    if MPI.Is_finalized():
        raise RuntimeError("MPI has been finalized already")
    if launched not in (None, MPI.COMM_WORLD.size):
        raise RuntimeError(
            f"{launched} ranks were launched, but MPI sees {MPI.COMM_WORLD.size}. Use the mpiexec of the MPI library"
            " that mpi4py has loaded."
        )
    _check_no_other_launcher(MPI.COMM_WORLD.size)
    return Connection() if MPI.COMM_WORLD.size > 1 else None


def _messages(array: HostArray) -> Iterator[HostArray]:
    flat, length = array.reshape(-1), _MESSAGE_BYTES // array.itemsize
    return (flat[start : start + length] for start in range(0, flat.size, length))


class Connection:
    """Every exchange begins with `meet`, and so does leaving, so ranks that are out of step always find out."""

    def __init__(self) -> None:
        from mpi4py import MPI

        self._mpi = MPI
        self._comm = MPI.COMM_WORLD.Dup()  # apart from the program's own messages
        self._process = os.getpid()
        self.rank, self.size = self._comm.rank, self._comm.size
        self._between: dict[tuple[str, ...], Callable[[Buffer], None]] = {}
        self._report = sys.excepthook
        sys.excepthook = self._fail
        self._share_cores()

    def _share_cores(self) -> None:
        """Ranks that may run on the same cores divide them, since threads that wait for a core slow all the rest."""
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
        machine = self._mpi.Get_processor_name()
        sharing = sum(name == machine and bool(cores & own) for name, own in self.meet("init", (machine, cores)))
        set_num_threads(max(1, min(get_num_threads(), len(cores) // sharing)))

    def meet(self, purpose: str, value: T) -> list[T]:
        """Each rank's value, once all have come here for the same purpose."""
        arrivals: list[tuple[str, T]] = self._comm.allgather((purpose, value))
        for rank, (other, _) in enumerate(arrivals):
            if other != purpose:
                raise RuntimeError(
                    f"the ranks are out of step: rank {self.rank} is at {purpose}, and rank {rank} is at {other}."
                    " Every rank must make the same calls, on a model of the same shape."
                )
        return [value for _, value in arrivals]

    def add_up(self, array: HostArray) -> None:
        """Replace a row-major array by its sum over the ranks."""
        for message in _messages(array):
            self._comm.Allreduce(self._mpi.IN_PLACE, message)

    def between_cards(self, peers: Peers, cards: tuple[str, ...]) -> Callable[[Buffer], None]:
        """`add_up` for buffers on these cards, of which each rank has its own."""
        if cards not in self._between:
            invitation = self.meet("connecting the cards", b"" if self.rank else peers.invitation())[0]
            self._between[cards] = peers.join(invitation, self.rank, self.size)
        return self._between[cards]

    def copy_from_first(self, array: HostArray) -> None:
        """Replace a row-major array by rank 0's."""
        for message in _messages(array):
            self._comm.Bcast(message.view(np.uint8))

    def _is_live(self) -> bool:
        return os.getpid() == self._process and not self._mpi.Is_finalized()

    def _fail(self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        try:
            self._report(kind, error, traceback)
        finally:
            if self._is_live():
                self._abort(f"rank {self.rank} has failed")

    def leave(self) -> None:
        """Wait for the others to end too, and end the job if they are waiting for something else."""
        if self._is_live():
            try:
                self.meet(_EXIT, None)
            except RuntimeError as error:
                self._abort(str(error))

    def _abort(self, reason: str) -> None:
        try:
            sys.stdout.flush()
            print(f"typedtensor: ending the job, since {reason}", file=sys.stderr, flush=True)
            time.sleep(0.2)  # an abort drops the output that the launcher has not yet passed on
        finally:
            self._mpi.COMM_WORLD.Abort(1)
