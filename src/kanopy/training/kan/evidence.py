"""The evidence for the smoothing, for optimisers that have no curvature of their own."""

import torch
from torch import Tensor

from kanopy.network import KAN
from kanopy.training.objective.evidence import effective_parameters, inverse, update_strengths
from kanopy.training.objective.smoothing import LayerPenalty
from kanopy.training.objective.task import Score, Task

_SAMPLE_ROWS = 512


def estimate_evidence(model: KAN, task: Task, score: Score) -> float:
    """Update the strengths from a sample of rows, as if edges did not interact."""
    rows, generator = task.data.sample(), torch.Generator().manual_seed(0)
    is_sampled = len(rows) > _SAMPLE_ROWS
    batch = rows.batch(torch.randint(len(rows), (_SAMPLE_ROWS,), generator=generator) if is_sampled else slice(None))
    nodes, sums = model.nodes_and_sums(batch.inputs[0].clone().requires_grad_())
    residuals, directions = task.loss.linearised(model.raw_outputs(nodes[-1]).detach(), batch.targets)
    if not task.loss.is_likelihood:  # it may hold a constant, which says nothing of the noise
        score = score._replace(normalised=min(abs(score.normalised), residuals.square().sum(1).mean().item()))
    # With random signs, one backward pass gives the summed squares of the gradients of all outputs.
    signs = 2 * torch.randint(2, residuals.shape, generator=generator).to(directions) - 1
    cotangent = (signs.unsqueeze(1) @ directions).squeeze(1) * model.output_scale
    gradients = torch.autograd.grad(nodes[-1], sums, cotangent)
    places = {layer: (x.detach(), gradient) for layer, x, gradient in zip(model.layers, nodes, gradients, strict=False)}
    with torch.no_grad():
        effective = [_effective_alone(layer, *places[layer.layer], len(task.data)) for layer in task.smoothing.layers]
        # Edges that can stand in for each other were all counted. The fewer the rows, the more they overlap.
        total, edges = sum(map(sum, effective)), sum(layer.layer.edge_count for layer in task.smoothing.layers)
        share = 1 / (1 + 2 * (total - total / edges) / len(task.data))
        return update_strengths(task, score, effective, total, share, most_change=5)


def _effective_alone(penalty: LayerPenalty, x: Tensor, gradient: Tensor, rows: int) -> list[float]:
    weights = gradient.square().mean(1) * (rows / len(x))
    features = (penalty.layer.basis.expansion().features(x) * weights.sqrt()[:, None, None]).transpose(0, 1)
    gram = (features.mT @ features).cpu().double()
    after = inverse(gram + penalty.exact_matrix) * penalty.layer.coefficients.shape[2]
    return effective_parameters(penalty, penalty.expected_terms(after, penalty.layer.edge_count / penalty.strengths[0]))
