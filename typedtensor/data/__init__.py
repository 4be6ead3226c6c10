"""MNIST, tables of numbers, folders of images, and batches of any tensors or data sets."""

from typedtensor.data._audio import read_audio
from typedtensor.data._batches import Batch, Batches, batches
from typedtensor.data._collate import Padded, collate
from typedtensor.data._image_folder import ImageFolder
from typedtensor.data._images import ImageTransform
from typedtensor.data._loader import Loader
from typedtensor.data._mnist import Mnist, TestSize, TrainSize, mnist
from typedtensor.data._table import Rows, Table, read_csv

__all__ = [
    "Batch",
    "Batches",
    "ImageFolder",
    "ImageTransform",
    "Loader",
    "Mnist",
    "Padded",
    "Rows",
    "Table",
    "TestSize",
    "TrainSize",
    "batches",
    "collate",
    "mnist",
    "read_audio",
    "read_csv",
]
