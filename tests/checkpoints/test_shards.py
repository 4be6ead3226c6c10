"""A model in several files, by its index or its folder."""

import json

import pytest

import typedtensor as tt
from tests.checkpoints.models import snapshot
from typedtensor import nn

INDEX = "model.safetensors.index.json"
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]


def network():
    return nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1))


@pytest.fixture
def saved(tmp_path):
    model = network()
    homes = {name: SHARDS[int(name[0])] for name in model.state_dict()}
    for shard in SHARDS:
        tt.save(tmp_path / shard, {name: x for name, x in model.state_dict().items() if homes[name] == shard})
    (tmp_path / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": homes}))
    return model


def loaded(path):
    model = network()
    tt.load(path, model)
    return snapshot(model)


def test_by_index_by_folder_and_with_no_index(saved, tmp_path):
    (tmp_path / "._model.safetensors").write_bytes(b"what macOS leaves")
    assert loaded(tmp_path / INDEX) == loaded(tmp_path) == snapshot(saved)
    assert sorted(tt.read_tensors(tmp_path)) == sorted(saved.state_dict())
    assert tt.stored_dtype(tmp_path) is tt.float32
    (tmp_path / INDEX).rename(tmp_path / "unet.safetensors.index.json")
    assert loaded(tmp_path) == snapshot(saved)
    (tmp_path / "unet.safetensors.index.json").unlink()
    assert loaded(tmp_path) == snapshot(saved)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_that_an_editor_has_saved(saved, tmp_path, encoding):
    (tmp_path / INDEX).write_text((tmp_path / INDEX).read_text() + "\r\n", encoding=encoding)
    assert loaded(tmp_path) == snapshot(saved)


def test_a_folder_of_single_files(tmp_path):
    first, second = network(), network()
    tt.save(tmp_path / "first.safetensors", first)
    assert loaded(tmp_path) == snapshot(first)
    tt.save(tmp_path / "second.safetensors", second)
    with pytest.raises(IsADirectoryError, match=r"several models.*first.*second"):
        loaded(tmp_path)
    tt.save(tmp_path / "model.safetensors", second)
    assert loaded(tmp_path) == snapshot(second)


def test_a_missing_shard(saved, tmp_path):
    (tmp_path / SHARDS[1]).unlink()
    with pytest.raises(FileNotFoundError, match=f"{SHARDS[1]} is missing"):
        loaded(tmp_path)
    (tmp_path / INDEX).unlink()
    with pytest.raises(FileNotFoundError, match="not all 2"):
        loaded(tmp_path)


def test_a_damaged_shard_is_named_and_nothing_is_loaded(saved, tmp_path):
    model = network()
    before, content = snapshot(model), (tmp_path / SHARDS[1]).read_bytes()
    for damaged in (content[:-1], content[:-1] + bytes([content[-1] ^ 1])):
        (tmp_path / SHARDS[1]).write_bytes(damaged)
        with pytest.raises(tt.FormatError, match=SHARDS[1]):
            tt.load(tmp_path, model)
    assert snapshot(model) == before


def test_a_tensor_in_two_shards(saved, tmp_path):
    tt.save(tmp_path / SHARDS[1], saved)
    with pytest.raises(tt.FormatError, match=r"0\.bias is both in"):
        loaded(tmp_path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not JSON"),
        ('{"weight_map": {"a": ', "not JSON"),
        ('{"model_type": "bert"}', "no index of shards"),
        ('{"weight_map": {"a": 1}}', "no index of shards"),
        ('{"weight_map": {"a": "../model.safetensors"}}', "outside"),
        (json.dumps({"weight_map": {"1.bias": SHARDS[0]}}), "does not hold it"),
    ],
)
def test_a_bad_index(saved, tmp_path, text, words):
    (tmp_path / INDEX).write_text(text)
    with pytest.raises(tt.FormatError, match=f"{INDEX}: .*{words}"):
        loaded(tmp_path)


@pytest.mark.slow
def test_the_shards_that_hugging_face_writes(tmp_path):
    torch = pytest.importorskip("torch")
    from huggingface_hub import save_torch_model

    theirs = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Linear(3, 1))
    save_torch_model(theirs, tmp_path, max_shard_size=30)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert {name: x.tolist() for name, x in tt.read_tensors(tmp_path).items()} == {
        name: x.tolist() for name, x in theirs.state_dict().items()
    }
