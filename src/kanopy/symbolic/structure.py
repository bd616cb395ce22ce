"""Tests of how any model's output depends on its inputs: which of them separate, and which act as one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn import Module

from kanopy.arrays import as_tensor, check_finite, column_names
from kanopy.checks import non_negative, whole_number
from kanopy.network import KAN, checked_rows, sample_rows
from kanopy.training import in_mode

_ROWS = 1000
_MAX_INPUTS = 100


@dataclass(frozen=True)
class Separability:
    """Groups of inputs such that the output is a sum, or a product, of a function of each. One group means neither.

    The matrices give each pair's departure from that, as a share of the output's deviation.
    """

    additive: list[list[int]]
    multiplicative: list[list[int]]
    additive_errors: NDArray[np.float64]
    multiplicative_errors: NDArray[np.float64]


@dataclass(frozen=True)
class Symmetry:
    """`errors` run from 0, where a symmetry holds, to about 1. `found` lists those within the tolerance.

    "any" says that the inputs act only through some one function of them. "sum", "product", "squares" (their sum) and,
    for two inputs, "difference" and "ratio" say which. "swap" says that their order does not matter.
    """

    found: list[str]
    errors: dict[str, float]


def _probe(model: Any, x: Any, output: int) -> tuple[Callable[[Tensor], Tensor], Tensor, Tensor]:
    """One output as a function of rows; a sample of rows; and as many others to take single inputs from."""
    if not callable(model):
        raise TypeError(f"model must be a module or a function of a tensor of rows, but got {model!r}")
    rows = checked_rows(model, x) if isinstance(model, KAN) else as_tensor("x", x)
    if rows.ndim != 2 or len(rows) < 10 or not 2 <= rows.shape[1] <= _MAX_INPUTS:
        raise ValueError(
            f"x must have 10 or more rows of 2 to {_MAX_INPUTS} columns, but has shape {tuple(rows.shape)}"
        )
    check_finite("x", rows)
    module = model if isinstance(model, Module) else Module()
    rows = rows[sample_rows(len(rows), _ROWS)].to(next(module.parameters(), torch.empty(0, dtype=torch.float64)))

    def function(points: Tensor) -> Tensor:
        with in_mode(module, training=False):
            values = torch.as_tensor(model(points)).reshape(len(points), -1)
        values = values[:, whole_number("output", output, 0, values.shape[1] - 1)].cpu().double()
        if not values.isfinite().all():
            raise ValueError("the model is not finite on every mixture of the rows of x")
        return values

    return function, rows, rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0), device="cpu")]


def _mixed(rows: Tensor, others: Tensor, columns: Sequence[int]) -> Tensor:
    mixed = rows.clone()
    mixed[:, list(columns)] = others[:, list(columns)]
    return mixed


def _share(part: Tensor, whole: Tensor) -> float:
    return (part.square().sum() / whole.square().sum().clamp(min=1e-300)).sqrt().item()


@torch.no_grad()
def separability(model: Any, x: Any, tolerance: float = 0.02, output: int = 0) -> Separability:
    """Test a module, or a function of a tensor of rows, by exchanging inputs between the rows of `x`.

    >>> separability(lambda x: x[:, 0] * x[:, 1] + x[:, 2].sin(), torch.rand(100, 3)).additive
    [[0, 1], [2]]
    """
    (function, rows, others), tolerance = _probe(model, x, output), non_negative("tolerance", tolerance)
    count, plain = rows.shape[1], function(rows)
    changed, spread = [function(_mixed(rows, others, [column])) for column in range(count)], 2 * (plain - plain.mean())
    errors = np.zeros((2, count, count))
    for i, j in combinations(range(count), 2):
        both, level = function(_mixed(rows, others, [i, j])), plain.square().mean().sqrt()
        errors[0, i, j] = errors[0, j, i] = _share(plain + both - changed[i] - changed[j], spread)
        errors[1, i, j] = errors[1, j, i] = _share(plain * both - changed[i] * changed[j], spread * level)
    additive, multiplicative = (_groups(error > tolerance) for error in errors)
    return Separability(additive, multiplicative, *errors)


def _groups(are_joined: NDArray[np.bool_]) -> list[list[int]]:
    count, labels = connected_components(are_joined)
    return [np.flatnonzero(labels == label).tolist() for label in range(count)]


def symmetry(model: Any, x: Any, inputs: Sequence[int | str], tolerance: float = 0.05, output: int = 0) -> Symmetry:
    """Test whether some inputs act together, from the direction of the model's gradient in them.

    >>> symmetry(lambda x: (x[:, 0] - x[:, 1]).sin() * x[:, 2], torch.rand(100, 3), [0, 1]).found
    ['any', 'difference']
    """
    (function, rows, others), tolerance = _probe(model, x, output), non_negative("tolerance", tolerance)
    names: list[Any] = getattr(model, "input_names", None) or column_names(x) or []
    places = (names.index(given) if given in names else given for given in inputs)
    group = [whole_number("inputs", place, 0, rows.shape[1] - 1) for place in places]
    if not 2 <= len(group) == len(set(group)):
        raise ValueError(f"inputs must number two or more different columns, but got {inputs!r}")
    values = rows[:, group].cpu().double()
    scales = values.std(0)  # directions are compared as if all inputs had one unit

    def gradient(points: Tensor) -> Tensor:
        with torch.enable_grad():
            points = points.clone().requires_grad_()
            return torch.autograd.grad(function(points).sum(), points)[0][:, group].cpu().double()

    slopes = gradient(rows) * scales

    def departure(direction: Tensor) -> float:
        unit = torch.nn.functional.normalize(direction * scales, dim=1, eps=1e-300)
        return _share(slopes - unit * (slopes * unit).sum(1, keepdim=True), slopes)

    ones, signs = torch.ones_like(values), values.new_tensor([1, -1])
    cofactors = torch.stack([values.roll(-shift, 1)[:, 1:].prod(1) for shift in range(len(group))], 1)
    directions = {"any": gradient(_mixed(others, rows, group)), "sum": ones, "product": cofactors, "squares": values}
    if len(group) == 2:
        directions |= {"difference": ones * signs, "ratio": cofactors * signs}
    errors = {name: departure(direction) for name, direction in directions.items()}
    with torch.no_grad():
        plain, swapped = function(rows), rows.clone()
        errors["swap"] = 0.0
        for order in [group[1], group[0], *group[2:]], [*group[1:], group[0]]:
            swapped[:, group] = rows[:, order]
            try:
                errors["swap"] = max(errors["swap"], _share(function(swapped) - plain, 2 * (plain - plain.mean())))
            except ValueError:  # one input's values are outside the other's domain
                errors["swap"] = 1.0
    return Symmetry([name for name, error in errors.items() if error <= tolerance], errors)
