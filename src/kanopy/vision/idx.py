"""The IDX files in which MNIST and its kin come."""

import gzip
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DTYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_PARTS = {"train": ("train",), "test": ("t10k", "test")}


def _idx_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*idx[0-9]-*") if path.is_file())


def find_folder(root: Path) -> Path | None:
    """The folder with the IDX files, if any. torchvision keeps them in raw/."""
    return next((folder for folder in (root, root / "raw") if _idx_files(folder)), None)


def read_part(folder: Path, part: str) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """The images and labels of "train" or "test", or None if the folder has neither."""
    files = [file for file in _idx_files(folder) if any(word in file.name.lower() for word in _PARTS[part])]
    if not files:
        return None
    arrays = []
    for kind in "images", "labels":
        chosen = (file for file in files if kind in file.name.lower())
        found = {file.name.removesuffix(".gz").replace(".", "-"): file for file in chosen}  # packed or not
        if len(found) != 1:
            raise ValueError(f"{folder} must hold one IDX file of {part} {kind}, but has {sorted(found) or 'none'}")
        arrays.append(_read(found.popitem()[1]))
    return arrays[0], arrays[1]


def _read(path: Path) -> NDArray[Any]:
    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if path.suffix == ".gz" else content
        shape = np.frombuffer(content, ">u4", content[3], offset=4)
        array = np.frombuffer(content, _DTYPES[int.from_bytes(content[:3])], offset=4 + shape.nbytes).reshape(shape)
    except (EOFError, LookupError, OSError, ValueError, zlib.error) as error:
        raise ValueError(f"{path} is not an IDX file, or is damaged or cut short") from error
    return array.astype(array.dtype.newbyteorder("="))
