"""How good predictions are."""

import numpy as np
from numpy.typing import NDArray

from kanopy.tables.numbers import Array

Scores = dict[str, float]
_LEAST_PROBABILITY = 1e-15


def regression_scores(truth: Array, predicted: Array) -> Scores:
    errors, variance = predicted - truth, float(truth.var())
    square = float(np.mean(errors**2))
    return {
        "RMSE": square**0.5,
        "MAE": float(np.abs(errors).mean()),
        "R2": 1 - square / variance if variance else np.nan,
    }


def classification_scores(truth: NDArray[np.intp], probabilities: Array) -> Scores:
    """`truth` holds class numbers, and -1 for a class that the model does not know."""
    likelihoods = np.where(truth < 0, 0, probabilities[np.arange(len(truth)), truth]).clip(_LEAST_PROBABILITY)
    return {
        "accuracy": float(np.mean(probabilities.argmax(1) == truth)),
        "log loss": float(-np.log(likelihoods).mean()),
    }


def shown(name: str, score: float) -> str:
    if np.isnan(score):
        return "undefined"
    if name in ("accuracy", "R2"):
        return f"{score:.1%}" if name == "accuracy" else f"{score:.4f}"
    return f"{score:.0f}" if 1e4 <= score < 1e9 else f"{score:.4g}"
