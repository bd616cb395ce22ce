"""One stage of a solve: a run of Levenberg-Marquardt on new points, and its result on others."""

import math
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kanopy.network import KAN, movable_layers, widen
from kanopy.pde.collocation import Collocation
from kanopy.pde.equations import Array
from kanopy.pde.knots import place_knots
from kanopy.pde.least_squares import LeastSquares, loss, residuals
from kanopy.pde.residuals import Block, Trial
from kanopy.pde.solution import Stage
from kanopy.training import LevenbergMarquardt, Smoothing, begin_stage

FRESH_POINTS = 4096
_POINTS_A_WEIGHT = 3
_STEPS, _MIN_STEPS, _WINDOW = 40, 8, 5
_DATA_LEAD = 2  # the data's weighted misfit over the residual. As that falls, noise can no longer bend the solution


@dataclass(frozen=True)
class Settings:
    tolerance: float
    grids: Sequence[int] | None = None
    points: int | None = None
    is_mesh: bool = False
    is_own_model: bool = False


def grids_of(model: KAN) -> list[int]:
    return [layer.basis.size - layer.basis.degree for layer in movable_layers(model).values()]


def weight_count(model: KAN) -> int:
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)


class Solver:
    """A trial, and the moves from which a solve is made. `best` has the lowest residual over the whole domain."""

    def __init__(self, trial: Trial, settings: Settings, generator: np.random.Generator) -> None:
        self.trial, self.settings, self._generator = trial, settings, generator
        self.collocation, self.is_ordinary = Collocation(trial, generator), len(trial.problem.variables) == 1
        self._measured, self._data_weight = self.collocation.measured(), 1.0
        self.grid: int = settings.grids[0] if settings.grids else max(grids_of(trial.model), default=1)
        self.stages: list[Stage] = []
        self.best: tuple[float, Trial] | None = None
        self.behind: tuple[float, Trial] | None = None  # how far a march has safely come
        self.start = time.perf_counter()
        self.take(trial.model)

    @property
    def is_whole(self) -> bool:
        return bool((self.collocation.high == self.trial.problem.domain.high).all())

    def take(self, model: KAN) -> None:
        # Curves in two layers can cancel each other's wiggles, which smoothing prevents. One layer has no such freedom,
        # and the evidence would take a thin boundary layer for noise.
        self.trial.model, self._smoothing = model, Smoothing(model, None if len(model.layers) > 1 else 0, 1)

    def stage(self, goal: float, least_gain: float) -> Generator[float, None, Stage]:
        """Yields each step's residual, until the goal or until five steps divide the loss by under `least_gain`."""
        settings, weights = self.settings, weight_count(self.trial.model)
        count = _POINTS_A_WEIGHT * weights // len(self.trial.problem.equations) + (100 if self.is_ordinary else 500)
        blocks = (self.collocation.on_mesh if settings.is_mesh else self.collocation.adaptive)(settings.points or count)
        blocks += [
            replace(measurements, sizes=measurements.sizes / self._data_weight) for measurements in self._measured
        ]
        task, losses = LeastSquares(self.trial, blocks, self._smoothing), [math.inf]
        begin_stage(task, task.score())
        for step in LevenbergMarquardt(_STEPS, 0).run(task, True):
            losses.append(latest := step.score.normalised)
            yield latest**0.5
            is_racing = latest < losses[-2] / 10  # as named edges are, whose last digits are then nearly free
            is_slow = len(losses) > _MIN_STEPS and latest * least_gain > losses[-_WINDOW - 1]
            if is_slow or (latest < (goal / 2) ** 2 and not is_racing):
                break
        residual = loss(self.trial, self.fresh()) ** 0.5
        self.stages.append(Stage(time.perf_counter() - self.start, weights, len(losses) - 1, residual))
        if self.is_whole and (self.best is None or residual < self.best[0]):
            self.best = residual, self.trial.copy()
        if self._measured:
            wanted = _DATA_LEAD * residual / (loss(self.trial, self._measured) ** 0.5 or 1)
            self._data_weight = float(np.clip(wanted, self._data_weight / 30, self._data_weight))
        return self.stages[-1]

    def fresh(self) -> list[Block]:
        return self.collocation.fresh(max(8 * self.grid, 256 if self.is_ordinary else FRESH_POINTS))

    def move_knots(self, adapts: bool = False, ends: list[Array] | None = None) -> None:
        """Onto `grid` cells. `ends` are the cells to imitate, by default the present ones."""
        blocks, errors = self.fresh() + self.fresh(), None
        if adapts and not self.settings.is_mesh:
            errors = np.nan_to_num(
                np.concatenate([(residuals(self.trial, block) ** 2).sum(0) for block in blocks]), posinf=0
            )
        # Fronts need fine knots along the variables. Those of hidden nodes cost as much and gain less.
        hidden = self.grid if self.settings.grids or self.settings.is_own_model else min(self.grid, 12 + self.grid // 4)
        places = np.concatenate([block.points.places for block in blocks])
        place_knots(self.trial.model, places, errors, ends or self.collocation.cells(), (self.grid, hidden))

    def widen(self, nodes: int) -> None:
        seed = int(self._generator.integers(2**31))
        self.take(widen(self.trial.model, self.fresh()[0].points.places, 1, nodes, seed=seed))
