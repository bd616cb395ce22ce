"""One small, sparse network, in the table's own units, to prune and name."""

import torch

from kanopy.bases import BSpline
from kanopy.network import KAN
from kanopy.splits import held_out
from kanopy.tabular.networks.ensemble_training import Examples, check_weight_count
from kanopy.training import History, fit

_HIDDEN, _GRID = 5, 5
_HELD_OUT = 0.15
_SPARSITY = 1e-3


def single_network(examples: Examples, hidden: int | None, grid: int | None, seed: int) -> KAN:
    hidden, grid = _HIDDEN if hidden is None else hidden, grid or _GRID
    widths = [examples.x.shape[1], *[hidden] * bool(hidden), examples.outputs]
    check_weight_count((widths[0] + examples.outputs) * widths[1] * (grid + 4))
    return KAN(widths, BSpline(grid), seed=seed, dtype=torch.float64)


def train_single(model: KAN, examples: Examples, seed: int, has_bar: bool) -> History:
    x, y, weights, _ = examples
    rows = ~(is_held := held_out(len(x), _HELD_OUT, seed))
    return fit(
        model,
        x[rows],
        y[rows],
        weights=weights[rows],
        validation=(x[is_held], y[is_held]) if is_held.any() else None,
        loss="cross_entropy" if examples.has_classes else "mse",
        sparsity=_SPARSITY,
        progress=has_bar,
        seed=seed,
        distributed=False,
    )
