"""Moving a model's curves onto other knots."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kanopy.arrays import Array
from kanopy.bases import MAX_GRID, GridBasis
from kanopy.checks import one_of, whole_number
from kanopy.devices import to_device
from kanopy.network.access import NodeValues, checked_rows, checked_targets, node_values, sample_rows
from kanopy.network.kan import KAN
from kanopy.network.knots import PLACEMENTS, placed, subdivided
from kanopy.nn import KANLinear

_ANCHORS = 64  # values of each node at which a moved curve is held closest to the old one


def refine(model: KAN, x: Any, grid: int | None = None, knots: str = "auto", y: Any = None) -> KAN:
    """A copy of the model with `grid` intervals on each edge, and curves as near to the old ones as they can be.

    By default, a multiple of the present grid splits the present intervals, which changes no B-spline curve at all.
    Any other grid is fitted to the range that each node takes on `x`. Layers with frozen coefficients stay as they are.

    Args:
        knots: "range" stretches the present spacing over each node's range; "quantiles" puts more knots where the
            data are; "error" puts more where the squared error against `y` is. "auto" takes quantiles for a skewed
            node, and otherwise the range.

    >>> finer = refine(KAN([2, 1], seed=0), torch.rand(100, 2), grid=10)
    >>> finer.layers[0].basis
    BSpline(grid=10, degree=3)
    """
    rows = checked_rows(model, x)
    if not movable_layers(model):
        raise ValueError("the model has no knots to move: its layers are frozen, or their bases have no grid")
    grid = None if grid is None else whole_number("grid", grid, 1, MAX_GRID)
    if one_of("knots", knots, PLACEMENTS) == "error" and y is None:
        raise ValueError("knots='error' needs the targets: pass y")
    refined = copy.deepcopy(model)
    move_knots(
        refined, rows, grid, knots, None if y is None else _squared_errors(model, rows, y), nests=knots == "auto"
    )
    return refined


def _squared_errors(model: KAN, x: Tensor, y: Any) -> Callable[[Tensor], Tensor]:
    targets, scale = checked_targets(model, y, len(x)), model.output_scale
    return lambda rows: ((model(to_device(x[rows], scale.device)) - targets[rows].to(scale)) / scale).square().sum(1)


def checked_grids(grids: Any) -> list[int]:
    if not hasattr(grids, "__len__") or not len(grids):
        raise ValueError(f"grids must list numbers of intervals, such as [3, 5, 10], but got {grids!r}")
    return [whole_number(f"grids[{index}]", grid, 1, MAX_GRID) for index, grid in enumerate(grids)]


def movable_layers(model: KAN) -> dict[int, KANLinear]:
    """The layers, by index, that have knots and trainable coefficients."""
    return {
        index: layer
        for index, layer in enumerate(model.layers)
        if isinstance(layer.basis, GridBasis)
        and all(parameter.requires_grad for parameter in (layer.coefficients, *layer.basis.parameters()))
    }


@torch.no_grad()
def move_knots(
    model: KAN,
    x: Tensor,
    grid: int | None,
    placement: str,
    row_losses: Callable[[Tensor], Tensor] | None,
    nests: bool = False,
    nodes: list[NodeValues] | None = None,
) -> None:
    """`refine` in place. `nests` splits the present intervals where `grid` is a multiple of their number."""
    errors = _array(row_losses(sample_rows(len(x)))) if placement == "error" and row_losses else None
    nodes = nodes or node_values(model, x)
    for index, layer in movable_layers(model).items():
        basis = layer.basis
        assert isinstance(basis, GridBasis)
        old, intervals = _array(basis.knots), grid or basis.grid
        if nests and intervals > basis.grid and intervals % basis.grid == 0:
            new = subdivided(old, intervals)
        else:
            new = placed(old, nodes[index], intervals, placement, basis.degree, errors)
        move_curves(layer, basis.with_knots(new), nodes[index].sample.numpy())


@torch.no_grad()
def cover_nodes(layer: KANLinear, values: NodeValues, nodes: list[int]) -> None:
    """Move these inputs' knots onto their range: freely if they bear no curve yet, and else if the data leave them."""
    if not isinstance(layer.basis, GridBasis):
        return
    old = np.broadcast_to(_array(layer.basis.knots), (layer.in_features, layer.basis.grid + 1))
    slack = (old[:, -1] - old[:, 0]) / 4
    is_missed = (values.low.numpy() < old[:, 0] - slack) | (values.high.numpy() > old[:, -1] + slack)
    is_bare = ~layer.weights()[0].flatten(1).any(1).cpu().numpy()
    moves = np.isin(range(len(old)), nodes) & (is_missed | is_bare)
    if moves.any():
        new = np.where(moves[:, None], placed(old, values, layer.basis.grid, "range", layer.basis.degree, None), old)
        basis = layer.basis.with_knots(new).for_layer(len(old))
        for own, held in zip(basis.parameters(), layer.basis.parameters(), strict=True):
            own.requires_grad_(held.requires_grad)[~moves] = held[~moves]
        kept = layer.coefficients[~moves]
        move_curves(layer, basis, values.sample.numpy())
        layer.coefficients[~moves] = kept


def _array(tensor: Tensor) -> Array:
    return tensor.cpu().double().numpy()


def move_curves(layer: KANLinear, basis: GridBasis, values: Array) -> None:
    """Match the old curves in every new interval, so that the solve has full rank, and again where the data are."""
    anchors = np.sort(values, axis=0)[np.linspace(0, len(values) - 1, _ANCHORS).round().astype(int)]
    anchors = anchors.clip(*_array(basis.knots[:, [0, -1]].T))
    points = torch.cat([basis.sample_points().expand(-1, layer.in_features), torch.from_numpy(anchors)])
    old, coefficients = layer.basis.exact().expansion(), layer.coefficients.cpu().double()
    layer.set_curves(basis, basis.fit_curves(points, lambda x: old.features(x).transpose(0, 1) @ coefficients))
