"""Watches an optimiser's steps: records them, keeps the best weights, and decides when to stop."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import Module

from kanopy.bases import GridBasis
from kanopy.training.data import Data
from kanopy.training.history import History
from kanopy.training.task import Score, Steps, Task

Callback = Callable[[History], Any]
FINAL_STATUSES = ("stopped by callback", "diverged")


class _Snapshot(NamedTuple):
    step: int
    measure: float
    state: dict[str, Any]


def copy_state(model: Module) -> dict[str, Any]:
    return {name: each.clone() if isinstance(each, Tensor) else each for name, each in model.state_dict().items()}


class Monitor:
    """With early stopping, the best weights are those with the lowest validation loss, and they are always kept.

    Otherwise they are those with the lowest training loss, and are kept only if the fit is cut short: a fit that runs
    its course may rightly end higher, because smoothing raises that loss.
    """

    def __init__(
        self, task: Task, history: History, validation: Data | None, patience: int | None, callbacks: list[Callback]
    ) -> None:
        self._task, self._history, self._validation, self._callbacks = task, history, validation, callbacks
        self._patience = None if validation is None else patience
        self._start = time.perf_counter()
        self._best: _Snapshot | None = None
        self.first = self.latest = Score(math.inf, math.inf)

    def follow(self, steps: Steps, stage: int, stages: int) -> str:
        """Run the steps of one stage, and return why they ended."""
        best, waited = math.inf, 0
        while True:
            try:
                step = next(steps)
            except StopIteration as stop:
                has_blown_up = self.latest.balanced > 10 * max(abs(self.first.balanced), 1)
                return "diverged" if has_blown_up else stop.value
            measure, self._history.progress = self.record(step.score), (stage + step.done) / stages
            if not math.isfinite(step.score.balanced):
                return "diverged"
            answers = [callback(self._history) for callback in self._callbacks]
            if any(isinstance(answer, bool | np.bool_ | Tensor) and answer for answer in answers):
                return "stopped by callback"
            best, waited = (measure, 0) if measure < best else (best, waited + 1)
            if self._patience is not None and waited >= self._patience:
                return "stopped early"

    def record(self, train: Score) -> float:
        history, model, self.latest = self._history, self._task.model, train
        validation = None if self._validation is None else self._task.score(self._validation)
        measure = (train if validation is None or self._patience is None else validation).balanced
        if self._task.sparsity:  # or the best weights would be those from before the penalty had any effect
            self._task.follow_nodes()
            measure += self._task.sparsity.value() / len(self._task.data)
        if self._best is None:
            self.first = train
        if self._best is None or measure < self._best.measure:
            self._best = _Snapshot(len(history.train_loss), measure, copy_state(model))
        history.train_loss.append(train.reported)
        history.validation_loss += [] if validation is None else [validation.reported]
        history.grid.append(max((each.grid for each in model.modules() if isinstance(each, GridBasis)), default=0))
        history.kept_step, history.seconds = len(history.grid) - 1, time.perf_counter() - self._start
        return measure

    def finish(self) -> None:
        """Leave the model with the weights that it should keep. An exception leaves the status at "running"."""
        if self._best and (
            self._patience is not None or self._history.status in ("running", "interrupted", "diverged")
        ):
            self._task.model.load_state_dict(self._best.state)
            self._history.kept_step = self._best.step
