"""Variable projection: Levenberg-Marquardt on a system's constants, with the spline solved for at each step."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Field
from kanopy.pde.collocation.uncertainty import DEPENDENT
from kanopy.pde.splines.algebra.newton import Fit, gauss_newton
from kanopy.pde.splines.algebra.system import System
from kanopy.training import damped_step

_STEPS, _PROBES = 40, 24


def leverage(fit: Fit, is_data: Any) -> float:
    """The trace of the hat matrix over the data's rows: exact for a few, and by Hutchinson's estimator for more."""
    count, targets, total = is_data.sum(), np.zeros(len(is_data)), 0.0
    signs = np.random.default_rng(0).choice([-1.0, 1.0], count)
    for probe in range(min(count, _PROBES)):
        targets[is_data] = signs * (np.arange(count) % _PROBES == probe)
        gradient = targets @ fit.jacobian
        total += float(gradient @ fit.factor.solve(gradient))
    return total


def resolution(system: System, fit: Fit) -> float:
    """The singular value of the constants' scaled sensitivities that the mesh's own error can explain."""
    return float(np.clip(3 * np.linalg.norm(fit.residuals[~system.is_data()]), DEPENDENT, 1e-3))


def sensitivities(system: System, fit: Fit) -> tuple[Array, Array]:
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


def fit_constants(system: System, fit: Fit, rows: Any, accuracy: float) -> Fit:
    """Move the system's constants to lower the loss on these rows."""
    damping = 1e-6
    for _ in range(_STEPS if system.constants and fit.remainder < math.inf else 0):
        moves, slopes = sensitivities(system, fit)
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
        # A direction that the rows hardly feel would follow their noise, and the solver's own error, far away.
        squares, directions = np.linalg.eigh(slopes @ slopes.T)
        gains = (squares > max(3 * self._accuracy, resolution(system, fit)) ** 2) / (squares + max(damping, 1e-12))
        change = directions @ (gains * (directions.T @ (-slopes @ residuals)))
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
