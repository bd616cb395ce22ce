"""Moving a model's curves onto other knots."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kanopy.arrays import as_tensor, check_finite
from kanopy.bases import MAX_GRID, GridBasis
from kanopy.checks import one_of, whole_number
from kanopy.network.kan import KAN
from kanopy.network.knots import PLACEMENTS, Array, NodeValues, placed, subdivided
from kanopy.nn import KANLinear

_SAMPLE_ROWS = 4096  # for quantiles and errors; ranges come from every row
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
    if not isinstance(model, KAN):
        raise TypeError(f"refine takes a kanopy.KAN, but got a {type(model).__name__}")
    rows = model.as_rows("x", x)
    check_finite("x", rows, model.input_shift.dtype)
    if not len(rows):
        raise ValueError("x has no rows")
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
    targets, shape = as_tensor("y", y), (len(x), model.widths[-1])
    if (targets.unsqueeze(1) if targets.ndim == 1 else targets).shape != shape:
        raise ValueError(f"y must have shape {shape}, but has shape {tuple(targets.shape)}")
    check_finite("y", targets)
    scale = model.output_scale
    return lambda rows: (
        ((model(x[rows].to(scale.device)) - targets.view(shape)[rows].to(scale)) / scale).square().sum(1)
    )


def movable_layers(model: KAN) -> dict[int, KANLinear]:
    """The layers, by index, that have knots and no frozen curve."""
    return {
        index: layer
        for index, layer in enumerate(model.layers)
        if isinstance(layer.basis, GridBasis)
        and all(each.requires_grad for each in (layer.coefficients, *layer.basis.parameters()))
    }


@torch.no_grad()
def move_knots(
    model: KAN,
    x: Tensor,
    grid: int | None,
    placement: str,
    row_losses: Callable[[Tensor], Tensor] | None,
    nests: bool = False,
) -> None:
    """`refine` in place. `nests` splits the present intervals where `grid` is a multiple of their number."""
    rows = torch.arange(len(x)) if len(x) <= _SAMPLE_ROWS else _sample(len(x))
    errors = _array(row_losses(rows)) if placement == "error" and row_losses else None
    nodes = _survey(model, x, rows)
    for index, layer in movable_layers(model).items():
        basis: Any = layer.basis
        old, intervals = _array(basis.knots), grid or basis.grid
        if nests and intervals > basis.grid and intervals % basis.grid == 0:
            new = subdivided(old, intervals)
        else:
            new = placed(old, nodes[index], intervals, placement, basis.degree, errors)
        _move_curves(layer, basis.with_knots(new), nodes[index].sample)


def _sample(rows: int) -> Tensor:
    return torch.randint(rows, (_SAMPLE_ROWS,), generator=torch.Generator().manual_seed(0))


def _array(tensor: Tensor) -> Array:
    return tensor.cpu().double().numpy()


def _survey(model: KAN, x: Tensor, sample: Tensor) -> list[NodeValues]:
    device = model.input_shift.device
    ends = [
        [torch.stack(values.aminmax(dim=0)) for values in model.nodes(chunk.to(device))]
        for chunk in x.split(model.rows_at_once())
    ]
    extremes = [_array(torch.cat(layer)) for layer in zip(*ends, strict=True)]
    if not all(np.isfinite(each).all() for each in extremes):
        raise ValueError("the model's nodes are not finite on x, so its knots cannot follow them")
    samples = model.nodes(x[sample].to(device))
    return [NodeValues(each.min(0), each.max(0), _array(rows)) for each, rows in zip(extremes, samples, strict=True)]


def _move_curves(layer: KANLinear, basis: GridBasis, values: Array) -> None:
    """Match the old curves in every new interval, so that the solve has full rank, and again where the data are."""
    anchors = np.sort(values, axis=0)[np.linspace(0, len(values) - 1, _ANCHORS).round().astype(int)]
    anchors = anchors.clip(*_array(basis.knots[:, [0, -1]].T))
    points = torch.cat([basis.sample_points().expand(-1, layer.in_features), torch.from_numpy(anchors)])
    old, coefficients = layer.basis.exact().expansion(), layer.coefficients.cpu().double()
    layer.set_curves(basis, basis.fit_curves(points, lambda x: old.features(x).transpose(0, 1) @ coefficients))
