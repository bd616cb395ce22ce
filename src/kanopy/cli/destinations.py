"""Checks of where a command is to write."""

import os
import re
from pathlib import Path


def check_destinations(files: dict[str, Path | None], source: Path | None, model: Path | None = None) -> None:
    """Find out before training, not after it."""
    taken = {path.resolve(): name for path, name in ((source, "the data"), (model, "the model")) if path}
    for option, path in files.items():
        if path is not None:
            if path.is_dir() or not path.resolve().parent.is_dir() or not os.access(path.resolve().parent, os.W_OK):
                raise ValueError(f"cannot save to {path}: {option} must name a file in a folder that can be written")
            if path.resolve() in taken:
                raise ValueError(f"{option} {path} would overwrite {taken[path.resolve()]}")
            is_among_data = source and path.exists() and path.resolve().is_relative_to(source.resolve())
            if is_among_data and re.search(r"idx\d-|\.(png|jpe?g|jfif)$", path.name.lower()):
                raise ValueError(f"{option} {path} would overwrite the data")
            taken[path.resolve()] = f"the file of {option}"


def prepare_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write in the folder {folder}")


def check_figures_folder(folder: Path, files: list[Path | None], source: Path | None) -> None:
    place, taken = folder.resolve(), [each.resolve() for each in files if each]
    if any(each in taken or each.is_file() for each in (place, *place.parents)):
        raise ValueError(f"cannot save figures in {folder}, where a file is in the way")
    if source and place.is_relative_to(source.resolve()) and not place.name.endswith("-figures"):
        raise ValueError(f"figures in {folder} would be read as data next time; end its name with -figures")
