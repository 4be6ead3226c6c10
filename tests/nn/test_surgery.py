"""Finding, replacing and freezing the parts of a model."""

import copy
import pickle
from collections import OrderedDict, namedtuple
from dataclasses import dataclass

import pytest

import typedtensor as tt
from tests.checkpoints.models import Holder
from typedtensor import nn, optim

Pair = namedtuple("Pair", "left right")


@dataclass(frozen=True, slots=True)
class Fixed(nn.Module):
    inner: tuple


def nested():
    shared = nn.ReLU()
    return Holder(
        stem=nn.Sequential(nn.Linear(2, 3), shared),
        blocks=[shared, (nn.Tanh(), Pair(nn.Tanh(), 3))],
        heads={"a.b": nn.Tanh(), "a": nn.Residual(nn.Tanh()), 7: nn.Tanh()},
        fixed=Fixed((nn.Sequential({"act": nn.Tanh()}),)),
    )


def test_names_of_modules_and_children():
    model = nested()
    model.stem.parent = model
    children = ["stem", "blocks.0", "blocks.1.0", "blocks.1.1.0", "heads.a.b", "heads.a", "heads.7", "fixed"]
    assert [name for name, _ in model.named_children()] == children
    assert model.children() == [model.get_submodule(name) for name in children]
    assert [module for _, module in model.named_modules()] == model.modules()
    assert [name for name, _ in model.named_modules()][:5] == ["", "stem", "stem.0", "stem.1", "blocks.1.0"]


@pytest.mark.parametrize("name", [name for name, _ in nested().named_modules()[1:]] + ["blocks.0"])
def test_any_module_can_be_replaced_and_no_other_is(name):
    model, new = nested(), nn.GELU()
    others = {each: x for each, x in model.named_modules() if not f"{each}.".startswith(f"{name}.")}
    model.set_submodule(name, new)
    assert model.get_submodule(name) is new
    assert all(model.get_submodule(each) is x for each, x in others.items())
    assert name.startswith("blocks.1") or isinstance(model.blocks[1][1], Pair)


def test_a_wrong_name_or_module():
    model = nested()
    with pytest.raises(AttributeError, match=r"no module 'stm\.0'. Did you mean stem\.0"):
        model.set_submodule("stm.0", nn.ReLU())
    with pytest.raises(AttributeError, match="no module"):
        model.get_submodule("stem.0.weight")
    with pytest.raises(TypeError, match="expected a module"):
        model.set_submodule("stem", nn.ReLU)
    with pytest.raises(ValueError, match="itself"):
        model.set_submodule("", nn.ReLU())


def test_a_sequential_with_names():
    model = nn.Sequential(OrderedDict(body=nn.Linear(2, 3), act=lambda x: x * 2, head=nn.Linear(3, 1)))
    x = tt.ones((2,))
    assert list(model.state_dict()) == ["body.weight", "body.bias", "head.weight", "head.bias"]
    assert model(x).tolist() == model.head(model["body"](x) * 2).tolist()
    assert list(model[2:].state_dict()) == ["head.weight", "head.bias"]
    model.act = nn.ReLU()
    model["head"] = nn.Linear(model.head.in_features, 4)
    assert (model[1], model(x).shape, model[-1].out_features) == (model.act, (4,), 4)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.astype(tt.float32)):
        assert twin.head is twin[2] is not model.head
        assert repr(twin) == repr(model)
    with pytest.raises(KeyError, match="body, act, head"):
        model["tail"]
    with pytest.raises(AttributeError, match="trains_on"):
        model.training  # noqa: B018
    with pytest.raises(TypeError, match="Did you mean ReLU"):
        model[0] = nn.ReLU
    with pytest.raises(IndexError, match="out of range"):
        model[3] = nn.ReLU()
    for name in ("a.b", "", "layers", "freeze", 3):
        with pytest.raises(ValueError, match="cannot be a name"):
            nn.Sequential({name: nn.ReLU()})


def test_a_compiled_function_sees_each_change():
    model = nn.Sequential(nn.Residual(nn.Identity()), nn.Identity())
    run, x = tt.compile(lambda x: model(x)), tt.tensor([-1.0, 1.0])
    assert run(x).tolist() == [-2, 2]
    model.set_submodule("0.layer", nn.ReLU())
    assert run(x).tolist() == [-1, 2]
    model[1] = nn.ReLU()
    assert run(x).tolist() == [0, 2]


@pytest.mark.parametrize("wrap", [lambda step: step, tt.compile], ids=["eager", "compiled"])
def test_one_parameter_is_frozen(wrap):
    layer = nn.Linear(2, 2)
    optimizer = optim.AdamW(layer.parameters(), lr=0.1, weight_decay=0.5)
    step = wrap(lambda x: optimizer.backward_step(layer(x.trace()).sum()))

    def moved():
        before = [x.tolist() for x in layer.parameters()]
        step(tt.ones((2,)))
        return [x.tolist() != old for x, old in zip(layer.parameters(), before, strict=True)]

    assert moved() == [True, True]
    layer.weight.freeze()
    assert moved() == [False, True]
    assert [x.is_frozen for x in layer.astype(tt.float64).parameters()] == [True, False]
    layer.weight.unfreeze()
    assert moved() == [True, True]
    with pytest.raises(tt.TapeError, match="no parameter"):
        layer.weight[0].freeze()
