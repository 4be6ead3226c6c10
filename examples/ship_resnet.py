"""Fine-tune ResNet-18 with a new head on a folder of images, export it, and classify with ONNX Runtime."""

# ONNX Runtime ships no types.
# mypy: disable-error-code=import-untyped
import argparse
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from tqdm import tqdm

import typedtensor as tt
from typedtensor import Float, Tensor, models, nn, optim


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with a subfolder of images for each class")
    parser.add_argument("images", type=Path, nargs="*", help="to classify; by default a few of the folder's")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a name on the hub, or a folder")
    parser.add_argument("--output", type=Path, default="resnet.onnx")
    parser.add_argument("--size", type=int, default=224, help="the side that images are cropped to")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--lr", type=float, default=1e-3)
    args = parser.parse_args()

    tt.manual_seed(0)
    photos = tt.data.ImageFolder(
        args.folder, tt.data.ImageTransform(args.size, crop="random_resized", scale=(0.5, 1.0), flip=True)
    )
    model = models.ResNet.from_pretrained(args.model, dtype=tt.float32, num_labels=len(photos.classes))
    mean, std = (tt.tensor(each).reshape(3, 1, 1) for each in (model.config.image_mean, model.config.image_std))

    # The file takes pixels from 0 to 1, so that whoever runs it need not know how this model likes them.
    def logits(pixels: Float[Tensor, "batch 3 height width"]) -> Float[Tensor, "batch classes"]:
        return model((pixels - mean) / std)

    def probabilities(pixels: Float[Tensor, "batch 3 height width"]) -> Float[Tensor, "batch classes"]:
        return logits(pixels).softmax(1)

    batches = tt.data.Loader(photos, 16, shuffle=True)
    optimizer = optim.AdamW(model.parameters(), lr=args.lr, schedule=optim.CosineDecay(args.epochs * len(batches)))
    for epoch in range(args.epochs):
        for pixels, labels in (bar := tqdm(batches, f"epoch {epoch + 1}")):
            optimizer.backward_step(loss := nn.cross_entropy(logits(pixels.trace()), labels))
            bar.set_postfix(loss=loss.item(), refresh=False)

    signature = tt.export_onnx(probabilities, tt.zeros((1, 3, args.size, args.size)), args.output)
    print(f"wrote {args.output}, from {signature.inputs} to {signature.outputs}")

    session, crop = onnxruntime.InferenceSession(args.output), tt.data.ImageTransform(args.size)
    for path in args.images or photos.paths[:: max(len(photos) // 8, 1)]:
        chances = np.asarray(session.run(None, {"pixels": crop(path).unsqueeze(0).numpy()})).ravel()
        print(f"{path}: {photos.classes[chances.argmax()]} ({chances.max():.0%})")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
