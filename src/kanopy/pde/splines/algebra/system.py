"""A problem's weighted residuals on one mesh, and their Jacobian in a spline's coefficients."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.clock import Clock
from kanopy.pde.collocation.outcome import Settings
from kanopy.pde.collocation.residuals import Block, Candidate, Evaluation, Field, Side, Slopes
from kanopy.pde.geometry.domain import Points, Region
from kanopy.pde.language.vocabulary import Derivative
from kanopy.pde.splines.algebra.banded import Layout
from kanopy.pde.splines.algebra.jacobian import Jacobian, Rows
from kanopy.pde.splines.space.mesh import Indices, Mesh
from kanopy.pde.splines.space.quadrature import Quadrature
from kanopy.pde.splines.space.spline import Design, TensorSpline
from kanopy.pde.statement.conditions import Constraint
from kanopy.pde.statement.problem import Problem

_SECONDS_AN_ENTRY = 5e-9  # of the Jacobian, with the passes over it that follow


@dataclass(frozen=True)
class Task:
    """What stays the same on every mesh."""

    problem: Problem
    settings: Settings
    clock: Clock
    constraints: Sequence[Constraint]  # the problem's, and any that make its solution unique
    curves: Sequence[Region]  # the curved parts of its boundary and its interfaces
    marching_axis: int | None  # if it is solved in slabs
    is_open: bool  # whether a side of a PDE, or its start, seems to lack a condition
    has_switches: bool = False  # whether it is a marched ODE with terms that switch on its unknowns

    @cached_property
    def is_linear(self) -> bool:
        return all(equation.is_linear for constraint in self.constraints for equation in constraint.equations)


class MeshBlock:
    """A block whose points are sorted by cell, with their B-splines."""

    def __init__(self, block: Block, mesh: Mesh, problem: Problem) -> None:
        self.designs = [Design(mesh, side, block.wanted) for side in block.sides(problem.domain)]
        order = np.lexsort([design.firsts for design in self.designs])
        for design in self.designs:
            design.reorder(order)
        self.block = block.rows(order)
        self.sides: list[Side] = self.block.sides(problem.domain)
        self.widths = [mesh.widths_at(side.nearby) for side in self.sides]
        is_new = np.diff([design.firsts for design in self.designs], prepend=-1).any(0)
        self._starts, self._size = np.append(np.flatnonzero(is_new), len(block)), mesh.size

    def rows(self, slopes: list[dict[str, Array]], weights: Array) -> Rows:
        """Of one equation, from its slopes on each side."""
        operators: dict[tuple[int, int], dict[Derivative, Array]] = {}
        for side, of_side in enumerate(slopes):
            for name, (output, parts) in self.block.parts.items():
                for derivative, factor in parts if name in of_side and of_side[name].any() else ():
                    factors = operators.setdefault((side, output), {})
                    factors[derivative] = factors.get(derivative, 0) + factor * of_side[name] * weights
        return self.rows_of(operators)

    def rows_of(self, operators: dict[tuple[int, int], dict[Derivative, Array]]) -> Rows:
        """From the factor of each derivative, for some sides and outputs."""
        offsets, columns = self.designs[0].offsets, [np.empty((len(self._starts) - 1, 0), np.intp)]
        values = np.empty((len(self.block), len(operators) * len(offsets)))
        for slot, ((side, output), factors) in enumerate(operators.items()):
            self.designs[side].write_rows(factors, values, slot * len(offsets))
            columns.append(self.designs[side].firsts[self._starts[:-1], None] + (output * self._size + offsets))
        return Rows(values, np.hstack(columns), self._starts)


class System:
    """The first block is the inside. `weights` holds one array (equations, rows) for each block, once it is weighed."""

    weights: list[Array]
    data_weight = 1.0  # of the measurements, against the equations

    def __init__(self, task: Task, mesh: Mesh, extra: Sequence[Block] = (), is_reference: bool = False) -> None:
        self.task, self.problem, self.mesh = task, task.problem, mesh
        self.constants: Mapping[str, float] = task.problem.constants
        self.quadrature = Quadrature(mesh, task.problem.domain, task.curves, None if is_reference else task.settings)
        self.blocks = [
            MeshBlock(each, mesh, task.problem) for each in (*map(self.block, task.constraints), *extra) if len(each)
        ]
        self.shape = len(task.problem.outputs), *mesh.shape

    def block(self, constraint: Constraint) -> Block:
        points, shares = zip(*(self.quadrature.on(region) for region in constraint.regions), strict=True)
        return Block(constraint, Points(*map(np.concatenate, zip(*points, strict=True))), np.concatenate(shares))

    def is_data(self) -> Any:
        """For each row of the residuals."""
        return np.concatenate(
            [np.full(weights.size, each.block.is_data) for each, weights in zip(self.blocks, self.weights, strict=True)]
        )

    def add(self, block: Block) -> None:
        self.blocks.append(MeshBlock(block, self.mesh, self.problem))

    def holds(self, field: Field) -> bool:
        return isinstance(field, TensorSpline) and field.mesh is self.mesh

    def coefficients_of(self, field: Field) -> Array | None:
        return field.coefficients.ravel() if isinstance(field, TensorSpline) and self.holds(field) else None

    def spline(self, coefficients: Array) -> TensorSpline:
        return TensorSpline(self.mesh, coefficients.reshape(self.shape))

    def evaluate(self, field: Field) -> list[Evaluation]:
        self.task.clock.check()
        if not (isinstance(field, TensorSpline) and self.holds(field)):
            return [Evaluation.of(Candidate(self.problem, field, self.constants), each.block) for each in self.blocks]
        return [
            Evaluation(
                self.problem,
                self.constants,
                each.block,
                each.sides,
                [design.evaluate(field.coefficients, each.block.wanted) for design in each.designs],
            )
            for each in self.blocks
        ]

    def weighted(self, rows: Sequence[Array]) -> Array:
        """One vector, from an array (equations, rows) for each block."""
        return np.concatenate([(each * weights).ravel() for each, weights in zip(rows, self.weights, strict=True)])

    def residuals(self, evaluations: Sequence[Evaluation]) -> Array:
        return self.weighted([evaluation.residuals for evaluation in evaluations])

    def jacobian(self, slopes: Sequence[Slopes]) -> Jacobian:
        parts = []
        for block, of_block, weights in zip(self.blocks, slopes, self.weights, strict=True):
            for of_equation, row_weights in zip(of_block, weights, strict=True):
                with self.task.clock.uninterrupted(
                    _SECONDS_AN_ENTRY * len(row_weights) * len(block.designs[0].offsets)
                ):
                    parts.append(block.rows(of_equation, row_weights))
        return Jacobian(parts, math.prod(self.shape))

    @cached_property
    def _inside_shares(self) -> Array:
        """Each B-spline's integral over the domain."""
        inside = self.blocks[0]
        if not (self.problem.domain.shapes or self.mesh.materials.levels):
            return self.mesh.supports().ravel()
        return inside.block.shares @ Jacobian(
            [inside.rows_of({(0, 0): {(): np.ones(len(inside.block))}})], self.mesh.size
        )

    def layout(self, scales: Array) -> Layout:
        """`scales` are the outputs' sizes."""
        coverage = self._inside_shares / self.mesh.supports().ravel()
        masses = self._inside_shares * coverage**4  # those that lie mostly outside can be large, and cancel each other
        masses = np.outer(scales**-2.0, masses / masses.sum())
        return Layout(self._order, np.tile(coverage, len(scales)), masses.ravel())

    @cached_property
    def _order(self) -> Indices:
        numbers = np.arange(math.prod(self.shape)).reshape(self.shape)
        for axis in periodic_axes(self.problem):  # folded in half, which brings the two ends together
            steps = np.arange(self.shape[2 + axis])
            numbers = numbers.take(np.where(steps % 2, -1 - steps // 2, steps // 2), 2 + axis)
        return numbers.transpose(*(2 + axis for axis in axes_by_speed(self.problem, self.mesh)), 1, 0).ravel()


def periodic_axes(problem: Problem) -> set[int]:
    return {condition.period for condition in problem.conditions if condition.period is not None}


def axes_by_speed(problem: Problem, mesh: Mesh) -> list[int]:
    """The slowest first. The band is as wide as all others together, and twice that if the slowest is periodic."""
    periodic = periodic_axes(problem)
    return sorted(range(len(mesh.axes)), key=lambda axis: -mesh.shape[1 + axis] / (1 + (axis in periodic)))
