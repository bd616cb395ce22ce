"""One constraint's residuals on a set of points, and their gradients in the weights."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter

from kanopy.network import KAN
from kanopy.pde.conditions import Constraint
from kanopy.pde.domain import Domain, Points
from kanopy.pde.equations import Array, Equation
from kanopy.pde.jets import Columns, Derivative, Jets
from kanopy.pde.problem import Problem
from kanopy.pde.vocabulary import NORMAL, Term


class Trial:
    """What is being solved for: a network, and the constants in units of their first guesses."""

    def __init__(self, problem: Problem, model: KAN, constants: dict[str, float]) -> None:
        self.problem, self.model = problem, model
        guesses = np.array(list(constants.values()), np.float64)
        self.units = np.where(guesses, np.abs(guesses), 1)
        self.scaled_constants = Parameter(torch.from_numpy(guesses / self.units).to(model.input_shift.device))

    def copy(self) -> "Trial":
        return Trial(self.problem, copy.deepcopy(self.model), self.constants())

    def known_values(self, places: Array) -> dict[str, Any]:
        constants = {
            name: np.full(len(places), value) for name, value in (self.constants() | self.problem.parameters).items()
        }
        return dict(zip(self.problem.variables, places.T, strict=True)) | constants

    def tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(values).to(self.scaled_constants.device)

    def constants(self) -> dict[str, float]:
        return dict(
            zip(self.problem.constants, (self.scaled_constants.numpy(force=True) * self.units).tolist(), strict=True)
        )


@dataclass(frozen=True)
class Block:
    """A constraint at some points. Each squared residual counts times its row's share, over its equation's size."""

    constraint: Constraint
    points: Points
    shares: Array  # (rows,)
    sizes: Array  # (equations,)
    targets: Array | float = 0.0  # (rows,), of measurements
    scales: Array | float = 1.0  # (rows,): factors on the residuals, where the equation's size varies much

    def __len__(self) -> int:
        return len(self.shares)

    def rows(self, chosen: Any) -> Self:
        points, targets = (
            Points(*(point[chosen] for point in self.points)),
            np.broadcast_to(self.targets, len(self))[chosen],
        )
        scales = np.broadcast_to(self.scales, len(self))[chosen]
        return replace(self, points=points, shares=self.shares[chosen], targets=targets, scales=scales)

    def chunks(self, rows: int) -> Iterator[Self]:
        return (self.rows(slice(start, start + rows)) for start in range(0, len(self), rows))

    def sides(self, domain: Domain) -> list[tuple[int, Array]]:
        """The places whose values are summed, each with its sign."""
        places, period = self.points.places, self.constraint.period
        if period is None:
            return [(1, places)]
        return [(1, places), (-1, np.where(np.arange(places.shape[1]) == period, domain.high, places))]

    def weights(self) -> Array:
        """(equations, rows)."""
        return np.sqrt(self.shares) * self.scales / self.sizes[:, None]


def plain_derivatives(term: Term, normals: Array) -> list[tuple[Derivative, Any]]:
    """A term as plain derivatives, each with its factor."""
    plain, count = tuple(axis for axis in term.derivative if axis != NORMAL), term.derivative.count(NORMAL)
    axes = np.flatnonzero(normals.any(0)).tolist() if count else []
    return [
        (tuple(sorted((*plain, *taken))), normals[:, list(taken)].prod(1) if count else 1.0)
        for taken in product(axes, repeat=count)
    ]


class Evaluation:
    """A trial on a block. `values` holds everything that the equations name."""

    def __init__(self, trial: Trial, block: Block) -> None:
        self._trial, self._block = trial, block
        (places, normals), constraint, domain = block.points, block.constraint, trial.problem.domain
        terms = {name: term for equation in constraint.equations for name, term in equation.terms.items()}
        self._parts = {name: (term.unknown, plain_derivatives(term, normals)) for name, term in terms.items()}
        derivatives = {derivative for _, parts in self._parts.values() for derivative, _ in parts}
        self._sides = [
            (sign, Jets(trial.model, trial.tensor(places), derivatives)) for sign, places in block.sides(domain)
        ]
        self.values = trial.known_values(places)
        for name, (unknown, parts) in self._parts.items():
            self.values[name] = sum(
                sign * factor * jets.outputs[derivative].numpy(force=True)[:, unknown]
                for sign, jets in self._sides
                for derivative, factor in parts
            )

    def residuals(self) -> Array:
        """(equations, rows), before their weights."""
        return (
            np.stack([equation.residual(self.values) for equation in self._block.constraint.equations])
            - self._block.targets
        )

    def add_jacobian(self, equation: Equation, weights: Array, jacobian: Tensor, columns: Columns) -> None:
        trial = self._trial
        cotangents: dict[Derivative, Array] = {}
        for name, slope in equation.slopes(self.values).items():
            slope = np.nan_to_num(slope, posinf=0, neginf=0) * weights
            if name in self._parts:
                unknown, parts = self._parts[name]
                for derivative, factor in parts:
                    rows = cotangents.setdefault(derivative, np.zeros((len(weights), trial.model.widths[-1])))
                    rows[:, unknown] += slope * factor
            else:
                place = list(trial.problem.constants).index(name)
                jacobian[:, columns[trial.scaled_constants].start + place] = trial.tensor(slope * trial.units[place])
        for sign, jets in self._sides:
            jets.add_jacobian(
                {name: trial.tensor(sign * cotangent) for name, cotangent in cotangents.items()}, jacobian, columns
            )
