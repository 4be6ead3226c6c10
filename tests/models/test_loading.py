import json
import subprocess
import sys

import pytest

import typedtensor as tt
from tests.models import tiny
from typedtensor import models


def values(model):
    return {name: x.tolist() for name, x in model.state_dict().items()}


@pytest.fixture
def folder(tmp_path):
    return tiny.publish(tmp_path / "bert", tiny.bert(), tiny.BERT)


def edit(folder, **changes):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))


def test_a_model_has_the_dtype_of_its_file_unless_one_is_asked_for(tmp_path, device):
    saved = tiny.bert().astype(tt.bfloat16)
    tiny.publish(tmp_path, saved, tiny.BERT)
    kept, wide = models.from_pretrained(tmp_path), models.from_pretrained(tmp_path, dtype=tt.float32, device=device)
    assert type(kept) is models.Bert
    assert {(x.dtype, x.device) for x in kept.parameters()} == {(tt.bfloat16, tt.Cpu())}
    assert {(x.dtype, x.device) for x in wide.parameters()} == {(tt.float32, device)}
    assert values(kept) == values(wide) == values(saved)


def test_shards_load_as_one_file_does(folder):
    whole = tt.read_tensors(folder / "model.safetensors")
    homes = {name: f"part{place % 2}.safetensors" for place, name in enumerate(whole)}
    for home in set(homes.values()):
        tt.save(folder / home, {name: x for name, x in whole.items() if homes[name] == home})
    (folder / "model.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"neither model\.safetensors nor"):
        models.from_pretrained(folder)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    assert values(models.from_pretrained(folder)) == {name: x.tolist() for name, x in whole.items()}


def test_a_head_is_new_only_when_asked_for(folder):
    with pytest.raises(tt.FormatError, match="Pass num_labels"):
        models.BertClassifier.from_pretrained(folder)
    model = models.from_pretrained(folder, num_labels=3)
    assert values(model.bert) == values(models.from_pretrained(folder))
    assert model.classifier.weight.shape == (3, 16)
    assert models.from_pretrained(folder, num_labels=3, labels=["a", "b", "c"]).config.labels == ["a", "b", "c"]
    with pytest.raises(tt.FormatError, match="there are 3 labels, so pass num_labels=3"):
        models.BertClassifier.from_pretrained(folder, labels=["a", "b", "c"])
    assert 0.01 < model.classifier.weight.std().item() < 0.04


def test_a_trained_head_is_kept_if_it_has_the_size_and_the_task(tmp_path):
    saved = tiny.bert(models.BertClassifier)
    head = {"architectures": ["BertForSequenceClassification"], "id2label": {"1": "good", "0": "bad"}}
    tiny.publish(tmp_path, saved, tiny.BERT | head)
    for model in (models.from_pretrained(tmp_path), models.from_pretrained(tmp_path, num_labels=2)):
        assert (values(model), list(model.config.labels)) == (values(saved), ["bad", "good"])
    wider = models.from_pretrained(tmp_path, num_labels=5)
    assert (wider.classifier.bias.tolist(), wider.config.labels) == ([0] * 5, ())
    assert values(wider.pool) == values(saved.pool)

    edit(tmp_path, architectures=["BertForTokenClassification"])
    with pytest.raises(tt.FormatError, match="the head of a BertForTokenClassification is not implemented"):
        models.from_pretrained(tmp_path)
    with pytest.raises(tt.FormatError, match="no trained head"):
        models.BertClassifier.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"position_embedding_type": "relative_key"}, "position_embedding_type is 'relative_key', and only 'absolute'"),
        ({"is_decoder": True}, "is_decoder is True"),
        ({"pruned_heads": {"0": [1]}}, "pruned_heads is"),
        ({"quantization_config": {"bits": 4}}, "quantization_config is .* not implemented"),
        ({"use_positions": False}, "use_positions is False, and that option is not implemented"),
        ({"hidden_act": "mish"}, "hidden_act is 'mish', and must be 'gelu' or"),
        ({"hidden_size": "16"}, "hidden_size is '16', and must be a whole number"),
        ({"num_hidden_layers": -1}, "num_hidden_layers is -1"),
        ({"model_type": "roberta"}, "model_type is 'roberta'"),
        ({"num_hidden_layers": 1}, "extra: layers.1.key.bias"),
        ({"num_hidden_layers": 3}, "missing: layers.2.query.weight"),
        ({"vocab_size": 31}, "wrong shape: tokens.weight"),
    ],
)
def test_a_config_that_would_give_another_model_is_refused(folder, changes, message):
    edit(folder, **changes)
    for load in (models.from_pretrained, models.Bert.from_pretrained):
        with pytest.raises(tt.FormatError, match=message):
            load(folder)


def test_changes_replace_keys_and_none_takes_one_out(folder):
    edit(folder, trained_by="us", some_tool_version="2")
    with pytest.raises(tt.FormatError, match="pass trained_by=None"):
        models.from_pretrained(folder)
    assert models.from_pretrained(folder, trained_by=None, hidden_dropout_prob=0.3).dropout.p == 0.3
    for key in ("hidden_dropout", "torch_dtype"):
        with pytest.raises(TypeError, match=f"no setting '{key}'"):
            models.from_pretrained(folder, trained_by=None, **{key: 0.3})


def test_a_source_that_is_no_model_is_named(folder, tmp_path):
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        models.from_pretrained(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match=r"has no config\.json"):
        models.from_pretrained(tmp_path)
    with pytest.raises(NotADirectoryError, match="Give the folder"):
        models.from_pretrained(folder / "model.safetensors")
    with pytest.raises(FileNotFoundError, match=r"has no tokenizer\.json"):
        models.load_tokenizer(folder)
    for text, message in [("{", "is not JSON"), ("[]", "should hold an object")]:
        (folder / "config.json").write_text(text)
        with pytest.raises(tt.FormatError, match=message):
            models.from_pretrained(folder)


def test_a_tokenizer_comes_from_a_vocabulary_and_never_cuts_a_text(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nup\nUp\n##s\n")
    assert models.load_tokenizer(tmp_path).encode("Ups").ids == [2, 4, 6, 3]
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    cased = models.load_tokenizer(tmp_path)
    cased.enable_truncation(3)
    cased.enable_padding(length=9)
    cased.save(str(tmp_path / "tokenizer.json"))
    assert models.load_tokenizer(tmp_path).encode("Ups").ids == [2, 5, 6, 3]


def test_timm_names_a_resnet_and_only_known_names_load(tmp_path):
    config = {"architecture": "resnet18", "num_classes": 2, "pretrained_cfg": {"mean": [0.5] * 3}}
    config["model_args"] = {"num_classes": 2, "in_chans": 3, "global_pool": "avg"}
    tiny.publish(tmp_path, models.ResNet(models.ResNetConfig(num_labels=2)), config | {"label_names": ["cat", "dog"]})
    found = models.from_pretrained(tmp_path).config
    assert (found.labels, found.image_mean) == (["cat", "dog"], [0.5] * 3)
    edit(tmp_path, model_args={"output_stride": 16})
    with pytest.raises(tt.FormatError, match="output_stride is 16"):
        models.from_pretrained(tmp_path)
    edit(tmp_path, architecture="resnet18d")
    with pytest.raises(tt.FormatError, match="architecture is 'resnet18d'"):
        models.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rope_scaling": {"type": "dynamic", "factor": 2.0}}, "rope_type is 'dynamic'"),
        ({"rope_parameters": {"rope_type": "longrope"}}, "rope_type is 'longrope'"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 2.0, "mscale": 0.7}}, "mscale is 0.7"),
        ({"rope_scaling": {"factor": 2.0}}, "no rope_type"),
        ({"rope_scaling": {"type": "linear", "factor": 0}}, "must be above 0"),
        ({"rope_scaling": "linear"}, "must be an object"),
        ({"rope_interleaved": True}, "rope_interleaved is True"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"sliding_window": 4}, "sliding_window is 4"),
        ({"tie_word_embeddings": True}, "tied in the model, but given different values"),
    ],
)
def test_a_llama_of_another_kind_is_refused(tmp_path, changes, message):
    tiny.publish(tmp_path, tiny.llama(), tiny.LLAMA | {"model_type": "llama"} | changes)
    with pytest.raises(tt.FormatError, match=message):
        models.from_pretrained(tmp_path)


def test_older_files_scale_the_rope_and_end_a_text_in_their_own_words(tmp_path):
    scaling = {"rope_theta": 100, "rope_scaling": {"type": "linear", "factor": 2.0}}
    tiny.publish(tmp_path, tiny.llama(), tiny.LLAMA | {"model_type": "llama", "eos_token_id": 2} | scaling)
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [2, 7]}')
    model = models.from_pretrained(tmp_path)
    assert (model.frequencies, model.stop_tokens) == (pytest.approx([0.5, 0.05]), [2, 7])


@pytest.mark.parametrize(
    ("make", "config"),
    [
        (tiny.gpt2, tiny.GPT2 | {"model_type": "gpt2"}),
        (tiny.vit, tiny.VIT | {"model_type": "vit", "is_decoder": False, "tie_word_embeddings": True}),
        (tiny.whisper, tiny.WHISPER | {"model_type": "whisper"}),
        (tiny.resnet, tiny.RESNET | {"model_type": "resnet"}),
    ],
)
def test_what_tt_save_writes_beside_a_config_loads_back(tmp_path, make, config):
    saved = make()
    assert values(models.from_pretrained(tiny.publish(tmp_path, saved, config))) == values(saved)


def test_from_the_hub_an_absent_file_is_no_fault_and_one_out_of_reach_is(tmp_path, monkeypatch):
    from huggingface_hub import errors

    saved, fault = tiny.gpt2(), errors.EntryNotFoundError
    tiny.publish(tmp_path, saved, tiny.GPT2 | {"model_type": "gpt2"})

    def download(name, file, revision):
        assert (name, revision) == ("someone/tiny", "v2")
        if not (tmp_path / file).exists():
            raise fault("no answer")
        return tmp_path / file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert values(models.from_pretrained("someone/tiny", revision="v2")) == values(saved)
    fault = errors.LocalEntryNotFoundError
    with pytest.raises(FileNotFoundError, match=r"did not give its generation_config\.json: no answer"):
        models.from_pretrained("someone/tiny", revision="v2")


PEAK = """
import re, sys
from typedtensor import models
peak = lambda: 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
models.from_pretrained(sys.argv[1])
print(peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_loading_takes_little_more_memory_than_the_file(tmp_path):
    config = tiny.LLAMA | {"hidden_size": 1024, "intermediate_size": 4096, "vocab_size": 30_000}
    config["tie_word_embeddings"] = True
    model = models.Llama(models.LlamaConfig(**config)).astype(tt.bfloat16)
    tiny.publish(tmp_path, model, config | {"model_type": "llama"})
    growth = int(subprocess.run([sys.executable, "-c", PEAK, tmp_path], capture_output=True, check=True).stdout)
    assert 0.9 < growth / (tmp_path / "model.safetensors").stat().st_size < 1.3
