"""Bases of local functions, laid out on a grid of knots."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.func import debug_unwrap
from torch.nn import Module

from kanopy.arrays import Array
from kanopy.bases.kernel_basis import KernelBasis
from kanopy.checks import checked_range, whole_number
from kanopy.compat.torch import buffers_of, is_faked, is_in_func_transform, outside_func_transforms, version_of
from kanopy.kernels import Expansion, Table

MAX_GRID = 10_000
MAX_DEGREE = 7
STEEPEST = 1e30  # stands for one over the width of an empty interval, and is finite in float32
_SPECK = 1e-6  # of the domain
_FAMILIES: dict[str, type["GridBasis"]] = {}


class GridBasis(KernelBasis):
    """`grid + degree` functions, each non-zero on `degree + 1` neighbouring intervals.

    `knots` holds the ends of the intervals, as (inputs, grid + 1), or (1, grid + 1) while all inputs share them. All
    else follows them, however they are written: by a loader, an average of weights or `functional_call`.
    """

    knots: Tensor
    breaks: Tensor
    frames: Tensor
    pieces: Tensor
    tabulated: Tensor  # the knots from which those three were derived
    repeats_knots = False  # whether an inner knot may stand up to `degree + 1` times
    _checked: object = None  # off the CPU, the state in which the knots were last compared with them

    def __init_subclass__(cls) -> None:
        _FAMILIES[cls.__qualname__] = cls

    def __init__(self, grid: int, degree: int, domain: tuple[float, float], knots: ArrayLike | None) -> None:
        super().__init__()
        self.degree = whole_number("degree", degree, 0, MAX_DEGREE)
        if knots is None:
            knots = np.linspace(*checked_range("domain", domain), whole_number("grid", grid, 1, MAX_GRID) + 1)
        self._set_knots(knots)
        self._derive()

    def _set_knots(self, knots: ArrayLike) -> None:
        given = torch.as_tensor(knots.cpu() if isinstance(knots, Tensor) else knots, dtype=torch.float64, device="cpu")
        exact = np.array(given.numpy(force=True), ndmin=2)
        if exact.ndim > 2 or not len(exact) or not 2 <= exact.shape[1] <= MAX_GRID + 1:
            raise ValueError(
                f"knots must have shape (knots,) or (inputs, knots), with 2 to {MAX_GRID + 1} knots, "
                f"but got shape {tuple(given.shape)}"
            )
        self._exact_knots = self._rising(exact, "float64")  # outlasts a round trip through float32 or the meta device
        self.grid, self.domain = exact.shape[1] - 1, (float(exact.min()), float(exact.max()))
        self.size = self.grid + self.degree

    def exact_knots(self) -> Array:
        """Those of the buffer, before they were rounded to its dtype."""
        knots = debug_unwrap(self.knots)
        if not knots.is_meta:
            held = knots.numpy(force=True) if knots.element_size() >= 4 else knots.float().numpy(force=True)
            if not np.array_equal(held, self._exact_knots.astype(held.dtype)):
                self._set_knots(held)
        return self._exact_knots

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
        knots = self.exact_knots()
        return self.with_knots(knots[list(inputs) if len(knots) > 1 else [0]])

    def expansion(self) -> Expansion:
        buffers = buffers_of(self)
        if not torch.compiler.is_compiling():
            knots, tabulated = buffers["knots"], buffers["tabulated"]
            if is_in_func_transform():
                knots, tabulated = debug_unwrap(knots), debug_unwrap(tabulated)
            if self._may_be_stale(knots, tabulated):
                self._follow_knots()
        elif self.knots.is_cpu and not (torch.compiler.is_exporting() or is_in_func_transform()):
            given = self.knots, self.tabulated, [self.breaks, self.frames, self.pieces]
            return Table(self.size, *torch.ops.kanopy.tables(*given, type(self).__qualname__, self.degree))
        return Table(self.size, buffers["breaks"], buffers["frames"], buffers["pieces"])

    def named_modules(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, Module]]:
        """Exporters walk the modules before they trace them, and a trace cannot compare knots."""
        if not (torch.compiler.is_compiling() or is_faked()):
            with suppress(ValueError):  # bare memory, which a loader is about to fill
                GridBasis.expansion(self)
        return super().named_modules(*args, **kwargs)

    def _may_be_stale(self, knots: Tensor, tabulated: Tensor) -> bool:
        """By value on the CPU, since a write through `.data` leaves no other trace. A GPU would have to wait for it."""
        if knots.is_cpu and tabulated.is_cpu:
            return type(knots) is Tensor and not knots.equal(tabulated)
        return not knots.is_meta and self._checked != (id(knots), version_of(knots))

    def _follow_knots(self) -> None:
        knots, tabulated = debug_unwrap(self.knots), debug_unwrap(self.tabulated)
        with outside_func_transforms():  # or the tables would belong to the transform that is running
            is_alike = knots.shape[-2:] == tabulated.shape[-2:] and knots.device == tabulated.device
            if not (is_alike and (knots == tabulated).all()):
                self.exact_knots()
                self._derive(knots.device, knots.dtype, kept=("knots",))
        self._checked = id(knots), version_of(knots)

    def materialise(self, like: Tensor) -> None:
        with suppress(ValueError):  # a loader whose file has no knots leaves bare memory, and then the first ones stand
            self.exact_knots()
        super().materialise(like)

    def rounded_knots(self, dtype: torch.dtype) -> Array:
        name = str(dtype).removeprefix("torch.")
        exact, knots = self._exact_knots, self._exact_knots.astype(name)
        if self.repeats_knots:  # intervals that are mere specks, as at a singular point, may close up
            is_speck = np.diff(exact) < _SPECK * np.ptp(exact, axis=1, keepdims=True)
            for end, inner, away in (0, 1, -np.inf), (-1, -2, np.inf):
                is_closed = is_speck[:, end] & (knots[:, end] == knots[:, inner])
                knots[is_closed, end] = np.nextafter(knots[is_closed, end], away)
            return self._rising(knots.astype(np.float64), name, is_speck)
        return self._rising(knots.astype(np.float64), name)

    def _rising(self, knots: Array, precision: str, may_be_empty: Any = None) -> Array:
        """By default an interval may be empty if it is an inner one, and its knot stands `degree + 1` times at most."""
        widths = np.diff(knots)
        if may_be_empty is None:
            earlier = np.pad(knots, ((0, 0), (self.degree, 0)), "edge")[:, : widths.shape[1]]
            may_be_empty = self.repeats_knots & (earlier < knots[:, 1:]) & (knots[:, 1:] < knots[:, -1:])
            may_be_empty &= knots[:, 1:] > knots[:, :1]
        for row, index in np.argwhere(~(np.isfinite(widths) & ((widths > 0) | (may_be_empty & (widths == 0)))))[:1]:
            raise ValueError(
                f"knots must be finite and increasing in {precision}, but knot {index} is {knots[row, index]} "
                f"and the next is {knots[row, index + 1]}"
                + f" for input {row}" * (len(knots) > 1)
                + f"; only an inner knot may repeat, to stand {self.degree + 1} times at most" * self.repeats_knots
            )
        return knots

    def extended(self, knots: Array) -> Array:
        """The knots with `degree` more at each end, spaced like the interval at that end."""
        steps = np.arange(1, self.degree + 1)
        below = knots[:, :1] - (knots[:, 1:2] - knots[:, :1]) * steps[::-1]
        above = knots[:, -1:] + (knots[:, -1:] - knots[:, -2:-1]) * steps
        return np.concatenate([below, knots, above], axis=1)

    def bounds(self) -> tuple[Tensor, Tensor]:
        knots = self.exact_knots()
        return torch.tensor(knots[:, 0]), torch.tensor(knots[:, -1])

    def sample_points(self) -> Tensor:
        count = self.degree + 2
        within = (np.arange(count) + 0.5) / count
        knots = self.exact_knots()
        points = knots[:, :-1, None] + np.diff(knots)[..., None] * within
        return torch.from_numpy(points.reshape(len(knots), -1).T)

    def roughness(self, order: int) -> Tensor:
        """The B-spline formula for a derivative's weights, with each row scaled as if the knots were even.

        That lets a curve bend more sharply where its knots are closer. Polynomials of a lower order cost
        nothing, whatever the knots.
        """
        knots = self.extended(self.exact_knots())
        matrix = np.broadcast_to(np.eye(self.size), (len(knots), self.size, self.size))
        for taken in range(order):
            matrix, degree = np.diff(matrix, axis=1), self.degree - taken
            if degree > 0:
                spans = knots[:, self.degree + 1 : self.size + degree] - knots[:, taken + 1 : self.size]
                matrix = matrix / np.where(spans, spans, np.inf)[..., None]  # a repeated knot frees this derivative
        length = math.sqrt(math.comb(2 * order, order) / self.grid) * (self.grid / 2) ** order
        return torch.from_numpy(matrix * (length / np.linalg.norm(matrix, axis=2, keepdims=True).clip(1e-290)))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.exact_knots()
        return super()._apply(fn, recurse)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        knots = state.get(prefix + "knots")
        if knots is not None and knots.shape != self.knots.shape:
            buffers_of(self)["knots"] = self.knots.new_empty(knots.shape)
        super()._load_from_state_dict(state, prefix, *args)
        self.exact_knots()
        if not self.knots.is_meta:
            self._follow_knots()


def _tables(knots: Tensor, tabulated: Tensor, tables: list[Tensor], family: str, degree: int) -> list[Tensor]:
    """An operator, so that a compiled graph too compares the knots each time that it runs."""
    if torch.equal(knots, tabulated):
        return [table.clone() for table in tables]
    basis = _FAMILIES[family](degree=degree, knots=knots).to(knots)  # type: ignore[call-arg]
    return [basis.breaks, basis.frames, basis.pieces]


_library = torch.library.Library("kanopy", "FRAGMENT")
_library.define("tables(Tensor knots, Tensor tabulated, Tensor[] tables, str family, int degree) -> Tensor[]")
_library.impl("tables", _tables, "CompositeExplicitAutograd")
_library.impl("tables", lambda _, __, tables, *___: list(map(torch.empty_like, tables)), "Meta")


def table_buffers(knots: Array, bounds: Array, pieces: Array, dtype: torch.dtype) -> dict[str, Array]:
    """The buffers of a table with a cell between each two `bounds`, and one past each end.

    An outer cell is as wide as its neighbour and measures position from the end. The last bound belongs to the cell
    below it, as in SciPy.
    """
    widths = np.pad(np.diff(bounds), ((0, 0), (1, 1)), mode="edge")
    origins = np.pad(bounds, ((0, 0), (1, 0)), mode="edge")
    breaks = bounds.astype(str(dtype).removeprefix("torch."))
    breaks[:, -1] = np.nextafter(breaks[:, -1], np.inf)
    frames = np.stack([origins, 1 / np.where(widths, widths, 1 / STEEPEST)], axis=-1)
    # "tabulated" comes last, so that another thread which finds it current finds the tables so too.
    return {"knots": knots, "breaks": breaks, "frames": frames, "pieces": pieces, "tabulated": knots}


def times_line(polynomials: Array, constant: Array, slope: Array) -> Array:
    """Multiply polynomials in t, (..., powers, taps), by constant + slope * t, each (..., taps)."""
    return polynomials * constant[..., None, :] + np.roll(polynomials, 1, axis=-2) * slope[..., None, :]
