"""What can be told about a problem before it is solved."""

from collections.abc import Iterator

import numpy as np

from kanopy.pde.collocation import Collocation
from kanopy.pde.conditions import highest_order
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


def doubts(problem: Problem) -> list[str]:
    """Signs that many functions solve the problem, of which the solution is then just one."""
    if problem.data is not None:
        return []
    notes = []
    terms = {
        term
        for constraint in problem.constraints()
        if constraint.period is None
        for equation in constraint.equations
        for term in equation.terms.values()
    }
    for number, name in enumerate(problem.unknowns):
        if (number, ()) not in terms:
            notes.append(
                f"Only derivatives of {name} are given, so its level is arbitrary. A condition at one point fixes it."
            )
        if not _is_tied(problem, number):
            notes.append(f"No condition bears on {name}, so this is one solution of many.")
    return notes + [
        f"There is no condition at {side}, so this may be one solution of many." for side in _open_sides(problem)
    ]


def _is_tied(problem: Problem, unknown: int) -> bool:
    """Whether it has a condition, shares an equation with another unknown, or needs neither for want of derivatives."""
    if not any(highest_order(problem.equations, unknown, variable) for variable in range(len(problem.variables))):
        return True
    equations = (
        (constraint.label, {term.unknown for term in eq.terms.values()})
        for constraint in problem.constraints()
        for eq in constraint.equations
    )
    return any(unknown in held and (len(held) > 1 or label != "inside") for label, held in equations)


def _open_sides(problem: Problem) -> Iterator[str]:
    """A variable of second order needs a condition on both sides, and one of first order on either."""
    domain, periodic = problem.domain, {condition.period for condition in problem.conditions}
    covered = {region for condition in problem.conditions for region in condition.regions}
    touched = {place for region in covered for place, _ in region.fixed}
    touched |= set(domain.space if any(face.cut is not None for face in covered) else ())
    for region in (face for face in domain.boundary() if face not in covered and len(problem.variables) > 1):
        across = [region.fixed[0][0]] if region.fixed else domain.space
        order = max(
            highest_order(problem.equations, unknown, variable)
            for unknown in range(len(problem.unknowns))
            for variable in across
        )
        if not periodic.issuperset(across) and (order > 1 or (order and touched.isdisjoint(across))):
            yield f"{problem.variables[across[0]]} = {region.fixed[0][1]:g}" if region.fixed else "the edge of where"
