"""Eigenproblems A u = E B u, by way of the shifted inverse, which least squares applies."""

import math
from typing import NamedTuple

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Evaluation, Slopes, values_at
from kanopy.pde.splines.algebra.banded import Factor
from kanopy.pde.splines.algebra.newton import linear_parts
from kanopy.pde.splines.algebra.subspaces import find_subspace, largest_eigenvalue, refine_subspace
from kanopy.pde.splines.algebra.system import System, Task
from kanopy.pde.splines.algebra.weights import row_weights
from kanopy.pde.splines.attempt import NOT_UNIQUE, Attempt, Doubt, cell_losses, lags
from kanopy.pde.splines.pencil import Pencil
from kanopy.pde.splines.space.indicators import local_errors
from kanopy.pde.splines.space.mesh import Mesh
from kanopy.pde.splines.space.refinement import enriched
from kanopy.pde.splines.space.spline import TensorSpline

_RESOLVED = 3e-3  # an error at which a finer mesh will show no new mode among the wanted ones
NOT_REAL = "not real"


class _Spectrum(NamedTuple):
    values: Array  # of the eigenvalue's power
    modes: Array  # (modes, outputs, *mesh.shape)
    samples: Array  # as `_sampled` gives them
    losses: list[Array]
    doubt: Doubt
    subspace: list[TensorSpline]  # from which another mesh can start


class _ShiftedInverse:
    """(A - shift B)^-1 B, on coefficients times `units`, in which a vector's length is about its function's norm."""

    def __init__(self, system: System, shift: float) -> None:
        self._system, self._pencil, scales = system, Pencil(system), np.ones(system.shape[0])
        slopes, layout = self._pencil.shifted(shift), system.layout(scales)
        system.weights = row_weights(system, _with_slopes(self._pencil.at_zero, slopes), scales)
        self.shifted, self.mass = system.jacobian(slopes), system.jacobian(self._pencil.b)
        self.factor = Factor(self.shifted, layout, system.task.clock)
        self.units = np.outer(scales, np.sqrt(system.mesh.supports())).ravel() * layout.coverage.clip(1e-8, 1)

    def _solved(self, targets: Array) -> Array:
        self._system.task.clock.check()
        return self.units * self.factor.least_squares(self.shifted, targets)[0]

    def __call__(self, vector: Array, guess: Array | None = None) -> Array:
        targets = self.mass @ (vector / self.units)
        if guess is None or not guess.any():
            return self._solved(targets)
        return guess + self._solved(targets - self.shifted @ (guess / self.units))

    def of_field(self, mode: TensorSpline) -> Array:
        """One on another mesh."""
        self._system.constants = dict.fromkeys(self._system.problem.vocabulary.constants, 0.0)
        evaluations = _with_slopes(self._system.evaluate(mode), self._pencil.b)
        return self._solved(self._system.weighted([*map(linear_parts, evaluations)]))


def _with_slopes(evaluations: list[Evaluation], slopes: list[Slopes]) -> list[Evaluation]:
    for evaluation, own in zip(evaluations, slopes, strict=True):
        evaluation.slopes = own
    return evaluations


class Eigenproblem:
    def __init__(self, task: Task, mesh: Mesh, count: int) -> None:
        self._task, self._count, pencil = task, count, Pencil(System(task, mesh))
        self.power, (self._direction, self._spacing, self._shift) = pencil.power, pencil.outline()
        self._known: list[TensorSpline] = []

    def _spectrum(self, system: System, accuracy: float, known: list[TensorSpline]) -> _Spectrum:
        """From the modes on another mesh, if they are `known`."""
        inverse, count = _ShiftedInverse(system, self._shift), self._count
        copies = 1 + system.problem.vocabulary.is_complex  # as real vectors, a mode and i times it are two
        spare = 3 + count // 2  # the last wanted mode then has its equals, and converges quickly
        start = (
            np.transpose([*map(inverse.of_field, known)])
            if known
            else find_subspace(inverse, len(inverse.units), (count + spare) * copies)
        )
        reciprocals, ritz, remainder = refine_subspace(inverse, start, count * copies, accuracy)
        if remainder:  # the modes are crowded, as seen from the shift, which slows Arnoldi's method less
            start = find_subspace(inverse, len(inverse.units), (count + spare) * copies, accuracy / 1000)
            reciprocals, ritz, remainder = refine_subspace(inverse, start, count * copies, accuracy)
        order = np.argsort(self._direction * (1 / reciprocals).real, kind="stable")
        offsets, ritz = 1 / reciprocals[order], ritz.T[order]
        vectors = np.where(offsets.imag[:, None] < 0, ritz.imag, ritz.real) / inverse.units
        samples = _sampled(system, _stacked(system.mesh, vectors))
        kept, mixes = _orthonormal(samples, offsets.real, accuracy * self._spacing + 10 * np.abs(offsets.imag))
        offsets, modes = offsets[kept], _mixed(mixes, vectors.reshape(-1, *system.shape))
        wanted = zip(offsets.real[:count], modes.reshape(len(modes), -1), strict=False)
        losses = cell_losses(
            system, sum((inverse.shifted @ mode - offset * (inverse.mass @ mode)) ** 2 for offset, mode in wanted)
        )
        imaginary = Doubt(float(np.abs(offsets.imag / offsets)[:count].max()), NOT_REAL)
        doubt = Doubt(1.0, NOT_UNIQUE) if inverse.factor.is_singular else max(imaginary, Doubt(remainder))
        return _Spectrum(
            self._shift + offsets.real, modes, mixes @ samples, losses, doubt, [*map(system.spline, vectors)]
        )

    def _finds_lower(self, system: System, values: Array) -> bool:
        """A deep, narrow well may hold a mode that coarser meshes did not show. If so, the shift moves to it."""
        far, spread = Pencil(system).outline().shift, max(np.ptp(values), self._spacing)
        if self._direction * (self._shift - far) < spread:
            return False
        inverse = _ShiftedInverse(system, far)
        lowest = far + 1 / largest_eigenvalue(inverse, len(inverse.units))
        gap = self._direction * (values[0] - lowest)
        if is_lower := gap > max(0.3 * spread, 0.01 * abs(values[0] - far)):
            self._shift = lowest - self._direction * 0.1 * gap
        return bool(is_lower)

    def attempt(self, mesh: Mesh, accuracy: float) -> Attempt:
        problem, count, system = self._task.problem, self._count, System(self._task, mesh)
        found = self._spectrum(system, accuracy, self._known)
        if self._finds_lower(system, found.values):
            found = self._spectrum(system, accuracy, [])
        spline, values = _stacked(mesh, found.modes[:count]), found.values[:count]
        if len(values) < count:
            return Attempt(spline, None, np.full(count, np.inf), eigenvalues=values)
        sizes = np.full(len(spline.coefficients), (count / mesh.lengths.prod()) ** 0.5)
        errors = local_errors(spline, problem.domain, system.quadrature.cut_cells, sizes, np.tile(lags(problem), count))
        spread = max(np.ptp(found.values), self._spacing)
        self._shift = values[0] - self._direction * 0.1 * spread
        richer = System(self._task, enriched(mesh, errors), is_reference=True)
        better, samples = self._spectrum(richer, accuracy, found.subspace), _sampled(richer, spline)
        moves = np.abs(np.resize(better.values, count) - values)
        # Equal eigenvalues may mix their modes in any way, so each mode is held against all of those that are as near.
        is_near = np.abs(better.values - values[:, None]) <= 10 * moves.max() + accuracy * spread
        projections = (samples @ better.samples.conj().T) * is_near
        distances = np.linalg.norm(samples - projections @ better.samples, axis=1)
        distances = np.maximum(distances, moves / np.maximum(np.abs(values), 0.01 * spread))
        self._known = better.subspace if distances.max() < _RESOLVED else []
        reference, residual = _stacked(richer.mesh, _mixed(projections, better.modes)), math.sqrt(found.losses[0].sum())
        return Attempt(
            spline,
            reference,
            distances,
            found.doubt,
            dict(enumerate(errors)),
            found.losses,
            residual,
            eigenvalues=values,
        )


def _stacked(mesh: Mesh, modes: Array) -> TensorSpline:
    return TensorSpline(mesh, modes.reshape(-1, *mesh.shape))


def _sampled(system: System, modes: TensorSpline) -> Array:
    """(modes, values), whose dot products are the modes' inner products. They are complex if the unknowns are."""
    block, outputs = system.blocks[0].block, system.shape[0]
    values = values_at(modes, block.points.places) * np.sqrt(block.shares * system.mesh.lengths.prod())[:, None]
    by_mode = values.reshape(len(block), -1, outputs).swapaxes(0, 1)
    return system.problem.as_unknowns(by_mode).reshape(len(by_mode), -1)


def _mixed(mixes: Array, modes: Array) -> Array:
    """Sums of the modes, with factors that are complex if they are."""
    if not np.iscomplexobj(mixes):
        return np.tensordot(mixes, modes, 1)
    sums = np.tensordot(mixes, modes[:, ::2] + 1j * modes[:, 1::2], 1)
    return np.stack([sums.real, sums.imag], 2).reshape(len(mixes), *modes.shape[1:])


def _orthonormal(samples: Array, values: Array, widths: Array) -> tuple[list[int], Array]:
    """Gram-Schmidt among equal eigenvalues. Returns the modes that are kept, and each one's mix of the given ones.

    A complex mode comes twice, the second time multiplied by i. Each is turned so that its largest value is positive.
    """
    kept, mixes = list[int](), np.empty((0, len(samples)), samples.dtype)
    for number, mix in enumerate(np.diag(1 / np.linalg.norm(samples, axis=1)).astype(samples.dtype)):
        equals = mixes[np.abs(values[kept] - values[number]) <= max(widths[number], 1e-7 * np.ptp(values))]
        mix = mix - ((equals @ samples).conj() @ (mix @ samples)) @ equals
        if (norm := np.linalg.norm(own := mix @ samples)) > 1e-3:
            peak = own[np.argmax(np.abs(own) > 0.5 * np.abs(own).max())]
            kept, mixes = [*kept, number], np.vstack([mixes, mix * np.abs(peak) / (peak * norm)])
    return kept, mixes
