"""Surfaces in a box: planes on which one variable is fixed, and the zeros of smooth functions."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import sympy

from kanopy.arrays import Array
from kanopy.pde.language.expressions import names_in, numeric, slope, symbol

Function = Callable[[Array], Array]  # from (rows, variables) to (rows,)
_BISECTIONS = 60
_SCAN, _ZOOM, _ZOOMS = 4097, 17, 12  # points along a whole line; points of each closer look, and how many of those
_MAX_BRANCHES = 64


class Box(NamedTuple):
    names: list[str]
    low: Array
    high: Array

    @property
    def lengths(self) -> Array:
        return self.high - self.low

    def slack(self, share: float) -> Array:
        """That share of each side, and at least what rounding blurs."""
        return share * self.lengths + 16 * np.spacing(np.maximum(np.abs(self.low), np.abs(self.high)))

    def function(self, expression: Any) -> Function:
        evaluate = numeric([expression], self.names)
        return lambda places: evaluate(dict(zip(self.names, places.T, strict=True)))[0]

    def axes(self, expression: Any) -> list[int]:
        return sorted(map(self.names.index, names_in(expression)))


class Plane(NamedTuple):
    axis: int
    value: float

    def __call__(self, places: Array) -> Array:
        return places[:, self.axis] - self.value

    def gradient(self, places: Array) -> Array:
        return np.broadcast_to(np.eye(places.shape[1])[self.axis], places.shape)


class Level:
    """A smooth function of several variables, whose zeros are the surface."""

    def __init__(self, expression: Any, box: Box) -> None:
        self.expression, self.axes, self._box = expression, box.axes(expression), box
        self._function = box.function(expression)
        self._slopes = numeric([slope(expression, name) for name in box.names], box.names)

    def __call__(self, places: Array) -> Array:
        return self._function(places)

    def gradient(self, places: Array) -> Array:
        return np.stack(self._slopes(dict(zip(self._box.names, places.T, strict=True))), 1)

    @cached_property
    def fingerprint(self) -> Array:
        """Its values at some fixed points, scaled so that any multiple of it has the same."""
        shares = np.random.default_rng(0).random((16, len(self._box.names)))
        values = np.nan_to_num(self(self._box.low + shares * self._box.lengths))
        return values / (values[np.abs(values).argmax()] or 1)

    @cached_property
    def extremes(self) -> Array:
        """The lowest and the highest point, (2, variables). One of them lies within even a tiny hole."""
        return np.stack([lowest_point(f, self.axes, self._box) for f in (self, lambda places: -self(places))])


Surface = Plane | Level


def is_near(surface: Surface, places: Array, slack: Array) -> Any:
    return np.abs(surface(places)) <= np.abs(surface.gradient(places)) @ slack


def bisect(function: Function, below: Array, above: Array) -> Array:
    """A zero between each two points, (rows, variables), at which the function is not positive and is positive."""
    for _ in range(_BISECTIONS if len(below) else 0):
        middle = (below + above) / 2
        is_above = (function(middle) > 0)[:, None]
        below, above = np.where(is_above, below, middle), np.where(is_above, middle, above)
    return below


def crossings(function: Function, starts: Array, axis: int, values: Array) -> tuple[Any, Array]:
    """The zeros on lines along one variable, wherever the sign changes between two `values`, and each one's line."""
    places = starts[:, None].repeat(len(values), 1)
    places[..., axis] = values
    is_above = (function(places.reshape(-1, starts.shape[1])) > 0).reshape(places.shape[:2])
    lines, steps = np.nonzero(is_above[:, 1:] != is_above[:, :-1])
    is_falling = is_above[lines, steps]
    return lines, bisect(function, places[lines, steps + is_falling], places[lines, steps + ~is_falling])


def along(point: Array, axis: int, values: Array) -> Array:
    """Copies of a point, with these values of one variable."""
    return np.where(np.arange(len(point)) == axis, values.reshape(-1, 1), point)


def minima(function: Function, point: Array, axis: int, box: Box) -> Array:
    """The local minima along a line through the point, the ends included, lowest first."""
    line = np.linspace(box.low[axis], box.high[axis], _SCAN)
    values = np.pad(np.nan_to_num(function(along(point, axis, line)), nan=np.inf), 1, constant_values=np.inf)
    found = np.flatnonzero((values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:]))
    best, reach = line[found[np.argsort(values[found + 1])]], line[1] - line[0]
    for _ in range(_ZOOMS if len(best) else 0):
        near = (best[:, None] + np.linspace(-reach, reach, _ZOOM)).clip(line[0], line[-1])
        heights = np.nan_to_num(function(along(point, axis, near)), nan=np.inf).reshape(near.shape)
        best, reach = near[np.arange(len(near)), heights.argmin(1)], 2 * reach / (_ZOOM - 1)
    return best


def lowest_point(function: Function, axes: list[int], box: Box) -> Array:
    """By coordinate descent, from a point that lies on no line of symmetry."""
    point = box.low + box.lengths * (0.4 + 0.17 * np.sqrt(np.arange(1, len(box.names) + 1)) % 0.2)
    for axis in axes * 2 if len(axes) > 1 else axes:
        point[axis] = next(iter(minima(function, point, axis, box)), point[axis])
    return point


def _roots(expression: Any, axis: int, box: Box) -> Array:
    variable, low, high = symbol(box.names[axis]), box.low[axis], box.high[axis]
    if (rate := expression.diff(variable)).is_number:
        roots = np.array([float(-expression.subs(variable, 0) / rate)])
    else:
        function = box.function(expression)
        turns = [minima(f, box.low, axis, box) for f in (function, lambda places: -function(places))]
        values = np.unique(np.concatenate([np.linspace(low, high, _SCAN), *turns]))  # two roots may be very close
        roots = crossings(function, box.low[None], axis, values)[1][:, axis]
    slack = box.slack(1e-9)[axis]
    for end in low, high:
        roots[np.abs(roots - end) <= slack] = end
    return roots[(low <= roots) & (roots <= high)]


def branches(expression: Any) -> list[Any]:
    """The smooth functions of which a piecewise one is made."""
    return list(dict.fromkeys(islice(_branches(expression), _MAX_BRANCHES)))


def _branches(expression: Any) -> Iterator[Any]:
    kinds = sympy.Abs, sympy.Max, sympy.Min, sympy.Piecewise
    node = next((node for node in sympy.preorder_traversal(expression) if isinstance(node, kinds)), None)
    if node is None:
        yield expression
        return
    pieces = [node.args[0], -node.args[0]] if isinstance(node, sympy.Abs) else node.args
    for piece in pieces:
        yield from _branches(expression.xreplace({node: getattr(piece, "expr", piece)}))


def surfaces_of(expression: Any, box: Box) -> list[Surface]:
    """Smooth surfaces that together hold all the zeros of an expression of the variables."""
    surfaces: list[Surface] = []
    for branch in branches(expression):
        for factor in sympy.Mul.make_args(branch):
            if len(axes := box.axes(factor)) == 1:
                surfaces += [Plane(axes[0], float(root)) for root in _roots(factor, axes[0], box)]
            elif axes:
                surfaces.append(Level(factor, box))
    return surfaces


def distinct(surfaces: list[Surface], box: Box) -> list[Surface]:
    """The first of any that are the same, to rounding."""
    slack, kept = box.slack(1e-12), list[Surface]()

    def is_same(one: Surface, other: Surface) -> bool:
        if isinstance(one, Plane) and isinstance(other, Plane):
            return one.axis == other.axis and abs(one.value - other.value) <= slack[one.axis]
        return (
            isinstance(one, Level)
            and isinstance(other, Level)
            and np.abs(one.fingerprint - other.fingerprint).max() < 1e-11
        )

    for surface in surfaces:
        if not any(is_same(surface, other) for other in kept):
            kept.append(surface)
    return kept
