"""The network that a solve starts from."""

import copy
from typing import Any

import numpy as np
import torch

from kanopy.bases import BSpline, GridBasis
from kanopy.devices import float64_device
from kanopy.network import KAN, EditedLayer, checked_model
from kanopy.pde.collocation.fresh import random_blocks
from kanopy.pde.collocation.residuals import Block, Evaluation, measured_blocks
from kanopy.pde.collocation.sizes import first_levels, natural_sizes, not_finite
from kanopy.pde.dense.trial import Trial
from kanopy.pde.statement.problem import Problem
from kanopy.training import find_device

_DEGREE, _HIDDEN = 7, 12


def starting_trial(problem: Problem, given: KAN | None, generator: np.random.Generator, device: Any) -> Trial:
    model = (
        _default(problem, int(generator.integers(2**31)))
        if given is None
        else _smooth(problem, checked_copy(problem, given))
    )
    trial = Trial(problem, model.to(float64_device(find_device(device))) if device else model, problem.constants)
    blocks = [*random_blocks(problem, 512, generator), *measured_blocks(problem)]
    if not model.is_trained and not any(
        isinstance(layer, EditedLayer) and layer.needs_its_units for layer in model.layers
    ):
        _set_scalings(trial, blocks)
    if fault := not_finite(problem, [Evaluation.of(trial.candidate(), block) for block in blocks]):
        raise ValueError(fault)
    model.is_fitted.fill_(True)
    model.input_names, model.output_names = list(problem.variables), list(problem.outputs)
    return trial


@torch.no_grad()
def _default(problem: Problem, seed: int) -> KAN:
    variables, unknowns = len(problem.variables), len(problem.outputs)
    generator, hidden = torch.Generator().manual_seed(seed), max(_HIDDEN, variables) + 4 * (unknowns - 1)
    model = KAN([variables, hidden, unknowns], BSpline(3, _DEGREE), None, seed, torch.float64)
    for layer in model.layers:  # plain lines: derivatives would magnify the usual noise on them
        slopes = torch.randn(layer.in_features, 1, layer.out_features, generator=generator, dtype=torch.float64)
        layer.coefficients.copy_(layer.basis.line_weights() * slopes / layer.in_features**0.5)
    return model


def checked_copy(problem: Problem, given: KAN) -> KAN:
    model = copy.deepcopy(checked_model(given))
    model.to(float64_device(model.input_shift.device)).double()
    if [model.widths[0], model.widths[-1]] != [len(problem.variables), len(problem.outputs)]:
        raise ValueError(
            f"the model must take {', '.join(problem.variables)} and give {', '.join(problem.outputs)}, "
            f"but has widths {model.widths}"
        )
    if (
        model.input_names
        and model.input_names != problem.variables
        and set(model.input_names) == set(problem.variables)
    ):
        raise ValueError(f"the model takes {model.input_names}, but the domain's order is {problem.variables}")
    return model


def _smooth(problem: Problem, model: KAN) -> KAN:
    order = problem.order()
    for layer in model.layers:
        has_curves = not isinstance(layer, EditedLayer) or layer.has_own_curves
        is_straight = isinstance(layer.basis, BSpline) and layer.basis.size == 2 and layer.basis.degree == 1
        if has_curves and isinstance(layer.basis, GridBasis) and not is_straight:
            smooth = layer.basis.degree - 1 if isinstance(layer.basis, BSpline) else 1
            if smooth < order:
                raise ValueError(
                    f"the problem has derivatives of order {order}, but those of {layer.basis} are continuous only up "
                    f"to order {smooth}; use BSpline(degree={order + 1}) or higher"
                )
    return model


@torch.no_grad()
def _set_scalings(trial: Trial, blocks: list[Block]) -> None:
    """Map the box onto the basis, and each output onto what the constraints ask of it."""
    model, problem, domain = trial.model, trial.problem, trial.problem.domain
    levels = first_levels(problem, blocks)
    sizes = natural_sizes(problem, blocks, levels, about_levels=True)
    scalings = (domain.low + domain.high) / 2, (domain.high - domain.low) / 2, levels, sizes
    for buffer, values in zip(
        (model.input_shift, model.input_scale, model.output_shift, model.output_scale), scalings, strict=True
    ):
        buffer.copy_(torch.from_numpy(values))
    model.layers[-1].coefficients.mul_(0.1)
