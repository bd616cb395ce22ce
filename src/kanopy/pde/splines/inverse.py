"""Constants from data, or from spare conditions.

The data are rows of the least-squares system. While they weigh as much as the equations, the spline follows them
whatever the constants, which leads those in from afar. As their weight falls, it obeys the equations again.
"""

import math
from collections.abc import Sequence

import numpy as np

from kanopy.pde.collocation.residuals import Candidate, Field, measured_blocks
from kanopy.pde.collocation.uncertainty import Uncertainty, uncertainty
from kanopy.pde.splines.algebra.newton import Fit, gauss_newton, moments, weigh
from kanopy.pde.splines.algebra.projection import fit_constants, leverage, resolution, sensitivities
from kanopy.pde.splines.algebra.system import System, Task
from kanopy.pde.splines.attempt import Attempt, attempt_of, compare, summarise, warm_or_cold
from kanopy.pde.splines.space.mesh import Mesh
from kanopy.pde.splines.space.refinement import enriched
from kanopy.pde.splines.start import Start

_WEIGHTS = 1.0, 0.2, 0.03  # of the data, in the first attempt's search
_ROUGH = 1e-3  # the accuracy of the search
_DECADES, _SWEEPS, _SEARCHES = 18, 3, 2
_GOOD_FIT, _WELL_FIXED = 0.05, 0.3  # the misfit over the data's spread; a standard error over its constant


class Inverse:
    def __init__(self, task: Task, start: Start) -> None:
        self._task, self._start, self._data = task, start, measured_blocks(task.problem)
        self._weight, self._searches = _WEIGHTS[-1], 0

    def attempt(self, mesh: Mesh, goal: float, accuracy: float, previous: Attempt | None) -> Attempt:
        system, floors = System(self._task, mesh, self._data), self._start.floors
        if previous and (previous.error < 0.05 or self._searches == _SEARCHES):
            if previous.error < 0.05 and not self._task.is_open:  # the data's pull on the spline is its square
                self._weight *= math.sqrt(np.clip(goal / previous.error, 1e-3, 1))
            system.constants, system.data_weight = previous.constants, self._weight
            fit = warm_or_cold(system, self._start, previous.reference, accuracy)
        else:
            fit, self._searches = self._search(system), self._searches + 1
            system.data_weight = self._weight = self._last_weight(fit)
            fit = self._weighed(system, fit.spline) or fit
        fit = self._polish(system, fit, accuracy)
        solved, constants, known = summarise(system, fit), system.constants, self._uncertainty(system, fit)
        del system, fit
        richer = System(self._task, enriched(mesh, solved.local_errors), self._data, is_reference=True)
        richer.constants, richer.data_weight = constants, self._weight / 2
        compared = compare(
            richer, solved, floors, accuracy, refit=lambda system, fit: self._polish(system, fit, accuracy)
        )
        attempt = attempt_of(self._start, solved, compared)
        attempt.constants, attempt.uncertainty = constants, known
        return attempt

    def _last_weight(self, fit: Fit) -> float:
        """Light enough that no measurement bends the spline, even if the data hardly vary. Open sides need more."""
        if self._task.is_open or not self._data:
            return _WEIGHTS[-1]
        deviations, spreads = moments(fit.evaluations[0])[1], []
        for block in self._data:
            (term,) = block.constraint.equations[0].terms.values()
            spreads.append(float(np.min(block.sizes) / max(np.min(block.sizes), deviations[term.output])))
        return _WEIGHTS[-1] / 3 * min(spreads)

    def _polish(self, system: System, fit: Fit, accuracy: float) -> Fit:
        """On the data alone, if there are any: the equations' own residual would bias the constants."""
        return fit_constants(system, fit, system.is_data() if self._data else slice(None), accuracy)

    def _search(self, system: System) -> Fit:
        """From the user's guesses, and if that ends poorly, from the best of their multiples by powers of ten."""
        first = warm_or_cold(system, self._start, self._start.guess, _ROUGH)
        if not self._data:
            return first
        for weights in _WEIGHTS[-1:], _WEIGHTS:  # a good guess needs no spline that follows the noise
            system.constants = self._task.problem.constants
            if self._is_good(system, fit := self._descend(system, first, weights)):
                return fit
        found = system.constants
        system.constants, system.data_weight = self._task.problem.constants, _WEIGHTS[0]
        other = self._descend(system, self._scan(system, first), _WEIGHTS)
        if other.loss < 0.9 * fit.loss:
            return other
        system.constants = found
        return self._weighed(system, fit.spline) or other

    def _weighed(self, system: System, start: Field, most_steps: int = 10) -> Fit | None:
        """With weights for the present constants."""
        evaluations = system.evaluate(start)
        with np.errstate(all="ignore"):
            scales = weigh(system, evaluations, self._start.floors)[0]
            if not np.isfinite(system.residuals(evaluations)).all():
                return None
        return gauss_newton(system, start, evaluations, scales, _ROUGH, most_steps=most_steps)

    def _is_good(self, system: System, fit: Fit) -> bool:
        """Whether it explains the data, with constants that each matter to them."""
        if not np.linalg.norm(fit.residuals) < _GOOD_FIT * system.data_weight or fit.remainder == math.inf:
            return False
        errors, values = self._uncertainty(system, fit).standard_errors, system.constants
        is_tied = sum(error == math.inf for error in errors.values()) > 1
        return is_tied or all(errors[name] < _WELL_FIXED * abs(value) for name, value in values.items())

    def _descend(self, system: System, fit: Fit, weights: Sequence[float]) -> Fit:
        for weight in weights:
            system.data_weight = weight
            for _ in range(5):  # the weights follow the constants, and a step may change those by powers of ten
                before = np.array([*system.constants.values()])
                fit = fit_constants(system, self._weighed(system, fit.spline) or fit, slice(None), _ROUGH)
                if np.allclose([*system.constants.values()], before, 0.3, 0):
                    break
        return self._weighed(system, fit.spline) or fit

    def _scan(self, system: System, fit: Fit) -> Fit:
        """Each constant in turn, and then all of them together."""
        names = list(system.constants)
        best = {name: value or 1.0 for name, value in system.constants.items()}
        for _ in range(_SWEEPS):
            before = best
            for moved in [[name] for name in names] + [names] * (len(names) > 1):
                centre, start = best, fit.spline
                for power in (each for each in range(-_DECADES, _DECADES + 1) if each):
                    system.constants = centre | {name: centre[name] * 10.0**power for name in moved}
                    if (other := self._weighed(system, start, 2)) and other.loss < 0.98 * fit.loss:
                        best, fit = dict(system.constants), other
            if best == before:
                break
        system.constants = best
        return fit

    def _uncertainty(self, system: System, fit: Fit) -> Uncertainty:
        if not (self._data and system.constants):
            return Uncertainty()
        blocks, is_data = [each.block for each in system.blocks], system.is_data()
        return uncertainty(
            Candidate(system.problem, fit.spline, system.constants),
            [block for block in blocks if block.is_data],
            sensitivities(system, fit)[1][:, is_data].T / system.data_weight,
            leverage(fit, is_data),
            [block for block in blocks if not block.is_data],
            resolution(system, fit),
        )
