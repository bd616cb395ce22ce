"""A solution's values on a grid, and pictures of it and of its residual."""

from typing import Any

import numpy as np
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from kanopy.pde.equations import Array
from kanopy.pde.problem import Problem
from kanopy.pde.solution import Solution

MAX_GRID_ROWS = 2_000_000
_USUAL_ROWS, _LINE_POINTS, _PIXELS = 40_000, 1001, 240


def _grid(problem: Problem, counts: list[int], share: float = 0.5) -> Array:
    """(*counts, variables). A variable with a count of 1 stays at this share of its range."""
    ends = zip(problem.domain.low, problem.domain.high, counts, strict=True)
    lines = [np.linspace(low, high, count) if count > 1 else [low + share * (high - low)] for low, high, count in ends]
    varied = [place for place, count in enumerate(counts) if count > 1]
    grids = dict(zip(varied, np.meshgrid(*(lines[axis] for axis in varied), indexing="ij"), strict=True))
    return np.stack(np.broadcast_arrays(*(grids.get(place, line[0]) for place, line in enumerate(lines))), -1)


def grid_points(problem: Problem, count: int | None) -> Array:
    """Those in the domain, of `count` along each variable."""
    variables = len(problem.variables)
    if count and count**variables > MAX_GRID_ROWS:
        raise ValueError(
            f"{count} points on each of {variables} variables are more than the limit of {MAX_GRID_ROWS:,}"
        )
    usual = _LINE_POINTS if variables == 1 else int(np.clip(_USUAL_ROWS ** (1 / variables), 2, 101))
    points = _grid(problem, [count or usual] * variables).reshape(-1, variables)
    return points[problem.domain.contains(points)]


def plot_solution(solution: Solution) -> Figure:
    """Curves for one variable. For more, a map over two, of which time is one, where the solution varies most."""
    return _figure(solution, solution.predict, solution.problem.unknowns)


def plot_residual(solution: Solution) -> Figure:
    return _figure(
        solution, solution.residual_at, [f"residual of {equation.text[:50]}" for equation in solution.problem.equations]
    )


def _variation(solution: Solution, grid: Array) -> float:
    points = grid.reshape(-1, grid.shape[-1])
    points = points[solution.problem.domain.contains(points)]
    return float(np.nan_to_num(solution.predict(points)).std()) if len(points) else 0.0


def _figure(solution: Solution, function: Any, titles: list[str]) -> Figure:
    problem, time = solution.problem, solution.problem.domain.time
    shown = sorted([*([] if time is None else [time]), *problem.domain.space][:2])

    def sliced(count: int, share: float) -> Array:
        return _grid(problem, [count if axis in shown else 1 for axis in range(len(problem.variables))], share)

    share = max((0.5, 0.25, 0.75, 0.125), key=lambda fraction: _variation(solution, sliced(20, fraction)))
    grid = sliced(_PIXELS if shown[1:] else 4 * _LINE_POINTS, share)
    points = grid.reshape(-1, grid.shape[-1])
    values = np.where(problem.domain.contains(points)[:, None], function(points), np.nan).reshape(*grid.shape[:-1], -1)
    columns = min(len(titles), 3)
    figure = Figure((5.6 * columns, 4.2 * -(-len(titles) // columns)), layout="constrained")
    for number, (title, panel) in enumerate(zip(titles, np.moveaxis(values, -1, 0), strict=True)):
        axes = figure.add_subplot(-(-len(titles) // columns), columns, number + 1, xlabel=problem.variables[shown[0]])
        axes.set_title(title, parse_math=False, size=10)
        if shown[1:]:
            colours: Any = (
                {"cmap": "RdBu_r", "norm": CenteredNorm()} if (panel < 0).mean() > 0.1 < (panel > 0).mean() else {}
            )
            figure.colorbar(axes.pcolormesh(*(grid[..., place] for place in shown), panel, **colours))
            axes.set_ylabel(problem.variables[shown[1]])
            axes.set_aspect("equal" if problem.domain.cuts and time is None else "auto")
        else:
            axes.plot(points[:, 0], panel)
    held = [f"{name} = {points[0, place]:g}" for place, name in enumerate(problem.variables) if place not in shown]
    captions = [f"at {', '.join(held[:6])}"] * bool(held) + ["not converged"] * (not solution.converged)
    figure.suptitle("; ".join(captions), size=10)
    return figure
