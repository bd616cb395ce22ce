"""The points at which a dense network's residuals are taken."""

from dataclasses import replace

import numpy as np
import torch

from kanopy.arrays import Array
from kanopy.pde.collocation.fresh import random_blocks, sized
from kanopy.pde.collocation.residuals import Block, residuals
from kanopy.pde.dense.knots import cells
from kanopy.pde.dense.trial import Trial

_POOL = 3  # candidates for each point


class Collocation:
    """Random points are as dense as the first layer's knots, or a front could slip between them."""

    def __init__(self, trial: Trial, generator: np.random.Generator) -> None:
        self._trial, self._generator, self._domain = trial, generator, trial.problem.domain

    def cells(self) -> list[Array]:
        return cells(self._trial.model, self._domain.low, self._domain.high)

    def fresh(self, count: int, is_mesh: bool = False) -> list[Block]:
        """With each equation's size as the trial now makes it. The first block is the inside."""
        trial = self._trial
        blocks = random_blocks(trial.problem, count, self._generator, None if is_mesh else self.cells(), is_mesh)
        return sized(trial.candidate(), blocks, trial.model.output_scale.abs().numpy(force=True))

    def on_mesh(self, count: int) -> list[Block]:
        """Without the points where an equation has no value, such as r = 0 under a division."""
        blocks, candidate = self.fresh(count, True), self._trial.candidate()
        return list(filter(len, (block.rows(np.isfinite(residuals(candidate, block)).all(0)) for block in blocks)))

    def adaptive(self, count: int) -> list[Block]:
        """Half of the points are drawn in proportion to their residuals."""
        blocks = []
        for pool in self.fresh(_POOL * count):
            if self._domain.dimensions(pool.constraint.regions[0]):
                errors = np.linalg.norm(residuals(self._trial.candidate(), pool), axis=0)
                keys, half = (
                    np.log(errors + 1e-300) + self._generator.gumbel(size=len(pool)),
                    -(-len(pool) // (2 * _POOL)),
                )
                keys[:half] = np.inf  # the start of a Sobol sequence is even by itself
                for nodes in self._trial.model.nodes(self._trial.tensor(pool.points.places))[1:-1]:
                    ends = torch.cat([nodes.argmin(0), nodes.argmax(0)]).tolist()
                    keys[ends] = np.inf  # or their curves run wild there
                ranked = np.argsort(-keys)
                pool = pool.rows(ranked[np.isfinite(errors[ranked])][: 2 * half])
            blocks.append(replace(pool, shares=pool.shares / (pool.shares.sum() or 1)))
        return list(filter(len, blocks))
