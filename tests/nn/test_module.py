import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import pytest

import typedtensor as tt
from tests.compare import assert_close
from typedtensor import nn


class Pair(NamedTuple):
    left: object
    right: object


@dataclass
class Holder:
    layer: object


class Model(nn.Module):
    def __init__(self):
        self.first = nn.Linear(2, 2)
        self.blocks = [nn.BatchNorm1d(2), (nn.Dropout(0.5),)]
        self.heads = {"a": nn.Linear(2, 2, bias=False)}
        self.heads["a"].weight = self.first.weight
        self.pair = Pair(Holder(nn.PReLU()), "words")
        self.table = tt.ones((2,))
        self.mask = tt.tensor([True, False])
        self.owner = [self]

    def __call__(self, x):
        return self.heads["a"](self.blocks[1][0](self.blocks[0](self.first(x) * self.table)))


PARAMETERS = ["first.weight", "first.bias", "blocks.0.weight", "blocks.0.bias", "pair.0.layer.weight"]
BUFFERS = ["blocks.0.running_mean", "blocks.0.running_var", "blocks.0.num_batches_tracked"]


def values(model):
    return {name: x.tolist() for name, x in model.state_dict().items()}


def pickled(model):
    return pickle.loads(pickle.dumps(model))


def test_everything_is_found_once():
    model = Model()
    assert [name for name, _ in model.named_parameters()] == PARAMETERS
    assert sorted(model.state_dict()) == sorted(PARAMETERS + BUFFERS)
    kinds = [Model, nn.Linear, nn.BatchNorm1d, nn.Dropout, nn.Linear, nn.PReLU]
    assert [type(module) for module in model.modules()] == kinds


def test_to_copies_every_tensor_and_keeps_ties(device):
    model, x = Model(), tt.randn((3, 2))
    moved = model.to(device)
    assert {each.device for each in (*moved.state_dict().values(), moved.table, moved.mask)} == {device}
    assert moved.heads["a"].weight is moved.first.weight
    assert moved.owner[0] is moved
    assert_close(moved(x.to(device)), model(x))
    before = values(model)
    nn.init.zeros_(moved.first.weight)
    moved(x.to(device).trace())
    assert values(model) == before


def test_astype_leaves_integers_and_booleans_alone():
    model = Model().astype(tt.bfloat16)
    assert {x.dtype for x in (*model.parameters(), model.table)} == {tt.bfloat16}
    assert model.blocks[0].running_var.dtype is tt.float32
    assert (model.mask.dtype, model.blocks[0].num_batches_tracked.dtype) == (tt.bool_, tt.int64)
    assert model.heads["a"].weight is model.first.weight


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda model: model.to("cuda"), tt.DeviceError, "is not a device"),
        (lambda model: model.to(tt.float16), tt.DeviceError, "Change the dtype with .astype"),
        (lambda model: model.astype(tt.int64), tt.DTypeError, "must be a float"),
        (lambda model: model.astype("float16"), tt.DTypeError, "is not a dtype"),
        (lambda model: model.load_state_dict([]), TypeError, "expected a dict of tensors"),
    ],
)
def test_wrong_arguments(call, error, words):
    for model in (Model(), nn.ReLU()):
        with pytest.raises(error, match=words):
            call(model)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled, lambda model: model.astype(tt.float32)])
def test_a_copy_is_independent_and_keeps_ties_freezing_and_modes(duplicate):
    model = Model()
    model.blocks[0].freeze()
    model.blocks[1][0].eval()
    twin, x = duplicate(model), tt.randn((3, 2))
    assert values(twin) == values(model)
    assert twin.heads["a"].weight is twin.first.weight
    y = twin(x.trace())
    assert_close(y, model(x))
    grads = y.sum().backward()
    assert [each in grads for each in twin.parameters()] == [True, True, False, False, False]
    assert not any(each in grads for each in model.parameters())


class WithLambdas(nn.Module):
    def __init__(self, outside):
        self.a, self.b, self.c = nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(2, 2)
        self.scale = scale = nn.parameter(tt.ones((2,)))

        def inner(x):
            return outside(x) * scale

        by_default = nn.Residual(lambda x, layer=self.b: layer(x))
        self.steps = nn.Sequential(lambda x: self.a(x), by_default, lambda x: inner(x), self.last, lambda x: -x)

    def last(self, x):
        return self.c(x)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: model.to(tt.Cpu())])
def test_the_functions_in_a_copy_refer_to_the_copy(duplicate):
    outside, x = nn.Linear(2, 2), tt.randn((3, 2))
    model = WithLambdas(outside)
    twin = duplicate(model)
    for runs, rests in ((twin, model), (model, twin)):
        grads = runs.steps(x.trace()).sum().backward()
        assert all(each in grads for each in (*runs.parameters(), outside.weight))
        assert not any(each in grads for each in rests.parameters())
    assert twin.steps[-1] is model.steps[-1]


def test_eval_gives_the_model_and_a_with_block_needs_a_mode():
    layer = nn.Dropout(1.0)
    assert layer.eval() is layer
    with layer.train() as same:
        assert same(tt.ones(())).item() == 0
    assert layer(tt.ones(()).trace()).item() == 1
    with pytest.raises(TypeError, match="needs a mode"), layer:
        pass


def test_a_shallow_copy_shares_its_parameters():
    layer = nn.Linear(2, 2)
    assert copy.copy(layer).weight is layer.weight


def test_a_frozen_backbone_needs_no_tape():
    backbone, head, x = Model().freeze(), nn.Linear(2, 1), tt.randn((3, 2))
    grads = head(backbone(x).on_tape_of(x.trace())).sum().backward()
    assert head.weight in grads
    assert backbone.unfreeze().first.weight in backbone(x.trace()).sum().backward()


def test_modes_nest_and_come_back_after_an_error():
    model, x = Model(), tt.ones((2, 2))
    dropout = model.blocks[1][0]

    def modes():
        return dropout.trains_on(x), dropout.trains_on(x.trace())

    assert modes() == (False, True)
    with pytest.raises(KeyError), model.train():
        with dropout.eval():
            assert modes() == (False, False)
        assert modes() == (True, True)
        raise KeyError
    assert modes() == (False, True)
    model.eval()
    assert modes() == (False, False)


@pytest.mark.parametrize("order", ["abAB", "abBA", "ab+-AB", "ab-+BA", "a+bA-B"])
def test_blocks_of_two_threads_may_overlap(order):
    """Thread a pins its model at "a", enters the block at "+" and leaves at "A". For b's part they are b, - and B."""
    model, x = Model(), tt.ones((2, 2)).trace()
    part = model.blocks[1][0]
    if "+" not in order:
        order = order.replace("a", "a+").replace("b", "b-")
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        moves = {"a": (a, model.eval), "+": (a, model.__enter__), "A": (a, model.__exit__, None, None, None)}
        moves |= {"b": (b, part.eval), "-": (b, part.__enter__), "B": (b, part.__exit__, None, None, None)}
        for move in order:
            thread, *call = moves[move]
            thread.submit(*call).result()
            assert part.trains_on(x) == (move == order[-1])
    assert model.trains_on(x)


def test_blocks_of_one_thread_may_end_in_any_order():
    first, second, x = nn.Dropout(), nn.Dropout(), tt.ones((2,)).trace()

    def evaluating(layer):
        with layer.eval():
            yield

    blocks = [evaluating(first), evaluating(second)]
    for block in blocks:
        next(block)
    blocks[0].close()
    assert (first.trains_on(x), second.trains_on(x)) == (True, False)
    blocks[1].close()
    assert second.trains_on(x)


def test_a_state_dict_is_a_snapshot():
    model = Model()
    state, before = model.state_dict(), values(model)
    nn.init.ones_(model.first.weight)
    model(tt.randn((3, 2)).trace())
    assert {x.tape for x in state.values()} == {tt.NoTape}
    model.load_state_dict(state)
    assert values(model) == before


def test_loading_converts_and_keeps_the_same_parameters(device):
    source, model = Model(), Model().astype(tt.float64).to(device)
    weight = model.first.weight
    state = source.state_dict()
    state["heads.a.weight"] = state.pop("first.weight")
    model.load_state_dict(state)
    assert model.first.weight is weight
    assert (weight.dtype, weight.device, values(model)) == (tt.float64, device, values(source))


def test_loading_is_all_or_nothing_and_lists_every_problem():
    model, state = Model(), Model().state_dict()
    before = values(model)
    del state["first.bias"]
    state |= {"other": tt.ones(()), "blocks.0.bias": tt.ones((3,)), "blocks.0.weight": tt.tensor([1, 1])}
    with pytest.raises(tt.ShapeError) as caught:
        model.load_state_dict(state | {"heads.a.weight": tt.ones((2, 2))})
    assert str(caught.value).splitlines()[1:] == [
        "  extra: other",
        "  tied in the model, but given different values: first.weight, heads.a.weight",
        "  missing: first.bias (2,)",
        "  wrong dtype: blocks.0.weight is int64, and the model has float32",
        "  wrong shape: blocks.0.bias is (3,), and the model has (2,)",
    ]
    assert values(model) == before


def test_loading_may_swap_a_models_own_parameters():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    first, second = (each.tolist() for each in model.parameters())
    model.load_state_dict({"0.weight": model[1].weight, "1.weight": model[0].weight})
    assert [each.tolist() for each in model.parameters()] == [second, first]


def test_an_expression_of_parameters_cannot_be_stored():
    model = Model()
    for value in (model.first.weight.T, [model.first.bias * 2], {"a": (model.first.weight[0],)}):
        with pytest.raises(tt.TapeError, match=r"Model\.stored.*not a parameter"):
            model.stored = value
    model.blocks.append(model.first.weight.T)
    with pytest.raises(tt.TapeError, match=r"blocks\.2: an expression"):
        model.parameters()


def test_what_would_never_be_trained_is_refused():
    model = Model()
    with pytest.raises(tt.TapeError, match="a plain tensor would replace a parameter"):
        model.first.weight = tt.zeros((2, 2))
    with pytest.raises(TypeError, match="in a set would not be found"):
        model.more = {nn.Linear(2, 2)}


def test_a_buffer_is_not_replaced_by_a_tensor_that_would_not_be_saved():
    layer = nn.BatchNorm1d(2)
    with pytest.raises(tt.TapeError, match="would replace a buffer, which would no longer be saved"):
        layer.running_mean = layer.running_mean + 1
    layer.running_mean = nn.buffer(tt.ones((2,)))
    assert values(layer)["running_mean"] == [1, 1]


def test_two_tensors_cannot_share_a_name():
    model = nn.Module()
    model.heads = {1: nn.Linear(1, 1), "1": nn.Linear(1, 1)}
    with pytest.raises(ValueError, match=r"heads\.1\.weight"):
        model.state_dict()


def test_repr():
    model = Model()
    model.blocks[0].freeze()
    assert repr(model).splitlines() == [
        "Model()  # 11 parameters",
        "  first: Linear(2, 2)  # 6 parameters",
        "  blocks.0: BatchNorm1d(2)  # 4 parameters, frozen",
        "  blocks.1.0: Dropout(0.5)",
        "  heads.a: Linear(2, 2, bias=False)  # 4 parameters",
        "  pair.0.layer: PReLU(1)  # 1 parameter",
    ]


@dataclass
class Plain(nn.Module):
    layer: nn.Linear
    scale: tt.Tensor = field(default_factory=lambda: nn.parameter(tt.ones((2,))))


@dataclass(frozen=True)
class Frozen(nn.Module):
    layer: nn.Linear
    scale: tt.Tensor = field(default_factory=lambda: nn.parameter(tt.ones((2,))))


@dataclass(frozen=True, slots=True)
class FrozenWithSlots(nn.Module):
    layer: nn.Linear
    scale: tt.Tensor = field(default_factory=lambda: nn.parameter(tt.ones((2,))))


class WithSlots(nn.Module):
    __slots__ = ("layer", "scale", "unset")

    def __init__(self, layer):
        self.layer, self.scale = layer, nn.parameter(tt.ones((2,)))


@pytest.mark.parametrize("kind", [Plain, Frozen, FrozenWithSlots, WithSlots])
def test_dataclasses_and_slots(kind):
    model = kind(nn.Linear(2, 2))
    assert list(model.state_dict()) == ["layer.weight", "layer.bias", "scale"]
    assert repr(model) == f"{kind.__name__}()  # 8 parameters\n  layer: Linear(2, 2)  # 6 parameters"
    assert len({model, model, kind(model.layer)}) == 2
    model.freeze()
    for twin in (model.astype(tt.float64), pickled(model)):
        assert values(twin) == values(model)
        assert twin != model
        assert not twin.trains_on(tt.ones(()).trace())
    with model.train():
        assert model.trains_on(tt.ones(()))


def test_a_dataclass_keeps_a_repr_of_its_own():
    @dataclass
    class Named(nn.Module):
        name: str

        def __repr__(self):
            return self.name

    assert repr(Named("mine")) == "mine"


def test_buffers_are_the_live_tensors_each_once():
    norm = nn.BatchNorm1d(2)
    model = nn.Sequential(norm, nn.Linear(2, 2), norm).freeze()
    assert [name for name, _ in model.named_buffers()] == ["0.running_mean", "0.running_var", "0.num_batches_tracked"]
    model.buffers()[0].assign(tt.ones((2,)))
    assert norm.running_mean.tolist() == [1, 1]
