"""A tensor-product spline, and its B-splines at a set of points."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Derivatives, Side
from kanopy.pde.language.vocabulary import Derivative
from kanopy.pde.splines.space import kernels
from kanopy.pde.splines.space.mesh import JUMP, Axis, Indices, Mesh

MAX_VARIABLES = 3


class Design:
    """The live B-splines of each point, with their derivatives. `firsts` holds the number of each point's first."""

    def __init__(self, mesh: Mesh, side: Side, wanted: Collection[Derivative]) -> None:
        self._spare = MAX_VARIABLES - len(mesh.axes)
        tables, self._entries = [np.ones((1, 1, 1))] * self._spare, np.zeros((MAX_VARIABLES, len(side.places)), np.intp)
        self.firsts = mesh.materials.at(side.nearby)
        for axis, knots in enumerate(mesh.knots):
            values, rows, entries = np.unique(side.nearby[:, axis], True, True)
            spans = np.searchsorted(knots[: -mesh.degree - 1], values, "right").clip(mesh.degree + 1) - 1
            orders = 1 + max(derivative.count(axis) for derivative in wanted)
            tables.append(kernels.tabulate(knots, mesh.degree, spans, side.places[rows, axis], orders))
            self._entries[self._spare + axis] = entries
            self.firsts = self.firsts * mesh.shape[1 + axis] + (spans - mesh.degree)[entries]
        self._tables, sizes = tuple(tables), (1,) * self._spare + mesh.shape[1:]
        self._strides = np.array([math.prod(sizes[axis + 1 :]) for axis in range(MAX_VARIABLES)])
        self.offsets = self._strides @ np.indices([table.shape[2] for table in tables]).reshape(MAX_VARIABLES, -1)

    def reorder(self, order: Indices) -> None:
        self.firsts, self._entries = self.firsts[order], self._entries.take(order, 1)

    def _orders(self, wanted: Collection[Derivative]) -> Indices:
        return np.array([[each.count(axis - self._spare) for axis in range(MAX_VARIABLES)] for each in wanted])

    def evaluate(self, coefficients: Array, wanted: Collection[Derivative]) -> Derivatives:
        flat = coefficients.reshape(-1, coefficients[0].size)
        values = kernels.evaluate(self._tables, self._entries, self.firsts, self._strides, self._orders(wanted), flat)
        return dict(zip(wanted, values, strict=True))

    def write_rows(self, factors: dict[Derivative, Array], rows: Array, start: int) -> None:
        """The sum of these derivatives of each live B-spline, each times its factor at the point."""
        kernels.write_rows(
            self._tables, self._entries, self._orders(factors), np.array([*factors.values()]), rows, start
        )


@dataclass(frozen=True)
class TensorSpline:
    mesh: Mesh
    coefficients: Array  # (outputs, *mesh.shape)

    @classmethod
    def constant(cls, mesh: Mesh, values: Array) -> Self:
        return cls(mesh, np.multiply.outer(values, np.ones(mesh.shape)))

    def derivatives(self, side: Side, wanted: Collection[Derivative]) -> Derivatives:
        return Design(self.mesh, side, wanted).evaluate(np.ascontiguousarray(self.coefficients), wanted)

    def of_outputs(self, outputs: slice) -> Self:
        return type(self)(self.mesh, self.coefficients[outputs])

    def held(self, mesh: Mesh, axis: int) -> Self:
        """Its values at the end of one variable, kept constant over a mesh that differs in that variable alone."""
        return type(self)(mesh, self.coefficients.take([-1] * mesh.shape[1 + axis], 2 + axis))

    @classmethod
    def joined(cls, slabs: Sequence[Self], axis: int) -> Self:
        """End to end along one variable."""
        parts = [slab.mesh.axes[axis].breaks for slab in slabs]
        whole = Axis(np.unique(np.concatenate(parts)), {float(end): JUMP for part in parts for end in part[[0, -1]]})
        return cls(
            slabs[0].mesh.with_axis(axis, whole), np.concatenate([slab.coefficients for slab in slabs], 2 + axis)
        )
