import gzip

import numpy as np
import pytest
from PIL import Image

from kanopy.vision import read_images
from kanopy.vision.pictures import read_pictures

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 6, 5), dtype=np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 3 * 4


def write_idx(path, array):
    content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def write_picture(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)


def assert_whole(data):
    assert data.classes == ["0", "4", "8"]
    assert np.array_equal(np.concatenate([data.train.pixels, data.test.pixels])[:, 0], PIXELS)
    assert np.array_equal(np.concatenate([data.train.labels, data.test.labels]) * 4, LABELS)


@pytest.mark.parametrize("pattern", ["{}-{}-idx{}-ubyte", "{}-{}-idx{}-ubyte.gz", "{}-{}.idx{}-ubyte"])
def test_idx_files(pattern, tmp_path):
    for part, rows in ("train", slice(24)), ("t10k", slice(24, None)):
        write_idx(tmp_path / pattern.format(part, "images", 3), PIXELS[rows])
        write_idx(tmp_path / pattern.format(part, "labels", 1), LABELS[rows])
    assert_whole(read_images(tmp_path))
    damaged = tmp_path / pattern.format("t10k", "images", 3)
    damaged.write_bytes(damaged.read_bytes()[:-12])
    with pytest.raises(ValueError, match=r"t10k-images.* cut short"):
        read_images(tmp_path)


@pytest.mark.parametrize("pixels", [PIXELS, PIXELS[..., None], PIXELS[:, None], PIXELS.astype(">f8")], ids=range(4))
def test_an_npz_in_any_layout(pixels, tmp_path):
    labels = LABELS[:, None].astype(float)
    np.savez(tmp_path / "d.npz", X_train=pixels[:24], y_train=labels[:24], X_test=pixels[24:], y_test=labels[24:])
    assert_whole(read_images(tmp_path / "d.npz"))


def test_without_a_test_set_a_fifth_of_each_class_is_drawn(tmp_path):
    np.savez(tmp_path / "d.npz", images=PIXELS, labels=np.array(["ant", "bee", "cow"] * 10))
    data = read_images(tmp_path / "d.npz")
    assert data.classes == ["ant", "bee", "cow"] and np.bincount(data.test.labels).tolist() == [2, 2, 2]
    assert len(np.unique(np.concatenate([data.train.pixels, data.test.pixels]), axis=0)) == 30


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": PIXELS / 255, "y": LABELS, "x_test": PIXELS, "y_test": LABELS}, "different units"),
        ({"a": PIXELS}, "holds a, but needs"),
        ({"x": PIXELS.reshape(30, -1), "y": LABELS}, r"shape \(30, 30\)"),
        ({"x": PIXELS, "y": np.eye(30)}, "one label for each"),
        ({"x": PIXELS, "y": LABELS + 0.5}, "whole numbers or names"),
        ({"x": PIXELS, "y": LABELS * 0}, "2 to 1000 classes"),
        ({"x": PIXELS, "y": np.arange(30) == 0}, "needs 3 images"),
        ({"x": PIXELS, "y": LABELS.astype(object)}, "cannot be read"),
        ({"x": np.where(np.arange(30)[:, None, None] == 7, np.nan, PIXELS), "y": LABELS}, "image 7"),
        ({"x_train": PIXELS, "y_train": LABELS, "x_test": PIXELS}, "lacks 'y_test'"),
        ({"x_train": PIXELS, "y_train": LABELS, "x_test": PIXELS, "y_test": LABELS + 1}, "'1' .* test images only"),
    ],
)
def test_a_bad_npz_is_named(arrays, message, tmp_path):
    np.savez(tmp_path / "d.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read_images(tmp_path / "d.npz")


def test_class_folders_with_mixed_pictures_and_strays(tmp_path):
    for index in range(5):
        write_picture(tmp_path / "grey" / f"{index}.PNG", Image.new("L", (200, 100 + index % 2), 90))
        write_picture(tmp_path / "train" / "more" / f"{index}.jpeg", Image.new("RGB", (200 + index % 2, 100), "red"))
    for stray in "notes.txt", "grey/Thumbs.db", "grey/._0.png", ".cache/a.png":
        (tmp_path / stray).parent.mkdir(exist_ok=True)
        (tmp_path / stray).write_text("no picture")
    data = read_images(tmp_path)
    assert data.classes == ["grey", "train"] and data.train.pixels.shape == (8, 3, 32, 64)
    np.testing.assert_allclose(data.test.pixels.mean((2, 3)), [[90, 90, 90], [255, 0, 0]], atol=2)
    assert read_images(tmp_path, size=10).test.pixels.shape == (2, 3, 5, 10)
    damaged = tmp_path / "grey" / "3.PNG"
    for length in 60, 5:
        damaged.write_bytes(damaged.read_bytes()[:length])
        with pytest.raises(ValueError, match=r"3\.PNG"):
            read_images(tmp_path)


def test_folders_that_are_split_already(tmp_path):
    for index, (pixels, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
        write_picture(
            tmp_path / ("train" if index < 24 else "test") / str(label) / f"{index}.png", Image.fromarray(pixels)
        )
    data = read_images(tmp_path)
    assert sorted(map(bytes, data.test.pixels)) == sorted(map(bytes, PIXELS[24:])) and len(data.train.labels) == 24


def test_every_encoding_of_a_picture_reads_the_same(tmp_path):
    grey, exif = Image.fromarray(PIXELS[0]), Image.Exif()
    ink = Image.merge("LA", [Image.new("L", grey.size), Image.fromarray(255 - PIXELS[0])])
    forms = [grey, grey.convert("RGB"), grey.convert("P"), Image.fromarray(PIXELS[0].astype(np.uint16) * 257), ink]
    for index, picture in enumerate(forms):
        picture.save(tmp_path / f"{index}.png")
    exif[0x0112] = 6
    grey.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif, quality=100)
    grey.convert("CMYK").save(tmp_path / "print.jpg", quality=100)
    for pixels in read_pictures(sorted(tmp_path.iterdir()), (1, 6, 5)):
        np.testing.assert_allclose(pixels[0].astype(int), PIXELS[0], atol=2)


@pytest.mark.parametrize(("train", "test"), [("train", "test"), ("seg_train", "seg_test"), ("Training", "val")])
def test_split_folders_are_never_taken_for_classes(train, test, tmp_path):
    root = tmp_path / "archive"
    for index in range(6):
        for folder in f"{train}/a", f"{train}/b", f"{test}/a", "m-figures":
            write_picture(root / folder / f"{index}.png", Image.fromarray(PIXELS[index]))
    (root / "models").mkdir()
    (root / train / "c").mkdir()
    data = read_images(tmp_path)
    assert (data.classes, len(data.train.labels), data.test.labels.tolist()) == (["a", "b"], 12, [0] * 6)
    assert "models was not read" in str(data.notes) and "c has no PNG or JPEG" in str(data.notes)


def test_a_dim_16_bit_picture_keeps_its_detail(tmp_path):
    Image.fromarray(PIXELS[0].astype(np.uint16)).save(tmp_path / "dim.png")
    np.testing.assert_allclose(read_pictures([tmp_path / "dim.png"], (1, 6, 5))[0, 0] * 257, PIXELS[0], atol=1e-3)
