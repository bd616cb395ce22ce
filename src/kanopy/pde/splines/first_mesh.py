"""The mesh that a solve starts from: its degree, its anchors, and cells that resolve the problem's features."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kanopy.pde.collocation.residuals import Block
from kanopy.pde.geometry.sampling import survey
from kanopy.pde.geometry.surfaces import Plane, distinct
from kanopy.pde.splines.algebra.system import Task
from kanopy.pde.splines.space.features import Feature
from kanopy.pde.splines.space.mesh import JUMP, Axis, Materials, Mesh
from kanopy.pde.splines.space.refinement import graded
from kanopy.pde.statement.conditions import Constraint, switching_surfaces

_MAX_CURVED_INTERFACES = 30
_FEW_CORNERS, _CORNER_WIDTH = 5, 2e-3  # anchors along a variable that are graded from the start; of its range


def _degree(task: Task) -> int:
    """The highest pays on smooth solutions. With cut cells or many unknowns it gains less, and its assembly is dear."""
    problem, points = task.problem, task.settings.points
    is_large = len(problem.variables) > 1 and len(problem.outputs) > 2
    is_large |= len(problem.variables) == 3 and problem.eigenvalue is not None
    degree = (
        4
        if len(problem.variables) == 3 and problem.domain.shapes
        else 5
        if is_large or problem.domain.has_slanted_corners
        else 7
    )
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
    materials, sides = Materials(tuple(region.level for region in regions if region.level)), set[int]()
    for region in regions:
        block = Block(Constraint("", [region], []), points := survey(domain, region), np.ones(len(points.places)))
        sides |= {bits for side in block.sides(domain) for bits in materials.bits(side.nearby).tolist()}
    return materials._replace(sides=tuple(sorted(sides)) or (0,))


def first_mesh(task: Task, features: list[Feature], cells: int | None = None, modes: int = 1) -> Mesh:
    """With that many even `cells` along each variable, but for its anchors, or else a few that resolve the features."""
    problem, anchors = task.problem, list(_anchors(task, features))
    continuity, planes = dict(reversed(anchors)), distinct([plane for plane, _ in anchors], problem.domain.box)
    mesh = Mesh((), _degree(task), _materials(task))
    few = _FEW_CORNERS * (1 + 2 * problem.domain.has_slanted_corners)
    for number, length in enumerate(problem.domain.box.lengths):
        own = {plane.value: continuity[plane] for plane in planes if isinstance(plane, Plane) and plane.axis == number}
        axis = Axis(np.array(sorted(own)), own)
        width = length / (cells or max(_first_cells(task), math.ceil(2 * modes ** (1 / len(problem.variables))) - 1))
        narrow = [feature for feature in features if feature.axis == number and not cells]
        if len(problem.domain.space) == len(problem.variables) == 2 and len(own) <= few and not cells:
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
