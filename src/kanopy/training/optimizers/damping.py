"""Levenberg-Marquardt's rules of damping, acceptance and stopping. They know nothing of the linear solver."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_ATTEMPTS = 10  # in one step
_WINDOW = 5  # steps whose gains are held against the tolerance together


class Damping:
    """Nielsen's rule. `value` is a number, or an array for many problems side by side."""

    def __init__(self, value: Any) -> None:
        self.value, self._growth = value, np.full(np.shape(value), 2.0)

    @np.errstate(all="ignore")
    def accepts(self, gain: Any, promised: Any) -> Any:
        """Whether to keep a move. The damping falls if it gained about what it promised, and else rises."""
        is_better = gain > 0  # never true of NaN
        fall = np.maximum(0.2, 1 - (2 * gain / np.maximum(promised, gain) - 1) ** 3)
        self.value = self.value * np.where(is_better, fall, self._growth)
        self._growth = np.where(is_better, 2, 2 * self._growth)
        return is_better


def is_exhausted(promised: Any, loss: Any) -> Any:
    """Whether a move promises no more than rounding."""
    return promised <= 1e-12 * loss


def damped_step(attempt: Callable[[float], tuple[float, float]], damping: float, loss: float) -> tuple[float, float]:
    """Call `attempt`, from a damping to a move's actual and promised gain, until it lowers the loss.

    Returns the share of the loss that the last move gained, or 0 if none did, and the next step's damping.
    """
    rule = Damping(damping)
    for _ in range(_ATTEMPTS):
        gain, promised = attempt(float(rule.value))
        if rule.accepts(gain, promised):
            return gain / loss, float(rule.value)
        if is_exhausted(promised, loss):
            break
    return 0.0, damping


def has_converged(gains: Sequence[float], tolerance: float) -> bool:
    return len(gains) >= _WINDOW and sum(gains[-_WINDOW:]) <= tolerance
