"""What is particular to one layer, and the words for each mistake."""

import inspect
import itertools

import numpy as np
import pytest

import typedtensor as tt
from tests.compare import assert_close
from tests.nn.cases import CASES, LAYERS
from typedtensor import nn, optim
from typedtensor._devices import Reference


def test_an_embedding_adds_up_repeats_and_leaves_its_padding_row_alone(device):
    layer = nn.Embedding(4, 2, padding_idx=-1).to(device)
    assert layer.weight[3].tolist() == [0, 0]
    grads = layer(tt.tensor([[0, 3], [0, 2]], device=device).trace()).sum().backward()
    assert grads[layer.weight].tolist() == [[2, 2], [0, 0], [1, 1], [0, 0]]


@pytest.mark.parametrize("index", [-1, 4])
def test_an_embedding_refuses_an_index_out_of_range(index, device):
    with pytest.raises(IndexError):
        nn.Embedding(4, 2).to(device)(tt.tensor([index], device=device)).tolist()


def test_implicit_ignores_its_input_and_sums_over_the_batch(device):
    layer = nn.Implicit(3, 2).to(device)
    y = layer(tt.full((4, 7), float("nan"), device=device).trace())
    assert y.tolist() == [layer.weight.tolist()] * 4
    grads = (y * tt.arange(4.0, device=device).reshape(4, 1, 1)).sum().backward()
    assert grads[layer.weight].tolist() == [[6, 6]] * 3


def test_the_result_of_implicit_does_not_change_with_its_weights():
    layer = nn.Implicit(2, mean=1.0, std=0)
    y = layer(tt.zeros((3,)))
    layer.weight.assign(layer.weight * 2)
    assert y.tolist() == [[[1], [1]]] * 3


@pytest.mark.parametrize(("kind", "mean"), [(nn.Implicit, 0), (nn.ImplicitAdd, 0), (nn.ImplicitMul, 1)])
def test_implicit_weights_start_within_std_of_the_mean(kind, mean):
    weight = kind(5000).weight
    assert [weight.min().item(), weight.max().item()] == pytest.approx([mean - 0.2, mean + 0.2], abs=0.002)


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_a_sequence_in_two_parts_is_the_whole_sequence(kind):
    layer, x = kind(3, 4, 2), tt.randn((2, 6, 3))
    first, state = layer(x[:, :2])
    assert_close(tt.concat([first, layer(x[:, 2:], state)[0]], 1), layer(x)[0])


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_masked_steps_are_as_if_they_were_not_there(kind, device):
    layer, x = kind(3, 4, 2, bidirectional=True).to(device), tt.randn((1, 5, 3), device=device)
    mask, kept = tt.tensor([[False, True, False, True, False]], device=device), slice(1, None, 2)
    output, state = layer(x.masked_fill(~mask.unsqueeze(2), float("nan")).trace(), mask=mask)
    short, short_state = layer(x[:, kept].trace())
    assert_close(output[:, kept], short)
    assert_close(state[0], short_state[0])
    assert (output[:, ::2] == 0).all()
    assert_close(output.sum().backward()[layer.weight_ih_l0], short.sum().backward()[layer.weight_ih_l0])


@pytest.mark.parametrize("batch", [1, 20])
def test_a_wide_layer_whose_weight_is_packed_gives_what_its_cell_does(batch):
    layer, cell, x = nn.LSTM(3, 64), nn.LSTMCell(3, 64), tt.randn((batch, 4, 3))
    cell.load_state_dict({key.removesuffix("_l0"): value for key, value in layer.state_dict().items()})
    state = None
    for time in range(4):
        state = cell(x.trace()[:, time], state)
    last = layer(x.trace())[0][:, -1]
    assert_close(last, state[0])
    assert_close(last.sum().backward()[x], state[0].sum().backward()[x])


def test_channels_stay_last_through_a_concatenation_and_a_pad():
    images = nn.Conv2d(2, 5, 1)(tt.randn((2, 2, 3, 4)))
    values, sides = images.numpy(), [(0, 0), (0, 0), (1, 2), (0, 1)]
    joined, padded = tt.concat([images[:, :1] * 2, images], 1).numpy(), images.pad(sides).numpy()
    np.testing.assert_array_equal(joined, np.concatenate([values[:, :1] * 2, values], 1))
    np.testing.assert_array_equal(padded, np.pad(values, sides))
    assert joined.strides[1] == padded.strides[1] == 4


def test_a_state_from_an_untraced_pass_must_be_detached():
    layer, x = nn.GRU(3, 4), tt.randn((2, 6, 3))
    _, state = layer(x)
    with pytest.raises(tt.TapeError, match="would miss its gradient"):
        layer(x.trace(), state)
    assert layer.weight_hh_l0 in layer(x.trace(), state.detach())[0].sum().backward()


def test_saturated_gates_give_finite_gradients(device):
    x = tt.tensor([[[1e4], [-1e4]]], device=device)
    for layer in (nn.GRU(1, 2).to(device), nn.LSTM(1, 2).to(device)):
        grads = layer(x.trace())[0].sum().backward()
        assert all(grads[each].isfinite().all().item() for each in layer.parameters())


def test_dropout_follows_the_tape_and_keeps_the_dtype(device):
    x = tt.tensor([3.0, 4.0], dtype=tt.float16, device=device)
    assert nn.Dropout(1)(x) is x
    y = nn.Dropout(1)(x.trace())
    assert (y.tolist(), y.dtype, y.sum().backward()[x].tolist()) == ([0, 0], tt.float16, [0, 0])


def test_tied_weights_take_one_step(device):
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model[1].weight = nn.init.ones_(model[0].weight)
    model = model.to(device)
    (weight,) = model.parameters()
    grads = model(tt.tensor([2.0], device=device).trace()).sum().backward()
    optim.SGD(model.parameters(), 0.1).step(grads)
    assert (grads[weight].item(), weight.item()) == (4, pytest.approx(0.6))


def test_residual():
    block = nn.Residual(nn.Linear(3, 3)).astype(tt.float64).to(Reference())
    x = tt.randn((2, 3), dtype=tt.float64, device=Reference())
    assert_close(block(x), x + block.layer(x))
    assert list(block.state_dict()) == ["layer.weight", "layer.bias"]
    tt.testing.check_gradients(block, x)


def test_a_sequential_is_a_sequence_whose_slices_share_its_layers():
    layers = [nn.Linear(2, 3), tt.Tensor.relu, nn.Linear(3, 1)]
    model, x = nn.Sequential(*layers), tt.randn((4, 2))
    assert (len(model), list(model), model[-1], model[np.int64(1)]) == (3, layers, layers[2], layers[1])
    assert model[1:].parameters()[0] is layers[2].weight
    assert_close(model[2:](model[:2](x)), model(x), 0)
    assert nn.Sequential()(x) is x


@pytest.mark.parametrize("case", [case for case in LAYERS if "Transformer" not in case.name], ids=lambda case: case.id)
def test_a_repr_builds_the_same_layer(case):
    def settings(layer):
        plain = {key: value for key, value in vars(layer).items() if not isinstance(value, tt.Tensor | nn.Module)}
        return plain | {name: x.shape for name, x in layer.state_dict().items()}

    layer = getattr(nn, case.name)(*case.args, **case.options)
    assert settings(eval(repr(layer).splitlines()[0], vars(nn))) == settings(layer)


def test_sizes_may_be_numpy_integers():
    assert repr(nn.Conv2d(*np.array([2, 4, 3]), bias=np.False_)) == "Conv2d(2, 4, 3, bias=False)  # 72 parameters"


WRONG = [None, "3", 2.5, -1, True, [], (1, "2"), {}, float("nan"), np.zeros(2), tt.ones((2,)), nn.ReLU]


@pytest.mark.parametrize("case", {case.name: case for case in CASES}.values(), ids=lambda case: case.name)
def test_any_wrong_setting_gives_an_error_that_names_its_place(case):
    target, inputs = getattr(nn, case.name), case.make_inputs(tt.float32, Reference())
    required = case.args if case.is_layer else inputs
    signature = inspect.signature(target.__init__ if case.is_layer else target)
    names = [name for name in signature.parameters if name not in ("self", "args", "kwargs")]
    for name, wrong in itertools.product(names, WRONG):
        try:
            built = target(**dict(zip(names, required, strict=False)) | case.options | {name: wrong})
        except (TypeError, ValueError, IndexError, tt.ShapeError, tt.DeviceError) as error:
            assert str(error).startswith(case.name), (name, wrong)
        else:
            assert wrong is None or isinstance(wrong, int | float), (name, wrong, built)
            assert wrong == wrong, name


def ones(*shape, dtype=tt.float32):
    return tt.ones(shape, dtype=dtype)


def attention(*shapes, **masks):
    masks = {name: ones(*shape, dtype=tt.bool_) for name, shape in masks.items()}
    return nn.MultiheadAttention(4, 2)(*[ones(*shape) for shape in shapes], **masks)


def attend(*shapes):
    return nn.scaled_dot_product_attention(*[ones(*shape) for shape in shapes])


SHAPE = tt.ShapeError
X = (2, 3, 4)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.Linear(2.5, 3), SHAPE, "Linear: in_features must be an int, not 2.5"),
        (lambda: nn.Linear(2, -3), SHAPE, "Linear: out_features must be at least 0, not -3"),
        (lambda: nn.LSTM(2, 3, 2**70), ValueError, "LSTM: num_layers must be at most 10000"),
        (lambda: nn.Linear(2, 3, 4), TypeError, "Linear: bias must be True or False, not 4"),
        (lambda: nn.Linear(2, 3)(ones(4, 3)), SHAPE, "Linear: expected shape (..., 2), got (4, 3)"),
        (lambda: nn.Linear(2, 3)(ones()), SHAPE, "Linear: expected shape (..., 2), got ()"),
        (lambda: nn.Dropout(1.5), ValueError, "Dropout: p is a probability"),
        (lambda: nn.LeakyReLU(True), TypeError, "negative_slope must be a number, not True"),
        (lambda: nn.ELU(float("nan")), ValueError, "ELU: alpha must be finite"),
        (lambda: nn.GELU("fast"), ValueError, 'GELU: approximate is "none" or "tanh", not \'fast\''),
        (lambda: nn.PReLU(3)(ones(2, 4, 3)), SHAPE, "PReLU: expected shape (N, 3, ...), got (2, 4, 3)"),
        (lambda: nn.Softmax(None), SHAPE, "Softmax: axis must be an int, not None"),
        (lambda: nn.Conv2d(3, 4, 0), SHAPE, "Conv2d: kernel_size must be at least 1, not 0"),
        (lambda: nn.Conv2d(3, 4, (1, 2, 3)), SHAPE, "kernel_size must be an int or 2 of them"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2), SHAPE, "Conv2d: in_channels 3 is not divisible by groups 2"),
        (lambda: nn.Conv2d(3, 4, 3, 2, "same"), SHAPE, 'Conv2d: padding="same" needs a stride of 1'),
        (lambda: nn.Conv1d(3, 4, 3, padding=-1), SHAPE, "Conv1d: padding must be at least 0"),
        (lambda: nn.Conv2d(3, 4, 3)(ones(1, 8, 8, 3)), SHAPE, "has 8 channels"),
        (lambda: nn.Conv2d(3, 4, 5)(ones(1, 3, 4, 4)), SHAPE, "the window (5, 5) is larger than the input"),
        (lambda: nn.ConvTranspose2d(3, 4, 3, 2, 0, 2), SHAPE, "output_padding 2 must be less than the stride"),
        (lambda: nn.MaxPool2d(2, padding=2), SHAPE, "MaxPool2d: the padding 2 must be at most half of the window"),
        (lambda: nn.AvgPool1d(2, padding=2), SHAPE, "AvgPool1d: the padding 2 must be at most half of the window"),
        (lambda: nn.MaxPool1d(5)(ones(*X)), SHAPE, "MaxPool1d: the window 5 is larger than the input (2, 3, 4)"),
        (lambda: nn.AdaptiveAvgPool2d(0), SHAPE, "AdaptiveAvgPool2d: output_size must be at least 1"),
        (lambda: nn.GlobalAvgPool2d()(ones(*X)), SHAPE, "expected shape (N, C, H, W), got (2, 3, 4)"),
        (lambda: nn.Upsample(), SHAPE, "Upsample: give either size or scale_factor"),
        (lambda: nn.Upsample(scale_factor=-1.5), SHAPE, "scale_factor must be a number above 0"),
        (lambda: nn.Upsample(4, align_corners=True), ValueError, "align_corners is only for"),
        (lambda: nn.Embedding(4, 2, 4), IndexError, "padding_idx 4 is out of range for 4 rows"),
        (lambda: nn.Embedding(4, 2)(ones(3)), tt.DTypeError, "Embedding: needs integer indices, not float32"),
        (lambda: nn.LayerNorm(()), SHAPE, "normalized_shape needs at least one size"),
        (lambda: nn.LayerNorm(3, 4, 5), TypeError, "elementwise_affine must be True or False, not 5"),
        (lambda: nn.LayerNorm((3, 4))(ones(4)), SHAPE, "LayerNorm: expected shape (..., 3, 4), got (4,)"),
        (lambda: nn.RMSNorm(3, -1), ValueError, "RMSNorm: eps must be at least 0, not -1"),
        (lambda: nn.GroupNorm(8, 4), SHAPE, "GroupNorm: num_channels 4 is not divisible by num_groups 8"),
        (lambda: nn.BatchNorm2d(3, momentum=None), TypeError, "BatchNorm2d: momentum: expected a number"),
        (lambda: nn.BatchNorm2d(3)(ones(*X)), SHAPE, "BatchNorm2d: expected shape (N, 3, H, W), got (2, 3, 4)"),
        (lambda: nn.BatchNorm1d(4)(ones(*X)), SHAPE, "BatchNorm1d: expected shape (N, 4, L), got (2, 3, 4)"),
        (lambda: nn.Implicit(3, std=-1), ValueError, "Implicit: std must be at least 0"),
        (lambda: nn.Implicit(3)(ones()), SHAPE, "Implicit: expected shape (N, ...), got ()"),
        (lambda: nn.ImplicitAdd(3)(ones(2, 1, 4, 4)), SHAPE, "ImplicitAdd: expected shape (N, 3, H, W)"),
        (lambda: nn.MultiheadAttention(512, 7), SHAPE, "embed_dim 512 is not divisible by num_heads 7"),
        (lambda: nn.MultiheadAttention(4, 2, batch_first=False), ValueError, "the batch always comes first"),
        (lambda: attention(X, (3, 2, 4), (3, 2, 4)), SHAPE, "expected shape (2, S, 4), got (3, 2, 4)"),
        (lambda: attention(X, X, (2, 5, 4)), SHAPE, "expected shape (2, 3, 4), got (2, 5, 4)"),
        (lambda: attention(X, X, X, mask=(2, 3)), SHAPE, "the mask (2, 3) does not broadcast to the scores (2, 3, 3)"),
        (lambda: attention(X, X, X, key_mask=(3,)), SHAPE, "the key mask must be (2, 3), not (3,)"),
        (lambda: attend(X, (2, 4, 3), X), SHAPE, "must have the same last dim, not 4 and 3"),
        (lambda: attend(X, X, (2, 5, 4)), SHAPE, "must have the same length, not 3 and 5"),
        (lambda: attend(X, (3, 3, 4), (3, 3, 4)), SHAPE, "the batch dims of q (2, 3, 4)"),
        (lambda: attend((4,), X, X), SHAPE, "must be (..., length, features)"),
        (lambda: attend(X, X, X, (3, 3)), tt.DTypeError, "needs a bool_ tensor, not float32"),
        (
            lambda: nn.TransformerEncoderLayer(6, 4),
            SHAPE,
            "TransformerEncoderLayer: d_model 6 is not divisible by nhead",
        ),
        (lambda: nn.TransformerDecoderLayer(4, 2, 8, 0, "elu"), ValueError, 'activation is "relu" or "gelu"'),
        (lambda: nn.LSTM(4, 2, 0), SHAPE, "LSTM: num_layers must be at least 1"),
        (lambda: nn.LSTM(4, 2)(ones(*X), ones(2, 1, 2, 2)), TypeError, "a pair of tensors (h, c), not Tensor"),
        (lambda: nn.GRU(4, 5)(ones(*X), ones(2, 5)), SHAPE, "GRU: the state must be (1, 2, 5), not (2, 5)"),
        (lambda: nn.GRU(4, 5)(ones(*X), mask=ones(3, 2) > 0), SHAPE, "GRU: the mask must be (2, 3), not (3, 2)"),
        (lambda: nn.LSTM(4, 5)(ones(*X), mask=ones(2, 3)), tt.DTypeError, "LSTM: needs a bool"),
        (lambda: nn.Linear(5, 2)(nn.GRU(4, 5)(ones(*X))), TypeError, "got a tuple of tensors. Unpack it"),
        (lambda: nn.GRU(4, 5)(ones(2, 0, 4)), SHAPE, "have no steps"),
        (lambda: nn.GRUCell(4, 5)(ones(*X)), SHAPE, "GRUCell: expected shape (B, 4), got (2, 3, 4)"),
        (lambda: nn.Residual(nn.Linear(4, 1))(ones(*X)), SHAPE, "takes (2, 3, 4) to (2, 3, 1)"),
        (lambda: nn.Sequential(nn.ReLU), TypeError, "argument 0 must be a layer or a function, not the class ReLU."),
        (lambda: nn.Sequential([nn.ReLU()]), TypeError, "Did you mean Sequential(*layers)?"),
        (lambda: nn.Sequential(nn.ReLU())[1], IndexError, "index 1 is out of range for 1 layers"),
    ],
)
def test_mistakes(call, error, words):
    with pytest.raises(error) as caught:
        call()
    assert words in str(caught.value)
