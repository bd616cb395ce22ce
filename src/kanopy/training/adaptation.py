"""Fitting a KAN's scalings and knots to its data."""

import torch
from torch import Tensor

from kanopy.network import KAN, move_knots
from kanopy.training.data import Rows
from kanopy.training.losses import CrossEntropy, SquaredError, spread
from kanopy.training.task import Task


@torch.no_grad()
def set_scalings(model: KAN, task: Task) -> None:
    rows = task.data.survey()
    low, high = (each.cpu().double() for each in rows.inputs[0].aminmax(dim=0))
    start, end = model.layers[0].basis.bounds()
    scale = ((high - low) / (end - start)).where(high > low, 1)
    # Rounded now to the dtype that the model will end in: a large shift may move by much of the range.
    model.input_scale.copy_(scale.to(rows.feeder.dtype))
    model.input_shift.copy_(((low + high) / 2 - scale * (start + end) / 2).to(rows.feeder.dtype))
    if not isinstance(task.loss, CrossEntropy) and rows.targets[0].numel() == model.widths[-1]:
        _scale_outputs(model, task, rows)
    model.is_adapted.fill_(True)


def _scale_outputs(model: KAN, task: Task, rows: Rows) -> None:
    unscaled = None if isinstance(task.loss, SquaredError) else task.score(rows).reported
    mean, deviation = spread(rows.targets.reshape(len(rows), -1))
    model.output_shift.copy_(mean.to(rows.feeder.dtype))
    model.output_scale.copy_(deviation)
    # A user's loss may take the outputs in other units than the targets', such as their logarithms.
    if unscaled is not None and not task.score(rows).reported < unscaled:
        model.output_shift.zero_()
        model.output_scale.fill_(1)


def place_knots(model: KAN, task: Task, grid: int | None, placement: str) -> None:
    rows = task.data.survey()

    def row_losses(index: Tensor) -> Tensor:
        batch = rows.batch(index)
        losses = task.loss.balanced(model(*batch.inputs), batch.targets).abs()
        return losses if batch.weights is None else losses * batch.weights

    move_knots(model, rows.inputs[0], grid, placement, row_losses)
