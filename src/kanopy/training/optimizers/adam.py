"""Minibatch Adam."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
import torch

from kanopy.checks import non_negative, one_of, whole_number
from kanopy.nn import EdgeLayer
from kanopy.training.objective.task import Optimizer, State, Steps, Task
from kanopy.training.optimizers.fused_adamw import FusedAdamW
from kanopy.training.optimizers.minibatch import BATCH_SIZE, Epochs, run_epochs
from kanopy.training.optimizers.schedules import FunctionSchedule

_WARM_UP = 0.05  # of the run
_SCHEDULES: dict[str, Callable[[float], float]] = {
    "cosine": lambda done: min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2),
    "constant": lambda done: 1.0,
}


@dataclass(frozen=True)
class Adam(Optimizer):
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
        betas: the decay rates of the two moments.
        steps_per_epoch: batches in an epoch, drawn with replacement, in place of a pass over the rows.
        average: validate and keep a running average of the weights, over about the last tenth of the updates.
    """

    name: ClassVar[str] = "adam"
    takes_batches: ClassVar[bool] = True
    epochs: int | None = None
    lr: float | None = None
    batch_size: int = BATCH_SIZE
    schedule: str | Callable[[float], float] = "cosine"
    weight_decay: float = 0.0
    time_limit: float | None = None
    _: KW_ONLY
    betas: tuple[float, float] = 0.9, 0.999
    steps_per_epoch: int | None = None
    average: bool = False

    def __post_init__(self) -> None:
        whole_number("epochs", 1 if self.epochs is None else self.epochs)
        non_negative("lr", self.lr or 0)
        whole_number("batch_size", self.batch_size)
        non_negative("weight_decay", self.weight_decay)
        non_negative("time_limit", self.time_limit or 0)
        whole_number("steps_per_epoch", 1 if self.steps_per_epoch is None else self.steps_per_epoch)
        if np.shape(self.betas) != (2,) or not all(0 <= beta < 1 for beta in self.betas):
            raise ValueError(f"betas must be two numbers from 0 to below 1, but got {self.betas!r}")
        if not callable(self.schedule):
            one_of("schedule", self.schedule, _SCHEDULES)

    def run(self, task: Task, is_last: bool, state: State | None = None) -> Steps:
        lr = _default_rate(task.model) if self.lr is None else self.lr
        optimizer = FusedAdamW(task.parameters(), lr, self.betas, self.weight_decay)
        schedule = FunctionSchedule(optimizer, self.schedule if callable(self.schedule) else _SCHEDULES[self.schedule])
        epochs = Epochs(self.epochs, self.batch_size, self.time_limit, self.steps_per_epoch, self.average)
        return run_epochs(task, schedule, epochs, state)


def _default_rate(model: torch.nn.Module) -> float:
    """Adam moves every weight by about the rate, so a node moves in proportion to its number of inputs."""
    inputs = max(
        module.fans[0] if isinstance(module, EdgeLayer) else getattr(module, "in_features", 0)
        for module in model.modules()
    )
    return min(0.02, 0.1 / math.sqrt(inputs)) if inputs else 3e-3
