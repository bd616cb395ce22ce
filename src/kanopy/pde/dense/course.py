"""The course of a dense network's solve: which stage follows which."""

import math

import numpy as np

from kanopy.interrupts import deferred_interrupts
from kanopy.network import movable_layers
from kanopy.pde.collocation.clock import Clock, OutOfTimeError
from kanopy.pde.collocation.outcome import Outcome, Settings
from kanopy.pde.dense.stages import Solver, grids_of, weight_count
from kanopy.pde.dense.trial import Trial

_MAX_WEIGHTS = 3500  # a step's time grows as their cube
_MAX_POINTS = 30_000
_CHEAP_WEIGHTS = 1500  # below which growing gains more than waiting for a slow stage
_PATIENCE = 6  # stages without a better residual; half as many once nothing can grow
_BRISK, _PATIENT = 3.3, 1.2  # what five steps must divide the loss by, for a stage to go on
_REFINEMENT = 0.4
_ROUGH = 1e-2  # a residual above this says that something is unresolved, not that nodes are lacking
_compiled: set[object] = set()


def check_size(trial: Trial, settings: Settings) -> None:
    layers, grid = movable_layers(trial.model).values(), max(settings.grids or [0])
    weights = weight_count(trial.model) + sum(
        layer.edge_count * max(grid - own, 0) for layer, own in zip(layers, grids_of(trial.model), strict=True)
    )
    if not 0 < weights + len(trial.problem.constants) <= 2 * _MAX_WEIGHTS:
        raise ValueError(f"a solve takes 1 to {2 * _MAX_WEIGHTS} trainable weights, but the model would have {weights}")
    if (settings.points or 0) * len(trial.problem.equations) > _MAX_POINTS:
        raise ValueError(f"points times equations may be {_MAX_POINTS} at most")


def compile_kernels(trial: Trial) -> None:
    """By one small step, for the first of each kind of network and problem."""
    kind = repr(trial.model), trial.problem.order(), trial.model.input_shift.device
    if kind not in _compiled:
        Solver(trial.copy(), Settings(math.inf, points=64), Clock(math.inf), True, None).stage(1, most_steps=1)
        _compiled.add(kind)


def solve_by_network(
    trial: Trial, settings: Settings, clock: Clock, is_own: bool, reference: Outcome | None
) -> Outcome:
    """A model of the user's own is never widened."""
    solver, status = Solver(trial, settings, clock, is_own, reference), "stalled"
    try:
        solver.move_knots()
        _converge(solver)
    except OutOfTimeError:
        status = "out of time"
    except KeyboardInterrupt:
        status = "interrupted"
    with deferred_interrupts():
        solver.judge_latest()
        outcome = solver.outcome(status)
    if reference and reference.status == "ill-posed":
        outcome.status, outcome.notes = reference.status, reference.notes
    return outcome


def _converge(solver: Solver) -> None:
    lowest, failures, has_grown, before_refining = math.inf, 0, True, math.inf
    while failures < (_PATIENCE if has_grown else _PATIENCE // 2):
        is_cheap = weight_count(solver.trial.model) < _CHEAP_WEIGHTS and not solver.settings.grids
        stage = solver.stage(_BRISK if is_cheap and has_grown else _PATIENT)
        if stage.error_estimate <= solver.settings.tolerance:
            return
        # With one variable, a thin layer shows no gain at all until the grid is fine enough.
        is_hopeful = stage.residual < 0.9 * lowest or (solver.is_ordinary and is_cheap and has_grown)
        failures, lowest = 0 if is_hopeful else failures + 1, np.fmin(lowest, stage.residual)
        if before_refining / 2 < stage.residual < _ROUGH and _widen(solver):
            has_grown, before_refining = True, math.inf
        else:
            has_grown, before_refining = _refine(solver), stage.residual


def _widen(solver: Solver) -> bool:
    """Few smooth nodes cannot make every function, however fine their grids."""
    model = solver.trial.model
    if solver.is_own or solver.settings.grids or weight_count(model) > 0.75 * _MAX_WEIGHTS:
        return False
    solver.widen(model.widths[1] // 3)
    return True


def _refine(solver: Solver) -> bool:
    grid, grids = solver.grid, solver.settings.grids
    if grids:
        solver.grid = next((size for size in grids if size > grid), grid)
    elif layers := movable_layers(solver.trial.model):
        room = (_MAX_WEIGHTS - weight_count(solver.trial.model)) // sum(layer.edge_count for layer in layers.values())
        solver.grid += max(0, min(max(2, round(_REFINEMENT * grid)), room))
    solver.move_knots(adapts=solver.grid > grid)
    return solver.grid > grid
