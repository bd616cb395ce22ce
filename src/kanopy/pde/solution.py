"""What a solve gives back."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from kanopy.checks import one_of
from kanopy.network import KAN
from kanopy.pde.domain import Points
from kanopy.pde.equations import Array
from kanopy.pde.least_squares import residuals
from kanopy.pde.problem import Problem
from kanopy.pde.residuals import Block, Trial
from kanopy.training import predict

if TYPE_CHECKING:
    from kanopy.discovery import Discovery

_ENDINGS = {
    "converged": "Converged",
    "stalled": "NOT CONVERGED: more work no longer helped",
    "out of time": "NOT CONVERGED: the time ran out",
    "poor fit": "NOT CONVERGED: it misses the data, so try other first guesses or another equation",
    "interrupted": "NOT CONVERGED: interrupted",
}


class Stage(NamedTuple):
    seconds: float
    weights: int
    steps: int
    residual: float  # on fresh points, up to the time that the stage reached


@dataclass(frozen=True, repr=False)
class Solution:
    """A network that solves a problem, and how well it does on points that it was not trained on.

    Attributes:
        model: a `KAN` from the variables to the unknowns.
        constants: their fitted values.
        residual: the root of the summed mean squares of all residuals, each relative to the size of its terms.
        residuals: the same for each equation and condition alone.
        data_error: the RMSE against the data, if there are any.
        status: "converged" if the residual met the tolerance; else "stalled", "out of time", "interrupted" or, if
            most of the data's variance is left unexplained, "poor fit".
        notes: on anything else that casts doubt on the solution.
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
    _end: float | None  # of a march that stopped short
    _formulas: dict[Any, Any] = field(default_factory=dict)

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    def predict(self, points: Any) -> Array:
        """(rows, unknowns), for points (rows, variables) in the domain's order."""
        places = self.problem.as_points("points", points)
        return self._masked(places, predict(self.model, places))

    def _masked(self, places: Array, values: Array) -> Array:
        return values if self._end is None else np.where(places > self._end, np.nan, values)

    def residual_at(self, points: Any) -> Array:
        """(rows, equations): the left side minus the right, in the equations' own units."""
        places, inside = self.problem.as_points("points", points), self.problem.constraints()[0]
        block = Block(inside, Points(places, 0 * places), np.ones(len(places)), np.ones(len(inside.equations)))
        return self._masked(places, residuals(Trial(self.problem, self.model, self.constants), block).T)

    def formula(self, unknown: str | None = None, time_limit: float = 30, seed: int = 0) -> "Discovery":
        """A closed form for one unknown, by default the first, as `discover` gives it.

        It is `exact` only if, with those of the other unknowns, it meets the equations and conditions to rounding.
        """
        from kanopy.pde.closed_forms import closed_forms

        if self._end is not None:
            raise ValueError(f"there is no solution to name. {self.notes[-1]}")
        names = self.problem.unknowns
        place = 0 if unknown is None else names.index(one_of("unknown", unknown, names))
        if (time_limit, seed) not in self._formulas:
            with torch.no_grad():
                self._formulas[time_limit, seed] = closed_forms(self, time_limit, seed)
        return self._formulas[time_limit, seed][place]

    def report(self) -> str:
        lines = [
            f"{_ENDINGS[self.status]}, after {self.seconds:.1f} s. "
            f"Relative residual on fresh points: {self.residual:.2g}"
        ]
        lines += [f"{value:10.2g}  {name}" for name, value in self.residuals.items()]
        lines += [f"{name} = {value:.6g}" for name, value in self.constants.items()]
        lines += [] if self.data_error is None else [f"RMSE against the data: {self.data_error:.3g}"]
        return "\n".join([*lines, *self.notes])

    def as_dict(self) -> dict[str, Any]:
        """For JSON."""
        names = "status", "residual", "residuals", "constants", "data_error", "seconds", "notes"
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return f"Solution({_ENDINGS[self.status].lower()}; relative residual {self.residual:.2g})"
