import io
import os

import numpy as np
import pytest
from PIL import Image

import typedtensor as tt
from typedtensor.data import ImageFolder, ImageTransform, Loader

COLOURS = np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255]], [[255, 255, 0], [0, 0, 0], [102, 102, 102]]], np.uint8)
PICTURE = Image.fromarray(COLOURS.repeat(16, 0).repeat(16, 1))
GREYS = np.array([[0, 51, 102], [153, 204, 255]]).repeat(16, 0).repeat(16, 1)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (45, 71, 3), np.uint8))


def patches(source):
    """The colour in the middle of each of the picture's six squares, from 0 to 255."""
    return ImageTransform(32, width=48)(source).numpy()[:, 8::16, 8::16].transpose(1, 2, 0) * 255


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *[("RGB", suffix) for suffix in ("png", "jpg", "bmp", "webp", "tiff", "ppm")],
        *[("P", "png"), ("P", "gif"), ("RGBA", "png"), ("CMYK", "jpg"), ("CMYK", "tiff"), ("YCbCr", "jpg")],
    ],
)
def test_colours(tmp_path, mode, suffix):
    PICTURE.convert(mode).save(path := tmp_path / f"x.{suffix}", **({} if suffix == "tiff" else {"quality": 95}))
    np.testing.assert_allclose(patches(path), COLOURS, atol=4 if suffix in ("jpg", "webp") else 1e-4)


@pytest.mark.parametrize(
    ("stored", "suffix"),
    [
        (GREYS.astype(np.uint8), "png"),
        (np.dstack([GREYS, np.full_like(GREYS, 255)]).astype(np.uint8), "png"),
        *[((GREYS * 257).astype("<u2"), suffix) for suffix in ("png", "tiff", "pgm")],
        ((GREYS * 257).astype(">u2"), "tiff"),
        ((GREYS / 255).astype(np.float32), "tiff"),
    ],
)
def test_greys_of_8_and_16_bits(tmp_path, stored, suffix):
    (tmp_path / "grey").mkdir()
    Image.fromarray(stored).save(path := tmp_path / "grey" / f"x.{suffix}")
    np.testing.assert_allclose(patches(path), np.dstack([GREYS[::16, ::16]] * 3), atol=1e-3)
    np.testing.assert_allclose(ImageTransform(32, width=48, channels=1)(path)[0] * 255, GREYS, atol=1e-3)
    np.testing.assert_array_equal(ImageFolder(tmp_path, np.array)[0][0], np.dstack([GREYS] * 3))


def test_all_of_16_bits_are_kept_and_an_unknown_range_is_refused(tmp_path):
    Image.fromarray(np.array([[1000, 1001]], np.uint16)).save(tmp_path / "x.png")
    assert (ImageTransform(1, width=2)(tmp_path / "x.png")[0, 0] * 65535).round().tolist() == [1000, 1001]
    Image.fromarray(np.array([[-3, 200]], np.float32)).save(tmp_path / "x.tiff")
    with pytest.raises(tt.FormatError, match=r"x\.tiff.*from -3\.0 to 200"):
        patches(tmp_path / "x.tiff")


def test_what_is_clear_is_white(tmp_path):
    half, palette = PICTURE.convert("RGBA"), PICTURE.convert("P")
    half.putalpha(51)
    half.save(tmp_path / "half.png")
    palette.save(tmp_path / "palette.png", transparency=palette.getpixel((0, 0)))
    np.testing.assert_allclose(patches(tmp_path / "half.png"), 0.2 * COLOURS + 0.8 * 255, atol=1)
    assert patches(tmp_path / "palette.png")[0].round().tolist() == [[255] * 3, *COLOURS[0, 1:].tolist()]


# How a camera stores an upright picture, for each value of the tag.
STORED = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_90", 7: "TRANSVERSE"}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_exif_orientations(tmp_path, suffix):
    for orientation, turn in (STORED | {8: "ROTATE_270"}).items():
        (exif := Image.Exif())[0x0112] = orientation
        PICTURE.transpose(Image.Transpose[turn]).save(path := tmp_path / f"x.{suffix}", exif=exif)
        np.testing.assert_allclose(patches(path), COLOURS, atol=12)
        with Image.open(io.BytesIO(path.read_bytes())) as opened:
            np.testing.assert_allclose(patches(opened), COLOURS, atol=12)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_resizing_and_then_cropping_the_middle_and_normalising(interpolation):
    mean, std = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.25, 0.3])
    ours = ImageTransform(16, resize=20, mean=list(mean), std=tuple(std), interpolation=interpolation)(NOISE)
    whole = NOISE.resize((31, 20), Image.Resampling[interpolation.upper()])
    expected = (np.asarray(whole)[2:18, 8:24] / 255 - mean) / std
    assert np.abs(ours.numpy().transpose(1, 2, 0) - expected).mean() < 1e-3
    stretched = np.asarray(NOISE.resize((16, 16), Image.Resampling[interpolation.upper()])).transpose(2, 0, 1)
    np.testing.assert_allclose(
        ImageTransform(16, crop=None, interpolation=interpolation)(NOISE) * 255, stretched, atol=1e-3
    )


def test_random_crops_and_flips():
    ramp = Image.fromarray(np.arange(6, dtype=np.uint8).reshape(1, 6).repeat(4, 0))
    transform = ImageTransform(4, crop="random", flip=True, std=1 / 255)
    tt.manual_seed(0)
    rows = [tuple(transform(ramp)[0, 0].round().tolist()) for _ in range(60)]
    assert set(rows) == {tuple(range(left, left + 4))[::step] for left in range(3) for step in (1, -1)}
    tt.manual_seed(0)
    assert [tuple(transform(ramp)[0, 0].round().tolist()) for _ in range(60)] == rows


def test_random_resized_crops_have_the_area_and_the_proportions():
    places = Image.fromarray(np.dstack([*np.indices((200, 200)), np.zeros((200, 200))]).astype(np.uint8))
    transform = ImageTransform(100, crop="random_resized", scale=(0.25, 0.5), std=1 / 255)
    tt.manual_seed(0)
    sides = np.array([np.ptp(transform(places).numpy()[:2], (1, 2)) + 1 for _ in range(100)])
    areas, ratios = sides.prod(1) / 200**2, sides[:, 0] / sides[:, 1]
    assert 0.24 < areas.min() < 0.28 and 0.47 < areas.max() < 0.51
    assert 0.73 < ratios.min() < 0.8 and 1.25 < ratios.max() < 1.36


@pytest.mark.parametrize("crop", ["center", "random", "random_resized", None])
def test_any_size_of_picture(crop):
    for size in [(1, 1), (1, 300), (299, 2), (7, 9)]:
        for _ in range(10):
            result = ImageTransform(7, width=5, crop=crop)(Image.new("L", size, 255))
            np.testing.assert_allclose(result, np.ones((3, 7, 5)), atol=1e-6)


@pytest.fixture
def pets(tmp_path):
    for name in ("dog/b.JPG", "dog/a.png", "dog/puppies/c.jpeg", "cat/é 1.png", "dog/.ipynb_checkpoints/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        NOISE.save(tmp_path / name)
    for name in (".DS_Store", "cat/.DS_Store", "cat/._a.jpg", "cat/Thumbs.db", "LICENSE.txt", "__MACOSX/cat/a.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(b"stray")
    (tmp_path / "dog/puppies/up").symlink_to(tmp_path / "dog")
    return tmp_path


def test_a_folder_with_stray_files(pets):
    images = ImageFolder(pets, ImageTransform(8, crop="random_resized", flip=True))
    names = [os.path.relpath(path, pets) for path in images.paths]
    assert names == ["cat/é 1.png", "dog/a.png", "dog/b.JPG", "dog/puppies/c.jpeg"]
    assert (images.classes, images.labels) == (("cat", "dog"), (0, 1, 1, 1))
    alone, ahead = ([(x.tolist(), y.tolist()) for x, y in Loader(images, 3, seed=0, num_workers=n)] for n in (0, 2))
    assert alone == ahead
    assert ImageFolder(pets, ImageTransform(8), classes=["dog", "fish", "cat"]).labels == (0, 0, 0, 2)


def test_folders_that_are_not_what_they_should_be(pets):
    transform = ImageTransform(8)
    with pytest.raises(FileNotFoundError, match="absent"):
        ImageFolder(pets / "absent", transform)
    with pytest.raises(tt.FormatError, match="no folders of images"):
        ImageFolder(pets / "cat", transform)
    with pytest.raises(tt.FormatError, match="dog, which are not among the classes"):
        ImageFolder(pets, transform, classes=["cat"])
    (pets / "cat").rename(pets / "train")
    (pets / "dog").rename(pets / "val")
    with pytest.warns(UserWarning, match="Did you mean .*train"):
        ImageFolder(pets, transform)
    (pets / "fish").mkdir()
    with pytest.raises(tt.FormatError, match="no images in fish"):
        ImageFolder(pets, transform)


@pytest.mark.parametrize("name", ["dog/a.png", "dog/b.JPG"])
@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[: len(x) // 2], lambda x: b"<html>404</html>"])
def test_a_broken_image_is_named(pets, name, damage):
    (pets / name).write_bytes(damage((pets / name).read_bytes()))
    with pytest.raises(tt.FormatError, match=rf"sample \d.*{name}"):
        list(Loader(ImageFolder(pets, ImageTransform(8)), 2, num_workers=1))
