"""Which c * f(a*u + b) + d would serve best in place of some part of a formula."""

from collections.abc import Collection, Iterator
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from kanopy.discovery.expressions.machine import Array
from kanopy.discovery.expressions.trees import GROUP, Factor, Sum, Term, affine

_POINTS = 49  # across [-1, 1], between which a shape is taken as straight
_INSIDE, _GAPS = np.linspace(-0.9, 0.9, 19), (0.02, 0.1, 0.3, 1, 3)


class Shape(NamedTuple):
    kind: str
    power: Any
    a: float
    b: float


def _shapes() -> Iterator[Shape]:
    edges = [(sign / gap, 1 + 1 / gap) for sign, gap in product((1, -1), _GAPS)]  # positive on all of [-1, 1]
    for a, b in edges:
        yield from (Shape(GROUP, power, a, b) for power in (-2, -1, Fraction(-1, 2), Fraction(1, 2), 2))
        yield Shape("log", 1, a, b)
    yield from (Shape("exp", 1, sign * rate, 0) for sign, rate in product((1, -1), (0.3, 0.7, 1.2, 2, 3, 5)))
    for centre in _INSIDE:
        yield from (Shape("abs", 1, 1, -centre), Shape(GROUP, 2, 1, -centre))
    for rate, centre in product((0.7, 1.5, 3, 7), np.linspace(-1, 1, 7)):
        yield from (Shape(kind, 1, rate, -rate * centre) for kind in ("tanh", "atan", "bell"))
    for low, high in (-0.97, 0.97), (-0.8, 0.8), (0, 0.97), (0, 0.8), (-0.97, 0), (-0.8, 0):
        yield from (
            Shape(kind, 1, end * (high - low) / 2, end * (high + low) / 2) for kind, end in (("asin", 1), ("tan", 1.4))
        )
    for rate, phase in product((0.5, 1, *np.arange(1.5, 13, 0.6)), np.arange(6) * np.pi / 6):
        yield Shape("sin", 1, rate, phase)


class Shapes:
    def __init__(self, functions: Collection[str]) -> None:
        kinds = {GROUP, *functions, *(["bell"] if "exp" in functions else [])}
        self._shapes = sorted((shape for shape in _shapes() if shape.kind in kinds), key=lambda each: each.kind)
        special = {GROUP: lambda z: z, "bell": lambda z: np.exp(-z * z)}
        points = np.linspace(-1, 1, _POINTS)
        self._table = np.array(
            [
                (special.get(kind) or getattr(np, kind))(a * points + b) ** float(power)
                for kind, power, a, b in self._shapes
            ]
        )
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
            factor = (
                Factor("exp", (Term(-1.0, (Factor(GROUP, inner, 2),)),))
                if kind == "bell"
                else Factor(kind, inner, power)
            )
            terms = Term(float(slopes[index]), (factor,)), Term(float(level - slopes[index] * means[index]))
            found.append((max(left[index], 0) ** 0.5, terms))
        return sorted(found, key=lambda each: each[0])
