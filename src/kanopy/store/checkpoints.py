"""Lists and dictionaries of tensors and plain values, in the same kind of file as a model."""

import math
from pathlib import Path
from typing import Any

from torch import Tensor

from kanopy.store import files


def write_checkpoint(path: Path, state: Any) -> None:
    """Atomically. Tuples come back as lists."""
    tensors: dict[str, Tensor] = {}

    def packed(value: Any) -> Any:
        if isinstance(value, Tensor):
            tensors[name := str(len(tensors))] = value.detach().to("cpu", copy=True).contiguous()
            return {"tensor": name}
        if isinstance(value, dict):
            return {"items": [[key, packed(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return [packed(item) for item in value]
        return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value

    files.write(path, {"checkpoint": packed(state)}, tensors)


def read_checkpoint(path: Path) -> Any:
    def unpacked(value: Any) -> Any:
        match value:
            case {"tensor": name}:
                return tensors[name].clone()
            case {"items": items}:
                return {key: unpacked(item) for key, item in items}
            case {"float": text}:
                return float(text)
        return [unpacked(item) for item in value] if isinstance(value, list) else value

    with files.reading(path) as (header, tensors):
        if "checkpoint" not in header:
            raise ValueError(f"{path} is a model, not a checkpoint; give the checkpoint another name")
        return unpacked(header["checkpoint"])
