"""One safetensors file, whose metadata holds a JSON header."""

import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

FORMAT = 3
_KEY = "kanopy"


def write(path: Path, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    metadata = {_KEY: json.dumps({"format": FORMAT, **header}, allow_nan=False)}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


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


def read(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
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
        raise ValueError(f"{path} is a safetensors file, but not a Kanopy model") from error
