"""The network that a solve starts from."""

import copy
from typing import Any

import numpy as np
import torch

from kanopy.bases import BSpline, GridBasis
from kanopy.devices import float64_device
from kanopy.network import KAN, EditedLayer, checked_model
from kanopy.pde.collocation import Collocation
from kanopy.pde.problem import Problem
from kanopy.pde.residuals import Evaluation, Trial
from kanopy.training import find_device

_DEGREE, _HIDDEN = 7, 12


def starting_trial(problem: Problem, given: KAN | None, generator: np.random.Generator, device: Any) -> Trial:
    model = _default(problem, int(generator.integers(2**31))) if given is None else _checked_copy(problem, given)
    trial = Trial(problem, model.to(float64_device(find_device(device))) if device else model, problem.constants)
    if not model.is_trained and not any(
        isinstance(layer, EditedLayer) and layer.needs_its_units for layer in model.layers
    ):
        _set_scalings(trial, generator)
    model.is_fitted.fill_(True)
    model.input_names, model.output_names = list(problem.variables), list(problem.unknowns)
    return trial


@torch.no_grad()
def _default(problem: Problem, seed: int) -> KAN:
    variables, unknowns = len(problem.variables), len(problem.unknowns)
    if variables == 1:
        return KAN([1, unknowns], BSpline(4, _DEGREE), None, seed, torch.float64)
    generator, hidden = torch.Generator().manual_seed(seed), max(_HIDDEN, variables) + 4 * (unknowns - 1)
    model = KAN([variables, hidden, unknowns], BSpline(3, _DEGREE), None, seed, torch.float64)
    for layer in model.layers:  # plain lines: derivatives would magnify the usual noise on them
        slopes = torch.randn(layer.in_features, 1, layer.out_features, generator=generator, dtype=torch.float64)
        layer.coefficients.copy_(layer.basis.line_weights() * slopes / layer.in_features**0.5)
    return model


def _checked_copy(problem: Problem, given: KAN) -> KAN:
    model = copy.deepcopy(checked_model(given))
    model.to(float64_device(model.input_shift.device)).double()
    if [model.widths[0], model.widths[-1]] != [len(problem.variables), len(problem.unknowns)]:
        raise ValueError(
            f"the model must take {', '.join(problem.variables)} and give {', '.join(problem.unknowns)}, "
            f"but has widths {model.widths}"
        )
    if (
        model.input_names
        and model.input_names != problem.variables
        and set(model.input_names) == set(problem.variables)
    ):
        raise ValueError(f"the model takes {model.input_names}, but the domain's order is {problem.variables}")
    order = max(problem.orders())
    for layer in model.layers:
        has_curves = not isinstance(layer, EditedLayer) or layer.has_own_curves
        if has_curves and isinstance(layer.basis, GridBasis):
            smooth = layer.basis.degree - 1 if isinstance(layer.basis, BSpline) else 1
            if smooth < order:
                raise ValueError(
                    f"the problem has derivatives of order {order}, but those of {layer.basis} are continuous only up "
                    f"to order {smooth}; use BSpline(degree={order + 1}) or higher"
                )
    return model


@torch.no_grad()
def _set_scalings(trial: Trial, generator: np.random.Generator) -> None:
    """Map the box onto the basis, and guess each unknown's level and size from what the constraints ask of it."""
    model, domain = trial.model, trial.problem.domain
    model.input_shift.copy_(torch.from_numpy((domain.low + domain.high) / 2))
    model.input_scale.copy_(torch.from_numpy((domain.high - domain.low) / 2))
    model.output_scale.zero_()
    collocation = Collocation(trial, generator)
    blocks = [*collocation.fresh(512), *collocation.measured()]
    levels: list[list[float]] = [[] for _ in model.output_shift]
    for block in blocks[1:]:
        values = Evaluation(trial, block)
        for equation, residual in zip(block.constraint.equations, values.residuals(), strict=True):
            (name, term), *others = equation.terms.items()
            if not (others or term.derivative or block.constraint.period is not None):
                with np.errstate(all="ignore"):
                    levels[term.unknown].append(np.mean(-residual / equation.slopes(values.values)[name]))
    model.output_shift.copy_(torch.tensor([np.nan_to_num(np.mean(level or 0), posinf=0, neginf=0) for level in levels]))
    sizes = np.zeros(len(levels))
    for block in blocks:
        values = Evaluation(trial, block)
        for equation, residual in zip(block.constraint.equations, values.residuals(), strict=True):
            slopes = equation.slopes(values.values)
            response = sum(
                np.abs(slopes[name]).mean() * collocation.reach(term) for name, term in equation.terms.items()
            )
            for term in equation.terms.values() if 0 < response < np.inf else ():
                sizes[term.unknown] = np.fmax(sizes[term.unknown], np.sqrt(np.mean(residual**2)) / response)
    sizes = np.where(
        sizes > 1e-12 * model.output_shift.abs().numpy(force=True), sizes, model.output_shift.abs().numpy(force=True)
    )
    model.output_scale.copy_(torch.from_numpy(np.where(sizes, sizes, sizes.max() or 1)))
    model.layers[-1].coefficients.mul_(0.1)
