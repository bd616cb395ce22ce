"""A solution's values on a grid, and pictures of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import CenteredNorm, LogNorm
from matplotlib.figure import Figure

from kanopy.arrays import Array
from kanopy.pages import COLOURS
from kanopy.pde.solution import Solution
from kanopy.pde.statement.problem import Problem

MAX_GRID_ROWS = 2_000_000
_USUAL_ROWS, _LINE_POINTS, _PIXELS = 40_000, 1001, 240
_DECADES = 3  # of a logarithmic scale


def _grid(problem: Problem, counts: Sequence[int], point: Array) -> Array:
    """(*counts, variables). A variable with a count of 1 keeps its value in `point`."""
    ends = zip(problem.domain.low, problem.domain.high, counts, point, strict=True)
    lines = [np.linspace(low, high, count) if count > 1 else [held] for low, high, count, held in ends]
    varied = [axis for axis, count in enumerate(counts) if count > 1]
    grids = dict(zip(varied, np.meshgrid(*(lines[axis] for axis in varied), indexing="ij"), strict=True))
    return np.stack(np.broadcast_arrays(*(grids.get(axis, line[0]) for axis, line in enumerate(lines))), -1)


def grid_points(problem: Problem, count: int | None) -> Array:
    """Those in the domain, of `count` along each variable."""
    variables = len(problem.variables)
    if count and count**variables > MAX_GRID_ROWS:
        raise ValueError(
            f"{count} points on each of {variables} variables are more than the limit of {MAX_GRID_ROWS:,}"
        )
    usual = _LINE_POINTS if variables == 1 else int(np.clip(_USUAL_ROWS ** (1 / variables), 2, 101))
    points = _grid(problem, [count or usual] * variables, problem.domain.low).reshape(-1, variables)
    return points[problem.domain.contains(points)]


def real_columns(values: Array) -> Array:
    """A complex column becomes its two parts."""
    return np.ascontiguousarray(values).view(np.float64)


def label_decades(axis: Axis) -> None:
    """In plain text, since a page sets no mathematics."""
    axis.set_major_formatter("{x:.0e}")
    axis.set_minor_formatter("")


class Section:
    """A line or a plane through the domain. The variables that it does not show are held at a point."""

    def __init__(self, problem: Problem, shown: Sequence[int], point: Array, count: int | None = None) -> None:
        self._problem, self.shown = problem, list(shown)
        count = count or (_PIXELS if len(shown) > 1 else 4 * _LINE_POINTS)
        self.grid = _grid(problem, [count if axis in shown else 1 for axis in range(len(point))], point)
        held = [f"{name} = {point[axis]:.4g}" for axis, name in enumerate(problem.variables) if axis not in shown]
        self.caption = f"at {', '.join(held[:6])}" * bool(held)

    def values(self, function: Callable[[Array], Array]) -> Array:
        """(columns, *grid)."""
        values = function(self.grid.reshape(-1, self.grid.shape[-1]))
        return values.T.reshape(-1, *self.grid.shape[:-1])

    def parts(self, function: Callable[[Array], Array]) -> Array:
        """The same, with two columns for a complex one."""
        return self.values(lambda points: real_columns(function(points)))

    def draw(
        self, axes: Axes, values: Array, is_logarithmic: bool = False, colour: str = COLOURS[0], label: str = ""
    ) -> None:
        names, domain = [self._problem.variables[axis] for axis in self.shown], self._problem.domain
        axes.set_xlabel(names[0])
        is_logarithmic = is_logarithmic and bool((values > 0).any())
        top = np.nanmax(values) if is_logarithmic else 1
        values = values.clip(top / 10**_DECADES) if is_logarithmic else values
        if len(names) == 1:
            axes.plot(self.grid[:, self.shown[0]], values, linewidth=1.2, color=colour, label=label)
            if is_logarithmic:
                axes.set_yscale("log")
                label_decades(axes.yaxis)
            return
        colours: dict[str, Any] = {}
        if is_logarithmic:
            colours = {"cmap": "magma_r", "norm": LogNorm(top / 10**_DECADES, top)}
        elif (values < 0).mean() > 0.1 < (values > 0).mean():
            colours = {"cmap": "RdBu_r", "norm": CenteredNorm()}
        extent: Any = np.stack([domain.low, domain.high], 1)[self.shown].ravel()
        is_shape = domain.time not in self.shown and 0.25 < np.divide(*domain.box.lengths[self.shown]) < 4
        picture = axes.imshow(
            values.T, origin="lower", extent=extent, aspect="equal" if is_shape else "auto", **colours
        )
        axes.set_ylabel(names[1])
        bar = axes.figure.colorbar(picture, axes.inset_axes((1.04, 0, 0.05, 1)))
        if is_logarithmic:
            label_decades(bar.ax.yaxis)


def sections(solution: Solution) -> list[Section]:
    """Where the solution varies most. A plane that changes with time has several, the last of them at its end."""
    problem, domain = solution.problem, solution.problem.domain
    shown = sorted([*domain.space, *([] if domain.time is None else [domain.time])][:2])

    def variation(point: Array) -> float:
        return float(np.abs(np.nan_to_num(Section(problem, shown, point, 20).values(solution.predict))).std())

    point = max((domain.low + share * domain.box.lengths for share in (0.5, 0.25, 0.75, 0.125)), key=variation)
    if domain.time is None or domain.time in shown:
        return [Section(problem, shown, point)]
    return [Section(problem, shown, each) for each in at_times(solution, point, (0.1, 0.4, 1))]


def at_times(solution: Solution, point: Array, shares: Sequence[float]) -> list[Array]:
    domain = solution.problem.domain
    start, end = (
        domain.low[domain.time],
        domain.high[domain.time] if solution.valid_until is None else solution.valid_until,
    )
    return [np.where(np.arange(len(point)) == domain.time, start + share * (end - start), point) for share in shares]


def plot_solutions(solutions: Sequence[Solution]) -> Figure:
    """Several are the modes of an eigenproblem."""
    section, panels = sections(solutions[0])[-1], list[tuple[str, Array]]()
    for solution in solutions:
        values = section.parts(solution.predict)
        panels += zip((name + mode_label(solution) for name in solution.problem.outputs), values, strict=True)
    return _figure(solutions[0], section, panels[:12])


def mode_label(solution: Solution) -> str:
    name = solution.problem.eigenvalue
    return "" if name is None else f", {name} = {solution.constants[name]:.6g}"


def plot_residual(solution: Solution) -> Figure:
    section = sections(solution)[-1]
    titles = (f"residual of {equation.text[:50]}" for equation in solution.problem.equations)
    values = section.parts(solution.residual_at)
    return _figure(solution, section, list(zip(titles, values, strict=True)))


def _figure(solution: Solution, section: Section, panels: list[tuple[str, Array]]) -> Figure:
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Figure((5.6 * columns, 4.2 * rows), layout="constrained")
    for number, (title, values) in enumerate(panels, 1):
        section.draw(axes := figure.add_subplot(rows, columns, number), values)
        axes.set_title(title, parse_math=False, size=10)
    figure.suptitle("; ".join(filter(None, [section.caption, "not converged" * (not solution.converged)])), size=10)
    return figure
