"""A size that is computed from a dynamic dim follows it, or is checked by the file, or is refused."""

import functools
import itertools
import math
import random
from typing import TypeVar

import numpy as np
import pytest

import typedtensor as tt
from tests.export.harness import Exported
from typedtensor import Float, Int, Shape, Tensor, nn
from typedtensor._onnx import terms
from typedtensor._onnx.sizes import Lessons, Sizes, term_of
from typedtensor._rules.dims import symbol

B = TypeVar("B", bound=int)
T = TypeVar("T", bound=int)
TABLE = tt.arange(48.0).reshape(12, 4)


def rows(batch, time):
    return tt.randn((batch, time, 4))


FOLLOWED = {
    "reshape": lambda x: x.reshape(x.shape[0] * x.shape[1], 2, -1),
    "arange": lambda x: tt.arange(x.shape[1], 3 * x.shape[1] + 2, 2),
    "table": lambda x: x + TABLE[: x.shape[1]],
    "clamped": lambda x: (x[:, :3], x[:, -3:], x[:, 2:5], x[:, 4::-2], x[:, : x.shape[1] // 2], TABLE[x.shape[1] :]),
    "odd": lambda x: x.tile((1, 2, 1))[:, 1:-1:2],
    "last": lambda x: (x[:, -1], x[:, x.shape[1] // 2]),
    "mask": lambda x: (x @ x.transpose(1, 2)).masked_fill(~tt.ones((x.shape[1],) * 2, dtype=tt.bool_).tril(), 0),
    "diagonals": lambda x: (x.tril(x.shape[1] - 3), x.triu(5), tt.eye(x.shape[1])),
    "counts": lambda x: (x.mean((0, 1)), x.var(1), x.sum(1) / x.shape[1], x / x.size),
    "root": lambda x: (x * x.shape[1] ** -0.5, x / (x.shape[1] ** 0.5 + 1), x ** (1 / x.shape[0])),
    "rounded": lambda x: (x[:, : math.ceil(x.shape[1] / 3)], x * round(x.shape[1] * 0.3), x * abs(x.shape[1] - 4)),
    "remainder": lambda x: x.pad([(0, 0), (0, -x.shape[1] % 4), (0, 0)]).reshape(x.shape[0], -1, 16),
    "numpy scalar": lambda x: x * (np.float32(2) * x.shape[1]) + tt.full((), x.shape[0] * np.int64(3), dtype=x.dtype),
    "roll": lambda x: x.roll(3, 1),
    "tile": lambda x: x[:, :1].tile((1, x.shape[1], 1)),
    "scale": lambda x: nn.scaled_dot_product_attention(x, x, x, causal=True, scale=1 / x.shape[1]),
    "isinstance": lambda x: x * 2 if isinstance(x.shape[1], int) else x,
    "einops": lambda x: x.rearrange("b t (h d) -> (b h) d t", h=2),
    "vmap": tt.vmap(lambda row: row @ row.T),
    "grad": lambda x: tt.grad((y := x.trace())[:, ::2].softmax(1).square().sum(), y),
    "backward": lambda x: x.trace().log_softmax(1).mean().backward()[x],
    "compiled": tt.compile(lambda x: x.flatten(0, 1)),
}


@pytest.mark.parametrize("example", [(2, 6), (4, 4), (1, 1)])  # of which two have sizes that are equal by chance
@pytest.mark.parametrize("name", FOLLOWED)
def test_sizes_follow_the_dims(name, example, tmp_path):
    exported = Exported(FOLLOWED[name], rows(*example), tmp_path, dims="batch time _")
    assert list(exported.signature.inputs.values()) == [("batch", "time", 4)]
    for sizes in [example, (1, 1), (3, 2), (1, 7), (5, 12)]:
        exported.check(rows(*sizes))


READS = {
    "range": lambda x: sum(x[:, t] for t in range(x.shape[1])),
    "sqrt": lambda x: x / math.sqrt(x.shape[1]),
    "int": lambda x: x[:, : int(x.shape[1] * 0.5)],
    "float": lambda x: x * float(x.shape[1]),
    "len": lambda x: x * len(x[0]),
    "numpy": lambda x: x * np.sqrt(x.shape[1]),
    "tensor": lambda x: x * tt.tensor([x.shape[1]], dtype=tt.float32),
    "list": lambda x: tt.stack([x] * x.shape[1]),
    "dict": lambda x: x * {6: 2.0}.get(x.shape[1], 1.0),
    "cache": lambda x: x * functools.cache(lambda n: 1 / n)(x.shape[1]),
    "method": lambda x: x * x.shape[1].bit_length(),
    "branch": lambda x: x * 2 if x.shape[1] == 6 else x,
    "product": lambda x: x[0].reshape(24),
}


@pytest.mark.parametrize("name", READS)
def test_a_dim_that_cannot_be_followed_is_refused_with_its_line(name, tmp_path):
    with pytest.raises(tt.ExportError, match=r'time cannot be dynamic.*dims="batch _ _"') as raised:
        tt.export_onnx(READS[name], rows(2, 6), tmp_path / "model.onnx", dims="batch time _")
    assert f'test_dims.py", line {READS[name].__code__.co_firstlineno}\n    "{name}": lambda' in str(raised.value)
    assert not list(tmp_path.iterdir())
    Exported(READS[name], rows(2, 6), tmp_path, dims="batch _ _").check(rows(3, 6))  # the remedy works


BRANCHES = {
    "4 < time": (lambda x: x * 2 if x.shape[1] > 4 else x, 9, 4),
    "time != 1": (lambda x: x if x.shape[1] == 1 else x * 2, 9, 1),
    "time <= 8": (lambda x: x[:, : min(x.shape[1], 8)] * 2, 3, 9),
    "time <= 12": (FOLLOWED["table"], 12, 13),
    "time-2*(time//2) == 0": (lambda x: x if x.shape[1] % 2 else -x, 10, 7),
}


@pytest.mark.parametrize("condition", BRANCHES)
def test_a_branch_is_a_condition_that_the_file_checks(condition, tmp_path):
    function, inside, outside = BRANCHES[condition]
    exported = Exported(function, rows(2, 6), tmp_path, dims="batch time _").check(rows(1, inside))
    assert exported.signature.conditions == [condition]
    with pytest.raises(Exception, match=r"ONNXRuntimeError.*(this model needs|broadcast)"):
        exported.run(rows(1, outside))


def test_the_users_test_for_an_empty_dim_is_a_condition(tmp_path):
    exported = Exported(lambda x: x.sum(1) + (1 if x.shape[1] else 0), rows(2, 6), tmp_path, dims="_ time _")
    with pytest.raises(Exception, match="this model needs time != 0"):
        exported.run(rows(2, 0))


@pytest.mark.parametrize("past", [0, 3])
def test_a_cache_may_be_empty(past, tmp_path):
    def attend(x, cache):
        seen = tt.concat([cache, x], 1)
        return nn.scaled_dot_product_attention(x, seen, seen, causal=True), seen

    exported = Exported(attend, (rows(2, 2), rows(2, past)), tmp_path, dims=["batch time _", "batch past _"])
    assert exported.signature.outputs["output.1"] == ("batch", "past+time", 4)
    for time, held in [(1, 0), (4, 0), (1, 5), (3, 2)]:
        exported.check(rows(3, time), rows(3, held))


class Annotated(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(4, 3)

    def __call__(self, x: Float[Tensor, "batch time width"], ids: Int[Tensor, "batch 2*time"]) -> Tensor:
        return self.layer(x) / math.sqrt(x.shape[-1]) + ids.reshape(*x.shape[:2], 2).sum(2, True).astype(x.dtype)

    def long(self, x: Tensor[Shape[B, T, int]]) -> Tensor:
        return self.layer(x)

    def looping(self, x: Float[Tensor, "batch time width"]) -> Tensor:
        return sum(self.layer(step) for step in x.transpose(0, 1))


def test_annotations_name_the_dims_and_the_weights_fix_theirs(tmp_path):
    exported = Exported(Annotated(), (rows(4, 4), tt.randint(0, 9, (4, 8))), tmp_path)
    assert exported.signature.inputs == {"x": ("batch", "time", 4), "ids": ("batch", "2*time")}
    exported.check(rows(1, 3), tt.randint(0, 9, (1, 6)))
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        exported.run(rows(1, 3), tt.randint(0, 9, (1, 12)))
    assert Exported(Annotated().long, rows(1, 1), tmp_path).signature.inputs == {"x": ("B", "T", 4)}


def test_an_annotated_dim_is_not_fixed_unless_the_model_needs_that(tmp_path):
    with pytest.raises(tt.ExportError, match="time cannot be dynamic"):
        tt.export_onnx(Annotated().looping, rows(2, 3), tmp_path / "model.onnx")


def test_layers_name_their_own_dims(tmp_path):
    assert Exported(nn.BatchNorm2d(3), tt.ones((1, 3, 8, 8)), tmp_path).signature.inputs == {"x": ("N", 3, "H", "W")}
    exported = Exported(nn.LSTM(4, 3), rows(2, 5), tmp_path).check(rows(1, 9))
    assert exported.ops.count("LSTM") == 1


def test_with_no_names_the_first_axis_is_the_batch(tmp_path):
    def plain(x, mask, weight, scale):
        return (x @ weight).masked_fill(mask, 0) * scale

    inputs = rows(4, 2), tt.ones((4, 2, 1), dtype=tt.bool_), tt.ones((4, 3)), tt.tensor(2.0)
    found = Exported(plain, inputs, tmp_path).signature.inputs
    assert found == {"x": ("batch", 2, 4), "mask": ("batch", 2, 1), "weight": (4, 3), "scale": ()}


def test_a_guessed_batch_that_cannot_be_followed_is_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="batch is fixed at 2") as warned:
        exported = Exported(lambda x: x.reshape(len(x), -1), rows(2, 3), tmp_path)
    assert exported.signature.inputs == {"x": (2, 3, 4)}
    assert warned[0].filename.endswith("harness.py")


@pytest.mark.parametrize(
    ("dims", "error", "message"),
    [
        ("batch time", tt.ShapeError, "do not fit the input x"),
        ("batch time 5", tt.ShapeError, "do not fit the input x"),
        ("n n _", tt.ShapeError, "n is 2 in one place and 3"),
        ("batch, time, _", tt.ShapeError, "cannot be read"),
        (["batch ...", "batch ..."], TypeError, "one for each of x"),
        ({"x": {0: "batch"}}, TypeError, "one string such as"),
    ],
)
def test_bad_dims(dims, error, message, tmp_path):
    with pytest.raises(error, match=message):
        tt.export_onnx(lambda x: x, rows(2, 3), tmp_path / "model.onnx", dims=dims)


def test_arithmetic_and_proofs_agree_with_ints():
    steps = [
        *[lambda a, b, s: a + b, lambda a, b, s: a - b, lambda a, b, s: a * b, lambda a, b, s: -a],
        *[lambda a, b, s, n=n: a // n for n in (2, 3, -4)],
        lambda a, b, s: a % 3,
        lambda a, b, s: a // (abs(b) + 1),
        *[lambda a, b, s, op=op: s.clamp(op.__name__, a, b) if s else op(a, b) for op in (min, max)],
    ]
    rng, proved = random.Random(0), 0
    for _ in range(400):
        program = [(rng.choice(steps), rng.randrange(5 + n), rng.randrange(5 + n)) for n in range(4)]

        def run(a, b, sizes=None, program=program):
            values = [a, b, 1, 3, -2]
            for step, left, right in program:
                values.append(step(values[left], values[right], sizes))
            return values[-1]

        sizes = Sizes({"a": 5, "b": 8}, Lessons())
        term = term_of(run(sizes.dim(symbol("a")), sizes.dim(symbol("b")), sizes))
        assert not sizes.conditions
        is_proved = terms.is_never_negative(term, {"a": 1, "b": 1})
        proved += is_proved
        for a, b in itertools.product([1, 2, 3, 7, 100], repeat=2):
            assert terms.evaluate(term, {"a": a, "b": b}) == run(a, b)
            assert run(a, b) >= 0 or not is_proved, term
    assert proved > 100
