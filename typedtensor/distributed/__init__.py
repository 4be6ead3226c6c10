"""Data-parallel training on MPI. The same program runs alone, where it needs no MPI, and under `mpiexec`."""

from typedtensor.distributed import _mpi
from typedtensor.distributed._world import World, init

__all__ = ["World", "init"]

_mpi.leave_at_exit()
