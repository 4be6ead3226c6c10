"""What must hold for every layer and loss."""

import pytest

import typedtensor as tt
from tests.compare import as_tuple, assert_close, strided, with_gradients
from tests.nn.cases import CASES, LAYERS, LOSSES
from typedtensor import nn
from typedtensor._devices import Reference


def over(cases, slow=()):
    rows = [pytest.param(case, id=case.id, marks=[pytest.mark.slow] if case.name in slow else []) for case in cases]
    return pytest.mark.parametrize("case", rows)


def results(case, dtype, device, prepare=lambda x: x):
    """The outputs, the gradients and then the layer's state."""
    function, layer = case.make(dtype, device)
    inputs = [prepare(x) for x in case.make_inputs(dtype, device)]
    outputs, grads = with_gradients(function, inputs, layer.parameters() if layer else ())
    return [*outputs, *(grad for grad in grads if grad is not None), *(layer.state_dict().values() if layer else ())]


def test_the_table_has_every_layer_and_loss():
    tested_on_their_own = {"Module", "Residual", "Sequential", "accuracy", "buffer", "init", "parameter"}
    tested_on_their_own |= {"LoadReport", "add_lora", "deferred_init", "lora_state", "merge_lora"}
    assert {case.name for case in CASES} | tested_on_their_own == set(nn.__all__)


@over(CASES, slow={"GRU", "LSTM", "TransformerEncoderLayer", "TransformerDecoderLayer"})
def test_gradients(case):
    function, layer = case.make(tt.float64, Reference())
    inputs = case.make_inputs(tt.float64, Reference())
    tt.testing.check_gradients(lambda layer, *inputs: function(*inputs), layer, *inputs)


@over(CASES)
def test_every_device_agrees_with_float64(case, device):
    for actual, expected in zip(results(case, tt.float32, device), results(case, tt.float64, Reference()), strict=True):
        assert actual.device == device
        assert actual.dtype is (tt.float32 if expected.dtype is tt.float64 else expected.dtype)
        assert_close(actual, expected)


@over(CASES)
@pytest.mark.parametrize("dtype", [tt.float16, pytest.param(tt.bfloat16, marks=pytest.mark.slow)])
def test_halves_stay_halves(case, dtype):
    def rounded(x):  # both runs see the same inputs, so that they take the same side of each kink
        return x.astype(dtype).astype(x.dtype) if x.dtype.kind == "float" else x

    wide = results(case, tt.float32, Reference(), rounded)
    _, layer = case.make(dtype, Reference())
    names = list(layer.state_dict()) if layer else []
    names = [""] * (len(wide) - len(names)) + names
    for name, actual, expected in zip(names, results(case, dtype, Reference()), wide, strict=True):
        is_narrowed = expected.dtype is tt.float32 and not name.startswith("running_")  # statistics stay in float32
        assert actual.dtype is (dtype if is_narrowed else expected.dtype)
        assert_close(actual, expected, 0.01 if dtype is tt.float16 else 0.08)


@pytest.mark.slow
@over(CASES)
def test_strided_inputs(case):
    packed = results(case, tt.float32, tt.Cpu())
    for actual, expected in zip(results(case, tt.float32, tt.Cpu(), strided), packed, strict=True):
        assert_close(actual, expected)


@over(CASES)
def test_a_compiled_function_follows_new_inputs_and_state(case):
    def three_steps(wrap):
        function, layer = case.make(tt.float32, Reference())
        parameters = layer.parameters() if layer else []

        def step(*inputs):
            outputs = as_tuple(function(*[x.trace() for x in inputs]))
            grads = outputs[0].square().sum().backward()
            for parameter in parameters:
                parameter.assign(parameter.detach() - 0.01 * grads[parameter].detach())
            return [y.detach() for y in (*outputs, *(grads[x] for x in inputs if x in grads))]

        step, inputs, seen = wrap(step), case.make_inputs(tt.float32, Reference()), []
        for shift in range(3):
            seen += step(*[x.roll(shift, 0) if x.ndim else x for x in inputs])
        return [*seen, *(layer.state_dict().values() if layer else ())]

    for actual, expected in zip(three_steps(tt.compile), three_steps(lambda step: step), strict=True):
        assert_close(actual, expected)


@over(CASES)
def test_an_untraced_input_is_inference(case):
    function, layer = case.make(tt.float32, Reference())
    before = layer.state_dict() if layer else {}
    for y in as_tuple(function(*case.make_inputs(tt.float32, Reference()))):
        assert y.tape is tt.NoTape
        if layer and layer.parameters():
            with pytest.raises(tt.TapeError, match="would miss its gradient"):
                y + tt.ones_like(y).trace()
    for name, value in before.items():
        assert_close(layer.state_dict()[name], value, 0)


def _has_a_mask(case):
    return any(x.dtype is tt.bool_ for x in case.make_inputs(tt.float32, Reference()))


@over([case for case in CASES if case.is_layer and _has_a_mask(case)])
def test_a_traced_mask_alone_makes_a_training_pass(case):
    function, layer = case.make(tt.float32, Reference())
    inputs = case.make_inputs(tt.float32, Reference())
    for mask in [x for x in inputs if x.dtype is tt.bool_]:
        grads = function(*[x.trace() if x is mask else x for x in inputs])[0].sum().backward()
        assert all(parameter in grads for parameter in layer.parameters())


@over([case for case in CASES if len(case.inputs) > 1])
def test_one_traced_input_is_enough(case):
    function, layer = case.make(tt.float32, Reference())
    inputs = case.make_inputs(tt.float32, Reference())
    for traced in [x for x in inputs if x.dtype.kind == "float"]:
        y = as_tuple(function(*[x.trace() if x is traced else x for x in inputs]))[0]
        grads = y.sum().backward()
        assert all(each in grads for each in (traced, *(layer.parameters() if layer else ())))


@over([case for case in LAYERS if case.name != "Embedding" and case.name != "Implicit"])
def test_a_frozen_layer_passes_gradients_through(case):
    function, layer = case.make(tt.float32, Reference())
    layer.freeze()
    x, *others = case.make_inputs(tt.float32, Reference())
    grads = function(x.trace(), *others)[0].sum().backward()
    assert x in grads
    assert not any(parameter in grads for parameter in layer.parameters())


@over(CASES)
def test_an_array_is_refused_by_name(case):
    function, _ = case.make(tt.float32, Reference())
    inputs = case.make_inputs(tt.float32, Reference())
    for wrong in inputs:
        with pytest.raises(TypeError, match=f"{case.name}: expected a tensor, got ndarray"):
            function(*[x.numpy() if x is wrong else x for x in inputs])


def _has_two_tensors(case):
    return len(case.inputs) > 1 or (case.is_layer and bool(case.make(tt.float32, Reference())[1].state_dict()))


@over([case for case in CASES if _has_two_tensors(case)])
def test_dtypes_and_devices_must_agree(case):
    function, _ = case.make(tt.float32, Reference())
    inputs = case.make_inputs(tt.float32, Reference())
    for wrong in inputs:
        with pytest.raises(tt.DeviceError):
            function(*[x.to(tt.Cpu()) if x is wrong else x for x in inputs])
        # Implicit reads only the size of the batch, logits with their labels may have any float dtype, and the signs
        # of pairs any dtype.
        has_labels = len(inputs) > 1 and inputs[1].dtype is tt.int64
        is_sign = case.name == "cosine_embedding_loss" and wrong is inputs[2]
        if case.name == "Implicit" or (wrong is inputs[0] and has_labels) or is_sign:
            continue
        with pytest.raises(tt.DTypeError):
            function(*[x.astype(tt.float64) if x is wrong else x for x in inputs])


@over([case for case in LAYERS if len(case.inputs) == 1 and case.id != "Linear-4-1"])
def test_an_empty_batch(case, device):
    function, _ = case.make(tt.float32, device)
    (x,) = case.make_inputs(tt.float32, device)
    for empty, full in zip(function(x[:0]), function(x), strict=True):
        assert empty.size == 0
        assert empty.ndim == full.ndim


@over([case for case in LOSSES if case.options.get("reduction") == "mean"])
def test_an_unknown_reduction_is_refused(case):
    with pytest.raises(tt.ShapeError, match=f'{case.name}: reduction is "mean", "sum" or "none", not \'avg\''):
        getattr(nn, case.name)(*case.make_inputs(tt.float32, Reference()), reduction="avg")
