"""The weighted residuals of some blocks, as Levenberg-Marquardt takes them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from kanopy.arrays import Array
from kanopy.pde.collocation.clock import Clock
from kanopy.pde.collocation.residuals import Block, residuals
from kanopy.pde.dense.trial import Trial
from kanopy.training import GivesJacobian, NormalEquations, Score, Smoothing


class LeastSquares(GivesJacobian):
    def __init__(self, trial: Trial, blocks: list[Block], smoothing: Smoothing, clock: Clock) -> None:
        self.trial, self.smoothing, self.clock = trial, smoothing, clock
        self.blocks = [chunk for block in blocks for chunk in block.chunks()]
        self.last_scored = np.empty(0)  # the weighted residuals, in the order of the Jacobian's rows

    @property
    def rows(self) -> int:
        return sum(len(block) * len(block.constraint.equations) for block in self.blocks)

    @property
    def degrees_of_freedom(self) -> int:
        return self.rows

    @np.errstate(over="ignore", invalid="ignore")
    def score(self) -> Score:
        self.clock.check()
        candidate = self.trial.candidate()
        weighted = [(residuals(candidate, block) * np.sqrt(block.shares * self.rows)).ravel() for block in self.blocks]
        self.last_scored = np.concatenate(weighted)
        return Score(value := float(np.square(self.last_scored).mean()), value)

    def normal_equations(self) -> "Linearised":
        return Linearised(self)


class Linearised(NormalEquations):
    def __init__(self, task: LeastSquares) -> None:
        self._task, model = task, task.trial.model
        # A basis's own parameters, such as the ends of ReLU bumps, stay as they are.
        weights = [parameter for name, parameter in model.named_parameters() if ".basis." not in name]
        super().__init__([task.trial.scaled_constants, *weights], task.rows, model.layers[0].backend, keeps_all=True)

    @torch.enable_grad()
    def jacobians(self) -> Iterator[Tensor]:
        task, unwritten = self._task, self.buffer.zero_()
        for block in task.blocks:
            task.clock.check()
            shape = len(block.constraint.equations), len(block)
            weights = np.broadcast_to(np.sqrt(block.shares * task.rows) * block.scales / block.sizes, shape)
            rows, unwritten = unwritten[: weights.size], unwritten[weights.size :]
            rows[:, self.size] = task.trial.tensor(
                task.trial.write_jacobian(block, weights, rows, self.columns).ravel()
            )
        yield self.buffer

    def second_order(self, move: Tensor) -> Tensor:
        jacobian, start = self.buffer[:, : self.size], self.buffer[:, self.size]
        return (self._task.trial.tensor(self._task.last_scored) - start - jacobian @ move) @ jacobian

    def sensitivities(self) -> Array:
        """(rows, constants): the slopes of the weighted residuals in the constants, as the weights follow them."""
        jacobian, count = next(self.jacobians())[:, : self.size].detach().cpu(), len(self._task.trial.units)
        own, others = jacobian[:, :count], jacobian[:, count:]
        gram = others.T @ others
        gram.diagonal().mul_(1 + 1e-11).add_(1e-14 * gram.diagonal().mean())  # a network has many weights to spare
        slopes = own - others @ torch.linalg.solve(gram, others.T @ own)
        return slopes.numpy() / (self._task.trial.units * self._task.rows**0.5)
