"""Small random models that transformers has saved, with the options that the published ones in the tests lack."""

import numpy as np
import pytest

import typedtensor as tt
from tests.models.tiny import BERT, RESNET
from tests.parity.harness import torch
from typedtensor import models

TOKENS = np.array([[3, 9, 4, 7, 1, 12, 20], [8, 2, 5, 6, 0, 0, 0]])
MASK = TOKENS != 0
DISTILBERT = {"vocab_size": 30, "dim": 16, "hidden_dim": 24, "n_layers": 2, "n_heads": 2, "sinusoidal_pos_embds": True}


@pytest.fixture
def pair(tmp_path):
    """Ours and theirs, from the name of a class of theirs and its settings."""
    import transformers

    def pair(name, settings, **saving):
        torch.manual_seed(0)
        kind = getattr(transformers, name)
        theirs = kind(kind.config_class(**{key: x for key, x in settings.items() if key != "model_type"})).eval()
        for key, x in theirs.state_dict().items():
            if x.is_floating_point():
                x.uniform_(0.5, 1.5) if key.endswith("running_var") else x.normal_(std=0.4)
        theirs.save_pretrained(tmp_path, **saving)
        return models.from_pretrained(tmp_path), theirs.requires_grad_(False)

    return pair


def assert_close(ours, theirs):
    np.testing.assert_allclose(np.asarray(ours), theirs.numpy(), rtol=0, atol=1e-4 * theirs.abs().max().item())


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("BertModel", BERT | {"hidden_act": "gelu_new", "layer_norm_eps": 0.1}),
        ("BertForSequenceClassification", BERT | {"num_labels": 3, "hidden_act": "relu"}),
        ("DistilBertModel", DISTILBERT),
        ("DistilBertForSequenceClassification", DISTILBERT),
    ],
)
def test_bert(pair, name, settings):
    ours, theirs = pair(name, settings)
    inputs = [TOKENS, MASK] if "Distil" in name else [TOKENS, MASK, TOKENS % 2]
    assert_close(ours(*map(tt.tensor, inputs)), theirs(*map(torch.tensor, inputs))[0])


@pytest.mark.parametrize(
    "settings", [{"layer_type": "basic", "downsample_in_first_stage": True}, {"downsample_in_bottleneck": True}, {}]
)
def test_resnet(pair, settings):
    ours, theirs = pair("ResNetForImageClassification", RESNET | {"num_labels": 5, "num_channels": 2} | settings)
    images = tt.randn((2, 2, 70, 97))
    assert_close(ours(images), theirs(torch.tensor(images.numpy())).logits)
