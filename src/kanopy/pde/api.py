"""`solve`."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from kanopy.checks import non_negative, one_of, whole_number
from kanopy.interrupts import deferred_interrupts
from kanopy.network import KAN, checked_grids, movable_layers
from kanopy.pde.collocation import Collocation
from kanopy.pde.course import MAX_WEIGHTS, run
from kanopy.pde.diagnosis import check_finite_start, doubts
from kanopy.pde.least_squares import loss, residuals
from kanopy.pde.networks import starting_trial
from kanopy.pde.problem import Problem
from kanopy.pde.residuals import Block, Trial
from kanopy.pde.solution import Solution
from kanopy.pde.stages import FRESH_POINTS, Settings, Solver, grids_of, weight_count
from kanopy.training import status_bar

_POOR_FIT = 0.5  # of the data's variance left unexplained
_MAX_POINTS = 30_000


@torch.no_grad()
def solve(
    problem: Problem,
    model: KAN | None = None,
    *,
    tolerance: float | None = None,
    time_limit: float = 300,
    grids: Sequence[int] | None = None,
    points: int | None = None,
    sampling: str = "random",
    progress: bool | None = None,
    device: Any = None,
    seed: int = 0,
) -> Solution:
    """Train a KAN until the problem's residuals vanish. Ctrl-C ends it, and gives the best so far.

    Args:
        model: a start of your own, which may have named or frozen edges. It is copied.
        tolerance: on the relative residual. By default 1e-7; 1e-9 with one variable, and 1e-5 with data.
        time_limit: in seconds.
        grids: numbers of intervals to take in rising order. By default the grid grows as needed.
        points: inside the domain. By default three for each weight.
        sampling: "random", drawn anew for each stage and denser where the residual is, or an even "mesh".
        device: by default that of `model`, or the CPU.
        progress: whether to draw a bar on standard error; by default, if that is a terminal.

    >>> solution = solve(Problem({"t": (0, 1)}, "u' = u", {"t = 0": "u = 1"}))
    >>> solution.status, solution.predict([1.0]).round(7).item()
    ('converged', 2.7182818)
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"solve takes a kanopy.pde.Problem, but got a {type(problem).__name__}")
    usual = 1e-5 if problem.data else 1e-9 if len(problem.variables) == 1 else 1e-7
    settings = Settings(
        usual if tolerance is None else non_negative("tolerance", tolerance),
        None if grids is None else sorted(checked_grids(grids)),
        None if points is None else whole_number("points", points, 8),
        one_of("sampling", sampling, ("random", "mesh")) == "mesh",
        is_own_model=model is not None,
    )
    time_limit, generator = non_negative("time_limit", time_limit), np.random.default_rng(whole_number("seed", seed, 0))
    trial = starting_trial(problem, model, generator, device)
    _check_size(trial, settings)
    check_finite_start(trial)
    marches = model is None and grids is None and not settings.is_mesh and problem.is_initial_value()
    next(Solver(trial.copy(), Settings(0, points=64), np.random.default_rng(0)).stage(0, 1))  # compiles the kernels
    solver, status = Solver(trial, settings, generator), "stalled"
    try:
        with status_bar(progress) as show:
            for residual in run(solver, marches):
                if (seconds := time.perf_counter() - solver.start) > time_limit:
                    status = "out of time"
                    break
                if show:
                    span = "" if solver.is_whole else f" up to {solver.collocation.high[0]:.3g}"
                    done = max(
                        seconds / time_limit,
                        math.log(min(residual, 1) + 1e-300) / math.log(settings.tolerance + 1e-300),
                    )
                    show(
                        f"{weight_count(trial.model)} weights: residual {residual:.1e}{span}",
                        min(done, 1) * solver.is_whole,
                    )
    except KeyboardInterrupt:
        status = "interrupted"
    with deferred_interrupts() as signals:
        solution = _solution(solver, status, settings.tolerance)
    return replace(solution, status="interrupted") if signals else solution


def _check_size(trial: Trial, settings: Settings) -> None:
    layers, grid = movable_layers(trial.model).values(), max(settings.grids or [0])
    weights = weight_count(trial.model) + sum(
        layer.edge_count * max(grid - own, 0) for layer, own in zip(layers, grids_of(trial.model), strict=True)
    )
    if not 0 < weights + len(trial.problem.constants) <= 2 * MAX_WEIGHTS:
        raise ValueError(f"a solve takes 1 to {2 * MAX_WEIGHTS} trainable weights, but the model would have {weights}")
    if (settings.points or 0) * len(trial.problem.equations) > _MAX_POINTS:
        raise ValueError(f"points times equations may be {_MAX_POINTS} at most")


def _solution(solver: Solver, status: str, tolerance: float) -> Solution:
    def judged(trial: Trial) -> tuple[float, Trial, list[Block]]:
        blocks = Collocation(trial, np.random.default_rng(len(solver.stages))).fresh(2 * FRESH_POINTS)
        return loss(trial, blocks) ** 0.5, trial, blocks

    end, behind = solver.behind if solver.behind and not solver.is_whole else (None, None)
    trials = [behind] if behind else filter(None, [solver.best and solver.best[1], solver.trial])
    residual, trial, blocks = min(map(judged, trials), key=lambda pair: pair[0])
    squares: dict[str, list[float]] = {}
    for block in blocks:
        for equation, mean in zip(block.constraint.equations, residuals(trial, block) ** 2 @ block.shares, strict=True):
            squares.setdefault(f"{block.constraint.label}: {equation.text}", []).append(mean)
    notes, problem = doubts(trial.problem), trial.problem
    if not solver.is_whole:
        end = problem.domain.low[0] if end is None else end
        notes.append(f"It got only as far as {problem.variables[0]} = {end:.4g}, and gives NaN from there on.")
    measured = solver.collocation.measured()
    errors = [residuals(trial, measured_block)[0] * measured_block.sizes for measured_block in measured]
    # These points are new, so they may put the residual a little above a tolerance that the last stage met.
    slack = 3 if solver.stages and solver.stages[-1].residual < tolerance else 1
    if solver.is_whole and residual < tolerance * slack:
        status = "poor fit" if loss(trial, measured) > _POOR_FIT else "converged"
    return Solution(
        problem,
        trial.model,
        trial.constants(),
        float(residual),
        {name: float(np.mean(square) ** 0.5) for name, square in squares.items()},
        float(np.mean(np.concatenate(errors) ** 2) ** 0.5) if errors else None,
        status,
        time.perf_counter() - solver.start,
        solver.stages,
        notes,
        end,
    )
