"""Sets the strengths of the roughness penalty to those under which the data are most likely.

This is MacKay's update, in Fellner and Schall's form for terms that overlap: each term should cost one unit of noise
for every direction in which the data have overruled it. Counting those directions needs the loss's curvature, which
Levenberg-Marquardt has, and which the other optimisers estimate edge by edge.
"""

import math

import torch
from torch import Tensor

from kanopy.training.objective.smoothing import Columns, LayerPenalty
from kanopy.training.objective.task import Objective, Score

# Hidden nodes can bend to noise in more ways than the curvature at one point shows. Counting each direction 1.4 times,
# as is usual in generalised cross-validation, cuts the excess error of a [10,8,1] on 300 noisy rows from 33% to 12%.
_INFLATION = 1.4


@torch.no_grad()
def begin_stage(task: Objective, score: Score) -> None:
    """Fit the penalty to the present knots. No term may start out costing more than the evidence could ever ask."""
    task.smoothing.follow_knots(task.rows)
    if not task.smoothing.is_automatic:
        return
    noise = max(abs(score.normalised), 1e-40) if task.degrees_of_freedom else 1.0
    for penalty in task.smoothing.layers:
        most = noise * penalty.layer.coefficients.numel()
        pairs = zip(penalty.strengths, penalty.terms(), strict=True)
        penalty.set_strengths([strength * most / max(term, most) for strength, term in pairs])


@torch.no_grad()
def weigh_evidence(task: Objective, score: Score, hessian: Tensor, columns: Columns) -> float:
    """Update the strengths from half the penalised Hessian, and return the gain in log evidence that this promises."""
    floor = 1e-13 * hessian.diagonal().max()
    factor, failed = torch.linalg.cholesky_ex(hessian + floor * torch.eye(len(hessian)).to(hessian), upper=True)
    if failed:
        return 0.0
    covariance = torch.cholesky_inverse(factor, upper=True)
    fitted = len(hessian) - (floor * covariance.trace()).item()
    effective = []
    for penalty in task.smoothing.layers:
        base = 0.0 if penalty.base_weight is None else covariance.diagonal()[columns[penalty.base_weight]].sum().item()
        after = penalty.expected_terms(penalty.edge_blocks(covariance, columns).sum(0), base)
        effective.append(effective_parameters(penalty, after))
        fitted -= sum(after)
    inflation = _INFLATION if len(task.smoothing.layers) > 1 else 1
    return update_strengths(task, score, effective, fitted, inflation, most_change=30)


def inverse(matrices: Tensor) -> Tensor:
    return torch.linalg.inv(matrices + 1e-14 * matrices.diagonal(0, 1, 2).diag_embed())


def effective_parameters(penalty: LayerPenalty, after: list[float]) -> list[float]:
    """For each term, the directions that it governed before the data were seen, less those that it governs after."""
    edges, prior = penalty.layer.edge_count, inverse(penalty.exact_matrix)
    before = penalty.expected_terms(prior * (edges / len(prior)), edges / penalty.strengths[0])
    return [max(first - second, 1e-9) for first, second in zip(before, after, strict=True)]


def update_strengths(
    task: Objective, score: Score, effective: list[list[float]], fitted: float, factor: float, most_change: float
) -> float:
    """Each direction, in `effective` and in `fitted`, counts `factor` times."""
    effective, fitted = [[factor * count for count in layer] for layer in effective], factor * fitted
    noise, gain = 1.0, 0.0
    if residuals := task.degrees_of_freedom:
        noise = max(abs(score.normalised) * task.rows / max(residuals - fitted, 0.05 * residuals), 1e-40)
    # Edges that sparsity holds at zero look like proof that curves are small. Believing it would shrink the live ones
    # without end, while the next layer made up for it, until their nodes were lost in rounding.
    most_rise = 1 if task.sparsity else most_change
    for penalty, counts in zip(task.smoothing.layers, effective, strict=True):
        strengths = []
        for strength, ceiling, count, term in zip(
            penalty.strengths, penalty.ceilings, counts, penalty.terms(), strict=True
        ):
            ratio = min(max(count / max(term / noise, 1e-9), 1 / most_change), most_rise, ceiling / strength)
            strengths.append(max(strength * ratio, 1e-60))
            gain += max((count - term / noise) * math.log(ratio) / 4, 0)
        penalty.set_strengths(strengths)
    return gain
