"""Connectionist temporal classification: the loss of a sequence of labels whose timing is not known."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from typedtensor._core.apply import apply
from typedtensor._core.primitives.trellis import NEVER, TRELLIS
from typedtensor._dtypes import int64
from typedtensor._kernels.traits import HostArray
from typedtensor._ops import _checks, choose
from typedtensor._ops._tables import checked_on_host, table
from typedtensor._ops.join import concat, stack
from typedtensor._ops.rearrange import pad_last
from typedtensor._rules import losses as rules
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import DT, Dev
from typedtensor.nn._losses import Reduction, reduced, widened


def _check(frames: int, classes: int, blank: int, zero_infinity: bool, rows: HostArray) -> None:
    """Each row is an example's number of frames, its number of labels, and those."""
    given, count, labels = rows[..., 0], rows[..., 1], rows[..., 2:]
    is_real = np.arange(labels.shape[-1]) < count[..., None]
    is_wrong = is_real & ((labels < 0) | (labels >= classes) | (labels == blank))
    needed = count + (is_real[..., 1:] & (labels[..., 1:] == labels[..., :-1])).sum(-1)
    for is_bad, problem in (
        ((given < 0) | (given > frames), f"has an input length of {{given}}, and the input has {frames} frames"),
        (
            (count < 0) | (count > labels.shape[-1]),
            f"has a target length of {{count}}, and room for {labels.shape[-1]}",
        ),
        (
            is_wrong.any(-1),
            f"has the labels {{labels}}, which must be from 0 to {classes - 1} and not the blank, {blank}",
        ),
        (
            (given < needed) & (not zero_infinity),
            "has {given} frames, and its {count} labels need {needed}, with a blank between equal ones. Leave it out, "
            "shrink the input less, or pass zero_infinity=True to give it a loss of 0",
        ),
    ):
        for at in map(tuple, np.argwhere(is_bad)[:1]):
            facts = {"given": given[at], "count": count[at], "needed": needed[at], "labels": labels[at][is_real[at]]}
            raise ValueError(f"ctc_loss: example {at[-1]} {problem.format(**facts)}")


def _log_likelihoods(x: AnyTensor, targets: AnyTensor, given: AnyTensor, count: AnyTensor, blank: int) -> AnyTensor:
    """The forward algorithm. Its states are the labels, with a blank before each and one after the last."""
    (batch, frames, _), width = x.shape, 2 * targets.shape[1] + 1
    places = table(np.arange(width), int64, x)
    labels = pad_last(pad_last(targets.unsqueeze(2), [(1, 0)], value=blank).flatten(1), [(0, 1)], value=blank)
    labels = labels.masked_fill(places > 2 * count, blank)
    is_new = labels != pad_last(labels, [(2, 0)], value=blank)[:, :width]
    reach = choose.where(is_new & (places > 1), 2, places.clip(high=1)).astype(x.dtype)
    scores = x.gather(labels.unsqueeze(1).broadcast_to((batch, frames, width)), 2)
    # After its own frames an example can only move to its last blank, which so collects both ways to end.
    is_over = table(np.arange(frames + 1)[:, None, None], int64, x) >= given
    waiting = choose.where(places == 2 * count, table(np.zeros(()), x.dtype, x), NEVER)
    scores = choose.where(is_over, waiting, pad_last(scores.transpose(0, 1), [(0, 1), (0, 0), (0, 0)]))
    states = apply("ctc_loss", TRELLIS, None, scores.flatten(1), reach.reshape(1, batch * width))
    return states[-1].reshape(batch, width).gather(2 * count, 1).squeeze(1)


def ctc_loss(
    log_probabilities: Tensor[Any, DT, Dev, Any],
    targets: Tensor[Any, Any, Dev, Any],
    input_lengths: Tensor[Any, Any, Dev, Any],
    target_lengths: Tensor[Any, Any, Dev, Any],
    *,
    blank: int = 0,
    reduction: Reduction = "mean",
    zero_infinity: bool = False,
) -> Tensor[Any, DT, Dev, Any]:
    """-log P(targets), summed over all the ways to spread them over the frames with repeats and blanks.

    It takes log-probabilities (N, T, C) with the batch first, padded labels (N, S), and two integer tensors (N,). What
    lies past a length is ignored. "mean" divides each loss by its target length first. An example with too few frames
    for its labels is a ValueError, unless `zero_infinity` gives it a loss of 0.

    >>> even = tt.zeros((1, 2, 2)).log_softmax(-1)  # of the four paths, all but two blanks spell the label
    >>> round((-nn.ctc_loss(even, tt.tensor([[1]]), tt.tensor([2]), tt.tensor([1]))).exp().item(), 4)
    0.75
    """
    name, x = "ctc_loss", log_probabilities
    _checks.operands(name, x)
    for each in (targets, input_lengths, target_lengths):
        _checks.index(name, x, each)
    rules.ctc_loss(x.shape, targets.shape, input_lengths.shape, target_lengths.shape, blank, reduction)
    check = partial(_check, x.shape[1], x.shape[2], int(blank), _checks.flag(name, "zero_infinity", zero_infinity))
    lengths = stack([input_lengths.astype(int64), target_lengths.astype(int64)], 1)
    rows = checked_on_host(name, concat([lengths, targets.astype(int64)], 1), check)
    losses = -_log_likelihoods(widened(x), rows[:, 2:], rows[:, :1], rows[:, 1:2], int(blank))
    losses = losses.masked_fill(losses > -NEVER / 2, 0 if zero_infinity else math.inf)
    if reduction == "mean":
        losses = losses / rows[:, 1].clip(1).astype(losses.dtype)
    return reduced(losses, reduction, x.dtype)
