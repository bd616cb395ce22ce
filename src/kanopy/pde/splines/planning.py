"""What an attempt will cost, and the finest next one that is worth its cost."""

import math
from typing import NamedTuple

import numpy as np

from kanopy.pde.splines.algebra.banded import FLOPS
from kanopy.pde.splines.algebra.system import Task, axes_by_speed, periodic_axes
from kanopy.pde.splines.attempt import Attempt
from kanopy.pde.splines.first_mesh import first_mesh
from kanopy.pde.splines.space.features import Feature
from kanopy.pde.splines.space.indicators import total_error, with_pollution
from kanopy.pde.splines.space.mesh import Axis, Mesh
from kanopy.pde.splines.space.network import MAX_KNOTS
from kanopy.pde.splines.space.quadrature import usual_points
from kanopy.pde.splines.space.refinement import enriched, refined

MAX_BYTES = 2.5e9
OUT_OF_TIME = "out of time"
_FIRST_GOAL = 1e-4
_MARGIN = 0.3  # of the tolerance, that the next attempt aims at
_GROWTH, _QUICK = 6, 0.2  # the next attempt may take that many times as long as the last, or that many seconds
_UNRESOLVED = 0.3  # an error past which the estimate tells nothing


class Plan(NamedTuple):
    mesh: Mesh
    goal: float  # its expected error
    step_error: float = _FIRST_GOAL / 10  # of a slab, along time
    slabs: float = 1

    @property
    def accuracy(self) -> float:
        """Of its nonlinear solves."""
        return 0.02 * self.goal / math.sqrt(self.slabs)


class Cost(NamedTuple):
    seconds: float  # on a usual machine, for one linear solve in each slab
    bytes: float


class Planner:
    def __init__(self, task: Task, features: list[Feature], modes: int) -> None:
        self._task, self._features, grids = task, features, task.settings.grids
        if grids:
            self.first, largest = self.on_grid(grids[0]), self.on_grid(grids[-1])
        else:
            slabs = 1 if task.marching_axis is None else 10
            self.first = largest = Plan(first_mesh(task, features, None, modes), _FIRST_GOAL, slabs=slabs)
        needed, cause = self.cost(largest).bytes, "grids asks for" if grids else "its corners and narrow terms need"
        if needed > MAX_BYTES * (2 if grids else 1) or max(map(len, largest.mesh.knots)) > MAX_KNOTS + 14:
            cells = " x ".join(str(len(axis.widths)) for axis in largest.mesh.axes)
            raise ValueError(
                f"the problem is too large for memory: {cause} {cells} cells, which take {needed / 1e9:.3g} GB"
            )

    def on_grid(self, cells: int) -> Plan:
        goal = min(_FIRST_GOAL, max(self._task.settings.tolerance, 1e-13))
        return Plan(first_mesh(self._task, self._features, cells), goal)

    def cost(self, plan: Plan) -> Cost:
        """Of the reference, which is the larger part."""
        problem, time = self._task.problem, self._task.marching_axis
        mesh = enriched(plan.mesh, but=time)
        mesh = mesh if time is None else mesh.with_axis(time, Axis.even(0, 1, 1))
        materials = min(mesh.shape[0], 1.5)  # most B-splines lie in only one
        size, slowest = mesh.size / mesh.shape[0] * materials * len(problem.outputs), axes_by_speed(problem, mesh)[0]
        band = min(size / mesh.shape[1 + slowest] * (mesh.degree + 1) * (1 + (slowest in periodic_axes(problem))), size)
        rows = usual_points(mesh) * (1 + bool(self._task.curves)) * len(problem.equations)
        width = (mesh.degree + 1) ** len(mesh.axes) * len(problem.outputs)
        seconds = (size * band**2 + rows * width * (width + 400)) / FLOPS + 2e-3
        factors = 1 if time is None else 1.6  # a march keeps the solution's too
        return Cost(seconds * plan.slabs, 8 * (factors * size * band + rows * (width + 40)))

    def following(self, plan: Plan, last: Attempt, took: float, has_failed: bool) -> Plan | str:
        """The plan that should meet the tolerance, or the finest that its cost allows, or else what forbids any."""
        task, now = self._task, self.cost(plan._replace(slabs=last.slabs)).seconds
        affordable, usual = 0.75 * task.clock.left * now / took, max(_GROWTH * now, _QUICK)
        allowed = affordable if affordable < 2.5 * usual else usual  # a last attempt takes what time there is
        error = min(last.error, _UNRESOLVED) if last.end is None else _UNRESOLVED
        wanted = np.clip(_MARGIN * max(task.settings.tolerance, 1e-15) / error, 1e-8 if error < 1e-2 else 1e-4, 0.3)
        for reduction in np.geomspace(wanted, 0.4, math.ceil(2 * math.log(0.4 / wanted)) + 1).tolist():
            finer = self._reduced(plan, last, reduction, has_failed)._replace(goal=error * reduction)
            obstacle, seconds = self._obstacle(finer, last), self.cost(finer).seconds
            if not obstacle and seconds <= allowed:
                return finer
        # The last attempt's time may have gone into a slow start, so even an unlikely one is worth a try.
        return obstacle or (finer if seconds < 3 * affordable else OUT_OF_TIME)

    def _obstacle(self, plan: Plan, last: Attempt) -> str:
        points, time = self._task.settings.points, self._task.marching_axis
        knots = [len(each) for each in plan.mesh.knots]
        if time is not None:
            knots[time] = round(len(last.spline.mesh.knots[time]) * plan.slabs / last.slabs)
        if points and usual_points(plan.mesh) > points * 2 ** len(plan.mesh.axes):
            return f"A finer mesh would need more than {points} points."
        if max(knots) > 0.9 * MAX_KNOTS:
            return f"A finer mesh would take the model past its limit of {MAX_KNOTS} knots for a variable."
        if self.cost(plan).bytes > MAX_BYTES:
            return f"A finer mesh is too large for memory: it would take more than {MAX_BYTES / 1e9:g} GB."
        return ""

    def _reduced(self, plan: Plan, last: Attempt, reduction: float, has_failed: bool) -> Plan:
        """With local errors that much smaller. After a failure they may mislead, so every cell shrinks."""
        mesh, errors = plan.mesh, last.local_errors
        if last.losses and len(mesh.axes) > 1:
            # One unknown may never converge, as a pressure beside a sliding lid. Each mode must.
            actual = np.median(last.distances) if last.eigenvalues is None else last.distances.max()
            errors = with_pollution(mesh, errors, last.losses, float(actual))
        local = total_error([mesh.axes[number] for number in errors], list(errors.values()))
        goal = max(local, last.step_error, 1e-30) * reduction
        if errors:
            mesh, goal = refined(mesh, errors, goal, 0.7 if has_failed else 1.3, self._features)
        if self._task.marching_axis is None:
            return plan._replace(mesh=mesh)
        step_error = max(min(goal, plan.step_error / 2), 1e-15)
        more = ((last.step_error or plan.step_error) / step_error) ** (1 / mesh.degree)
        return Plan(mesh, plan.goal, step_error, last.slabs * max(more, 1))
