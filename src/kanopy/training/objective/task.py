"""What an optimiser works on, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from kanopy.checks import non_negative, whole_number
from kanopy.network import NamedEdges
from kanopy.training.objective.data import Batch, Data
from kanopy.training.objective.losses import Loss
from kanopy.training.objective.smoothing import Smoothing
from kanopy.training.objective.sparsity import Sparsity
from kanopy.training.runtime.processes import ALONE, Group


class Score(NamedTuple):
    """Mean losses over some rows."""

    normalised: float
    reported: float


class Objective(ABC):
    """A loss over some rows, and its penalties."""

    smoothing: Smoothing
    sparsity: Sparsity | None = None

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @property
    def degrees_of_freedom(self) -> int | None:
        """The number of residuals, if the loss is their mean square and so shows their noise."""
        return None

    @abstractmethod
    def score(self) -> Score: ...

    def _penalties(self) -> list[Smoothing | Sparsity]:
        return [self.smoothing, self.sparsity] if self.sparsity else [self.smoothing]

    def follow_nodes(self) -> None:
        """Measure the penalty on the values that the nodes take now. It stays so until the next call."""
        if self.sparsity:
            self.sparsity.follow_nodes()

    def penalty(self) -> float:
        """Beside the sum of the normalised losses."""
        return sum(penalty.value() for penalty in self._penalties())

    def add_penalty_gradient(self) -> None:
        """Beside the mean of the normalised losses."""
        for penalty in self._penalties():
            penalty.add_gradient()


@dataclass
class Task(Objective):
    """Fitting any module to data. A subclass may have the further abilities in `abilities.py`."""

    model: Module
    data: Data
    loss: Loss
    smoothing: Smoothing
    sparsity: Sparsity | None = None
    group: Group = ALONE
    adapts: bool = True
    generator: torch.Generator | None = None  # for shuffling, in place of the global one

    def parameters(self) -> list[Parameter]:
        return [parameter for parameter in self.model.parameters() if parameter.requires_grad]

    @property
    def rows(self) -> int:
        return len(self.data)

    @property
    def has_named_edges(self) -> bool:
        """They can leave their domains."""
        return any(isinstance(module, NamedEdges) and module.functions for module in self.model.modules())

    @property
    def uses_every_parameter(self) -> bool:
        """Whether that is known to hold in each step."""
        return False

    def tune_smoothing(self, score: Score) -> float:
        """Update automatic strengths, and return the gain in log evidence that this promises."""
        return 0.0

    def calibrate(self) -> None:
        self.loss.calibrate(probe(self.data), self.data.sample().targets)

    def sums(self, batch: Batch, wrapped: Module | None = None) -> tuple[Tensor, Tensor]:
        """The normalised and the reported loss, summed over a batch. Only the first can be differentiated."""
        normalised, reported = self.loss.both(batch.through(self.model if wrapped is None else wrapped), batch.targets)
        if batch.weights is not None:
            normalised, reported = normalised * batch.weights, reported * batch.weights
        return normalised.sum(), reported.sum()

    def score(self, data: Data | None = None, backward: bool = False) -> Score:
        """The mean losses on the training data or other data. `backward` adds the normalised loss's gradient."""
        data = self.data if data is None else data
        (share, factor), normalised, reported = data.share(self.group), 0.0, 0.0
        with torch.set_grad_enabled(backward):
            for batch in share.chunks():
                sums = self.sums(batch)
                if backward:
                    (sums[0] / (len(data) / factor)).backward()
                normalised, reported = normalised + sums[0].item(), reported + sums[1].item()
        for parameter in self.parameters() if backward and self.group.size > 1 else ():
            parameter.grad = self.group.all_reduce(gradient_of(parameter))
        normalised, reported = self.group.sums(factor * normalised, factor * reported)
        return Score(normalised / len(data), reported / len(data))


State = dict[str, Any]


class Step(NamedTuple):
    score: Score  # on the training data
    done: float  # share of the steps allowed
    state: State | None = None  # from which `run` would take the next step, if there is one


# An optimiser yields after each step, with that step's weights in the model, and returns a status.
Steps = Generator[Step, None, str]


class Optimizer(ABC):
    name: ClassVar[str]
    takes_batches: ClassVar[bool] = False
    needs_jacobian: ClassVar[bool] = False

    @abstractmethod
    def run(self, task: Task, is_last: bool, state: State | None = None) -> Steps:
        """Train on the present knots. Unless `is_last`, they will move again, so a rough result will do."""


@dataclass(frozen=True)
class FullBatchOptimizer(Optimizer):
    steps: int = 100
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        whole_number("steps", self.steps)
        non_negative("tolerance", self.tolerance)

    def limits(self, is_last: bool) -> tuple[int, float]:
        """The steps and the tolerance of a stage."""
        return (self.steps, self.tolerance) if is_last else (-(-self.steps // 4), 10 * self.tolerance)


@torch.no_grad()
def probe(data: Data) -> Tensor:
    """The model's outputs for the first few rows."""
    return data.sample().batch(slice(64)).through(data.feeder.model)


def gradient_of(parameter: Parameter) -> Tensor:
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad


def flat_weights(parameters: list[Parameter]) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in parameters])


@torch.no_grad()
def assign_weights(parameters: list[Parameter], weights: Tensor) -> None:
    sizes = [parameter.numel() for parameter in parameters]
    for parameter, values in zip(parameters, weights.split(sizes), strict=True):
        parameter.copy_(values.view(parameter.shape))
