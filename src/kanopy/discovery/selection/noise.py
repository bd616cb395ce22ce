"""What the errors are like: of one size or in proportion to the target, and with outliers or none."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from kanopy.arrays import Array

_PROPORTIONAL_NATS = 12.0  # against that kind of noise
_OUTLYING, _MAX_OUTLIERS = 10, 0.05  # deviations, and a share of the rows


class Noise(NamedTuple):
    nats: float  # to write down the errors with these weights
    weights: Array  # zero for an outlier


class Residuals:
    """Judges formulas' predictions of one target. `floor` is the RMS error that counts as none."""

    def __init__(self, x: Array, y: Array, floor: float) -> None:
        self._y, self._floor = y, floor
        standard = x / (x.std(0) + 1e-300)
        pairs = np.asarray(KDTree(standard).query(standard, 2)[1])
        self._neighbours: NDArray[np.intp] = np.where(pairs[:, 1] == np.arange(len(y)), pairs[:, 0], pairs[:, 1])
        # Below such a level, errors stop falling with the target.
        self._levels = [level for level in np.quantile(abs(y), [0.5, 0.1, 0.005]) if level > 0]

    def show_a_pattern(self, predictions: Array) -> bool:
        """Whether those of neighbouring rows share their sign more often than noise would."""
        residuals = self._y - predictions
        signs = np.sign(residuals - np.median(residuals))
        return bool(signs @ signs[self._neighbours] > min(4 * math.sqrt(len(signs)), 0.4 * len(signs)))

    def under(self, predictions: Array, weights: Array) -> Noise:
        is_kept, rows = weights > 0, len(weights)
        errors = (np.hypot(self._y - predictions, self._floor) * weights)[is_kept]
        nats = len(errors) * math.log(np.sqrt(np.mean(errors**2)) + 1e-300) - np.log(weights[is_kept]).sum()
        nats += (rows - len(errors)) * math.log(rows * np.ptp(self._y) + 1e-300)
        return Noise(float(nats + _PROPORTIONAL_NATS * bool(np.ptp(weights[is_kept]))), weights)

    def explanations(self, predictions: Array) -> Iterator[Noise]:
        for weights in np.ones(len(self._y)), *(1 / np.hypot(predictions, level) for level in self._levels):
            yield self.under(predictions, weights)
            errors = np.hypot(self._y - predictions, self._floor) * weights
            is_far = errors > _OUTLYING * 1.48 * np.median(errors)
            # Far rows side by side are a feature that the formula lacks.
            if 0 < is_far.mean() <= _MAX_OUTLIERS and is_far[self._neighbours[is_far]].mean() < 0.3:
                yield self.under(predictions, weights * ~is_far)
