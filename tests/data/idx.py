"""Writes small sets in MNIST's layout."""

import struct

import numpy as np

TRAIN_IMAGES, TRAIN_LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
TEST_IMAGES, TEST_LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"

_pixels = np.random.default_rng(0).integers(0, 256, (5, 28, 28), np.uint8)
ARRAYS = {
    TRAIN_IMAGES: _pixels[:3],
    TRAIN_LABELS: np.array([5, 0, 9], np.uint8),
    TEST_IMAGES: _pixels[3:],
    TEST_LABELS: np.array([7, 2], np.uint8),
}


def encode(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_set(folder, rename=str, pack=bytes):
    for name, array in ARRAYS.items():
        path = folder / rename(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pack(encode(array)))
    return folder


def assert_holds(mnist, arrays=ARRAYS):
    np.testing.assert_array_equal(mnist.train_images.numpy(), arrays[TRAIN_IMAGES].astype(np.float32) / 255)
    np.testing.assert_array_equal(mnist.test_images.numpy(), arrays[TEST_IMAGES].astype(np.float32) / 255)
    assert mnist.train_labels.tolist() == arrays[TRAIN_LABELS].tolist()
    assert mnist.test_labels.tolist() == arrays[TEST_LABELS].tolist()
