import gzip
import random
import struct
import tracemalloc

import numpy as np
import pytest

import typedtensor as tt
from tests.data.idx import ARRAYS, TEST_IMAGES, TEST_LABELS, TRAIN_IMAGES, TRAIN_LABELS, assert_holds, encode, write_set
from tests.data.whole_mnist import whole_mnist

IMAGES = encode(ARRAYS[TRAIN_IMAGES])


def test_the_sample_ships_in_the_package():
    sample = tt.data.mnist()
    assert (sample.train_images.shape, sample.test_images.shape) == ((10_000, 28, 28), (2_000, 28, 28))
    assert (sample.train_images.dtype, sample.train_labels.dtype) == (tt.float32, tt.int64)
    assert (sample.train_images.numpy().min(), sample.train_images.numpy().max()) == (0, 1)
    assert sample.train_labels.tolist()[:10] == [5, 0, 4, 1, 9, 2, 1, 3, 1, 4]
    assert sample.test_labels.tolist()[:10] == [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]


def test_the_sample_is_the_start_of_the_whole_set():
    whole, sample = tt.data.mnist(whole_mnist()), tt.data.mnist()
    assert repr(whole) == "Mnist(60,000 training and 10,000 test images)"
    for name, part in vars(sample).items():
        np.testing.assert_array_equal(getattr(whole, name).numpy()[: len(part)], part.numpy())


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize(
    "rename",
    [
        str,
        str.upper,
        "{}.gz".format,
        lambda name: name.replace("-idx", ".idx"),
        lambda name: name.replace("-idx", ".idx") + ".gz",
        lambda name: name.replace("-", "_"),
        "raw/{}".format,
        "MNIST/raw/{}.gz".format,
        "FashionMNIST/raw/{}".format,
        "KMNIST/raw/{}".format,
        "kmnist-{}.gz".format,
        lambda name: f"EMNIST/raw/emnist-digits-{name.replace('t10k', 'test')}",
        lambda name: f"gzip/emnist-letters-{name.replace('t10k', 'test')}.gz",
        "{0}/{0}".format,
        lambda name: f"{name}/{name.replace('-idx', '.idx')}",
    ],
    ids=lambda rename: rename(TEST_LABELS),
)
def test_every_layout_loads_alike(tmp_path, rename, pack):
    assert_holds(tt.data.mnist(str(write_set(tmp_path, rename, pack))))


def test_an_empty_folder_named_like_a_file_does_not_hide_the_file(tmp_path):
    write_set(tmp_path, "{}.gz".format, gzip.compress)
    (tmp_path / TRAIN_IMAGES).mkdir()
    assert_holds(tt.data.mnist(tmp_path))


def test_files_from_two_folders_are_never_mixed(tmp_path):
    write_set(tmp_path / "MNIST" / "raw")
    (tmp_path / TRAIN_LABELS).write_bytes(encode(np.array([1, 1, 1], np.uint8)))
    assert_holds(tt.data.mnist(tmp_path))


def test_one_of_several_sets_is_chosen_by_name(tmp_path):
    write_set(tmp_path, "emnist-digits-{}".format)
    for rename in ("emnist-letters-{}".format, "KMNIST/raw/{}".format):
        write_set(tmp_path, rename, lambda content: content[:-1] + b"\x01")
    with pytest.raises(tt.FormatError, match="name=: emnist-digits, emnist-letters, kmnist"):
        tt.data.mnist(tmp_path)
    assert_holds(tt.data.mnist(tmp_path, name="emnist-digits"))
    assert tt.data.mnist(tmp_path, name="KMNIST").test_labels.tolist() == [7, 1]
    with pytest.raises(FileNotFoundError, match=r"no set called 'digits'\. It has: emnist-digits"):
        tt.data.mnist(tmp_path, name="digits")
    assert_holds(tt.data.mnist(write_set(tmp_path)))


@pytest.mark.parametrize("file", [f"emnist-digits-{TRAIN_IMAGES}", "kmnist-train-imgs.npz", f"KMNIST/{TEST_LABELS}"])
def test_a_folder_of_another_set_is_not_told_to_download_mnist(tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).touch()
    with pytest.raises(FileNotFoundError, match=r"lacks.*[ek]mnist") as caught:
        tt.data.mnist(tmp_path)
    assert "download=" not in str(caught.value)


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"there is no folder .*nowhere.*download=True"):
        tt.data.mnist(tmp_path / "nowhere")
    (write_set(tmp_path) / TEST_IMAGES).unlink()
    with pytest.raises(FileNotFoundError, match=f"lacks {TEST_IMAGES}\\."):
        tt.data.mnist(tmp_path)
    with pytest.raises(NotADirectoryError, match="Pass the folder"):
        tt.data.mnist(tmp_path / TEST_LABELS)


BAD_FILES = {
    "empty": (b"", "expected a header of 16 bytes, found 0 bytes"),
    "cut header": (IMAGES[:9], "expected a header of 16 bytes, found 9 bytes"),
    "cut": (IMAGES[:1000], r"expected 2,368 bytes for shape \(3, 28, 28\), found 1,000"),
    "cut, then gzipped": (gzip.compress(IMAGES[:1000]), "expected 2,368 bytes .* found 1,000"),
    "gzipped, then cut": (gzip.compress(IMAGES)[:1000], r"expected 2,368 bytes .* found 9\d\d"),
    "no checksum": (gzip.compress(IMAGES)[:-8], "cut short"),
    "wrong checksum": (gzip.compress(IMAGES)[:-8] + bytes(8), "the gzip data is damaged"),
    "too long": (IMAGES + b"\n", "expected 2,368 bytes .* found 2,369"),
    "labels": (encode(ARRAYS[TRAIN_LABELS]), "expected 3 dims, found 1"),
    "other size": (encode(np.zeros((3, 32, 32), np.uint8)), r"expected items of shape \(28, 28\), found \(32, 32\)"),
    "floats": (b"\0\0\x0d" + IMAGES[3:], "not an IDX file of bytes"),
    "web page": (b"<!DOCTYPE html><title>403</title>", "not an IDX file .*DOCTYPE html"),
}


@pytest.mark.parametrize(("content", "message"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, message):
    (write_set(tmp_path) / TRAIN_IMAGES).write_bytes(content)
    with pytest.raises(tt.FormatError, match=f"{TRAIN_IMAGES}: .*{message}"):
        tt.data.mnist(tmp_path)


def test_images_and_labels_must_pair_up(tmp_path):
    (write_set(tmp_path) / TEST_LABELS).write_bytes(encode(ARRAYS[TRAIN_LABELS]))
    with pytest.raises(tt.FormatError, match=f"{TEST_LABELS}: expected 2 labels, .* {TEST_IMAGES}, found 3"):
        tt.data.mnist(tmp_path)
    for name in (TEST_IMAGES, TEST_LABELS):
        (tmp_path / name).write_bytes(encode(ARRAYS[name][:0]))
    with pytest.raises(tt.FormatError, match="expected at least 1 image, found 0"):
        tt.data.mnist(tmp_path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_header_cannot_make_the_reader_allocate(tmp_path, pack):
    (write_set(tmp_path) / TRAIN_IMAGES).write_bytes(pack(IMAGES[:4] + struct.pack(">I", 2**32 - 1) + IMAGES[8:]))
    tracemalloc.start()
    try:
        with pytest.raises(tt.FormatError, match=r"expected 3,367,254,359,296 bytes .* found 2,368"):
            tt.data.mnist(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("gzipped", [False, True], ids=["plain", "gzip"])
def test_a_mutated_file_is_read_right_or_refused(tmp_path, gzipped):
    write_set(tmp_path)
    draw, refused = random.Random(0), 0
    for _ in range(300):
        name = draw.choice(list(ARRAYS))
        original, array = encode(ARRAYS[name]), ARRAYS[name]
        content = bytearray(gzip.compress(original, mtime=0) if gzipped else original)
        at = draw.randrange(min(len(content), draw.choice([20, 10_000])))
        content[at : at + draw.choice([0, 1, 1, 1, 5, 10_000])] = draw.randbytes(draw.choice([0, 1, 1, 1, 5]))
        (tmp_path / name).write_bytes(content)
        try:
            result = tt.data.mnist(tmp_path)
        except tt.FormatError as error:
            assert name in str(error)
            refused += 1
        else:
            if not gzipped:  # with no checksum, a changed pixel is just another picture
                header = len(original) - array.size
                assert content[:header] == original[:header]
                array = np.frombuffer(content[header:], np.uint8).reshape(array.shape)
            assert_holds(result, ARRAYS | {name: array})
        (tmp_path / name).write_bytes(original)
    assert 100 < refused < 300
