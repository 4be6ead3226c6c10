"""A subclass keeps what it has put under a name that its base gained after the release."""

import pytest

import typedtensor as tt
from tests.plugin.cases import later_names as own
from typedtensor import nn, optim


def test_a_module_keeps_its_own_members(tmp_path):
    tree = own.Tree()
    assert tree.summary() == "1 leaves, 9 numbers"
    tt.save(tmp_path / "tree", tree)
    tt.load(tmp_path / "tree", twin := own.Tree())
    assert twin.children[0].bias.tolist() == tree.children[0].bias.tolist()
    assert nn.Module.children(tree) == tree.children
    assert own.Before().summary(2) == own.After().summary(2) == "--"


def test_a_dataclass_takes_no_method_for_a_default():
    assert own.Node([nn.ReLU()], 3).width == 3
    with pytest.raises(TypeError, match="'children' and 'width'"):
        own.Node()


def test_a_linear_layer_keeps_its_own_sizes():
    layer = own.Paired(2)
    assert (layer.in_features, layer.out_features, layer(tt.ones((4,))).shape) == (2, "three", (3,))


def test_an_optimizers_own_weight_decay_is_not_applied():
    class Late(optim.SGD):
        def __init__(self, model, decay):
            super().__init__(model.parameters(), lr=0.5)
            self.weight_decay = decay

    class Plain(optim.SGD):
        pass

    def bias_after_a_step(make):
        model = nn.Linear(1, 1)
        model.bias.assign(tt.ones((1,)))
        make(model).backward_step(model.bias.sum() * 0)
        return model.bias.item()

    def set_later(model):
        optimizer = Plain(model.parameters(), lr=0.5)
        optimizer.weight_decay = 1.0
        return optimizer

    assert bias_after_a_step(lambda model: own.Decaying(model, (1.0, 2.0))) == 1
    assert bias_after_a_step(lambda model: Late(model, 1.0)) == 1
    assert bias_after_a_step(set_later) == 0.5


@pytest.mark.parametrize(
    ("base", "sizes", "attributes"),
    [
        (nn.Softplus, (), {"beta": 5.0}),
        (nn.MaxPool2d, (2,), {"ceil_mode": True, "dilation": 2}),
        (nn.AvgPool2d, (3, 3, 1), {"count_include_pad": False}),
        (nn.Conv2d, (1, 1, 3, 1, 1), {"padding_mode": "reflect"}),
    ],
)
def test_a_layer_does_not_take_a_subclasss_attribute_for_a_setting(base, sizes, attributes):
    layer, x = type("Own", (base,), {})(*sizes), tt.randn((1, 1, 5, 5))
    expected = layer(x).tolist()
    vars(layer).update(attributes)
    assert layer(x).tolist() == expected


def test_softplus_needs_no_call_of_its_constructor():
    class Shifted(nn.Softplus):
        def __init__(self):
            self.shift = 1.0

    assert Shifted()(tt.tensor(0.0)).item() == pytest.approx(0.693147)
