"""Times compiled inference beside ONNX Runtime on the same models as exported, with random weights, in turns."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

import typedtensor as tt
from benchmarks.harness import best_seconds
from typedtensor import models, nn

# For each stage of MobileNetV2: the expansion, the channels, the number of blocks and the first one's stride.
STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]


def mobilenet_v2() -> nn.Module:
    def unit(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
        conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        return [conv, nn.BatchNorm2d(outputs), nn.ReLU6()]

    layers, width = unit(3, 32, 3, 2), 32
    for expansion, outputs, count, first_stride in STAGES:
        for stride in [first_stride, *[1] * (count - 1)]:
            wide = expansion * width
            widen = unit(width, wide, 1) if expansion > 1 else []
            block = nn.Sequential(*widen, *unit(wide, wide, 3, stride, wide), *unit(wide, outputs, 1)[:2])
            layers.append(nn.Residual(block) if stride == 1 and width == outputs else block)
            width = outputs
    return nn.Sequential(*layers, *unit(width, 1280, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000))


def images() -> tt.Tensor:
    return tt.randn((1, 3, 224, 224))


MODELS: dict[str, tuple[Callable[[], nn.Module], Callable[[], tt.Tensor]]] = {
    "ResNet-18": (lambda: models.ResNet(models.ResNetConfig()), images),
    "MobileNetV2": (mobilenet_v2, images),
    "BERT-base": (lambda: models.Bert(models.BertConfig()), lambda: tt.randint(0, 30000, (1, 128))),
}


def race(name: str, path: Path, turns: int) -> None:
    model, x = (make() for make in MODELS[name])
    for _ in range(0 if name.startswith("BERT") else 3):
        model(x.trace())  # gives the batch norms statistics that keep the activations in range
    # Both sides get kernels for these very sizes.
    (key,) = tt.export_onnx(model, x, path, dims="...").inputs
    compiled = tt.compile(model)
    for threads in (1, 2):
        tt.set_num_threads(threads)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        theirs = partial(onnxruntime.InferenceSession(path, options).run, None, {key: x.numpy()})
        wanted = theirs()[0]
        for _ in range(3):
            found = compiled(x).numpy()
        if not np.allclose(found, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max()):
            sys.exit(f"{name}: the results differ by up to {np.abs(found - wanted).max()}")
        ours, other = (seconds * 1000 for seconds in best_seconds((partial(compiled, x), theirs), turns))
        print(f"| {name} | {threads} | {ours:.1f} | {other:.1f} | {ours / other:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.deployed", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--turns", type=int, default=8)
    args = parser.parse_args()
    print("| ms | threads | tt.compile | ONNX Runtime | ratio |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.models:
            race(name, Path(folder, "model.onnx"), args.turns)


if __name__ == "__main__":
    main()
