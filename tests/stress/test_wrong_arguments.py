"""Every argument of every public function, class and method gets each kind of wrong value.

Tensor's methods and the functions that make tensors have the same test in tests/ops/test_bad_input.py.
"""

import inspect
import linecache
import traceback
from pathlib import Path

import numpy as np
import pytest

import typedtensor as tt
from typedtensor import nn, optim

HUGE = 2**70
WRONG = [None, "text", b"text", 2.5, -7, 0, HUGE, float("nan"), [None], (1, "a"), (), object(), np.ones(2), {}, True]
WRONG += [tt.float32, tt.ones((3,)), tt.ones((), dtype=tt.bool_), {"weight": 1}]

SIZES = """input_size hidden_size output_size kernel_size num_features in_channels out_channels num_embeddings
embedding_dim num_groups num_channels filters normalized_shape in_features out_features embed_dim num_heads d_model
upscale_factor downscale_factor padding nhead steps step_size size seed"""
FLOATS = "anchor positive negative first second targets input_lengths target_lengths "
FLOATS += "logits target log_probabilities probabilities prediction q k v x memory query key value"


def good_arguments(name):
    model, x = nn.Linear(2, 2), tt.full((2, 2, 2), 0.5)
    loss, labels = model(x.trace()).sum(), tt.zeros((2, 2), dtype=tt.int64)
    good = dict.fromkeys(SIZES.split(), 2) | dict.fromkeys(FLOATS.split(), x)
    good |= {"model": model, "layer": model, "parameters": model.parameters(), "tensor": model.weight, "loss": loss}
    good |= {"state": model.state_dict(), "grads": loss.backward(retain=True), "labels": labels, "limit": 1.0}
    good |= {"device": tt.Cpu(), "dtype": tt.float64, "name": "cpu", "axis": 0, "sizes": (1, 2), "path": "saved"}
    good |= {"function": lambda *inputs: x, "nonlinearity": "relu", "count": tt.get_num_threads()}
    good |= {"hook": print, "module": model, "data": [[1], [2]], "samples": [[1], [2]], "batch_size": 2}
    special = {
        "nn.nll_loss": {"target": labels},
        "nn.init.constant_": {"value": 1},
        "data.read_csv": {"path": "table.csv"},
        "data.Loader": {"pad": 0},
        "nn.ctc_loss": {"targets": labels[:, :1] + 1, "input_lengths": labels[0] + 2, "target_lengths": labels[0] + 1},
        "nn.cosine_embedding_loss": {"target": labels + 1},
        "nn.Upsample": {"scale_factor": 2},
        "nn.TransformerEncoderLayer": {"dim_feedforward": 2},
        "nn.TransformerDecoderLayer": {"dim_feedforward": 2},
    }
    return good, special.get(name, {})


def public_calls():
    """Each name, with a function from the good arguments to what is called."""
    calls = {}
    for prefix, module in {"nn": nn, "nn.init": nn.init, "optim": optim}.items():
        calls |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    calls |= {
        f"data.{name}": getattr(tt.data, name) for name in ("mnist", "read_csv", "Loader", "collate", "ImageTransform")
    }
    names = "save load read_tensors stored_dtype compile device Cpu Cuda manual_seed set_num_threads"
    calls |= {name: getattr(tt, name) for name in names.split()}
    calls["data.batches"] = lambda x, size, shuffle=False, drop_last=False: list(
        tt.data.batches(x, size=size, shuffle=shuffle, drop_last=drop_last)
    )
    calls["testing.check_gradients"] = lambda function, x, eps=None, tol=None: tt.testing.check_gradients(
        function, x, eps=eps, tol=tol
    )
    calls["nn.Sequential"] = lambda layer: nn.Sequential(layer)
    del calls["optim.Optimizer"], calls["nn.init"], calls["nn.Module"], calls["nn.LoadReport"]
    found = {name: lambda good, call=call: call for name, call in calls.items()}

    owners = {
        nn.Module: lambda good: good["model"],
        optim.Optimizer: lambda good: optim.SGD(good["parameters"], lr=0.0),
        tt.Gradients: lambda good: good["grads"],
    }
    for kind, make in owners.items():
        for name, member in vars(kind).items():
            if inspect.isfunction(member) and name[0] != "_":
                found[f"{kind.__name__}.{name}"] = lambda good, make=make, name=name: getattr(make(good), name)
    return found


CALLS = public_calls()
LAYERS = [name for name in nn.__all__ if "__call__" in dir(getattr(nn, name)) and inspect.isclass(getattr(nn, name))]


def is_ours(error):
    """Whether the package raised it on purpose. Any other error comes from deep inside, and tells the user nothing."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    line = linecache.getline(frame.filename, frame.lineno).strip()
    return Path(tt.__file__).parent in Path(frame.filename).parents and line.startswith("raise")


def required(function, good):
    parameters = inspect.signature(function).parameters.values()
    return {p.name: good[p.name] for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL}


def names_of(function):
    names = [p.name for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_POSITIONAL]
    if "options" in names:
        names.remove("options")
        names += [p.name for p in inspect.signature(optim.Optimizer).parameters.values() if p.kind is p.KEYWORD_ONLY]
    return names


def unclear_errors(function, arguments, names):
    unclear = []
    for name in names:
        for wrong in WRONG:
            if name == "num_layers" and wrong is HUGE:  # a right request, which would go on building layers
                continue
            try:
                function(**arguments | {name: wrong})
            except FileNotFoundError:
                pass
            except Exception as error:
                if not is_ours(error):
                    unclear.append(f"{name}={wrong!r}: {error!r}")
    return unclear


@pytest.fixture
def _in_a_folder_with_files(tmp_path, monkeypatch):
    def no_download(*arguments):
        raise FileNotFoundError

    monkeypatch.setattr("typedtensor.data._download.complete", no_download)
    monkeypatch.chdir(tmp_path)
    Path("table.csv").write_text("label,a\n0,1\n1,2\n")
    tt.save("saved", nn.Linear(2, 2))


@pytest.mark.usefixtures("_in_a_folder_with_files")
@pytest.mark.parametrize("name", CALLS)
def test_a_wrong_argument_gives_a_result_or_one_of_our_errors(name):
    good, special = good_arguments(name)
    function = CALLS[name](good)
    assert not unclear_errors(function, required(function, good) | special, names_of(function))


@pytest.mark.parametrize("name", sorted(set(LAYERS) - {"Sequential", "Module"}))
def test_a_layer_that_is_called_wrongly_gives_a_result_or_one_of_our_errors(name):
    (good, special), kind = good_arguments(f"nn.{name}"), getattr(nn, name)
    layer = kind(**required(kind, good) | special)
    arguments = required(layer.__call__, dict.fromkeys(names_of(layer.__call__), good["x"]))
    assert not unclear_errors(layer, arguments, names_of(layer.__call__))
