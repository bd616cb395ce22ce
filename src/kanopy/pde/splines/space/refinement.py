"""Meshes that even out a spline's error."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import brentq

from kanopy.arrays import Array
from kanopy.network.knots import equidistributed
from kanopy.pde.splines.space.features import Feature
from kanopy.pde.splines.space.indicators import singular_cells
from kanopy.pde.splines.space.mesh import Axis, Mesh

_GRADING = 0.7  # the most that the cells' width may change over a distance: neighbours then differ by a factor of two
_NARROWEST = 1e-11  # of a variable's range
_WIDTH_POWER = 0.25  # an error counts times this power of its cell's width: between the maximum norm and the L2 norm
_SINGULAR_ORDER = 1.5  # at which the error falls with the width of the cell at a singular point


def enriched(mesh: Mesh, errors: Sequence[Array] | None = None, but: int | None = None) -> Mesh:
    """For a more accurate solution: of one degree more, and finer where a solution may be singular."""
    axes = (
        axis if number == but else _finer(axis, errors[number] if errors else None)
        for number, axis in enumerate(mesh.axes)
    )
    return replace(mesh, axes=tuple(axes), degree=mesh.degree + 1)


def _finer(axis: Axis, squares: Array | None) -> Axis:
    cells = np.concatenate([axis.anchored - 1, axis.anchored]).clip(0, len(axis.widths) - 1)
    if squares is None:
        return axis.split(cells)
    finer = axis.split(np.append(cells, np.argsort(-squares * axis.widths)[: 2 + len(axis.widths) // 16]))
    peaks = np.flatnonzero(singular_cells(axis, squares))
    tips = np.where(np.isin(peaks, axis.anchored), axis.breaks[peaks], np.nextafter(axis.breaks[peaks + 1], -np.inf))
    for _ in range(2):  # the error at a singular point falls only with the width
        finer = finer.split(finer.cells(tips))
    return finer


def graded(axis: Axis, places: Array, widths: Array, features: Sequence[Feature]) -> Axis:
    """With about these widths at these places, and between them, but no wider than the features allow."""
    ends, sizes = _size_function(axis, places, widths, [each for each in features if each.width])
    masses = 2 * np.diff(ends) / (sizes[1:] + sizes[:-1])  # in cells
    breaks = [np.array(list(axis.anchors))]
    for low, high in pairwise(np.searchsorted(ends, sorted(axis.anchors))):
        cells = max(math.ceil(masses[low:high].sum() - 0.1), 1)
        breaks.append(equidistributed(ends[low : high + 1], masses[low:high], cells, 0)[1:-1])
    return replace(axis, breaks=np.unique(np.concatenate(breaks)))


def _size_function(axis: Axis, places: Array, widths: Array, features: Sequence[Feature]) -> tuple[Array, Array]:
    """Points, and the cells' width at each. It rises from every narrow place no faster than the grading allows."""
    (low, high), rounding = axis.breaks[[0, -1]], 1000 * np.spacing(np.abs(axis.breaks).max())
    centres = np.append(places, [each.place for each in features]).clip(low, high)
    least = np.append(widths, [each.width for each in features]).clip(max(_NARROWEST * axis.length, rounding))
    beside = np.append(np.minimum(np.roll(widths, 1), np.roll(widths, -1)), np.full(len(features), np.inf))
    is_narrow = (least < beside / 2) | np.isin(centres, list(axis.anchors))
    around = centres[is_narrow, None] + least[is_narrow, None] * np.outer([-1, 1], 1.3 ** np.arange(100) - 1).ravel()
    points = np.unique(np.concatenate([centres, around.ravel(), list(axis.anchors)]).clip(low, high))
    sizes, rise = np.interp(points, places, least[: len(places)]), _GRADING * (points - low)
    np.minimum.at(sizes, np.searchsorted(points, centres), least)
    from_below, from_above = np.minimum.accumulate(sizes - rise), np.minimum.accumulate((sizes + rise)[::-1])[::-1]
    return points, np.minimum(from_below + rise, from_above - rise)


class _Demand:
    """One variable's cells, and how their errors would follow their widths."""

    def __init__(self, axis: Axis, squares: Array, order: int) -> None:
        self.axis, self.order = axis, order
        errors, self.shares = np.sqrt(squares) + 1e-300, axis.widths / axis.length
        self.orders = np.where(singular_cells(axis, squares), _SINGULAR_ORDER, order)
        # A derivative passes through zero here and there, and the one after it then does not.
        self.errors = np.maximum(errors, np.median(sliding_window_view(np.pad(errors, 2, "reflect"), 5), 1))

    def factors(self, level: float) -> Array:
        wanted = (level / (self.errors * self.shares**_WIDTH_POWER)) ** (1 / (self.orders + _WIDTH_POWER))
        return wanted.clip(np.where(self.orders == self.order, 1 / 4, 1 / 64), 1.3)

    def square_at(self, level: float) -> float:
        return float((self.errors * self.factors(level) ** self.orders) ** 2 @ self.shares)

    def axis_at(self, level: float, most: float, features: Sequence[Feature]) -> Axis:
        axis, factors = self.axis, np.minimum(self.factors(level), most)
        is_singular = self.orders != self.order
        widths = axis.widths * np.where(is_singular, np.maximum(factors, 0.5), factors)
        tips = np.pad(axis.widths * factors, 1, "edge")
        at_anchors = np.minimum(tips[axis.anchored], tips[axis.anchored + 1])
        places = np.append(axis.breaks[:-1] + axis.widths / 2, axis.breaks[axis.anchored])
        order = np.argsort(places)
        return graded(axis, places[order], np.append(widths, at_anchors)[order], features)


@np.errstate(all="ignore")
def refined(
    mesh: Mesh, errors: dict[int, Array], goal: float, most: float, features: Sequence[Feature]
) -> tuple[Mesh, float]:
    """A mesh whose `total_error` on these variables should be the goal, and what it should be if that is too far.

    No cell is more than `most` times as wide as before.
    """
    demands = {number: _Demand(mesh.axes[number], each, mesh.degree + 1) for number, each in errors.items()}

    def excess(exponent: float) -> float:
        return math.sqrt(sum(demand.square_at(10**exponent) for demand in demands.values())) - goal

    worst = max(demand.errors.max() for demand in demands.values())
    low, high = math.log10(goal) - 2, math.log10(max(worst, goal)) + 2
    exponent = low if excess(low) > 0 else high if excess(high) < 0 else brentq(excess, low, high, xtol=0.01)
    for number, demand in demands.items():
        mesh = mesh.with_axis(
            number, demand.axis_at(10**exponent, most, [each for each in features if each.axis == number])
        )
    return mesh, max(excess(exponent) + goal, goal)
