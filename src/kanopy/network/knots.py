"""Where to put knots, given the values that each node takes."""

import numpy as np
from numpy.typing import NDArray

from kanopy.arrays import Array
from kanopy.network.access import NodeValues

PLACEMENTS = ("auto", "range", "quantiles", "error")
_MARGIN = 0.05  # of the range, at each end: rows just past the training data then still meet a full polynomial
_SKEWED = 0.25  # of the range: if nine tenths of the values lie within less, even knots would mostly be wasted
_EVEN_SHARE = 0.1  # of the knots, so that no stretch of the domain goes without


def subdivided(knots: Array, grid: int) -> Array:
    """`grid` intervals on the same domain, spaced like `knots`. The old knots stay if `grid` is a multiple."""
    intervals = knots.shape[1] - 1
    if not np.diff(knots).all():
        return np.array([with_more_knots(row, grid) for row in knots])
    index, remainder = np.divmod(np.arange(grid + 1) * intervals, grid)
    return knots[:, index] + np.diff(knots, append=0)[:, index] * (remainder / grid)


def with_more_knots(knots: Array, grid: int) -> Array:
    """`grid` intervals, by halving the widest of these. Any spline on the old knots is one on the new."""
    while (missing := grid + 1 - len(knots)) > 0:
        widths = np.diff(knots)
        widest = np.argsort(-widths, kind="stable")[: min(missing, (widths >= widths.max() / 2).sum())]
        knots = np.sort(np.append(knots, knots[widest] + widths[widest] / 2))
    return knots


def _without_repeats(knots: Array, grid: int) -> Array:
    return subdivided(np.unique(knots)[None], grid)[0]


def placed(knots: Array, values: NodeValues, grid: int, placement: str, degree: int, errors: Array | None) -> Array:
    """New knots, (inputs, grid + 1), across each node's range. `errors` are the losses of the sample's rows."""
    lowest, highest, sample = (value.numpy() for value in values)
    knots = np.broadcast_to(knots, (len(lowest), knots.shape[1]))
    centre, width, old_width = (lowest + highest) / 2, highest - lowest, knots[:, -1] - knots[:, 0]
    # A node that hardly varies keeps the width it had. All knots must stay distinct in float32.
    least = 1e-5 * grid * np.abs(centre) + 1e-20
    width = np.where(width > least, width * (1 + 2 * _MARGIN), np.maximum(old_width, least))
    low = centre - width / 2
    unit_knots, unit_values = (knots - knots[:, :1]) / old_width[:, None], (sample - low) / width
    if not np.diff(unit_knots).all():  # a kink would move with its knots, to where there is none
        unit_knots = np.array([_without_repeats(row, len(row) - 1) for row in unit_knots])
    shares = subdivided(unit_knots, grid)
    if placement == "error":
        assert errors is not None
        for node, (own, places) in enumerate(zip(unit_knots, unit_values.T, strict=True)):
            shares[node] = equidistributed(own, error_masses(own, places, errors, 0.5 / (degree + 1)), grid)
    elif placement != "range":
        is_skewed = np.ptp(np.quantile(unit_values, [0.05, 0.95], axis=0), axis=0) < _SKEWED
        for node in np.flatnonzero(is_skewed | (placement == "quantiles")).tolist():
            shares[node] = by_quantiles(np.r_[0, 1, unit_values[:, node]], grid)
    # Repeated placements can crowd knots without end, so blend in even ones where float32 could not tell them apart.
    is_crowded = np.diff(shares).min(axis=1) * width < 1e-6 * (np.abs(centre) + width)
    shares = shares + _EVEN_SHARE * is_crowded[:, None] * (np.linspace(0, 1, grid + 1) - shares)
    new = low[:, None] + width[:, None] * shares
    may_stay = placement == "auto" and new.shape == knots.shape
    return np.where(_are_deliberate(knots, lowest, highest)[:, None], knots, new) if may_stay else new


def _are_deliberate(knots: Array, low: Array, high: Array) -> NDArray[np.bool_]:
    """Uneven knots that fit a node's range snugly were put there for a reason."""
    widths, slack = np.diff(knots), 1e-6 * (knots[:, -1] - knots[:, 0])
    covers = (low >= knots[:, 0] - slack) & (high <= knots[:, -1] + slack)
    return covers & (high - low > 0.8 * widths.sum(axis=1)) & (widths.max(axis=1) > 1.05 * widths.min(axis=1))


def equidistributed(points: Array, masses: Array, grid: int, even_share: float = _EVEN_SHARE) -> Array:
    """`grid` intervals of equal mass, given the mass between each two points. `even_share` is spread evenly."""
    cumulative, even = np.append(0, masses.cumsum()) / masses.sum(), (points - points[0]) / np.ptp(points)
    return np.interp(np.linspace(0, 1, grid + 1), (1 - even_share) * cumulative + even_share * even, points)


def by_quantiles(values: Array, grid: int, ties: float = 0, even_share: float = _EVEN_SHARE) -> Array:
    """A value that occurs n times counts as n**ties, since many knots on one value would be wasted."""
    points, counts = np.unique(values, return_counts=True)
    return equidistributed(points, counts[:-1] ** ties + counts[1:] ** ties, grid, even_share)


def error_masses(knots: Array, values: Array, losses: Array, root: float, floor: float = 1e-6) -> Array:
    """De Boor's rule: an interval's mean loss falls as width**(1 / root), so that root says how finely to split it."""
    cell = np.searchsorted(knots[1:-1], values)
    means = np.bincount(cell, losses, len(knots) - 1) / np.bincount(cell, None, len(knots) - 1).clip(1)
    return (means + floor * means.max() + 1e-300) ** root
