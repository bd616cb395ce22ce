"""One short best-first search, on one small sample of rows."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from kanopy.arrays import Array
from kanopy.discovery.expressions.sample import Candidate, Sample
from kanopy.discovery.expressions.trees import NATS, Sum, outline
from kanopy.discovery.search.atoms import Atoms
from kanopy.discovery.search.moves import Move, Neighbourhood
from kanopy.discovery.search.mutations import Mutations
from kanopy.discovery.search.seeds import plain_seeds, random_seed
from kanopy.discovery.search.shapes import Shapes

_FIRST_REACH, _LAST_REACH, _LARGEST = 10, 45, 60  # sizes
_COMPLEXITY_PENALTY = 0.05  # of a unit of size in the logarithm of the error, when choosing what to expand
_MUTATIONS = 15
_SHORTENINGS = 6  # turns after an exact formula is found
# Fits for each family of moves, of one formula. Any other family gets one.
_QUOTAS = {"add": 10, "multiply": 10, "drop": 6, "replace": 5, "loosen": 4, "sin": 2, "exp": 2, "log": 2, "group": 2}


class Settings(NamedTuple):
    """What the runs of one search share."""

    functions: list[str]
    shapes: Shapes
    scales: Array  # of the user's units
    generator: Generator


class Run:
    def __init__(self, sample: Sample, settings: Settings) -> None:
        self._sample, self._settings, self._generator = sample, settings, settings.generator
        self._mutations = Mutations(sample, settings.functions, settings.generator)
        self.found: dict[Any, Candidate] = {}  # by error, which tells one function from another however it is written
        self._expanded: set[Any] = set()
        self._is_exact = False

    @cached_property
    def _atoms(self) -> Atoms:
        return Atoms(self._sample, self._settings.scales, self._settings.functions, self._generator)

    def steps(self, starts: list[Sum], random_starts: int, turns: int) -> Iterator[None]:
        """Yields after each fit. With no `starts` it begins from plain formulas, and lets their size grow slowly.

        On exact data every added piece lowers the error, so a free choice would never look at small formulas twice.
        """
        for tree in starts or plain_seeds(self._sample):
            self._fit(tree)
            yield
        for _ in range(random_starts):
            if not self._is_exact:
                self._fit(random_seed(self._sample, self._settings.functions, self._generator), is_loose=True)
                yield
        for turn in range(1, turns + 1):
            reach = _LAST_REACH if starts else _FIRST_REACH + (_LAST_REACH - _FIRST_REACH) * turn / turns
            if not self._is_exact:
                yield from self._expand(reach * self._generator.uniform(0.5, 1))
        for _ in range(_SHORTENINGS if self._is_exact else 0):
            yield from self._expand(_LARGEST)

    def _fit(self, tree: Sum, is_loose: bool = False) -> None:
        fitted = self._sample.fit(tree, 2 * NATS / len(self._sample.y), 30, is_loose)
        if fitted and fitted.size <= min(_LARGEST, 1.5 * len(self._sample.y)):
            is_exact = fitted.error <= self._sample.exactness
            key = outline(fitted.tree) if is_exact else round(2000 * math.log(fitted.error))
            self._is_exact |= is_exact
            if key not in self.found or fitted.size < self.found[key].size:
                self.found[key] = fitted
                self._expanded.discard(key)

    def _expand(self, reach: float) -> Iterator[None]:
        """Fit the neighbours of the best formula, up to this size, that has not had its turn."""
        waiting = {key: candidate for key, candidate in self.found.items() if key not in self._expanded}
        if not waiting:
            return
        key, parent = min(
            waiting.items(),
            key=lambda item: (max(item[1].size, reach), math.log(item[1].error) + _COMPLEXITY_PENALTY * item[1].size),
        )
        self._expanded.add(key)
        for tree in self._mutations.of(parent.tree, _MUTATIONS):
            self._fit(tree)
            yield
        families: dict[str, list[Move]] = defaultdict(list)
        allows_exp = "exp" in self._settings.functions
        for move in Neighbourhood(
            parent.tree, self._sample, self._atoms, self._settings.shapes, allows_exp, self._generator
        ).moves():
            families[move.family].append(move)
        for family, moves in families.items():
            costs = np.log([move.error + 1e-30 for move in moves]) + self._generator.normal(0, 0.15, len(moves))
            for index in np.argsort(costs)[: _QUOTAS.get(family, 1)]:
                # Freed exponents can mend an earlier rounding, but can also slide away from the right whole numbers.
                self._fit(moves[index].tree, is_loose=self._generator.random() < 0.5)
                yield
