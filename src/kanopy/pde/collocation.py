"""Choosing the points at which the residuals are taken, and their weights."""

from dataclasses import replace

import numpy as np
import torch

from kanopy.pde.conditions import Constraint
from kanopy.pde.domain import Points, Region
from kanopy.pde.equations import Array, read_equation
from kanopy.pde.knots import cells
from kanopy.pde.least_squares import residuals
from kanopy.pde.residuals import Block, Evaluation, Trial
from kanopy.pde.vocabulary import NORMAL, Term
from kanopy.training import predict

_POOL = 3  # candidates for each point
_STIFFEST = 5  # times the median, that a row's coefficients may count


class Collocation:
    """Draws blocks over the domain up to `high`, which may end time early.

    Random points are as dense as the first layer's knots, or a front could slip between them. Their shares undo that.
    """

    def __init__(self, trial: Trial, generator: np.random.Generator) -> None:
        self._trial, self._generator, self._domain = trial, generator, trial.problem.domain
        self.high = self._domain.high.copy()

    def cells(self) -> list[Array]:
        return cells(self._trial.model, self._domain.low, self.high)

    def _block(self, constraint: Constraint, count: int, is_mesh: bool) -> Block:
        ends = [cell[[0, -1]] if is_mesh else cell for cell in self.cells()]
        parts = [self._domain.sample(region, count, self._generator, ends, is_mesh) for region in constraint.regions]
        in_turn = np.argsort(np.concatenate([np.arange(len(part.places)) for part in parts]), kind="stable")
        points = Points(*(np.concatenate(field)[in_turn] for field in zip(*parts, strict=True)))
        shares = np.ones(len(points.places))
        for end, values in zip(ends, points.places.T, strict=True):
            shares *= np.interp(values, (end[1:] + end[:-1]) / 2, np.diff(end) / np.diff(end).mean())
        return Block(constraint, points, shares / (shares.sum() or 1), np.ones(len(constraint.equations)))

    def _blocks(self, count: int, is_mesh: bool) -> list[Block]:
        inside, *conditions = self._trial.problem.constraints()
        each_count = max(count // (2 * max(sum(len(condition.regions) for condition in conditions), 2)), 32)
        return [
            self._block(inside, count, is_mesh),
            *(self._block(condition, each_count, is_mesh) for condition in conditions),
        ]

    def fresh(self, count: int) -> list[Block]:
        """Random points, with each equation's size as the trial now makes it. The first block is the inside."""
        return self._sized(self._blocks(count, False))

    @torch.no_grad()
    def _sized(self, blocks: list[Block]) -> list[Block]:
        model, places = self._trial.model, blocks[0].points.places
        order, growth = places[:, 0].argsort(), np.ones(len(places))
        values, units = predict(model, places), model.output_scale.abs().numpy(force=True)
        values = values - values[order[0]]
        if self._trial.problem.is_initial_value():
            # An early error grows with the solution, so it counts against the size that the solution had by then.
            growth[order] = np.maximum.accumulate((np.abs(values) / (4 * units + 1e-300)).max(1)[order]).clip(1)
        # An unknown that is still nothing, or always is, must not make every residual look large.
        spreads = np.hypot((values / growth[:, None]).std(0), 0.2 * units)
        blocks = [replace(blocks[0], scales=1 / growth), *blocks[1:]]
        return [self._with_sizes(block, spreads) for block in blocks if len(block)]

    def reach(self, term: Term) -> float:
        """The size of this derivative for a function of size one that makes about half a wave across the domain."""
        rates = 4 / (self.high - self._domain.low)
        return float(
            np.prod([rates[self._domain.space].min() if index == NORMAL else rates[index] for index in term.derivative])
        )

    @np.errstate(all="ignore")
    def _with_sizes(self, block: Block, spreads: Array) -> Block:
        """An equation's size is what its terms amount to, and at least what the weakest would for a smooth function."""
        values, equations = Evaluation(self._trial, block).values, block.constraint.equations
        slopes = [
            {name: np.abs(np.nan_to_num(slope, posinf=0, neginf=0)) for name, slope in equation.slopes(values).items()}
            for equation in equations
        ]
        relief = np.ones(
            len(block)
        )  # near a singular coefficient, such as 1 / r**2, a few rows would outweigh the rest
        for equation, slope in zip(equations, slopes, strict=True):
            stiffness = sum(slope[name] * self.reach(term) for name, term in equation.terms.items() if term.derivative)
            relief = np.fmin(relief, _STIFFEST * (np.median(stiffness) or np.inf) / np.asarray(stiffness))

        def rms(rows: Array) -> float:
            return float(np.average(np.nan_to_num(rows * relief, posinf=0, neginf=0) ** 2, None, block.shares)) ** 0.5

        sizes = []
        for equation, slope in zip(equations, slopes, strict=True):
            smooth = {
                name: rms(slope[name]) * spreads[term.unknown] * self.reach(term)
                for name, term in equation.terms.items()
            }
            terms = (
                rms(slope[name] * values[name] * block.scales) if term.derivative else smooth[name]
                for name, term in equation.terms.items()
            )
            sizes.append(sum(terms) + min(filter(None, smooth.values()), default=1))
        return replace(block, sizes=np.array(sizes), scales=block.scales * relief)

    def on_mesh(self, count: int) -> list[Block]:
        """Without the points where an equation has no value, such as r = 0 under a division."""
        blocks = self._sized(self._blocks(count, True))
        return list(filter(len, (block.rows(np.isfinite(residuals(self._trial, block)).all(0)) for block in blocks)))

    def adaptive(self, count: int) -> list[Block]:
        """Half of the points are drawn in proportion to their residuals."""
        blocks = []
        for pool in self.fresh(_POOL * count):
            if self._domain.dimensions(pool.constraint.regions[0]):
                errors, half = np.linalg.norm(residuals(self._trial, pool), axis=0), -(-len(pool) // (2 * _POOL))
                keys = np.log(errors + 1e-300) + self._generator.gumbel(size=len(pool))
                keys[:half] = np.inf  # the start of a Sobol sequence is even by itself
                for nodes in self._trial.model.nodes(self._trial.tensor(pool.points.places))[1:-1]:
                    ends = torch.cat([nodes.argmin(0), nodes.argmax(0)]).tolist()
                    keys[ends] = np.inf  # or their curves run wild there
                ranked = np.argsort(-keys)
                pool = pool.rows(ranked[np.isfinite(errors[ranked])][: 2 * half])
            blocks.append(replace(pool, shares=pool.shares / (pool.shares.sum() or 1)))
        return list(filter(len, blocks))

    def measured(self) -> list[Block]:
        """The data, with a block for each unknown that has any, in units of their spread."""
        problem, blocks = self._trial.problem, []
        places, values = problem.data or (np.empty(0), np.empty((0, len(problem.unknowns))))
        for name, column in zip(problem.unknowns, values.T, strict=True):
            if (is_known := np.isfinite(column)).any():
                constraint = Constraint("data", [Region()], [read_equation(name, problem.vocabulary, "data")])
                shares, size = (
                    np.full(len(column), 1 / np.isfinite(values).sum()),
                    np.nanstd(column) or np.nanmax(np.abs(column)) or 1,
                )
                blocks.append(
                    Block(constraint, Points(places, 0 * places), shares, np.array([size]), column).rows(is_known)
                )
        return blocks
