"""The weighted residuals of some blocks, as Levenberg-Marquardt takes them."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kanopy.pde.equations import Array
from kanopy.pde.residuals import Block, Evaluation, Trial
from kanopy.training import GivesJacobian, NormalEquations, Score, Smoothing

_ROWS_AT_ONCE = 8192


@torch.no_grad()
def residuals(trial: Trial, block: Block) -> Array:
    """(equations, rows), in units of each equation's size."""
    return (
        np.concatenate([Evaluation(trial, chunk).residuals() for chunk in block.chunks(_ROWS_AT_ONCE)], 1)
        * block.scales
        / block.sizes[:, None]
    )


@np.errstate(over="ignore", invalid="ignore")
def loss(trial: Trial, blocks: list[Block]) -> float:
    total = sum(float((residuals(trial, block) ** 2 @ block.shares).sum()) for block in blocks)
    return np.inf if np.isnan(total) else total


class LeastSquares(GivesJacobian):
    def __init__(self, trial: Trial, blocks: list[Block], smoothing: Smoothing) -> None:
        self.trial, self.smoothing = trial, smoothing
        self.blocks = [chunk for block in blocks for chunk in block.chunks(_ROWS_AT_ONCE)]
        self.last_scored = np.empty(0)  # the weighted residuals, in the order of the Jacobian's rows

    @cached_property
    def rows(self) -> int:
        return sum(len(block) * len(block.sizes) for block in self.blocks)

    @property
    def degrees_of_freedom(self) -> int:
        return self.rows

    @np.errstate(over="ignore", invalid="ignore")
    def score(self) -> Score:
        weighted = [(residuals(self.trial, block) * np.sqrt(block.shares * self.rows)).ravel() for block in self.blocks]
        self.last_scored = np.concatenate(weighted)
        return Score(value := float(np.square(self.last_scored).mean()), value)

    def normal_equations(self) -> NormalEquations:
        return _Linearised(self)


class _Linearised(NormalEquations):
    def __init__(self, task: LeastSquares) -> None:
        self._task, model = task, task.trial.model
        # A basis's own parameters, such as the ends of ReLU bumps, stay as they are.
        weights = [parameter for name, parameter in model.named_parameters() if ".basis." not in name]
        super().__init__([task.trial.scaled_constants, *weights], task.rows, model.layers[0].backend, keeps_all=True)

    @torch.enable_grad()
    def jacobians(self) -> Iterator[Tensor]:
        unwritten = self.buffer.zero_()
        for block in self._task.blocks:
            evaluation = Evaluation(self._task.trial, block)
            parts = block.constraint.equations, evaluation.residuals(), block.weights() * self._task.rows**0.5
            for equation, residual, weights in zip(*parts, strict=True):
                jacobian, unwritten = unwritten[: len(block)], unwritten[len(block) :]
                evaluation.add_jacobian(equation, weights, jacobian, self.columns)
                jacobian[:, self.size] = self._task.trial.tensor(residual * weights)
        yield self.buffer

    def second_order(self, move: Tensor) -> Tensor:
        jacobian, start = self.buffer[:, : self.size], self.buffer[:, self.size]
        return (self._task.trial.tensor(self._task.last_scored) - start - jacobian @ move) @ jacobian
