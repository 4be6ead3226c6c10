"""Images a second from a folder of JPEG files, beside PyTorch's DataLoader: python -m benchmarks.loading"""

import argparse
import math
import random
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

import typedtensor as tt

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH = 32


def write_photos(folder: Path, count: int) -> None:
    """Pictures of ImageNet's usual size, with detail at several scales so that they compress as photos do."""
    generator = np.random.default_rng(0)
    for number in range(count):
        size = (500, 375) if number % 4 else (375, 500)
        layers = [Image.fromarray(generator.integers(0, 256, (n, n, 3), np.uint8)).resize(size) for n in (4, 32, 300)]
        path = folder / f"class{number % 8}" / f"{number}.jpg"
        path.parent.mkdir(exist_ok=True)
        Image.blend(Image.blend(layers[0], layers[1], 0.4), layers[2], 0.25).save(path, quality=90)


class TorchFolder(torch.utils.data.Dataset[tuple[torch.Tensor, int]]):
    """The calls of Pillow and PyTorch that torchvision's usual transforms come to, without their checks."""

    def __init__(self, paths: Sequence[str], labels: Sequence[int], training: bool) -> None:
        self.paths, self.labels, self.training = paths, labels, training
        self.mean, self.std = torch.tensor(MEAN).view(3, 1, 1), torch.tensor(STD).view(3, 1, 1)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        with Image.open(self.paths[index]) as file:
            image = file.convert("RGB")
        if self.training:
            image = image.crop(random_box(*image.size)).resize((224, 224), Image.Resampling.BILINEAR)
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else image
        else:
            width, height = (side * 256 // min(image.size) for side in image.size)
            left, top = round((width - 224) / 2), round((height - 224) / 2)
            image = image.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + 224, top + 224))
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float()
        return pixels.div_(255).sub_(self.mean).div_(self.std), self.labels[index]


def random_box(width: int, height: int) -> tuple[int, int, int, int]:
    for _ in range(10):
        area, ratio = random.uniform(0.08, 1) * width * height, (4 / 3) ** random.uniform(-1, 1)
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if across <= width and down <= height:
            left, top = random.randint(0, width - across), random.randint(0, height - down)
            return left, top, left + across, top + down
    return 0, 0, width, height


def loaders(folder: Path, training: bool, workers: int) -> list[Iterable[Any]]:
    steps: dict[str, Any] = {"crop": "random_resized", "flip": True} if training else {"resize": 256}
    images = tt.data.ImageFolder(folder, tt.data.ImageTransform(224, mean=MEAN, std=STD, **steps))
    options: dict[str, Any] = {"shuffle": training, "num_workers": workers}
    theirs = torch.utils.data.DataLoader(TorchFolder(images.paths, images.labels, training), BATCH, **options)
    return [tt.data.Loader(images, BATCH, **options), theirs]


def check_agreement(folder: Path) -> None:
    (images, labels), (their_images, their_labels) = (next(iter(each)) for each in loaders(folder, False, 0))
    levels = np.abs(images.numpy() - their_images.numpy()).max() * 255 * max(STD)
    if labels.tolist() != their_labels.tolist() or levels > 2.5:  # each of a resize's two passes rounds
        sys.exit(f"the two loaders gave different batches, by up to {levels:.1f} levels of 255")


def rate(loader: Iterable[Any]) -> float:
    """Over a whole epoch, with the workers' start and end. Each batch is read, as a model would."""
    start, count = time.perf_counter(), 0
    for images, labels in loader:
        images.numpy().max()
        count += len(labels)
    return count / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="with a subfolder for each class; by default, made-up photos")
    parser.add_argument("--images", type=int, default=512, help="how many to make up")
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2])
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch)
        if not args.folder:
            write_photos(folder, args.images)
        check_agreement(folder)
        print("| images a second | workers | typedtensor | PyTorch | time ratio |\n|" + " --- |" * 5)
        for name, training in [("random crop and flip", True), ("resize and centre crop", False)]:
            for workers in args.workers:
                contenders = loaders(folder, training, workers)
                ours, theirs = np.max([[rate(each) for each in contenders] for _ in range(args.turns)], 0)
                print(f"| {name} | {workers} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
