"""Classify a photograph with ResNet-18's published weights. Needs: pip install safetensors huggingface_hub pillow"""

import argparse
import json
import sys
from pathlib import Path
from typing import Generic, Literal, TypeVar

import numpy as np
from PIL import Image, ImageOps
from pretrained import model_file

import typedtensor as tt
from typedtensor import DT, Add, Dev, Dim, Div, Shape, Tensor, nn

B = TypeVar("B", bound=int)
C = TypeVar("C", bound=int)
In = TypeVar("In", bound=int)
H = TypeVar("H", bound=int)
W = TypeVar("W", bound=int)
One = Literal[1]
Two = Literal[2]
Side = Literal[224]

# timm's models come without the names of ImageNet's classes, and this model's configuration lists them.
CLASS_NAMES_FROM = "microsoft/resnet-50"


# The attributes have the published weights' names, so the file loads as it is.
class Block(nn.Module[DT, Dev], Generic[C, DT, Dev]):
    def __init__(self, channels: Dim[C]) -> None:
        self.conv1 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels)

    def __call__(self, x: Tensor[Shape[B, C, H, W]]) -> Tensor[Shape[B, C, H, W]]:
        y = self.bn1(self.conv1(x)).relu()
        return (x + self.bn2(self.conv2(y))).relu()


class HalvingBlock(nn.Module[DT, Dev], Generic[In, C, DT, Dev]):
    def __init__(self, inputs: Dim[In], channels: Dim[C]) -> None:
        self.conv1 = nn.Conv2d(inputs, channels, 3, stride=2, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels)
        self.downsample = nn.Sequential(nn.Conv2d(inputs, channels, 1, stride=2, bias=False), nn.BatchNorm2d(channels))

    def __call__(
        self, x: Tensor[Shape[B, In, H, W]]
    ) -> Tensor[Shape[B, C, Div[Add[H, One], Two], Div[Add[W, One], Two]]]:
        y = self.bn1(self.conv1(x)).relu()
        return (self.downsample(x) + self.bn2(self.conv2(y))).relu()


class ResNet18(nn.Module[DT, Dev]):
    def __init__(self) -> None:
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64), Block(64))
        self.layer2 = nn.Sequential(HalvingBlock(64, 128), Block(128))
        self.layer3 = nn.Sequential(HalvingBlock(128, 256), Block(256))
        self.layer4 = nn.Sequential(HalvingBlock(256, 512), Block(512))
        self.fc = nn.Linear(512, 1000)

    def __call__(self, images: Tensor[Shape[B, Literal[3], H, W]]) -> Tensor[Shape[B, Literal[1000]]]:
        x = self.bn1(self.conv1(images)).relu().max_pool2d(3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))


def load_resnet(source: str) -> ResNet18[tt.float32, tt.Cpu]:
    model = ResNet18()
    tt.load(model_file(source, "model.safetensors"), model)
    return model


def read_image(path: Path) -> Tensor[Shape[Literal[3], Side, Side], tt.float32, tt.Cpu, tt.NoTape]:
    """The middle of the picture, scaled and normalised as the model's training images were."""
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image).convert("RGB")
    square = ImageOps.fit(upright, (224, 224), Image.Resampling.BICUBIC, bleed=0.025)
    pixels = tt.tensor(np.asarray(square), dtype=tt.float32).expect_shape(224, 224, 3) / 255
    return ((pixels - tt.tensor([0.485, 0.456, 0.406])) / tt.tensor([0.229, 0.224, 0.225])).permute(2, 0, 1)


def class_names(source: str) -> dict[str, str]:
    """The names by number, if a configuration has them. A folder is never completed from the hub."""
    try:
        config = model_file(source if Path(source).expanduser().is_dir() else CLASS_NAMES_FROM, "config.json")
    except FileNotFoundError:
        return {}
    return dict(json.loads(config.read_bytes()).get("id2label", {}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda:N or opencl:N")
    args = parser.parse_args()

    device = tt.device(args.device)
    image = read_image(args.image).to(device)
    model, names = load_resnet(args.model).to(device), class_names(args.model)
    probabilities, classes = model(image.unsqueeze(0))[0].softmax(0).topk(5)
    for probability, number in zip(probabilities.tolist(), classes.tolist(), strict=True):
        print(f"{probability:6.1%}  class {number:<3}  {names.get(str(number), '')}".rstrip())


if __name__ == "__main__":
    try:
        main()
    except (OSError, tt.FormatError, tt.DeviceError, tt.ShapeError) as error:
        sys.exit(f"error: {error}")
