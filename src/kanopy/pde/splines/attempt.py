"""A solution on one mesh, and its error: its distance from a more accurate one, the reference."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Block, Field, values_at
from kanopy.pde.collocation.uncertainty import Uncertainty
from kanopy.pde.language.equations import highest_order
from kanopy.pde.splines.algebra.banded import Factor
from kanopy.pde.splines.algebra.newton import FAR, Fit, gauss_newton, moments, solve_from_afar, solve_system, weigh
from kanopy.pde.splines.algebra.system import System, Task
from kanopy.pde.splines.algebra.weights import largest_misfit
from kanopy.pde.splines.space.indicators import local_errors, loss_peaks
from kanopy.pde.splines.space.mesh import Mesh
from kanopy.pde.splines.space.refinement import enriched
from kanopy.pde.splines.space.spline import TensorSpline
from kanopy.pde.splines.start import Start
from kanopy.pde.statement.problem import Problem

NOT_UNIQUE, ILL_CONDITIONED, UNMET = "not unique", "ill-conditioned", "unmet"
_WEAK = 1e-2  # a singular value; those of a well-conditioned problem are about one or more
_FREE = 1e-10  # one that the mesh's own error, or rounding, may explain
_ASTRAY = 1e-2  # a remainder of Newton's method that the reference cannot be trusted to make up
_UNTRIED = 8  # the error over the distance from the reference, at a singular point whose strength is not yet known
_NOISE = 0.03 * float(np.finfo(np.float64).eps)  # the share of rounding that the two solutions may have in common
_WEAKER = 0.2  # the reference's weakest singular value over the solution's, if the mesh is what holds that mode
_SAME_RESIDUALS = 0.3  # their relative change from the solution to the reference, if no mesh will remove them


class Doubt(NamedTuple):
    """A part of the error that the reference may share, so that their distance does not show it."""

    error: float = 0.0
    cause: str = ""


@dataclass
class Attempt:
    spline: TensorSpline
    reference: TensorSpline | None
    distances: Array  # (unknowns,): relative, from the reference
    doubt: Doubt = field(default_factory=Doubt)
    local_errors: dict[int, Array] = field(default_factory=dict)  # by variable, as `local_errors` gives them
    losses: list[Array] = field(default_factory=list)  # the squared residuals in each cell of each variable
    residual: float = math.inf
    steps: int = 0
    slabs: int = 1
    step_error: float = 0.0  # the local error of its slabs, along time
    end: float | None = None  # of a march that stopped short
    constants: Mapping[str, float] = field(default_factory=dict)
    uncertainty: Uncertainty = field(default_factory=Uncertainty)
    eigenvalues: Array | None = None  # then the splines hold every mode's outputs, and `distances` has one for each

    @property
    def errors(self) -> Array:
        return np.nan_to_num(np.maximum(self.distances, self.doubt.error), nan=np.inf, posinf=np.inf)

    @property
    def error(self) -> float:
        return float(self.errors.max())


class Summary(NamedTuple):
    """What a comparison needs of a fit, which can then free its matrices."""

    spline: TensorSpline
    scales: Array
    local_errors: list[Array]
    losses: list[Array]
    residual: float
    steps: int
    weakest: float
    doubt: Doubt


def cell_losses(system: System, squares: Any) -> list[Any]:
    """The equations' and conditions' squared residuals, summed over each cell of each variable."""
    places = np.concatenate(
        [each.block.points.places for each, rows in zip(system.blocks, system.weights, strict=True) for _ in rows]
    )
    squares = squares * ~system.is_data()
    return [
        np.bincount(axis.cells(values), squares, len(axis.widths))
        for axis, values in zip(system.mesh.axes, places.T, strict=True)
    ]


def lags(problem: Problem) -> Array:
    """By how much each output's order falls short of the highest, as a pressure's does."""
    axes = problem.domain.space
    orders = np.array(
        [
            max((highest_order(problem.equations, each, axis) for axis in axes), default=0)
            for each in range(len(problem.outputs))
        ]
    )
    return (orders.max() - orders).clip(0, 1) * (len(axes) > 1)


def _weakest(system: System, fit: Fit) -> float:
    """The residual of the weakest mode, at a relative size of one within the domain."""
    inside, mode = system.blocks[0], fit.factor.mode
    values = inside.designs[0].evaluate(mode.reshape(system.shape), [()])[()] / fit.scales
    return fit.factor.weakest / (math.sqrt(np.average((values**2).sum(1), None, inside.block.shares)) or 1) + 1e-300


def summarise(system: System, fit: Fit, scales: Array | None = None) -> Summary:
    factor, scales = fit.factor, fit.scales if scales is None else scales
    errors = local_errors(fit.spline, system.problem.domain, system.quadrature.cut_cells, scales, lags(system.problem))
    weakest = _weakest(system, fit)
    noise = _NOISE * math.sqrt(fit.spline.coefficients.ravel() ** 2 @ fit.jacobian.diagonal() / fit.jacobian.rows)
    doubt = max(Doubt(noise / weakest, ILL_CONDITIONED), Doubt(fit.remainder * (fit.remainder > _ASTRAY)))
    doubt = Doubt(1.0, NOT_UNIQUE) if factor.is_singular else doubt
    losses = [] if system.task.marching_axis is not None else cell_losses(system, fit.residuals**2)
    return Summary(
        fit.spline,
        scales,
        errors,
        losses,
        float(np.linalg.norm(fit.residuals[~system.is_data()])),
        fit.steps,
        weakest,
        doubt,
    )


class Comparison(NamedTuple):
    reference: Fit
    differences: Array  # (outputs,): mean squares
    norms: Array
    doubt: Doubt


def compare(
    system: System,
    solved: Summary,
    floors: Array,
    accuracy: float,
    factor: Factor | None = None,
    refit: Callable[[System, Fit], Fit] | None = None,
) -> Comparison:
    """Solve a richer system, from a solution. `refit` then fits any constants again."""
    before = system.evaluate(solved.spline)
    scales, variations = weigh(system, before, floors)
    fit = gauss_newton(system, solved.spline, before, scales, accuracy, factor)
    fit = refit(system, fit) if refit else fit
    inside, shares = fit.evaluations[0], fit.evaluations[0].block.shares
    differences = shares @ (inside.derivatives[0][()] - before[0].derivatives[0][()]) ** 2 / shares.sum()
    doubts, weakest = [solved.doubt, Doubt(fit.remainder)], _weakest(system, fit)
    if fit.factor.is_singular:
        doubts.append(Doubt(1.0, NOT_UNIQUE))
    elif weakest < np.clip(_WEAKER * solved.weakest, _FREE, _WEAK):
        # Only the mesh's own error holds the weakest mode, so both may have the same wrong amount of it.
        doubts.append(Doubt(1.0, ILL_CONDITIONED))
    first = system.residuals(before)
    if system.task.marching_axis is None and not system.problem.vocabulary.constants and differences.any():
        # A solution that is exact, as a polynomial may be, differs from the reference only by that one's rounding.
        differences *= min(1, (_UNTRIED * np.linalg.norm(first) / weakest) ** 2 / (differences / scales**2).sum())
    if system.problem.data is None and np.linalg.norm(fit.residuals - first) < _SAME_RESIDUALS * np.linalg.norm(first):
        doubts.append(Doubt(largest_misfit(system, fit.evaluations, variations), UNMET))
    return Comparison(fit, differences, moments(inside)[0] ** 2, max(doubts))


def warm_or_cold(system: System, start: Start, guess: Field | None, accuracy: float) -> Fit:
    fit = None if guess is None else solve_system(system, guess, start.floors, accuracy)
    if fit is None or fit.remainder > FAR:
        fit = None  # frees its matrices
        fit = solve_from_afar(
            system, TensorSpline.constant(system.mesh, start.levels), start.sizes, start.floors, accuracy
        )
    return fit


def solve_whole(task: Task, start: Start, mesh: Mesh, accuracy: float, previous: Attempt | None) -> Attempt:
    """All of the domain at once."""
    system = System(task, mesh)
    guess = previous.reference if previous and previous.error < math.inf else start.guess
    solved = summarise(system, warm_or_cold(system, start, guess, accuracy))
    inside = system.blocks[0].block
    del system
    richer = System(task, enriched(mesh, solved.local_errors), is_reference=True)
    attempt = attempt_of(start, solved, compare(richer, solved, start.floors, accuracy))
    if len(mesh.axes) > 1 and not task.settings.grids:
        factor = (
            _shortfall(attempt, previous, inside, solved.scales) if previous else _first_shortfall(mesh, solved.losses)
        )
        attempt.doubt = max(attempt.doubt, Doubt(factor * attempt.distances.min()))
    return attempt


def _shortfall(attempt: Attempt, previous: Attempt, inside: Block, scales: Array) -> float:
    """The error over the distance from the reference, which at a strong singular point is hardly the better one.

    If convergence is that slow, it is the way that the solution came since the last attempt, over the fall.
    """
    distance, earlier = attempt.distances.min(), previous.distances.min()
    if not earlier / 100 < distance < 100 * earlier or earlier > 0.1:
        return 1
    output = int(attempt.distances.argmin()) * len(scales) // len(attempt.distances)
    now, before = (values_at(each.spline, inside.points.places)[:, output] for each in (attempt, previous))
    moved = math.sqrt(np.average((now - before) ** 2, None, inside.shares)) / scales[output]
    return min(moved / max(earlier - distance, earlier / 2), 10 * _UNTRIED)


def _first_shortfall(mesh: Mesh, losses: list[Array]) -> float:
    shares = (loss @ loss_peaks(axis, loss) / (loss.sum() or 1) for axis, loss in zip(mesh.axes, losses, strict=True))
    return _UNTRIED if sum(share > 0.3 for share in shares) > 1 else 1


def attempt_of(start: Start, solved: Summary, compared: Comparison) -> Attempt:
    distances = start.relative_errors(compared.differences, compared.norms)
    errors = dict(enumerate(solved.local_errors))
    return Attempt(
        solved.spline,
        compared.reference.spline,
        distances,
        compared.doubt,
        errors,
        solved.losses,
        solved.residual,
        solved.steps,
    )
