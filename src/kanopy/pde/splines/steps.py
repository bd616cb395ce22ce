"""The lengths of a march's slabs."""

import math
from collections.abc import Sequence

import numpy as np

from kanopy.pde.splines.space.features import Feature
from kanopy.pde.splines.space.mesh import Axis, Mesh

_ODE_CELLS = 16  # in a slab. A PDE's has one, which keeps its band narrow; an ODE's cost is all overhead
_GROWTH_A_SLAB, _GROWTH_A_CELL = 3, 0.5  # a growing mode's exponent times their lengths
_TRIES = 12  # to end a slab at a switch
_FORCED = 3  # slabs in a row that may be too coarse, because they can be no shorter


class Steps:
    """The usual controller of an ODE integrator, on a slab's local error along time."""

    def __init__(self, mesh: Mesh, axis: int, features: Sequence[Feature], first: float, is_linear: bool) -> None:
        self._time, self._features, self._degree = mesh.axes[axis], features, mesh.degree
        self.cells = _ODE_CELLS if len(mesh.axes) == 1 else 1
        self.now, self._length, self._forced = float(self._time.breaks[0]), first, 0
        # Slabs of one length share their factors, so a linear problem keeps its length until it can grow this much.
        self._steady = 2 if len(mesh.axes) == 3 else 1.3
        self._is_linear, self._longest, self._tries = is_linear, math.inf, 0
        self._switch: float | None = None  # at which the next slab ends

    @property
    def are_left(self) -> bool:
        return self.now < self._time.breaks[-1] and self._forced <= _FORCED

    @property
    def _least(self) -> float:
        return max(1e-14 * self._time.length, 1e3 * self.cells * float(np.spacing(abs(self.now))))

    @property
    def _stop(self) -> float:
        return min(anchor for anchor in self._time.anchors if anchor > self.now)

    def next(self) -> Axis:
        """A slab that steps over no anchor and no feature."""
        limits = (self.cells * each.width + 0.5 * abs(each.place - self.now) for each in self._features)
        length = min([max(self._length, self._least), *limits])
        is_last = self.now + 1.05 * length >= self._stop
        end = self._stop if is_last else self.now + min(length, (self._stop - self.now) / 2)
        end, self._switch = end if self._switch is None else self._switch, None
        return Axis.even(self.now, end, self.cells)

    def redoes(self, slab: Axis, growth_rate: float, switch: float, accuracy: float) -> bool:
        """Whether the slab is too long for a growing mode, or should end at the time of a `switch`."""
        growth = _GROWTH_A_SLAB if self.cells == 1 else _GROWTH_A_CELL * self.cells
        self._longest = max(growth / (growth_rate + 1e-300), self._least)
        is_missed = abs(switch - slab.breaks[-1]) > accuracy * slab.length + self._least
        if slab.length > 1.5 * self._longest:
            self._length, self._switch = max(self._longest, slab.length / 4), None
        elif is_missed and self.now + self._least < switch < self._stop and self._tries < _TRIES:
            self._switch, self._tries = switch, self._tries + 1
        else:
            return False
        return True

    def accepts(self, slab: Axis, error: float, allowed: float, spatial: float) -> bool:
        """Move on past the slab, or shorten it. No slab need beat the `spatial` error, which also shows along time."""
        allowed = max(allowed, spatial)
        change = 0.85 * (allowed / (error + 1e-300)) ** (1 / self._degree) if error < math.inf else 0.25
        is_good = error <= 2 * allowed
        if not is_good and slab.length > 1.1 * self._least:
            self._length = slab.length * max(change, 0.1)
            return False
        if error == math.inf:
            self._forced = _FORCED + 1
            return False
        if error < 0.25 * spatial:
            change = max(change, self._steady)
        elif self._is_linear and 0.85 < change < self._steady:
            change = 1
        self._length = min(slab.length * min(change, 4 if self.cells == 1 else 10), self._longest)
        self.now, self._tries = float(slab.breaks[-1]), 0
        self._forced = 0 if is_good else self._forced + 1
        return True
