"""What an optimiser works on, and what it gives back."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from kanopy.training.data import Batch, Data
from kanopy.training.losses import Loss
from kanopy.training.smoothing import Smoothing


class Score(NamedTuple):
    """Mean losses over some rows."""

    balanced: float
    reported: float


@dataclass
class Task:
    model: Module
    data: Data
    loss: Loss
    smoothing: Smoothing

    def parameters(self) -> list[Parameter]:
        return [each for each in self.model.parameters() if each.requires_grad]

    def sums(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The balanced and the reported loss, summed over a batch. Only the first can be differentiated."""
        prediction = self.model(*batch.inputs)
        balanced = self.loss.balanced(prediction, batch.targets)
        reported = self.loss.reported(prediction.detach(), batch.targets).detach()
        if batch.weights is not None:
            balanced, reported = balanced * batch.weights, reported * batch.weights
        return balanced.sum(), reported.sum()

    def score(self, data: Data | None = None, backward: bool = False) -> Score:
        """The mean losses on the training data or other data. `backward` adds the balanced loss's gradient."""
        data = self.data if data is None else data
        balanced = reported = 0.0
        with torch.set_grad_enabled(backward):
            for batch in data.chunks():
                sums = self.sums(batch)
                if backward:
                    (sums[0] / len(data)).backward()
                balanced, reported = balanced + sums[0].item(), reported + sums[1].item()
        return Score(balanced / len(data), reported / len(data))


class Step(NamedTuple):
    score: Score  # on the training data
    done: float  # share of the steps allowed


# An optimiser yields after each step, with that step's weights in the model, and returns a status.
Steps = Generator[Step, None, str]


class Optimizer(Protocol):
    name: ClassVar[str]

    def run(self, task: Task, is_last: bool) -> Steps:
        """Train on the present knots. Unless `is_last`, they will move again, so a rough result will do."""


@torch.no_grad()
def probe(data: Data) -> Tensor:
    """The model's outputs for the first few rows."""
    return data.feeder.model(*data.survey().batch(slice(64)).inputs)


def rough_settings(steps: int, tolerance: float) -> tuple[int, float]:
    """Steps and tolerance for a stage that is not the last."""
    return -(-steps // 4), 10 * tolerance


def flat_weights(parameters: list[Parameter]) -> Tensor:
    return torch.cat([each.detach().flatten() for each in parameters])


@torch.no_grad()
def assign_weights(parameters: list[Parameter], weights: Tensor) -> None:
    for parameter, values in zip(parameters, weights.split([each.numel() for each in parameters]), strict=True):
        parameter.copy_(values.view(parameter.shape))


@contextmanager
def in_mode(model: Module, training: bool) -> Iterator[None]:
    """Switch to training or evaluation, and afterwards put each module back as it was."""
    modes = {module: module.training for module in model.modules()}
    model.train(training)
    try:
        yield
    finally:
        for module in model.modules():
            module.training = modes.get(module, modes[model])
