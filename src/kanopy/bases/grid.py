"""Bases of local functions, laid out on a grid of knots."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from kanopy.bases.kernel_basis import Array, KernelBasis
from kanopy.checks import checked_range, whole_number
from kanopy.kernels import Expansion, Table

MAX_GRID = 10_000
MAX_DEGREE = 7


class GridBasis(KernelBasis):
    """`grid + degree` functions, each non-zero on `degree + 1` neighbouring intervals.

    `knots` holds the ends of the intervals, as (inputs, grid + 1), or (1, grid + 1) while all inputs share them. To
    change them, make a new basis with `with_knots`, or use `kanopy.refine`.
    """

    knots: Tensor
    breaks: Tensor
    frames: Tensor
    pieces: Tensor

    def __init__(self, grid: int, degree: int, domain: tuple[float, float], knots: ArrayLike | None) -> None:
        super().__init__()
        self.degree = whole_number("degree", degree, 0, MAX_DEGREE)
        if knots is None:
            knots = np.linspace(*checked_range("domain", domain), whole_number("grid", grid, 1, MAX_GRID) + 1)
        self._set_knots(knots)
        self._derive()

    def _set_knots(self, knots: ArrayLike) -> None:
        given = torch.as_tensor(knots, dtype=torch.float64, device="cpu").numpy(force=True)
        exact = np.array(given, ndmin=2)
        if exact.ndim > 2 or not len(exact) or not 2 <= exact.shape[1] <= MAX_GRID + 1:
            raise ValueError(
                f"knots must have shape (knots,) or (inputs, knots), with 2 to {MAX_GRID + 1} knots, "
                f"but got shape {given.shape}"
            )
        self._exact_knots = _rising(exact, "float64")  # outlasts a round trip through float32 or the meta device
        self.grid, self.domain = exact.shape[1] - 1, (float(exact.min()), float(exact.max()))
        self.size = self.grid + self.degree

    def with_knots(self, knots: ArrayLike) -> Self:
        """A basis of the same family, on the same device, with other knots."""
        return type(self)(**{**self.config(), "knots": knots}).to(self.knots)

    def config(self) -> dict[str, Any]:
        return {"grid": self.grid, "degree": self.degree}

    def for_layer(self, inputs: int) -> Self:
        if len(self.knots) not in (1, inputs):
            raise ValueError(f"the basis has knots for {len(self.knots)} inputs, but the layer has {inputs}")
        return super().for_layer(inputs)

    def for_inputs(self, inputs: Sequence[int]) -> Self:
        self._follow_buffer()
        return self.with_knots(self._exact_knots[list(inputs) if len(self._exact_knots) > 1 else [0]])

    def expansion(self) -> Expansion:
        buffers: Any = self._buffers
        if not torch.compiler.is_compiling() and self._stamp != _stamp(buffers):
            return self._after_a_change()
        return Table(self.size, buffers["breaks"], buffers["frames"], buffers["pieces"])

    def _after_a_change(self) -> Expansion:
        """Someone wrote to the knots, as an average of weights does, or swapped them, as `functional_call` does."""
        knots, tables = self._derived_from
        if self.breaks is not tables:  # the tables were swapped along with them
            return Table(self.size, self.breaks, self.frames, self.pieces)
        if self.knots is not knots:
            return self.with_knots(self.knots).expansion()
        if self._follow_buffer():
            self._derive(knots.device, knots.dtype)
        self._stamp = _stamp(self._buffers)
        return GridBasis.expansion(self)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_stamp": self._stamp == _stamp(self._buffers)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy's knots are another tensor, but no less in step with its tables."""
        super().__setstate__(state)
        self._stamp = _stamp(self._buffers) if state["_stamp"] is True else (0, 0)

    def _derive(self, device: Any = "cpu", dtype: torch.dtype = torch.float64) -> None:
        super()._derive(device, dtype)
        self._derived_from, self._stamp = (self.knots, self.breaks), _stamp(self._buffers)

    def rounded_knots(self, dtype: torch.dtype) -> Array:
        name = str(dtype).removeprefix("torch.")
        return _rising(self._exact_knots.astype(name).astype(np.float64), name)

    def extended(self, knots: Array) -> Array:
        """The knots with `degree` more at each end, spaced like the interval at that end."""
        steps = np.arange(1, self.degree + 1)
        below = knots[:, :1] - (knots[:, 1:2] - knots[:, :1]) * steps[::-1]
        above = knots[:, -1:] + (knots[:, -1:] - knots[:, -2:-1]) * steps
        return np.concatenate([below, knots, above], axis=1)

    def bounds(self) -> tuple[Tensor, Tensor]:
        return torch.tensor(self._exact_knots[:, 0]), torch.tensor(self._exact_knots[:, -1])

    def sample_points(self) -> Tensor:
        count = self.degree + 2
        within = (np.arange(count) + 0.5) / count
        knots = self._exact_knots
        points = knots[:, :-1, None] + np.diff(knots)[..., None] * within
        return torch.from_numpy(points.reshape(len(knots), -1).T)

    def roughness(self, order: int) -> Tensor:
        """The B-spline formula for a derivative's weights, with each row scaled as if the knots were even.

        That lets a curve bend more sharply where its knots are closer. Polynomials of a lower order cost
        nothing, whatever the knots.
        """
        knots = self.extended(self._exact_knots)
        matrix = np.broadcast_to(np.eye(self.size), (len(knots), self.size, self.size))
        for taken in range(order):
            matrix, degree = np.diff(matrix, axis=1), self.degree - taken
            if degree > 0:
                matrix = (
                    matrix
                    / (knots[:, self.degree + 1 : self.size + degree] - knots[:, taken + 1 : self.size])[..., None]
                )
        length = math.sqrt(math.comb(2 * order, order) / self.grid) * (self.grid / 2) ** order
        return torch.from_numpy(matrix * (length / np.linalg.norm(matrix, axis=2, keepdims=True)))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._follow_buffer()
        return super()._apply(fn, recurse)

    def _follow_buffer(self) -> bool:
        """Take up knots that were written straight into the buffer, and say whether there were any."""
        held = None if self.knots.is_meta else self.knots.numpy(force=True)
        if held is None or np.array_equal(held, self._exact_knots.astype(held.dtype)):
            return False
        self._set_knots(held)
        return True

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        knots = state.get(prefix + "knots")
        if knots is not None:
            self.knots = self.knots.new_empty(knots.shape)
        super()._load_from_state_dict(state, prefix, *args)
        self._follow_buffer()
        self._derive(self.knots.device, self.knots.dtype)


def _stamp(buffers: Any) -> tuple[int, int]:
    knots = buffers["knots"]
    return id(knots), 0 if knots.is_inference() else knots._version


def table_buffers(knots: Array, bounds: Array, pieces: Array, dtype: torch.dtype) -> dict[str, Array]:
    """The buffers of a table with a cell between each two `bounds`, and one past each end.

    An outer cell is as wide as its neighbour and measures position from the end. The last bound belongs to the cell
    below it, as in SciPy.
    """
    widths = np.pad(np.diff(bounds), ((0, 0), (1, 1)), mode="edge")
    origins = np.pad(bounds, ((0, 0), (1, 0)), mode="edge")
    breaks = bounds.astype(str(dtype).removeprefix("torch."))
    breaks[:, -1] = np.nextafter(breaks[:, -1], np.inf)
    return {"knots": knots, "breaks": breaks, "frames": np.stack([origins, 1 / widths], axis=-1), "pieces": pieces}


def times_line(polynomials: Array, constant: Array, slope: Array) -> Array:
    """Multiply polynomials in t, (..., powers, taps), by constant + slope * t, each (..., taps)."""
    return polynomials * constant[..., None, :] + np.roll(polynomials, 1, axis=-2) * slope[..., None, :]


def _rising(knots: Array, precision: str) -> Array:
    faults = np.argwhere(~(np.isfinite(knots[:, 1:]) & np.isfinite(knots[:, :-1]) & (knots[:, 1:] > knots[:, :-1])))
    if len(faults):
        row, index = faults[0]
        raise ValueError(
            f"knots must be finite and strictly increasing in {precision}, but knot {index} is {knots[row, index]} "
            f"and the next is {knots[row, index + 1]}" + (f" for input {row}" if len(knots) > 1 else "")
        )
    return knots
