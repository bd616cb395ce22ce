"""Gauss-Newton on a system, with continuation where it cannot start."""

import math
from dataclasses import dataclass

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Evaluation, Field
from kanopy.pde.splines.algebra.banded import Factor
from kanopy.pde.splines.algebra.jacobian import Jacobian
from kanopy.pde.splines.algebra.system import System
from kanopy.pde.splines.algebra.weights import row_weights
from kanopy.pde.splines.space.spline import TensorSpline

_STEPS, _CONTINUATION_STEPS, _STAGES = 25, 8, 60
_LENGTHS = 1, 0.5, 0.2, 0.05  # of a step, in the line search
_NEAR = 0.03  # a relative step after which the old factor may still serve
_SHORT = 1e-5  # a relative step that is taken without a look at the loss, which rounding may hide
FAR = 0.3  # a remainder that shows that a solve has lost its way
_ROUGH = 1e-2  # the accuracy of continuation's stages


@dataclass
class Fit:
    spline: TensorSpline
    evaluations: list[Evaluation]
    residuals: Array
    scales: Array  # (outputs,): the sizes that its steps were measured against
    remainder: float  # an estimate of the relative steps that were not taken; infinite if it failed
    steps: int
    jacobian: Jacobian
    factor: Factor

    @property
    def loss(self) -> float:
        return float(self.residuals @ self.residuals)


def moments(inside: Evaluation) -> tuple[Array, Array]:
    """Each output's root mean square and standard deviation."""
    values, shares = inside.derivatives[0][()], inside.block.shares / inside.block.shares.sum()
    return np.sqrt(shares @ values**2), np.sqrt(shares @ (values - shares @ values) ** 2)


def weigh(system: System, evaluations: list[Evaluation], floors: Array) -> tuple[Array, Array]:
    """Set the weights. Returns the outputs' sizes, and the variations that the weights rest on."""
    sizes, deviations = moments(evaluations[0])
    variations = np.maximum(deviations + 0.02 * sizes, floors)
    system.weights = row_weights(system, evaluations, variations)
    return np.maximum(sizes, floors), variations


def _distance(before: Evaluation, after: Evaluation, scales: Array) -> float:
    """Relative to the outputs' scales, or to their sizes if they have outgrown those."""
    old, new, shares = before.derivatives[0][()], after.derivatives[0][()], before.block.shares
    return math.sqrt((shares @ (new - old) ** 2 / np.maximum(shares.sum() * scales**2, shares @ old**2)).sum())


def linear_parts(evaluation: Evaluation) -> Array:
    """(equations, rows): the Jacobian, applied to the function at which it was taken."""
    return np.array(
        [
            sum(
                slopes[name] * values[name]
                for slopes, values in zip(sides, evaluation.values, strict=True)
                for name in equation.terms
            )
            for equation, sides in zip(evaluation.block.constraint.equations, evaluation.slopes, strict=True)
        ]
    )


@np.errstate(all="ignore")
def gauss_newton(
    system: System,
    start: Field,
    evaluations: list[Evaluation],
    scales: Array,
    accuracy: float,
    factor: Factor | None = None,
    offsets: Array | float = 0.0,
    most_steps: int = _STEPS,
) -> Fit:
    """Bring the weighted residuals nearest to `offsets`. `factor` is that of a similar Jacobian on such a mesh.

    A start from another mesh needs no projection: the equations are linearised about it, and solved on this one.
    """
    solver, is_linear = _LinearSolver(system, scales, factor), system.task.is_linear
    residuals, coefficients = system.residuals(evaluations) - offsets, system.coefficients_of(start)
    is_foreign = coefficients is None
    if coefficients is None:
        residuals -= system.weighted([linear_parts(evaluation) for evaluation in evaluations])
        coefficients = np.zeros(math.prod(system.shape))
    # A line search would rather stop short of a switch than cross it. A slab that whole steps fail on is shortened.
    longest_blind = 10 if system.task.has_switches else _SHORT
    sizes, remainder = list[float](), math.inf  # of the steps, relative to the outputs
    while len(sizes) < most_steps:
        step = solver.step(evaluations, residuals, is_near=not sizes or sizes[-1] < _NEAR)
        loss = math.inf if is_linear or is_foreign else residuals @ residuals
        for length in _LENGTHS:
            trial = system.evaluate(system.spline(coefficients + length * step))
            latest, size = system.residuals(trial) - offsets, _distance(evaluations[0], trial[0], scales) / length
            if np.isfinite(latest).all() and (latest @ latest <= loss or size < longest_blind):
                break
        else:
            remainder = size if size < _ROUGH and not is_foreign else math.inf
            break
        coefficients, evaluations, residuals = coefficients + length * step, trial, latest
        rate = size / (sizes[-1] + 1e-300) if sizes else 0.5
        # A first step from another mesh builds the whole spline, and the second mends its rounding.
        sizes, is_foreign = [*sizes, max(size, 1) if is_foreign and is_linear else size], False
        is_rounding = rate > 0.7 and (is_linear or size < 1e-9) and len(sizes) > 1 + (not system.holds(start))
        remainder = size if is_rounding else size * min(rate / max(1 - rate, 0.1), 10)
        is_flat = rate > 0.7 and len(sizes) > 2 and latest @ latest > 0.999 * loss  # the mesh allows no more
        if len(sizes) > 1 and (remainder < accuracy or is_rounding or is_flat):
            break
    else:
        remainder = remainder if remainder < FAR else math.inf
    assert solver.jacobian and solver.factor
    return Fit(
        system.spline(coefficients),
        evaluations,
        residuals,
        scales,
        remainder,
        len(sizes),
        solver.jacobian,
        solver.factor,
    )


class _LinearSolver:
    """It keeps a linear problem's Jacobian, and an old factor for as long as conjugate gradients make up for it."""

    def __init__(self, system: System, scales: Array, factor: Factor | None) -> None:
        self._system, self._layout, self.factor, self._is_own = system, system.layout(scales), factor, False
        self.jacobian: Jacobian | None = None

    def step(self, evaluations: list[Evaluation], residuals: Array, is_near: bool) -> Array:
        if self.jacobian is None or not self._system.task.is_linear:
            self.jacobian, self._is_own = None, False  # its memory is free for the next
            self.jacobian = self._system.jacobian([each.slopes for each in evaluations])
        if self.factor and not self._is_own and is_near:
            step, is_solved = self.factor.least_squares(self.jacobian, -residuals, 6)
            if is_solved:
                return step
        if not (self.factor and self._is_own):
            self.factor = None
            self.factor, self._is_own = Factor(self.jacobian, self._layout, self._system.task.clock), True
        return self.factor.least_squares(self.jacobian, -residuals)[0]


def solve_system(system: System, start: Field, floors: Array, accuracy: float, factor: Factor | None = None) -> Fit:
    """Weigh the system at the start, and solve it. `floors` are the least sizes that the outputs are taken to have."""
    evaluations = system.evaluate(start)
    return gauss_newton(system, start, evaluations, weigh(system, evaluations, floors)[0], accuracy, factor)


def solve_from_afar(system: System, start: TensorSpline, sizes: Array, floors: Array, accuracy: float) -> Fit:
    """From a constant and a guess at the `sizes`. The weights are set again once the solution shows its own."""
    evaluations = system.evaluate(start)
    scales = weigh(system, evaluations, sizes)[0]
    fit = gauss_newton(system, start, evaluations, scales, max(accuracy, _ROUGH), most_steps=15)
    if fit.remainder > FAR:
        fit = _continued(system, start, evaluations, scales) or fit
    return solve_system(system, fit.spline, floors, accuracy, fit.factor) if fit.remainder < math.inf else fit


def _continued(system: System, start: TensorSpline, evaluations: list[Evaluation], scales: Array) -> Fit | None:
    """Newton's homotopy: the start's residual is taken away a share at a time. For a flow, that raises its speed."""
    first, done, stride, steps = system.residuals(evaluations), 0.0, 0.25, 0
    for _ in range(_STAGES):
        share = min(done + stride, 1)
        fit = gauss_newton(
            system, start, evaluations, scales, _ROUGH * stride, None, (1 - share) * first, _CONTINUATION_STEPS
        )
        steps += fit.steps
        if fit.remainder < _ROUGH:
            if share == 1:
                fit.steps = steps
                return fit
            start, evaluations, done, stride = fit.spline, fit.evaluations, share, stride * (2 if fit.steps < 5 else 1)
        elif (stride := stride / 4) < 1e-6:
            break
    return None
