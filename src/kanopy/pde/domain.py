"""A box that inequalities may cut, and points in it and on its boundary."""

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import NDArray
from scipy.stats import qmc

from kanopy.checks import checked_range
from kanopy.pde.equations import Array, numeric, parse, real
from kanopy.pde.vocabulary import TIME, Vocabulary

_MAX_DRAWS = 1 << 20
_BISECTIONS = 52


class Points(NamedTuple):
    places: Array  # (rows, variables)
    normals: Array  # outward, in space; zero where there is no boundary


class Region(NamedTuple):
    """The part of the domain where some variables are fixed, or on the edge of one cut. By default, all of it."""

    fixed: tuple[tuple[int, float], ...] = ()
    cut: int | None = None


class Cut:
    """Keeps the points where its level is not above zero."""

    def __init__(self, inequality: Any, vocabulary: Vocabulary) -> None:
        if isinstance(inequality, str) and len(parts := re.split("([<>])=?", inequality)) == 3:
            level = (parse(parts[0], vocabulary) - parse(parts[2], vocabulary)) * (1 if parts[1] == "<" else -1)
        elif isinstance(inequality, sympy.Lt | sympy.Le | sympy.Gt | sympy.Ge):
            level = inequality.lts - inequality.gts
        else:
            raise ValueError(
                f"where must be an inequality such as 'x**2 + y**2 < 1', or a list of them, but got {inequality!r}"
            )
        self.level, self._names = real(level), vocabulary.variables
        if strangers := sorted({symbol.name for symbol in level.free_symbols} - {*self._names}):
            raise ValueError(f"where may hold only the variables {', '.join(self._names)}, but has {strangers[0]!r}")
        slopes = [self.level.diff(sympy.Symbol(name, real=True)) * int(name != TIME) for name in self._names]
        self._level, self._slopes = numeric([self.level], self._names), numeric(slopes, self._names)

    def keeps(self, places: Array) -> NDArray[np.bool_]:
        return self._level(dict(zip(self._names, places.T, strict=True)))[0] <= 0

    def normals(self, places: Array) -> Array:
        slopes = np.stack(self._slopes(dict(zip(self._names, places.T, strict=True))), 1)
        return slopes / np.linalg.norm(slopes, axis=1, keepdims=True).clip(1e-300)


def number(value: Any, vocabulary: Vocabulary) -> Any:
    """Text such as "2*pi" as a float. Anything else is left for the caller's check."""
    value = parse(value, vocabulary) if isinstance(value, str) else value
    return float(value) if isinstance(value, Real) or (getattr(value, "is_number", False) and value.is_real) else value


def _inequalities(given: Any) -> list[Any]:
    """1 < r < 2 is two."""
    parts = re.split("([<>]=?)", given) if isinstance(given, str) else []
    return ["".join(parts[:3]), "".join(parts[2:])] if len(parts) == 5 else [given]


class Domain:
    def __init__(self, ranges: Mapping[str, Any], where: Sequence[Any], vocabulary: Vocabulary) -> None:
        ends = [
            checked_range(
                f"the range of {name}",
                [number(end, vocabulary) for end in pair] if isinstance(pair, list | tuple) else pair,
            )
            for name, pair in ranges.items()
        ]
        self.low, self.high = np.array(ends).T
        self.space, self.cuts = (
            vocabulary.space,
            [Cut(part, vocabulary) for text in where for part in _inequalities(text)],
        )
        self.time = vocabulary.variables.index(TIME) if TIME in vocabulary.variables else None
        if not self.has(Region()):
            raise ValueError("where leaves none of the domain's box, or next to none")

    def contains(self, places: Array) -> NDArray[np.bool_]:
        is_inside = ((places >= self.low) & (places <= self.high)).all(1)
        return np.logical_and.reduce([is_inside, *(cut.keeps(places) for cut in self.cuts)])

    def boundary(self) -> list[Region]:
        """The faces in space, and the edges of the cuts."""
        faces = [Region(((axis, float(ends[axis])),)) for axis in self.space for ends in (self.low, self.high)]
        return list(filter(self.has, [*faces, *(Region(cut=index) for index in range(len(self.cuts)))]))

    def dimensions(self, region: Region) -> int:
        return len(self.low) - len(region.fixed) - (region.cut is not None)

    def has(self, region: Region) -> bool:
        ends = list(np.stack([self.low, self.high], 1))
        return len(self._draw(region, 1 << 13, np.random.default_rng(0), ends, False).places) > 0

    def sample(
        self, region: Region, count: int, generator: np.random.Generator, ends: list[Array], is_mesh: bool
    ) -> Points:
        """About `count` points. Along each variable, as many fall between any two neighbours of its `ends`."""
        draws = count = count if self.dimensions(region) else 1 if region.cut is None else 64
        while True:
            points = self._draw(region, draws, generator, ends, is_mesh)
            if len(points.places) >= 0.8 * count or draws >= _MAX_DRAWS or len(region.fixed) == len(ends):
                return points
            draws = min(math.ceil(draws * count / max(len(points.places), count / 30)), _MAX_DRAWS)

    def _draw(
        self, region: Region, count: int, generator: np.random.Generator, ends: list[Array], is_mesh: bool
    ) -> Points:
        fixed = dict(region.fixed)
        free = [axis for axis in range(len(ends)) if axis not in fixed]
        shares = _unit_points(len(free), count, generator, is_mesh and region.cut is None)
        places = np.empty((len(shares), len(ends)))
        places[:, list(fixed)] = list(fixed.values())
        for place, column in zip(free, shares.T, strict=True):
            places[:, place] = np.interp(column, np.linspace(0, 1, len(ends[place])), ends[place])
        if region.cut is not None:
            places = _crossings(self.cuts[region.cut], places, generator)
        places = places[self.contains(places)]
        if region.cut is not None:
            return Points(places, self.cuts[region.cut].normals(places))
        normals = np.zeros_like(places)
        for place, value in region.fixed:
            normals[:, place] = (place in self.space) * (int(value == self.high[place]) - int(value == self.low[place]))
        return Points(places, normals)


def _unit_points(dimensions: int, count: int, generator: np.random.Generator, is_mesh: bool) -> Array:
    """A mesh, or a scrambled Sobol sequence that is denser near the faces, where errors are largest."""
    if not dimensions:
        return np.empty((1, 0))
    if is_mesh:
        line = np.linspace(0, 1, max(math.ceil(count ** (1 / dimensions)), 3))
        return np.stack(np.meshgrid(*[line] * dimensions), -1).reshape(-1, dimensions)
    shares = qmc.Sobol(dimensions, seed=generator).random_base2(math.ceil(math.log2(count)))[:count]
    return 0.15 * shares + 0.85 * np.sin(np.pi / 2 * shares) ** 2


def _crossings(cut: Cut, places: Array, generator: np.random.Generator) -> Array:
    """Points on a cut's edge, by bisection between those that it keeps and those that it does not."""
    is_kept = cut.keeps(places)
    if is_kept.all() or not is_kept.any():
        return places[:0]
    inside, outside = (generator.choice(places[mask], len(places)) for mask in (is_kept, ~is_kept))
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        is_kept = cut.keeps(middle)[:, None]
        inside, outside = np.where(is_kept, middle, inside), np.where(is_kept, outside, middle)
    return inside
