import numpy as np
import onnxruntime
import pytest
from PIL import Image

import typedtensor as tt
from tests.models import tiny

WIDER = {"layer_type": "basic", "embedding_size": 8}
COLOURS = {"blue": (40, 60, 200), "red": (210, 50, 40)}


def paint(path, colour, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).normal(0, 25, (70, 90, 3))
    Image.fromarray((noise + colour).clip(0, 255).astype(np.uint8)).save(path)
    return path


def check(run, folder, *options):
    for name, colour in COLOURS.items():
        for number in range(16):
            paint(folder / "photos" / name / f"{number}.jpg", colour, number)
    unseen = [paint(folder / f"{name}.png", colour, 99) for name, colour in COLOURS.items()]
    output = run("ship_resnet.py", folder / "photos", *unseen, "--output", folder / "m.onnx", "--size", 48, *options)
    assert "{'pixels': ('batch', 3, 'height', 'width')} to {'output': ('batch', 2)}" in output
    assert all(f"{name}.png: {name} (" in output for name in COLOURS), output
    (chances,) = onnxruntime.InferenceSession(folder / "m.onnx").run(None, {"pixels": np.ones((3, 3, 40, 64), "f4")})
    np.testing.assert_allclose(chances.sum(1), [1, 1, 1], rtol=1e-5)


def test_a_small_resnet_learns_two_classes_and_its_file_tells_them_apart(run, tmp_path):
    tt.manual_seed(0)
    model = tiny.publish(tmp_path / "resnet", tiny.resnet(**WIDER), {"model_type": "resnet", **tiny.RESNET, **WIDER})
    check(run, tmp_path, "--model", model, "--epochs", 20, "--lr", 0.01)


@pytest.mark.slow
def test_resnet18_from_the_hub(run, tmp_path):
    check(run, tmp_path, "--epochs", 10)
