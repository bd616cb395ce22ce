"""Which optimiser suits a problem."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from kanopy.checks import one_of
from kanopy.compat.torch import BatchNorm, Dropout
from kanopy.devices import has_float64
from kanopy.training.objective.abilities import GivesJacobian, layers_with_knots
from kanopy.training.objective.data import Rows
from kanopy.training.objective.task import Optimizer, Task, probe
from kanopy.training.optimizers.adam import Adam
from kanopy.training.optimizers.lbfgs import LBFGS
from kanopy.training.optimizers.levenberg_marquardt import LevenbergMarquardt
from kanopy.training.optimizers.torch_optimizer import TorchOptimizer

_OPTIMIZERS: dict[str, Any] = {"lm": LevenbergMarquardt, "lbfgs": LBFGS, "adam": Adam}
_LM_LIMIT = 20_000  # weights; each of its few matrices then takes 3.2 GB
# The sizes up to which a step takes about half a second on two cores.
_LM_WEIGHTS, _LM_WORK = 2000, 2e11
_MIN_TO_SPLIT = 50  # rows; a tenth of fewer is too noisy a judge
_LBFGS_WEIGHTS, _LBFGS_WORK = 20_000, 1e8


def choose_optimizer(optimizer: Any, task: Task, grids: Sequence[int]) -> Optimizer:
    weights, rows = _largest_size(task, grids), len(task.data)
    if not weights:
        raise ValueError("the model has no trainable parameters")
    obstacle = _obstacle_to_lm(task, weights)
    if optimizer == "auto":
        residuals = rows * probe(task.data)[0].numel() if obstacle is None else math.inf
        if weights <= _LM_WEIGHTS and residuals * weights**2 <= _LM_WORK:
            return LevenbergMarquardt()
        needs_batches = not isinstance(task.data, Rows) or any(map(_has_training_mode, task.model.modules()))
        return Adam() if needs_batches or weights > _LBFGS_WEIGHTS or rows * weights > _LBFGS_WORK else LBFGS()
    if isinstance(optimizer, torch.optim.Optimizer) or (callable(optimizer) and optimizer not in _OPTIMIZERS.values()):
        return TorchOptimizer(optimizer)
    if not isinstance(optimizer, Optimizer):
        optimizer = _OPTIMIZERS[one_of("optimizer", optimizer, ("auto", *_OPTIMIZERS))]()
    if optimizer.needs_jacobian and obstacle:
        raise ValueError(f"Levenberg-Marquardt {obstacle}; use optimizer='lbfgs' or 'adam'")
    return optimizer


def _has_training_mode(module: Any) -> bool:
    """Recurrent and attention layers, torch's and ours, hold their dropout as a number."""
    rate = getattr(module, "dropout", 0)
    return isinstance(module, BatchNorm | Dropout) or (isinstance(rate, float) and rate > 0)


def can_interpolate(task: Task, method: Optimizer, grids: Sequence[int]) -> bool:
    """Whether the evidence, as the first-order optimisers estimate it, could lose sight of the noise.

    It does once the model can pass through every row, for then no residual is left to measure the noise by.
    """
    edges = sum(layer.layer.edge_count for layer in task.smoothing.layers)  # for one, it is exact
    is_estimated = task.smoothing.is_automatic and edges > 1 and not method.needs_jacobian
    return is_estimated and isinstance(task.data, Rows) and _MIN_TO_SPLIT <= len(task.data) < _largest_size(task, grids)


def _largest_size(task: Task, grids: Sequence[int]) -> int:
    """The number of trainable weights on the finest grid."""
    weights = sum(parameter.numel() for parameter in task.parameters())
    layers = layers_with_knots(task).values() if grids else ()
    return weights + sum(layer.edge_count * (max(grids) + layer.basis.degree - layer.basis.size) for layer in layers)


def _obstacle_to_lm(task: Task, weights: int) -> str | None:
    if not isinstance(task, GivesJacobian):
        return f"trains only a kanopy.KAN, not a {type(task.model).__name__}"
    if not task.is_jacobian_true():
        return "cannot follow a subclass or a hook that changes the outputs"
    if not task.loss.is_likelihood:
        return "takes only the losses 'mse' and 'cross_entropy'"
    if not isinstance(task.data, Rows):
        return "takes arrays, not a DataLoader"
    if not has_float64(task.data.feeder.device):
        return "needs float64, which this device lacks"
    return f"takes at most {_LM_LIMIT} weights, but the model reaches {weights}" if weights > _LM_LIMIT else None
