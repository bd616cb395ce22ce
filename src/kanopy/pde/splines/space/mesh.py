"""The cells on which a tensor-product spline is a polynomial."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kanopy.arrays import Array
from kanopy.pde.geometry.surfaces import Level

Indices = NDArray[np.intp]
JUMP = -1  # as a continuity, which is the highest derivative that is continuous at a break


@dataclass(frozen=True)
class Axis:
    """One variable's cells. Refinement keeps the `anchors`, the breaks that the problem itself puts there."""

    breaks: Array
    anchors: Mapping[float, int]  # each one's continuity. The two ends are among them

    @classmethod
    def even(cls, low: float, high: float, cells: int) -> Self:
        return cls(np.linspace(low, high, cells + 1), {low: JUMP, high: JUMP})

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.breaks)

    @property
    def length(self) -> float:
        return float(self.breaks[-1] - self.breaks[0])

    @cached_property
    def anchored(self) -> Indices:
        """The anchors' places among the breaks."""
        return np.searchsorted(self.breaks, list(self.anchors))

    def multiplicities(self, degree: int) -> Indices:
        counts = np.ones(len(self.breaks), np.intp)
        counts[self.anchored] = [max(degree - continuity, 1) for continuity in self.anchors.values()]
        return counts

    def cells(self, values: Array) -> Indices:
        return np.searchsorted(self.breaks[1:-1], values, "right")

    def split(self, cells: Any) -> Self:
        return replace(self, breaks=np.union1d(self.breaks, (self.breaks[:-1] + self.widths / 2)[cells]))


class Materials(NamedTuple):
    """The parts into which curved interfaces cut a domain. Each has a spline of its own, on the one mesh."""

    levels: tuple[Level, ...] = ()
    sides: tuple[int, ...] = (0,)  # of each part, in rising order: a bit for each level that is positive in it

    def bits(self, places: Array) -> Indices:
        return sum(
            ((level(places) > 0) << bit for bit, level in enumerate(self.levels)), np.zeros(len(places), np.intp)
        )

    def at(self, places: Array) -> Indices:
        return np.searchsorted(self.sides[:-1], self.bits(places))


@dataclass(frozen=True)
class Mesh:
    axes: tuple[Axis, ...]
    degree: int
    materials: Materials = Materials()  # noqa: RUF009

    @cached_property
    def knots(self) -> list[Array]:
        return [axis.breaks.repeat(axis.multiplicities(self.degree)) for axis in self.axes]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of one output's coefficients: the materials, and the B-splines along each variable."""
        return len(self.materials.sides), *(len(knots) - self.degree - 1 for knots in self.knots)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def lengths(self) -> Array:
        return np.array([axis.length for axis in self.axes])

    def widths_at(self, places: Array) -> Array:
        return np.stack([axis.widths[axis.cells(values)] for axis, values in zip(self.axes, places.T, strict=True)], 1)

    def cells(self, places: Array) -> Indices:
        along = [axis.cells(values) for axis, values in zip(self.axes, places.T, strict=True)]
        return np.ravel_multi_index(along, [len(axis.widths) for axis in self.axes])

    def with_axis(self, number: int, axis: Axis) -> Self:
        return replace(self, axes=(*self.axes[:number], axis, *self.axes[number + 1 :]))

    def supports(self) -> Array:
        """Each B-spline's integral, as a share of the box."""
        taps, shares = self.degree + 1, np.ones(self.shape[0])
        for knots, length in zip(self.knots, self.lengths, strict=True):
            shares = np.multiply.outer(shares, (knots[taps:] - knots[:-taps]) / (taps * length))
        return shares
