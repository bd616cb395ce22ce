"""A solve by tensor-product splines, from its problem to its outcome."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from kanopy.pde.collocation.clock import Clock
from kanopy.pde.collocation.outcome import Outcome, Settings
from kanopy.pde.collocation.residuals import Candidate, Field, measured_blocks
from kanopy.pde.collocation.sizes import Constant
from kanopy.pde.splines.adaptivity import Course, Method
from kanopy.pde.splines.algebra.banded import Factor
from kanopy.pde.splines.algebra.system import System, Task
from kanopy.pde.splines.algebra.threads import one_blas_thread
from kanopy.pde.splines.algebra.weights import row_weights
from kanopy.pde.splines.attempt import ILL_CONDITIONED, NOT_UNIQUE, UNMET, Attempt, solve_whole
from kanopy.pde.splines.eigen import NOT_REAL, Eigenproblem
from kanopy.pde.splines.first_mesh import first_mesh
from kanopy.pde.splines.inverse import Inverse
from kanopy.pde.splines.marching import March
from kanopy.pde.splines.pencil import Pencil
from kanopy.pde.splines.preparation import features_of, make_task, pinned
from kanopy.pde.splines.space.features import Feature
from kanopy.pde.splines.space.mesh import Mesh
from kanopy.pde.splines.space.spline import TensorSpline
from kanopy.pde.splines.start import Start
from kanopy.pde.statement.problem import Problem

_CAUSES = {
    NOT_UNIQUE: "Many functions meet the equations and conditions to rounding: there are too few conditions, or the "
    "problem is too ill-conditioned for float64.",
    ILL_CONDITIONED: "The problem is too ill-conditioned to get closer: very different functions nearly solve it, as "
    "they do if there are too few conditions.",
    NOT_REAL: "Some of the eigenvalues are not real, and only real ones can be found.",
}


@cache
def compile_kernels() -> None:
    """So that no time limit counts it."""
    solve_by_splines(Problem({"x": (0, 1)}, "u_xx = 1", {"boundary": "u = 0"}), Settings(1), Clock(math.inf))


@one_blas_thread()
def solve_by_splines(problem: Problem, settings: Settings, clock: Clock, guess: Field | None = None) -> Outcome:
    task = make_task(problem, settings, clock)
    course = Course(task, features := features_of(task))
    mesh = course.first_mesh
    blocks = [each.block for each in System(task, mesh, measured_blocks(problem)).blocks]
    start = Start(task, blocks, guess)
    status = course.run(_method(task, start, mesh, features))
    return _outcome(task, course, status, course.best or _nothing(task, TensorSpline.constant(mesh, start.levels)))


def _method(task: Task, start: Start, mesh: Mesh, features: list[Feature]) -> Method:
    if task.marching_axis is not None:
        return March(task, start, features).attempts
    if task.problem.constants or task.problem.data:
        inverse = Inverse(_normalised(task, mesh), start)
        return lambda plan, last: [inverse.attempt(plan.mesh, plan.goal, plan.accuracy, last)]
    return lambda plan, last: [solve_whole(task, start, plan.mesh, plan.accuracy, last)]


def _normalised(task: Task, mesh: Mesh) -> Task:
    """If zero solves the problem whatever its constants, ask for a one at the peak of the mode nearest to the guess."""
    if task.problem.data or not task.is_linear:
        return task
    system, scales = System(replace(task, clock=Clock(math.inf)), mesh), np.ones(len(task.problem.outputs))
    evaluations = system.evaluate(Constant(0 * scales))
    if any(each.residuals.any() for each in evaluations):
        return task
    system.weights = row_weights(system, evaluations, scales)
    factor = Factor(system.jacobian([each.slopes for each in evaluations]), system.layout(scales), system.task.clock)
    inside = system.evaluate(system.spline(factor.mode))[0]
    row, output = divmod(int(np.abs(inside.derivatives[0][()]).argmax()), len(scales))
    peak = pinned(task.problem, output, inside.block.points.places[row], list(range(len(mesh.axes))), 1)
    return replace(task, constraints=[*task.constraints, peak])


def _nothing(task: Task, spline: TensorSpline) -> Attempt:
    end = None if task.marching_axis is None else float(task.problem.domain.low[task.marching_axis])
    return Attempt(spline, None, np.full(len(task.problem.unknowns), np.inf), end=end, constants=task.problem.constants)


def _outcome(task: Task, course: Course, status: str, best: Attempt) -> Outcome:
    notes, (error, cause) = [*best.uncertainty.notes], best.doubt
    is_cause = error > task.settings.tolerance and error >= 0.3 * best.distances.max()
    cause = cause if is_cause and (status == "stalled" or cause == NOT_UNIQUE) else ""
    if cause and status == "stalled" and error > 1e-4:
        status = "ill-posed"
    else:
        notes += course.notes
    notes += [_CAUSES[cause]] if cause in _CAUSES else []
    if status == "stalled" and error > 0.1 and not task.is_linear:
        notes.append(
            "Newton's method found no solution, even by continuation. There may be none, or none near the start."
        )
    if status == "stalled" and task.is_open and task.problem.data:
        notes.append("Where conditions are missing, only the data hold the solution, so their noise limits it.")
    return Outcome(
        Candidate(task.problem, best.spline, best.constants),
        best.errors,
        "ill-posed" if best.uncertainty.is_ambiguous and status in ("converged", "stalled") else status,
        best.reference,
        best.end,
        best.uncertainty.standard_errors,
        course.stages,
        notes,
        cause == UNMET,
    )


@one_blas_thread()
def solve_for_modes(problem: Problem, count: int, settings: Settings, clock: Clock) -> list[Outcome]:
    """Those that the time does not suffice for are zero, with NaN for their eigenvalues."""
    task = make_task(problem, settings, clock)
    features = features_of(task)
    course = Course(task, [*features, *Pencil(System(task, first_mesh(task, features, 2))).boundary_layers()], count)
    eigenproblem = Eigenproblem(task, course.first_mesh, count)
    status = course.run(lambda plan, _: [eigenproblem.attempt(plan.mesh, plan.accuracy)])
    best, outcomes, outputs = course.best, [], len(problem.outputs)
    if best is None or best.eigenvalues is None or len(best.eigenvalues) < count:
        nothing = _nothing(task, TensorSpline.constant(course.first_mesh, np.zeros(outputs)))
        return [_outcome(task, course, status, replace(nothing, constants={str(problem.eigenvalue): math.nan}))] * count
    for number, value in enumerate(best.eigenvalues):
        own = slice(number * outputs, (number + 1) * outputs)
        spline, reference = best.spline.of_outputs(own), best.reference and best.reference.of_outputs(own)
        if eigenproblem.power == 2 and value < -1e-6 * np.abs(best.eigenvalues).max():
            raise ValueError(f"the square of the eigenvalue {problem.eigenvalue} is negative: {value:.6g}")
        constants = {str(problem.eigenvalue): float(value if eigenproblem.power == 1 else abs(value) ** 0.5)}
        distances = best.distances[[number] * len(problem.unknowns)]
        mode = replace(best, spline=spline, reference=reference, distances=distances, constants=constants)
        outcomes.append(_outcome(task, course, status, mode))
    return outcomes
