import copy

import numpy as np
import pytest

import typedtensor as tt
from tests.checkpoints.models import Holder, snapshot
from typedtensor import nn, optim


def network():
    inner = nn.Linear(6, 6)
    block = nn.Residual(lambda x: inner(x).tanh())  # which refers to the layer, and not to its place
    block.inner = inner
    return nn.Sequential({"body": nn.Linear(4, 6), "norm": nn.BatchNorm1d(6), "block": block, "head": nn.Linear(6, 2)})


def train(model, optimizer, x, steps=3):
    for _ in range(steps):
        optimizer.backward_step((model(x.trace()) - 1).square().mean())


def test_the_formula_and_its_gradients(device):
    layer = nn.add_lora(nn.Linear(4, 3).to(device), rank=2, alpha=6)
    tensors = nn.lora_state(layer)
    nn.init.normal_(tensors["lora_B.weight"])
    x = tt.randn((5, 4), device=device)
    a, b, w, bias, given = (
        each.numpy() for each in (tensors["lora_A.weight"], tensors["lora_B.weight"], layer.weight, layer.bias, x)
    )
    np.testing.assert_allclose(layer(x), given @ (w + 3 * b @ a).T + bias, atol=1e-5)
    grads, by_weight = layer(x.trace()).sum().backward(), np.ones((3, 5)) @ given
    np.testing.assert_allclose(grads[tensors["lora_A.weight"]], 3 * b.T @ by_weight, atol=1e-4)
    np.testing.assert_allclose(grads[tensors["lora_B.weight"]], 3 * by_weight @ a.T, atol=1e-4)


def test_added_trained_saved_alone_loaded_and_merged(tmp_path):
    base, x = network(), tt.randn((8, 4))
    model = nn.add_lora(copy.deepcopy(base), ["body", "inner"], rank=2, alpha=4)
    assert model(x).tolist() == base(x).tolist()
    model.head.unfreeze()
    optimizer = optim.Adam(model.trainable_parameters(), lr=0.05)
    train(model, optimizer, x)
    changed = [name for name, old in snapshot(base)[0].items() if snapshot(model)[0][name] != old]
    assert changed == ["head.weight", "head.bias"]
    tt.save(tmp_path / "run", nn.lora_state(model), optimizer)
    adapters = [f"{a}.lora_{b}" for a in ("block.inner", "body") for b in ("A.weight", "B.weight", "scale")]
    assert list(tt.read_tensors(tmp_path / "run")) == [*adapters, "head.bias", "head.weight"]

    other = nn.add_lora(copy.deepcopy(base), ["body", "inner"], rank=2)  # the file has the alpha
    other.head.unfreeze()
    resumed = optim.Adam(other.trainable_parameters())
    tt.load(tmp_path / "run", nn.lora_state(other), resumed)
    train(model, optimizer, x)
    train(other, resumed, x)
    assert snapshot(other) == snapshot(model)
    assert all(x.abs().max().item() > 0.01 for x in nn.lora_state(model).values())

    expected = model(x).numpy()
    base.load_state_dict(nn.merge_lora(model).state_dict())
    for merged in (model, base):
        np.testing.assert_allclose(merged(x), expected, atol=1e-5)


def test_compiled_functions_copies_and_halves():
    model, x = network().freeze(), tt.randn((8, 4))
    run = tt.compile(lambda x: model(x))
    before = run(x).numpy()
    for tensor in nn.add_lora(model, rank=2).trainable_parameters():
        nn.init.normal_(tensor, std=0.3)
    expected = model(x).numpy()
    assert np.abs(expected - before).max() > 0.1
    np.testing.assert_allclose(run(x), expected, atol=1e-5)
    half = model.astype(tt.bfloat16)
    np.testing.assert_allclose(half(x.astype(tt.bfloat16)).numpy(), expected, atol=0.1)
    np.testing.assert_allclose(nn.merge_lora(half)(x.astype(tt.bfloat16)).numpy(), expected, atol=0.1)
    nn.init.zeros_(nn.merge_lora(model).head.weight)
    assert run(x).tolist() == [model.head.bias.tolist()] * 8


def test_a_tied_weight_is_left_out_by_default_and_untied_by_a_merge():
    model = Holder(table=nn.Embedding(5, 3), mix=nn.Linear(3, 3), head=nn.Linear(3, 5, bias=False))
    model.head.weight = model.table.weight
    table = model.table.weight.tolist()
    assert {name.partition(".")[0] for name in nn.lora_state(nn.add_lora(model))} == {"mix"}
    assert len(nn.add_lora(model, "head").trainable_parameters()) == 4
    nn.init.ones_(nn.lora_state(model)["head.lora_B.weight"])
    nn.merge_lora(model)
    assert model.table.weight.tolist() == table != model.head.weight.tolist()


def test_dropout_follows_the_mode():
    layer, x = nn.add_lora(nn.Linear(50, 2), dropout=0.5), tt.ones((50,))
    nn.init.ones_(nn.lora_state(layer)["lora_B.weight"])
    assert layer(x.trace()).tolist() != layer(x).tolist()
    with layer.eval():
        assert layer(x.trace()).tolist() == layer(x).tolist()
    layer.set_submodule("lora_dropout", nn.Identity())
    assert layer(x.trace()).tolist() == layer(x).tolist()


def test_targets_and_mistakes():
    assert len(nn.add_lora(network(), "block.*").trainable_parameters()) == 2
    model = network()
    with pytest.raises(ValueError, match=r"ends in 'ead'.*body, inner, head"):
        nn.add_lora(model, ["body", "ead"])
    assert model.trainable_parameters() == model.parameters()
    for function in (nn.lora_state, nn.merge_lora):
        with pytest.raises(ValueError, match="no adapters"):
            function(model)
    with pytest.raises(ValueError, match="body has an adapter already"):
        nn.add_lora(nn.add_lora(model, "body"))
