"""Checks of users' arguments. Each error names the argument, what came and what is allowed."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

MAX_LAYERS = 100  # of a model that a file describes by their number


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        allowed = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number {allowed}, but got {value!r}")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, but got {value!r}")
    return float(value)


def share(name: str, value: Any) -> float:
    if non_negative(name, value) > 1:
        raise ValueError(f"{name} must be from 0 to 1, but got {value!r}")
    return float(value)


def one_of(name: str, value: Any, allowed: Collection[Any]) -> Any:
    if value not in list(allowed):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, but got {value!r}")
    return value


def checked_range(name: str, ends: Any) -> tuple[float, float]:
    try:
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"{name} must be two finite numbers (low, high) with low < high, but got {ends!r}")
    return low, high


def distinct_names(name: str, names: Sequence[str] | None, count: int) -> list[str] | None:
    if names is None:
        return None
    if (
        isinstance(names, str)
        or not all(isinstance(given, str) for given in names)
        or not len(set(names)) == len(names) == count
    ):
        raise ValueError(f"{name} must be {count} different strings, but got {names!r}")
    return list(names)
