"""A network and constants that are being solved for, and the gradients of their residuals."""

import copy
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter

from kanopy.arrays import Array
from kanopy.network import KAN
from kanopy.pde.collocation.residuals import Block, Candidate, Derivatives, Evaluation, Side
from kanopy.pde.dense.jets import Columns, Jets
from kanopy.pde.language.vocabulary import Derivative
from kanopy.pde.statement.problem import Problem


class Network(NamedTuple):
    """A field."""

    model: KAN

    def jets(self, side: Side, wanted: Collection[Derivative]) -> Jets:
        return Jets(self.model, torch.tensor(side.nearby, device=self.model.input_shift.device), wanted)

    @torch.no_grad()
    def derivatives(self, side: Side, wanted: Collection[Derivative]) -> Derivatives:
        return _arrays(self.jets(side, wanted))


def _arrays(jets: Jets) -> Derivatives:
    return {derivative: values.numpy(force=True) for derivative, values in jets.outputs.items()}


class Trial:
    """The constants are held in units of their first guesses."""

    def __init__(self, problem: Problem, model: KAN, constants: Mapping[str, float]) -> None:
        self.problem, self.model, self._names = problem, model, list(constants)
        guesses = np.array(list(constants.values()), np.float64)
        self.units = np.where(guesses, np.abs(guesses), 1)
        self.scaled_constants = Parameter(torch.from_numpy(guesses / self.units).to(model.input_shift.device))

    def copy(self) -> "Trial":
        return Trial(self.problem, copy.deepcopy(self.model), self.constants())

    def tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(values).to(self.scaled_constants.device)

    def constants(self) -> dict[str, float]:
        return dict(zip(self._names, (self.scaled_constants.numpy(force=True) * self.units).tolist(), strict=True))

    def candidate(self) -> Candidate:
        return Candidate(self.problem, Network(self.model), self.constants())

    def write_jacobian(self, block: Block, weights: Array, jacobian: Tensor, columns: Columns) -> Array:
        """Of the residuals times `weights`, (equations, rows), which it returns."""
        sides = block.sides(self.problem.domain)
        passes = [Network(self.model).jets(side, block.wanted) for side in sides]
        evaluation = Evaluation(self.problem, self.constants(), block, sides, [*map(_arrays, passes)])
        parts = evaluation.slopes, weights, jacobian.split(len(block))
        for slopes, row_weights, rows in zip(*parts, strict=True):
            for jets, of_side in zip(passes, slopes, strict=True):
                cotangents: dict[Derivative, Array] = {}
                for name, slope in of_side.items():
                    if name in self._names:
                        place = self._names.index(name)
                        rows[:, columns[self.scaled_constants].start + place] += self.tensor(
                            slope * row_weights * self.units[place]
                        )
                        continue
                    output, derivatives = block.parts[name]
                    for derivative, factor in derivatives:
                        cotangent = cotangents.setdefault(derivative, np.zeros((len(block), self.model.widths[-1])))
                        cotangent[:, output] += slope * row_weights * factor
                jets.add_jacobian({name: self.tensor(each) for name, each in cotangents.items()}, rows, columns)
        return evaluation.residuals * weights
