"""Watches an optimiser's steps: records them, keeps the best weights, and decides when to stop."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from kanopy.bases import GridBasis
from kanopy.training.data import Data
from kanopy.training.history import History
from kanopy.training.task import Score, Steps, Task

Callback = Callable[[History], Any]
FINAL_STATUSES = ("stopped by callback", "diverged")


class Monitor:
    """Keeps the weights with the lowest validation loss or, without early stopping, the last finite ones.

    The lowest training loss would be the wrong choice: smoothing and noise in minibatches both raise it.
    """

    def __init__(
        self, task: Task, history: History, validation: Data | None, patience: int | None, callbacks: list[Callback]
    ) -> None:
        self._task, self._history, self._validation, self._callbacks = task, history, validation, callbacks
        self._patience = None if validation is None else patience
        self._start, self._best = time.perf_counter(), math.inf
        self._kept: dict[str, Any] = {}
        self.latest = Score(math.inf, math.inf)

    def follow(self, steps: Steps, stage: int, stages: int) -> str:
        """Run the steps of one stage, and return why they ended."""
        best, waited = math.inf, 0
        while True:
            try:
                step = next(steps)
            except StopIteration as stop:
                return stop.value
            measure, self._history.progress = self.record(step.score), (stage + step.done) / stages
            if not math.isfinite(self._history.train_loss[-1]):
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
        measure = train.balanced if validation is None else validation.balanced
        is_better = measure < self._best if self._patience is not None else math.isfinite(train.balanced)
        if is_better or not self._kept:
            state = {
                name: each.clone() if hasattr(each, "clone") else each for name, each in model.state_dict().items()
            }
            self._kept, self._best, history.kept_step = state, measure, len(history.train_loss)
        history.train_loss.append(train.reported)
        history.validation_loss += [] if validation is None else [validation.reported]
        history.grid.append(max((each.grid for each in model.modules() if isinstance(each, GridBasis)), default=0))
        history.seconds = time.perf_counter() - self._start
        return measure

    def restore(self) -> None:
        if self._kept:
            self._task.model.load_state_dict(self._kept)
