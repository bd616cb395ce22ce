"""Labelled images, from any of the forms in which users keep them."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kanopy.checks import whole_number
from kanopy.splits import held_out
from kanopy.vision import folders, idx, pictures

MAX_CLASSES = 1000
_TEST_SHARE = 0.2  # where the files bring no test set
# The names of the training and the test arrays in an .npz: Keras's, MedMNIST's, and two plain ones.
_NPZ_NAMES = (
    (("x_train", "y_train"), ("x_test", "y_test")),
    (("train_images", "train_labels"), ("test_images", "test_labels")),
    (("x", "y"), ("x_test", "y_test")),
    (("images", "labels"),),
)

Pair = tuple[NDArray[Any], NDArray[Any]]


class Images(NamedTuple):
    pixels: NDArray[Any]  # (images, channels, height, width)
    labels: NDArray[np.int64]  # indices into the classes

    def split(self, share: float, seed: int) -> tuple["Images", "Images"]:
        """The rest, and a random share of each class. A class of two or more has an image on both sides."""
        is_taken = held_out(len(self.labels), share, seed, self.labels, least=1)
        rest, taken = (Images(self.pixels[rows], self.labels[rows]) for rows in (~is_taken, is_taken))
        return rest, taken


@dataclass(frozen=True)
class ImageData:
    train: Images
    test: Images
    classes: list[str]
    pixel_range: tuple[float, float]  # the values of black and white
    notes: list[str]  # on what was left out, and where the test images come from


def read_images(path: Path | None = None, size: int | None = None, seed: int = 0) -> ImageData:
    """Read a folder of IDX files, an .npz, or a folder of pictures for each class; by default, scikit-learn's digits.

    Where there is no test set, `seed` draws a fifth of each class. `size` is the longer side to give pictures.
    """
    idx_folder = idx.find_folder(path) if path is not None and path.is_dir() else None
    has_pictures = path is not None and path.is_dir() and idx_folder is None
    if size is not None and not has_pictures:
        raise ValueError("a size can be given only for a folder of pictures")
    notes: list[str] = []
    if path is None:
        from sklearn.datasets import load_digits

        digits = load_digits()
        parts = [(digits.images, digits.target)]
    elif has_pictures:
        parts = _read_folders(path, None if size is None else whole_number("size", size, 1, 1024), notes)
    else:
        parts = _read_idx(idx_folder) if idx_folder else _read_npz(path, notes)
    source = path or "the digits"
    parts = [(_checked_pixels(source, x, has_pictures), _checked_labels(source, y, len(x))) for x, y in parts]
    if len({x.shape[1:] for x, _ in parts}) > 1:
        raise ValueError(f"the training and test images of {source} differ in shape: {[x.shape[1:] for x, _ in parts]}")
    classes = _classes(source, *(y for _, y in parts))
    sets = [Images(x, np.searchsorted(classes, y)) for x, y in parts]
    train, test = sets if len(sets) == 2 else sets[0].split(_TEST_SHARE, seed)
    low, high = (0, 255) if has_pictures else (float(train.pixels.min()), float(train.pixels.max()))
    if low == high:
        raise ValueError(f"every pixel of {source} is {low}")
    if not has_pictures and not 0.1 < np.ptp(test.pixels) / (high - low) < 10:
        ranges = f"{low:g} to {high:g}, and {test.pixels.min():g} to {test.pixels.max():g}"
        raise ValueError(f"the training and test images of {source} are in different units: {ranges}")
    notes += [] if len(sets) == 2 else ["The test images are a random fifth of each class."]
    return ImageData(train, test, list(map(str, classes)), (low, high), notes)


def _read_idx(folder: Path) -> list[Pair]:
    train, test = idx.read_part(folder, "train"), idx.read_part(folder, "test")
    if train is None:
        raise ValueError(f"{folder} has IDX files, but none with 'train' in its name")
    return [train] if test is None else [train, test]


def _read_npz(path: Path, notes: list[str]) -> list[Pair]:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is neither a folder nor a whole .npz file")
    try:
        with np.load(path, allow_pickle=False) as archive:
            names = {name.lower(): name for name in archive.files}
            for pairs in _NPZ_NAMES:
                if set(pairs[0]) <= set(names):
                    unused = [name for key, name in names.items() if not any(key in pair for pair in pairs)]
                    notes += [f"These arrays were not read: {', '.join(unused)}."] if unused else []
                    return [(archive[names[x]], archive[names[y]]) for x, y in pairs if x in names or y in names]
    except KeyError as error:
        raise ValueError(f"{path} has half a test set: it lacks {error}") from error
    except (ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} cannot be read; it must hold plain arrays, as from .astype(str) ({error})") from error
    wanted = "; ".join(" and ".join(pairs[0]) for pairs in _NPZ_NAMES)
    raise ValueError(f"{path} holds {', '.join(names.values())}, but needs one of these pairs: {wanted}")


def _read_folders(root: Path, size: int | None, notes: list[str]) -> list[Pair]:
    listings = folders.list_parts(root, notes)
    shape = pictures.common_shape(list(listings[0]), size)
    return [(pictures.read_pictures(list(listing), shape), np.array(list(listing.values()))) for listing in listings]


def _checked_pixels(source: object, pixels: NDArray[Any], is_channels_first: bool) -> NDArray[Any]:
    """Of the second and the last axis, the shorter holds the channels."""
    if pixels.ndim not in (3, 4) or pixels.dtype.kind not in "buif" or not pixels.size:
        raise ValueError(
            f"the images of {source} must be numbers shaped (images, height, width), with channels second or last, "
            f"but are {pixels.dtype} of shape {pixels.shape}"
        )
    if pixels.ndim == 3:
        pixels = pixels[:, None]
    elif not is_channels_first and pixels.shape[3] <= pixels.shape[1]:
        pixels = pixels.transpose(0, 3, 1, 2)
    pixels = np.ascontiguousarray(pixels, np.uint8 if pixels.dtype == np.uint8 else np.float32)
    faults = np.flatnonzero(~np.isfinite(pixels).all(axis=(1, 2, 3)))
    if len(faults):
        raise ValueError(f"image {faults[0]} of {source} has a pixel that is not a finite number")
    return pixels


def _checked_labels(source: object, labels: NDArray[Any], images: int) -> NDArray[Any]:
    if labels.shape not in ((images,), (images, 1)):
        raise ValueError(
            f"{source} needs one label for each of {images} images, but the labels have shape {labels.shape}"
        )
    if labels.dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == labels.round())).all():
            raise ValueError(f"the labels of {source} must be whole numbers or names")
        labels = labels.astype(np.int64)
    return (np.char.decode(labels, "utf-8") if labels.dtype.kind == "S" else labels).ravel()


def _classes(source: object, train: NDArray[Any], test: NDArray[Any] | None = None) -> NDArray[Any]:
    classes, counts = np.unique(train, return_counts=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(
            f"a classifier needs 2 to {MAX_CLASSES} classes, but {source} has {len(classes)}, from {str(classes[0])!r}"
        )
    if counts.min() < 3:
        raise ValueError(
            f"each class needs 3 images, but {str(classes[counts.argmin()])!r} in {source} has {counts.min()}"
        )
    if test is not None and (train.dtype.kind == "U") != (test.dtype.kind == "U"):
        raise ValueError(f"the labels of {source} are names in one set and numbers in the other")
    if test is not None and not np.isin(test, classes).all():
        raise ValueError(f"class {str(test[~np.isin(test, classes)][0])!r} of {source} has test images only")
    return classes
