"""Plain text, whole or as a sentence a line."""

import unicodedata
from os import PathLike
from pathlib import Path

MAX_MEGABYTES = 100


def composed(text: str) -> str:
    """With é as one character, however it was typed."""
    return unicodedata.normalize("NFC", text)


def read_text(path: str | PathLike[str], encoding: str = "utf-8") -> str:
    """A file's text, with every kind of line end as a newline, and without a byte-order mark."""
    if Path(path).stat().st_size > MAX_MEGABYTES * 10**6:
        raise ValueError(f"{path} is larger than the limit of {MAX_MEGABYTES} MB")
    try:
        text = Path(path).read_text(encoding)
        if "\0" in text:
            raise UnicodeError
    except UnicodeError as error:
        raise ValueError(f"{path} is not {encoding} text; save it as UTF-8, or pass --encoding") from error
    except LookupError as error:
        raise ValueError(f"{encoding!r} is not the name of a text encoding") from error
    return composed(text.removeprefix("\ufeff"))


def read_lines(path: str | PathLike[str], encoding: str = "utf-8") -> list[str]:
    """A file's lines. Empty ones keep their places."""
    text = read_text(path, encoding)
    return text.removesuffix("\n").split("\n") if text else []  # splitlines would also cut at a form feed


def read_pairs(
    source: str | PathLike[str], target: str | PathLike[str], encoding: str = "utf-8"
) -> list[tuple[str, str]]:
    """The lines of two files, side by side."""
    return paired(read_lines(source, encoding), read_lines(target, encoding), source, target)


def paired(sources: list[str], targets: list[str], source: object, target: object) -> list[tuple[str, str]]:
    """Only empty lines at the end of one may lack a partner. `source` and `target` name them in the error."""
    common = min(len(sources), len(targets))
    if "".join(sources[common:] + targets[common:]).strip():
        raise ValueError(
            f"{source} has {len(sources)} lines and {target} has {len(targets)}, "
            "but each line of one must translate the same line of the other"
        )
    return list(zip(sources, targets, strict=False))
