"""Optimizers and learning-rate schedules."""

from typedtensor.optim._average import MovingAverage
from typedtensor.optim._groups import Group
from typedtensor.optim._lbfgs import LBFGS
from typedtensor.optim._loss_scale import DynamicScale
from typedtensor.optim._optimizer import Optimizer
from typedtensor.optim._optimizers import SGD, Adafactor, Adagrad, Adam, AdamW, Muon, RMSprop
from typedtensor.optim._rules import Rule
from typedtensor.optim._schedules import CosineDecay, OneCycle, ReduceOnPlateau, StepDecay, Warmup

__all__ = [
    "LBFGS",
    "SGD",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "CosineDecay",
    "DynamicScale",
    "Group",
    "MovingAverage",
    "Muon",
    "OneCycle",
    "Optimizer",
    "RMSprop",
    "ReduceOnPlateau",
    "Rule",
    "StepDecay",
    "Warmup",
]
