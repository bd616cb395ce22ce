"""One safetensors file, whose metadata holds a JSON header."""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from kanopy.store.migrations import FORMAT, migrated

_KEY = "kanopy"
_LARGE = 1 << 21  # bytes, whose checksum takes longer than starting a thread


def write(path: Path, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    header = json.loads(json.dumps({"format": FORMAT, **header}, allow_nan=False))  # as a reader will see it
    metadata = {_KEY: json.dumps(header | {"checksum": _checksum(header, tensors)})}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def checksum_of(tensors: Iterable[Tensor], start: int = 0) -> int:
    for tensor in tensors:
        start = zlib.crc32(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data, start)
    return start


def _checksum(header: dict[str, Any], tensors: dict[str, Tensor]) -> int:
    layout = [[name, str(tensors[name].dtype), list(tensors[name].shape)] for name in sorted(tensors)]
    return checksum_of((tensors[name] for name in sorted(tensors)), zlib.crc32(json.dumps([header, layout]).encode()))


def write_atomically(path: Path, content: bytes) -> None:
    """Whatever happens, `path` holds either its old content or all of the new."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot save to {path}, which is not a plain file")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from error  # name the user's file, not the draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
    """The header, in the present format, and the tensors. Whatever is made of a damaged file ends in its refusal."""
    header, tensors = _read(path)
    expected = header.pop("checksum", None)
    if expected is None and header["format"] < 4:
        yield migrated(header), tensors
        return
    checksum, symptom = cache(lambda: _checksum(header, tensors)), ""
    with ThreadPoolExecutor(1) as thread:
        if path.stat().st_size > _LARGE:  # beside the caller's work, which hides much of the cost
            thread.submit(checksum)
        try:
            yield header, tensors
        except Exception as error:
            if checksum() == expected:
                raise
            symptom = f" ({str(error).removeprefix(f'{path} is damaged: ')})"
    if checksum() != expected:
        raise ValueError(f"{path} is damaged: its content does not match its checksum{symptom}")


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    path.open("rb").close()  # for Python's own errors on a missing or unreadable file
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            if header["format"] > FORMAT:
                raise ValueError(
                    f"{path} has format {header['format']}, but this version of Kanopy reads formats up to {FORMAT}; "
                    "upgrade Kanopy"
                )
            return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is not a Kanopy model, or is damaged or cut short ({error})") from error
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is a safetensors file, but not a Kanopy model, or is damaged") from error
