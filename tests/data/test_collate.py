from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import typedtensor as tt
from typedtensor.data import collate

Pair = namedtuple("Pair", "x y")


@dataclass(frozen=True, slots=True)
class Record:
    label: int
    path: Path

    def __post_init__(self):
        assert isinstance(self.label, int)


def test_nested_samples_keep_their_structure():
    def sample(n):
        parts = {"pair": Pair(tt.full((2,), n), [n, n + 0.5]), "record": Record(n, Path(str(n))), "words": ["a"] * n}
        return parts if n else dict(reversed(parts.items())), [np.full(3, n), n], None

    parts, (arrays, labels), nothing = collate([sample(0), sample(1)])
    assert (parts["pair"].x.tolist(), parts["pair"].y.tolist()) == ([[0, 0], [1, 1]], [[0, 0.5], [1, 1.5]])
    assert (parts["record"].label.tolist(), parts["record"].path) == ([0, 1], [Path("0"), Path("1")])
    assert (parts["words"], arrays.shape, labels.tolist(), nothing) == ([[], ["a"]], (2, 3), [0, 1], [None, None])


@pytest.mark.parametrize(
    ("samples", "dtype", "expected"),
    [
        ([True, False], tt.bool_, [True, False]),
        ([1, 2**40], tt.int64, [1, 2**40]),
        ([1, 2.5], tt.float32, [1, 2.5]),
        ([[1, 2], [3, 4.5]], tt.float32, [[1, 2], [3, 4.5]]),
        ([np.float64(0.1)], tt.float64, [0.1]),
        ([np.int64(1), 2], tt.int64, [1, 2]),
        ([np.array([-3], np.int16)], tt.int32, [[-3]]),
        ([np.array([258], ">i4")], tt.int32, [[258]]),
        ([np.arange(4, dtype=np.uint8).reshape(2, 2).T], tt.uint8, [[[0, 2], [1, 3]]]),
        ([tt.tensor(1.5, dtype=tt.bfloat16)], tt.bfloat16, [1.5]),
    ],
)
def test_dtypes(samples, dtype, expected):
    batch = collate(samples)
    assert (batch.dtype, batch.tolist()) == (dtype, expected)


def test_padding_by_field():
    samples = [
        {"ids": [0, 2, 3], "tags": ([1], np.ones((1, 2), np.float16)), "fixed": [1, 2]},
        {"ids": [], "tags": ([2, 3], np.ones((2, 2), np.float16)), "fixed": [3, 4]},
    ]
    batch = collate(samples, pad={"ids": 0, "tags": -100, "tags.1": 0.5})
    assert [x.tolist() for x in batch["ids"]] == [[[0, 2, 3], [0, 0, 0]], [[True] * 3, [False] * 3]]
    assert batch["tags"][0].values.tolist() == [[1, -100], [2, 3]]
    frames, mask = batch["tags"][1]
    assert (frames.dtype, frames[0].tolist(), mask[0].tolist()) == (tt.float16, [[1, 1], [0.5, 0.5]], [True, False])
    assert (batch["ids"].values.dtype, batch["fixed"].tolist()) == (tt.int64, [[1, 2], [3, 4]])


def test_padding_does_not_depend_on_the_lengths():
    assert collate([[1], [2]], pad=9, pad_to_multiple_of=4).values.tolist() == [[1, 9, 9, 9], [2, 9, 9, 9]]
    assert collate([[1], [2]], pad=9).mask.tolist() == [[True], [True]]
    empty = collate([[], []], pad=0).values
    assert (empty.shape, empty.dtype) == ((2, 0), tt.int64)
    halves = [tt.ones((n,), dtype=tt.bfloat16) for n in (1, 2)]
    assert collate(halves, pad=-np.inf).values.tolist() == [[1, -np.inf], [1, 1]]


@pytest.mark.parametrize(
    ("samples", "pad", "error", "words"),
    [
        ([{"a": [1]}, {"a": [1, 2]}], None, tt.ShapeError, r"field a of sample 1 is of shape \(2,\).*sample 0.*pad="),
        ([np.ones((1, 2)), np.ones((2, 3))], 0, tt.ShapeError, "Only the first axis"),
        ([[[1], [1, 2]]], 0, tt.ShapeError, "sample 0 holds lists of several lengths"),
        ([(1, 2), (1, None)], None, TypeError, "field 1 of sample 1 is of type NoneType"),
        ([None, 1], None, TypeError, "sample 1 is of type int"),
        ([{"a": 1}, {"b": 1}], None, ValueError, r"made of \['b'\]"),
        ([(1,), (1, 2)], None, ValueError, "sample 1 is made of"),
        ([np.ones(1, np.float32), np.ones(1)], None, tt.DTypeError, "float64.*float32"),
        ([np.int64(1), 2.5], None, tt.DTypeError, "float32.*int64"),
        ([[1, None]], None, tt.DTypeError, "NumPy's object"),
        ([np.ones(1, np.uint8)], -100, tt.DTypeError, "cannot hold"),
        ([[1]], 0.5, tt.DTypeError, "cannot hold"),
        ([{"ids": [1], "label": 1}], {"id": 0}, ValueError, "pad has id,.*ids, label"),
        ([[1]], True, TypeError, "pad=0"),
        ([PIL.Image.new("P", (2, 2))], None, TypeError, "ImageTransform"),
    ],
)
def test_samples_that_do_not_fit_are_named(samples, pad, error, words):
    with pytest.raises(error, match=words):
        collate(samples, pad=pad)
