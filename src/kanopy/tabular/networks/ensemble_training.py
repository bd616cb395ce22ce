"""Training a ensemble, with a part of the rows held out from each member to tell when to stop."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adamw import adamw

from kanopy.network import KAN
from kanopy.tabular.networks.ensemble import Ensemble
from kanopy.training import status_bar

MAX_WEIGHTS = 20_000_000
_FOLDS = 8  # at least
_SURVEY_ROWS = 20_000  # from which the knots are placed
_JUDGING_ROWS = 4000
_RATE, _WARM_UP = 0.03, 50
_TOLERANCE = 1.02  # the members' mean is at its best a little later than each member is
_PATIENCE = 500  # steps. Going on to three times the best step lowered the loss in 2 runs of 81, by 2% at most
_FEW_ROWS, _BLUR = 600, 0.85
_QUICK_WEIGHTS = 400_000  # past which a finer grid is not worth its time


def check_weight_count(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise ValueError(f"these settings make {count:,} weights; the limit is {MAX_WEIGHTS:,}")


class Examples(NamedTuple):
    x: NDArray[Any]
    targets: NDArray[Any]  # class numbers (rows,), or values (rows, outputs) with a deviation of one
    weights: NDArray[np.float64]
    outputs: int

    @property
    def has_classes(self) -> bool:
        return self.targets.ndim == 1


@dataclass(frozen=True)
class Plan:
    members: int
    hidden: int
    grid: int
    steps: int
    batch: int
    weight_decay: float
    is_blurred: bool = False

    @classmethod
    def for_table(
        cls, examples: Examples, members: int, hidden: int | None, grid: int | None, steps: int | None
    ) -> "Plan":
        """What the user left open follows from the table's size."""
        rows, features = examples.x.shape
        if hidden is None:
            hidden = 8 if features > 500 else 32 if rows >= 50_000 or examples.outputs > 16 else 16
        edges = features * members * (hidden or examples.outputs)
        grid = grid or max(2, min(int(np.clip(math.sqrt(rows) / 2, 6, 64)), _QUICK_WEIGHTS // edges - 3))
        check_weight_count(edges * (grid + 3) + 12 * members**2 * hidden * examples.outputs)
        steps = steps or min(
            max(min(max(3 * rows, 500), 3000) if examples.has_classes else 1000 + rows, 2 * rows), 8000
        )
        batch = int(2 ** np.clip(round(math.log2(rows) / 2 + 1.5), 7, 10))
        # Classes that can be separated would drive the weights up without end.
        decay = float(np.clip(100 / rows, 0.02, 1)) if examples.has_classes else 0.02
        return cls(members, hidden, grid, steps, batch, decay)


def _losses(outputs: Tensor, targets: Tensor) -> Tensor:
    """(rows, members), from outputs (rows, members, outputs)."""
    if targets.is_floating_point():
        return (outputs - targets.unsqueeze(1)).square().mean(2)
    return -outputs.log_softmax(2).gather(2, targets.view(-1, 1, 1).expand(-1, outputs.shape[1], 1)).squeeze(2)


class _Blur:
    """Moves each row along the difference between two others of its class.

    The classes then spread as their own rows suggest, which a few dozen rows cannot teach a network otherwise.
    """

    def __init__(self, x: Tensor, classes: Tensor, generator: torch.Generator) -> None:
        self._sorted, self._generator = x[classes.argsort(stable=True)], generator
        self._counts = classes.bincount()

    def __call__(self, x: Tensor, classes: Tensor) -> Tensor:
        draws, counts = torch.randint(2**30, (2, len(x)), generator=self._generator), self._counts[classes]
        one, other = self._sorted[self._counts.cumsum(0)[classes] - 1 - draws % counts]
        return x + _BLUR * torch.randn(len(x), 1, generator=self._generator, dtype=x.dtype) * (one - other)


class _AdamW:
    """torch's update without its class, which takes a second to import and an eighth of a small table's step."""

    def __init__(self, parameters: list[Any], decay: float) -> None:
        self._parameters = parameters
        self._moments = [[torch.zeros_like(parameter) for parameter in parameters] for _ in range(2)]
        self._counts = [parameter.new_zeros(()) for parameter in parameters]
        self._settings: dict[str, Any] = {
            "beta1": 0.9,
            "beta2": 0.99,
            "eps": 1e-8,
            "weight_decay": decay,
            "fused": True,
        }

    @torch.no_grad()
    def step(self, loss: Tensor, rate: float) -> None:
        gradients = [
            gradient.contiguous() for gradient in torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        ]
        lists: Any = self._parameters, gradients, *self._moments, [], self._counts
        adamw(*lists, lr=rate, amsgrad=False, maximize=False, **self._settings)


class _Run:
    """Keeps the running average of the weights from the time when the held-out loss was about its lowest."""

    def __init__(self, examples: Examples, plan: Plan, seed: int, device: torch.device) -> None:
        self._plan, self._generator = plan, torch.Generator().manual_seed(seed)
        self._x, self._weights = torch.from_numpy(examples.x), torch.from_numpy(examples.weights).float()
        self._targets = torch.from_numpy(examples.targets).to(torch.int64 if examples.has_classes else torch.float32)
        self._blur = _Blur(self._x, self._targets, self._generator) if plan.is_blurred else None
        order = torch.randperm(len(self._x), generator=self._generator)
        self._folds = order.argsort() % max(plan.members, _FOLDS)
        is_seen = self._folds[:, None] != torch.arange(plan.members)
        self._shares = self._weights[:, None] / (plan.batch * plan.members) * is_seen  # of a batch's loss
        self._judged = order[self._folds[order] < plan.members][:_JUDGING_ROWS]
        sizes = plan.grid, plan.members, plan.hidden, examples.outputs
        self._ensemble = Ensemble(self._x[order[:_SURVEY_ROWS]].numpy(), *sizes, self._generator).to(device)
        self._device = device
        self.best = self._average = copy.deepcopy(self._ensemble).requires_grad_(False)
        self.lowest_loss = math.inf

    def steps(self) -> Iterator[float]:
        """Yields the share of them that is done, now and then."""
        plan, parameters, best_step = self._plan, list(self._ensemble.parameters()), 0
        optimiser = _AdamW(parameters, plan.weight_decay)
        for step in range(1, plan.steps + 1):
            optimiser.step(self._batch_loss(), _RATE * min(step / _WARM_UP, 1, 2 * (1 - (step - 1) / plan.steps)))
            if step % 5 == 0 or step == plan.steps:
                for mean, parameter in zip(self._average.parameters(), parameters, strict=True):
                    mean.lerp_(parameter.detach(), min(1, 50 / step))
            if step % (25 if step <= 100 else 50 if step <= 500 else 200) == 0 or step == plan.steps:
                if (loss := self._held_out_loss()) <= _TOLERANCE * self.lowest_loss:
                    self.lowest_loss, best_step = min(loss, self.lowest_loss), step
                    self.best = copy.deepcopy(self._average)
                if step > best_step + _PATIENCE:
                    return
                yield step / plan.steps

    @torch.enable_grad()
    def _batch_loss(self) -> Tensor:
        rows = torch.randint(len(self._x), (self._plan.batch,), generator=self._generator)
        x, targets, shares = (tensor.index_select(0, rows) for tensor in (self._x, self._targets, self._shares))
        x, targets, shares = (
            tensor.to(self._device) for tensor in (self._blur(x, targets) if self._blur else x, targets, shares)
        )
        return _losses(self._ensemble(x), targets).flatten() @ shares.flatten()

    def _held_out_loss(self) -> float:
        rows = self._judged
        losses = _losses(self._average(self._x[rows].to(self._device)).cpu(), self._targets[rows]).gather(
            1, self._folds[rows, None]
        )
        return (losses[:, 0] @ self._weights[rows] / self._weights[rows].sum()).item()


def train_ensemble(examples: Examples, plan: Plan, seed: int, has_bar: bool, device: torch.device) -> tuple[KAN, bool]:
    """The mean network, and whether Ctrl-C cut the training short. Few rows of classes are also tried blurred."""
    plans, rows = [plan], len(examples.x)
    if examples.has_classes and rows <= _FEW_ROWS:
        plans.append(
            replace(plan, steps=min(2 * plan.steps, 1000), weight_decay=plan.weight_decay / 6, is_blurred=True)
        )
    runs, is_interrupted = [_Run(examples, variant, seed, device) for variant in plans], False
    try:
        with status_bar(has_bar) as update:
            for number, run in enumerate(runs):
                for done in run.steps():
                    if update:
                        update(f"training {plan.members} networks", (number + done) / len(runs))
    except KeyboardInterrupt:
        is_interrupted = True
    return min(runs, key=lambda run: run.lowest_loss).best.cpu().merged(), is_interrupted
