"""One constraint's residuals on a set of points, for any function that can give its derivatives there."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.geometry.domain import Domain, Points, Region
from kanopy.pde.language.equations import Equation
from kanopy.pde.language.vocabulary import NORMAL, Derivative, Term
from kanopy.pde.statement.conditions import Constraint, value_of
from kanopy.pde.statement.problem import Problem

Derivatives = Mapping[Derivative, Array]  # each (rows, outputs)
Slopes = list[list[dict[str, Array]]]  # of a block: for each equation and side, by name
_DATA = "data"
_ROWS_AT_ONCE = 8192


class Side(NamedTuple):
    """Points whose values enter a residual with one sign."""

    sign: int
    places: Array
    nearby: Array  # where anything jumps at the places, it is taken as it is here


class Field(Protocol):
    """The outputs as functions of the variables."""

    def derivatives(self, side: Side, wanted: Collection[Derivative]) -> Derivatives: ...


class Candidate(NamedTuple):
    problem: Problem
    field: Field
    constants: Mapping[str, float]


def values_at(field: Field, places: Array) -> Array:
    return field.derivatives(Side(1, places, places), [()])[()]


@dataclass(frozen=True)
class Block:
    """A constraint at some points. Each squared residual counts times its row's share, over its equation's size."""

    constraint: Constraint
    points: Points
    shares: Array  # (rows,)
    sizes: Array | float = 1.0  # (equations, 1)
    targets: Array | float = 0.0  # (equations, rows): the values that are wanted in place of zero
    scales: Array | float = 1.0  # (rows,): factors on the residuals, where the equation's size varies much
    noise: float = 0.0  # of measurements with a `sigma`: that, in the units of their scaled residuals

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def is_data(self) -> bool:
        return self.constraint.label == _DATA

    def rows(self, chosen: Any) -> Self:
        targets, scales = (
            each[..., chosen] if isinstance(each, np.ndarray) else each for each in (self.targets, self.scales)
        )
        points = Points(self.points.places[chosen], self.points.normals[chosen])
        return replace(self, points=points, shares=self.shares[chosen], targets=targets, scales=scales)

    def chunks(self) -> Iterator[Self]:
        return (self.rows(slice(start, start + _ROWS_AT_ONCE)) for start in range(0, max(len(self), 1), _ROWS_AT_ONCE))

    def sides(self, domain: Domain) -> list[Side]:
        (places, normals), period = self.points, self.constraint.period
        if period is not None:
            opposite = np.where(np.arange(places.shape[1]) == period, domain.high, places)
            return [Side(1, places, places), Side(-1, opposite, opposite)]
        if self.constraint.is_interface:
            step = normals * (np.abs(normals) @ domain.box.slack(1e-13))[:, None]
            return [Side(1, places, places + step), Side(-1, places, places - step)]
        return [Side(1, places, places)]

    @cached_property
    def parts(self) -> dict[str, tuple[int, list[tuple[Derivative, Any]]]]:
        """For each term of the equations, its output and its `plain_derivatives`."""
        terms = {name: term for equation in self.constraint.equations for name, term in equation.terms.items()}
        return {name: (term.output, plain_derivatives(term, self.points.normals)) for name, term in terms.items()}

    @cached_property
    def wanted(self) -> list[Derivative]:
        return sorted({(), *(derivative for _, parts in self.parts.values() for derivative, _ in parts)})


def block_at(places: Array, equations: list[Equation], normals: Array | None = None, label: str = "") -> Block:
    """With equal shares."""
    points = Points(places, np.zeros_like(places) if normals is None else normals)
    return Block(Constraint(label, [Region()], equations), points, np.full(len(places), 1 / max(len(places), 1)))


def plain_derivatives(term: Term, normals: Array) -> list[tuple[Derivative, Any]]:
    """A term as plain derivatives, each with its factor."""
    plain, count = tuple(axis for axis in term.derivative if axis != NORMAL), term.derivative.count(NORMAL)
    axes = (np.flatnonzero(normals.any(0)).tolist() or [0]) if count else []
    return [
        (tuple(sorted((*plain, *taken))), normals[:, list(taken)].prod(1) if count else 1.0)
        for taken in product(axes, repeat=count)
    ]


class Evaluation:
    """A block, given the derivatives on each side. `values` holds, for each side, all that its equations name."""

    def __init__(
        self,
        problem: Problem,
        constants: Mapping[str, float],
        block: Block,
        sides: Sequence[Side],
        derivatives: Sequence[Derivatives],
    ) -> None:
        self.block, self.signs, self.derivatives = block, [side.sign for side in sides], derivatives
        numbers = {name: np.full(len(block), float(value)) for name, value in constants.items()}
        if block.constraint.is_interface:
            numbers |= zip(problem.vocabulary.normals, block.points.normals.T, strict=True)
        self.values = [dict(zip(problem.variables, side.nearby.T, strict=True)) | numbers for side in sides]
        for values, known in zip(self.values, derivatives, strict=True):
            for name, (output, parts) in block.parts.items():
                values[name] = sum(factor * known[derivative][:, output] for derivative, factor in parts)

    @classmethod
    def of(cls, candidate: Candidate, block: Block) -> "Evaluation":
        sides = block.sides(candidate.problem.domain)
        derivatives = [candidate.field.derivatives(side, block.wanted) for side in sides]
        return cls(candidate.problem, candidate.constants, block, sides, derivatives)

    @cached_property
    @np.errstate(all="ignore")
    def residuals(self) -> Array:
        """(equations, rows), before any weights."""
        first, *second = ([each.residual(values) for each in self.block.constraint.equations] for values in self.values)
        return np.subtract(first, second[0] if second else self.block.targets)

    @cached_property
    def slopes(self) -> Slopes:
        """One that is not finite, as a root's at zero, counts as zero."""
        return [
            [
                {name: sign * np.where(np.isfinite(slope), slope, 0) for name, slope in equation.slopes(values).items()}
                for sign, values in zip(self.signs, self.values, strict=True)
            ]
            for equation in self.block.constraint.equations
        ]


@np.errstate(all="ignore")
def residuals(candidate: Candidate, block: Block) -> Array:
    """(equations, rows), in units of each equation's size."""
    raw = np.concatenate([Evaluation.of(candidate, chunk).residuals for chunk in block.chunks()], 1)
    return raw * block.scales / block.sizes


@np.errstate(over="ignore", invalid="ignore")
def loss(candidate: Candidate, blocks: Sequence[Block]) -> float:
    total = sum(float((residuals(candidate, block) ** 2 @ block.shares).sum()) for block in blocks)
    return np.inf if np.isnan(total) else total


def measured_blocks(problem: Problem) -> list[Block]:
    """The data, with a block for each output that has any. Their residuals are in units of the data's spread."""
    if problem.data is None:
        return []
    (places, values), blocks = problem.data, []
    columns = np.flatnonzero(np.isfinite(values).any(0))
    spreads = np.array([np.nanstd(values[:, each]) or np.nanmax(np.abs(values[:, each])) or 1 for each in columns])
    noise = (
        np.broadcast_to(spreads, (len(values), len(columns))) if problem.sigma is None else problem.sigma[:, columns]
    )
    is_known = np.isfinite(values[:, columns])
    typical = np.sqrt(np.mean((spreads / np.where(is_known, noise, 1))[is_known] ** 2))
    for column, spread, deviations, known in zip(columns, spreads, noise.T, is_known.T, strict=True):
        block = block_at(places[known], [value_of(problem.outputs[column], problem.vocabulary)], label=_DATA)
        shares, scales = np.full(len(block), 1 / is_known.sum()), spread / (typical * deviations[known])
        blocks.append(
            replace(
                block,
                shares=shares,
                sizes=spread,
                targets=values[None, known, column],
                scales=scales,
                noise=1 / typical,
            )
        )
    return blocks
