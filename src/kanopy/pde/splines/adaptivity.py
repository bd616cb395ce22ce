"""The course of a solve: an attempt, its error, and a finer mesh, until the tolerance is met or nothing helps."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from kanopy.pde.collocation.clock import OutOfTimeError
from kanopy.pde.collocation.outcome import Stage
from kanopy.pde.splines.algebra.system import Task
from kanopy.pde.splines.attempt import ILL_CONDITIONED, NOT_UNIQUE, Attempt
from kanopy.pde.splines.planning import OUT_OF_TIME, Plan, Planner
from kanopy.pde.splines.space.features import Feature

Method = Callable[[Plan, Attempt | None], Iterable[Attempt]]
_PATIENCE = 3  # attempts without a gain
_GAIN, _FURTHER = 0.7, 0.003  # what counts as one: the error's fall, or the share of time that a march adds
_ROUNDING, _COARSE, _USELESS = 1e-11, 1e-3, 0.1  # errors
_SMALL_SECONDS, _SMALL_SIDE = 0.5, 700  # the cost and the B-splines along a variable, of a mesh that is still small


class Course:
    """`best` is None until an attempt has ended."""

    def __init__(self, task: Task, features: list[Feature], modes: int = 1) -> None:
        self._task, self._planner = task, Planner(task, features, modes)
        self.first_mesh = self._planner.first.mesh
        self.best: Attempt | None = None
        self.stages: list[Stage] = []
        self.notes: list[str] = []
        self._lowest, self._furthest = math.inf, -math.inf
        self._failures = 0  # the latest attempts, in a row, that gained nothing
        self._weak = 0  # and those that found a mode which the problem does not hold

    def run(self, method: Method) -> str:
        """Returns why it stopped."""
        clock, settings, plan, last = self._task.clock, self._task.settings, self._planner.first, None
        try:
            while True:
                began = clock.seconds
                for attempt in method(plan, last):
                    self._record(last := attempt)
                assert last is not None
                if last.error <= settings.tolerance and last.end is None:
                    self.best = last
                    return "converged"
                if self._is_stalled(plan, last):
                    return "stalled"
                if settings.grids:
                    plan = self._planner.on_grid(settings.grids[len(self.stages)])
                    continue
                following = self._planner.following(plan, last, clock.seconds - began, self._failures > 0)
                if following == OUT_OF_TIME:
                    return OUT_OF_TIME
                if isinstance(following, str):
                    self.notes.append(following)
                    return "stalled"
                plan = following
        except OutOfTimeError:
            return OUT_OF_TIME
        except KeyboardInterrupt:
            return "interrupted"

    def _record(self, attempt: Attempt) -> None:
        task, best, weights = self._task, self.best, attempt.spline.coefficients.size
        self.stages.append(Stage(task.clock.seconds, weights, attempt.steps, attempt.residual, attempt.error))
        end, span = (
            -math.inf if attempt.end is None else attempt.end,
            task.problem.domain.box.lengths[task.marching_axis or 0],
        )
        has_gained = _progress(attempt) < _GAIN * self._lowest or end > self._furthest + _FURTHER * span
        self._failures = 0 if has_gained else self._failures + 1
        self._lowest, self._furthest = min(self._lowest, _progress(attempt)), max(self._furthest, end)
        is_weak = attempt.doubt.cause in (NOT_UNIQUE, ILL_CONDITIONED) and attempt.doubt.error > _USELESS
        self._weak = self._weak + 1 if is_weak else 0
        if best and self._weak > 1 and best.error > _COARSE and not task.problem.data:
            best.doubt = attempt.doubt  # its coarser mesh only hid that mode
        if best is None or _is_better(attempt, best):
            self.best = attempt
            task.clock.show_error(weights, attempt.error if attempt.end is None else math.inf, task.settings.tolerance)

    def _is_stalled(self, plan: Plan, last: Attempt) -> bool:
        task = self._task
        if task.settings.grids:
            follows_noise = task.problem.data is not None and self._failures > 1 and last.error < _USELESS
            return len(self.stages) == len(task.settings.grids) or (task.is_open and (follows_noise or self._weak > 1))
        if self._weak >= _PATIENCE + (last.doubt.cause != NOT_UNIQUE):
            return True
        if last.error < _ROUNDING:
            return self._failures >= 2
        # A wave or a layer shows no gain at all until the mesh resolves it.
        is_small = (
            self._planner.cost(plan._replace(slabs=last.slabs)).seconds < _SMALL_SECONDS
            and max(last.spline.mesh.shape) < _SMALL_SIDE
        )
        return self._failures >= (4 * _PATIENCE if is_small and last.error > _COARSE else _PATIENCE)


def _progress(attempt: Attempt) -> float:
    """The geometric mean, since one unknown may gain while another cannot."""
    return math.inf if attempt.end is not None else float(np.exp(np.log(attempt.errors + 1e-17).mean()))


def _is_better(attempt: Attempt, best: Attempt) -> bool:
    """Estimates are rough, so a finer mesh wins a close call."""
    if attempt.end is not None or best.end is not None:
        return best.end is not None and (attempt.end is None or attempt.end >= best.end)
    if attempt.doubt.cause == best.doubt.cause == NOT_UNIQUE:
        return bool(attempt.distances.max() < best.distances.max())
    return _progress(attempt) <= 1.5 * _progress(best) or attempt.error < best.error
