"""Small random models that transformers has saved, with the options that the published ones in the tests lack."""

import numpy as np
import pytest

import typedtensor as tt
from tests.models.tiny import BERT, GPT2, LLAMA, RESNET, VIT, WHISPER
from tests.parity.harness import torch
from tests.parity.published import outputs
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


DINOV2 = {key: x for key, x in VIT.items() if key != "intermediate_size"}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ViTModel", VIT | {"qkv_bias": False}),
        ("ViTForImageClassification", VIT | {"num_labels": 3}),
        ("Dinov2Model", DINOV2 | {"use_swiglu_ffn": True}),
        ("Dinov2ForImageClassification", DINOV2 | {"mlp_ratio": 2}),
    ],
)
def test_vit(pair, name, settings):
    ours, theirs = pair(name, settings)
    resizing = {"interpolate_pos_encoding": True} if "ViT" in name else {}
    for images in (tt.randn((2, 3, 16, 16)), tt.randn((1, 3, 8, 32)), tt.randn((1, 3, 27, 13))):
        assert_close(ours(images), theirs(torch.tensor(images.numpy()), **resizing)[0])


STRETCHED = LLAMA | {"head_dim": 32, "max_position_embeddings": 256}
STRETCH = {"factor": 4.0, "original_max_position_embeddings": 64, "rope_theta": 500.0}
LLAMA3 = STRETCH | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("GPT2LMHeadModel", GPT2),
        ("GPT2LMHeadModel", GPT2 | {"n_inner": 16, "tie_word_embeddings": False, "activation_function": "relu"}),
        ("LlamaForCausalLM", LLAMA | {"tie_word_embeddings": True}),
        ("LlamaForCausalLM", LLAMA | {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 1}),
        ("LlamaForCausalLM", STRETCHED | {"rope_parameters": {"rope_type": "linear", "factor": 3.0}}),
        ("LlamaForCausalLM", STRETCHED | {"rope_parameters": LLAMA3}),
        ("LlamaForCausalLM", STRETCHED | {"rope_parameters": STRETCH | {"rope_type": "yarn"}}),
        ("LlamaForCausalLM", STRETCHED | {"rope_parameters": STRETCH | {"rope_type": "yarn", "beta_fast": 4.0}}),
    ],
)
def test_a_language_model_and_its_text(pair, name, settings):
    ours, theirs = pair(name, settings, max_shard_size="8KB")
    tokens = tt.randint(0, 30, (2, 40))
    assert_close(ours(tokens), theirs(torch.tensor(tokens.numpy())).logits)
    padded, mask = torch.tensor(TOKENS).flip(1), torch.tensor(MASK).flip(1)
    text = theirs.generate(padded, attention_mask=mask, max_new_tokens=8, do_sample=False, pad_token_id=0)
    prompts = [row[real].tolist() for row, real in zip(padded, mask, strict=True)]
    assert models.generate(ours, prompts, 8) == text[:, 7:].tolist()


def test_whisper(pair):
    ours, theirs = pair("WhisperForConditionalGeneration", WHISPER | {"pad_token_id": 0, "bos_token_id": 0})
    mel = tt.randn((2, 10, 60))
    expected = theirs(torch.tensor(mel.numpy()), decoder_input_ids=torch.tensor(TOKENS)).logits
    assert_close(ours(mel, tt.tensor(TOKENS)), expected)


@pytest.mark.parametrize("bins", [80, 128])
def test_the_spectrogram(bins):
    from transformers import WhisperFeatureExtractor

    model = models.Whisper(models.WhisperConfig(**WHISPER | {"num_mel_bins": bins, "max_source_positions": 1500}))
    sound = tt.randn((2, 40_000)) * tt.tensor([[0.3], [0.001]])
    expected = WhisperFeatureExtractor(bins)(sound.numpy(), sampling_rate=16000, return_tensors="pt").input_features
    assert_close(model.log_mel(sound), expected)


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "distilbert/distilgpt2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "facebook/dinov2-small",
        "openai/whisper-tiny",
    ],
)
def test_published_weights(name):
    np.testing.assert_allclose(*outputs(name), rtol=0, atol=1e-3)
