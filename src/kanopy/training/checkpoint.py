"""Saving a fit as it goes, so that one that is killed can go on as if it had not been."""

import os
import re
import time
import zlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from kanopy.network import KAN, movable_layers
from kanopy.store import read_checkpoint, write_checkpoint
from kanopy.training.data import Data, GraphRows, Rows
from kanopy.training.processes import Group
from kanopy.training.task import Task

_WORK_A_SAVE = 20  # times as long as the last save took


class Checkpoint:
    """`saved` is the state that was found on opening, if any."""

    def __init__(
        self, path: str | PathLike[str], model: Module, group: Group, generators: Sequence[torch.Generator]
    ) -> None:
        self._path, self._group, self._generators, self._due = Path(path), group, generators, 0.0
        self.saved: dict[str, Any] | None = group.first(
            group.together(lambda: None if group.rank else _opened(self._path))
        )
        # A fit changes the model's grids, and the caller may come back with it as it was at any time.
        self._structures = self.saved["structures"] if self.saved else [_structure(model)]
        if _structure(model) not in self._structures:
            raise ValueError(
                f"{path} is the checkpoint of another model. Delete it, or give another path, to start afresh"
            )
        self._identity: dict[str, Any] = {"processes": group.size}
        if self.saved:
            self.identify()
            self._set_random(self.saved["first random"])  # so that a loader is surveyed as it was
        self._first_random = self._random()

    def _random(self) -> list[Any]:
        return self._group.each([each.get_state() for each in self._generators])

    def _set_random(self, states: list[Any]) -> None:
        for generator, state in zip(self._generators, states[self._group.rank], strict=False):
            generator.set_state(state)

    def identify(self, **settings: Any) -> None:
        """Refuse to go on from a fit with other settings."""
        self._identity |= {name: _described(each) for name, each in settings.items()}
        for name, value in self._identity.items() if self.saved else ():
            if self.saved and self.saved["identity"].get(name) != value:
                raise ValueError(
                    f"{self._path} is the checkpoint of a fit with other {name}: {self.saved['identity'].get(name)}, "
                    f"not {value}. Delete it, or give another path, to start afresh"
                )

    @property
    def is_due(self) -> bool:
        return not self._group.rank and time.perf_counter() >= self._due

    def save(self, task: Task, progress: dict[str, Any]) -> None:
        start, random = time.perf_counter(), self._random()
        self._structures = sorted({*self._structures, _structure(task.model)})
        if not self._group.rank:
            state = {
                "structures": self._structures,
                "identity": self._identity,
                "first random": self._first_random,
                "random": random,
                "model": task.model.state_dict(),
                "knots": {name: each.basis.exact().knots for name, each in _gridded(task).items()},
                "strengths": [each.strengths for each in task.smoothing.layers],
                "loss unit": task.loss.unit,
            }
            write_checkpoint(self._path, state | progress)
        self._due = time.perf_counter() + _WORK_A_SAVE * (time.perf_counter() - start)

    def restore(self, task: Task) -> None:
        assert self.saved is not None
        try:
            for name, layer in _gridded(task).items():  # the state has them only as rounded to the model's dtype
                coefficients = self.saved["model"][f"{name}.coefficients"]
                if coefficients.shape[::2] != layer.coefficients.shape[::2]:
                    raise ValueError(f"{name} has other widths")
                layer.set_curves(layer.basis.with_knots(self.saved["knots"][name]), coefficients)
            task.model.load_state_dict(self.saved["model"])
        except (KeyError, RuntimeError, ValueError) as error:
            raise ValueError(
                f"{self._path} is the checkpoint of another model: {' '.join(str(error).split())}"
            ) from error
        task.smoothing.follow_knots(task.rows)
        for penalty, strengths in zip(task.smoothing.layers, self.saved["strengths"], strict=True):
            penalty.set_strengths(strengths)
        task.calibrate()
        task.loss.unit = self.saved["loss unit"]
        self._set_random(self.saved["random"])


def _opened(path: Path) -> Any:
    if path.is_dir() or not os.access(path.resolve().parent, os.W_OK):
        raise ValueError(f"the checkpoint {path} must be a file in a folder that can be written")
    return read_checkpoint(path) if path.exists() else None


def _described(value: Any) -> str:
    """The same in every process. Lambdas all have one name, so a function's code counts too."""
    code = getattr(value, "__code__", None)
    body = f" {zlib.crc32(code.co_code + _described((code.co_consts, code.co_names)).encode())}" if code else ""
    return re.sub(r" at 0x\w+", "", repr(value)) + body


def _structure(model: Module) -> int:
    return zlib.crc32(_described([model, [each.requires_grad for each in model.parameters()]]).encode())


def _gridded(task: Task) -> dict[str, Any]:
    """The layers whose knots a fit may have moved."""
    layers = movable_layers(task.model) if isinstance(task.model, KAN) else {}
    return {f"layers.{index}": each for index, each in layers.items()}


def fingerprint(data: Data | None) -> Any:
    """A loader may rightly give other values each time, so only its size counts, and any checksum that it offers."""
    if not isinstance(data, Rows):
        return data and (len(data), data.batch_count(0), data.checksum)
    tensors = [*data.inputs, data.targets, *([] if data.weights is None else [data.weights])]
    tensors += [data.chosen.places] if isinstance(data, GraphRows) else []
    return len(data), [zlib.crc32(each.detach().cpu().contiguous().view(torch.uint8).numpy().data) for each in tensors]
