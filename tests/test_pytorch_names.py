"""A name from PyTorch's habits says what to write instead, and is missing in every other respect."""

import pickle
from dataclasses import dataclass

import pytest

import typedtensor as tt
from typedtensor import nn, optim
from typedtensor._rules import pytorch_names

LAYER = nn.Linear(2, 2)
HOLDERS = [
    (tt.ones((2,)), pytorch_names.TENSOR),
    (LAYER, pytorch_names.MODULE),
    (optim.Adam(LAYER.parameters()), pytorch_names.OPTIMIZER),
    (tt, pytorch_names.PACKAGE),
    (nn, pytorch_names.NN),
]


@pytest.mark.parametrize(("holder", "table"), HOLDERS)
def test_each_name_is_missing_with_advice(holder, table):
    for name, advice in table.items():
        with pytest.raises(AttributeError) as caught:
            getattr(holder, name)
        assert str(caught.value).endswith(f"has no attribute {name!r}. {advice}")
        assert name not in dir(holder)


def test_advice_never_replaces_a_real_attribute():
    with pytest.raises(AssertionError, match="reshape"):
        pytorch_names.advise(dict(vars(tt.Tensor)), {"reshape": ""})


def test_a_function_that_is_a_method_here_says_so():
    with pytest.raises(AttributeError, match=r"write x\.exp\("):
        tt.exp(LAYER.weight)
    with pytest.raises(AttributeError, match=r"has no attribute 'nonsense'$"):
        nn.nonsense()


def test_a_module_may_use_the_names_for_its_own_ends():
    @dataclass
    class Model(nn.Module):
        half: int

        def apply(self):
            self.training = True

    model = Model(3)
    model.apply()
    assert (model.half, model.training) == (3, True)
    assert {"half", "apply", "training", "parameters"} <= set(dir(model))


def test_forward_without_call_is_explained():
    class Net(nn.Module):
        def forward(self, x):
            return x

    class Forwarding(Net):
        def __call__(self, x):
            return self.forward(x)

    with pytest.raises(TypeError, match="Net defines forward, but a call runs __call__"):
        Net()(1)
    assert Net().forward(1) == Forwarding()(1) == 1


@pytest.mark.parametrize("name", ["conv1d", "conv_transpose1d"])
@pytest.mark.parametrize("bias", [None, tt.ones((2,))])
def test_a_bias_in_the_place_of_a_stride_is_explained(name, bias):
    with pytest.raises(tt.ShapeError, match="Write the bias as bias="):
        getattr(tt.ones((1, 2, 5)), name)(tt.ones((2, 2, 3)), bias)


def test_a_keyword_of_pytorchs_names_ours():
    x = tt.ones((2, 2))
    for call, advice in [
        (lambda: x.sum(dim=0, keepdim=True), "axis= for dim=, and keepdims= for keepdim="),
        (lambda: x.softmax(dim=-1), "axis= for dim="),
        (lambda: x.clip(min=0), "low= for min="),
        (lambda: tt.concat([x, x], dim=1), "axis= for dim="),
        (lambda: nn.scaled_dot_product_attention(x, x, x, is_causal=True), "causal= for is_causal="),
    ]:
        with pytest.raises(TypeError, match=advice):
            call()
    for function in (tt.concat, tt.Tensor.sum):
        assert pickle.loads(pickle.dumps(function)) is function
