"""Integrals over a region: along the lines of one variable, between their crossings of surfaces, and then across."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import sympy
from scipy.stats import qmc

from kanopy.arrays import Array
from kanopy.pde.geometry.domain import Domain, Points, Region
from kanopy.pde.geometry.surfaces import Level, Plane, crossings
from kanopy.pde.language.equations import Equation
from kanopy.pde.splines.space.features import find_features
from kanopy.pde.splines.space.mesh import Mesh
from kanopy.pde.splines.space.quadrature import gauss, grid
from kanopy.pde.statement.conditions import switching_surfaces
from kanopy.pde.statement.problem import Problem

Integrand = Callable[[Points], Array]  # gives (rows, components)
_NODES = 8  # in each interval
_TOLERANCE, _DEEPEST = 1e-11, 70
_MAX_POINTS, _POINTS_AT_ONCE = 10_000_000, 200_000
_SOBOL_POINTS = 1 << 16


def integrate(
    integrand: Integrand, equations: list[Equation], problem: Problem, region: Region, mesh: Mesh | None
) -> Array:
    """`equations` are the integrand's components, and `mesh` the solution's, if it has one."""
    domain, expressions = problem.domain, [equation.expression for equation in equations]
    even = [
        np.linspace(low, high, 5 if len(domain.low) > 3 else 17)
        for low, high in zip(domain.low, domain.high, strict=True)
    ]
    surfaces = [*switching_surfaces([*problem.equations, *equations], domain), *domain.surfaces]
    surfaces += region.within.surfaces if region.within else []
    for axis, place, width in find_features(expressions, [], domain):
        surfaces += [
            Plane(axis, place + steps * width)
            for steps in (-8, -3, -1, 0, 1, 3, 8)
            if domain.low[axis] < place + steps * width < domain.high[axis]
        ]
    planes, levels = (
        [each for each in surfaces if isinstance(each, Plane)],
        [each for each in surfaces if isinstance(each, Level)],
    )
    breaks = list(map(np.union1d, [axis.breaks for axis in mesh.axes] if mesh else even, domain.breaks(planes)))
    free = [axis for axis in range(len(breaks)) if axis not in dict(region.fixed)]
    origin = np.array([dict(region.fixed).get(axis, 0.0) for axis in range(len(breaks))])
    lines = _Lines(integrand, domain, region, breaks, levels, free)
    lines.is_plain = all(each.is_polynomial() and sympy.total_degree(each) <= 2 for each in expressions)
    if not free:
        return lines.summed(origin[None], np.ones(1), np.zeros(1, int), 1)[0]
    if region.level:
        axes = [axis for axis in region.level.axes if axis in free]
    else:
        axes = [max(free, key=lambda axis: sum(axis in level.axes for level in levels))]
    return sum(_across(lines, axis, origin) for axis in axes)  # type: ignore[return-value]


class _Lines:
    is_plain = False  # whether Gauss's rule is exact for the integrand in each cell

    def __init__(
        self,
        integrand: Integrand,
        domain: Domain,
        region: Region,
        breaks: list[Array],
        levels: list[Level],
        free: list[int],
    ) -> None:
        self._integrand, self._domain, self._region = integrand, domain, region
        self.breaks, self.levels, self.free, self.evaluated = breaks, levels, free, 0

    def summed(self, places: Array, weights: Array, lines: Any, count: int) -> Array:
        is_kept, normals = self._domain.select(self._region, places)
        values = self._integrand(Points(places[is_kept], normals)) * weights[is_kept, None]
        np.add.at(totals := np.zeros((count, values.shape[1]), values.dtype), lines[is_kept], values)
        self.evaluated += len(places)
        return totals

    def __call__(self, starts: Array, axis: int) -> Array:
        """(lines, components)."""
        size = max(_POINTS_AT_ONCE // (_NODES * len(self.breaks[axis])), 1)
        along = self._on_surface if self._region.level else self._through
        return np.concatenate([along(starts[first : first + size], axis) for first in range(0, len(starts), size)])

    def _scan(self, axis: int) -> Array:
        ends = self.breaks[axis]
        return np.interp(np.linspace(0, len(ends) - 1, 4 * len(ends) + 61), np.arange(len(ends)), ends)

    def _crossings(self, level: Level, starts: Array, axis: int) -> tuple[Any, Array]:
        # A line that grazes a hole cuts it twice within a step, on either side of its extreme.
        return crossings(level, starts, axis, np.union1d(self._scan(axis), level.extremes[:, axis]))

    def _through(self, starts: Array, axis: int) -> Array:
        ends = self.breaks[axis]
        cuts = [(np.arange(len(starts)).repeat(len(ends)), np.tile(ends, len(starts)))]
        for level in (level for level in self.levels if axis in level.axes):
            lines, places = self._crossings(level, starts, axis)
            cuts.append((lines, places[:, axis]))
        lines, values = map(np.concatenate, zip(*cuts, strict=True))
        order = np.lexsort([values, lines])
        lines, values = lines[order], values[order]
        within, (nodes, weights) = np.flatnonzero(lines[1:] == lines[:-1]), gauss(_NODES)

        def rule(lows: Array, widths: Array, owners: Any) -> Array:
            places = starts[owners.repeat(_NODES)]
            places[:, axis] = (lows + widths * nodes).ravel()
            return self.summed(places, (widths * weights).ravel(), np.arange(len(lows)).repeat(_NODES), len(lows))

        return self.adapted(rule, values[within, None], np.diff(values)[within, None], lines[within], not self.is_plain)

    def adapted(self, rule: Callable[..., Array], lows: Array, widths: Array, owners: Any, adapts: bool) -> Array:
        """For each owner, the sum of a rule over its boxes, which are halved wherever that changes it."""
        corners, coarse = np.array([*product((0, 1), repeat=lows.shape[1])]), rule(lows, widths, owners)
        totals, threshold = (
            np.zeros((owners.max() + 1, coarse.shape[1]), coarse.dtype),
            _TOLERANCE * np.abs(coarse).sum() / (owners.max() + 1),
        )
        for _ in range(_DEEPEST if adapts else 0):
            if not len(coarse) or self.evaluated > _MAX_POINTS:
                break
            lows = (lows[:, None] + widths[:, None] / 2 * corners).reshape(-1, lows.shape[1])
            widths, owners = widths.repeat(len(corners), 0) / 2, owners.repeat(len(corners))
            fine = rule(lows, widths, owners)
            changes = np.abs(fine.reshape(len(coarse), len(corners), -1).sum(1) - coarse).max(1).repeat(len(corners))
            is_open = (changes > threshold) & (widths > 1e3 * np.spacing(np.abs(lows))).all(1)
            np.add.at(totals, owners[~is_open], fine[~is_open])
            lows, widths, owners, coarse = lows[is_open], widths[is_open], owners[is_open], fine[is_open]
        np.add.at(totals, owners, coarse)
        return totals

    def _on_surface(self, starts: Array, axis: int) -> Array:
        """Each variable's lines take a smooth share of the surface, which vanishes where they are tangent to it."""
        level = self._region.level
        assert level is not None
        lines, places = self._crossings(level, starts, axis)
        gradient = np.abs(level.gradient(places)) * np.isin(range(len(self.breaks)), self.free)
        cosines = gradient / np.linalg.norm(gradient, axis=1, keepdims=True)
        return self.summed(places, cosines[:, axis] ** 7 / (cosines**8).sum(1), lines, len(starts))


def _across(lines: _Lines, axis: int, origin: Array) -> Array:
    """By Gauss's rule on boxes or, past two variables, by a Sobol sequence."""
    others = [each for each in lines.free if each != axis]

    def at(places: Array) -> Array:
        starts = np.tile(origin, (len(places), 1))
        starts[:, others] = places
        return lines(starts, axis)

    if not others:
        return at(np.empty((1, 0)))[0]
    # Where a line becomes tangent to a small hole, the hole may lie between all the nodes.
    ends = [
        np.union1d(lines.breaks[each], [point[each] for level in lines.levels for point in level.extremes])
        for each in others
    ]
    if len(others) > 2:
        low, high = np.array([each[[0, -1]] for each in ends]).T
        return at(qmc.scale(qmc.Sobol(len(others), rng=0).random(_SOBOL_POINTS // 4), low, high)).mean(0) * np.prod(
            high - low
        )
    nodes, weights = grid([gauss(_NODES)] * len(others))

    def rule(lows: Array, widths: Array, _: Any) -> Array:
        values = at((lows[:, None] + widths[:, None] * nodes).reshape(-1, len(others)))
        return weights @ values.reshape(len(lows), len(nodes), -1) * widths.prod(1, keepdims=True)

    lows, widths = (np.array([*product(*each)]) for each in ([end[:-1] for end in ends], map(np.diff, ends)))
    return lines.adapted(rule, lows, widths, np.zeros(len(lows), int), bool(lines.levels) or not lines.is_plain)[0]
