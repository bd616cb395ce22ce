"""`solve` and `eigensolve`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from kanopy.checks import non_negative, one_of, whole_number
from kanopy.interrupts import deferred_interrupts
from kanopy.network import KAN, checked_grids, checked_model
from kanopy.pde.collocation.clock import Clock
from kanopy.pde.collocation.outcome import Outcome, Settings
from kanopy.pde.dense import course as dense
from kanopy.pde.dense.networks import checked_copy, starting_trial
from kanopy.pde.dense.trial import Network
from kanopy.pde.modes import Modes
from kanopy.pde.solution import Solution
from kanopy.pde.splines import solver as splines
from kanopy.pde.splines.space.network import is_sum_of_products
from kanopy.pde.splines.space.spline import MAX_VARIABLES
from kanopy.pde.statement.problem import Problem
from kanopy.pde.verdict import solution_of
from kanopy.training import status_bar

_MAX_MODES = 100
_REFERENCE_SECONDS = 5


@torch.no_grad()
def solve(
    problem: Problem,
    model: KAN | None = None,
    *,
    tolerance: float | None = None,
    time_limit: float = 300,
    grids: Sequence[int] | None = None,
    points: int | None = None,
    sampling: str | None = None,
    progress: bool | None = None,
    device: Any = None,
    seed: int = 0,
) -> Solution:
    """A KAN that solves the problem to the tolerance, or as nearly as it can. Ctrl-C gives the best so far.

    With up to three variables it is a sum of products of splines. With more, or with a `model`, it is a dense network.

    Args:
        model: a start of your own, which may have named or frozen edges. It is copied. An earlier solution's sum of
            products is the first guess for a new one.
        tolerance: on the estimated relative L2 error. By default 1e-7; 1e-9 with one variable, and 1e-5 with data.
        time_limit: in seconds.
        grids: numbers of intervals to take in rising order. By default the knots go where the error is.
        points: how many collocation points inside the domain. By default some for each weight.
        sampling: "random" points, or an even "mesh". By default Gauss points, and random ones for a dense network.
        device: the model's; by default that of `model`, or the CPU. Only a dense network is solved for on a GPU.
        progress: whether to draw a bar on standard error; by default, if that is a terminal.

    >>> solution = solve(Problem({"t": (0, 1)}, "u' = u", {"t = 0": "u = 1"}))
    >>> solution.status, solution.predict([1.0]).round(7).item()
    ('converged', 2.7182818)
    """
    settings = _settings("solve", problem, tolerance, grids, points, sampling, seed)
    if problem.eigenvalue is not None:
        raise ValueError(f"the problem has the eigenvalue {problem.eigenvalue}, so it is for eigensolve")
    time_limit, is_small = non_negative("time_limit", time_limit), len(problem.variables) <= MAX_VARIABLES
    if is_small:
        splines.compile_kernels()
    with status_bar(progress) as show:
        clock = Clock(_for_solving(time_limit), show)
        if is_small and (model is None or is_sum_of_products(checked_model(model))):
            guess = None if model is None else Network(checked_copy(problem, model))
            device = model.input_shift.device if model and device is None else device
            outcome = splines.solve_by_splines(problem, settings, clock, guess)
        else:
            trial = starting_trial(problem, model, np.random.default_rng(settings.seed), device)
            dense.check_size(trial, settings)
            with clock.paused():
                dense.compile_kernels(trial)
            reference = _reference(problem, settings, clock) if is_small else None
            outcome = dense.solve_by_network(trial, settings, clock, model is not None, reference)
    return _solutions([outcome], settings, clock, device)[0]


@torch.no_grad()
def eigensolve(
    problem: Problem,
    count: int = 4,
    *,
    tolerance: float | None = None,
    time_limit: float = 300,
    grids: Sequence[int] | None = None,
    progress: bool | None = None,
    device: Any = None,
) -> Modes:
    """The lowest eigenvalues of a linear problem of up to three variables, with their modes.

    If the spectrum has no lower end, as with "u'' = E*u", they come from its upper one. The arguments are `solve`'s.

    >>> modes = eigensolve(Problem({"x": (0, "pi")}, "-u'' = E*u", {"boundary": "u = 0"}, eigenvalue="E"), count=3)
    >>> modes.eigenvalues.round(7).tolist()
    [1.0, 4.0, 9.0]
    """
    settings = _settings("eigensolve", problem, tolerance, grids, None, None, 0)
    count, time_limit = whole_number("count", count, 1, _MAX_MODES), non_negative("time_limit", time_limit)
    if problem.eigenvalue is None:
        raise ValueError("the problem has no eigenvalue; name it, as in Problem(..., eigenvalue='E')")
    if len(problem.variables) > MAX_VARIABLES:
        raise ValueError(f"eigensolve takes up to {MAX_VARIABLES} variables, but got {len(problem.variables)}")
    splines.compile_kernels()
    with status_bar(progress) as show:
        clock = Clock(_for_solving(time_limit), show)
        outcomes = splines.solve_for_modes(problem, count, settings, clock)
    return Modes(_solutions(outcomes, settings, clock, device))


def _settings(caller: str, problem: Any, tolerance: Any, grids: Any, points: Any, sampling: Any, seed: Any) -> Settings:
    if not isinstance(problem, Problem):
        raise TypeError(f"{caller} takes a kanopy.pde.Problem, but got a {type(problem).__name__}")
    usual = 1e-5 if problem.data else 1e-9 if len(problem.variables) == 1 else 1e-7
    return Settings(
        usual if tolerance is None else non_negative("tolerance", tolerance),
        None if grids is None else sorted(checked_grids(grids)),
        None if points is None else whole_number("points", points, 8),
        None if sampling is None else one_of("sampling", sampling, ("random", "mesh")),
        whole_number("seed", seed, 0),
    )


def _for_solving(time_limit: float) -> float:
    """The rest is for building the model."""
    return time_limit - min(0.04 * time_limit, 3)


def _reference(problem: Problem, settings: Settings, clock: Clock) -> Outcome | None:
    """The splines' solution, against which a dense network's error is measured."""
    with suppress(ValueError):  # it is too large for them, or only the user's model can start it
        own = Clock(min(clock.left / 4, _REFERENCE_SECONDS))
        outcome = splines.solve_by_splines(problem, Settings(max(settings.tolerance / 30, 1e-11)), own)
        clock.limit = 0 if outcome.status == "interrupted" else clock.limit
        return outcome
    return None


def _solutions(outcomes: list[Outcome], settings: Settings, clock: Clock, device: Any) -> list[Solution]:
    with deferred_interrupts() as signals:
        solutions = [solution_of(outcome, settings, device) for outcome in outcomes]
    return [
        replace(each, seconds=clock.seconds, status="interrupted" if signals else each.status) for each in solutions
    ]
