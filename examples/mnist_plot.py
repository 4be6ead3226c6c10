"""Draws a run of mnist.py: its learning curve, and the test images that it gets most wrong."""

from pathlib import Path
from typing import Literal, TypeVar

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

import typedtensor as tt
from typedtensor import Shape, Tensor, nn

N = TypeVar("N", bound=int)
ROWS, COLUMNS = 3, 6


def draw(
    path: Path,
    history: list[tuple[int, float, float]],
    images: Tensor[Shape[N, Literal[28], Literal[28]]],
    labels: Tensor[Shape[N], tt.int64],
    logits: Tensor[Shape[N, Literal[10]]],
) -> None:
    """`history` holds each epoch's number, training loss and test accuracy."""
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    grid = figure.add_gridspec(1, 2, width_ratios=(2, 3))
    curves, mistakes = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])

    curves.suptitle("Learning curve")
    upper, lower = curves.subplots(2, 1, sharex=True)
    epochs = [epoch for epoch, _, _ in history]
    upper.plot(epochs, [loss for _, loss, _ in history], ".-")
    upper.set(ylabel="training loss", ylim=(0, None))
    lower.plot(epochs, [accuracy for _, _, accuracy in history], ".-", color="tab:green")
    lower.set(ylabel="test accuracy", xlabel="epoch")
    lower.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    lower.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))

    guesses, confidences = logits.argmax(1).tolist(), logits.softmax(1).max(1).tolist()
    truths, pixels = labels.tolist(), images.astype(tt.float32).numpy()
    by_loss = (-nn.cross_entropy(logits, labels, reduction="none")).argsort().tolist()
    wrong = [index for index in by_loss if guesses[index] != truths[index]]
    mistakes.suptitle(f"The worst of {len(wrong):,} mistakes on {len(truths):,} test images")
    for place, index in enumerate(wrong[: ROWS * COLUMNS], 1):
        axes = mistakes.add_subplot(ROWS, COLUMNS, place, xticks=[], yticks=[])
        axes.imshow(pixels[index], cmap="gray_r")
        axes.set_title(f"{truths[index]}, read as {guesses[index]}\n{confidences[index]:.1%} sure", fontsize=9)
    figure.savefig(path, format="png")
