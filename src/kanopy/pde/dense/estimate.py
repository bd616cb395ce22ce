"""A dense network's error, which no richer network can cheaply show."""

import math

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.outcome import Outcome
from kanopy.pde.collocation.residuals import Field, values_at
from kanopy.pde.statement.problem import Problem

_LEAST_CONDITION = 0.3
_NEAR, _FAR = 3, 1000  # times the present residual: the earlier ones that tell how the error follows it


class Estimator:
    """The error is the residual times a condition number: how far the solution moved, for the residual that it lost.

    With few variables, the splines' solution is a `reference`, and gives the error itself down to its own.
    """

    def __init__(self, problem: Problem, places: Array, reference: Outcome | None) -> None:
        self._problem, self._places, self._history = problem, places, list[tuple[float, Array]]()
        self._reference = reference if reference and reference.end is None and reference.error < math.inf else None
        self._truth = values_at(self._reference.candidate.field, places) if self._reference else np.empty(0)

    def record(self, field: Field, residual: float) -> None:
        self._history.append((residual, values_at(field, self._places)))

    def _distances(self, values: Array, others: Array) -> Array:
        differences, norms = (
            np.linalg.norm(self._problem.as_unknowns(each), axis=0) for each in (values - others, values)
        )
        return differences / np.maximum(norms, 1e-3 * norms.max() + 1e-300)

    def errors(self, field: Field, residual: float) -> Array:
        """(unknowns,)."""
        values = values_at(field, self._places)
        earlier = sorted((each for each in self._history if each[0] > _NEAR * residual), key=lambda each: each[0])
        near = [each for each in earlier if each[0] < _FAR * residual] or earlier[:1]
        conditions = [self._distances(values, others) / before for before, others in near]
        errors = (
            residual * np.max(conditions, 0).clip(_LEAST_CONDITION)
            if near
            else np.full(len(self._problem.unknowns), max(residual, 1e-300) * 10)
        )
        errors = errors.clip(max=1)  # of a network that has hardly begun
        if self._reference:
            distances, blur = self._distances(values, self._truth), self._reference.errors
            errors = np.where(distances > 3 * blur, distances, np.minimum(errors, distances + blur))
            errors = np.maximum(errors, blur) if self._reference.status == "ill-posed" else errors
        return np.nan_to_num(errors, nan=np.inf, posinf=np.inf)
