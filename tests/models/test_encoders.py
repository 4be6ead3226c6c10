import numpy as np
import pytest

import typedtensor as tt
from tests.models import tiny
from typedtensor import models, nn

TOKENS = [[3, 9, 4, 7, 1], [8, 2, 5, 6, 6]]
MASK = [[True] * 5, [True] * 3 + [False] * 2]

CLASSIFIERS = {
    "bert": (lambda: tiny.bert(models.BertClassifier), lambda: tt.tensor(TOKENS)),
    "resnet": (lambda: tiny.resnet(num_labels=2), lambda: tt.randn((2, 3, 33, 40))),
    "dinov2": (
        lambda: tiny.vit(models.ViTClassifier, model_type="dinov2", layerscale_value=1.0, use_swiglu_ffn=True),
        lambda: tt.randn((2, 3, 12, 20)),
    ),
}


def test_padding_changes_no_text_of_a_batch():
    model, tokens, mask = tiny.bert(), tt.tensor(TOKENS), tt.tensor(MASK)
    np.testing.assert_allclose(model(tokens, mask)[1:, :3].numpy(), model(tokens[1:, :3]).numpy(), atol=1e-5)
    np.testing.assert_allclose(model.embed(tokens, mask)[1:].numpy(), model.embed(tokens[1:, :3]).numpy(), atol=1e-5)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_parameter_gets_a_gradient(name):
    model, x = (make() for make in CLASSIFIERS[name])
    grads = nn.cross_entropy(model(x.trace()), tt.tensor([0, 1])).backward()
    assert [name for name, parameter in model.named_parameters() if parameter not in grads] == []


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_device_gives_the_same_logits(name, device):
    model, x = (make() for make in CLASSIFIERS[name])
    np.testing.assert_allclose(model.to(device)(x.to(device)).numpy(), model(x).numpy(), atol=1e-4)


@pytest.mark.parametrize(
    ("tokens", "mask", "error", "message"),
    [
        (TOKENS[0], None, tt.ShapeError, r"must be \(batch, time\)"),
        ([[1] * 13], None, tt.ShapeError, "13 tokens, and the model reads from 1 to 12"),
        (TOKENS, [[1] * 5] * 2, tt.DTypeError, "must be a bool_ tensor"),
        (TOKENS, MASK[:1], tt.ShapeError, r"the mask is \(1, 5\)"),
    ],
)
def test_bad_tokens_are_refused(tokens, mask, error, message):
    with pytest.raises(error, match=message):
        tiny.bert()(tt.tensor(tokens), mask and tt.tensor(mask))
