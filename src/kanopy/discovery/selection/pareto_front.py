"""The best formula of each size, as judged on all training rows."""

import math
from collections.abc import Iterable

from kanopy.discovery.expressions.sample import Candidate, Sample
from kanopy.discovery.expressions.trees import NATS, Sum, Term
from kanopy.discovery.selection.noise import Residuals

_CLEAR_GAIN = 10  # nats, for which the rows' weights are changed
_MAX_REWEIGHTINGS = 12


def front(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Those that no smaller formula equals, smallest first."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda formula: (formula.size, formula.error)):
        if not kept or candidate.error < 0.999 * kept[-1].error:
            kept.append(candidate)
    return kept


class ParetoFront:
    def __init__(self, whole: Sample) -> None:
        self.whole, self.front, self._reweightings = whole, list[Candidate](), 0
        self._residuals = Residuals(whole.x, whole.y, whole.exactness * (whole.y.std() or 1))
        self.add([])

    def description_length(self, candidate: Candidate) -> float:
        """The nats that it takes to write down a formula and its errors. About a third of its size is constants."""
        return max(len(self.whole.y) - candidate.size / 3, 0) * math.log(candidate.error) + NATS * candidate.size

    def best(self) -> Candidate:
        return min(self.front, key=self.description_length)

    def is_exact(self) -> bool:
        return self.best().error <= self.whole.exactness

    def has_pattern(self) -> bool:
        return self._residuals.show_a_pattern(self.whole.predict(self.best().tree))

    def add(self, trees: list[Sum]) -> None:
        """Refit these formulas, keep those that hold up, and weigh the rows by the noise that the best leave."""
        self.front = self._with(trees, self.front)
        while self._reweightings < _MAX_REWEIGHTINGS and not self.is_exact():
            predictions = [(self.whole.predict(candidate.tree), 2 * NATS * candidate.size) for candidate in self.front]
            now = min(self._residuals.under(values, self.whole.weights).nats + nats for values, nats in predictions)
            offers = (
                (noise.nats + nats, noise.weights)
                for values, nats in predictions
                for noise in self._residuals.explanations(values)
            )
            nats, weights = min(offers, key=lambda offer: offer[0])
            if not nats < now - _CLEAR_GAIN:
                return
            self.whole, self._reweightings = self.whole.reweighted(weights), self._reweightings + 1
            self.front = self._with([*(candidate.tree for candidate in self.front), *trees], [])

    def _with(self, trees: list[Sum], others: list[Candidate]) -> list[Candidate]:
        fits = (self.whole.fit(tree, NATS / len(self.whole.y), 50) for tree in [(Term(1.0),), *trees])
        return front([*others, *filter(None, fits)])
