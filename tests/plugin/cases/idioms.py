# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, warn-return-any=False
"""The ways in which sizes reach a model in ordinary Python."""

import argparse
import contextlib
import functools
import itertools
import logging
import math
import operator
from collections import defaultdict, namedtuple
from dataclasses import asdict, dataclass
from enum import Enum
from types import SimpleNamespace
from typing import TypedDict, reveal_type

import numpy as np
import typedtensor as tt
from typedtensor import Tensor, nn


def made(*sizes, **more):
    """mypy's types know nothing of its result."""
    return tt.zeros((*sizes, *more.values())).shape


def loaded(array):
    return tt.from_numpy(array)


@dataclass
class Config:
    width: int = 6
    depth: int = 2


class Options(TypedDict):
    width: int


class Size(Enum):
    SMALL = 3
    LARGE = 7


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)

    return wrapper


@logged
def doubled(size):
    return 2 * size


Pair = namedtuple("Pair", "rows columns")
TEXT = "to be or not"
WIDTHS = {Size.SMALL: 30, Size.LARGE: 70}

reveal_type(made(**asdict(Config())))  # T: tuple[Dim[6], Dim[2]]
reveal_type(made(**vars(Config(4))))  # T: tuple[Dim[4], Dim[2]]
reveal_type(made(SimpleNamespace(a=5).a, Options(width=9)["width"]))  # T: tuple[Dim[5], Dim[9]]
reveal_type(made(*Pair(2, columns=3)))  # T: tuple[Dim[2], Dim[3]]
reveal_type(made(**Pair(2, 3)._replace(rows=5)._asdict()))  # T: tuple[Dim[5], Dim[3]]
reveal_type(made(Size.LARGE.value, WIDTHS[Size(3)], 1 if Size["SMALL"] is Size.LARGE else 2))  # T: tuple[Dim[7], Dim[30], Dim[2]]
reveal_type(made(len(sorted(set(TEXT))), len(TEXT.split()), *map(int, ["8", "4"])))  # T: tuple[Dim[7], Dim[4], Dim[8], Dim[4]]
reveal_type(made(*divmod(7, 2), max([2, 5]), math.ceil(7 / 2), doubled(4)))  # T: tuple[Dim[3], Dim[1], Dim[5], Dim[4], Dim[8]]
reveal_type(made(*itertools.accumulate([1, 2, 3]), functools.reduce(operator.mul, (2, 3, 4))))  # T: tuple[Dim[1], Dim[3], Dim[6], Dim[24]]
reveal_type(made(int(np.prod((1, 28, 28))), *np.zeros((4, 5))[1:].T.shape))  # T: tuple[Dim[784], Dim[5], Dim[3]]


def from_options(**options):
    options.setdefault("depth", 3)
    options.update({"heads": 2})
    lists = defaultdict(list)
    lists["a"].append(options.pop("width"))
    return made(*lists["a"], **options)


reveal_type(from_options(width=8))  # T: tuple[Dim[8], Dim[3], Dim[2]]

parser = argparse.ArgumentParser()
parser.add_argument_group("model").add_argument("-w", "--hidden-size", type=int, default=32)
parser.add_argument("-n", type=int, default=4)
parser.set_defaults(n=5)
args, _ = parser.parse_known_args()
reveal_type(made(args.hidden_size, args.n))  # T: tuple[Dim[32], Dim[5]]


def overridden():
    config = Config()
    config.__dict__.update(width=int(input()))
    return nn.Linear(config.width, 1)(tt.zeros((2, 99)))


def windows(x, start, size=8):
    return x[start : start + size], x[:, start * 2 : (start + 1) * 2], x[..., start : start + 100]


first, second, third = windows(tt.zeros((50, 20)), int(input()))
reveal_type(made(*first.shape, *second.shape, *third.shape))  # T: tuple[Dim[8], Dim[20], Dim[50], Dim[2], Dim[50], Dim[20]]

# NumPy makes float64.
rng = np.random.default_rng(0)
layer = nn.Linear(3, 1)
layer(loaded(rng.normal(size=(5, 3)) * 2))  # E: [dtype] float64
nn.Linear(3, 1)(loaded(np.sin(np.linspace(0, 1, 6)).reshape(-1, 3).astype("float32")))
nn.Linear(3, 1)(loaded(np.stack([np.ones(3, dtype=np.float32)] * 2, axis=1)))  # E: [shape] got (3, 2)


@contextlib.contextmanager
def timed():
    yield


@contextlib.contextmanager
def survived():
    try:
        yield
    except ValueError:
        print("as it should")


def product(a, b):
    return a @ b  # E: [shape] (2, 3) @ (2, 3)


def added(a, b):
    return a + b  # E: [shape] (2,) and (3,)


def joined(a, b):
    return tt.concat([a, b])


with timed():
    product(tt.zeros((2, 3)), tt.zeros((2, 3)))
try:
    added(tt.zeros(2), tt.zeros(3))
except Exception:
    logging.exception("failed")
    raise
with survived():
    joined(tt.zeros((2, 3)), tt.zeros((2, 4)))


class Logged(nn.Module):
    def __init__(self) -> None:
        self.head = nn.Linear(4, 2)
        logging.getLogger(__name__).info("built %s", self)

    def __call__(self, x):
        return self.head(Tensor.relu(x))  # E: [shape] self.head: Linear: expected shape (..., 4), got (2, 5)


Logged()(tt.zeros((2, 5)))


class Signals:
    def __len__(self):
        return 10

    def __getitem__(self, index):
        return {"wave": np.zeros((2, 7), np.float32), "label": index % 2}


for batch in tt.data.Loader(Signals(), 4, drop_last=True):
    reveal_type(made(*batch["wave"].shape, *batch["label"].shape))  # T: tuple[Dim[4], Dim[2], Dim[7], Dim[4]]


def set_by_name(values):
    config = Config()
    for key, value in values.items():
        setattr(config, key, value)
    return nn.Linear(config.width, 1)(tt.zeros((2, 99)))


def changed_in_place():
    rows = np.zeros((2, 3), np.float32)
    rows += np.random.randn(2, 3)
    flat = np.zeros(6, np.float32)
    flat.shape = (2, 3)
    wide = np.array([1, 2, 3], np.float32, ndmin=2)
    return nn.Linear(3, 1)(loaded(rows) + loaded(flat) + loaded(wide).transpose(0, 1).T)


def restyled(content, style):
    """Norms with no weights need no move, and lose no gradient."""
    return nn.InstanceNorm1d(3)(content) * style + nn.LayerNorm(5, elementwise_affine=False)(content)


far = tt.zeros((2, 3, 5), dtype=tt.float64, device=tt.cuda_if_available())
reveal_type(restyled(far, far.trace()))  # T: Tensor[tuple[2, 3, 5], float64, Device, Traced]
nn.InstanceNorm1d(3, affine=True)(tt.zeros((2, 3, 5), dtype=tt.float64))  # E: [dtype] float32 and float64 differ
