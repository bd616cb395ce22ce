"""The loop over epochs and batches, for any of torch's optimisers."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from kanopy.training.objective.data import Batch, Part, Rows
from kanopy.training.objective.task import Score, State, Step, Steps, Task, assign_weights, flat_weights
from kanopy.training.optimizers.averaging import WeightAverage
from kanopy.training.optimizers.budget import Budget
from kanopy.training.optimizers.fused_adamw import FusedAdamW
from kanopy.training.optimizers.schedules import Schedule
from kanopy.training.runtime.modes import in_mode

BATCH_SIZE = 128
_DEFAULT_UPDATES = 3000
_EVIDENCE_UPDATES = 40  # in a run, at most
_UPDATES_A_MEASUREMENT = 50  # of the nodes' values, for the sparsity penalty


@dataclass(frozen=True)
class Epochs:
    """The settings of the same names in `Adam`."""

    count: int | None
    batch_size: int
    time_limit: float | None = None
    steps_per_epoch: int | None = None
    average: bool = False

    def batches(self, task: Task) -> Iterator[Part]:
        if self.steps_per_epoch is None:
            return task.data.shuffled(self.batch_size, task.group, task.generator)
        if not isinstance(task.data, Rows):
            raise ValueError("steps_per_epoch takes arrays; give a DataLoader a sampler of that length instead")
        return task.data.resampled(self.batch_size, self.steps_per_epoch, task.group, task.generator)


def run_epochs(task: Task, schedule: Schedule, epochs: Epochs, state: State | None) -> Steps:
    """A step is one epoch of the schedule's optimiser, and its loss is the mean over its batches."""
    batches, group = epochs.steps_per_epoch or task.data.batch_count(epochs.batch_size), task.group
    usual = min(max(_DEFAULT_UPDATES // batches, 10), 1000) if epochs.time_limit is None else math.inf
    budget = Budget(epochs.count or usual, epochs.time_limit, state["seconds"] if state else 0.0, group)
    optimizer, average = schedule.optimizer, WeightAverage(task.parameters() if epochs.average else [])
    parts: dict[str, Any] = {"optimizer": optimizer, "schedule": schedule, "average": average}
    if state:
        for name, part in parts.items():
            part.load_state_dict(state[name])
    wrapped, epoch = _distributed(task) if group.size > 1 else task.model, state["epoch"] if state else 0
    has_named_edges = task.has_named_edges
    while budget.share_used(epoch) < 1:
        start = flat_weights(task.parameters()) if has_named_edges else None
        totals, rows = torch.zeros(2, device=task.data.feeder.device), 0
        try:
            with in_mode(task.model, training=True), average.set_aside():
                for number, (batch, count) in enumerate(epochs.batches(task)):
                    schedule.before_update(budget.share_used(epoch + (number + 0.5) / batches))
                    if number % _UPDATES_A_MEASUREMENT == 0:
                        task.follow_nodes()
                    totals, rows = totals + _update(task, optimizer, wrapped, batch, count), rows + count
                    schedule.after_update()
                    average.after_update()
                    budget.tick()
                    if budget.is_out_of_time:
                        break
        except KeyboardInterrupt:
            if rows and group.size == 1:  # an epoch can be long, so the part that was done counts
                yield Step(Score(*(totals / rows).tolist()), budget.share_used(epoch))
            raise
        score = Score(*(group.all_reduce(totals) / rows).tolist())
        group.broadcast_state(task.model)  # each has kept its own running statistics
        if start is not None and not math.isfinite(task.score().normalised):  # a named edge has left its domain
            assign_weights(task.parameters(), start)
            optimizer.state.clear()
            average.restart()
            schedule.halve()
            score = task.score()
        schedule.after_epoch(score.reported)
        epoch += 1
        done = budget.share_used(epoch)
        interval = -(-round(epoch / done) // _EVIDENCE_UPDATES) if done else 1
        if epoch % interval == 0 and done < 1 and math.isfinite(score.normalised):
            task.tune_smoothing(score)
        states = {name: part.state_dict() for name, part in parts.items()}
        yield Step(score, done, {"epoch": epoch, "seconds": budget.seconds, **states})
    return "out of time" if budget.is_out_of_time else "out of steps"


def _update(task: Task, optimizer: Optimizer | FusedAdamW, wrapped: Module, batch: Batch, rows: int) -> Tensor:
    """Returns the batch's normalised and reported sums from before the update. `rows` counts those of all processes."""
    sums: list[Tensor] = []

    def backward() -> Tensor:
        optimizer.zero_grad()
        normalised, reported = task.sums(batch, wrapped)
        (normalised / (rows / task.group.size)).backward()  # the processes' gradients are averaged
        task.add_penalty_gradient()
        sums.append(torch.stack([normalised.detach(), reported]))
        return normalised.detach()

    if isinstance(optimizer, torch.optim.LBFGS):  # its line search needs the very value whose gradient it gets
        optimizer.step(partial(_objective, task, backward, rows))
    else:
        optimizer.step(backward)  # type: ignore[arg-type]
    return sums[0]


def _objective(task: Task, backward: Callable[[], Tensor], rows: int) -> float:
    return task.group.sums(backward().item())[0] / rows + task.penalty() / task.rows


def _distributed(task: Task) -> Module:
    """Buffers are not sent at each step, which would make every layer derive its tables again."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # the argument's new name needs torch 2.13
        return DistributedDataParallel(
            task.model, broadcast_buffers=False, init_sync=False, find_unused_parameters=not task.uses_every_parameter
        )
