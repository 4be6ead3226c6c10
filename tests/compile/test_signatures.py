"""What a compiled function takes and returns, and when it captures again."""

import argparse
import copy
import dataclasses
import enum
import gc
import inspect
import pickle
import types
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import typedtensor as tt
from tests.compile.compare import assert_same, both_ways, normal, programs
from typedtensor import nn, optim


class Pair(NamedTuple):
    left: tt.Tensor
    right: list


@dataclasses.dataclass(frozen=True, slots=True)
class Batch:
    x: tt.Tensor
    name: str = "batch"


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


def test_containers_and_keywords(device):
    def function(pair, table, *, batch):
        total = pair.left + pair.right[0] * table["a"] - batch.x
        return {"pair": Pair(total, [-total, None]), "rest": (batch.name, 3, Batch(total * 2).x)}

    def scenario(compile):
        f, new = compile(function), lambda: normal(4, device=device)
        return [f(Pair(new(), [new()]), {"a": new()}, batch=Batch(new())) for _ in range(3)]

    first, second, _ = both_ways(scenario)
    assert first["pair"].right is not second["pair"].right


def test_a_dataclass_can_be_returned():
    f = tt.compile(lambda x: Batch(x + 1, "next"))
    assert [(b.x.item(), b.name) for b in (f(tt.tensor(1.0)), f(tt.tensor(2.0)))] == [(2, "next"), (3, "next")]


def test_each_python_value_is_a_signature_of_its_own():
    values = [
        1,
        1.0,
        True,
        0.0,
        -0.0,
        float("nan"),
        "1",
        None,
        Colour.RED,
        Colour.BLUE,
        tt.float32,
        np.float32(1),
        (1,),
    ]
    both_ways(lambda compile: [f(v) for f in [compile(repr)] for v in values + values], captures=len(values))


def test_keywords_are_told_apart():
    def scenario(compile):
        f, a, b = compile(lambda x, y: x - y), normal(3), normal(3)
        return [(f(a, b), f(y=a, x=b), f(x=a, y=b), f(a, y=b)) for _ in range(2)]

    both_ways(scenario, captures=4)


def test_shape_dtype_and_tape_are_in_the_signature():
    def scenario(compile):
        f, x = compile(lambda x: x * 2), normal(3)
        return [f(each) for each in [x, x[:2], x.astype(tt.float64), x.trace()] * 2]

    both_ways(scenario, captures=4)


def test_views_are_read_where_they_lie(device):
    def scenario(compile):
        f = compile(lambda x: (x + 1, x.sum(0), x[1:], x))
        base = normal(12, 3, device=device)
        slices = [base[start : start + 3] for start in (0, 1, 8)]
        flipped = [x.flip(0) for x in slices]
        return [f(x) for x in [*slices, *flipped, slices[1].T, base[1].broadcast_to((3, 3))]]

    both_ways(scenario, captures=4)


def test_an_argument_is_not_copied():
    f, array = tt.compile(lambda x: x[1:]), np.ones(8, np.float32)
    f(tt.ones((8,)))
    assert np.shares_memory(f(tt.from_numpy(array)).numpy(), array)


def test_arguments_that_were_one_tensor_need_not_be(device):
    def scenario(compile):
        constant, other = normal(3, device=device), normal(3, device=device)
        f = compile(lambda a, b: a - 2 * b + constant)
        return f(constant, constant), f(other, other), f(constant, other), f(other, constant)

    both_ways(scenario, captures=2)


def test_empty_tensors_and_no_tensors(device):
    def scenario(compile):
        f = compile(lambda x: (x + 1, x.sum(), x.T @ x, tt.arange(3, device=device), tt.tensor([1.0]).to(device)))
        nothing = compile(lambda: None)
        return [(f(tt.zeros((0, 3), device=device)), nothing()) for _ in range(2)]

    both_ways(scenario, captures=2)


def test_modules_optimizers_and_parameters_as_arguments():
    def step(model, optimizer, shift, x):
        loss = (model(x.trace()) + shift).square().mean()
        optimizer.backward_step(loss)
        return loss, shift

    def scenario(compile):
        f, teams = compile(step), []
        for _ in range(2):
            model, shift = nn.Linear(3, 2), nn.parameter(tt.ones((2,)))
            teams.append((model, optim.Adam([*model.parameters(), shift], lr=0.1), shift))
        results = [f(*team, normal(4, 3)) for team in teams * 3]
        assert results[-1][1] is teams[-1][2]
        return results

    both_ways(scenario, captures=2)


def test_a_view_of_a_parameter_as_an_argument_keeps_its_values():
    def scenario(compile):
        w = nn.parameter(normal(2, 2))
        f = compile(lambda view: (w.assign(w + 1), view[0].detach())[1])
        return [f(w.T) for _ in range(3)]

    both_ways(scenario)


@pytest.mark.parametrize("value", [np.ones(3), {1}, bytearray(2)], ids=["ndarray", "set", "bytearray"])
def test_an_argument_that_could_change_is_refused(value):
    with pytest.raises(TypeError, match=f"type {type(value).__name__} could change"):
        tt.compile(lambda x: None)([value])


class Settings(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


@pytest.mark.parametrize("kind", [argparse.Namespace, types.SimpleNamespace, Settings])
def test_a_namespace_of_settings_is_guarded(kind):
    def scenario(compile):
        f, settings, x, results = compile(lambda x, settings: x / settings.t), kind(), normal(2), []
        for settings.t in (1.0, 1.0, 4.0, 4.0, 1.0):
            results.append(f(x, settings))
        return results

    both_ways(scenario, captures=2)


def test_changing_an_argument_is_refused():
    with pytest.raises(tt.CompileError, match="changes a list"):
        tt.compile(lambda x, log: log.append(x + 1))(tt.ones((2,)), [])


def test_only_what_can_be_called_can_be_compiled():
    with pytest.raises(TypeError, match="not int"):
        tt.compile(3)
    with pytest.raises(TypeError, match="not Module"):
        tt.compile(nn.Module())


def test_the_cache_keeps_neither_arguments_nor_results_alive():
    f = tt.compile(lambda model, x: model(x))
    model, x = nn.Linear(2, 2), tt.ones((2,))
    y = f(model, x)
    references = [weakref.ref(each) for each in (model, model.weight._data.memory, x._data.memory, y._data.memory)]
    del model, x, y
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


class Scaled(nn.Module):
    def __init__(self, factor):
        self.factor = nn.parameter(tt.tensor(factor))
        self.identity = self._identity  # which refers to the module
        self.twice = tt.compile(self._twice)

    @tt.compile
    def __call__(self, x):
        """Scale x."""
        return self.identity(x) * self.factor

    def _identity(self, x):
        return x

    def _twice(self, x):
        return self(self(x))


def test_methods_belong_to_their_object_and_its_copies_have_their_own():
    x, two, three = tt.tensor(1.0), Scaled(2.0), Scaled(3.0)
    assert [model(x).item() for model in (two, three, two)] == [2, 3, 2]
    assert two.twice(x).item() == 4
    for other in (copy.deepcopy(two), pickle.loads(pickle.dumps(two)), two.to(tt.Cpu())):
        other.factor.assign(tt.tensor(5.0))
        assert (other(x).item(), other.twice(x).item(), two.twice(x).item()) == (5, 25, 4)
    memory = weakref.ref(three.factor._data.memory)
    del three
    gc.collect()
    assert memory() is None


def test_a_module_with_slots_can_be_compiled():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Shift(nn.Module):
        by: tt.Tensor

        def __call__(self, x):
            return x + self.by

    shift = tt.compile(Shift(nn.parameter(tt.tensor(2.0))))
    assert [shift(tt.tensor(x)).item() for x in (1.0, 2.0)] == [3, 4]
    assert [name for name, _ in shift.named_parameters()] == ["by"]


@tt.compile
def doubled(x: tt.Tensor, times: int = 2) -> tt.Tensor:
    """Twice x."""
    return x * times


def test_it_looks_like_the_original():
    assert (doubled.__name__, doubled.__doc__, Scaled(1.0).__call__.__doc__) == ("doubled", "Twice x.", "Scale x.")
    assert list(inspect.signature(doubled).parameters) == ["x", "times"]
    assert pickle.loads(pickle.dumps(doubled)) is doubled


def test_a_compiled_function_inside_another_becomes_part_of_it():
    x = normal(4)
    doubled(x)
    outer = tt.compile(tt.compile(lambda x: doubled(doubled(x)) + 1))
    for _ in range(2):
        assert_same(outer(x), x * 4 + 1)
    assert programs(outer)[0].launches == 1
