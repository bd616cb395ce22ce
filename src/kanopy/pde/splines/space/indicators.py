"""Where a spline's error is made."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Side
from kanopy.pde.geometry.domain import Domain, Region
from kanopy.pde.splines.space.mesh import Axis, Indices, Mesh
from kanopy.pde.splines.space.quadrature import along, grid
from kanopy.pde.splines.space.spline import TensorSpline

_NEXT_TERM = 0.03  # of a polynomial's last, in a converging series
_SINGULAR_PEAK, _LOSS_PEAK = 30, 3  # the local error and the squared residual at a singular point, over those near it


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


def singular_cells(axis: Axis, squares: Array) -> Any:
    return _peaks(axis, squares, _SINGULAR_PEAK**2)


def loss_peaks(axis: Axis, losses: Array) -> Any:
    return _peaks(axis, losses, _LOSS_PEAK)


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
        is_peak, loss = loss_peaks(axis, loss), loss / (loss.sum() + 1e-300)
        is_near = maximum_filter(is_peak, 2 * mesh.degree + 1)  # a peak spreads as far as a B-spline reaches
        shares = np.where(is_peak, 1, ~is_near * (own[number] + 1e-300) / (sum(own) + 1e-300)) * loss
        polluted[number] = errors[number] + unexplained * shares * axis.length / axis.widths
    return polluted
