"""Watches an optimiser's steps: records them, keeps the best weights, and decides when to stop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import Module

from kanopy.bases import GridBasis
from kanopy.checks import whole_number
from kanopy.training.monitoring.checkpoint import Checkpoint
from kanopy.training.monitoring.history import History
from kanopy.training.objective.data import Data
from kanopy.training.objective.task import Score, Steps, Task

Callback = Callable[[History], Any]
FINAL_STATUSES = ("stopped by callback", "diverged")


@dataclass(frozen=True)
class EarlyStopping:
    patience: int  # steps without a loss as good as the lowest
    tolerance: float = 0.0  # the share by which such a loss may be higher
    keeps_start: bool = True  # whether the weights from before any step can be the best

    def __post_init__(self) -> None:
        whole_number("patience", self.patience)


class _Snapshot(NamedTuple):
    step: int
    measure: float
    state: dict[str, Any]


def copy_state(model: Module) -> dict[str, Any]:
    return {name: value.clone() if isinstance(value, Tensor) else value for name, value in model.state_dict().items()}


class Monitor:
    """With early stopping, the best weights are those with the lowest validation loss, and they are always kept.

    Otherwise they are those with the lowest training loss, and are kept only if the fit is cut short: a fit that runs
    its course may rightly end higher, because smoothing raises that loss.
    """

    _lowest: float  # of this stage
    _waited: int  # steps since then

    def __init__(
        self,
        task: Task,
        history: History,
        validation: Data | None,
        stopping: EarlyStopping | None,
        callbacks: list[Callback],
        checkpoint: Checkpoint | None,
    ) -> None:
        self._task, self._history, self._validation, self._callbacks = task, history, validation, callbacks
        self._stopping = None if validation is None else stopping
        self._start = time.perf_counter()
        self._best: _Snapshot | None = None
        self.first = self.latest = Score(math.inf, math.inf)
        self.checkpoint = checkpoint
        self.begin_stage()

    def follow(self, steps: Steps, stage: int, schedule: list[int | None]) -> str:
        """Run the steps of one stage, and return why they ended."""
        while True:
            try:
                step = next(steps)
            except StopIteration as stop:
                has_blown_up = self.latest.normalised > 10 * max(abs(self.first.normalised), 1)
                return "diverged" if has_blown_up else stop.value
            measure, self._history.progress = self.record(step.score), (stage + step.done) / len(schedule)
            if not math.isfinite(step.score.normalised):
                return "diverged"
            is_due = step.state is not None and self.checkpoint is not None and self.checkpoint.is_due
            group = self._task.group
            stops, saves = group.sums(group.together(self._call_back), is_due)  # what one process decides, all do
            if stops:
                return "stopped by callback"
            self._waited = 0 if self._is_as_good(measure, self._lowest) else self._waited + 1
            self._lowest = min(self._lowest, measure)
            if self._stopping and self._waited >= self._stopping.patience:
                return "stopped early"
            if saves:
                self._save(stage=stage, schedule=schedule, optimizer=step.state)

    def begin_stage(self) -> None:
        self._lowest, self._waited = math.inf, 0

    def _is_as_good(self, measure: float, lowest: float) -> bool:
        return measure - (self._stopping.tolerance if self._stopping else 0) * abs(measure) < lowest

    def _call_back(self) -> bool:
        answers = [callback(self._history) for callback in self._callbacks]
        return any(isinstance(answer, bool | np.bool_ | Tensor) and answer for answer in answers)

    def _save(self, **position: Any) -> None:
        if self.checkpoint:
            watch = self._best, self.first, self.latest, self._lowest, self._waited
            self.checkpoint.save(self._task, {"history": vars(self._history), "watch": watch, **position})

    def resume(self) -> dict[str, Any] | None:
        """Go back to the checkpoint, if there is one. Callbacks see its history, in case they steer the model by it."""
        saved = self.checkpoint.saved if self.checkpoint else None
        if self.checkpoint and saved:
            state = copy_state(self._task.model)
            try:
                self.checkpoint.restore(self._task)
                vars(self._history).update(saved["history"], status="running")
                self._call_back()
                self.checkpoint.compare_values(self._task)
            except BaseException:
                self._task.model.load_state_dict(state)
                raise
            best, first, latest, self._lowest, self._waited = saved["watch"]
            self._best, self.first, self.latest = _Snapshot(*best), Score(*first), Score(*latest)
            self._start -= self._history.seconds
        return saved

    def record(self, train: Score) -> float:
        history, model, self.latest = self._history, self._task.model, train
        validation = None if self._validation is None else self._task.score(self._validation)
        measure = (train if validation is None or self._stopping is None else validation).normalised
        if self._task.sparsity:  # or the best weights would be those from before the penalty had any effect
            self._task.follow_nodes()
            measure += self._task.sparsity.value() / len(self._task.data)
        if self._best is None:
            self.first = train
        if self._best is None or self._is_as_good(measure, self._best.measure):
            first = measure if self._stopping is None or self._stopping.keeps_start else math.inf
            lowest = min(measure, self._best.measure) if self._best else first
            self._best = _Snapshot(len(history.train_loss), lowest, copy_state(model))
        history.train_loss.append(train.reported)
        history.validation_loss += [] if validation is None else [validation.reported]
        grids = (module.grid for module in model.modules() if isinstance(module, GridBasis))
        history.grid.append(max(grids, default=0))
        history.kept_step, history.seconds = len(history.grid) - 1, time.perf_counter() - self._start
        return measure

    def finish(self) -> None:
        """Leave the model with the weights that it should keep. An exception leaves the status at "running"."""
        if self._best and (self._stopping or self._history.status in ("running", "interrupted", "diverged")):
            self._task.model.load_state_dict(self._best.state)
            self._history.kept_step = self._best.step
        if self._history.status not in ("running", "interrupted", "stopped by callback"):
            self._save(stage=None)
