"""Which c * f(a*u + b) + d would serve best in place of some part of a formula."""

from collections.abc import Collection, Iterable
from fractions import Fraction
from itertools import product
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np

from kanopy.arrays import Array
from kanopy.discovery.expressions.primitives import BOUNDED, ONE_SIDED
from kanopy.discovery.expressions.trees import GROUP, Factor, Sum, Term, affine
from kanopy.functions import LIBRARY

_POINTS = 49  # across [-1, 1], between which a shape is taken as straight
_INSIDE, _POWERS = np.linspace(-0.9, 0.9, 19), (-2, -1, Fraction(-1, 2), Fraction(1, 2), 2)
_POSITIVE = [(sign / gap, 1 + 1 / gap) for sign, gap in product((1, -1), (0.02, 0.1, 0.3, 1, 3))]  # on all of [-1, 1]
_STRETCHES = (-0.97, 0.97), (-0.8, 0.8), (0, 0.97), (0, 0.8), (-0.97, 0), (-0.8, 0)  # of a bounded domain


class Shape(NamedTuple):
    kind: str
    power: int | Fraction
    a: float
    b: float


def _arguments(kind: str) -> Iterable[tuple[float, float]]:
    """The (a, b) to try for a function, by its domain and period."""
    entry = LIBRARY[kind]
    low, high = entry.domain
    if kind in ("cos", "sign"):  # one is a sine with a phase, and the other has no slope to fit
        return ()
    if kind == "exp":  # b only scales it
        return ((sign * rate, 0) for sign, rate in product((1, -1), (0.3, 0.7, 1.2, 2, 3, 5)))
    if kind == "abs":  # a only scales it
        return ((1, -centre) for centre in _INSIDE)
    if kind in ONE_SIDED:
        return ((a, low + b) for a, b in _POSITIVE)
    if kind in BOUNDED:
        middle, reach = (low + high) / 2, (high - low) / 2
        return ((reach * (end - start) / 2, middle + reach * (end + start) / 2) for start, end in _STRETCHES)
    if entry.period:
        return product((0.5, 1, *np.arange(1.5, 13, 0.6)), np.arange(6) * entry.period / 12)
    return ((rate, -rate * centre) for rate, centre in product((0.7, 1.5, 3, 7), np.linspace(-1, 1, 7)))


class Shapes:
    def __init__(self, functions: Collection[str]) -> None:
        shapes = [Shape(GROUP, power, a, b) for a, b in _POSITIVE for power in _POWERS]
        shapes += [Shape(GROUP, 2, 1, -centre) for centre in _INSIDE]
        kinds = [*functions, *(["gaussian"] if "exp" in functions else [])]
        shapes += [Shape(kind, 1, a, b) for kind in kinds for a, b in _arguments(kind)]
        self._shapes, points = sorted(shapes, key=attrgetter("kind")), np.linspace(-1, 1, _POINTS)
        curves = (LIBRARY.get(kind, LIBRARY["x"]).in_numpy(a * points + b) for kind, _, a, b in self._shapes)
        self._table = np.array([curve ** float(shape.power) for curve, shape in zip(curves, self._shapes, strict=True)])
        starts = np.unique([shape.kind for shape in self._shapes], return_index=True)[1].tolist()
        self._families = list(zip(starts, [*starts[1:], None], strict=True))

    def best(self, argument: Sum, values: Array, direction: Array, target: Array) -> list[tuple[float, Sum]]:
        """For each function, the error and the sum that, times `direction`, comes nearest to the target."""
        low, high = values.min(), values.max()
        if not 1e-9 * abs(high) < high - low < 1e100:
            return []
        positions = (values - low) * ((_POINTS - 1) / (high - low))
        hats = np.maximum(1 - abs(positions - np.arange(_POINTS)[:, None]), 0) * direction
        weight = direction @ direction + 1e-300
        means, level = self._table @ (hats @ direction) / weight, direction @ target / weight
        centred = self._table - means[:, None]
        moments = centred @ (hats @ target)
        slopes = moments / (np.einsum("ij,ij->i", centred @ (hats @ hats.T), centred) + 1e-300)
        left = np.nan_to_num(target @ target - level**2 * weight - slopes * moments, nan=np.inf)
        found = []
        for start, end in self._families:
            index = start + left[start:end].argmin()
            kind, power, a, b = self._shapes[index]
            inner = affine(argument, 2 * a / (high - low), b - a * (high + low) / (high - low))
            factor = Factor(kind, inner, power)
            if kind == "gaussian":
                factor = Factor("exp", (Term(-1.0, (Factor(GROUP, inner, 2),)),))
            terms = Term(float(slopes[index]), (factor,)), Term(float(level - slopes[index] * means[index]))
            found.append((max(left[index], 0) ** 0.5, terms))
        return sorted(found, key=itemgetter(0))
