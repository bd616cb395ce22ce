"""The course of a fit: scalings, a start, and then an optimiser's run on each grid."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kanopy.network import KAN, movable_layers
from kanopy.training.adam import Adam
from kanopy.training.adaptation import place_knots, set_scalings
from kanopy.training.evidence import begin_stage
from kanopy.training.levenberg_marquardt import LevenbergMarquardt
from kanopy.training.monitor import FINAL_STATUSES, Monitor
from kanopy.training.starts import choose_start
from kanopy.training.task import Optimizer, Task, probe


def train(task: Task, method: Optimizer, monitor: Monitor, grids: Sequence[int], knots: str, adapt: bool) -> str:
    """Returns the status."""
    model: Any = task.model
    is_first = adapt and isinstance(model, KAN) and not model.is_fitted
    if is_first:
        set_scalings(model, task)
    if isinstance(model, KAN):
        model.is_fitted.fill_(True)
    task.loss.calibrate(probe(task.data), task.data.survey().targets)
    monitor.record(task.score())
    if not math.isfinite(monitor.latest.balanced):
        advice = "; a named edge may be outside its domain" if isinstance(model, KAN) and model.functions() else ""
        raise ValueError(f"the loss is {monitor.latest.reported} before any training, so there is no way down{advice}")

    schedule: list[int | None] = [*grids] or [None] * is_first  # None keeps each layer's number of intervals
    if is_first and isinstance(method, LevenbergMarquardt):
        choose_start(model, task, schedule[0], "auto" if knots == "error" else knots)
    if is_first and len(model.layers) > 1 and not isinstance(method, Adam):  # Adam's stages are never short
        schedule.insert(0, schedule[0])  # hidden nodes wander far from where they start, and their knots must follow
    moves_knots = bool(schedule and movable_layers(model))
    schedule = schedule if moves_knots else [None]
    for stage, grid in enumerate(schedule):
        if moves_knots:
            place_knots(model, task, grid, knots)
        begin_stage(task, monitor.latest)
        status = monitor.follow(method.run(task, is_last=stage == len(schedule) - 1), stage, len(schedule))
        if status in FINAL_STATUSES:
            break
    return status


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
