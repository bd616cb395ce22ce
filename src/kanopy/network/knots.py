"""Where to put knots, given the values that each node takes."""

import numpy as np
from numpy.typing import NDArray

from kanopy.network.access import NodeValues

Array = NDArray[np.float64]

PLACEMENTS = ("auto", "range", "quantiles", "error")
_MARGIN = 0.05  # of the range, at each end: rows just past the training data then still meet a full polynomial
_SKEWED = 0.25  # of the range: if nine tenths of the values lie within less, even knots would mostly be wasted
_EVEN_SHARE = 0.1  # of the knots, so that no stretch of the domain goes without


def subdivided(knots: Array, grid: int) -> Array:
    """`grid` intervals on the same domain, spaced like `knots`. The old knots stay if `grid` is a multiple."""
    intervals = knots.shape[1] - 1
    index, remainder = np.divmod(np.arange(grid + 1) * intervals, grid)
    return knots[:, index] + np.diff(knots, append=0)[:, index] * (remainder / grid)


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
    shares = subdivided(unit_knots, grid)
    if placement == "error":
        assert errors is not None
        shares = np.array(
            [_by_error(*pair, errors, degree, grid) for pair in zip(unit_knots, unit_values.T, strict=True)]
        )
    elif placement != "range":
        is_skewed = np.ptp(np.quantile(unit_values, [0.05, 0.95], axis=0), axis=0) < _SKEWED
        for node in np.flatnonzero(is_skewed | (placement == "quantiles")):
            shares[node] = _by_quantiles(unit_values[:, node], grid)
    # Repeated placements can crowd knots without end, so blend in even ones where float32 could not tell them apart.
    is_crowded = np.diff(shares).min(axis=1) * width < 1e-6 * (np.abs(centre) + width)
    shares = shares + _EVEN_SHARE * is_crowded[:, None] * (np.linspace(0, 1, grid + 1) - shares)
    new = low[:, None] + width[:, None] * shares
    return (
        np.where(_are_deliberate(knots, lowest, highest)[:, None], knots, new)
        if placement == "auto" and new.shape == knots.shape
        else new
    )


def _are_deliberate(knots: Array, low: Array, high: Array) -> NDArray[np.bool_]:
    """Uneven knots that fit a node's range snugly were put there for a reason."""
    widths, slack = np.diff(knots), 1e-6 * (knots[:, -1] - knots[:, 0])
    covers = (low >= knots[:, 0] - slack) & (high <= knots[:, -1] + slack)
    return covers & (high - low > 0.8 * widths.sum(axis=1)) & (widths.max(axis=1) > 1.05 * widths.min(axis=1))


def _by_quantiles(values: Array, grid: int) -> Array:
    points = np.unique(np.concatenate([[0, 1], values]))  # distinct values: many knots on one value would be wasted
    return _equal_shares(points, np.ones(len(points) - 1), grid)


def _by_error(knots: Array, values: Array, losses: Array, degree: int, grid: int) -> Array:
    """De Boor's rule: error falls as width**(degree + 1), so that root of it says how to split each interval."""
    cell = np.searchsorted(knots[1:-1], values)
    mean_loss = np.bincount(cell, losses, len(knots) - 1) / np.bincount(cell, None, len(knots) - 1).clip(1)
    return _equal_shares(knots, (mean_loss + 1e-6 * mean_loss.max() + 1e-300) ** (0.5 / (degree + 1)), grid)


def _equal_shares(points: Array, masses: Array, grid: int) -> Array:
    """Cut [0, 1] into intervals of equal mass, given the mass between each two points."""
    cumulative = np.concatenate([[0], np.cumsum(masses)]) / masses.sum()
    return np.interp(np.linspace(0, 1, grid + 1), (1 - _EVEN_SHARE) * cumulative + _EVEN_SHARE * points, points)
