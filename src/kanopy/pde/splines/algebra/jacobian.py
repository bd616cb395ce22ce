"""A sparse matrix whose rows come in groups that share their columns, as the points of one cell do."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kanopy.arrays import Array
from kanopy.pde.splines.space.kernels import compiled
from kanopy.pde.splines.space.mesh import Indices


class Rows(NamedTuple):
    values: Array  # (rows, width)
    columns: Indices  # (groups, width)
    starts: Indices  # (groups + 1,): each group's first row


class Jacobian:
    def __init__(self, parts: Sequence[Rows], size: int) -> None:
        self.parts, self.size = parts, size
        self._ends = np.cumsum([0, *(len(part.values) for part in parts)]).tolist()
        self.rows = self._ends[-1]
        self.gram_flops = sum(
            (2.0 * len(each.values) + 20 * len(each.columns)) * each.values.shape[1] ** 2 for each in parts
        )

    def __matmul__(self, vector: Array) -> Array:
        product = np.empty(self.rows)
        for part, start in zip(self.parts, self._ends, strict=False):
            _multiply(*part, vector, product[start:])
        return product

    def __rmatmul__(self, vector: Array) -> Array:
        product = np.zeros(self.size)
        for part, start in zip(self.parts, self._ends, strict=False):
            _multiply_transposed(*part, vector[start:], product)
        return product

    __array_ufunc__ = None  # so that an array on the left of @ defers to this class

    @cached_property
    def _squares(self) -> list[Array]:
        return [_column_squares(*part) for part in self.parts]

    def diagonal(self) -> Array:
        """Of J'J."""
        pairs = zip(self.parts, self._squares, strict=True)
        return np.sum([np.bincount(part.columns.ravel(), squares.ravel(), self.size) for part, squares in pairs], 0)

    def numbered(self, numbers: Indices) -> list[Indices]:
        """Each part's columns by their new numbers, or -1 where a group has only zeros."""
        return [
            np.where(squares > 0, numbers[part.columns], -1)
            for part, squares in zip(self.parts, self._squares, strict=True)
        ]

    def add_gram(self, numbered: list[Indices], band: Array) -> None:
        """Add J'J to its lower band, (columns, diagonals)."""
        for part, columns in zip(self.parts, numbered, strict=True):
            _add_gram(part.values, columns, part.starts, band)

    def as_csr(self, numbered: list[Indices], size: int) -> Any:
        matrices = []
        for (values, _, starts), columns in zip(self.parts, numbered, strict=True):
            indices = columns.repeat(np.diff(starts), 0)
            ends = np.append(0, (is_kept := indices >= 0).sum(1).cumsum())
            matrices.append(sparse.csr_array((values[is_kept], indices[is_kept], ends), (len(values), size)))
        return sparse.vstack(matrices, "csr")


@compiled
def _multiply(values: Any, columns: Any, starts: Any, vector: Any, product: Any) -> None:
    local = np.empty(values.shape[1])
    for group in range(len(columns)):
        for k in range(len(local)):
            local[k] = vector[columns[group, k]]
        for row in range(starts[group], starts[group + 1]):
            total = 0.0
            for k in range(len(local)):
                total += values[row, k] * local[k]
            product[row] = total


@compiled
def _multiply_transposed(values: Any, columns: Any, starts: Any, vector: Any, product: Any) -> None:
    local = np.empty(values.shape[1])
    for group in range(len(columns)):
        local[:] = 0.0
        for row in range(starts[group], starts[group + 1]):
            factor = vector[row]
            for k in range(len(local)):
                local[k] += values[row, k] * factor
        for k in range(len(local)):
            product[columns[group, k]] += local[k]


@compiled
def _column_squares(values: Any, columns: Any, starts: Any) -> Any:
    squares = np.zeros(columns.shape)
    for group in range(len(columns)):
        for row in range(starts[group], starts[group + 1]):
            for k in range(values.shape[1]):
                squares[group, k] += values[row, k] ** 2
    return squares


@compiled
def _add_gram(values: Any, columns: Any, starts: Any, band: Any) -> None:
    width = values.shape[1]
    gram, numbers = np.empty((width, width)), np.empty(width, np.uintp)
    order = np.arange(width)
    for group in range(len(columns)):
        own, rows = columns[group], values[starts[group] : starts[group + 1]]
        for k in range(1, width):  # an insertion sort, since the last group's order nearly always holds
            moved, at = order[k], k
            while at and own[order[at - 1]] > own[moved]:
                order[at], at = order[at - 1], at - 1
            order[at] = moved
        first = 0
        for k in range(width):
            numbers[k], first = own[order[k]], first + (own[k] < 0)
        np.dot(rows.T, rows, gram)
        for a in range(first, width):
            target, source = band[numbers[a]], gram[order[a]]
            for b in range(a, width):
                target[numbers[b] - numbers[a]] += source[np.uintp(order[b])]
            for b in range(a + 1, width):  # the two sides of a short period can share a column
                if numbers[b] != numbers[a]:
                    break
                target[0] += source[order[b]]
