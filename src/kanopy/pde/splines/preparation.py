"""From a problem to a task: the constraints that make its solution unique, its curves and its narrow features."""

from dataclasses import replace

from kanopy.arrays import Array
from kanopy.pde.collocation.clock import Clock
from kanopy.pde.collocation.outcome import Settings
from kanopy.pde.geometry.domain import Region
from kanopy.pde.geometry.sampling import has_points, survey
from kanopy.pde.geometry.surfaces import Plane
from kanopy.pde.language.expressions import symbol
from kanopy.pde.splines.algebra.system import Task
from kanopy.pde.splines.space.features import Feature, find_features
from kanopy.pde.statement.conditions import Constraint, value_of
from kanopy.pde.statement.doubts import floating_outputs, missing_conditions
from kanopy.pde.statement.problem import Problem

_GRIDS_FOR_DATA = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32


def pinned(problem: Problem, output: int, place: Array, axes: list[int], value: float = 0) -> Constraint:
    """A condition that gives an output this value at one place."""
    region = Region(tuple(Plane(axis, float(place[axis])) for axis in axes))
    return Constraint("a point", [region], [value_of(problem.outputs[output], problem.vocabulary, value)])


def make_task(problem: Problem, settings: Settings, clock: Clock) -> Task:
    domain, constraints = problem.domain, problem.constraints()
    for output in floating_outputs(problem):
        places = survey(domain, Region()).places
        middle = places[(((places - places.mean(0)) / domain.box.lengths) ** 2).sum(1).argmin()]
        constraints.append(pinned(problem, output, middle, domain.space or [0]))
    edges = [region for region in domain.boundary() if region.level and has_points(domain, region)]
    curves = [*edges, *(region for interface in problem.interfaces for region in interface.regions if region.level)]
    is_whole = settings.grids or settings.points
    fixed = {axis for condition in problem.conditions for region in condition.regions for axis, _ in region.fixed}
    is_open = len(domain.low) > 1 and (bool(missing_conditions(problem)) or domain.time not in {None, *fixed})
    if is_open and problem.data and not settings.grids:  # a fine mesh would follow the noise wherever it is free to
        settings = replace(settings, grids=_GRIDS_FOR_DATA[: -3 if len(domain.low) == 3 else None])
    return Task(problem, settings, clock, constraints, curves, None if is_whole else problem.marching_axis(), is_open)


def features_of(task: Task) -> list[Feature]:
    names = task.problem.variables
    written = dict.fromkeys(
        equation.expression.subs({symbol(names[axis]): value for axis, value in region.fixed})
        for constraint in task.problem.constraints()
        for region in constraint.regions
        for equation in constraint.equations
        if equation.expression is not None and not constraint.is_interface
    )
    levels = (region.level.expression for region in task.curves if region.level)
    return find_features(written, levels, task.problem.domain)
