"""The lengths of a march's slabs."""

import math
from collections.abc import Sequence

import numpy as np

from kanopy.pde.splines.space.features import Feature
from kanopy.pde.splines.space.mesh import Axis, Mesh

_ODE_CELLS = 16  # in a slab. A PDE's has one, which keeps its band narrow; an ODE's cost is all overhead
_FORCED = 3  # slabs in a row that may be too coarse, because they can be no shorter


class Steps:
    """The usual controller of an ODE integrator, on a slab's local error along time."""

    def __init__(self, mesh: Mesh, axis: int, features: Sequence[Feature], first: float, is_linear: bool) -> None:
        self._time, self._features, self._degree = mesh.axes[axis], features, mesh.degree
        self.cells = _ODE_CELLS if len(mesh.axes) == 1 else 1
        self.now, self._length, self._forced = float(self._time.breaks[0]), first, 0
        # Slabs of one length share their factors, so a linear problem keeps its length until it can grow this much.
        self._steady = 2 if len(mesh.axes) == 3 else 1.3
        self._is_linear = is_linear

    @property
    def are_left(self) -> bool:
        return self.now < self._time.breaks[-1] and self._forced <= _FORCED

    @property
    def _least(self) -> float:
        return max(1e-14 * self._time.length, 1e3 * self.cells * float(np.spacing(abs(self.now))))

    def next(self) -> Axis:
        """A slab that steps over no anchor and no feature."""
        limits = (self.cells * each.width + 0.5 * abs(each.place - self.now) for each in self._features)
        length = min([max(self._length, self._least), *limits])
        stop = min(anchor for anchor in self._time.anchors if anchor > self.now)
        end = stop if self.now + 1.05 * length >= stop else self.now + min(length, (stop - self.now) / 2)
        return Axis.even(self.now, end, self.cells)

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
        self.now, self._length = float(slab.breaks[-1]), slab.length * min(change, 4)
        self._forced = 0 if is_good else self._forced + 1
        return True
