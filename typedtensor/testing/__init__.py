"""Tools for testing your own ops and layers."""

from typedtensor.testing._gradients import check_gradients

__all__ = ["check_gradients"]
