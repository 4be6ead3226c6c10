"""Writes a chain one step at a time, and runs each step to learn what the next one should suit.

A generic chain runs in several worlds, each with other sizes for its symbols. A step that raises in all of them is
wrong, and one that raises in none is right. In between, it depends on sizes that mypy cannot know.
"""

import re
from dataclasses import dataclass
from random import Random

import numpy as np

import typedtensor as tt
from tests.plugin.chains import steps
from tests.plugin.chains.holes import Holes
from typedtensor._devices import Reference

HEADER = """\
from typing import Literal, NewType, TypeVar, reveal_type

import typedtensor as tt
from typedtensor import Bs, Shape, Tensor, nn

A = TypeVar("A", bound=int)
B = TypeVar("B", bound=int)
C = NewType("C", int)
"""

# Two in which small numbers divide every size, and one in which they divide none.
WORLDS = [
    {"A": 6, "B": 12, "C": 18, "Bs": ()},
    {"A": 24, "B": 6, "C": 12, "Bs": (12, 6)},
    {"A": 7, "B": 11, "C": 5, "Bs": (5, 7)},
]
_MOST_STEPS = 7
_MOST_ELEMENTS = 20_000


@dataclass
class Step:
    code: str
    # Each surviving world with what happened in it: a (shape, dtype, tape), or an exception.
    outcomes: list[tuple[dict, object]]

    @property
    def errors(self):
        return [outcome for _, outcome in self.outcomes if isinstance(outcome, Exception)]


@dataclass
class Chain:
    seed: int
    parameter: str
    is_generic: bool
    steps: list[Step]

    def source(self):
        """A function with one line for each step, which reveals that step's type."""
        lines = [f"def chain_{self.seed}(x0: {self.parameter}, device: tt.Device) -> None:"]
        lines += [f"    x{at} = {step.code}; reveal_type(x{at})" for at, step in enumerate(self.steps, 1)]
        return "\n".join(lines) + "\n"


def _first_dims(random):
    rank = random.choice([1, 2, 2, 3, 3, 4, 4])
    dims = [random.randint(1, 8) for _ in range(rank)]
    if random.random() < 0.5:
        for axis in random.sample(range(rank), min(rank, 3)):
            dims[axis] = random.choice(["A", "B", "C", dims[axis]])
        if random.random() < 0.15:
            dims[0] = "*Bs"
    return dims


def _first_tensor(dims, world, dtype, is_traced):
    shape = [size for dim in dims for size in (world["Bs"] if dim == "*Bs" else [world.get(dim, dim)])]
    x = tt.ones(shape, dtype=dtype, device=Reference())
    return x.trace() if is_traced else x


def _run(code, name, scope):
    try:
        with np.errstate(all="ignore"):
            x = scope[name] = eval(code, scope)
    except Exception as error:
        return error.with_traceback(None)
    return x.shape, x.dtype.__name__, x.tape.__name__


def write_chain(seed):
    random = Random(seed)
    dims = _first_dims(random)
    dtype = random.choice([tt.float32] * 5 + [tt.float64, tt.float16, tt.int64])
    is_traced = random.random() < 0.5
    is_generic = any(isinstance(dim, str) for dim in dims)
    shape = ", ".join(dim if isinstance(dim, str) else f"Literal[{dim}]" for dim in dims)
    parameter = f"Tensor[Shape[{shape}], tt.{dtype}, tt.Device, tt.{'Traced' if is_traced else 'NoTape'}]"
    chain = Chain(seed, parameter, is_generic, [])

    alive = [
        (world, {"tt": tt, "nn": tt.nn, "device": Reference(), "x0": _first_tensor(dims, world, dtype, is_traced)})
        for world in (WORLDS if is_generic else WORLDS[:1])
    ]
    for at in range(_MOST_STEPS):
        xs = [scope[f"x{at}"] for _, scope in alive]
        if not all(0 < x.size <= _MOST_ELEMENTS and max(x.shape, default=1) <= 300 for x in xs):
            break
        # From the right, since *Bs has another length in each world.
        columns = zip(*(x.shape[::-1] for x in xs), strict=False)
        known = [sizes[0] if len(set(sizes)) == 1 else None for sizes in columns][::-1]
        suits = known and random.random() < 0.04
        step = random.choice(steps.ALL if suits else steps.suiting(len(known)))
        code = Holes(random, xs[0], known, [f"x{before}" for before in range(at + 1)]).fill(step)
        code = re.sub(r"\bx\b", f"x{at}", code)
        outcomes = [(world, _run(code, f"x{at + 1}", scope)) for world, scope in alive]
        chain.steps.append(Step(code, outcomes))
        alive = [(world, scope) for world, scope in alive if f"x{at + 1}" in scope]
        if len(alive) < 1 + is_generic or alive[0][0] is not WORLDS[0] or "backward" in code:
            break
    return chain
