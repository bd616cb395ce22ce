"""From a solver's outcome to a `Solution`: its model, its residuals on fresh points, and what may be claimed of it."""

import math
from typing import Any

import numpy as np

from kanopy.devices import float64_device
from kanopy.network import KAN
from kanopy.pde.collocation.fresh import mean_squares, random_blocks, sized
from kanopy.pde.collocation.inflow import missing_inflows
from kanopy.pde.collocation.outcome import Outcome, Settings
from kanopy.pde.collocation.residuals import loss, measured_blocks, residuals
from kanopy.pde.dense.trial import Network
from kanopy.pde.solution import Solution
from kanopy.pde.splines.space.network import as_network
from kanopy.pde.splines.space.spline import TensorSpline
from kanopy.pde.statement.doubts import level_notes, missing_conditions
from kanopy.training import find_device

_POOR_FIT = 0.5  # of the data's variance left unexplained
_FRESH_POINTS = 2048
_UNMET = 1e-3  # a relative residual and error, at which a stalled solve is said to miss a constraint


def solution_of(outcome: Outcome, settings: Settings, device: Any) -> Solution:
    candidate, problem, model = outcome.candidate, outcome.candidate.problem, _model(outcome, device)
    ends = list(np.stack([problem.domain.low, problem.domain.high], 1))
    if outcome.end is not None and outcome.end > ends[time := problem.marching_axis() or 0][0]:
        ends[time][1] = outcome.end
    blocks = random_blocks(problem, _FRESH_POINTS, np.random.default_rng(1), ends)
    squares = mean_squares(candidate, sized(candidate, blocks, model.output_scale.abs().numpy(force=True)))
    misfits = [residuals(candidate, block)[0] * block.sizes / block.scales for block in measured_blocks(problem)]
    inflows = list(missing_inflows(candidate)) if outcome.error < 0.1 and outcome.end is None else []
    status = "ill-posed" if inflows else _status(outcome, settings)
    errors = np.maximum(outcome.errors, 1) if inflows else outcome.errors
    return Solution(
        problem,
        model,
        dict(candidate.constants),
        math.sqrt(sum(squares.values())),
        {name: math.sqrt(square) for name, square in squares.items()},
        float(np.mean(np.concatenate(misfits) ** 2) ** 0.5) if misfits else None,
        status,
        0.0,
        outcome.stages,
        [*inflows, *_notes(outcome, settings, status, squares)],
        dict(zip(problem.unknowns, errors.tolist(), strict=True)),
        outcome.standard_errors,
        outcome.end,
        outcome,
    )


def _model(outcome: Outcome, device: Any) -> KAN:
    problem, field, _ = outcome.candidate
    if isinstance(field, Network):
        return field.model
    assert isinstance(field, TensorSpline)
    accuracy = float(np.clip(0.02 * outcome.errors.min(), 1e-15, 1e-10))
    model = as_network(field, accuracy, problem.variables, problem.outputs)
    return model.to(float64_device(find_device(device))) if device else model


def _status(outcome: Outcome, settings: Settings) -> str:
    is_met = outcome.error <= settings.tolerance and outcome.end is None and outcome.status != "ill-posed"
    has_ended = is_met or outcome.status in ("converged", "stalled", "ill-posed")
    if (
        has_ended
        and outcome.error < math.inf
        and loss(outcome.candidate, measured_blocks(outcome.candidate.problem)) > _POOR_FIT
    ):
        return "poor fit"
    return "converged" if is_met else outcome.status.replace("converged", "stalled")


def _notes(outcome: Outcome, settings: Settings, status: str, squares: dict[str, float]) -> list[str]:
    problem, worst = outcome.candidate.problem, max(squares, key=squares.__getitem__)
    notes = [*level_notes(problem), *([] if problem.data else missing_conditions(problem)), *outcome.notes]
    is_unexplained = status == "stalled" and not (outcome.notes or settings.grids) and outcome.end is None
    if outcome.is_unmet or (is_unexplained and min(outcome.error, squares[worst] ** 0.5) > _UNMET):
        notes.append(
            f'A finer mesh does not help to meet "{worst}". The conditions may contradict each other or the equations, '
            "or the solution may have a shock."
        )
    if outcome.end is not None:
        name = problem.variables[problem.marching_axis() or 0]
        cause = " The solution may blow up there, be chaotic, or stick at a switch." * (status == "stalled")
        notes.append(f"It got only as far as {name} = {outcome.end:.6g}, and gives NaN from there on.{cause}")
    return notes
