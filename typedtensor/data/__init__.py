"""MNIST, tables of numbers, and batches of any tensors."""

from typedtensor.data._batches import Batch, Batches, batches
from typedtensor.data._mnist import Mnist, TestSize, TrainSize, mnist

__all__ = ["Batch", "Batches", "Mnist", "TestSize", "TrainSize", "batches", "mnist"]
