"""Layers and losses, with PyTorch's argument order, initialisation, weight layout and parameter names."""

from typedtensor._ops.mutable import buffer, parameter
from typedtensor.nn._activations import (
    ELU,
    GELU,
    LeakyReLU,
    LogSoftmax,
    PReLU,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from typedtensor.nn._classification import accuracy, cross_entropy, nll_loss
from typedtensor.nn._containers import Sequential
from typedtensor.nn._dropout import Dropout
from typedtensor.nn._layout import Flatten, Identity, Unflatten
from typedtensor.nn._linear import Linear
from typedtensor.nn._losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from typedtensor.nn._module import Module

__all__ = [
    "ELU",
    "GELU",
    "Dropout",
    "Flatten",
    "Identity",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "Module",
    "PReLU",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "Unflatten",
    "accuracy",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "buffer",
    "cross_entropy",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "parameter",
    "smooth_l1_loss",
]
