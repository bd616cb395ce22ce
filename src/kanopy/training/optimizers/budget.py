"""The epochs and the time that a run may take."""

import math
import time

from kanopy.training.runtime.processes import Group


class Budget:
    """The share used is that of the epochs or of the time, whichever is greater. `seconds` have been spent before."""

    def __init__(self, epochs: float, time_limit: float | None, seconds: float, group: Group) -> None:
        self._epochs, self._time_limit, self._group = epochs, time_limit, group
        self.seconds, self._start = seconds, math.nan

    def tick(self) -> None:
        """Call it after each update. The first one compiles the kernels, so the clock starts there."""
        if self._time_limit is not None:
            now = time.perf_counter()
            self._start = now - self.seconds if math.isnan(self._start) else self._start
            self.seconds = self._group.broadcast(now - self._start)  # one clock, so that all take the same rate

    @property
    def is_out_of_time(self) -> bool:
        return self._time_limit is not None and self.seconds > self._time_limit

    def share_used(self, epochs: float) -> float:
        return 1.0 if self.is_out_of_time else max(epochs / self._epochs, self.seconds / (self._time_limit or math.inf))
