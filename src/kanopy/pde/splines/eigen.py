"""Eigenproblems A u = E B u, by way of the shifted inverse, which least squares applies."""

import math
from typing import Any, NamedTuple

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Candidate, Evaluation, Slopes, values_at
from kanopy.pde.collocation.sizes import Constant, reaches
from kanopy.pde.splines.algebra.banded import Factor
from kanopy.pde.splines.algebra.newton import linear_parts
from kanopy.pde.splines.algebra.subspaces import find_subspace, refine_subspace
from kanopy.pde.splines.algebra.system import System, Task
from kanopy.pde.splines.algebra.weights import row_weights
from kanopy.pde.splines.attempt import NOT_UNIQUE, Attempt, Doubt, cell_losses, lags
from kanopy.pde.splines.space.mesh import Mesh
from kanopy.pde.splines.space.refinement import enriched, local_errors
from kanopy.pde.splines.space.spline import TensorSpline

_RESOLVED = 3e-3  # an error at which a finer mesh will show no new mode among the wanted ones
_HUGE = 2.0**100  # an eigenvalue that drowns the rest of each slope, in any units
NOT_REAL = "not real"


class _Spectrum(NamedTuple):
    values: Array  # of the eigenvalue's power
    modes: Array  # (modes, outputs, *mesh.shape)
    samples: (
        Array  # (modes, values): at the inside's points, times the roots of their shares; complex if the unknowns are
    )
    losses: list[Array]
    doubt: Doubt
    subspace: list[TensorSpline]


def _combined(first: list[Slopes], second: list[Slopes], factors: tuple[float, float]) -> list[Slopes]:
    def mixed(one: Any, other: Any) -> Any:
        if isinstance(one, dict):
            return {name: factors[0] * slope + factors[1] * other[name] for name, slope in one.items()}
        return [*map(mixed, one, other)]

    return mixed(first, second)


class Eigenproblem:
    def __init__(self, task: Task, mesh: Mesh, count: int) -> None:
        self._task, self._count, problem = task, count, task.problem
        self._scales, system = np.ones(len(problem.outputs)), System(task, mesh)
        self._known: list[TensorSpline] = []
        self._spare = 3 + count // 2  # more modes: the last wanted one then has its equals, and converges quickly
        at_zero, once, twice = (self._evaluated(system, each) for each in (0, _HUGE, 2 * _HUGE))
        for evaluation in (*at_zero, *once):
            for equation, residuals in zip(evaluation.block.constraint.equations, evaluation.residuals, strict=True):
                if residuals.any() or not (equation.is_linear or equation.expression is None):
                    raise ValueError(f"an eigenproblem is linear and has no sources, but has {equation.text!r}")
        self.power = round(ratio := math.log2(_largest(twice) / _largest(once)))
        if self.power not in (1, 2) or abs(ratio - self.power) > 1e-6:
            raise ValueError(f"the equations must be linear in the eigenvalue {problem.eigenvalue}, or in its square")
        self._direction, self._gap, self._shift = self._first_shift(system)

    def _evaluated(self, system: System, value: float) -> list[Evaluation]:
        system.constants = dict.fromkeys(system.problem.vocabulary.constants, value)
        zero = Candidate(system.problem, Constant(0 * self._scales), system.constants)
        return [Evaluation.of(zero, each.block) for each in system.blocks]

    def _pencil(self, system: System) -> tuple[list[Evaluation], list[Slopes], list[Slopes]]:
        """The slopes of A and of B."""
        evaluations = self._evaluated(system, 0)
        a, drowned = [each.slopes for each in evaluations], [each.slopes for each in self._evaluated(system, _HUGE)]
        return evaluations, a, _combined(a, drowned, (_HUGE**-self.power, -(_HUGE**-self.power)))

    def _first_shift(self, system: System) -> tuple[float, float, float]:
        """Which way the spectrum runs, its rough spacing, and a value before its start, from the potential."""
        (inside, *_), (a, *_), (b, *_) = self._pencil(system)
        reach, shares = reaches(inside.block, system.mesh.lengths), inside.block.shares
        potentials = [np.zeros(1)]
        stiffness: Any = 0.0
        mass: Any = 0.0
        for equation, (of_a,), (of_b,) in zip(inside.block.constraint.equations, a, b, strict=True):
            signs = {name: (1j ** len(term.derivative)).real for name, term in equation.terms.items()}  # on a wave
            own = sum(shares @ (of_b[name] * reach[name]) * sign for name, sign in signs.items())
            stiffness += own * sum(
                shares @ (of_a[name] * reach[name]) * signs[name]
                for name, term in equation.terms.items()
                if term.derivative
            )
            mass += own**2
            potentials += [
                of_a[name][of_b[name] != 0] / of_b[name][of_b[name] != 0]
                for name, term in equation.terms.items()
                if not term.derivative
            ]
        direction, gap = -1.0 if stiffness < 0 else 1.0, abs(stiffness / mass) if stiffness else 1.0
        values = np.concatenate(potentials[1:] or potentials)
        return direction, gap, direction * ((direction * values).min() if len(values) else 0) - direction * 0.3 * gap

    def _spectrum(self, system: System, accuracy: float, known: list[TensorSpline]) -> _Spectrum:
        """From the modes on another mesh, if they are `known`."""
        evaluations, a, b = self._pencil(system)
        for evaluation, slopes in zip(evaluations, _combined(a, b, (1, -self._shift)), strict=True):
            evaluation.slopes = slopes
        system.weights = row_weights(system, evaluations, self._scales)
        shifted, mass, layout = (
            system.jacobian([each.slopes for each in evaluations]),
            system.jacobian(b),
            system.layout(self._scales),
        )
        factor = Factor(shifted, layout, system.task.clock)
        units = np.outer(1 / self._scales, np.sqrt(system.mesh.supports())).ravel() * layout.coverage.clip(1e-8, 1)

        def inverse(vector: Array, guess: Array | None = None) -> Array:
            system.task.clock.check()
            if guess is None or not guess.any():
                return units * factor.least_squares(shifted, mass @ (vector / units))[0]
            return guess + units * factor.least_squares(shifted, mass @ (vector / units) - shifted @ (guess / units))[0]

        def inverse_of(mode: TensorSpline) -> Array:
            evaluations = system.evaluate(mode)
            for evaluation, slopes in zip(evaluations, b, strict=True):
                evaluation.slopes = slopes
            return units * factor.least_squares(shifted, system.weighted([*map(linear_parts, evaluations)]))[0]

        parts = len(system.problem.outputs) // len(system.problem.unknowns)
        start = (
            np.transpose([*map(inverse_of, known)])
            if known
            else find_subspace(inverse, shifted.size, (self._count + self._spare) * parts)
        )
        reciprocals, ritz = refine_subspace(inverse, start, self._count * parts, accuracy)
        values = self._shift + 1 / reciprocals
        order = np.argsort(self._direction * values.real, kind="stable")
        vectors = np.where(values.imag[:, None] < 0, ritz.T.imag, ritz.T.real)[order] / units
        values, modes = values[order], vectors.reshape(-1, *system.shape)
        samples = self._sampled(system, TensorSpline(system.mesh, modes.reshape(-1, *system.mesh.shape)))
        kept, mixes = _orthonormal(samples, values.real, accuracy * self._gap + 10 * np.abs(values.imag))
        subspace = [*map(system.spline, modes)]
        values, samples = values[kept], mixes @ samples
        modes = np.tensordot(mixes.real, modes, 1) + (np.tensordot(mixes.imag, _times_i(modes), 1) if parts == 2 else 0)
        wanted = zip(values.real[: self._count] - self._shift, modes, strict=False)
        squares = sum((shifted @ mode.ravel() - value * (mass @ mode.ravel())) ** 2 for value, mode in wanted)
        imaginary = float(np.abs(values.imag / (values - self._shift))[: self._count].max())
        doubt = Doubt(1.0, NOT_UNIQUE) if factor.is_singular else Doubt(imaginary, NOT_REAL)
        return _Spectrum(values.real, modes, samples, cell_losses(system, squares), doubt, subspace)

    def _sampled(self, system: System, modes: TensorSpline) -> Array:
        block, outputs = system.blocks[0].block, len(self._scales)
        values = values_at(modes, block.points.places) * np.sqrt(block.shares * system.mesh.lengths.prod())[:, None]
        return system.problem.as_unknowns(values.reshape(len(block), -1, outputs).swapaxes(0, 1)).reshape(
            values.shape[1] // outputs, -1
        )

    def attempt(self, mesh: Mesh, accuracy: float) -> Attempt:
        problem, count, system = self._task.problem, self._count, System(self._task, mesh)
        found = self._spectrum(system, accuracy, self._known)
        spline = TensorSpline(mesh, found.modes[:count].reshape(-1, *mesh.shape))
        if len(found.values) < count:
            return Attempt(spline, None, np.full(count, np.inf), eigenvalues=found.values)
        size = np.full(len(spline.coefficients), (count / mesh.lengths.prod()) ** 0.5)
        errors = local_errors(spline, problem.domain, system.quadrature.cut_cells, size, np.tile(lags(problem), count))
        spread = max(np.ptp(found.values), self._gap)
        self._shift = found.values[0] - self._direction * 0.1 * spread
        richer = System(self._task, enriched(mesh, errors), is_reference=True)
        better, samples = self._spectrum(richer, accuracy, found.subspace), self._sampled(richer, spline)
        moves = np.abs(np.resize(better.values, count) - found.values[:count])
        # Equal eigenvalues may mix their modes in any way, so each mode is held against all of those that are as near.
        is_near = np.abs(better.values - found.values[:count, None]) <= 10 * moves.max() + accuracy * spread
        projections = (samples @ better.samples.conj().T) * is_near
        distances = np.linalg.norm(samples - projections @ better.samples, axis=1)
        distances = np.maximum(distances, moves / np.maximum(np.abs(found.values[:count]), 0.01 * spread))
        self._known = better.subspace if distances.max() < _RESOLVED else []
        reference = np.tensordot(projections.real, better.modes, 1)
        reference += np.tensordot(projections.imag, _times_i(better.modes), 1) if problem.vocabulary.is_complex else 0
        return Attempt(
            spline,
            TensorSpline(richer.mesh, reference.reshape(-1, *richer.mesh.shape)),
            distances,
            found.doubt,
            dict(enumerate(errors)),
            found.losses,
            math.sqrt(found.losses[0].sum()),
            eigenvalues=found.values[:count],
        )


def _largest(evaluations: list[Evaluation]) -> float:
    return max(
        float(np.abs(sides[0][name]).max())
        for each in evaluations
        for equation, sides in zip(each.block.constraint.equations, each.slopes, strict=True)
        for name in equation.terms
    )


def _times_i(modes: Array) -> Array:
    return np.stack([-modes[:, 1::2], modes[:, ::2]], 2).reshape(modes.shape)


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
