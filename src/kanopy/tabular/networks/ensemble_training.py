"""Training an ensemble, with a part of the rows held out from each member to tell when to stop."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kanopy.network import KAN
from kanopy.splits import random_ranks
from kanopy.tabular.networks.ensemble import Ensemble
from kanopy.training import Adam, History, fit
from kanopy.training.dispatch import Interface, interface_of
from kanopy.training.monitoring.monitor import EarlyStopping
from kanopy.training.objective.feeder import Feeder
from kanopy.training.objective.losses import Loss

MAX_WEIGHTS = 20_000_000
_FOLDS = 8  # at least
_KNOT_ROWS = 20_000  # from which the knots are placed
_VALIDATION_ROWS = 4000
_RATE, _WARM_UP = 0.03, 50
_TOLERANCE = 0.02  # the members' mean is at its best a little later than each member is
_PATIENCE = 500  # steps. Going on to three times the best step lowered the loss in 2 runs of 81, by 2% at most
_FEW_ROWS, _SPREAD = 600, 0.85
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
    is_augmented: bool = False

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
        least = min(max(3 * rows, 500), 3000) if examples.has_classes else 1000 + rows
        steps = steps or min(max(least, 2 * rows), 8000)
        batch = int(2 ** np.clip(round(math.log2(rows) / 2 + 1.5), 7, 10))
        # Classes that can be separated would drive the weights up without end.
        decay = float(np.clip(100 / rows, 0.02, 1)) if examples.has_classes else 0.02
        return cls(members, hidden, grid, steps, batch, decay)

    def optimizer(self, rows: int) -> tuple[Adam, EarlyStopping]:
        """A larger table is validated less often, as that costs more and overfitting comes later."""
        epochs = math.ceil(self.steps / np.clip(rows // 40, 25, 200))
        length = self.steps // epochs

        def schedule(done: float) -> float:
            return min(done * self.steps / _WARM_UP, 1, 2 * (1 - done))

        settings = epochs, _RATE, self.batch, schedule, self.weight_decay
        stopping = EarlyStopping(_PATIENCE // length + 1, _TOLERANCE, keeps_start=False)
        return Adam(*settings, betas=(0.9, 0.99), steps_per_epoch=length, average=True), stopping


class _MembersLoss(Loss):
    """Of outputs (rows, members, outputs). The targets have a weight for each member, and then the values or class."""

    def __init__(self, has_classes: bool) -> None:
        self.name, self._has_classes = "cross-entropy" if has_classes else "mean squared error", has_classes

    def reported(self, prediction: Tensor, targets: Tensor) -> Tensor:
        weights, values = targets[:, : prediction.shape[1]], targets[:, None, prediction.shape[1] :]
        if self._has_classes:
            losses = -prediction.log_softmax(2).gather(2, values.long().expand(*weights.shape, 1)).squeeze(2)
        else:
            losses = (prediction - values).square().mean(2)
        return torch.linalg.vecdot(losses, weights)


class _Augmented(torch.nn.Module):
    """In training, moves each row along the difference between two others of its class.

    The classes then spread as their own rows suggest, which a few dozen rows cannot teach a network otherwise.
    """

    def __init__(self, ensemble: Ensemble, x: NDArray[Any], classes: NDArray[Any], generator: torch.Generator) -> None:
        super().__init__()
        self.ensemble, self._generator = ensemble, generator
        self._sorted, self._counts = torch.tensor(x[classes.argsort(stable=True)]), torch.tensor(np.bincount(classes))

    def forward(self, x: Tensor, classes: Tensor) -> Tensor:
        if self.training:
            draws, classes = torch.randint(2**30, (2, len(x)), generator=self._generator), classes.cpu()
            one, other = self._sorted[self._counts.cumsum(0)[classes] - 1 - draws % self._counts[classes]]
            x = x + (_SPREAD * torch.randn(len(x), 1, generator=self._generator, dtype=x.dtype) * (one - other)).to(x)
        return self.ensemble(x)


class _Feeder(Feeder):
    draws_globally = False  # so estimators can be fitted side by side in threads


interface_of.register(Ensemble | _Augmented, lambda _: Interface(_Feeder))


def _train(examples: Examples, plan: Plan, seed: int, has_bar: bool, device: torch.device) -> tuple[Ensemble, History]:
    """Each member trains on all folds but its own, and is validated on that."""
    (x, y, weights, outputs), generator = examples, torch.Generator().manual_seed(seed)
    ranks, folds = random_ranks(len(x), seed), max(plan.members, _FOLDS)
    is_own = (ranks % folds)[:, None] == np.arange(plan.members)  # (rows, members)
    validating = np.flatnonzero(is_own.any(1) & (ranks < _VALIDATION_ROWS * folds / plan.members))
    ensemble = Ensemble(x[ranks < _KNOT_ROWS], plan.grid, plan.members, plan.hidden, outputs, generator)
    inputs = (x, y) if plan.is_augmented else (x,)
    model = _Augmented(ensemble, x, y, generator) if plan.is_augmented else ensemble

    def targets(rows: NDArray[np.intp] | slice, counts_for: NDArray[np.bool_]) -> NDArray[np.float32]:
        """As `_MembersLoss` takes them: each row's weight, shared among the members that it counts for, and y."""
        shares = weights[rows, None] * counts_for[rows] / counts_for[rows].sum(1).mean()
        return np.concatenate([shares, y.reshape(len(y), -1)[rows]], 1, dtype=np.float32)

    optimizer, stopping = plan.optimizer(len(x))
    return ensemble, fit(
        model.to(device),
        inputs,
        targets(slice(None), ~is_own),
        validation=(tuple(part[validating] for part in inputs), targets(validating, is_own)),
        loss=_MembersLoss(examples.has_classes),
        optimizer=optimizer,
        patience=stopping,
        progress=has_bar,
        seed=seed,
        distributed=False,
    )


def train_ensemble(examples: Examples, plan: Plan, seed: int, has_bar: bool, device: torch.device) -> tuple[KAN, bool]:
    """The mean network, and whether Ctrl-C cut the training short. Few rows of classes are also tried augmented."""
    runs = [_train(examples, plan, seed, has_bar, device)]
    is_interrupted = runs[0][1].status == "interrupted"
    if examples.has_classes and len(examples.x) <= _FEW_ROWS and not is_interrupted:
        plan = replace(plan, steps=min(2 * plan.steps, 1000), weight_decay=plan.weight_decay / 6, is_augmented=True)
        try:
            runs.append(_train(examples, plan, seed, has_bar, device))
            is_interrupted = runs[1][1].status == "interrupted"
        except KeyboardInterrupt:
            is_interrupted = True
    ensemble, _ = min(runs, key=lambda run: min(run[1].validation_loss[1:], default=math.inf))
    return ensemble.cpu().merged(), is_interrupted
