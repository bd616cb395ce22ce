"""The loop over epochs and batches, for any of torch's optimisers."""

import math
import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel

from kanopy.network import KAN
from kanopy.training.objective.data import Batch
from kanopy.training.objective.evidence import estimate_evidence
from kanopy.training.objective.task import Score, State, Step, Steps, Task, assign_weights, flat_weights
from kanopy.training.optimizers.budget import Budget
from kanopy.training.optimizers.schedules import Schedule
from kanopy.training.runtime.modes import in_mode

BATCH_SIZE = 128
_DEFAULT_UPDATES = 3000
_EVIDENCE_UPDATES = 40  # in a run, at most
_UPDATES_A_MEASUREMENT = 50  # of the nodes' values, for the sparsity penalty


def run_epochs(
    task: Task, schedule: Schedule, epochs: int | None, batch_size: int, time_limit: float | None, state: State | None
) -> Steps:
    """A step is one epoch of the schedule's optimiser, and its loss is the mean over its batches."""
    batches, group, optimizer = task.data.batch_count(batch_size), task.group, schedule.optimizer
    usual = min(max(_DEFAULT_UPDATES // batches, 10), 1000) if time_limit is None else math.inf
    budget = Budget(epochs or usual, time_limit, state["seconds"] if state else 0.0, group)
    if state:
        optimizer.load_state_dict(state["optimizer"])
        schedule.load_state_dict(state["schedule"])
    wrapped = _distributed(task.model) if group.size > 1 else task.model
    has_domains = any(isinstance(module, KAN) and module.functions() for module in task.model.modules())
    epoch = state["epoch"] if state else 0
    while budget.share_used(epoch) < 1:
        start = flat_weights(task.parameters()) if has_domains else None
        totals, rows = torch.zeros(2, device=task.data.feeder.device), 0
        try:
            with in_mode(task.model, training=True):
                for number, (batch, count) in enumerate(task.data.shuffled(batch_size, group, task.generator)):
                    schedule.before_update(budget.share_used(epoch + (number + 0.5) / batches))
                    if number % _UPDATES_A_MEASUREMENT == 0:
                        task.follow_nodes()
                    totals, rows = totals + _update(task, optimizer, wrapped, batch, count), rows + count
                    schedule.after_update()
                    budget.tick()
                    if budget.is_out_of_time:
                        break
        except KeyboardInterrupt:
            if rows and group.size == 1:  # an epoch can be long, so the part that was done counts
                yield Step(Score(*(totals / rows).tolist()), budget.share_used(epoch))
            raise
        score = Score(*(group.summed(totals) / rows).tolist())
        group.agree_on(task.model)  # each has kept its own running statistics
        if start is not None and not math.isfinite(task.score().balanced):  # a named edge has left its domain
            assign_weights(task.parameters(), start)
            optimizer.state.clear()
            schedule.halve()
            score = task.score()
        schedule.after_epoch(score.reported)
        epoch += 1
        done = budget.share_used(epoch)
        interval = -(-round(epoch / done) // _EVIDENCE_UPDATES) if done else 1
        if epoch % interval == 0 and done < 1 and math.isfinite(score.balanced):
            estimate_evidence(task, score)
        states = {"optimizer": optimizer.state_dict(), "schedule": schedule.state_dict()}
        yield Step(score, done, {"epoch": epoch, "seconds": budget.seconds, **states})
    return "out of time" if budget.is_out_of_time else "out of steps"


def _update(task: Task, optimizer: torch.optim.Optimizer, wrapped: Module, batch: Batch, rows: int) -> Tensor:
    """Returns the batch's balanced and reported sums from before the update. `rows` counts those of all processes."""
    sums: list[Tensor] = []

    def backward() -> Tensor:
        optimizer.zero_grad()
        balanced, reported = task.sums(batch, wrapped)
        (balanced / (rows / task.group.size)).backward()  # the processes' gradients are averaged
        task.add_penalty_gradient()
        sums.append(torch.stack([balanced.detach(), reported]))
        return balanced.detach()

    if isinstance(optimizer, torch.optim.LBFGS):  # its line search needs the very value whose gradient it gets
        optimizer.step(partial(_objective, task, backward, rows))
    else:
        optimizer.step(backward)  # type: ignore[arg-type]
    return sums[0]


def _objective(task: Task, backward: Callable[[], Tensor], rows: int) -> float:
    return task.group.sums(backward().item())[0] / rows + task.penalty() / task.rows


def _distributed(model: Module) -> Module:
    """Buffers are not sent at each step, which would make every layer derive its tables again."""
    may_branch = not isinstance(model, KAN) or model.is_edited
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # the argument's new name needs torch 2.13
        return DistributedDataParallel(
            model, broadcast_buffers=False, init_sync=False, find_unused_parameters=may_branch
        )
