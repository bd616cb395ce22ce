"""The weight of each residual, from the problem's own sizes, so that units never matter.

An equation's response is its change when each output moves by its own size, in half a wave over some lengths. The
stiffest equation is taken in the L2 norm, over its response to a wave as long as the mesh. Every other equation, and
every condition, gets the same response as that one to a wave as short as a cell. For Poisson's equation those are the
weights h^-3/2 and h^-1/2 on Dirichlet and Neumann conditions, under which least squares keeps its full order.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Evaluation
from kanopy.pde.collocation.sizes import reaches
from kanopy.pde.splines.algebra.system import System

# Found on re-entrant corners, holes and flows. Boundary conditions at their full weight pass a singular point's error
# on to the whole domain. An equation of lower order at its plain weight, as a flow's continuity, loses mass.
_CONDITIONS, _LOWER_ORDER = 0.3, 3
_AT_SLANTED_CORNERS = 0.02  # there a polynomial can meet two edges' conditions only by vanishing with its gradient
_POWERS = 0.4, 0.9  # of a cell's two smallest sides. Above 0.5 for the first, a thin strip of cells could kink for free


def responses(evaluation: Evaluation, scales: Array, lengths: Sequence[Array]) -> Array:
    """(equations, rows), with `lengths` for each side."""
    block, squares = evaluation.block, np.zeros((len(evaluation.slopes), len(evaluation.block)))
    for side, of_side in enumerate(lengths):
        for name, reach in reaches(block, of_side).items():
            for total, slopes in zip(squares, evaluation.slopes, strict=True):
                if name in slopes[side]:
                    total += (slopes[side][name] * (scales[block.parts[name][0]] * reach)) ** 2
    sizes = np.sqrt(squares)
    return np.maximum(sizes, np.where(largest := sizes.max(1, keepdims=True), 1e-30 * largest, 1))


def row_weights(system: System, evaluations: Sequence[Evaluation], scales: Array) -> list[Array]:
    """Measurements keep the weights that they came with."""
    inside, weights = evaluations[0], []
    stiffness = _Stiffness(inside, scales, system.mesh.lengths)
    is_lenient = system.problem.domain.has_slanted_corners and stiffness.emphases.max() == 1
    of_conditions = _AT_SLANTED_CORNERS if is_lenient else _CONDITIONS
    for placed, evaluation in zip(system.blocks, evaluations, strict=True):
        block, widths = placed.block, np.minimum.reduce(placed.widths)
        if block.is_data:
            weights.append(system.data_weight * np.sqrt(block.shares)[None] * block.scales / block.sizes)
            continue
        is_start = all(system.task.marching_axis in dict(region.fixed) for region in block.constraint.regions)
        emphasis = stiffness.emphases if evaluation is inside else 1 if is_start else of_conditions
        common = np.sqrt(block.shares) * stiffness(widths) * _corner_weight(system, widths)
        weights.append(emphasis * common / responses(evaluation, scales, placed.widths))
    return weights


class _Stiffness:
    """The stiffest equation's response over a cell, in units of that over the whole mesh, with its mean slopes."""

    def __init__(self, inside: Evaluation, scales: Array, lengths: Array) -> None:
        self._lengths, block = lengths, inside.block
        self._terms = [
            [
                (term.derivative, block.shares @ np.abs(slopes[name]) * scales[term.output])
                for name, term in equation.terms.items()
            ]
            for equation, (slopes,) in zip(block.constraint.equations, inside.slopes, strict=True)
        ]
        orders = np.array([[max(len(derivative) for derivative, _ in terms)] for terms in self._terms])
        self.emphases = np.where(orders < orders.max(), _LOWER_ORDER, 1)

    def __call__(self, widths: Array) -> Array:
        rates, ratios = np.pi / np.vstack([widths, self._lengths]).T, [np.ones(len(widths))]
        for terms in self._terms:
            squares: Any = sum(
                (size * math.prod((rates[axis] for axis in axes), start=np.ones(rates.shape[1]))) ** 2
                for axes, size in terms
            )
            ratios.append(squares[:-1] / (squares[-1] or 1))
        return np.sqrt(np.max(ratios, 0))


def _corner_weight(system: System, widths: Array) -> Any:
    """A power of the distance to a point into which the mesh is graded, as the cells' sides tell it.

    At a re-entrant corner the second derivatives are not square integrable, and without this weight least squares
    converges to a wrong function.
    """
    axes = [axis for axis in range(widths.shape[1]) if axis != system.task.marching_axis]
    sides = np.sort(widths[:, axes] / [system.mesh.axes[axis].widths.max() for axis in axes], 1)
    if len(axes) > 1:
        return (sides[:, :2] ** _POWERS).prod(1)
    return np.sqrt(sides[:, 0]) if system.task.marching_axis is None else 1.0


def largest_misfit(system: System, evaluations: Sequence[Evaluation], scales: Array) -> float:
    """Of any equation or condition: its mean absolute residual, over its response to a wave as long as the mesh."""
    relative = (
        np.abs(each.residuals) / responses(each, scales, [system.mesh.lengths] * len(each.signs))
        for each in evaluations
    )
    means = (
        np.average(rows.clip(0, 1), 1, each.block.shares).max()
        for rows, each in zip(relative, evaluations, strict=True)
    )
    return float(max(means))
