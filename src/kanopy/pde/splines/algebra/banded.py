"""Banded least squares: a triangular factor of J'J, and conjugate gradients to regain the digits that it loses."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from kanopy.arrays import Array
from kanopy.pde.collocation.clock import Clock
from kanopy.pde.splines.algebra.jacobian import Jacobian
from kanopy.pde.splines.algebra.threads import blas_threads
from kanopy.pde.splines.space.mesh import Indices

FLOPS = 4e10  # a second, of LAPACK's banded Cholesky on two cores. Only plans depend on it
_CHOLESKY_RIDGE, _QR_RIDGE = 2e-15, 1e-30  # times the diagonal
_SINGULAR = 1e-14  # a singular value that rounding explains, with the columns scaled to length one
_MAX_QR_FLOPS, _PARALLEL_FLOPS = 1e11, 5e9


class Layout(NamedTuple):
    """What a factor needs to know of the columns."""

    order: Indices  # that makes the band narrow
    coverage: Array  # the share of each B-spline that lies in the domain
    masses: Array  # the sum of masses * coefficients**2 is about the mean square of the relative outputs


class Factor:
    """Cholesky's, unless that loses the weakest mode: it squares the condition number, which QR does not.

    Attributes:
        weakest: the smallest singular value, for coefficients of unit mass, and `mode` its vector.
        is_singular: whether even QR cannot tell that from zero. Steps then leave the mode alone.
    """

    def __init__(self, jacobian: Jacobian, layout: Layout, clock: Clock) -> None:
        diagonal = jacobian.diagonal()
        self._active, self._masses = layout.order[diagonal[layout.order] > 0], layout.masses
        numbers = np.full(jacobian.size, -1)
        numbers[self._active] = np.arange(size := len(self._active))
        numbered = jacobian.numbered(numbers)
        width = max(int((each.max(1) - np.where(each < 0, size, each).min(1)).max(initial=0)) for each in numbered)
        # A B-spline that barely reaches into the domain is held as if it lay all inside, or it would run wild.
        ridge, self.is_singular = (diagonal / layout.coverage.clip(1e-30, 1) ** 2)[self._active], False
        flops = float(size) * width**2
        for strength in _CHOLESKY_RIDGE * 100.0 ** np.arange(8):
            with clock.uninterrupted((flops + jacobian.gram_flops) / FLOPS):
                jacobian.add_gram(numbered, band := np.zeros((size, width + 1)))
                band[:, 0] += strength * ridge
                with blas_threads(flops > _PARALLEL_FLOPS):
                    self._band, failure = lapack.dpbtrf(band.T, lower=1, overwrite_ab=1)
            if not failure:
                break
        share = self._probe(jacobian)
        if not 0.5 < share < 2 and 4.0 * jacobian.rows * width**2 < min(_MAX_QR_FLOPS, clock.left * FLOPS / 4):
            cholesky = self._band
            self._band = _qr(jacobian.as_csr(numbered, size), width, np.sqrt(_QR_RIDGE * ridge), clock)
            self._probe(jacobian)
            self.is_singular = not self.weakest > _SINGULAR * math.sqrt(self.mode**2 @ diagonal)
            self._band = cholesky if self.is_singular else self._band
        elif share < 1e-6:
            self.is_singular = True

    @np.errstate(all="ignore")
    def _probe(self, jacobian: Jacobian) -> float:
        """Find the weakest mode by inverse iteration. Returns its energy under J over that under the factor."""
        self.mode = 0.5 + np.cos(np.arange(jacobian.size) ** 1.3)
        for _ in range(2):
            load = self._masses * self.mode
            self.mode = self.solve(load)
            norm = math.sqrt(self._masses @ self.mode**2) or 1
            self.mode /= norm
        self.weakest = float(np.linalg.norm(jacobian @ self.mode))
        return float(self.weakest**2 * norm / (self.mode @ load))

    def solve(self, gradient: Array) -> Array:
        solution = np.zeros_like(gradient)
        solution[self._active] = lapack.dpbtrs(self._band, gradient[self._active], lower=1)[0]
        return solution

    def least_squares(self, jacobian: Jacobian, targets: Array, iterations: int = 12) -> tuple[Array, bool]:
        """The x that brings J x nearest to the targets, and whether it converged. J need only be near the factor's."""
        gradient, solution = targets @ jacobian, np.zeros(jacobian.size)
        direction = self.solve(gradient)
        energy = first = gradient @ direction
        for _ in range(iterations):
            image = jacobian @ direction
            if not (energy > 0 and (length := image @ image) > 0):
                return solution, True
            solution, targets = solution + energy / length * direction, targets - energy / length * image
            gradient = targets @ jacobian
            latest = gradient @ (preconditioned := self.solve(gradient))
            if latest < 1e-6 * first:
                return solution + energy / length * preconditioned * (abs(energy / length - 1) < 0.5), True
            direction, energy = preconditioned + latest / energy * direction, latest
        return solution, False


def _qr(matrix: Any, width: int, ridge: Array, clock: Clock) -> Array:
    """R' as a lower band. A triangular window moves down the diagonal, and takes in the rows that start in it."""
    size, stride = len(ridge), max(width // 2, 48)
    matrix.sum_duplicates()
    rows = np.flatnonzero(np.diff(matrix.indptr))
    rows = rows[np.argsort(firsts := matrix.indices[matrix.indptr[rows]], kind="stable")]
    matrix, ends = matrix[rows], np.searchsorted(np.sort(firsts), np.arange(0, size + stride, stride))
    band, span = np.zeros((size + stride, width + 1)), stride + width
    matrix.resize(len(rows), size + span)
    ridge, window = np.append(ridge, np.ones(span + stride)), np.zeros((span, span), order="F")
    fresh, diagonals = np.arange(span), np.arange(stride)[:, None] + np.arange(width + 1)
    for start, low, high in zip(range(0, size, stride), ends, ends[1:], strict=False):
        clock.check()
        window[fresh, fresh] = ridge[start + fresh]
        if high > low:
            chunk = matrix[low:high, start : start + span].toarray("F")
            window = lapack.dtpqrt(0, min(32, span), window, chunk, overwrite_a=1, overwrite_b=1)[0]
        band[start : start + stride] = np.take_along_axis(window[:stride], diagonals, 1)
        window, fresh = np.asfortranarray(np.pad(window[stride:, stride:], (0, stride))), np.arange(width, span)
    return band[:size].T
