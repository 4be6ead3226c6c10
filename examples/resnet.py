"""Classify a photograph with a ResNet's published weights. Needs: pip install ".[examples]" in a clone."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

import typedtensor as tt
from typedtensor import Float, Tensor, models

# timm's models come without the names of ImageNet's classes, and this model's configuration lists them.
CLASS_NAMES_FROM = "microsoft/resnet-50"


def load_resnet(source: str) -> tuple[models.ResNet, dict[str, str]]:
    """The model, and the names of its classes by number. A folder is never completed from the hub."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        config = json.loads((folder / "config.json").read_bytes()) if (folder / "config.json").exists() else {}
        if not {"architecture", "depths"} & config.keys():  # weights that nothing describes are ResNet-18's
            model = models.ResNet(models.ResNetConfig())
            tt.load(folder, model)
            return model, config.get("id2label", {})
    model = models.ResNet.from_pretrained(source, dtype=tt.float32)
    if model.config.labels or model.config.num_labels != 1000 or folder.is_dir():
        return model, {str(number): name for number, name in enumerate(model.config.labels)}
    return model, json.loads(Path(hf_hub_download(CLASS_NAMES_FROM, "config.json")).read_bytes())["id2label"]


def read_image(path: Path, config: models.ResNetConfig) -> Float[Tensor, "3 224 224"]:
    """The middle of the picture, scaled and normalised as the model's training images were."""
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image).convert("RGB")
    square = ImageOps.fit(upright, (224, 224), Image.Resampling.BICUBIC, bleed=0.025)
    pixels = tt.tensor(np.asarray(square), dtype=tt.float32).expect_shape(224, 224, 3) / 255
    return ((pixels - tt.tensor(config.image_mean)) / tt.tensor(config.image_std)).permute(2, 0, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda:N or opencl:N")
    args = parser.parse_args()

    device = tt.device(args.device)
    model, names = load_resnet(args.model)
    image = read_image(args.image, model.config).to(device)
    logits = model.to(device)(image.unsqueeze(0))[0]
    probabilities, classes = logits.softmax(0).topk(min(5, len(logits)))
    for probability, number in zip(probabilities.tolist(), classes.tolist(), strict=True):
        print(f"{probability:6.1%}  class {number:<3}  {names.get(str(number), '')}".rstrip())


if __name__ == "__main__":
    try:
        main()
    except (OSError, tt.FormatError, tt.DeviceError, tt.ShapeError) as error:
        sys.exit(f"error: {error}")
