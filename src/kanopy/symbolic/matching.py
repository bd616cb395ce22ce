"""Fitting c * f(a*x + b) + d to a sampled curve, for many functions f at once.

x is first mapped onto [-1, 1], so the scales and frequencies that are tried follow from the data. c and d are linear,
which leaves a search over the shape (a, b and any exponent): a grid, and then Levenberg-Marquardt steps.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kanopy.functions import Function
from kanopy.training.optimizers.damping import Damping, is_exhausted

POINTS = 160  # of a curve, to pass in
_STARTS = 3  # polished for each function
_STEPS = 25
_NUDGE = 1e-7
_EXPONENTS = (-3.5, -2.5, -1.5, -0.7, -0.3, 0.3, 0.7, 1.5, 2.5, 3.5, 6)


class Match(NamedTuple):
    function: Function
    constants: Tensor  # a, b, c, d and any exponent
    error: float  # RMS, as a share of the curve's deviation


@torch.no_grad()
def match_curve(x: Tensor, y: Tensor, functions: Sequence[Function], origin: float = 0.0) -> list[Match]:
    """The best fit of each function that is finite on all of x, which rises. Phases are taken at `origin`."""
    centre, reach = (x[-1] + x[0]).item() / 2, (x[-1] - x[0]).item() / 2 or 1.0
    mean, deviation = y.mean().item(), y.std(correction=0).item()
    deviation = deviation if deviation > 1e-14 * abs(mean) else math.inf
    t, target = (x - centre) / reach, (y - mean) / deviation
    starts = torch.stack([_best_starts(function, t, target) for function in functions])
    matches = []
    # The starts stay in the running, for polishing can end on a pole.
    for function, shapes in zip(
        functions, torch.cat([_polished(functions, starts, t, target), starts], 1), strict=True
    ):
        shapes = _equivalents(
            function, shapes[_errors(function, shapes, t, target).argmin()], (origin - centre) / reach
        )
        errors = _errors(function, shapes, t, target)
        if errors.min().isfinite():
            best = int((errors <= errors.min() * (1 + 1e-6) + 1e-12).nonzero()[0])
            (a, b, exponent), values = shapes[best].tolist(), _values(function, shapes[best], t)
            c = _regress(values, y - mean)[0].item() if math.isfinite(deviation) else 0.0
            constants = [a / reach, b - a * centre / reach, c, mean - c * values.mean().item(), exponent]
            matches.append(Match(function, x.new_tensor(constants[: 4 + function.has_exponent]), errors[best].item()))
    return matches


def _values(function: Function, shapes: Tensor, t: Tensor) -> Tensor:
    a, b, exponent = shapes.unsqueeze(-1).unbind(-2)
    return function(torch.addcmul(b, a, t), exponent)


def _regress(values: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Slopes and residuals for a centred target. Values that hardly vary get no slope, for c and d would cancel."""
    mean = values.mean(-1, keepdim=True)
    centred = values - mean
    squares = centred.square().sum(-1, keepdim=True)
    slopes = (centred @ target).unsqueeze(-1) / squares
    slopes = slopes.where(~(squares <= 1e-6 * len(target) * mean.square() + 1e-24), 0)
    return slopes, target - slopes * centred


def _errors(function: Function, shapes: Tensor, t: Tensor, target: Tensor) -> Tensor:
    """Infinite for a shape with a pole between the points, which would fit them and spoil the rows to come."""
    errors = _regress(_values(function, shapes, t), target)[1].square().mean(-1).sqrt().nan_to_num(math.inf, math.inf)
    if function.denominator is None:
        return errors
    arguments = shapes[..., :1] * torch.linspace(-1, 1, 41).to(t) + shapes[..., 1:2]
    low, high = function.denominator(arguments).aminmax(dim=-1)
    return errors.where(low * high > 0, math.inf)


@cache
def _grid(period: float | None, has_exponent: bool) -> Tensor:
    """Shapes (a, b, exponent) to try, plain ones first."""

    def numbers(*parts: Sequence[float] | Tensor) -> Tensor:
        return torch.cat([torch.as_tensor(part, dtype=torch.float64, device="cpu") for part in parts])

    outside = 1 + numbers(torch.logspace(1.3, -3, 9))
    centres, scales = numbers(torch.linspace(-0.99, 0.99, 13), -outside, outside), numbers(torch.logspace(-0.8, 1.6, 9))
    if has_exponent:
        signs, gaps, exponents = torch.cartesian_prod(numbers([1, -1]), outside, numbers(_EXPONENTS)).T
        return torch.stack([signs / gaps, torch.ones_like(gaps), exponents], 1)
    a, centre = torch.cartesian_prod(numbers([1, -1], scales, -scales), centres).T
    shapes = torch.stack([a, -a * centre], 1)
    if period:
        waves = torch.cartesian_prod(numbers(torch.arange(0.1, 20, 0.12)), numbers(torch.arange(4) / 8))
        shapes = torch.cat([shapes, waves * period])
    return torch.nn.functional.pad(shapes, (0, 1))


def _best_starts(function: Function, t: Tensor, target: Tensor) -> Tensor:
    shapes = _grid(function.period, function.has_exponent)
    if not function.has_exponent:  # a step or a kink may lie between any two points
        between = (t[1:] + t[:-1]) / 2
        shapes = torch.cat([shapes, torch.stack([torch.ones_like(between), -between, 0 * between], 1)])
    errors = _errors(function, shapes, t, target)
    order = errors.mul(1e9).round().argsort(stable=True)
    # Many shapes of a power or an exponential are one curve, so take only one of each error.
    is_new = torch.diff(errors[order], prepend=errors.new_tensor([-1.0])).abs() > 1e-7
    return shapes[torch.cat([order[is_new], order])[:_STARTS]]


def _polished(functions: Sequence[Function], shapes: Tensor, t: Tensor, target: Tensor) -> Tensor:
    """Shapes are (functions, starts, 3)."""
    nudges = _NUDGE * torch.eye(4, dtype=t.dtype, device="cpu")[:, 1:]

    def linearise(at: Tensor) -> Sequence[Tensor]:
        nearby = at.unsqueeze(2) + nudges
        values = torch.stack([_values(*pair, t) for pair in zip(functions, nearby, strict=True)])
        residuals = _regress(values, target)[1]
        jacobian = ((residuals[:, :, 1:] - residuals[:, :, :1]) / _NUDGE).nan_to_num(0, 0, 0)
        residual = residuals[:, :, 0].unsqueeze(-1)
        return residual.square().sum(2, keepdim=True).nan_to_num(math.inf), jacobian @ jacobian.mT, jacobian @ residual

    state, damping = linearise(shapes), Damping(np.full((*shapes.shape[:2], 1, 1), 1e-3))
    for _ in range(_STEPS):
        loss, gram, gradient = state[0], state[1], state[2].nan_to_num(0)
        added = torch.from_numpy(damping.value.clip(1e-9, 1e9)) * (gram.amax((2, 3), keepdim=True) + 1e-12)
        step = torch.linalg.solve_ex(gram + added * torch.eye(3).to(gram), gradient).result
        trial, promised = linearise(shapes - step.squeeze(-1)), (step.mT @ (added * step + gradient)).numpy()
        gain = np.where(is_exhausted(promised, loss.numpy()), 0, (loss - trial[0]).numpy())
        is_better = torch.from_numpy(damping.accepts(gain, promised))
        shapes = shapes - step.where(is_better, 0).squeeze(-1)
        state = [new.where(is_better, old) for new, old in zip(trial, state, strict=True)]
    return shapes


def _equivalents(function: Function, shape: Tensor, origin: float) -> Tensor:
    """Shapes that may be the same curve up to c and d, plainest first."""
    a, b, exponent = shape.tolist()
    size, sign = max(abs(a), abs(b), 1e-300), math.copysign(1, a)
    pairs = [(1, 0), (abs(a), 0), (a, 0)]
    if function.period:
        half = function.period / 2
        pairs.append((abs(a), sign * b - half * round((sign * b + abs(a) * origin) / half)))
    pairs += [(abs(a) / size, sign * b / size), (a / size, b / size), (abs(a), sign * b), (a, b)]
    return shape.new_tensor([(*pair, exponent) for pair in pairs])
