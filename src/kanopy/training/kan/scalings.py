"""Fitting a KAN's scalings to its data."""

import math

import torch
from torch import Tensor

from kanopy.network import KAN, EditedLayer
from kanopy.nn import KANLinear
from kanopy.training.monitoring.monitor import copy_state
from kanopy.training.objective.data import Rows
from kanopy.training.objective.losses import SquaredError, spread
from kanopy.training.objective.task import Task

_FIRST_ROWS = 1000  # on which choices before the first step are made


def _spread_rows(rows: Rows) -> Rows:
    return rows.select(slice(None, None, 1 + len(rows) // _FIRST_ROWS))


@torch.no_grad()
def scale_unless_trained(model: KAN, task: Task) -> bool:
    """Set the scalings, unless the model has a function that they would spoil. Returns whether it has."""
    batch, state = _spread_rows(task.data.sample()).batch(), copy_state(model)
    order = torch.randperm(len(batch.targets), generator=torch.Generator().manual_seed(0))
    outputs, (input_shift, input_scale) = batch.through(model), (state["input_shift"], state["input_scale"])
    _set_scalings(model, task)
    own, shuffled, scaled = (
        task.loss.reported(prediction, batch.targets).mean().item()
        for prediction in (outputs, outputs[order], batch.through(model))
    )
    explains_rows = own < shuffled - 0.2 * abs(shuffled)
    if model.is_trained:  # perhaps on other rows. One that learned nothing from raw units is better off with new ones
        stretch, shift = model.input_scale / input_scale, (model.input_shift - input_shift) / input_scale
        keeps_function = explains_rows or bool(((stretch > 0.1) & (stretch + shift.abs() < 5)).all())
    else:  # curves that were set, or trained without their biases, do far better than a random start could by luck
        keeps_function = explains_rows and 0 <= own < 0.1 * scaled
    if keeps_function:
        model.load_state_dict(state)
        _rescale_last_layer(model, task)
    return keeps_function


def _set_scalings(model: KAN, task: Task) -> None:
    """A frozen layer or a hand-made edge is meant for the units that it has, so those scalings stay."""
    needs_units = [isinstance(layer, EditedLayer) and layer.needs_its_units for layer in model.layers]
    rows = task.data.sample()
    if model.layers[0].coefficients.requires_grad and not any(needs_units):
        _scale_inputs(model, rows)
    if model.layers[-1].coefficients.requires_grad and not (needs_units[-1] or task.loss.takes_logits):
        _scale_outputs(model, task, rows)


def _rescale_last_layer(model: KAN, task: Task) -> None:
    """Move the outputs' size from the weights into the scaling, which changes no output.

    The smoothing and the optimisers expect weights of order one, and would flatten a layer that gives raw units.
    """
    layer = model.layers[-1]
    is_linear = type(layer) is KANLinear and not model.arities[-1]
    is_trained = all(parameter.requires_grad for parameter in layer.parameters())
    if task.loss.takes_logits or not (is_linear and is_trained):
        return
    batch = _spread_rows(task.data.sample()).batch()
    outputs = batch.through(model)
    if isinstance(task.loss, SquaredError):
        shift, scale = (moment.to(outputs) for moment in spread(batch.targets.reshape(outputs.shape)))
    else:  # a user's loss may take outputs in other units than the targets'
        shift, scale = outputs.mean(0), outputs.std(0, correction=0).clamp(min=1)
    for weights in layer.coefficients, layer.base_weight, layer.bias:
        if weights is not None:
            weights.mul_(model.output_scale / scale)
    if layer.bias is not None:
        layer.bias.add_((model.output_shift - shift) / scale)
        model.output_shift.copy_(shift)
    model.output_scale.copy_(scale)


def _scale_inputs(model: KAN, rows: Rows) -> None:
    low, high = (end.cpu().double() for end in rows.inputs[0].aminmax(dim=0))
    start, end = (bound.mean().repeat(len(low)) for bound in model.layers[0].basis.bounds())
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
        loss = task.score(_spread_rows(rows), backward=True).reported
        has_slope = all(parameter.grad is None or parameter.grad.isfinite().all() for parameter in model.parameters())
        return loss if math.isfinite(loss) and has_slope else math.inf

    every = torch.ones(outputs, dtype=torch.bool, device="cpu")
    if isinstance(task.loss, SquaredError):
        scale(every)
        return
    # A user's loss may take outputs in other units than the targets': their logarithm, or a mean and a spread.
    single = list(torch.eye(min(outputs, 8), outputs, dtype=torch.bool, device="cpu")) if len(mean) < outputs else []
    scale(min([~every, every, *single], key=loss_with))
