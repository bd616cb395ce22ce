"""Narrow features of a problem's known terms, which could hide between the points of a coarse mesh.

A term can be narrow only where the argument of some function in it is near zero, or at its peak. Arguments are taken
from the expression, and are wide themselves, so a scan finds those places however narrow the term is.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import sympy

from kanopy.arrays import Array
from kanopy.pde.geometry.domain import Domain
from kanopy.pde.geometry.surfaces import Box, Function, along, lowest_point, minima
from kanopy.pde.language.expressions import names_in

_MAX_ARGUMENTS, _MAX_PLACES = 200, 1000
_HOLE_CELLS = 3  # across a radius
_SINGULAR = 2e-7  # of a range: about where rounding hides a double zero
_SATURATED = 30  # an argument past which exp has vanished, and tanh is flat
_NARROW = 0.05  # of a variable's range
_DISTANCES = 2.0 ** -np.arange(32, 0.9, -0.5)
_WAVES_AND_SWITCHES = sympy.sin, sympy.cos, sympy.Abs, sympy.sign, sympy.Heaviside, sympy.floor, sympy.ceiling


class Feature(NamedTuple):
    axis: int
    place: float
    width: float  # zero at a singular point


def find_features(expressions: Iterable[Any], levels: Iterable[Any], domain: Domain) -> list[Feature]:
    """`levels` bound the domain or a material. Their features are small holes and inclusions."""
    box, arguments = domain.box, dict.fromkeys(each for expression in expressions for each in _arguments(expression))
    known = (each for each in arguments if set() < {*names_in(each[0])} <= {*box.names})
    # No B-spline may reach across a hole, for the solution on one side does not continue into that on the other.
    curved = (level for level in levels if not (level.is_polynomial() and sympy.total_degree(level) < 2))
    holes = [feature for level in curved for feature, _ in _features(level, True, box) if feature.width]
    found = [
        Feature(axis, place + step * radius, radius / _HOLE_CELLS)
        for axis, place, radius in holes
        for step in (-0.6, -0.2, 0.2, 0.6)
    ]
    for argument, is_relative in islice(known, _MAX_ARGUMENTS):
        is_line = len(box.axes(argument)) < len(domain.space)
        for feature, point in _features(argument, is_relative, box):
            if feature.width < _NARROW * box.lengths[feature.axis] and (is_line or domain.contains(point[None])):
                found.append(feature)
    return list(dict.fromkeys(found))


def _arguments(expression: Any) -> Iterator[tuple[Any, bool]]:
    """Each with whether its function responds to a relative change, as a power does, or to an absolute one."""
    for node in sympy.preorder_traversal(expression):
        if node.is_Pow:
            if node.exp.free_symbols:
                yield node.exp * sympy.log(node.base), False
            elif not (node.exp.is_Integer and 0 < node.exp < 20):
                yield (sympy.log(node.base), False) if node.exp.is_Integer and node.exp > 0 else (node.base, True)
        elif isinstance(node, sympy.Function) and not isinstance(node, _WAVES_AND_SWITCHES):
            yield from ((each, isinstance(node, sympy.log)) for each in node.args if isinstance(each, sympy.Expr))


def _features(argument: Any, is_relative: bool, box: Box) -> Iterator[tuple[Feature, Array]]:
    """Each with the point at which it was found."""
    function, axes = box.function(argument), box.axes(argument)
    measures = [lambda places: np.abs(function(places)), function, lambda places: -function(places)]
    for measure in measures[len(axes) > 1 and is_relative :]:  # a level's zeros are a whole curve, and no feature
        centre = lowest_point(measure, axes, box) if len(axes) > 1 else box.low
        for axis in axes:
            places = minima(measure, centre, axis, box)[:_MAX_PLACES]
            widths = _widths(function, centre, axis, places, is_relative, box)
            for point, width in zip(along(centre, axis, places), widths, strict=True):
                if width < np.inf:
                    yield Feature(axis, float(point[axis]), float(width)), point


@np.errstate(all="ignore")
def _widths(function: Function, centre: Array, axis: int, places: Array, is_relative: bool, box: Box) -> Array:
    """How far from each place the argument has changed by one, or by its own size. Infinite if that is far."""
    heights, distances = function(along(centre, axis, places)), _DISTANCES * box.lengths[axis]
    near = places[:, None, None] + np.multiply.outer([-1, 1], distances)
    around = function(along(centre, axis, near.clip(box.low[axis], box.high[axis]))).reshape(near.shape)
    changes = np.abs(around - heights[:, None, None])
    has_changed: Any = (changes > (np.abs(heights)[:, None, None] if is_relative else 1)).any(1)
    widths = distances[has_changed.argmax(1)]
    widths[widths < (_SINGULAR if is_relative else 1.1 * _DISTANCES[0]) * box.lengths[axis]] = 0
    is_peak = (places > box.low[axis]) & (places < box.high[axis]) & (heights > 0)
    matters = np.isfinite(heights) & (is_relative | is_peak | (np.abs(heights) < _SATURATED))
    return np.where(has_changed.any(1) & matters, widths, np.inf)
