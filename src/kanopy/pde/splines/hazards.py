"""What a slab can step over with no sign in its local error: a mode that grows from nearly nothing, and a switch."""

import math

import numpy as np
from scipy.optimize import brentq

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Candidate, Evaluation, Field, block_at, residuals
from kanopy.pde.geometry.surfaces import branches
from kanopy.pde.language.continuity import switches
from kanopy.pde.language.equations import Equation, SymbolicEquation
from kanopy.pde.language.expressions import names_in
from kanopy.pde.splines.space.mesh import Axis
from kanopy.pde.statement.problem import Problem

_PLACES, _TIMES = 12, 129  # at which growth rates and switches are looked at


@np.errstate(all="ignore")
def growth_rate(problem: Problem, inside: Evaluation, axis: int, length: float, scales: Array) -> float:
    """The modulus of the fastest growing mode's exponent, with the slopes frozen and no variation in space.

    Least squares damps such a mode in a slab that is too long for it. In a PDE it must grow on a quarter of the domain.
    """
    outputs, order, shares = len(problem.outputs), problem.order(axis), inside.block.shares
    if len(problem.equations) != outputs:
        return 0.0
    rows = np.searchsorted(shares.cumsum(), (np.arange(_PLACES) + 0.5) / _PLACES * shares.sum())
    slopes = np.zeros((_PLACES, outputs, order + 1, outputs))  # of each equation, in each derivative along time
    for number, (equation, (own,)) in enumerate(zip(problem.equations, inside.slopes, strict=True)):
        for name, (output, derivative) in equation.terms.items():
            if set(derivative) <= {axis}:
                slopes[:, number, len(derivative), output] = (
                    own[name][rows] * scales[output] / length ** len(derivative)
                )
    slopes = np.nan_to_num(slopes / (np.abs(slopes).max((2, 3), keepdims=True) + 1e-300)).reshape(_PLACES, outputs, -1)
    # The companion pencil A z = s E z, for s = exponent * length. A shift inverts it even where E is singular.
    size = order * outputs
    a, e = np.tile(np.eye(size, k=outputs), (_PLACES, 1, 1)), np.tile(np.eye(size), (_PLACES, 1, 1))
    a[:, -outputs:], e[:, -outputs:, -outputs:] = -slopes[..., :size], slopes[..., size:]
    inverses = np.linalg.eigvals(np.linalg.pinv(a + 0.7 * e) @ e)
    exponents = np.where(np.abs(inverses) > 1e-6, 1 / inverses - 0.7, 0) / length
    is_growing = exponents.real > np.maximum(2 / problem.domain.box.lengths[axis], 1e-4 * np.abs(exponents))
    return float(np.quantile((np.abs(exponents) * is_growing).max(1), 0.75 if len(problem.variables) > 1 else 1))


class Switches:
    """Those of an ODE that depend on its unknowns, and so cannot be found beforehand."""

    def __init__(self, problem: Problem) -> None:
        written = (equation.written for equation in problem.equations if equation.written is not None)
        levels = dict.fromkeys(
            each for whole in written for switch in switches(whole, has_abs=False) for each in branches(switch)
        )
        self._problem, is_watched = problem, len(problem.variables) == 1 and not problem.vocabulary.is_complex
        self._levels: list[Equation] = [
            SymbolicEquation("a switch", each, problem.vocabulary)
            for each in levels
            if is_watched and any(map(problem.vocabulary.term, names_in(each)))
        ]

    def __bool__(self) -> bool:
        return bool(self._levels)

    def first(self, field: Field, time: Axis) -> float:
        """The time of the first switch in a slab, or just past its end, where its last polynomial still holds."""
        if not self:
            return math.inf
        times = time.breaks[0] + time.length * np.linspace(0, 1.05, _TIMES)
        values = self._values(field, times)
        blur = np.abs(values).max(1, keepdims=True) * np.where(times == times[0], 1e-3, 1e-9)  # it may start at one
        signs = np.sign(values) * (np.abs(values) > blur)
        has_both = (np.maximum.accumulate(signs, 1) > 0) & (np.minimum.accumulate(signs, 1) < 0)
        if not has_both.any():
            return math.inf
        after = int(has_both.any(0).argmax())
        level = int(has_both[:, after].argmax())
        before = np.flatnonzero(signs[level, :after])[-1]
        return brentq(
            lambda at: self._values(field, np.array([at]))[level, 0],
            times[before],
            times[after],
            xtol=1e-15 * time.length,
        )

    def _values(self, field: Field, times: Array) -> Array:
        return residuals(Candidate(self._problem, field, {}), block_at(times[:, None], self._levels))
