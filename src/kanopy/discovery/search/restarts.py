"""The search: many short runs on few rows, whose best formulas are then judged on all rows."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from kanopy.discovery.expressions.sample import Sample
from kanopy.discovery.expressions.trees import Sum
from kanopy.discovery.search.run import Run, Settings
from kanopy.discovery.search.transforms import IDENTITY, Transform, transforms
from kanopy.discovery.selection.pareto_front import ParetoFront, front

_ROWS, _ROWS_IN_NOISE = 128, 800
_TURNS = (10, 20, 30, 40)  # of each run, in the first round and the next
_RANDOM_STARTS = 60
# Runs without a better formula before the search ends: while the residuals show a pattern, and once they do not.
_PATIENCE, _PATIENCE_IN_NOISE = 60, 6
_SMALL = 15  # an exact formula above this size earns one more run, in case of a smaller one, for every 4 units


class Search:
    def __init__(self, whole: Sample, settings: Settings) -> None:
        self.pareto, self._settings = ParetoFront(whole), settings
        self._in_progress: tuple[Run, Transform] | None = None

    def steps(self) -> Iterator[None]:
        """Yields after each fit, and ends once more search is unlikely to pay. It never looks at a clock."""
        pareto, idle = self.pareto, 0
        for round_number in count():
            for run in self._round(round_number):
                whole, before = pareto.whole, pareto.description_length(pareto.best())
                yield from run
                self.end_run()
                is_better = pareto.whole is not whole or pareto.description_length(pareto.best()) < before - 2
                idle = 0 if is_better else idle + 1
                if pareto.is_exact() and idle >= (pareto.best().size - _SMALL) / 4:
                    return
            if idle >= (_PATIENCE if pareto.has_pattern() else _PATIENCE_IN_NOISE):
                return

    def end_run(self) -> None:
        if self._in_progress:
            run, transform = self._in_progress
            self.pareto.add([transform.outer(candidate.tree) for candidate in front(run.found.values())])
            self._in_progress = None

    def _round(self, number: int) -> Iterator[Iterator[None]]:
        """Fresh runs on the target and on each transform of it, and then one from the best formulas so far."""
        turns, whole = _TURNS[min(number, len(_TURNS) - 1)], self.pareto.whole
        others = transforms(whole.y, self._settings.functions) if whole.allows_powers else []
        for transform in IDENTITY, *others:
            yield self._run(transform, _ROWS, [], _RANDOM_STARTS if number else 0, turns)
        yield self._run(IDENTITY, _ROWS, [], _RANDOM_STARTS, turns)
        rows, turns = (_ROWS, turns) if self.pareto.has_pattern() else (_ROWS_IN_NOISE, _TURNS[0])
        yield self._run(IDENTITY, rows, [candidate.tree for candidate in self.pareto.front], 0, turns)

    def _run(
        self, transform: Transform, rows: int, starts: list[Sum], random_starts: int, turns: int
    ) -> Iterator[None]:
        run = Run(self._sample(transform, rows), self._settings)
        self._in_progress = run, transform
        return run.steps(starts, random_starts, turns)

    def _sample(self, transform: Transform, rows: int) -> Sample:
        whole, generator = self.pareto.whole, self._settings.generator
        is_usable = (whole.weights > 0) & ((transform is IDENTITY) | (transform.sign * whole.y > 0))
        chosen = generator.permutation(np.flatnonzero(is_usable))[:rows]
        y = transform.sign * whole.y[chosen]
        # Until only noise is left, relative errors also show the structure among small targets.
        is_relative = self.pareto.has_pattern() and generator.random() < 0.6
        weights = transform.slope(y) * (
            1 / (abs(y) + np.median(abs(y)) + 1e-9) if is_relative else whole.weights[chosen]
        )
        if transform is not IDENTITY:  # no few rows may outweigh the rest
            weights = np.minimum(weights, np.quantile(weights, 0.9))
        return whole.like(whole.x[chosen], transform.inverse(y), weights)
