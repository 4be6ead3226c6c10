"""Optimizers and learning-rate schedules."""

from typedtensor.optim._groups import Group
from typedtensor.optim._loss_scale import DynamicScale
from typedtensor.optim._optimizer import Optimizer
from typedtensor.optim._optimizers import SGD, Adam, AdamW, RMSprop
from typedtensor.optim._rules import Rule
from typedtensor.optim._schedules import CosineDecay, StepDecay, Warmup

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "CosineDecay",
    "DynamicScale",
    "Group",
    "Optimizer",
    "RMSprop",
    "Rule",
    "StepDecay",
    "Warmup",
]
