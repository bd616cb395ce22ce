"""Training a committee, with a part of the rows held out from each member to tell when to stop."""

import copy
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kanopy.tabular.committee import Committee

_FOLDS = 8  # at least
_JUDGING_ROWS = 4000
_RATE, _WEIGHT_DECAY, _WARM_UP = 0.03, 0.02, 50
_TOLERANCE = 1.02  # the members' mean is at its best a little later than each member is
_MOST_WEIGHTS = 400_000


@dataclass(frozen=True)
class Plan:
    members: int
    hidden: int
    grid: int
    steps: int
    batch: int

    @classmethod
    def for_table(
        cls, rows: int, features: int, members: int, hidden: int, grid: int | None, steps: int | None
    ) -> "Plan":
        affordable = _MOST_WEIGHTS // (features * members * max(hidden, 1)) - 3
        batch = int(2 ** np.clip(round(math.log2(rows) / 2 + 1.5), 7, 10))
        grid = grid or max(1, min(int(np.clip(math.sqrt(rows) / 2, 6, 64)), affordable))
        return cls(members, hidden, grid, steps or int(np.clip(8 * rows, 500, 3000 if rows < 3000 else 8000)), batch)


class Examples(NamedTuple):
    x: Tensor
    targets: Tensor  # class numbers (rows,), or values (rows, outputs) with a deviation of one
    weights: Tensor


def _losses(outputs: Tensor, targets: Tensor) -> Tensor:
    """(rows, members), from outputs (rows, members, outputs)."""
    if targets.is_floating_point():
        return (outputs - targets.unsqueeze(1)).square().mean(2)
    return -outputs.log_softmax(2).gather(2, targets.view(-1, 1, 1).expand(-1, outputs.shape[1], 1)).squeeze(2)


def train(committee: Committee, examples: Examples, plan: Plan, generator: torch.Generator) -> Committee:
    """The running average of the weights at the time when the held-out loss was about its lowest."""
    (x, targets, weights), members = examples, torch.arange(plan.members)
    folds = torch.randperm(len(x), generator=generator) % max(plan.members, _FOLDS)
    judged = (folds < plan.members).nonzero()[:, 0]
    judged = judged[torch.randperm(len(judged), generator=generator)[:_JUDGING_ROWS]]
    average = best = copy.deepcopy(committee).requires_grad_(False)
    parameters = list(committee.parameters())
    optimiser = torch.optim.AdamW(parameters, _RATE, (0.9, 0.99), weight_decay=_WEIGHT_DECAY, fused=True)
    lowest, best_step = math.inf, 0
    for step in range(1, plan.steps + 1):
        rows = torch.randint(len(x), (plan.batch,), generator=generator)
        optimiser.param_groups[0]["lr"] = _RATE * min(step / _WARM_UP, 1, 2 * (1 - (step - 1) / plan.steps))
        optimiser.zero_grad()
        shares = weights[rows, None] * (folds[rows, None] != members)
        (_losses(committee(x[rows]), targets[rows]) * shares).mean().backward()
        optimiser.step()
        if step % 5 == 0 or step == plan.steps:
            for mean, parameter in zip(average.parameters(), parameters, strict=True):
                mean.lerp_(parameter.detach(), min(1, 50 / step))
        if step % (25 if step <= 100 else 50 if step <= 500 else 200) == 0 or step == plan.steps:
            losses = _losses(average(x[judged]), targets[judged]).gather(1, folds[judged, None])[:, 0]
            loss = (losses @ weights[judged]).item()
            if loss <= _TOLERANCE * lowest:
                lowest, best_step, best = min(loss, lowest), step, copy.deepcopy(average)
            if step > 3 * best_step + 500:
                break
    return best
