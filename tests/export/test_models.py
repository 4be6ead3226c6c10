"""The published models and those of the examples: exported from one input, and run at other batches and lengths."""

import importlib

import pytest

import typedtensor as tt
from tests.examples.conftest import EXAMPLES, examples  # noqa: F401  # a fixture
from tests.export.harness import Exported
from tests.models import tiny
from typedtensor import models, nn, optim


def tokens(batch, time):
    return tt.randint(0, 30, (batch, time))


def padded(batch, time, side=1):
    """Each row has one more token of padding than the last, after its text or before it."""
    mask = tt.arange(time) < (time - tt.arange(batch).unsqueeze(1)).clip(1)
    return tokens(batch, time), mask if side > 0 else mask.flip(1)


TEXTS = {
    "bert": (tiny.bert, padded),
    "bert with segments": (tiny.bert, lambda *size: (*padded(*size), tt.randint(0, 2, size))),
    "minilm": (lambda: tiny.bert().embed, padded),
    "distilbert": (lambda: tiny.bert(models.BertClassifier, model_type="distilbert", type_vocab_size=0), padded),
    "gpt2": (tiny.gpt2, lambda *size: (tokens(*size),)),
    "gpt2 padded": (tiny.gpt2, lambda *size: padded(*size, side=-1)),
    "llama": (tiny.llama, lambda *size: (tokens(*size),)),
    "llama padded": (tiny.llama, lambda *size: padded(*size, side=-1)),
    "whisper": (tiny.whisper, lambda batch, time: (tt.randn((batch, 10, 60)), tokens(batch, time))),
}


@pytest.mark.parametrize("example", [(1, 1), (4, 4)])
@pytest.mark.parametrize("name", TEXTS)
def test_models_of_text(name, example, tmp_path):
    model, inputs = TEXTS[name]
    exported = Exported(model(), inputs(*example), tmp_path)
    assert exported.signature.inputs["tokens"] == ("batch", "time")
    for size in [(1, 1), (3, 7), (2, 12)]:
        exported.check(*inputs(*size))


def test_lora_and_the_limit_of_a_context(tmp_path):
    model = tiny.gpt2()
    nn.add_lora(model, ["qkv"])
    exported = Exported(tiny.scrambled(model), tokens(2, 3), tmp_path).check(tokens(1, 40))
    assert exported.signature.conditions == ["0 < time", "time <= 40"]


IMAGES = {
    "resnet": tiny.resnet,
    "basic resnet": lambda: tiny.resnet(layer_type="basic"),
    "vit": lambda: tiny.vit(models.ViTClassifier),
    "dinov2": lambda: tiny.vit(model_type="dinov2", layerscale_value=1.0, use_swiglu_ffn=True),
}


@pytest.mark.parametrize("name", IMAGES)
def test_models_of_images(name, tmp_path):
    exported = Exported(IMAGES[name](), tt.randn((1, 3, 16, 16)), tmp_path)
    assert exported.signature.inputs == {"images": ("batch", 3, "height", "width")}
    for batch, height, width in [(3, 16, 16), (2, 37, 24), (1, 9, 64)]:
        exported.check(tt.randn((batch, 3, height, width)))


def test_whispers_spectrogram(tmp_path):
    exported = Exported(tiny.whisper().log_mel, tt.randn((1, 5000)), tmp_path)
    exported.check(tt.randn((2, 9600))).check(tt.randn((1, 777)))


CLASSES = {
    "mnist.SoftmaxRegression": (lambda kind: tiny.scrambled(kind()), (28, 28)),
    "mnist.Mlp": (lambda kind: kind(), (28, 28)),
    "mnist.Cnn": (lambda kind: kind(), (28, 28)),
    "mnist_csv.Network": (lambda kind: kind(nn.Linear(784, 128), nn.Linear(128, 10), nn.Linear(10, 10)), (784,)),
    "dqn.QNetwork": (lambda kind: kind(), (56,)),
}


@pytest.mark.usefixtures("examples")
@pytest.mark.parametrize("name", CLASSES)
def test_the_examples_networks(name, tmp_path):
    (make, shape), (module, kind) = CLASSES[name], name.split(".")
    model = make(getattr(importlib.import_module(module), kind))
    Exported(model, tt.rand((1, *shape)), tmp_path).check(tt.rand((5, *shape)))


@pytest.mark.usefixtures("examples")
def test_the_examples_gpt_with_and_without_its_cache(tmp_path):
    model = importlib.import_module("gpt").Gpt(30, 16, 4, 2, 20)
    Exported(model, tokens(1, 4), tmp_path).check(tokens(3, 20))
    exported = Exported(model.read, (tokens(1, 4), model.empty_cache(1)), tmp_path)
    assert exported.signature.inputs["cache.1"] == ("batch", "before", 32)
    exported.check(tokens(2, 3), model.empty_cache(2)).check(tokens(2, 1), [tt.randn((2, 9, 32)) for _ in range(2)])


class Stop(Exception):
    pass


@pytest.mark.parametrize(
    ("script", "shapes"),
    [
        ("04_modules.py", {"model": (1,)}),
        ("08_implicit.py", {"model": (3, 4, 4)}),
        ("pinn.py", {"u": (1,)}),
        ("gradient_penalty.py", {"generator": (2,), "critic": (2,)}),
        ("per_sample.py", {"model": (784,)}),
    ],
)
def test_the_models_of_scripts(script, shapes, monkeypatch, tmp_path):
    """Each script runs up to its first optimizer, by when its models are built."""

    def stop(*arguments, **options):
        raise Stop

    monkeypatch.setattr(optim.Optimizer, "__init__", stop)
    made = {"__name__": "__main__"}
    with pytest.raises(Stop):
        exec(compile((EXAMPLES / script).read_text(), script, "exec"), made)
    for name, shape in shapes.items():
        model = tt.vmap(made[name]) if script == "per_sample.py" else made[name]  # which takes one image
        Exported(model, tt.randn((1, *shape)), tmp_path).check(tt.randn((5, *shape)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"])
def test_published_weights(name, tmp_path):
    model = models.from_pretrained(name)
    inputs = (lambda batch, n: (tt.randn((batch, 3, 8 * n, 9 * n)),)) if isinstance(model, models.ResNet) else padded
    Exported(model, inputs(1, 8), tmp_path).check(*inputs(3, 20))
