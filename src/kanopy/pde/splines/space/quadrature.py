"""Collocation points: a tensor grid of Gauss points, and where its lines cross curved surfaces."""

import math
from collections.abc import Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.outcome import Settings
from kanopy.pde.geometry.domain import Domain, Points, Region
from kanopy.pde.geometry.surfaces import Level, crossings
from kanopy.pde.splines.space.mesh import Axis, Indices, Mesh

_INSIDE, _ON_CURVES = 3, 5  # points along each side of a cell. With two, the residual's mean in a cell is missed


class Rule(NamedTuple):
    nodes: Array
    weights: Array


@cache
def gauss(count: int) -> Rule:
    """On [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return Rule((nodes + 1) / 2, weights / 2)


def grid(rules: Sequence[Rule]) -> Rule:
    """The tensor product, with the last variable running fastest."""
    nodes = np.empty((*(len(rule.nodes) for rule in rules), len(rules)))
    for axis, rule in enumerate(rules):
        nodes[..., axis] = rule.nodes.reshape(-1, *[1] * (len(rules) - 1 - axis))
    return Rule(nodes.reshape(-1, len(rules)), reduce(np.multiply.outer, (rule.weights for rule in rules)).ravel())


def _counts(axis: Axis, degree: int, least: int) -> Indices:
    """A cell beside a repeated knot has more B-splines to itself."""
    spare = axis.multiplicities(degree) - 1
    return np.minimum(least + spare[:-1] + spare[1:], max(degree + 1, least))


def along(axis: Axis, counts: Indices, unit: Any = gauss) -> Rule:
    nodes, weights = (np.concatenate(each) for each in zip(*map(unit, counts.tolist()), strict=True))
    widths = axis.widths.repeat(counts)
    return Rule(axis.breaks[:-1].repeat(counts) + nodes * widths, weights * widths / axis.length)


def _least(mesh: Mesh) -> int:
    """Three points a side limit the error to the sixth order. A fourth pays, except in a slab."""
    is_slab = min(len(axis.widths) for axis in mesh.axes) == 1
    return _INSIDE + (len(mesh.axes) == 1 or (len(mesh.axes) == 2 and mesh.degree >= 7 and not is_slab))


def usual_points(mesh: Mesh) -> int:
    return math.prod(int(_counts(axis, mesh.degree, _least(mesh)).sum()) for axis in mesh.axes)


class Quadrature:
    """Each weight is the share of the mesh's box that a point stands for. On a surface, that is one cell thick."""

    def __init__(self, mesh: Mesh, domain: Domain, curves: Sequence[Region], settings: Settings | None) -> None:
        """`curves` are the curved parts of the boundary and of the interfaces. `settings` may ask for other points."""
        self._mesh, self._domain, self._settings = mesh, domain, settings
        self._least = _least(mesh)
        self._rules = [along(axis, _counts(axis, mesh.degree, self._least)) for axis in mesh.axes]
        self._crossings: dict[Any, Rule] = {}
        crossed = [mesh.cells(self.on(region)[0].places) for region in curves]
        self.cut_cells = np.unique(np.concatenate([np.empty(0, np.intp), *crossed]))

    def on(self, region: Region) -> tuple[Points, Array]:
        if region.level:
            if (key := (region.level.expression, region.fixed)) not in self._crossings:
                self._crossings[key] = self._on_level(region.level, region)
            places, weights = self._crossings[key]
        else:
            places, weights = grid(self._with_fixed(self._rules, region)) if region.fixed else self._inside()
        is_kept, normals = self._domain.select(region, places)
        return Points(places[is_kept], normals), weights[is_kept]

    def _with_fixed(self, rules: list[Rule], region: Region) -> list[Rule]:
        rules = list(rules)
        for number, value in region.fixed:
            axis = self._mesh.axes[number]
            values = np.array([value] if axis.breaks[0] <= value <= axis.breaks[-1] else [])
            rules[number] = Rule(values, axis.widths[axis.cells(values)] / axis.length)
        return rules

    def _inside(self) -> Rule:
        """A cell that a curve cuts keeps only some of its points, so it starts with many."""
        mesh, (places, weights) = self._mesh, grid(self._asked_for() or self._rules)
        if not len(self.cut_cells):
            return Rule(places, weights)
        is_whole, unit = ~np.isin(mesh.cells(places), self.cut_cells), grid([gauss(mesh.degree + 1)] * len(mesh.axes))
        cells = np.unravel_index(self.cut_cells, [len(axis.widths) for axis in mesh.axes])
        starts = np.stack([axis.breaks[each] for axis, each in zip(mesh.axes, cells, strict=True)], 1)
        widths = np.stack([axis.widths[each] for axis, each in zip(mesh.axes, cells, strict=True)], 1)
        return Rule(
            np.concatenate(
                [places[is_whole], (starts[:, None] + unit.nodes * widths[:, None]).reshape(-1, len(cells))]
            ),
            np.concatenate([weights[is_whole], np.outer((widths / mesh.lengths).prod(1), unit.weights).ravel()]),
        )

    def _asked_for(self) -> list[Rule] | None:
        """By the user's `points` and `sampling`. Random points are one in each of a cell's equal parts."""
        settings, mesh = self._settings, self._mesh
        if settings is None or not (settings.points or settings.sampling):
            return None
        generator = np.random.default_rng(settings.seed)
        density = (settings.points / usual_points(mesh)) ** (1 / len(mesh.axes)) if settings.points else 1.5

        def even(count: int) -> Rule:
            within = generator.random(count) if settings.sampling == "random" else 0.5
            return Rule((np.arange(count) + within) / count, np.full(count, 1 / count))

        totals = ((np.cumsum(_counts(axis, mesh.degree, self._least)) * density).round() for axis in mesh.axes)
        return [
            along(axis, np.diff(total, prepend=0).clip(1).astype(np.intp), even if settings.sampling else gauss)
            for axis, total in zip(mesh.axes, totals, strict=True)
        ]

    def _on_level(self, level: Level, region: Region) -> Rule:
        mesh, found = self._mesh, [Rule(np.empty((0, len(self._mesh.axes))), np.empty(0))]
        rules = self._with_fixed([along(axis, _counts(axis, mesh.degree, _ON_CURVES)) for axis in mesh.axes], region)
        for number in set(level.axes) - set(dict(region.fixed)):
            axis = mesh.axes[number]
            starts, weights = grid([*rules[:number], Rule(np.zeros(1), np.ones(1)), *rules[number + 1 :]])
            lines, places = crossings(level, starts, number, np.union1d(axis.breaks, self._rules[number].nodes))
            found.append(Rule(places, weights[lines] * axis.widths[axis.cells(places[:, number])] / axis.length))
        return Rule(*map(np.concatenate, zip(*found, strict=True)))
