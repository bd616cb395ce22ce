"""Residuals on random points, each relative to the size of its equation's terms."""

from dataclasses import replace

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Block, Candidate, Evaluation, residuals, values_at
from kanopy.pde.collocation.sizes import reaches
from kanopy.pde.geometry.domain import Domain, Points
from kanopy.pde.geometry.sampling import sample
from kanopy.pde.statement.conditions import Constraint
from kanopy.pde.statement.problem import Problem

_STIFFEST = 5  # times the median, that a row's coefficients may count


def random_blocks(
    problem: Problem, count: int, generator: np.random.Generator, ends: list[Array] | None = None, is_mesh: bool = False
) -> list[Block]:
    """The first is the inside. As many points fall between any two of a variable's `ends`; their shares undo that."""
    (inside, *others), domain = problem.constraints(), problem.domain
    ends = list(np.stack([domain.low, domain.high], 1)) if ends is None else ends
    each_count = max(count // (2 * max(sum(len(other.regions) for other in others), 2)), 32)
    counts = [(inside, count), *((other, each_count) for other in others)]
    return list(filter(len, (_block(domain, *each, generator, ends, is_mesh) for each in counts)))


def _block(
    domain: Domain, constraint: Constraint, count: int, generator: np.random.Generator, ends: list[Array], is_mesh: bool
) -> Block:
    parts = [sample(domain, region, count, generator, ends, is_mesh) for region in constraint.regions]
    in_turn = np.argsort(np.concatenate([np.arange(len(part.places)) for part in parts]), kind="stable")
    points = Points(*(np.concatenate(field)[in_turn] for field in zip(*parts, strict=True)))
    shares = np.ones(len(points.places))
    for end, values in zip(ends, points.places.T, strict=True):
        shares *= np.interp(values, (end[1:] + end[:-1]) / 2, np.diff(end) / np.diff(end).mean())
    return Block(constraint, points, shares / (shares.sum() or 1))


def sized(candidate: Candidate, blocks: list[Block], units: Array) -> list[Block]:
    """`units` are the outputs' least sizes: one that is still nothing must not make every residual look large."""
    spreads = np.hypot(values_at(candidate.field, blocks[0].points.places).std(0), 0.2 * units)
    return [_with_sizes(candidate, block, spreads) for block in blocks]


@np.errstate(all="ignore")
def _with_sizes(candidate: Candidate, block: Block, spreads: Array) -> Block:
    """An equation's size is what its terms amount to, and at least what the weakest would for a smooth function."""
    evaluation, reach = Evaluation.of(candidate, block), reaches(block, candidate.problem.domain.box.lengths)
    slopes = [{name: np.abs(slope) for name, slope in sides[0].items()} for sides in evaluation.slopes]
    equations, values = block.constraint.equations, evaluation.values[0]
    relief = np.ones(len(block))  # near a singular coefficient, such as 1 / r**2, a few rows would outweigh the rest
    for equation, slope in zip(equations, slopes, strict=True):
        stiffness = sum(slope[name] * reach[name] for name, term in equation.terms.items() if term.derivative)
        relief = np.fmin(relief, _STIFFEST * (np.median(stiffness) or np.inf) / np.asarray(stiffness))

    def rms(rows: Array) -> float:
        return float(np.average(np.nan_to_num(rows * relief, posinf=0, neginf=0) ** 2, None, block.shares)) ** 0.5

    sizes = []
    for equation, slope in zip(equations, slopes, strict=True):
        smooth = {name: rms(slope[name] * reach[name]) * spreads[term.output] for name, term in equation.terms.items()}
        terms = (
            rms(slope[name] * values[name]) if term.derivative else smooth[name]
            for name, term in equation.terms.items()
        )
        sizes.append(sum(terms) + min(filter(None, smooth.values()), default=1))
    return replace(block, sizes=np.array(sizes)[:, None], scales=relief)


@np.errstate(all="ignore")
def mean_squares(candidate: Candidate, blocks: list[Block]) -> dict[str, float]:
    """For each equation and condition, by a name for users."""
    squares: dict[str, float] = {}
    for block in blocks:
        for equation, mean in zip(
            block.constraint.equations, residuals(candidate, block) ** 2 @ block.shares, strict=True
        ):
            name = f"{block.constraint.label}: {equation.text}"
            squares[name] = squares.get(name, 0) + float(np.nan_to_num(mean, nan=np.inf, posinf=np.inf))
    return squares
