"""The course of a solve: which stage follows which. Each function yields the residual after every step."""

import copy
import math
from collections.abc import Generator

import numpy as np

from kanopy.network import movable_layers
from kanopy.pde.least_squares import residuals
from kanopy.pde.residuals import Trial
from kanopy.pde.stages import Solver, weight_count

Course = Generator[float, None, bool]  # returns whether it reached its goal

MAX_WEIGHTS = 3500  # a step's time grows as their cube
_CHEAP_WEIGHTS = 1500  # below which growing gains more than waiting for a slow stage
_PATIENCE = 6  # stages without a better residual; half as many once nothing can grow
_BRISK, _PATIENT = 3.3, 1.2  # what five steps must divide the loss by, for a stage to go on
_REFINEMENT = 0.4
_ROUGH = 1e-2  # a residual above this says that something is unresolved, not that nodes are lacking
_STRIDE_CELLS, _STRIDE_GOAL, _FIRST_CELL, _MIN_CELL = 4, 1e-6, 2e-3, 1e-9  # of an ODE's time


def run(solver: Solver, marches: bool) -> Course:
    if marches and not (yield from _stride(solver)):
        return False
    solver.move_knots()
    return (yield from _converge(solver))


def _converge(solver: Solver) -> Course:
    goal = solver.settings.tolerance
    lowest, failures, has_grown, before_refining = math.inf, 0, True, math.inf
    while failures < (_PATIENCE if has_grown else _PATIENCE // 2):
        is_cheap = weight_count(solver.trial.model) < _CHEAP_WEIGHTS and not solver.settings.grids
        residual = (yield from solver.stage(goal, _BRISK if is_cheap and has_grown else _PATIENT)).residual
        if residual < goal:
            return True
        # With one variable, a thin layer shows no gain at all until the grid is fine enough.
        is_hopeful = residual < 0.9 * lowest or (solver.is_ordinary and is_cheap and has_grown)
        failures, lowest = 0 if is_hopeful else failures + 1, min(lowest, residual)
        if before_refining / 2 < residual < _ROUGH and _widen(solver):
            has_grown, before_refining = True, math.inf
        else:
            has_grown, before_refining = _refine(solver), residual
    return False


def _widen(solver: Solver) -> bool:
    """Few smooth nodes cannot make every function, however fine their grids."""
    model, settings = solver.trial.model, solver.settings
    if settings.is_own_model or settings.grids or solver.is_ordinary or weight_count(model) > 0.75 * MAX_WEIGHTS:
        return False
    solver.widen(model.widths[1] // 3)
    return True


def _refine(solver: Solver) -> bool:
    grid, grids = solver.grid, solver.settings.grids
    if grids:
        solver.grid = next((size for size in grids if size > grid), grid)
    elif layers := movable_layers(solver.trial.model):
        room = (MAX_WEIGHTS - weight_count(solver.trial.model)) // sum(layer.edge_count for layer in layers.values())
        solver.grid += max(0, min(max(2, round(_REFINEMENT * grid)), room))
    solver.move_knots(adapts=solver.grid > grid)
    return solver.grid > grid


def _stride(solver: Solver) -> Course:
    """Solve an ODE a few cells further each time. If that fails, least squares spoils the past too, so step back."""
    domain, goal = solver.trial.problem.domain, max(_STRIDE_GOAL, solver.settings.tolerance)
    ends, end, length = domain.low.copy(), domain.high[0], (domain.high - domain.low)[0]
    width, model = _FIRST_CELL * length, copy.deepcopy(solver.trial.model)
    while ends[-1] < end:
        if width < _MIN_CELL * length or len(ends) * model.widths[-1] > MAX_WEIGHTS:
            return False
        reach = ends[-1] + _STRIDE_CELLS * width
        longer = np.append(ends[:-1], np.linspace(ends[-1], end if reach + width > end else reach, _STRIDE_CELLS + 1))
        solver.collocation.high[0], solver.grid = longer[-1], len(longer) - 1
        solver.move_knots(ends=[longer])
        whole, inside = (yield from solver.stage(goal, _BRISK)).residual, solver.fresh()[0]
        local = np.sqrt(np.mean(residuals(solver.trial, inside.rows(inside.points.places[:, 0] > ends[-1])) ** 2))
        if local < goal and whole < 3 * goal:
            ends, model = longer, copy.deepcopy(solver.trial.model)
            solver.behind = ends[-1], Trial(solver.trial.problem, model, {})
            width *= np.clip(0.8 * (goal / (local + 1e-300)) ** (1 / 7), 0.8, 2)
        else:
            solver.take(copy.deepcopy(model))
            width /= 2
    return True
