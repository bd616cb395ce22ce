"""The course of a fit: scalings, a start, and then an optimiser's run on each grid."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kanopy.training.monitoring.monitor import FINAL_STATUSES, Monitor
from kanopy.training.objective.abilities import STAY, Grids, HasKnots
from kanopy.training.objective.evidence import begin_stage
from kanopy.training.objective.task import Optimizer, Task


def train(task: Task, method: Optimizer, monitor: Monitor, grids: Sequence[int], placement: str) -> str:
    """Returns the status."""
    saved = monitor.resume()
    if saved and saved["stage"] is None:
        return saved["history"]["status"]
    schedule = saved["schedule"] if saved else _start(task, method, monitor, grids, placement)
    for stage in range(saved["stage"] if saved else 0, len(schedule)):
        state = saved["optimizer"] if saved and stage == saved["stage"] else None
        if state is None:
            if isinstance(task, HasKnots) and schedule[stage] != STAY:
                task.place_knots(schedule[stage], placement)
                task.group.broadcast_state(task.model)
            begin_stage(task, monitor.latest)
            monitor.begin_stage()
        status = monitor.follow(method.run(task, stage == len(schedule) - 1, state), stage, schedule)
        if status in FINAL_STATUSES:
            break
    return status


def _start(task: Task, method: Optimizer, monitor: Monitor, grids: Sequence[int], placement: str) -> Grids:
    if isinstance(task, HasKnots):
        task.set_scalings()
    task.calibrate()
    monitor.record(task.score())
    if not math.isfinite(monitor.latest.normalised):
        advice = "; a named edge may be outside its domain" if task.has_named_edges else ""
        raise ValueError(f"the loss is {monitor.latest.reported} before any training, so there is no way down{advice}")
    return task.plan_stages(method, grids, placement, monitor.latest) if isinstance(task, HasKnots) else [STAY]


@contextmanager
def working_precision(task: Task, method: Optimizer) -> Iterator[None]:
    """Normal equations square the condition number, so Levenberg-Marquardt works in float64."""
    if not method.needs_jacobian:
        yield
        return
    try:
        task.model.double()
        yield
    finally:
        task.model.to(task.data.feeder.dtype)
