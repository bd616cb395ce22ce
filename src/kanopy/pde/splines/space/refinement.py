"""Where a spline's error is made, and meshes that even it out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter, median_filter
from scipy.optimize import brentq

from kanopy.arrays import Array
from kanopy.network.knots import equidistributed
from kanopy.pde.collocation.residuals import Side
from kanopy.pde.geometry.domain import Domain, Region
from kanopy.pde.splines.space.features import Feature
from kanopy.pde.splines.space.mesh import Axis, Indices, Mesh
from kanopy.pde.splines.space.quadrature import along, grid
from kanopy.pde.splines.space.spline import TensorSpline

_GRADING = 0.7  # the most that the cells' width may change over a distance: neighbours then differ by a factor of two
_NARROWEST = 1e-11  # of a variable's range
_NEXT_TERM = 0.03  # of a polynomial's last, in a converging series
_WIDTH_POWER = 0.25  # an error counts times this power of its cell's width: between the maximum norm and the L2 norm
_SINGULAR_ORDER = 1.5  # at which the error falls with the width of the cell at a singular point
_SINGULAR_PEAK, _LOSS_PEAK = 30, 3  # the local error and the squared residual there, over those two cells further on


def local_errors(spline: TensorSpline, domain: Domain, cut_cells: Indices, scales: Array, lags: Array) -> list[Array]:
    """For each variable and each of its cells, the mean square of the relative error that the cell's width causes.

    That error is about 2 (h / 2 pi)^k times the derivative of order k = degree + 1, which the jumps of the last one
    give. Cut cells are left out, because their polynomials are free outside the domain.
    """
    mesh, degree = spline.mesh, spline.mesh.degree
    places, shares = grid([along(axis, np.full(len(axis.widths), 2)) for axis in mesh.axes])
    is_used = domain.select(Region(), places)[0]
    shares = shares / (shares[is_used].sum() or 1)
    if len(cut_cells):
        is_used &= ~np.isin(mesh.cells(places), cut_cells)
    wanted, shape = [(axis,) * degree for axis in range(len(mesh.axes))], [2 * len(axis.widths) for axis in mesh.axes]
    derivatives, errors = spline.derivatives(Side(1, places, places), wanted), []
    for number, axis in enumerate(mesh.axes):
        # Each is (cells, points along the other variables, ...).
        highest, weights = (
            np.moveaxis(each.reshape(*shape, -1), number, 0)[::2].reshape(len(axis.widths), -1, each[0].size)
            for each in (derivatives[wanted[number]] / scales, 2 * shares * is_used)
        )
        highest = highest * (axis.widths / axis.widths.max())[:, None, None] ** lags
        weights = weights[..., 0] * axis.length / axis.widths[:, None]
        jumps = (np.diff(highest, axis=0) ** 2).sum(2) / ((axis.widths[1:] + axis.widths[:-1]) / 2)[:, None] ** 2
        is_smooth = np.pad(axis.multiplicities(degree)[1:-1] == 1, 1).astype(float)
        squares = is_smooth * np.pad((jumps * np.minimum(weights[1:], weights[:-1])).sum(1), 1)
        neighbours = is_smooth[1:] + is_smooth[:-1]
        of_spline = (
            (squares[1:] + squares[:-1]) / neighbours.clip(1) * (2 * (axis.widths / (2 * np.pi)) ** (degree + 1)) ** 2
        )
        # A cell on its own is a polynomial, whose error is a small share of its last Chebyshev term.
        last_term = 2 * (axis.widths / 4) ** degree / math.factorial(degree)
        of_polynomial = ((highest**2).sum(2) * weights).sum(1) * (_NEXT_TERM * last_term) ** 2
        errors.append(np.where(neighbours, of_spline, of_polynomial))
    return errors


def total_error(axes: Sequence[Axis], errors: Sequence[Array]) -> float:
    return math.sqrt(sum(each @ axis.widths / axis.length for axis, each in zip(axes, errors, strict=True)))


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
    peaks = np.flatnonzero(_peaks(axis, squares, _SINGULAR_PEAK**2))
    tips = np.where(np.isin(peaks, axis.anchored), axis.breaks[peaks], np.nextafter(axis.breaks[peaks + 1], -np.inf))
    for _ in range(2):  # the error at a singular point falls only with the width
        finer = finer.split(finer.cells(tips))
    return finer


def graded(axis: Axis, places: Array, widths: Array, features: Sequence[Feature]) -> Axis:
    """With about these widths at these places, and between them, but no wider than the features allow."""
    narrow = np.array([(feature.place, feature.width) for feature in features if feature.width]).reshape(-1, 2)
    floor = max(_NARROWEST * axis.length, 1000 * np.spacing(np.abs(axis.breaks).max()))
    centres, least = np.append(places, narrow[:, 0]), np.append(widths, narrow[:, 1]).clip(floor)
    is_dip = least < 0.5 * np.append(np.minimum(np.roll(widths, 1), np.roll(widths, -1)), np.full(len(narrow), np.inf))
    is_dip |= np.isin(centres, list(axis.anchors))
    around = centres[is_dip, None] + least[is_dip, None] * np.outer([-1, 1], 1.3 ** np.arange(100) - 1).ravel()
    ends = np.unique(np.concatenate([centres, around.ravel(), list(axis.anchors)]).clip(*axis.breaks[[0, -1]]))
    sizes = np.interp(ends, places, widths.clip(floor))
    np.minimum.at(sizes, np.searchsorted(ends, centres.clip(*axis.breaks[[0, -1]])), least)
    rise = _GRADING * (ends - ends[0])
    sizes = np.minimum(
        np.minimum.accumulate(sizes - rise) + rise, np.minimum.accumulate((sizes + rise)[::-1])[::-1] - rise
    )
    masses, stops = 2 * np.diff(ends) / (sizes[1:] + sizes[:-1]), np.searchsorted(ends, sorted(axis.anchors))
    parts = [
        equidistributed(ends[low : high + 1], masses[low:high], max(math.ceil(masses[low:high].sum() - 0.1), 1), 0)[
            1:-1
        ]
        for low, high in pairwise(stops)
    ]
    return replace(axis, breaks=np.unique(np.concatenate([ends[stops], *parts])))


def _peaks(axis: Axis, values: Array, ratio: float) -> Any:
    """The cells beside an anchor whose value is that many times that of the third cell from it."""
    is_peak = np.zeros(len(values), bool)
    for at in axis.anchored:
        for cell, further in (at, at + 2), (at - 1, at - 3):
            if min(cell, further) >= 0 and max(cell, further) < len(values):
                is_peak[cell] |= values[cell] > ratio * values[further]
    return is_peak


def with_pollution(mesh: Mesh, errors: dict[int, Array], losses: list[Array], actual: float) -> dict[int, Array]:
    """Least squares smooths over what it cannot resolve, such as a singular point, and that spoils the solution afar.

    So the part of the actual error that the local errors leave unexplained goes to the cells by their squared
    residuals, the `losses`. Those do not tell the variables apart, so except at a peak the local errors do that.
    """
    own = [total_error([axis], [errors[number]]) ** 2 for number, axis in enumerate(mesh.axes)]
    unexplained, polluted = max(actual**2 - sum(own), 0), {}
    for number, (axis, loss) in enumerate(zip(mesh.axes, losses, strict=True)):
        is_peak, loss = _peaks(axis, loss, _LOSS_PEAK), loss / (loss.sum() + 1e-300)
        is_near = maximum_filter(is_peak, 2 * mesh.degree + 1)  # a peak spreads as far as a B-spline reaches
        shares = np.where(is_peak, 1, ~is_near * (own[number] + 1e-300) / (sum(own) + 1e-300)) * loss
        polluted[number] = errors[number] + unexplained * shares * axis.length / axis.widths
    return polluted


class _Demand:
    """One variable's cells, and how their errors would follow their widths."""

    def __init__(self, axis: Axis, squares: Array, degree: int) -> None:
        self.axis, self.degree = axis, degree
        errors, self.shares = np.sqrt(squares) + 1e-300, axis.widths / axis.length
        self.orders = np.where(_peaks(axis, squares, _SINGULAR_PEAK**2), _SINGULAR_ORDER, degree)
        # A derivative passes through zero here and there, and the one after it then does not.
        self.errors = np.maximum(errors, median_filter(errors, 5, mode="mirror"))

    def factors(self, level: float) -> Array:
        wanted = (level / (self.errors * self.shares**_WIDTH_POWER)) ** (1 / (self.orders + _WIDTH_POWER))
        return wanted.clip(np.where(self.orders == self.degree, 1 / 4, 1 / 64), 1.3)

    def square_at(self, level: float) -> float:
        return float((self.errors * self.factors(level) ** self.orders) ** 2 @ self.shares)

    def axis_at(self, level: float, most: float, features: Sequence[Feature]) -> Axis:
        axis, factors = self.axis, np.minimum(self.factors(level), most)
        is_singular = self.orders != self.degree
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
