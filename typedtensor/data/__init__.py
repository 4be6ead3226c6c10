"""MNIST, tables of numbers, and batches of any tensors."""

from typedtensor.data._batches import Batch, Batches, batches
from typedtensor.data._mnist import Mnist, TestSize, TrainSize, mnist
from typedtensor.data._table import Rows, Table, read_csv

__all__ = ["Batch", "Batches", "Mnist", "Rows", "Table", "TestSize", "TrainSize", "batches", "mnist", "read_csv"]
