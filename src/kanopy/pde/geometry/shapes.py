"""Sets of points, given by comparisons or as a polygon."""

from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray

from kanopy.arrays import Array
from kanopy.pde.geometry.surfaces import Box, Level, Plane, Surface, distinct, surfaces_of
from kanopy.pde.language.expressions import names_in, symbol

Mask = NDArray[np.bool_]
MAX_VERTICES = 500
_PAIRS_AT_ONCE = 30_000  # of points and edges, which then stay in the cache
_SHARP = np.cos(np.radians(20))  # a polygon that turns by less is taken for a curve


class Shape:
    surfaces: list[Surface]  # which hold all of its boundary
    corners: list[Plane]  # through the points at which its boundary is known to turn
    has_slanted_corners: bool  # whether it may turn inward at an edge that no plane follows

    def contains(self, places: Array, slack: Array | None = None) -> Mask:
        """With a `slack` along each variable, points that near to the boundary count too."""
        raise NotImplementedError


class Condition(Shape):
    """Comparisons of the variables, joined by `and`, `or` and `not`."""

    def __init__(self, condition: Any, box: Box) -> None:
        if strangers := [name for name in names_in(condition) if name not in box.names]:
            raise ValueError(f"it may hold only the variables {', '.join(box.names)}, but has {strangers[0]!r}")
        self._condition = sympy.to_nnf(condition, simplify=False)
        levels = {
            part: part.lhs - part.rhs if part.is_Equality else part.lts - part.gts for part in self._comparisons()
        }
        self._levels = {part: box.function(level) for part, level in levels.items()}
        self.surfaces_by_comparison = {part: surfaces_of(level, box) for part, level in levels.items()}
        self.surfaces = distinct([each for found in self.surfaces_by_comparison.values() for each in found], box)
        self.corners = []
        self.has_slanted_corners = self._condition.has(sympy.Or) and any(
            isinstance(each, Level) for each in self.surfaces
        )

    def _comparisons(self) -> list[Any]:
        parts, comparisons = [self._condition], []
        for part in parts:
            if isinstance(part, sympy.Ne):
                raise ValueError("it may not negate an equality")
            if isinstance(part, sympy.Rel):
                comparisons.append(part)
            else:
                parts += part.args
        return comparisons

    def contains(self, places: Array, slack: Array | None = None) -> Mask:
        shifts = [] if slack is None else [*np.diag(slack), *-np.diag(slack)]

        def holds(part: Any) -> Mask:
            if part in self._levels:
                values = np.array([self._levels[part](near) for near in (places, *(places + each for each in shifts))])
                return (np.fmin.reduce(values) <= 0) & ((np.fmax.reduce(values) >= 0) | (not part.is_Equality))
            if not part.args:
                return np.full(len(places), bool(part))
            return (np.logical_or if isinstance(part, sympy.Or) else np.logical_and).reduce([*map(holds, part.args)])

        return holds(self._condition)


class Polygon(Shape):
    """In the plane of the first two variables in space."""

    def __init__(self, vertices: Array, axes: list[int], box: Box) -> None:
        vertices = vertices[(vertices != np.roll(vertices, 1, 0)).any(1)]  # the first may stand again at the end
        if not 3 <= len(vertices) <= MAX_VERTICES:
            raise ValueError(f"a polygon has 3 to {MAX_VERTICES} different vertices, but got {len(vertices)}")
        if ((vertices < (box.low - box.slack(1e-9))[axes]) | (vertices > (box.high + box.slack(1e-9))[axes])).any():
            raise ValueError("the polygon must lie within the domain's ranges")
        self._axes, self._starts, self._ends = axes, vertices, np.roll(vertices, -1, 0)
        sides, (x, y) = self._ends - self._starts, (symbol(box.names[axis]) for axis in axes)
        self._check_simple(sides)
        lines = (dy * (x - x0) - dx * (y - y0) for (x0, y0), (dx, dy) in zip(vertices, sides, strict=True))
        self.surfaces = distinct([surface for line in lines for surface in surfaces_of(line, box)], box)
        self.has_slanted_corners = len(vertices) > 3 and any(isinstance(each, Level) for each in self.surfaces)
        directions = sides / np.linalg.norm(sides, axis=1, keepdims=True)
        sharp = vertices[(directions * np.roll(directions, 1, 0)).sum(1) < _SHARP]
        self.corners = [Plane(axis, float(value)) for vertex in sharp for axis, value in zip(axes, vertex, strict=True)]

    def _check_simple(self, sides: Array) -> None:
        def side_of(points: Array) -> Array:  # (edges, points)
            offsets = points - self._starts[:, None]
            return np.sign(sides[:, :1] * offsets[..., 1] - sides[:, 1:] * offsets[..., 0])

        straddles = side_of(self._starts) * side_of(self._ends) < 0
        for first, second in np.argwhere(straddles & straddles.T)[:1]:
            raise ValueError(f"the polygon's edges {first} and {second} cross; list its vertices in order around it")

    def contains(self, places: Array, slack: Array | None = None) -> Mask:
        parts = np.array_split(places[:, self._axes], len(places) * len(self._starts) // _PAIRS_AT_ONCE + 1)
        return np.concatenate([self._contains(part, slack) for part in parts])

    def _contains(self, points: Array, slack: Array | None) -> Mask:
        """By the parity of the edges that a ray to the right crosses. Each array is (points, edges)."""
        (x, y), (dx, dy) = points.T[:, :, None] - self._starts.T[:, None], (self._ends - self._starts).T
        is_beside = (y < 0) != (points[:, 1:] < self._ends[:, 1])
        is_inside = np.logical_xor.reduce(is_beside & ((dx * y > dy * x) == (dy > 0)), 1)
        if slack is None:
            return is_inside
        shares, (along_x, along_y) = ((x * dx + y * dy) / (dx**2 + dy**2)).clip(0, 1), slack[self._axes]
        return is_inside | ((np.abs(x - shares * dx) <= along_x) & (np.abs(y - shares * dy) <= along_y)).any(1)
