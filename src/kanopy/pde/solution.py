"""What a solve gives back."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from kanopy.arrays import Array
from kanopy.checks import one_of
from kanopy.network import KAN
from kanopy.pde.collocation.outcome import Outcome, Stage
from kanopy.pde.collocation.residuals import block_at, residuals, values_at
from kanopy.pde.geometry.domain import Points
from kanopy.pde.integrals import integrate
from kanopy.pde.language.equations import Equation, read_expression
from kanopy.pde.language.vocabulary import NORMAL
from kanopy.pde.splines.space.spline import TensorSpline
from kanopy.pde.statement.problem import Problem
from kanopy.training import predict

if TYPE_CHECKING:
    from kanopy.discovery import Discovery

_ENDINGS = {
    "converged": "Converged",
    "stalled": "NOT CONVERGED: more work no longer helped",
    "out of time": "NOT CONVERGED: the time ran out",
    "poor fit": "NOT CONVERGED: it misses the data, so try other first guesses or another equation",
    "ill-posed": "NOT CONVERGED: the problem does not fix one solution",
    "interrupted": "NOT CONVERGED: interrupted",
}


@dataclass(frozen=True, repr=False)
class Solution:
    """A network that solves a problem, and how far it is from the true solution.

    Attributes:
        model: a `KAN` from the variables to the unknowns, or to the real and imaginary part of each.
        constants: their fitted values, or a mode's eigenvalue.
        standard_errors: of constants that were fitted to data. One that the data cannot fix has an infinite one.
        error_estimates: each unknown's relative L2 error. With data, that is from the equations' solution at these
            constants, and leaves out the data's noise.
        residual: the root of the summed mean squares of all residuals, each relative to the size of its terms.
        residuals: the same for each equation and condition alone.
        data_error: the RMSE against the data, if there are any.
        status: "converged" if `error_estimate` meets the tolerance; else "stalled", "out of time", "interrupted",
            "ill-posed" or, if most of the data's variance is left unexplained, "poor fit".
        valid_until: how far a march through time came, if it stopped short. The estimate holds up to there.
        notes: on why it stopped, and on anything else that casts doubt on the solution.
    """

    problem: Problem
    model: KAN
    constants: dict[str, float]
    residual: float
    residuals: dict[str, float]
    data_error: float | None
    status: str
    seconds: float
    stages: list[Stage]
    notes: list[str]
    error_estimates: dict[str, float]
    standard_errors: dict[str, float]
    valid_until: float | None
    _outcome: Outcome
    _formulas: dict[Any, Any] = field(default_factory=dict)

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def error_estimate(self) -> float:
        """The largest of `error_estimates`."""
        return max(self.error_estimates.values())

    def _at(self, points: Any, function: Any) -> Any:
        """NaN outside the domain, and past `valid_until`."""
        places, domain = self.problem.as_points("points", points), self.problem.domain
        is_valid = domain.contains(places)
        if self.valid_until is not None:
            is_valid &= places[:, self.problem.marching_axis()] <= self.valid_until
        inside = function(places[is_valid].clip(domain.low, domain.high))
        values = np.full((len(places), inside.shape[1]), np.nan, inside.dtype)
        values[is_valid] = inside
        return values

    def predict(self, points: Any) -> Array:
        """(rows, unknowns), for points (rows, variables) in the domain's order. NaN outside the domain."""
        return self._at(points, lambda places: self.problem.as_unknowns(predict(self.model, places)))

    def error_at(self, points: Any) -> Array:
        """(rows, unknowns): an estimate of the solution minus the true one. NaN past three variables."""
        solved, reference = self._outcome.candidate.field, self._outcome.reference
        return self._at(
            points,
            lambda places: self.problem.as_unknowns(
                values_at(solved, places) - (values_at(reference, places) if reference else np.nan)
            ),
        )

    def residual_at(self, points: Any) -> Array:
        """(rows, equations): the left side minus the right, in the equations' own units."""
        return self._at(points, lambda places: self._values(self.problem.equations, Points(places, 0 * places)))

    def _values(self, equations: list[Equation], points: Points) -> Any:
        values = np.ascontiguousarray(
            residuals(self._outcome.candidate, block_at(points.places, equations, points.normals)).T
        )
        return values.view(np.complex128) if equations[-1].part == "imag" else values

    def evaluate(self, expression: Any, points: Any) -> Array:
        """An expression of the variables, the unknowns and their derivatives: (rows,).

        A vector gives (rows, components). `u_n` is NaN off the boundary.

        >>> from kanopy.pde import Problem, solve
        >>> rod = solve(Problem({"x": (0, 1)}, "-u'' = 2", {"boundary": "u = 0"}))
        >>> rod.evaluate("-3*u_x", [0.0, 1.0]).round(9).tolist(), round(rod.integrate("6*u"), 9)
        ([-3.0, 3.0], 1.0)
        """
        equations, is_vector = read_expression(expression, self.problem.vocabulary)
        has_normal = any(NORMAL in term.derivative for equation in equations for term in equation.terms.values())

        def at(places: Array) -> Any:
            normals = self.problem.domain.normals(places) if has_normal else 0 * places
            return np.where(
                normals.any(1, keepdims=True) | (not has_normal),
                self._values(equations, Points(places, normals)),
                np.nan,
            )

        values = self._at(points, at)
        return values if is_vector else values[:, 0]

    def integrate(self, expression: Any, over: str | None = None) -> Any:
        """Over a place, such as "x = 1", "boundary" or "t = 1, x < 0.5"; by default the domain, with all of its time.

        A place that is a point gives the value there.
        """
        problem, field, _ = self._outcome.candidate
        equations, is_vector, regions = problem.integrand(expression, over)
        mesh = field.mesh if isinstance(field, TensorSpline) else None

        def integrand(points: Points) -> Any:
            is_valid = self.valid_until is None or points.places[:, problem.marching_axis(), None] <= self.valid_until
            return np.where(is_valid, self._values(equations, points), np.nan)

        total = np.sum([integrate(integrand, equations, problem, region, mesh) for region in regions], 0)
        return total if is_vector else total.item()

    def formula(self, unknown: str | None = None, time_limit: float = 30, seed: int = 0) -> "Discovery":
        """A closed form for one unknown, by default the first, as `discover` gives it.

        It is `exact` only if, with those of the other unknowns, it meets the equations and conditions to rounding.
        A complex u has two, for "Re u" and "Im u".
        """
        from kanopy.pde.closed_forms import closed_forms

        if self.valid_until is not None:
            raise ValueError(f"there is no solution to name. {self.notes[-1]}")
        names = self.problem.outputs
        place = 0 if unknown is None else names.index(one_of("unknown", unknown, names))
        if (time_limit, seed) not in self._formulas:
            with torch.no_grad():
                self._formulas[time_limit, seed] = closed_forms(self._outcome, self.model, time_limit, seed)
        return self._formulas[time_limit, seed][place]

    def verdict(self) -> str:
        return (
            f"{_ENDINGS[self.status]}, after {self.seconds:.1f} s. Estimated relative error: {self.error_estimate:.2g}"
        )

    def report(self) -> str:
        lines = [self.verdict()]
        lines += [
            f"{error:10.2g}  {name}" for name, error in self.error_estimates.items() if len(self.error_estimates) > 1
        ]
        lines += [f"Relative residual on fresh points: {self.residual:.2g}"]
        lines += [f"{value:10.2g}  {name}" for name, value in self.residuals.items()]
        for name, value in self.constants.items():
            error = self.standard_errors.get(name)
            lines.append(f"{name} = {value:.9g}" if error is None else f"{name} = {value:.6g} +- {error:.2g}")
        lines += [] if self.data_error is None else [f"RMSE against the data: {self.data_error:.3g}"]
        return "\n".join([*lines, *self.notes])

    def as_dict(self) -> dict[str, Any]:
        """For JSON, which has no infinity: None stands for it."""
        errors = "error_estimate", "error_estimates", "residual", "residuals"
        names = "status", *errors, "constants", "standard_errors", "data_error", "valid_until", "seconds", "notes"
        return {name: for_json(getattr(self, name)) for name in names}

    def __repr__(self) -> str:
        return f"Solution({_ENDINGS[self.status].lower()}; estimated relative error {self.error_estimate:.2g})"


def for_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: for_json(each) for name, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
