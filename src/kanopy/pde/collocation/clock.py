"""A solve's time limit and its progress bar."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class OutOfTimeError(Exception):
    pass


class Clock:
    def __init__(self, limit: float, show: Callable[[str, float], None] | None = None) -> None:
        self.limit, self._show, self._start = limit, show, time.perf_counter()
        self._text, self._done, self._pace, self._kept = "starting", 0.0, 1.0, 0.0

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start

    @property
    def left(self) -> float:
        return self.limit - self.seconds - self._kept

    def keep_back(self, seconds: float) -> None:
        """For what follows the solve."""
        self._kept = max(self._kept, seconds)

    def check(self, needed: float = 0) -> None:
        """Before work that is expected to take that many seconds."""
        if self.left <= needed:
            raise OutOfTimeError

    @contextmanager
    def paused(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._start += time.perf_counter() - began

    @contextmanager
    def uninterrupted(self, expected: float) -> Iterator[None]:
        """Work that takes that many seconds on a usual machine. It is not begun if this one would finish too late."""
        self.check(expected * self._pace)
        began = self.seconds
        yield
        if expected > 0.01:
            self._pace = (self.seconds - began) / expected

    def show_error(self, weights: int, error: float, tolerance: float) -> None:
        self._text = f"{weights} weights: error {error:.1e}"
        self._done = math.log(min(error, 1) + 1e-300) / math.log(min(tolerance, 0.5) + 1e-300)
        self.detail("")

    def detail(self, text: str) -> None:
        if self._show:
            self._show(self._text + text, min(max(self._done, self.seconds / (self.limit or 1)), 1))
