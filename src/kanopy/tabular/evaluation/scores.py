"""How good predictions are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from kanopy.arrays import Array

Scores = dict[str, float]


def regression_scores(truth: NDArray[Any], predicted: Array) -> Scores:
    if not np.isfinite(predicted).all():  # a named edge is outside its domain
        return dict.fromkeys(("RMSE", "MAE", "R2"), np.nan)
    return {
        "RMSE": metrics.root_mean_squared_error(truth, predicted),
        "MAE": metrics.mean_absolute_error(truth, predicted),
        "R2": metrics.r2_score(truth, predicted) if np.ptp(truth) else np.nan,
    }


def classification_scores(truth: NDArray[Any], probabilities: Array) -> Scores:
    """`truth` holds class numbers, and -1 for a class that the model does not know."""
    with_unknown = np.pad(probabilities, ((0, 0), (1, 0)))
    return {
        "accuracy": metrics.accuracy_score(truth, probabilities.argmax(1)),
        "log loss": metrics.log_loss(truth + 1, with_unknown, labels=range(with_unknown.shape[1])),
    }


def shown(name: str, score: float) -> str:
    if np.isnan(score):
        return "undefined"
    if name in ("accuracy", "R2"):
        return f"{score:.1%}" if name == "accuracy" else f"{score:.4f}"
    return f"{score:.0f}" if 1e4 <= score < 1e9 else f"{score:.4g}"
