"""Random points in a region, in any number of variables."""

import math

import numpy as np
from scipy.stats import qmc

from kanopy.arrays import Array
from kanopy.pde.geometry.domain import Domain, Points, Region
from kanopy.pde.geometry.surfaces import Level, Plane, bisect

_MAX_DRAWS, _SURVEY = 1 << 20, 1 << 12


def survey(domain: Domain, region: Region) -> Points:
    """Some points of the region, if it has any."""
    shapes = [shape for shape in (region.within, *region.without) if hasattr(shape, "surfaces")]
    planes = [each for shape in shapes for each in shape.surfaces if isinstance(each, Plane)]  # type: ignore[union-attr]
    count = _SURVEY if domain.shapes or region.level else _SURVEY // 16
    return _draw(domain, region, count, np.random.default_rng(0), domain.breaks(planes), False)


def has_points(domain: Domain, region: Region) -> bool:
    return len(survey(domain, region).places) > 0


def sample(
    domain: Domain, region: Region, count: int, generator: np.random.Generator, ends: list[Array], is_mesh: bool = False
) -> Points:
    """About `count` points. Along each variable, as many fall between any two neighbours of its `ends`."""
    draws = count = count if domain.dimensions(region) else 64 if region.level else 1
    while True:
        points = _draw(domain, region, draws, generator, ends, is_mesh)
        if len(points.places) >= 0.8 * count or draws >= min(_MAX_DRAWS, 100 * count) or len(region.fixed) == len(ends):
            return points
        draws = min(math.ceil(draws * count / max(len(points.places), count / 30)), _MAX_DRAWS)


def _draw(
    domain: Domain, region: Region, count: int, generator: np.random.Generator, ends: list[Array], is_mesh: bool
) -> Points:
    fixed = dict(region.fixed)
    free = [axis for axis in range(len(ends)) if axis not in fixed]
    shares = _unit_points(len(free), count, generator, is_mesh and region.level is None)
    places = np.empty((len(shares), len(ends)))
    places[:, list(fixed)] = list(fixed.values())
    for axis, column in zip(free, shares.T, strict=True):
        places[:, axis] = np.interp(column, np.linspace(0, 1, len(ends[axis])), ends[axis])
    if region.level:
        places = _crossings(region.level, places, free, generator)
    is_kept, normals = domain.select(region, places)
    return Points(places[is_kept], normals)


def _unit_points(dimensions: int, count: int, generator: np.random.Generator, is_mesh: bool) -> Array:
    """A mesh, or a scrambled Sobol sequence that is denser near the faces, where errors are largest."""
    if not dimensions:
        return np.empty((1, 0))
    if is_mesh:
        line = np.linspace(0, 1, max(math.ceil(count ** (1 / dimensions)), 3))
        return np.stack(np.meshgrid(*[line] * dimensions), -1).reshape(-1, dimensions)
    shares = qmc.Sobol(dimensions, rng=generator).random_base2(math.ceil(math.log2(count)))[:count]
    return 0.15 * shares + 0.85 * np.sin(np.pi / 2 * shares) ** 2


def _crossings(level: Level, places: Array, free: list[int], generator: np.random.Generator) -> Array:
    """Points on a surface, by bisection between those on its two sides."""
    extremes = np.where(np.isin(range(places.shape[1]), free), level.extremes, places[0])
    pool = np.concatenate([places, extremes.clip(places.min(0), places.max(0))])
    is_above = level(pool) > 0
    if is_above.all() or not is_above.any():
        return places[:0]
    return bisect(level, *(generator.choice(pool[side], len(places)) for side in (~is_above, is_above)))
