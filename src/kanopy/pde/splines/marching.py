"""An initial-value problem, in slabs of time that each start from the end of the last.

The reference marches beside the solution, from its own past, so their distance holds all that has built up.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.clock import OutOfTimeError
from kanopy.pde.collocation.residuals import Candidate, Evaluation, Field
from kanopy.pde.geometry.domain import Region
from kanopy.pde.geometry.surfaces import Plane
from kanopy.pde.language.continuity import continuous_quantities
from kanopy.pde.splines.algebra.banded import Factor
from kanopy.pde.splines.algebra.newton import moments, solve_system
from kanopy.pde.splines.algebra.system import System, Task
from kanopy.pde.splines.attempt import NOT_UNIQUE, Attempt, Doubt, Summary, compare, summarise
from kanopy.pde.splines.hazards import Switches, growth_rate
from kanopy.pde.splines.planning import Plan
from kanopy.pde.splines.space.features import Feature
from kanopy.pde.splines.space.indicators import total_error
from kanopy.pde.splines.space.mesh import Axis, Mesh
from kanopy.pde.splines.space.network import MAX_KNOTS, building_seconds
from kanopy.pde.splines.space.refinement import enriched
from kanopy.pde.splines.space.spline import TensorSpline
from kanopy.pde.splines.start import Start
from kanopy.pde.splines.steps import Steps
from kanopy.pde.statement.conditions import Constraint

_LOST, _VALID = 0.2, 0.03  # relative errors in a slab: the march has lost its way; a last slab is worth keeping
# Once a mode has been seen to grow while an output is in a deep trough, outputs are measured against their own sizes.
_TROUGH, _FORGETFUL = 1e-4, 1e-40
_GOOD_GUESS = 1e-2  # the error of an earlier attempt from which Newton's method starts


class _Slab(NamedTuple):
    time: Axis
    solved: Summary
    reference: TensorSpline
    differences: Array  # (outputs,): mean squares, as are the norms
    norms: Array
    doubt: Doubt
    step_error: float
    distance: float  # from the reference, over the largest size so far


class March:
    def __init__(self, task: Task, start: Start, features: Sequence[Feature]) -> None:
        assert task.marching_axis is not None
        self._start, self._axis, problem = start, task.marching_axis, task.problem
        self._across = [number for number in range(len(problem.variables)) if number != self._axis]
        self._features = [each for each in features if each.axis == self._axis and each.width]
        self._joined = continuous_quantities(problem.equations, self._axis, problem.vocabulary)
        in_time = [each for each in task.constraints if each.is_interface and self._axis in dict(each.regions[0].fixed)]
        self._task = replace(task, constraints=[each for each in task.constraints if each not in in_time])
        self._has_regrown = False
        self._switches, self._memory = (
            Switches(problem),
            1.0,
        )  # the share of an output's peak that it is measured against
        self._task = replace(self._task, has_switches=bool(self._switches))
        self._first = float(problem.domain.box.lengths[self._axis]) / 8

    def attempts(self, plan: Plan, previous: Attempt | None) -> Iterator[Attempt]:
        """The one attempt, which is as far as it came if it is stopped."""
        steps, slabs = Steps(plan.mesh, self._axis, self._features, self._first, self._task.is_linear), list[_Slab]()
        is_guess = previous and previous.end is None and previous.error < _GOOD_GUESS and not self._task.is_linear
        if self._has_regrown and previous and previous.error > 100 * previous.step_error:
            self._memory = _FORGETFUL
        room = MAX_KNOTS // (steps.cells + plan.mesh.degree) - 1  # in the model
        try:
            for slab in islice(self._slabs(plan, steps, previous.reference if previous and is_guess else None), room):
                slabs.append(slab)
                self._task.clock.keep_back(building_seconds(slab.solved.spline, self._axis, len(slabs)))
                self._task.clock.detail(f", at {self._task.problem.variables[self._axis]} = {steps.now:.3g}")
        except (OutOfTimeError, KeyboardInterrupt):
            if slabs:
                yield self._attempt(plan, slabs)
            raise
        self._first = slabs[0].time.length if slabs else self._first
        yield self._attempt(plan, slabs)

    def _system(self, mesh: Mesh, before: TensorSpline | None, is_reference: bool) -> System:
        system = System(self._task, mesh, is_reference=is_reference)
        if before:
            now = Plane(self._axis, float(mesh.axes[self._axis].breaks[0]))
            block = system.block(Constraint("between slabs", [Region.on(now)], self._joined))
            system.add(replace(block, targets=Evaluation.of(Candidate(system.problem, before, {}), block).residuals))
        return system

    def _guess(self, mesh: Mesh, last: _Slab | None) -> Field:
        if last:
            return last.solved.spline.held(mesh, self._axis)
        return self._start.guess or TensorSpline.constant(mesh, self._start.levels)

    def _slabs(self, plan: Plan, steps: Steps, guess: Field | None) -> Iterator[_Slab]:
        mesh, richer = plan.mesh, enriched(plan.mesh, but=self._axis)
        last, peaks, built_up = None, self._start.scales, 0.0
        factors: dict[str, Factor] = {}  # of the last slab
        while steps.are_left:
            time = steps.next()
            if not (self._task.is_linear and last and math.isclose(time.length, last.time.length)):
                factors.clear()
            system = self._system(mesh.with_axis(self._axis, time), last and last.solved.spline, False)
            start = guess or self._guess(system.mesh, last)
            floors = np.maximum(self._memory * peaks, 0.01 * np.sqrt(last.norms)) if last else peaks
            fit = solve_system(system, start, floors, plan.accuracy, factors.pop("own", None))
            solved = summarise(system, fit, np.maximum(floors, moments(fit.evaluations[0])[0]))
            is_solved, factors["own"] = fit.remainder < max(100 * plan.accuracy, 1e-6), fit.factor
            growth = growth_rate(system.problem, fit.evaluations[0], self._axis, time.length, solved.scales)
            del fit, system  # and their matrices
            if is_solved and steps.redoes(time, growth, self._switches.first(solved.spline, time), plan.accuracy / 10):
                continue
            error = total_error([time], [solved.local_errors[self._axis]]) if is_solved else math.inf
            spatial = total_error([mesh.axes[n] for n in self._across], [solved.local_errors[n] for n in self._across])
            allowed = 1 if solved.doubt.cause == NOT_UNIQUE else plan.step_error  # no shorter slab would help
            if not steps.accepts(time, error, allowed, spatial):
                continue
            peaks = np.maximum(peaks, solved.scales)
            system = self._system(richer.with_axis(self._axis, time), last and last.reference, True)
            fit, differences, norms, doubt = compare(system, solved, floors, plan.accuracy, factors.pop("richer", None))
            self._has_regrown |= growth > 0 and bool((np.sqrt(norms) < _TROUGH * peaks).any())
            distance, factors["richer"] = float(np.sqrt(differences / peaks**2).max()), fit.factor
            yield (last := _Slab(time, solved, fit.spline, differences, norms, doubt, error, distance))
            del fit, system
            built_up += distance**2 * time.length / mesh.axes[self._axis].length
            if not (distance < _LOST or built_up < _VALID**2):
                return

    def _attempt(self, plan: Plan, marched: list[_Slab]) -> Attempt:
        start, end = plan.mesh.axes[self._axis].breaks[[0, -1]].tolist()
        if not marched:
            nothing = np.full(len(self._task.problem.unknowns), np.inf)
            return Attempt(TensorSpline.constant(plan.mesh, self._start.levels), None, nothing, end=start)
        slabs, reached = list(marched), marched[-1].time.breaks[-1]
        if reached < end or not marched[-1].distance < _LOST:
            while len(slabs) > 1 and not slabs[-1].distance < _VALID:
                slabs.pop()
        doubts, valid_end = [min(slab.doubt.error, 1) ** 2 for slab in slabs], float(slabs[-1].time.breaks[-1])
        differences, norms = (
            _mean(slabs, [slab.differences for slab in slabs]),
            _mean(slabs, [slab.norms for slab in slabs]),
        )
        return Attempt(
            TensorSpline.joined([slab.solved.spline for slab in slabs], self._axis),
            TensorSpline.joined([slab.reference for slab in slabs], self._axis),
            self._start.relative_errors(differences, norms),
            Doubt(math.sqrt(_mean(slabs, doubts)), max(slabs, key=lambda slab: slab.doubt.error).doubt.cause),
            {n: _mean(marched, [slab.solved.local_errors[n] for slab in marched]) for n in self._across},
            residual=math.sqrt(_mean(slabs, [slab.solved.residual**2 for slab in slabs])),
            steps=sum(slab.solved.steps for slab in marched),
            slabs=round(len(marched) * ((end - start) / (reached - start) if self._across else 1)),
            step_error=min(plan.step_error, max(slab.step_error for slab in marched)),
            end=valid_end if valid_end < end else None,
        )


def _mean(slabs: list[_Slab], values: Sequence[Array | float]) -> Array:
    """Over time."""
    return np.average(np.array(values), 0, [slab.time.length for slab in slabs])
