"""What goes into the file, what is refused, and that neither changes the model."""

import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import pytest

import typedtensor as tt
from tests.export.harness import Exported
from typedtensor import nn, optim
from typedtensor._onnx import writing


def convnet():
    layers = nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.5)
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(36, 2))
    model(tt.randn((5, 3, 8, 8)).trace())  # which moves the batch norm's averages
    return model


def test_layers_become_the_ops_that_runtimes_know(tmp_path):
    exported = Exported(convnet(), tt.randn((1, 3, 8, 8)), tmp_path).check(tt.randn((3, 3, 8, 8)))
    assert exported.ops == ["Conv", "BatchNormalization", "Relu", "MaxPool", "Reshape", "Gemm"]
    assert {"0.weight", "1.running_mean", "6.bias"} < {each.name for each in onnx.load(exported.path).graph.initializer}

    model = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 8), nn.GELU(), nn.Softmax(-1), nn.Upsample(scale_factor=2))
    exported = Exported(model, tt.randn((2, 3, 4)), tmp_path).check(tt.randn((1, 3, 4)))
    assert exported.ops == ["LayerNormalization", "MatMul", "Add", "Gelu", "Softmax", "Resize"]


def test_weights_come_from_any_device(device, tmp_path):
    Exported(convnet().to(device), tt.randn((1, 3, 8, 8), device=device), tmp_path).check(
        tt.randn((2, 3, 8, 8), device=device)
    )


def test_a_tied_weight_is_stored_once(tmp_path):
    table = nn.Embedding(1000, 16)
    exported = Exported(lambda ids: table(ids) @ table.weight.T, tt.tensor([[1, 2]]), tmp_path).check(
        tt.tensor([[7, 0]])
    )
    assert exported.path.stat().st_size < 1.1 * 4 * table.weight.size
    for wrong in (-1, 1000):
        with pytest.raises(Exception, match="out of data bounds"):
            exported.run(tt.tensor([[wrong, 0]]))


@pytest.mark.parametrize("dtype", [tt.float16, tt.bfloat16], ids=str)
def test_halves_are_stored_as_halves(dtype, tmp_path):
    model, x = nn.Linear(64, 64).astype(dtype), tt.randn((2, 5, 64), dtype=dtype)
    assert Exported(model, x, tmp_path).check(x, tolerance=2e-2).path.stat().st_size < 1.2 * 2 * 64 * 64


def test_quantized_weights_stay_bytes(tmp_path):
    model, x = tt.quantize(nn.Sequential(nn.Linear(256, 256), nn.ReLU())), tt.randn((3, 256))
    assert Exported(model, x, tmp_path).check(x, tolerance=3e-2).path.stat().st_size < 1.2 * 256 * 256


def test_a_model_in_training_is_exported_for_inference_and_left_as_it_was(tmp_path):
    model, x = convnet().train(), tt.randn((4, 3, 8, 8))
    before = model.state_dict()
    exported = Exported(model, x.trace(), tmp_path)
    assert model.trains_on(x)
    assert all(now.tolist() == before[name].tolist() for name, now in model.state_dict().items())
    with model.eval():
        exported.check(x)


def test_a_function_cannot_hide_a_model_in_training(tmp_path):
    layer = nn.Dropout(0.5).train()
    with pytest.raises(tt.ExportError, match=r"Dropout cannot be exported: it is pinned to training"):
        tt.export_onnx(lambda x: layer(x), tt.ones((3,)), tmp_path / "model.onnx")
    with layer.eval():
        Exported(lambda x: layer(x), tt.ones((3,)), tmp_path).check(tt.ones((5,)))


def test_random_draws_are_the_runtimes(tmp_path):
    onnxruntime.set_seed(1)  # with which its own draws are far from independent
    exported = Exported(lambda x: (tt.randn_like(x), tt.randn_like(x), x.dropout(0.25)), tt.ones((2,)), tmp_path)
    (a, b, kept), (again, _, _) = (exported.run(tt.ones((20_000,))) for _ in range(2))
    assert abs(a.mean()) < 0.05 and abs(a.std() - 1) < 0.02 and abs((kept == 0).mean() - 0.25) < 0.02
    assert abs(np.corrcoef([a, b, again])[0, 1:]).max() < 0.05


class Result(NamedTuple):
    same: tt.Tensor
    twice: list


@dataclass
class Batch:
    x: tt.Tensor
    factor: float


def test_inputs_and_outputs_are_named_after_the_code(tmp_path):
    def function(batch, *, extra=None):
        y = batch.x * batch.factor + extra["bias"]
        return {"result": Result(batch.x, [y, y]), "constant": tt.tensor([1, 2]), "nothing": None}

    inputs = {"batch": Batch(tt.ones((2, 3)), 2.0), "extra": {"bias": tt.ones((3,))}}
    exported = Exported(function, inputs, tmp_path)
    assert exported.signature.inputs == {"batch.x": ("batch", 3), "extra.bias": (3,)}
    assert list(exported.signature.outputs) == ["result.same", "result.twice.0", "result.twice.1", "constant"]
    assert [each.tolist() for each in exported.run(tt.ones((1, 3)), tt.ones((3,)))] == [
        [[1] * 3],
        *[[[3] * 3]] * 2,
        [1, 2],
    ]


class Remembering(nn.Module):
    table = None

    def __call__(self, x):
        if self.table is None:
            self.table = tt.randn((3,))
        self.last, self.count = x + self.table, x.shape[0]
        return self.last


def test_what_the_model_stores_has_values_afterwards(tmp_path):
    model, x = Remembering(), tt.ones((2, 3))
    exported = Exported(model, x, tmp_path)
    assert model.last.tolist() == (x + model.table).tolist()
    assert tt.ones((model.count,)).tolist() == [1, 1] and model.count + 1 == 3
    exported.check(tt.ones((4, 3)))


def reads(x):
    return x * x.sum().item()


def writes(x, total=nn.buffer(tt.zeros(()))):  # noqa: B008
    total.assign(total + x.sum())
    return x


def trains(x, layer=nn.Conv1d(1, 1, 2)):  # noqa: B008
    return layer(x.reshape(1, 1, 3).trace()).sum().backward()[layer.weight]


def pools(x):
    return x.trace().reshape(1, 1, 3).max_pool1d(2).sum().backward()[x]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (pools, "backward cannot be exported: it needs what a kernel has saved for its gradient"),
        (reads, "item cannot be exported: a tensor's values cannot be read inside an exported function"),
        (writes, "assign cannot be exported: it changes a parameter or a buffer"),
        (trains, "backward cannot be exported: ONNX has no op for the gradient of a convolution's filters"),
    ],
)
def test_a_refusal_names_the_op_and_its_line_and_keeps_the_old_file(function, message, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"old")
    with pytest.raises(tt.ExportError, match=message) as raised:
        tt.export_onnx(function, tt.ones((3,)), path, dims="...")
    assert f'test_files.py", line {function.__code__.co_firstlineno + 1}' in str(raised.value)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_an_optimizer_takes_no_step(tmp_path):
    model = nn.Linear(3, 1)
    optimizer, before = optim.Adam(model.parameters()), model.weight.tolist()
    with pytest.raises(tt.ExportError, match="backward_step cannot be exported"):
        tt.export_onnx(lambda x: optimizer.backward_step(model(x.trace()).sum()), tt.ones((2, 3)), tmp_path / "m.onnx")
    assert optimizer.steps == 0 and model.weight.tolist() == before


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (lambda path: (nn.Linear(3, 1), tt.ones((2, 4)), path), tt.ShapeError, r"\(2, 4\)"),
        (lambda path: (nn.Linear(3, 1), np.ones((2, 3)), path), TypeError, "hold no tensor"),
        (lambda path: (nn.Linear(3, 1), (tt.ones((3,)),) * 2, path), TypeError, "do not fit the function"),
        (lambda path: (nn.Linear(3, 1), path, tt.ones((3,))), TypeError, "the path comes third"),
        (lambda path: (lambda x: None, tt.ones((3,)), path), tt.ExportError, "must return tensors"),
        (lambda path: (nn.ReLU(), tt.ones((3,)), path.parent), IsADirectoryError, "is a folder"),
        (lambda path: (nn.ReLU(), tt.ones((3,)), path / "model.onnx"), FileNotFoundError, "model.onnx/model.onnx"),
    ],
)
def test_bad_arguments(arguments, error, message, tmp_path):
    with pytest.raises(error, match=message):
        tt.export_onnx(*arguments(tmp_path / "model.onnx"))
    assert not list(tmp_path.iterdir())


def test_without_the_onnx_package(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, writing.__name__)
    monkeypatch.delattr("typedtensor._onnx.writing")
    with pytest.raises(ImportError, match=r"typedtensor\[onnx\]"):
        tt.export_onnx(nn.ReLU(), tt.ones((3,)), tmp_path / "model.onnx")


def test_large_weights_go_into_a_second_file(monkeypatch, tmp_path):
    monkeypatch.setattr(writing, "MOST_INLINE_BYTES", 10_000)
    model = nn.Sequential(nn.Linear(64, 300), nn.ReLU(), nn.Linear(300, 5))
    exported = Exported(model, tt.randn((2, 3, 64)), tmp_path).check(tt.randn((4, 3, 64)))
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    assert exported.path.stat().st_size < 2000
