"""Which pictures a folder holds, and of which class."""

import os
import re
from pathlib import Path

from kanopy.vision.pictures import SUFFIXES

FIGURES_SUFFIX = "-figures"  # of a folder that Kanopy drew in
_ROLES = {"train": "train(ing)?", "test": "test(ing)?", "validation": "val(id(ation)?)?"}

Listing = dict[Path, str]  # each picture's class


def list_parts(root: Path, notes: list[str]) -> list[Listing]:
    """The training pictures and, if there are any, the test pictures. What is left out goes into `notes`."""
    folders = _folders(root)
    if len(folders) == 1 and _folders(folders[0]):  # the wrapper that an archive leaves
        return list_parts(folders[0], notes)
    roles = {
        role: folder
        for folder in folders
        for role, pattern in _ROLES.items()
        if re.fullmatch(rf"(.*[-_ ])?{pattern}([-_ ].*)?", folder.name.lower())
    }
    # A class may be called "train", but then it has no folders for other classes in it.
    is_split = "train" in roles and len(_folders(roles["train"])) > 1
    if not is_split:
        return [_list_classes(root, notes)]
    labelled = [roles[role] for role in _ROLES if role in roles and _folders(roles[role])][:2]
    notes += [f"The test images are those in {part}." for part in labelled[1:]]
    notes += [f"{folder} was not read." for folder in folders if folder not in labelled]
    return [_list_classes(part, notes) for part in labelled]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX")) or name.endswith(FIGURES_SUFFIX)


def _folders(root: Path) -> list[Path]:
    return sorted(path for path in root.iterdir() if path.is_dir() and not _is_hidden(path.name))


def _files(folder: Path) -> list[Path]:
    found = []
    for place, folders, names in os.walk(folder, followlinks=True):
        here = Path(place).resolve()
        folders[:] = [
            folder
            for folder in folders
            if not _is_hidden(folder) and not here.is_relative_to((here / folder).resolve())
        ]
        found += [Path(place, name) for name in names if not _is_hidden(name)]
    return sorted(found)


def _list_classes(root: Path, notes: list[str]) -> Listing:
    listing: Listing = {}
    others = 0
    for folder in _folders(root):
        files = _files(folder)
        pictures = {file: folder.name for file in files if file.suffix.lower() in SUFFIXES}
        listing, others = listing | pictures, others + len(files) - len(pictures)
        notes += [] if pictures else [f"{folder} has no PNG or JPEG pictures, so it is no class."]
    if not listing:
        raise ValueError(f"{root} has no IDX files, and no folder of PNG or JPEG pictures for each class")
    notes += [f"Files in {root} that were passed over, being neither PNG nor JPEG: {others}."] if others else []
    return listing
