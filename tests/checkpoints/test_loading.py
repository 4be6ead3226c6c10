"""Other people's files, and files that are damaged or belong to another model."""

import gzip
import json
import pickle
import random
import sys

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import typedtensor as tt
from tests.checkpoints.models import Holder, everything, snapshot, train_everything
from typedtensor import _random, nn, optim


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


def raw_file(header, data=b""):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def one_tensor(dtype, shape, size):
    return raw_file({"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, size]}}, bytes(size))


def test_a_plain_file_loads_by_name_in_any_precision(path):
    save_file({"weight": np.array([[1, 2]], np.float16), "bias": np.array([3], np.float64)}, path, {"format": "pt"})
    model = nn.Linear(2, 1)
    tt.load(path, model)
    assert (model.weight.tolist(), model.bias.tolist(), model.weight.dtype) == ([[1, 2]], [3], tt.float32)


def test_other_integers_are_widened(path):
    arrays = {name: np.array([np.iinfo(name).min, np.iinfo(name).max], name) for name in ("i1", "i2", "u2", "u4")}
    save_file(arrays, path)
    assert {name: x.tolist() for name, x in tt.read_tensors(path).items()} == {n: a.tolist() for n, a in arrays.items()}


def test_the_library_reads_our_files(path):
    model = nn.Linear(3, 2)
    tt.save(path, model)
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata()["format"] == "pt"  # which transformers 4 and accelerate insist on
    assert {name: a.tolist() for name, a in load_file(path).items()} == {
        name: x.tolist() for name, x in model.state_dict().items()
    }


def test_every_misfit_is_listed_and_nothing_is_loaded(path):
    def holder(**sizes):
        return Holder(**{name: nn.parameter(tt.rand((size,))) for name, size in sizes.items()})

    tt.save(path, holder(fine=1, grown=2, shrunk=3, spare=1))
    model = holder(fine=1, grown=4, shrunk=1, lost=1, gone=1)
    before = snapshot(model)
    with pytest.raises(tt.FormatError) as caught:
        tt.load(path, model)
    for words in (path.name, "extra: spare", "missing: lost", "missing: gone", "grown is (2,)", "shrunk is (3,)"):
        assert words in str(caught.value)
    assert isinstance(caught.value, tt.ShapeError)
    assert snapshot(model) == before


def test_the_wrong_optimizer_leaves_the_model_alone_too(path):
    saved, model = nn.Linear(2, 2), nn.Linear(2, 2)
    optimizer = optim.Adam(model.parameters())
    before = snapshot(model, optimizer)
    for saved_optimizer, words in [(optim.SGD(saved.parameters()), "missing: .*exp_avg"), (None, "no optimizer state")]:
        tt.save(path, saved, saved_optimizer)
        with pytest.raises(tt.FormatError, match=words):
            tt.load(path, model, optimizer)
    assert snapshot(model, optimizer) == before


def test_a_batch_norm_needs_no_count_of_batches(path):
    saved, model = (nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)) for _ in range(2))
    saved(tt.randn((3, 2)).trace())
    state = saved.state_dict()
    del state["1.num_batches_tracked"]
    model.load_state_dict(state)
    tt.save(path, {"inner": state})
    tt.load(path, {"inner": model})
    assert (model[1].running_mean.tolist(), model[1].num_batches_tracked.item()) == (saved[1].running_mean.tolist(), 0)
    del state["1.running_var"]
    with pytest.raises(tt.ShapeError, match=r"missing: 1\.running_var"):
        model.load_state_dict(state)
    with pytest.raises(tt.ShapeError, match="missing: num_batches_tracked"):
        Holder(num_batches_tracked=nn.buffer(tt.tensor(0))).load_state_dict({})


@pytest.mark.parametrize(
    ("source", "target", "fits", "too_large"),
    [
        (tt.float32, tt.float16, [65519.0, np.inf, -np.inf, np.nan], 1e5),
        (tt.bfloat16, tt.float16, [-60000.0], -65536.0),
        (tt.float32, tt.bfloat16, [3e38], 3.4e38),
        (tt.float64, tt.float32, [3e38, 1e-300], 1e39),
        (tt.int64, tt.int32, [-(2**31)], 2**31),
        (tt.int32, tt.uint8, [255], -1),
    ],
)
def test_a_value_that_the_models_dtype_cannot_hold_is_refused(path, source, target, fits, too_large):
    model = Holder(x=nn.buffer(tt.zeros((len(fits),), dtype=target)))
    tt.save(path, {"x": tt.tensor(fits, dtype=source)})
    tt.load(path, model)
    np.testing.assert_array_equal(model.x, tt.tensor(fits, dtype=source).astype(target))
    before = snapshot(model)
    tt.save(path, {"x": tt.tensor([*fits[1:], too_large], dtype=source)})
    with pytest.raises(tt.FormatError, match=f"out of range: x is {source}.*{target}"):
        tt.load(path, model)
    assert snapshot(model) == before


def test_a_snapshot_cannot_be_loaded_into(path):
    model = nn.Linear(2, 2)
    tt.save(path, model.state_dict())
    tt.load(path, model)
    with pytest.raises(tt.TapeError, match="read_tensors"):
        tt.load(path, model.state_dict())


BAD_FILES = {
    "0 bytes": b"",
    "cut short": one_tensor("F32", [4], 16)[:-1],
    "damaged": raw_file({"x": {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}}),
    "not in the safetensors format": b"\xff" * 100,
    "F8_E4M3": one_tensor("F8_E4M3", [1], 1),
    "dims": one_tensor("U8", [1] * 100, 1),
    "too large": one_tensor("U8", [0, 2**63], 0),
    "version '2'": raw_file({"__metadata__": {"typedtensor.version": "2"}}),
    "checksums cannot be read": raw_file({"__metadata__": {"typedtensor.crc32": "[" * 10000}}),
    "torch.save": b"PK\x03\x04" + bytes(50),
    "pickle": pickle.dumps({"weight": [1.0]}),
    "gzipped": gzip.compress(one_tensor("U8", [1], 1), mtime=0),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "web page": b"<!DOCTYPE html><html></html>",
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(path, words):
    path.write_bytes(BAD_FILES[words])
    with pytest.raises(tt.FormatError, match=f"{path.name}: .*{words}"):
        tt.read_tensors(path)


def test_a_flipped_bit_is_found(path):
    tt.save(path, {"x": tt.ones((4,))})
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)
    with pytest.raises(tt.FormatError, match="checksums do not match for x"):
        tt.read_tensors(path)


def mutated(content, rng):
    data, place = bytearray(content), rng.randrange(len(content))
    match rng.randrange(6):
        case 0:
            data[place] ^= 1 << rng.randrange(8)
        case 1:
            del data[place:]
        case 2:
            data[place:place] = rng.randbytes(rng.randint(1, 8))
        case 3:
            data[rng.choice([n for n, byte in enumerate(data) if chr(byte).isdigit()])] = rng.choice(b"0123456789")
        case 4:
            data[rng.randrange(8)] = rng.randrange(256)
        case 5:
            data[-rng.randint(1, 100)] = rng.randrange(256)
    return data


def test_a_mutated_file_loads_rightly_or_not_at_all(path):
    model, optimizers = everything(1.0)
    train_everything(model, optimizers)
    tt.save(path, model, optimizers)
    content, right = path.read_bytes(), (snapshot(model, *optimizers), _random.get_state())
    rng, refused = random.Random(0), 0
    for _ in range(300):
        model, optimizers = everything(2.0)
        tt.manual_seed(1)
        expected = snapshot(model, *optimizers), _random.get_state()
        path.write_bytes(mutated(content, rng))
        try:
            tt.load(path, model, optimizers)
            expected = right
        except tt.FormatError:
            refused += 1
        assert (snapshot(model, *optimizers), _random.get_state()) == expected
    assert refused > 250


def test_a_file_that_is_replaced_while_it_opens(path, monkeypatch):
    tt.save(path, {"old": tt.ones((2,))})
    safe_open = safetensors.safe_open

    def after_a_save(*args, **settings):
        monkeypatch.undo()
        tt.save(path, {"newer": tt.arange(3)})
        return safe_open(*args, **settings)

    monkeypatch.setattr(safetensors, "safe_open", after_a_save)
    assert tt.read_tensors(path)["newer"].tolist() == [0, 1, 2]


def test_missing_files_folders_and_packages(path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=path.name):
        tt.load(path, nn.Linear(1, 1))
    with pytest.raises(IsADirectoryError, match="is a folder"):
        tt.load(path.parent, nn.Linear(1, 1))
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(ImportError, match=r"pip install .safetensors"):
        tt.save(path, nn.Linear(1, 1))
