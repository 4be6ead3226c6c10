import logging

import typedtensor as tt
from model import Detector, Predictions
from typedtensor import Float, Int, Tensor, nn, optim

logger = logging.getLogger(__name__)
CONFIG = {"classes": 5, "image": 64, "batch": 2, "steps": 2}


def box_iou(a: Float[Tensor, "n 4"], b: Float[Tensor, "m 4"]) -> Float[Tensor, "n m"]:
    area_a = (a[:, 2] - a[:, 0]) * (a[:, 3] - a[:, 1])
    area_b = (b[:, 2] - b[:, 0]) * (b[:, 3] - b[:, 1])
    top_left = tt.maximum(a[:, None, :2], b[None, :, :2])  # ! a[:, None, :2] -> a[:, :2]
    sides = (tt.minimum(a[:, None, 2:], b[None, :, 2:]) - top_left).clip(low=0)
    overlap = sides[..., 0] * sides[..., 1]
    return overlap / (area_a[:, None] + area_b - overlap)  # ! area_a[:, None] -> area_a


def focal_loss(logits: Float[Tensor, "*boxes classes"], labels: Int[Tensor, "*boxes"], gamma: float = 2.0) -> Float[Tensor, ""]:
    targets = labels.one_hot(logits.shape[-1])  # ! labels.one_hot(logits.shape[-1]) -> labels
    entropy = nn.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return ((1 - (-entropy).exp()) ** gamma * entropy).mean()


def criterion(out: Predictions, targets: dict[str, Tensor]) -> dict[str, Float[Tensor, ""]]:
    positive = targets["labels"] > 0
    return {
        "class": focal_loss(out.logits, targets["labels"]),
        "box": nn.smooth_l1_loss(out.boxes[positive], targets["boxes"][positive]),  # ! targets["boxes"][positive] -> targets["boxes"]
    }


def main() -> None:
    device = tt.cuda_if_available()
    model = Detector(CONFIG["classes"]).to(device)
    optimizer = optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    batch, size = CONFIG["batch"], CONFIG["image"]
    count = 3 * sum((size // stride) ** 2 for stride in (4, 8, 16))  # ! (4, 8, 16) -> (8, 16, 32)
    for step in range(CONFIG["steps"]):
        images = tt.rand((batch, 3, size, size)).to(device)  # ! 3, size, size -> size, size, 3
        targets = {"labels": tt.randint(0, CONFIG["classes"], (batch, count)), "boxes": tt.rand((batch, count, 4))}
        targets = {key: value.to(device) for key, value in targets.items()}  # ! value.to(device) -> value
        losses = criterion(model(images.trace()), targets)
        optimizer.backward_step(losses["class"] + losses["box"])
        logger.info("step %d: %s", step, {key: value.item() for key, value in losses.items()})
    logger.info("model: %s", model)
    found = model(images).boxes[0]
    print(box_iou(found, targets["boxes"][0, :7]).max().item())  # ! .max().item() -> .max(0).item()


if __name__ == "__main__":
    main()
