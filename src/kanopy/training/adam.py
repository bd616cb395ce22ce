"""Minibatch Adam."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch.nn.parallel import DistributedDataParallel

from kanopy.checks import non_negative, one_of, whole_number
from kanopy.network import KAN
from kanopy.nn import EdgeLayer
from kanopy.training.evidence import estimate_evidence
from kanopy.training.modes import in_mode
from kanopy.training.pace import Pace
from kanopy.training.task import Score, State, Step, Steps, Task, assign_weights, flat_weights

_DEFAULT_UPDATES = 3000
_EVIDENCE_UPDATES = 40  # in a run, at most
_UPDATES_A_SURVEY = 50
_WARM_UP = 0.05  # of the run
_SCHEDULES: dict[str, Callable[[float], float]] = {
    "cosine": lambda done: min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2),
    "constant": lambda done: 1.0,
}


@dataclass(frozen=True)
class Adam:
    """Minibatch training of any module, on any loss. A step is one epoch, and its loss is the mean over its batches.

    Args:
        epochs: passes over the data on each grid. By default, enough for 3000 updates, from 10 to 1000.
        lr: the highest learning rate. By default it follows from the widest layer's number of inputs.
        batch_size: the most rows in a batch. A DataLoader has its own.
        schedule: "cosine" (after a short warm-up), "constant", or a function from the share of the run that is done
            to a factor on `lr`.
        weight_decay: decoupled, as in AdamW.
        time_limit: seconds on each grid. The schedule then follows the clock, so a seed no longer repeats. By default
            there are as many epochs as fit into it.
    """

    name: ClassVar[str] = "adam"
    epochs: int | None = None
    lr: float | None = None
    batch_size: int = 128
    schedule: str | Callable[[float], float] = "cosine"
    weight_decay: float = 0.0
    time_limit: float | None = None

    def __post_init__(self) -> None:
        whole_number("epochs", 1 if self.epochs is None else self.epochs)
        non_negative("lr", self.lr or 0)
        whole_number("batch_size", self.batch_size)
        non_negative("weight_decay", self.weight_decay)
        non_negative("time_limit", self.time_limit or 0)
        if not callable(self.schedule):
            one_of("schedule", self.schedule, _SCHEDULES)

    def run(self, task: Task, is_last: bool, state: State | None = None) -> Steps:
        batches, group = task.data.batch_count(self.batch_size), task.group
        usual = min(max(_DEFAULT_UPDATES // batches, 10), 1000) if self.time_limit is None else math.inf
        pace = Pace(self.epochs or usual, self.time_limit, state["seconds"] if state else 0.0, group)
        lr = state["lr"] if state else _default_rate(task.model) if self.lr is None else self.lr
        schedule = self.schedule if callable(self.schedule) else _SCHEDULES[self.schedule]
        optimiser = torch.optim.AdamW(task.parameters(), lr, weight_decay=self.weight_decay, fused=True)
        if state:
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state["moments"]})
        wrapped = _shared(task.model) if group.size > 1 else task.model
        has_domains = any(isinstance(each, KAN) and each.functions() for each in task.model.modules())
        epoch = state["epoch"] if state else 0
        while pace.done(epoch) < 1:
            start = flat_weights(task.parameters()) if has_domains else None
            totals, rows = torch.zeros(2, device=task.data.feeder.device), 0
            try:
                with in_mode(task.model, training=True):
                    for number, (part, count) in enumerate(task.data.shuffled(self.batch_size, group, task.generator)):
                        optimiser.param_groups[0]["lr"] = lr * schedule(pace.done(epoch + (number + 0.5) / batches))
                        if number % _UPDATES_A_SURVEY == 0:
                            task.follow_nodes()
                        optimiser.zero_grad()
                        balanced, reported = task.sums(part, wrapped)
                        (balanced / (count / group.size)).backward()  # the processes' gradients are averaged
                        task.add_penalty_gradient()
                        optimiser.step()
                        totals, rows = totals + torch.stack([balanced.detach(), reported]), rows + count
                        pace.tick()
                        if pace.is_out_of_time:
                            break
            except KeyboardInterrupt:
                if rows and group.size == 1:  # an epoch can be long, so the part that was done counts
                    yield Step(Score(*(totals / rows).tolist()), pace.done(epoch))
                raise
            score = Score(*(group.summed(totals) / rows).tolist())
            group.agree_on(task.model)  # each has kept its own running statistics
            if start is not None and not math.isfinite(task.score().balanced):  # a named edge has left its domain
                assign_weights(task.parameters(), start)
                optimiser.state.clear()
                score, lr = task.score(), lr / 2
            epoch += 1
            done = pace.done(epoch)
            interval = -(-round(epoch / done) // _EVIDENCE_UPDATES) if done else 1
            if epoch % interval == 0 and done < 1 and math.isfinite(score.balanced):
                estimate_evidence(task, score)
            moments = optimiser.state_dict()["state"]
            yield Step(score, done, {"epoch": epoch, "seconds": pace.seconds, "lr": lr, "moments": moments})
        return "out of time" if pace.is_out_of_time else "out of steps"


def _shared(model: torch.nn.Module) -> torch.nn.Module:
    """Buffers are not sent at each step, which would make every layer derive its tables again."""
    may_branch = not isinstance(model, KAN) or model.is_edited
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # the argument's new name needs torch 2.13
        return DistributedDataParallel(
            model, broadcast_buffers=False, init_sync=False, find_unused_parameters=may_branch
        )


def _default_rate(model: torch.nn.Module) -> float:
    """Adam moves every weight by about the rate, so a node moves in proportion to its number of inputs."""
    inputs = max(
        each.fans[0] if isinstance(each, EdgeLayer) else getattr(each, "in_features", 0) for each in model.modules()
    )
    return min(0.02, 0.1 / math.sqrt(inputs)) if inputs else 3e-3
