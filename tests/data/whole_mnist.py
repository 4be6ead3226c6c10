"""Finds the whole of MNIST, for the tests that the packaged sample cannot serve."""

import os
from pathlib import Path

import pytest


def whole_mnist():
    beside = Path(__file__).parents[3] / "shared" / "data" / "mnist"
    folder = Path(os.environ.get("MNIST_FOLDER", beside))
    if not folder.is_dir():
        pytest.skip("needs the whole of MNIST: set MNIST_FOLDER to a folder with its four .gz files")
    return folder
