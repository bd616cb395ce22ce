"""Checks of where a command is to write. It replaces only a file of the kind that it makes, or an empty one."""

import mmap
import os
import re
from collections.abc import Mapping
from pathlib import Path

# What every file of a kind holds, whichever version of Kanopy wrote it.
_MARKS = {
    "model": rb'\A.{8}\{"__metadata__":\{"kanopy":"\{\\"format\\": \d+, \\"class',
    "checkpoint": rb'\A.{8}\{"__metadata__":\{"kanopy":"\{\\"format\\": \d+, \\"checkpoint',
    "file of results": rb'\A\{\r?\n(?=.*^  "seconds": )'
    rb'(?=.*^  "(held_out|f1|validation_loss|validation_bleu|latex|residuals)": )',
    "table of values": rb"(?!)",  # nothing tells it from a table of the user's own
    "report": rb"\A<!doctype html>.{,2000}: Kanopy report</title>",
    "export": rb'\A\s*/\* A Kolmogorov-Arnold network, exported by Kanopy|\x06kanopy\x12.{1,5}\{"dtype"',
    "figure": rb"\A\x89PNG.{,100}Matplotlib|\A<\?xml.{,1000}Matplotlib|\A%PDF.*/Creator \(Matplotlib",
}
_KINDS = {"--out": "model", "--json": "file of results", "--report": "report", "--checkpoint": "checkpoint"}


def check_destinations(
    files: Mapping[str, Path | None], *sources: Path | None, model: Path | None = None, kind: str | None = None
) -> None:
    """Find out before training, not after it. `files` are by option, which tells their kind if none is given."""
    taken = {path.resolve(): "the data" for path in sources if path} | ({model.resolve(): "the model"} if model else {})
    for option, path in files.items():
        own = kind or _KINDS[option]
        if path is None or (is_stream(path) and own in ("file of results", "report")):
            continue
        folder = path.resolve().parent
        if (path.exists() and not path.is_file()) or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ValueError(f"cannot save to {path}: {option} must name a file in a folder that can be written")
        if path.resolve() in taken:
            raise ValueError(f"{option} {path} would overwrite {taken[path.resolve()]}")
        if has_content(path) and not is_own(path, own):
            raise ValueError(
                f"{option} {path} would overwrite a file that is not a Kanopy {own}; delete it, or give another path"
            )
        taken[path.resolve()] = f"the file of {option}"


def is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo() or path.parent == Path("/dev")


def has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def is_own(path: Path, kind: str) -> bool:
    if not has_content(path):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        search = re.search if kind == "export" else re.match  # ONNX has its metadata at the end
        return bool(search(_MARKS[kind], content, re.DOTALL | re.MULTILINE))


def prepare_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write in the folder {folder}")


def check_figures_folder(folder: Path, names: tuple[str, ...], files: list[Path | None], source: Path | None) -> None:
    place, taken = folder.resolve(), [file.resolve() for file in files if file]
    if any(path in taken or path.is_file() for path in (place, *place.parents)):
        raise ValueError(f"cannot save figures in {folder}, where a file is in the way")
    if source and place.is_relative_to(source.resolve()) and not place.name.endswith("-figures"):
        raise ValueError(f"figures in {folder} would be read as data next time; end its name with -figures")
    if folder.is_dir():
        check_destinations({f"--figures' {name}": folder / name for name in names}, kind="figure")
