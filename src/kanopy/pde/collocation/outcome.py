"""What a solver is asked for, and what it hands back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Candidate, Field


@dataclass(frozen=True)
class Settings:
    tolerance: float
    grids: Sequence[int] | None = None
    points: int | None = None
    sampling: str | None = None
    seed: int = 0


class Stage(NamedTuple):
    seconds: float
    weights: int
    steps: int
    residual: float  # relative, on the stage's own points
    error_estimate: float = math.inf


@dataclass
class Outcome:
    candidate: Candidate
    errors: Array  # (unknowns,): each one's estimated relative L2 error
    status: str = "stalled"  # why the solver stopped, if it did so short of the tolerance
    reference: Field | None = None  # a more accurate solution, from which the errors were taken
    end: float | None = None  # of a march that stopped short
    standard_errors: dict[str, float] = field(default_factory=dict)
    stages: list[Stage] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_unmet: bool = False  # whether a finer mesh leaves the same residuals

    @property
    def error(self) -> float:
        return float(self.errors.max())
