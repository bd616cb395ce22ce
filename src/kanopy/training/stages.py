"""The course of a fit: scalings, a start, and then an optimiser's run on each grid."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kanopy.network import KAN, movable_layers
from kanopy.training.adaptation import place_knots, scale_unless_trained
from kanopy.training.monitoring.monitor import FINAL_STATUSES, Monitor, copy_state
from kanopy.training.objective.evidence import begin_stage
from kanopy.training.objective.task import Optimizer, Score, Task
from kanopy.training.optimizers.levenberg_marquardt import LevenbergMarquardt
from kanopy.training.starts import choose_start

_STAY = 0  # in place of a number of intervals: the knots do not move


def train(task: Task, method: Optimizer, monitor: Monitor, grids: Sequence[int], knots: str, adapt: bool) -> str:
    """Returns the status."""
    model: Any = task.model
    saved = monitor.resume()
    if saved and saved["stage"] is None:
        return saved["history"]["status"]
    schedule = saved["schedule"] if saved else _start(task, method, monitor, grids, knots, adapt)
    for stage in range(saved["stage"] if saved else 0, len(schedule)):
        state = saved["optimizer"] if saved and stage == saved["stage"] else None
        if state is None:
            if schedule[stage] != _STAY:
                place_knots(model, task, schedule[stage], knots)
                task.group.agree_on(model)
            begin_stage(task, monitor.latest)
            monitor.begin_stage()
        status = monitor.follow(method.run(task, stage == len(schedule) - 1, state), stage, schedule)
        if status in FINAL_STATUSES:
            break
    return status


def _start(
    task: Task, method: Optimizer, monitor: Monitor, grids: Sequence[int], knots: str, adapt: bool
) -> list[int | None]:
    """Prepare the model, and return each stage's number of intervals. None keeps each layer's own."""
    model: Any = task.model
    is_first = adapt and isinstance(model, KAN) and not model.is_fitted
    keeps_function = is_first and scale_unless_trained(model, task)
    if isinstance(model, KAN):
        model.is_fitted.fill_(True)
    task.calibrate()
    monitor.record(task.score())
    if not math.isfinite(monitor.latest.balanced):
        advice = "; a named edge may be outside its domain" if isinstance(model, KAN) and model.functions() else ""
        raise ValueError(f"the loss is {monitor.latest.reported} before any training, so there is no way down{advice}")

    if keeps_function and not grids and knots == "auto":
        return [None if _survives_new_knots(model, task, monitor.latest) else _STAY]
    is_first = is_first and not keeps_function
    schedule: list[int | None] = [*grids] or [None] * (is_first or keeps_function)
    if is_first and isinstance(method, LevenbergMarquardt):
        choose_start(model, task, schedule[0], "auto" if knots == "error" else knots)
    if is_first and len(model.layers) > 1 and not method.takes_batches:  # whose stages are never short
        schedule.insert(0, schedule[0])  # hidden nodes wander far from where they start, and their knots must follow
    return schedule if schedule and movable_layers(model) else [_STAY]


def _survives_new_knots(model: KAN, task: Task, before: Score) -> bool:
    """Knots that suit the data would often blur what a model has learned on its own."""
    if not movable_layers(model):
        return False
    state = copy_state(model)
    place_knots(model, task, None, "auto")
    after = task.score()
    model.load_state_dict(state)
    return after.balanced <= before.balanced + 0.01 * abs(before.balanced)


@contextmanager
def working_precision(task: Task, method: Optimizer) -> Iterator[None]:
    """Normal equations square the condition number, so Levenberg-Marquardt works in float64."""
    if not isinstance(method, LevenbergMarquardt):
        yield
        return
    try:
        task.model.double()
        yield
    finally:
        task.model.to(task.data.feeder.dtype)
