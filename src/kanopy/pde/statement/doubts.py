"""Signs, before a solve, that many functions solve a problem."""

from collections.abc import Iterator

from kanopy.pde.geometry.domain import Region
from kanopy.pde.geometry.shapes import Shape
from kanopy.pde.geometry.surfaces import Plane, Surface
from kanopy.pde.language.equations import highest_order
from kanopy.pde.statement.conditions import BOUNDARY, boundary_without
from kanopy.pde.statement.problem import Problem


def floating_outputs(problem: Problem) -> list[int]:
    """Those of which only derivatives are given, so that any constant may be added."""
    single = (each for each in problem.constraints() if each.period is None and not each.is_interface)
    terms = {term for constraint in single for equation in constraint.equations for term in equation.terms.values()}
    return [
        output
        for output in range(len(problem.outputs))
        if (output, ()) not in terms and not (problem.data and (problem.data.values[:, output] ** 2 >= 0).any())
    ]


def level_notes(problem: Problem) -> list[str]:
    return [
        f"Only derivatives of {problem.outputs[output]} are given, so its level is arbitrary. "
        "A condition at one point fixes it."
        for output in floating_outputs(problem)
    ]


def missing_conditions(problem: Problem) -> list[str]:
    loose = (name for output, name in enumerate(problem.outputs) if not _is_tied(problem, output))
    return [
        *(f"No condition bears on {name}, so this is one solution of many." for name in loose),
        *(f"There is no condition at {side}, so this may be one solution of many." for side in _open_sides(problem)),
    ]


def _is_tied(problem: Problem, output: int) -> bool:
    """Whether it has a condition, shares an equation with another output, or needs neither for want of derivatives."""
    if not any(highest_order(problem.equations, output, axis) for axis in range(len(problem.variables))):
        return True
    inside = ({term.output for term in equation.terms.values()} for equation in problem.equations)
    terms = (term for each in problem.conditions for equation in each.equations for term in equation.terms.values())
    return any(output in held and len(held) > 1 for held in inside) or any(term.output == output for term in terms)


def open_regions(problem: Problem) -> list[Region]:
    """The parts of a PDE's boundary that have no condition."""
    if len(problem.variables) == 1 or any(condition.label == BOUNDARY for condition in problem.conditions):
        return []
    domain, covered = problem.domain, list[Shape | Surface]()
    for condition in problem.conditions:
        covered += [region.within or region.surfaces[0] for region in condition.regions]
        covered += [] if condition.period is None else [Plane(condition.period, float(domain.high[condition.period]))]
    return boundary_without(covered, domain)


def name_of(region: Region, problem: Problem) -> str:
    return (
        "a curved or slanted edge"
        if region.level
        else f"{problem.variables[region.fixed[0].axis]} = {region.fixed[0].value:g}"
    )


def _open_sides(problem: Problem) -> Iterator[str]:
    """A variable of second order needs a condition on both sides, and one of first order on either."""
    space, regions = problem.domain.space, (region for condition in problem.conditions for region in condition.regions)
    touched = {axis for region in regions for axis in (space if region.level else dict(region.fixed))}
    for region in open_regions(problem):
        across = space if region.level else [region.fixed[0].axis]
        order = max(map(problem.order, across))
        if order > 1 or (order and touched.isdisjoint(across)):
            yield name_of(region, problem)
