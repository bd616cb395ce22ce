"""What a solve starts from: its constraints, its first mesh, and a first guess with the outputs' sizes."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.clock import Clock
from kanopy.pde.collocation.outcome import Settings
from kanopy.pde.collocation.residuals import Block
from kanopy.pde.geometry.domain import Region
from kanopy.pde.geometry.sampling import has_points, survey
from kanopy.pde.geometry.surfaces import Level, Plane, distinct
from kanopy.pde.language.expressions import symbol
from kanopy.pde.splines.algebra.system import Task
from kanopy.pde.splines.space.features import Feature, find_features
from kanopy.pde.splines.space.mesh import JUMP, Axis, Materials, Mesh
from kanopy.pde.splines.space.refinement import graded
from kanopy.pde.statement.conditions import Constraint, switching_surfaces, value_of
from kanopy.pde.statement.doubts import floating_outputs, missing_conditions
from kanopy.pde.statement.problem import Problem

_MAX_CURVED_INTERFACES = 30
_GRIDS_FOR_DATA = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32
_FEW_CORNERS, _CORNER_WIDTH = 5, 2e-3  # along a variable, with its ends; of its range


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


def _degree(task: Task) -> int:
    """The highest pays on smooth solutions. With holes or many unknowns it gains less, and its assembly is dear."""
    problem, points = task.problem, task.settings.points
    is_large = len(problem.variables) > 1 and len(problem.outputs) > 2
    is_large |= len(problem.variables) == 3 and problem.eigenvalue is not None
    degree = 4 if len(problem.variables) == 3 and problem.domain.shapes else 5 if is_large else 7
    if points:
        degree = min(degree, int(points ** (1 / len(problem.variables))) - 1)
    return min(max(degree, problem.order() + 2), 7)


def _anchors(task: Task, features: list[Feature]) -> Iterator[tuple[Plane, int]]:
    """With their continuity. Of any that coincide, the first counts."""
    problem, domain = task.problem, task.problem.domain
    yield from (
        (Plane(axis, float(ends[axis])), JUMP) for ends in (domain.low, domain.high) for axis in range(len(ends))
    )
    for interface in problem.interfaces:
        yield from ((plane, JUMP) for region in interface.regions for plane in region.fixed)
    # The solution may be singular where the boundary turns or its condition changes, so B-splines there stay short.
    regions = [region for condition in problem.conditions for region in condition.regions]
    limits = [
        each for region in regions if region.within for each in region.within.surfaces if each not in region.fixed
    ]
    switches = switching_surfaces([each for condition in problem.conditions for each in condition.equations], domain)
    planes = [each for each in (*domain.planes, *limits, *switches) if isinstance(each, Plane)]
    for axis, place, _ in (feature for feature in features if not feature.width):
        known = [domain.low[axis], domain.high[axis], *(plane.value for plane in planes if plane.axis == axis)]
        if np.abs(np.subtract(known, place)).min() > 1e-6 * domain.box.lengths[axis]:  # it is found only that nearly
            planes.append(Plane(axis, place))
    for plane in planes:
        yield plane, max(problem.order(plane.axis) - 1, 0)


def _materials(task: Task) -> Materials:
    domain, regions = task.problem.domain, [region for region in task.curves if region.is_interface]
    if len(regions) > _MAX_CURVED_INTERFACES:
        raise ValueError(f"a problem may have {_MAX_CURVED_INTERFACES} curved interfaces, but has {len(regions)}")
    materials, sides = (
        Materials(tuple(region.level for region in regions if isinstance(region.level, Level))),
        {0} if not regions else set(),
    )
    for region in regions:
        block = Block(Constraint("", [region], []), points := survey(domain, region), np.ones(len(points.places)))
        sides |= {bits for side in block.sides(domain) for bits in materials.bits(side.nearby).tolist()}
    return materials._replace(sides=tuple(sorted(sides)))


def first_mesh(task: Task, features: list[Feature], cells: int | None = None, modes: int = 1) -> Mesh:
    """With that many even `cells` along each variable, but for its anchors, or else a few that resolve the features."""
    problem, anchors = task.problem, list(_anchors(task, features))
    continuity, planes = dict(reversed(anchors)), distinct([plane for plane, _ in anchors], problem.domain.box)
    mesh = Mesh((), _degree(task), _materials(task))
    for number, length in enumerate(problem.domain.box.lengths):
        own = {plane.value: continuity[plane] for plane in planes if isinstance(plane, Plane) and plane.axis == number}
        axis = Axis(np.array(sorted(own)), own)
        width = length / (cells or max(_first_cells(task), math.ceil(2 * modes ** (1 / len(problem.variables))) - 1))
        narrow = [feature for feature in features if feature.axis == number and not cells]
        if len(problem.domain.space) == len(problem.variables) == 2 and len(own) <= _FEW_CORNERS and not cells:
            narrow += [Feature(number, at, _CORNER_WIDTH * length) for at, kept in own.items() if kept != JUMP]
        mesh = replace(mesh, axes=(*mesh.axes, graded(axis, axis.breaks, np.full(len(own), width), narrow)))
    return mesh


def _first_cells(task: Task) -> int:
    problem, variables = task.problem, len(task.problem.variables)
    if task.settings.points:
        return 1
    if problem.data and variables == 1:  # enough to follow the data
        return int(np.clip(math.ceil(len(problem.data.places) / 3), 8, 200))
    if variables == 1 and problem.order() > 2:  # rounding grows as the cells to the power of the order
        return 3
    across = variables - (task.marching_axis is not None)
    return {0: 1, 1: 16, 2: 6 if variables == 2 else 4, 3: 2}[across]
