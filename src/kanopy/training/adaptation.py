"""Fitting a KAN's scalings and knots to its data."""

import math

import torch
from torch import Tensor

from kanopy.network import KAN, EditedLayer, move_knots, survey
from kanopy.training.data import Rows
from kanopy.training.losses import CrossEntropy, SquaredError, spread
from kanopy.training.task import Task


@torch.no_grad()
def set_scalings(model: KAN, task: Task) -> None:
    """A frozen layer or a hand-made edge is meant for the units that it has, so those scalings stay."""
    needs_units = [isinstance(each, EditedLayer) and each.needs_its_units for each in model.layers]
    rows = task.data.survey()
    if model.layers[0].coefficients.requires_grad and not any(needs_units):
        _scale_inputs(model, rows)
    if model.layers[-1].coefficients.requires_grad and not (needs_units[-1] or isinstance(task.loss, CrossEntropy)):
        _scale_outputs(model, task, rows)


def _scale_inputs(model: KAN, rows: Rows) -> None:
    low, high = (each.cpu().double() for each in rows.inputs[0].aminmax(dim=0))
    start, end = (each.mean().repeat(len(low)) for each in model.layers[0].basis.bounds())
    start[model.sources(0)], end[model.sources(0)] = model.layers[0].basis.bounds()
    scale = ((high - low) / (end - start)).where(high > low, 1)
    # Rounded now to the dtype that the model will end in: a large shift may move by much of the range.
    model.input_scale.copy_(scale.to(rows.feeder.dtype))
    model.input_shift.copy_(((low + high) / 2 - scale * (start + end) / 2).to(rows.feeder.dtype))


def _scale_outputs(model: KAN, task: Task, rows: Rows) -> None:
    outputs, dtype = model.widths[-1], rows.feeder.dtype
    mean, deviation = spread(rows.targets.reshape(len(rows), -1))
    if len(mean) not in (1, outputs):
        return

    is_sum = torch.arange(outputs, device="cpu") < outputs - len(model.arities[-1])  # a shifted product is no product

    def scale(chosen: Tensor) -> None:
        model.output_shift.copy_(mean.to(dtype).where(chosen & is_sum, 0))
        model.output_scale.copy_(deviation.where(chosen, 1))

    def loss_with(chosen: Tensor) -> float:
        scale(chosen)
        model.zero_grad()
        loss = task.score(rows.select(slice(None, None, 1 + len(rows) // 1000)), backward=True).reported
        has_slope = all(each.grad is None or each.grad.isfinite().all() for each in model.parameters())
        return loss if math.isfinite(loss) and has_slope else math.inf

    every = torch.ones(outputs, dtype=torch.bool, device="cpu")
    if isinstance(task.loss, SquaredError):
        scale(every)
        return
    # A user's loss may take outputs in other units than the targets': their logarithm, or a mean and a spread.
    single = (
        [torch.arange(outputs, device="cpu") == index for index in range(min(outputs, 8))]
        if len(mean) < outputs
        else []
    )
    scale(min([~every, every, *single], key=loss_with))


def place_knots(model: KAN, task: Task, grid: int | None, placement: str) -> None:
    rows = task.data.survey()

    def row_losses(index: Tensor) -> Tensor:
        batch = rows.batch(index)
        losses = task.loss.balanced(model(*batch.inputs), batch.targets).abs()
        return losses if batch.weights is None else losses * batch.weights

    nodes = survey(model, rows.inputs[0], task.group.share(len(rows)) if len(rows) >= task.group.size else slice(None))
    for index, extremes in enumerate(zip(*task.group.each([each[:2] for each in nodes]), strict=True)):
        lows, highs = map(torch.stack, zip(*extremes, strict=True))
        nodes[index] = nodes[index]._replace(low=lows.amin(0), high=highs.amax(0))
    move_knots(model, rows.inputs[0], grid, placement, row_losses, nodes=nodes)
