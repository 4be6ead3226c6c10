"""Every public op and layer has a static rule."""

import inspect

import pytest

import typedtensor as tt
from typedtensor import nn
from typedtensor._rules.layers import RULES
from typedtensor._rules.ops import OPS
from typedtensor._types import Args
from typedtensor.mypy_plugin.checks.dispatch import SPECIAL, op_name
from typedtensor.mypy_plugin.checks.operations import parameters_of

CONTAINERS = {"Module", "Sequential", "Residual"}  # the plugin follows what they hold


def gives_a_tensor(function):
    return "Tensor" in str(function.__annotations__.get("return", ""))


def loses_the_shape(function):
    result = str(function.__annotations__.get("return", ""))
    return (
        "Tensor[Any" in result
        or "AnyTensor" in result
        or "Any," in result.partition("Shape[")[2].partition("]")[0] + ","
    )


METHODS = {name: value for name, value in vars(tt.Tensor).items() if inspect.isfunction(value)}
FUNCTIONS = [
    value for home in (tt, nn, tt.linalg) for name in home.__all__ if inspect.isfunction(value := getattr(home, name))
]
LAYERS = [value for name in nn.__all__ if inspect.isclass(value := getattr(nn, name)) and issubclass(value, nn.Module)]


def test_every_method_that_gives_a_tensor_has_a_rule():
    copies = {"__copy__", "__deepcopy__", "__reduce__"}
    assert {name for name, method in METHODS.items() if gives_a_tensor(method)} - copies - set(OPS) == set()


def test_every_function_has_a_rule_or_annotations_that_say_its_shape():
    names = {f"{inspect.unwrap(each).__module__}.{each.__name__}" for each in FUNCTIONS if loses_the_shape(each)}
    unknowable = {"typedtensor._ops.dlpack.from_dlpack", "typedtensor._checkpoints.read_tensors"}
    unknowable.add("typedtensor.nn._lora.lora_state")
    assert len(names) > 20
    assert {name for name in names if not op_name(name) and name not in SPECIAL} == unknowable


@pytest.mark.parametrize("layer", [each for each in LAYERS if each.__name__ not in CONTAINERS])
def test_every_layer_has_a_rule_or_annotations_that_say_its_shape(layer):
    needs_a_rule = loses_the_shape(layer.__call__) and "Global" not in layer.__name__
    has_settings = Args in layer.__parameters__
    assert has_settings or not needs_a_rule
    assert has_settings == (layer.__name__ in RULES)
    if has_settings:  # a rule gets its arguments by name, and must default as the layer does
        rule = RULES[layer.__name__]
        built = rule(*[1 if each.default is each.empty else each.default for each in parameters_of(rule)])
        for ours, theirs in ((rule, layer), (built, layer.__call__)):
            real = inspect.signature(theirs).parameters
            assert all(real[each.name].default == each.default for each in parameters_of(ours))


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.rule])
def test_a_rule_defaults_as_its_op_does(name):
    op = METHODS.get(name) or next((each for each in FUNCTIONS if each.__name__ == name), None)
    real = inspect.signature(op).parameters if op else {}
    for each in parameters_of(OPS[name].rule):
        if each.default is not each.empty and each.name != "found":
            assert real[each.name].default in (each.default, each.empty)
