"""Constants from data or spare conditions, by variable projection: the spline is solved for at each of their values.

The data are rows of the least-squares system. While they weigh as much as the equations, the spline follows them
whatever the constants, which leads those in from afar. As their weight falls, it obeys the equations again.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Candidate, Field, measured_blocks
from kanopy.pde.collocation.uncertainty import Uncertainty, uncertainty
from kanopy.pde.splines.algebra.newton import Fit, gauss_newton, moments, weigh
from kanopy.pde.splines.algebra.system import System, Task
from kanopy.pde.splines.attempt import Attempt, attempt_of, compare, summarise, warm_or_cold
from kanopy.pde.splines.space.mesh import Mesh
from kanopy.pde.splines.space.refinement import enriched
from kanopy.pde.splines.start import Start
from kanopy.training import damped_step

_WEIGHTS = 1.0, 0.2, 0.03  # of the data, in the first attempt's search
_ROUGH, _STEPS = 1e-3, 40
_DECADES, _SWEEPS, _SEARCHES = 18, 3, 2
_GOOD_FIT, _WELL_FIXED = 0.05, 0.3  # the misfit over the data's spread; a standard error over its constant
_PROBES = 24


class Inverse:
    def __init__(self, task: Task, start: Start) -> None:
        self._task, self._start, self._data = task, start, measured_blocks(task.problem)
        self._weight, self._searches = _WEIGHTS[-1], 0

    def attempt(self, mesh: Mesh, goal: float, accuracy: float, previous: Attempt | None) -> Attempt:
        system, floors = System(self._task, mesh, self._data), self._start.floors
        if previous and (previous.error < 0.05 or self._searches == _SEARCHES):
            if previous.error < 0.05 and not self._task.is_open:  # the data's pull on the spline is its square
                self._weight *= math.sqrt(np.clip(goal / previous.error, 1e-3, 1))
            system.constants, system.data_weight = previous.constants, self._weight
            fit = warm_or_cold(system, self._start, previous.reference, accuracy)
        else:
            fit, self._searches = self._search(system), self._searches + 1
            system.data_weight = self._weight = self._last_weight(fit)
            fit = self._weighed(system, fit.spline) or fit
        fit = self._polish(system, fit, accuracy)
        solved, constants, known = summarise(system, fit), system.constants, self._uncertainty(system, fit)
        del system, fit
        richer = System(self._task, enriched(mesh, solved.local_errors), self._data, is_reference=True)
        richer.constants, richer.data_weight = constants, self._weight / 2
        compared = compare(
            richer, solved, floors, accuracy, refit=lambda system, fit: self._polish(system, fit, accuracy)
        )
        attempt = attempt_of(self._start, solved, compared)
        attempt.constants, attempt.uncertainty = constants, known
        return attempt

    def _last_weight(self, fit: Fit) -> float:
        """Light enough that no measurement bends the spline, even if the data hardly vary. Open sides need more."""
        if self._task.is_open or not self._data:
            return _WEIGHTS[-1]
        deviations, spreads = moments(fit.evaluations[0])[1], []
        for block in self._data:
            (term,) = block.constraint.equations[0].terms.values()
            spreads.append(float(np.min(block.sizes) / max(np.min(block.sizes), deviations[term.output])))
        return _WEIGHTS[-1] / 3 * min(spreads)

    def _polish(self, system: System, fit: Fit, accuracy: float) -> Fit:
        """On the data alone, if there are any: the equations' own residual would bias the constants."""
        return _levenberg_marquardt(system, fit, system.is_data() if self._data else slice(None), accuracy)

    def _search(self, system: System) -> Fit:
        """From the user's guesses, and if that ends poorly, from the best of their multiples by powers of ten."""
        first = warm_or_cold(system, self._start, self._start.guess, _ROUGH)
        if not self._data:
            return first
        fit = self._descend(system, first)
        found, misfit = system.constants, np.linalg.norm(fit.residuals[system.is_data()]) / system.data_weight
        errors = self._uncertainty(system, fit).standard_errors
        if misfit < _GOOD_FIT and all(errors[name] < _WELL_FIXED * abs(value) for name, value in found.items()):
            return fit
        system.constants, system.data_weight = self._task.problem.constants, _WEIGHTS[0]
        other = self._descend(system, self._scan(system, first))
        if other.loss < 0.9 * fit.loss:
            return other
        system.constants = found
        return self._weighed(system, fit.spline) or other

    def _weighed(self, system: System, start: Field, most_steps: int = 10) -> Fit | None:
        """With weights for the present constants."""
        evaluations = system.evaluate(start)
        with np.errstate(all="ignore"):
            scales = weigh(system, evaluations, self._start.floors)[0]
            if not np.isfinite(system.residuals(evaluations)).all():
                return None
        return gauss_newton(system, start, evaluations, scales, _ROUGH, most_steps=most_steps)

    def _descend(self, system: System, fit: Fit) -> Fit:
        for system.data_weight in _WEIGHTS:
            for _ in range(5):  # the weights follow the constants, and a step may change those by powers of ten
                before = np.array([*system.constants.values()])
                fit = _levenberg_marquardt(system, self._weighed(system, fit.spline) or fit, slice(None), _ROUGH)
                if np.allclose([*system.constants.values()], before, 0.3, 0):
                    break
        return self._weighed(system, fit.spline) or fit

    def _scan(self, system: System, fit: Fit) -> Fit:
        """Each constant in turn, and then all of them together."""
        names = list(system.constants)
        best = {name: value or 1.0 for name, value in system.constants.items()}
        for _ in range(_SWEEPS):
            before = best
            for moved in [[name] for name in names] + [names] * (len(names) > 1):
                centre, start = best, fit.spline
                for power in (each for each in range(-_DECADES, _DECADES + 1) if each):
                    system.constants = centre | {name: centre[name] * 10.0**power for name in moved}
                    if (other := self._weighed(system, start, 2)) and other.loss < 0.98 * fit.loss:
                        best, fit = dict(system.constants), other
            if best == before:
                break
        system.constants = best
        return fit

    def _uncertainty(self, system: System, fit: Fit) -> Uncertainty:
        if not (self._data and system.constants):
            return Uncertainty()
        blocks, is_data = [each.block for each in system.blocks], system.is_data()
        return uncertainty(
            Candidate(system.problem, fit.spline, system.constants),
            [block for block in blocks if block.is_data],
            _sensitivities(system, fit)[1][:, is_data].T / system.data_weight,
            _leverage(fit, is_data),
            [block for block in blocks if not block.is_data],
        )


def _leverage(fit: Fit, is_data: Any) -> float:
    """The trace of the hat matrix over the data's rows: exact for a few, and by Hutchinson's estimator for more."""
    count, targets, total = is_data.sum(), np.zeros(len(is_data)), 0.0
    signs = np.random.default_rng(0).choice([-1.0, 1.0], count)
    for probe in range(min(count, _PROBES)):
        targets[is_data] = signs * (np.arange(count) % _PROBES == probe)
        gradient = targets @ fit.jacobian
        total += float(gradient @ fit.factor.solve(gradient))
    return total


def _sensitivities(system: System, fit: Fit) -> tuple[Array, Array]:
    """For each constant, the slopes of the coefficients, and those of the residuals as the coefficients follow."""

    def each_constant() -> Iterator[tuple[Array, Array]]:
        for name in system.constants:
            slopes = system.weighted(
                [
                    np.array(
                        [sum((side.get(name, 0) for side in sides), np.zeros(len(each.block))) for sides in each.slopes]
                    )
                    for each in fit.evaluations
                ]
            )
            move = np.zeros(fit.jacobian.size)
            for _ in range(2):  # what is left is a small difference of large terms
                step = fit.factor.least_squares(fit.jacobian, -slopes)[0]
                move, slopes = move + step, slopes + fit.jacobian @ step
            yield move, slopes

    moves, slopes = zip(*each_constant(), strict=True)
    return np.array(moves), np.array(slopes)


def _levenberg_marquardt(system: System, fit: Fit, rows: Any, accuracy: float) -> Fit:
    """Move the system's constants to lower the loss on these rows."""
    damping = 1e-6
    for _ in range(_STEPS if system.constants and fit.remainder < math.inf else 0):
        moves, slopes = _sensitivities(system, fit)
        lengths = np.linalg.norm(slopes[:, rows], axis=1) + 1e-300
        step = _Step(system, fit, rows, moves / lengths[:, None], slopes[:, rows] / lengths[:, None], lengths, accuracy)
        gain, damping = damped_step(step.attempt, damping, step.loss)
        if not gain:
            system.constants = step.origin
            break
        fit = step.result
        if step.size < accuracy or gain < 1e-9:
            break
    return fit


class _Step:
    """`moves` and `slopes` are for the constants in units of one over `lengths`."""

    def __init__(
        self, system: System, fit: Fit, rows: Any, moves: Array, slopes: Array, lengths: Array, accuracy: float
    ) -> None:
        self._system, self._fit, self._rows, self._accuracy = system, fit, rows, accuracy
        self._moves, self._slopes, self._lengths = moves, slopes, lengths
        self.origin, self.result, self.size = system.constants, fit, 0.0
        self.loss = float(fit.residuals[rows] @ fit.residuals[rows])

    @np.errstate(all="ignore")
    def attempt(self, damping: float) -> tuple[float, float]:
        """The gain, and the one that was promised."""
        system, fit, slopes, residuals = self._system, self._fit, self._slopes, self._fit.residuals[self._rows]
        change = np.linalg.solve(slopes @ slopes.T + max(damping, 1e-12) * np.eye(len(slopes)), -slopes @ residuals)
        promised = self.loss - float(np.sum((residuals + change @ slopes) ** 2))
        old, change, move = np.array([*self.origin.values()]), change / self._lengths, change @ self._moves
        self.size = (
            math.sqrt(system.layout(fit.scales).masses @ move**2) + np.abs(change / (old + change + 1e-300)).max()
        )
        start = system.spline(fit.spline.coefficients.ravel() + move * (self.size < 1))
        # A step that is longer than its constant may be a divisor's, whose reciprocal should take it instead.
        is_long = (np.abs(change) > np.abs(old)) & (old != 0)
        options = [old + change, *[np.where(is_long, old / (1 - change / old), old + change)] * bool(is_long.any())]
        loss, system.constants, self.result = min(
            (self._at(values, start) for values in options), key=lambda each: each[0]
        )
        return self.loss - loss, promised

    def _at(self, values: Array, start: Field) -> tuple[float, Mapping[str, float], Fit]:
        system, fit = self._system, self._fit
        system.constants = dict(zip(self.origin, values.tolist(), strict=True))
        if np.isfinite(system.residuals(evaluations := system.evaluate(start))).all():
            fit = gauss_newton(system, start, evaluations, fit.scales, self._accuracy / 10, most_steps=10)
            if fit.remainder < math.inf:
                return float(np.sum(fit.residuals[self._rows] ** 2)), system.constants, fit
        return math.inf, system.constants, fit
