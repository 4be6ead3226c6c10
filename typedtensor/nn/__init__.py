"""Layers and losses, with PyTorch's argument order, initialisation, weight layout and parameter names."""

from typedtensor._ops.mutable import buffer, parameter
from typedtensor.nn._containers import Sequential
from typedtensor.nn._dropout import Dropout
from typedtensor.nn._linear import Linear
from typedtensor.nn._module import Module

__all__ = ["Dropout", "Linear", "Module", "Sequential", "buffer", "parameter"]
