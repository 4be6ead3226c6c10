"""Rules for the losses. The class axis is the last."""

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims, integer
from typedtensor._rules.arithmetic import stretches_to
from typedtensor._rules.dims import below, differ, shapes_differ, show


def _reduced(op: str, losses: Dims, reduction: str) -> Dims:
    if not isinstance(reduction, str) or reduction not in ("mean", "sum", "none"):
        raise ShapeError(f'{op}: reduction is "mean", "sum" or "none", not {reduction!r}')
    return losses if reduction == "none" else ()


def _check_same(op: str, prediction: Dims, target: Dims) -> None:
    if shapes_differ(prediction, target):
        off_by_a_one = prediction == (*target, 1) or target == (*prediction, 1)
        hint = " Remove the dim of 1 with .squeeze(-1)." if off_by_a_one else ""
        raise ShapeError(
            f"{op}: the prediction {show(prediction)} and the target {show(target)} must have the same shape.{hint}"
        )


def _check_classes(op: str, scores: Dims, weight: Dims | None = None) -> None:
    if not scores or scores[-1] == 0:
        raise ShapeError(f"{op}: the last axis holds the classes, and {show(scores)} has none")
    if weight is not None and shapes_differ(weight, scores[-1:]):
        raise ShapeError(f"{op}: the weight must be {show(scores[-1:])}, one for each class, not {show(weight)}")


def _check_labels(op: str, scores: Dims, target: Dims, other_choice: str = "") -> None:
    if not shapes_differ(scores[:-1], target):
        return
    hint = ""
    if target == (*scores[:-1], 1):
        hint = " Remove the dim of 1 with .squeeze(-1)."
    elif len(scores) > 2 and target == (scores[0], *scores[2:]):
        hint = " The classes go on the last axis: did you mean to permute?"
    raise ShapeError(
        f"{op}: the target of {show(scores)} must be class indices {show(scores[:-1])}{other_choice}, "
        f"not {show(target)}.{hint}"
    )


def elementwise_loss(op: str, prediction: Dims, target: Dims, reduction: str = "mean") -> Dims:
    _check_same(op, prediction, target)
    return _reduced(op, prediction, reduction)


def mse_loss(prediction: Dims, target: Dims, reduction: str = "mean") -> Dims:
    return elementwise_loss("mse_loss", prediction, target, reduction)


def l1_loss(prediction: Dims, target: Dims, reduction: str = "mean") -> Dims:
    return elementwise_loss("l1_loss", prediction, target, reduction)


def huber_loss(prediction: Dims, target: Dims, reduction: str = "mean") -> Dims:
    return elementwise_loss("huber_loss", prediction, target, reduction)


def smooth_l1_loss(prediction: Dims, target: Dims, reduction: str = "mean") -> Dims:
    return elementwise_loss("smooth_l1_loss", prediction, target, reduction)


def _check_weights(op: str, target: Dims, **weights: Dims | None) -> None:
    for name, weight in weights.items():
        if weight is not None and not stretches_to(weight, target):
            raise ShapeError(f"{op}: the {name} {show(weight)} does not broadcast to the target {show(target)}")


def binary_cross_entropy(
    probabilities: Dims, target: Dims, weight: Dims | None = None, reduction: str = "mean"
) -> Dims:
    shape = elementwise_loss("binary_cross_entropy", probabilities, target, reduction)
    _check_weights("binary_cross_entropy", target, weight=weight)
    return shape


def binary_cross_entropy_with_logits(
    logits: Dims, target: Dims, weight: Dims | None = None, reduction: str = "mean", pos_weight: Dims | None = None
) -> Dims:
    shape = elementwise_loss("binary_cross_entropy_with_logits", logits, target, reduction)
    _check_weights("binary_cross_entropy_with_logits", target, weight=weight, pos_weight=pos_weight)
    return shape


def kl_div(log_probabilities: Dims, target: Dims, reduction: str = "mean") -> Dims:
    _check_classes("kl_div", log_probabilities)
    return elementwise_loss("kl_div", log_probabilities, target, "mean" if str(reduction) == "batchmean" else reduction)


def nll_loss(log_probabilities: Dims, target: Dims, weight: Dims | None = None, reduction: str = "mean") -> Dims:
    _check_classes("nll_loss", log_probabilities, weight)
    _check_labels("nll_loss", log_probabilities, target)
    return _reduced("nll_loss", target, reduction)


def cross_entropy(logits: Dims, target: Dims, weight: Dims | None = None, reduction: str = "mean") -> Dims:
    """A target with the shape of the logits holds probabilities, and one without the last axis holds indices."""
    _check_classes("cross_entropy", logits, weight)
    if target != logits[:-1] and shapes_differ(logits, target):
        _check_labels("cross_entropy", logits, target, f" or probabilities {show(logits)}")
    return _reduced("cross_entropy", logits[:-1], reduction)


def ctc_loss(
    log_probabilities: Dims,
    targets: Dims,
    input_lengths: Dims,
    target_lengths: Dims,
    blank: int = 0,
    reduction: str = "mean",
) -> Dims:
    op, x = "ctc_loss", log_probabilities
    if len(x) != 3 or len(targets) != 2 or differ(x[0], targets[0]):
        hint = " The batch comes first: did you mean .transpose(0, 1)?" if x[1:2] == targets[:1] else ""
        raise ShapeError(f"{op}: needs (N, T, C) and padded targets (N, S), not {show(x)} and {show(targets)}.{hint}")
    if shapes_differ(input_lengths, x[:1]) or shapes_differ(target_lengths, x[:1]):
        raise ShapeError(
            f"{op}: the lengths must be {show(x[:1])}, not {show(input_lengths)} and {show(target_lengths)}"
        )
    if below(x[2] - 1, integer(op, "blank", blank, 0)):
        raise ShapeError(f"{op}: the blank {blank} is not among the {x[2]} classes of {show(x)}")
    return _reduced(op, x[:1], reduction)


def _one_for_each_embedding(op: str, *embeddings: Dims) -> Dims:
    if not embeddings[0] or any(shapes_differ(embeddings[0], other) for other in embeddings):
        shapes = " and ".join(map(show, embeddings))
        raise ShapeError(f"{op}: the embeddings must have one shape (..., features), not {shapes}")
    return embeddings[0][:-1]


def triplet_margin_loss(anchor: Dims, positive: Dims, negative: Dims, reduction: str = "mean") -> Dims:
    op = "triplet_margin_loss"
    return _reduced(op, _one_for_each_embedding(op, anchor, positive, negative), reduction)


def cosine_embedding_loss(first: Dims, second: Dims, target: Dims, reduction: str = "mean") -> Dims:
    op = "cosine_embedding_loss"
    if shapes_differ(pairs := _one_for_each_embedding(op, first, second), target):
        raise ShapeError(f"{op}: the target must be {show(pairs)}, with 1 or -1 for each pair, not {show(target)}")
    return _reduced(op, pairs, reduction)


def accuracy(logits: Dims, labels: Dims) -> Dims:
    _check_classes("accuracy", logits)
    _check_labels("accuracy", logits, labels)
    return ()
