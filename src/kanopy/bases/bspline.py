"""B-splines."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from kanopy.arrays import Array
from kanopy.bases.grid import STEEPEST, GridBasis, table_buffers, times_line


class BSpline(GridBasis):
    """B-splines of a degree from 0 to 7, on `grid` equal intervals across `domain`.

    `knots` replaces `grid` and `domain` with the ends of uneven intervals: one rising sequence, or one for each input.
    Each time that an inner knot is repeated, curves lose one continuous derivative there: `degree` such knots allow a
    kink, and one more a jump.
    Outside its domain a curve continues along its tangent, so values and gradients stay useful there.

    >>> BSpline(grid=5, degree=3).size
    8
    >>> BSpline(knots=[0, 0.1, 1, 10], degree=2).size
    5
    """

    repeats_knots = True

    def __init__(
        self, grid: int = 5, degree: int = 3, domain: tuple[float, float] = (-1, 1), knots: ArrayLike | None = None
    ) -> None:
        super().__init__(grid, degree, domain, knots)

    def derived_buffers(self, dtype: torch.dtype) -> dict[str, Array]:
        knots = self.rounded_knots(dtype)
        inside = _cox_de_boor(self.extended(knots), self.degree)
        below, above = np.zeros_like(inside[:, :1]), np.zeros_like(inside[:, :1])
        below[:, :, :2] = inside[:, :1, :2]
        above[:, :, 0] = inside[:, -1:].sum(axis=2)
        above[:, :, 1:2] = (np.arange(self.degree + 1) @ inside[:, -1:])[:, :, None]
        return table_buffers(knots, knots, np.concatenate([below, inside, above], axis=1), dtype)


def _cox_de_boor(knots: Array, degree: int) -> Array:
    """The live B-splines of each interval as polynomials in the position within it: (inputs, grid, powers, taps)."""
    near = sliding_window_view(knots, 2 * degree + 2, axis=1)  # (inputs, grid, knots around the interval)
    offsets, widths = near - near[..., degree, None], near[..., degree + 1, None] - near[..., degree, None]
    # Repeated knots are the limit of even ones that close up. No x falls between them, but a sum over ramps takes its
    # jump from there.
    steps = np.arange(-degree, degree + 2)
    near = np.where(widths, offsets / np.where(widths, widths, 1), np.where(offsets, STEEPEST * steps, steps))
    pieces = np.zeros((*near.shape[:2], degree + 1, 1))
    pieces[..., 0, 0] = 1
    for step in range(1, degree + 1):
        starts, ends = near[..., degree - step + 1 : degree + 1], near[..., degree + 1 : degree + step + 1]
        rising = times_line(pieces, -starts / (ends - starts), 1 / (ends - starts))
        falling = times_line(pieces, ends / (ends - starts), -1 / (ends - starts))
        pieces = np.concatenate([falling[..., :1], falling[..., 1:] + rising[..., :-1], rising[..., -1:]], axis=-1)
    return pieces
