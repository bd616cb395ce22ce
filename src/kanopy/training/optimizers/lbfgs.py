"""L-BFGS on all rows at once. Unlike torch's, it backs away from steps where the loss is not finite."""

import math
from collections import deque
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from kanopy.training.objective.task import (
    FullBatchOptimizer,
    Score,
    State,
    Step,
    Steps,
    Task,
    assign_weights,
    flat_weights,
    gradient_of,
)

_ITERATIONS_A_STEP = 10
_MEMORY = 30
_TRIALS = 25


class _Point(NamedTuple):
    weights: Tensor
    objective: float
    gradient: Tensor
    score: Score


@dataclass(frozen=True)
class LBFGS(FullBatchOptimizer):
    """Quasi-Newton training of any module, on any loss. The model stays in evaluation mode.

    Args:
        steps: the most steps on the last grid; earlier grids get a quarter. A step is ten iterations.
        tolerance: stop when a step lowers the loss by less than this share of it.
    """

    name: ClassVar[str] = "lbfgs"
    tolerance: float = 1e-6

    def run(self, task: Task, is_last: bool, state: State | None = None) -> Steps:
        pairs: deque[tuple[Tensor, Tensor]] = deque(maxlen=_MEMORY)  # changes in the weights and in the gradient
        steps, tolerance = self.limits(is_last)
        weights = flat_weights(task.parameters())
        state = state or {"step": 0, "pairs": []}
        pairs.extend((move.to(weights), change.to(weights)) for move, change in state["pairs"])
        for step in range(state["step"] + 1, steps + 1):
            task.follow_nodes()
            start = point = _evaluate(task, weights)
            for _ in range(_ITERATIONS_A_STEP):
                found = _line_search(task, point, _direction(point.gradient, pairs))
                if found is None:
                    if not pairs:
                        break
                    pairs.clear()
                    continue
                move, change = found.weights - point.weights, found.gradient - point.gradient
                if move @ change > 0:
                    pairs.append((move, change))
                point = found
            weights = point.weights
            assign_weights(task.parameters(), weights)
            is_settled = task.tune_smoothing(point.score) < 0.1
            if is_settled and start.objective - point.objective <= tolerance * abs(start.objective):
                yield Step(point.score, step / steps)
                return "converged"
            yield Step(point.score, step / steps, {"step": step, "pairs": list(pairs)})
        return "out of steps"


def _evaluate(task: Task, weights: Tensor) -> _Point:
    parameters = task.parameters()
    assign_weights(parameters, weights)
    task.model.zero_grad()
    score = task.score(backward=True)
    task.add_penalty_gradient()
    gradient = torch.cat([gradient_of(parameter).flatten() for parameter in parameters])
    return _Point(weights, score.normalised + task.penalty() / len(task.data), gradient, score)


def _direction(gradient: Tensor, pairs: deque[tuple[Tensor, Tensor]]) -> Tensor:
    """The two-loop recursion, with each loop written as one triangular solve."""
    if not pairs:
        return -gradient / gradient.norm().clamp(min=1)
    moves, changes = (torch.stack(vectors) for vectors in zip(*pairs, strict=True))
    products = moves @ changes.T
    first = torch.linalg.solve_triangular(products, (moves @ gradient).unsqueeze(1), upper=True).squeeze(1)
    scaled = (gradient - first @ changes) * (products[-1, -1] / changes[-1].square().sum())
    right = products.diagonal() * first - changes @ scaled
    return -(scaled + torch.linalg.solve_triangular(products.T, right.unsqueeze(1), upper=False).squeeze(1) @ moves)


def _line_search(task: Task, start: _Point, direction: Tensor) -> _Point | None:
    """Bisect to the weak Wolfe conditions, which can be met at a kink too, such as that of the absolute error."""
    slope = (start.gradient @ direction).item()
    low, length, high, best = 0.0, 1.0, math.inf, None
    for _ in range(_TRIALS if slope < 0 else 0):
        point = _evaluate(task, start.weights + length * direction)
        new_slope = (point.gradient @ direction).item()
        is_lower = point.objective < start.objective + 1e-4 * length * slope
        if not (is_lower and math.isfinite(point.objective + new_slope)):
            high = length
        elif new_slope < 0.9 * slope:
            low, best = length, point
        else:
            return point
        length = 2 * low if high == math.inf else (low + high) / 2
    return best
