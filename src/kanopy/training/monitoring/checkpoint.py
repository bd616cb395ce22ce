"""Saving a fit as it goes, so that one that is killed can go on as if it had not been."""

import os
import time
import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, Self

import torch
from torch.nn import Module

from kanopy.bases import GridBasis
from kanopy.store import read_checkpoint, write_checkpoint
from kanopy.training.monitoring import identity
from kanopy.training.monitoring.starting_weights import Start, is_same_start, start_of
from kanopy.training.objective.abilities import layers_with_knots
from kanopy.training.objective.task import Task
from kanopy.training.runtime.processes import Group

_WORK_A_SAVE = 20  # times as long as the last save took


class Checkpoint:
    """`saved` is the state that was found on opening, if any. Use it as a context around the whole fit."""

    def __init__(
        self,
        path: str | PathLike[str],
        model: Module,
        group: Group,
        generators: Sequence[torch.Generator],
        global_seed: int | None,
    ) -> None:
        self._path, self._model, self._group, self._generators, self._due = Path(path), model, group, generators, 0.0
        self.saved: dict[str, Any] | None = group.broadcast(
            group.together(lambda: None if group.rank else _opened(self._path))
        )
        # The caller may come back with the model as it was at first, or as a fit that was cut short left it.
        self._global_seed, self._is_own = global_seed, False
        given = group.broadcast(start_of(model, global_seed))
        structure = identity.structure_of(model)
        self._starts: list[tuple[int, Start]] = self.saved["starts"] if self.saved else [(structure, given)]
        if not self._is_known(structure, given):
            self._refuse("another model, or of other starting weights")
        self._identity: dict[str, Any] = {"processes": group.size}
        if self.saved:
            self.identify()
            self._set_random(self.saved["first random"])  # so that a loader gives its first pass as it did
        self._first_random = self._random()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_own and not self._group.rank and self._path.exists():
            left = identity.structure_of(self._model), start_of(self._model, self._global_seed)
            left[1]["samples"] = {}  # these were trained, so only the very same weights are the same call
            if not self._is_known(*left):
                self._write(read_checkpoint(self._path) | {"starts": [*self._starts, left]})

    def _is_known(self, structure: int, start: Start) -> bool:
        return any(structure == known and is_same_start(start, saved) for known, saved in self._starts)

    def _refuse(self, other: str) -> NoReturn:
        raise ValueError(f"{self._path} is the checkpoint of {other}. Delete it, or give another path, to start afresh")

    def _random(self) -> list[Any]:
        return self._group.all_gather([generator.get_state() for generator in self._generators])

    def _set_random(self, states: list[Any]) -> None:
        for generator, state in zip(self._generators, states[self._group.rank], strict=False):
            generator.set_state(state)

    def identify(self, **settings: Any) -> None:
        """Refuse to go on from a fit with other settings."""
        self._identity |= {name: identity.described(setting) for name, setting in settings.items()}
        for name, value in self._identity.items():
            if self.saved and self.saved["identity"].get(name) != value:
                self._refuse(f"a fit with other {name}: {self.saved['identity'].get(name)}, not {value}")

    def compare_values(self, task: Task) -> None:
        """Refuse a model or a loss that looks like the first, but gives other values with the saved weights."""
        assert self.saved is not None
        if other := self._group.broadcast(identity.what_differs(task, self.saved["values"])):
            self._refuse(other)
        self._is_own = True

    @property
    def is_due(self) -> bool:
        return not self._group.rank and time.perf_counter() >= self._due

    def save(self, task: Task, progress: dict[str, Any]) -> None:
        start, random, values, self._is_own = time.perf_counter(), self._random(), identity.values(task), True
        if not self._group.rank:
            state = {
                "starts": self._starts,
                "identity": self._identity,
                "values": values,
                "first random": self._first_random,
                "random": random,
                "model": task.model.state_dict(),
                "knots": {name: layer.basis.exact().knots for name, layer in layers_with_knots(task).items()},
                "strengths": [layer.strengths for layer in task.smoothing.layers],
                "loss unit": task.loss.unit,
            }
            self._write(state | progress)
        self._due = time.perf_counter() + _WORK_A_SAVE * (time.perf_counter() - start)

    def _write(self, state: dict[str, Any]) -> None:
        try:
            write_checkpoint(self._path, state)
        except OSError as error:  # a full disk must not cost the very work that the checkpoint is there to keep
            warnings.warn(f"the fit goes on, but cannot save to {self._path}: {error.strerror}", stacklevel=1)

    def restore(self, task: Task) -> None:
        assert self.saved is not None
        try:
            for name, layer in layers_with_knots(task).items():  # the state has them only in the model's dtype
                assert isinstance(layer.basis, GridBasis)
                coefficients = self.saved["model"][f"{name}.coefficients"]
                if coefficients.shape[::2] != layer.coefficients.shape[::2]:
                    raise ValueError(f"{name} has other widths")
                layer.set_curves(layer.basis.with_knots(self.saved["knots"][name]), coefficients)
            task.model.load_state_dict(self.saved["model"])
        except (KeyError, RuntimeError, ValueError) as error:
            self._refuse(f"another model: {' '.join(str(error).split())}")
        task.smoothing.follow_knots(task.rows)
        for penalty, strengths in zip(task.smoothing.layers, self.saved["strengths"], strict=True):
            penalty.set_strengths(strengths)
        task.calibrate()
        task.loss.unit = self.saved["loss unit"]
        self._set_random(self.saved["random"])


def _opened(path: Path) -> Any:
    if path.is_dir() or not os.access(path.resolve().parent, os.W_OK):
        raise ValueError(f"the checkpoint {path} must be a file in a folder that can be written")
    saved = read_checkpoint(path) if path.exists() and path.stat().st_size else None
    if saved and "starts" not in saved:
        raise ValueError(f"{path} is the checkpoint of another version of Kanopy; finish the fit with that version")
    return saved
