"""One stage of a solve: a run of Levenberg-Marquardt on new points, and its result on others."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kanopy.arrays import Array
from kanopy.network import KAN, movable_layers, widen
from kanopy.pde.collocation.clock import Clock
from kanopy.pde.collocation.outcome import Outcome, Settings, Stage
from kanopy.pde.collocation.residuals import Block, loss, measured_blocks, residuals
from kanopy.pde.collocation.uncertainty import Uncertainty, uncertainty
from kanopy.pde.dense.estimate import Estimator
from kanopy.pde.dense.knots import place_knots
from kanopy.pde.dense.least_squares import LeastSquares
from kanopy.pde.dense.points import Collocation
from kanopy.pde.dense.trial import Network, Trial
from kanopy.training import LevenbergMarquardt, Smoothing, begin_stage

_FRESH_POINTS, _PROBES = 4096, 1024
_FINISHING = 8  # times as long as drawing the probes: that is kept back, to judge the last network
_POINTS_A_WEIGHT = 3
_STEPS, _MIN_STEPS, _WINDOW = 40, 8, 5
_DATA_LEAD = 2  # the data's weighted misfit over the residual. As that falls, noise can no longer bend the solution


def grids_of(model: KAN) -> list[int]:
    return [layer.basis.size - layer.basis.degree for layer in movable_layers(model).values()]


def weight_count(model: KAN) -> int:
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)


class _Judged(NamedTuple):
    trial: Trial
    residual: float  # on fresh points
    errors: Array


class Solver:
    """A trial, and the moves from which a solve is made."""

    def __init__(self, trial: Trial, settings: Settings, clock: Clock, is_own: bool, reference: Outcome | None) -> None:
        self.trial, self.settings, self._clock, self.is_own = trial, settings, clock, is_own
        self._generator, self._reference = np.random.default_rng(settings.seed), reference
        self._collocation, self.is_ordinary = Collocation(trial, self._generator), len(trial.problem.variables) == 1
        self._measured, self._data_weight = measured_blocks(trial.problem), 1.0
        self.grid: int = settings.grids[0] if settings.grids else max(grids_of(trial.model), default=1)
        began = clock.seconds
        self._estimator = Estimator(trial.problem, self._collocation.fresh(_PROBES)[0].points.places, reference)
        clock.keep_back(_FINISHING * (clock.seconds - began))
        self._stages: list[Stage] = []
        self._best: _Judged | None = None
        self._latest: Trial | None = trial.copy()  # after the last whole step, unless that has been judged
        self._take(trial.model)

    def _take(self, model: KAN) -> None:
        # Curves in two layers can cancel each other's wiggles, which smoothing prevents. One layer has no such freedom,
        # and the evidence would take a thin boundary layer for noise.
        self.trial.model, self._smoothing = model, Smoothing(model, None if len(model.layers) > 1 else 0, 1)

    def _task(self, trial: Trial, clock: Clock) -> LeastSquares:
        settings, collocation = self.settings, Collocation(trial, self._generator)
        count = _POINTS_A_WEIGHT * weight_count(trial.model) // len(trial.problem.equations) + (
            100 if self.is_ordinary else 500
        )
        blocks = (collocation.on_mesh if settings.sampling == "mesh" else collocation.adaptive)(
            settings.points or count
        )
        blocks += [replace(block, sizes=block.sizes / self._data_weight) for block in self._measured]
        return LeastSquares(trial, blocks, self._smoothing, clock)

    def stage(self, least_gain: float, most_steps: int = _STEPS) -> Stage:
        """Until the tolerance is met, or until five steps divide the loss by under `least_gain`."""
        self._clock.check()
        task, losses, weights = self._task(self.trial, self._clock), [math.inf], weight_count(self.trial.model)
        field, tolerance = Network(self.trial.model), self.settings.tolerance
        begin_stage(task, task.score())
        for step in LevenbergMarquardt(most_steps, 0).run(task, True):
            losses.append(latest := step.score.normalised)
            self._latest, error = self.trial.copy(), self._estimator.errors(field, latest**0.5).max()
            self._estimator.record(field, latest**0.5)
            self._clock.show_error(weights, error, tolerance)
            is_racing = latest < losses[-2] / 10  # as named edges are, whose last digits are then nearly free
            is_slow = len(losses) > _MIN_STEPS and latest * least_gain > losses[-_WINDOW - 1]
            if is_slow or (error < tolerance / 3 and not is_racing):
                break
        self._latest = self.trial.copy()
        judged = self.judge_latest()
        self._stages.append(
            Stage(self._clock.seconds, weights, len(losses) - 1, judged.residual, float(judged.errors.max()))
        )
        if self._measured:
            wanted = _DATA_LEAD * judged.residual / (loss(self.trial.candidate(), self._measured) ** 0.5 or 1)
            self._data_weight = float(np.clip(wanted, self._data_weight / 30, self._data_weight))
        return self._stages[-1]

    def judge_latest(self) -> _Judged:
        if (trial := self._latest) is None:
            assert self._best is not None
            return self._best
        residual = loss(trial.candidate(), self.fresh(trial)) ** 0.5
        judged = _Judged(trial, residual, self._estimator.errors(Network(trial.model), residual))
        if self._best is None or residual < self._best.residual or judged.errors.max() <= self.settings.tolerance:
            self._best = judged
        self._latest = None
        return judged

    def outcome(self, status: str) -> Outcome:
        assert self._best is not None
        trial, _, errors = self._best
        known, reference = self._uncertainty(trial), self._reference.candidate.field if self._reference else None
        status = "ill-posed" if known.is_ambiguous else status
        return Outcome(
            trial.candidate(), errors, status, reference, None, known.standard_errors, self._stages, known.notes
        )

    def _uncertainty(self, trial: Trial) -> Uncertainty:
        if not (self._measured and trial.problem.constants):
            return Uncertainty()
        if self._reference and self._reference.standard_errors:
            return Uncertainty(self._reference.standard_errors)
        task, rows = self._task(trial, Clock(math.inf)), sum(map(len, self._measured))
        slopes = task.normal_equations().sensitivities()[-rows:] / self._data_weight
        return uncertainty(
            trial.candidate(), self._measured, slopes, 0, [each for each in task.blocks if not each.is_data]
        )

    def fresh(self, trial: Trial) -> list[Block]:
        return Collocation(trial, self._generator).fresh(max(8 * self.grid, 256 if self.is_ordinary else _FRESH_POINTS))

    def move_knots(self, adapts: bool = False) -> None:
        """Onto `grid` cells."""
        self._clock.check()
        blocks, errors, candidate = self.fresh(self.trial) + self.fresh(self.trial), None, self.trial.candidate()
        if adapts and self.settings.sampling != "mesh":
            errors = np.nan_to_num(
                np.concatenate([(residuals(candidate, block) ** 2).sum(0) for block in blocks]), posinf=0
            )
        # Fronts need fine knots along the variables. Those of hidden nodes cost as much and gain less.
        hidden = self.grid if self.settings.grids or self.is_own else min(self.grid, 12 + self.grid // 4)
        self._clock.check()
        places = np.concatenate([block.points.places for block in blocks])
        place_knots(self.trial.model, places, errors, self._collocation.cells(), (self.grid, hidden))

    def widen(self, nodes: int) -> None:
        seed = int(self._generator.integers(2**31))
        self._take(widen(self.trial.model, self.fresh(self.trial)[0].points.places, 1, nodes, seed=seed))
