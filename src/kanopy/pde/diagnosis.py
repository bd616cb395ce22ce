"""What can be told about a problem before it is solved."""

import numpy as np

from kanopy.pde.collocation import Collocation
from kanopy.pde.conditions import highest_order
from kanopy.pde.domain import Region
from kanopy.pde.least_squares import residuals
from kanopy.pde.problem import Problem
from kanopy.pde.residuals import Evaluation, Trial


def check_finite_start(trial: Trial) -> None:
    for block in Collocation(trial, np.random.default_rng(0)).fresh(512):
        for number, row in np.argwhere(~np.isfinite(residuals(trial, block)))[:1]:
            values, equation = Evaluation(trial, block.rows([row])).values, block.constraint.equations[number]
            place = ", ".join(
                f"{name} = {values[name][0]:.4g}" for name in dict.fromkeys(trial.problem.variables + equation.names)
            )
            raise ValueError(
                f"{equation.text!r} is not finite at the start, where {place}; "
                "if the unknown's value is the cause, pass a model to start from"
            )


def must_march(trial: Trial) -> bool:
    """Whether it is a nonlinear ODE with initial values. Over a long span, least squares would take a wrong branch."""
    problem, start = trial.problem, Region(((0, trial.problem.domain.low[0]),))
    if len(problem.variables) > 1 or problem.data is not None or problem.constants:
        return False
    if any(each.regions != [start] or each.period is not None for each in problem.conditions):
        return False
    values = Evaluation(trial, Collocation(trial, np.random.default_rng(0)).fresh(64)[0]).values
    moved = {name: each if name in problem.variables else 1.7 * each + 0.3 for name, each in values.items()}
    slopes = (np.array([*equation.slopes(each).values()]) for equation in problem.equations for each in (values, moved))
    return not all(np.allclose(*pair, 1e-10, 0) for pair in zip(slopes, slopes, strict=True))


def doubts(problem: Problem) -> list[str]:
    """Signs that many functions solve the problem, of which the solution is then just one."""
    if problem.data is not None:
        return []
    notes, domain = [], problem.domain
    terms = {
        term
        for each in problem.constraints()
        if each.period is None
        for equation in each.equations
        for term in equation.terms.values()
    }
    for number, name in enumerate(problem.unknowns):
        if (number, ()) not in terms:
            notes.append(
                f"Only derivatives of {name} are given, so its level is arbitrary. A condition at one point fixes it."
            )
    covered = {region for each in problem.conditions for region in each.regions}
    covered |= {
        Region(((each.period, float(domain.high[each.period])),))
        for each in problem.conditions
        if each.period is not None
    }
    for region in (each for each in domain.boundary() if each not in covered and len(problem.variables) > 1):
        across = [region.fixed[0][0]] if region.fixed else domain.space
        if any(
            highest_order(problem.equations, unknown, each) > 1
            for unknown in range(len(problem.unknowns))
            for each in across
        ):
            place = f"{problem.variables[across[0]]} = {region.fixed[0][1]:g}" if region.fixed else "the edge of where"
            notes.append(f"There is no condition at {place}, so this may be one solution of many.")
    return notes
