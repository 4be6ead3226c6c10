"""Files that go between PyTorch and typedtensor."""

import pytest

import typedtensor as tt
from tests.parity.harness import assert_same, to_torch, torch, torch_dtype
from typedtensor import nn


def network(layers):
    return layers.Sequential(layers.Linear(3, 4), layers.BatchNorm1d(4), layers.ReLU(), layers.Linear(4, 2))


@pytest.mark.parametrize("dtype", [tt.float32, tt.float16, tt.bfloat16])
def test_weights_go_both_ways(tmp_path, dtype):
    from safetensors.torch import load_file, save_file

    path, x = tmp_path / "model.safetensors", tt.randn((5, 3))
    theirs, ours = network(torch.nn), network(nn).astype(dtype)
    theirs(to_torch(x))  # moves the running statistics
    save_file(theirs.to(torch_dtype(dtype)).state_dict(), path)
    tt.load(path, ours)
    for name, value in ours.state_dict().items():
        saved = theirs.state_dict()[name]
        assert_same(value, saved.float() if "running_" in name else saved, 0, name)  # statistics are held in float32

    ours = network(nn).astype(dtype)
    tt.save(path, ours)
    theirs.load_state_dict(load_file(path))
    assert_same(ours.astype(tt.float32)(x), theirs.float().eval()(to_torch(x)))
