"""What an eigenproblem gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.solution import Solution, for_json


@dataclass(frozen=True, repr=False)
class Modes(Sequence[Solution]):
    """An eigenproblem's solutions, by index. Each has a norm of one, and those of equal eigenvalues are orthogonal."""

    _solutions: list[Solution]

    @property
    def eigenvalues(self) -> Array:
        return np.array([next(iter(mode.constants.values())) for mode in self])

    @property
    def error_estimate(self) -> float:
        """The largest relative error of any mode or eigenvalue."""
        return max(mode.error_estimate for mode in self)

    @property
    def status(self) -> str:
        return next((mode.status for mode in self if not mode.converged), "converged")

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for mode in self for note in mode.notes))

    def verdict(self) -> str:
        return max(self, key=lambda mode: mode.error_estimate).verdict()

    def report(self) -> str:
        name = self[0].problem.eigenvalue
        lines = (
            f"{name} = {value:<18.12g} error {mode.error_estimate:.1g}"
            for value, mode in zip(self.eigenvalues, self, strict=True)
        )
        return "\n".join([self.verdict(), *lines, *self.notes])

    def as_dict(self) -> dict[str, Any]:
        """For JSON: the lowest mode's, with the whole spectrum's status."""
        spectrum = {"status": self.status, "error_estimate": for_json(self.error_estimate), "notes": self.notes}
        return self[0].as_dict() | spectrum | {"eigenvalues": [*map(for_json, self.eigenvalues.tolist())]}

    @overload
    def __getitem__(self, index: int) -> Solution: ...
    @overload
    def __getitem__(self, index: slice) -> list[Solution]: ...
    def __getitem__(self, index: int | slice) -> Solution | list[Solution]:
        return self._solutions[index]

    def __len__(self) -> int:
        return len(self._solutions)

    def __repr__(self) -> str:
        return f"Modes({self.status}; eigenvalues {', '.join(f'{value:.6g}' for value in self.eigenvalues)})"
