"""Levenberg-Marquardt: Gauss-Newton steps, damped until they lower the loss."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from kanopy.training.objective.abilities import GivesJacobian
from kanopy.training.objective.evidence import weigh_evidence
from kanopy.training.objective.linearisation import NormalEquations, Solver
from kanopy.training.objective.task import (
    FullBatchOptimizer,
    Objective,
    Score,
    State,
    Step,
    Steps,
    assign_weights,
    flat_weights,
)
from kanopy.training.optimizers.damping import damped_step, has_converged

_STEPS_PER_EVIDENCE = 4  # weighing it costs about as much as a step
_CORRECTIONS, _GOOD_SHARE = 3, 0.9  # of one step, until it gains this much of what it promised
_NARROW, _USUAL_WIDTH = 0.5, 4.0  # of a hidden node's knots
_ROUNDING = 1e-29  # a normalised loss that float64 cannot improve on


@dataclass(frozen=True)
class LevenbergMarquardt(FullBatchOptimizer):
    """Second-order training of a `KAN` on squared error or cross-entropy, in float64 whatever the model's dtype.

    Args:
        steps: the most steps on the last grid. Earlier grids get a quarter.
        tolerance: stop when five steps together lower the loss by less than this share of it.
    """

    name: ClassVar[str] = "lm"
    needs_jacobian: ClassVar[bool] = True
    tolerance: float = 2e-3

    def run(self, task: Objective, is_last: bool, state: State | None = None) -> Steps:
        assert isinstance(task, GivesJacobian)
        steps, tolerance = self.limits(is_last)
        equations, smoothing = task.normal_equations(), task.smoothing
        search = _DampedSearch(task, equations)
        gains: list[float] = []
        evidence_gain = math.inf if smoothing.is_automatic else 0.0
        if state:
            gains, evidence_gain, search.damping = state["gains"], state["evidence"], state["damping"]
        for step in range(len(gains) + 1, steps + 1):
            task.follow_nodes()
            gram, gradient = equations()
            if smoothing.is_automatic and step % _STEPS_PER_EVIDENCE == 0:
                hessian, _ = task.penalised(gram, gradient, equations.columns)
                evidence_gain = weigh_evidence(task, search.score, hessian, equations.columns)
            gains.append(search.step(*task.penalised(gram, gradient, equations.columns)))
            # A share g of the loss is worth g * rows / 2 in log evidence.
            is_settled = evidence_gain < max(0.5, tolerance * task.rows / 2)
            if search.score.normalised < _ROUNDING or (is_settled and has_converged(gains, tolerance)):
                yield Step(search.score, step / steps)
                return "converged"
            state = {"gains": gains, "evidence": evidence_gain, "damping": search.damping}
            yield Step(search.score, step / steps, state)
        return "out of steps"


class _DampedSearch:
    """Damping is nearly a multiple of the identity."""

    def __init__(self, task: GivesJacobian, equations: NormalEquations) -> None:
        self._task, self._equations, self._parameters = task, equations, equations.parameters
        self.score = task.score()
        self.damping = 0.01 * task.rows * min(self.score.normalised, 1)

    def step(self, hessian: Tensor, gradient: Tensor) -> float:
        """Move the model to better weights, if there are any nearby, and return the share of the loss gained."""
        task, weights, diagonal = self._task, flat_weights(self._parameters), hessian.diagonal().clone()
        before = self.score.normalised * task.rows + task.penalty()
        damping = max(self.damping, 1e-15 * diagonal.max().item(), 1e-300)
        # A weight that the data hardly touch is hardly damped, so the penalty can smooth it at once.
        shape = diagonal / (diagonal + 1e-3 * diagonal.median() + 1e-300) + 1e-6
        self._damp_narrow_nodes(shape)
        extra_damping = self._extra_damping(diagonal)
        scores = []

        def attempt(damping: float) -> tuple[float, float]:
            added = torch.add(extra_damping, shape, alpha=damping)
            if (solve := self._equations.solver(hessian, diagonal + added)) is None:
                return math.nan, math.nan
            move = solve(-gradient)
            promised = (move @ (added * move - gradient)).item()
            score, after = self._accelerated(weights, move, solve, before - _GOOD_SHARE * promised)
            scores.append(score)
            return before - after, promised

        gain, self.damping = damped_step(attempt, damping, before)
        if gain:
            self.score = scores[-1]
        else:
            assign_weights(self._parameters, weights)
        return gain

    def _damp_narrow_nodes(self, shape: Tensor) -> None:
        """Sparsity leaves nodes whose knots span next to nothing. A step that suits the others would throw such a node
        far past them, so that every step had to be tiny."""
        for layer, widths in self._task.sum_widths():
            if widths.min() < _NARROW:
                factors = (_USUAL_WIDTH / widths).square().where(widths < _NARROW, 0).to(shape)
                for parameter in layer.coefficients, layer.base_weight, layer.bias:
                    if parameter is not None and parameter.requires_grad:
                        shape[self._equations.columns[parameter]] += factors.expand(parameter.shape).flatten()

    def _extra_damping(self, diagonal: Tensor) -> Tensor:
        """More damping, on the weights that would change a local layer's curves away from the rows."""
        extra_damping, layer, columns = torch.zeros_like(diagonal), self._task.local_layer(), self._equations.columns
        if layer is not None:
            # These act everywhere, and the splines can stand in for them.
            for parameter in layer.bias, layer.base_weight:
                if parameter is not None and parameter.requires_grad:
                    extra_damping[columns[parameter]] = 1e3 * diagonal[columns[parameter]]
            # A spline whose tail just reaches the rows would grow huge to fit their noise.
            touched = diagonal[columns[layer.coefficients]]
            usual = touched.square().sum() / (touched.sum() + 1e-300)
            least = usual * min(0.05, 100 * self.score.normalised)
            extra_damping[columns[layer.coefficients]] = (least - touched).clamp(min=0)
        return extra_damping

    def _try(self, weights: Tensor) -> tuple[Score, float]:
        assign_weights(self._parameters, weights)
        score = self._task.score()
        return score, score.normalised * self._task.rows + self._task.penalty()

    def _accelerated(self, weights: Tensor, straight: Tensor, solve: Solver, goal: float) -> tuple[Score, float]:
        """A long step leaves a curved valley. The same matrix leads back into it, as in geodesic acceleration."""
        move, (score, value) = straight, self._try(weights + straight)
        for _ in range(_CORRECTIONS):
            if not value > goal or (second_order := self._equations.second_order(move)) is None:
                break
            corrected = straight - solve(second_order)
            new_score, new_value = self._try(weights + corrected)
            if not new_value < value:
                assign_weights(self._parameters, weights + move)
                break
            move, score, value = corrected, new_score, new_value
        return score, value
