"""The two operators of an eigenproblem A u = E B u, as slopes of its equations, and where its spectrum starts."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Candidate, Evaluation, Slopes
from kanopy.pde.collocation.sizes import Constant, reaches
from kanopy.pde.splines.algebra.system import System
from kanopy.pde.splines.space.features import Feature

_HUGE = 2.0**100  # an eigenvalue that drowns the rest of each slope, in any units


class Outline(NamedTuple):
    direction: float  # in which the spectrum runs from its start: 1 or -1
    spacing: float  # of its first eigenvalues, roughly
    shift: float  # a value before its start


class Pencil:
    """`power` is the eigenvalue's in the equations. `a` and `b` hold the slopes of each of the system's blocks."""

    def __init__(self, system: System) -> None:
        self._system, name = system, system.problem.eigenvalue
        self.at_zero, once, twice = (self._evaluated(each) for each in (0, _HUGE, 2 * _HUGE))
        for evaluation in (*self.at_zero, *once):
            for equation, residuals in zip(evaluation.block.constraint.equations, evaluation.residuals, strict=True):
                if residuals.any() or not (equation.is_linear or equation.expression is None):
                    raise ValueError(f"an eigenproblem is linear and has no sources, but has {equation.text!r}")
        self.power = round(ratio := math.log2(_largest(twice) / _largest(once)))
        if self.power not in (1, 2) or abs(ratio - self.power) > 1e-6:
            raise ValueError(f"the equations must be linear in the eigenvalue {name}, or in its square")
        self.a: list[Slopes] = [each.slopes for each in self.at_zero]
        self.b: list[Slopes] = _combined(
            self.a, [each.slopes for each in once], _HUGE**-self.power, -(_HUGE**-self.power)
        )

    def _evaluated(self, value: float) -> list[Evaluation]:
        problem = self._system.problem
        zero = Candidate(problem, Constant(np.zeros(len(problem.outputs))), {str(problem.eigenvalue): value})
        return [Evaluation.of(zero, each.block) for each in self._system.blocks]

    def shifted(self, shift: float) -> list[Slopes]:
        return _combined(self.a, self.b, 1, -shift)

    def outline(self) -> Outline:
        """From the Rayleigh quotient of a long wave, the potential's extreme, and the boundary layers."""
        block, lengths = self.at_zero[0].block, self._system.mesh.lengths
        reach, stiffness, mass, potentials = reaches(block, lengths), 0.0, 0.0, list[Array]()
        for equation, (a,), (b,) in zip(block.constraint.equations, self.a[0], self.b[0], strict=True):
            waves = {
                name: block.shares * reach[name] * (1j ** len(term.derivative)).real
                for name, term in equation.terms.items()
            }
            values = [name for name, term in equation.terms.items() if not term.derivative]
            inertia = float(sum(wave @ b[name] for name, wave in waves.items()))
            stiffness += inertia * float(sum(wave @ a[name] for name, wave in waves.items() if name not in values))
            mass += inertia**2
            potentials += [a[name][b[name] != 0] / b[name][b[name] != 0] for name in values if b[name].any()]
        direction, spacing = -1.0 if stiffness < 0 else 1.0, abs(stiffness / mass) if stiffness else 1.0
        lowest = min(((direction * each).min() for each in potentials), default=0)
        growth = max((1 / layer.width for layer in self.boundary_layers()), default=0) / np.linalg.norm(np.pi / lengths)
        return Outline(direction, spacing, direction * (lowest - spacing * (0.3 + len(lengths) * growth**2)))

    def boundary_layers(self) -> Iterator[Feature]:
        """A condition u_n = k u, with k > 0, holds a mode within 1 / k of it, far below the others."""
        for evaluation, of_block in zip(self.at_zero[1:], self.a[1:], strict=True):
            block = evaluation.block
            for slopes, *_ in of_block:
                parts = [
                    (each, slopes[name] * factor)
                    for name in slopes
                    if name in block.parts
                    for each, factor in block.parts[name][1]
                ]
                value = sum(factor for derivative, factor in parts if not derivative)
                normal: Any = sum(factor * block.points.normals[:, each[0]] for each, factor in parts if len(each) == 1)
                rates = -value / np.where(normal, normal, np.inf) * np.ones(len(block))
                for axis in range(len(self._system.mesh.axes)):
                    places = block.points.places[(rates > 0) & (block.points.normals[:, axis] != 0), axis]
                    yield from (Feature(axis, place, 1 / rates.max()) for place in np.unique(places).tolist())


def _combined(first: Any, second: Any, of_first: float, of_second: float) -> Any:
    if isinstance(first, dict):
        return {name: of_first * slope + of_second * second[name] for name, slope in first.items()}
    return [_combined(one, other, of_first, of_second) for one, other in zip(first, second, strict=True)]


def _largest(evaluations: list[Evaluation]) -> float:
    return max(
        float(np.abs(sides[0][name]).max())
        for each in evaluations
        for equation, sides in zip(each.block.constraint.equations, each.slopes, strict=True)
        for name in equation.terms
    )
