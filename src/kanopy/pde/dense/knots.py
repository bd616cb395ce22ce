"""Where a solve puts knots: along each variable by the residuals, and evenly over each hidden node's range."""

import numpy as np
import torch

from kanopy.arrays import Array
from kanopy.bases import GridBasis
from kanopy.network import KAN, movable_layers, move_curves
from kanopy.network.knots import equidistributed, error_masses

_MARGIN = 0.1  # of a hidden node's range. Past its knots a curve is straight, so second derivatives jump there
_ROOT = 1 / 10  # of a cell's mean squared residual, which falls about as the tenth power of its width
_EVEN_SHARE = 0.03  # of the knots, so that no stretch goes without


def cells(model: KAN, low: Array, high: Array) -> list[Array]:
    """For each variable, the ends of the first layer's cells from `low` to `high`, in the user's units."""
    basis, ends = model.layers[0].basis, [np.array(span) for span in zip(low, high, strict=True)]
    if isinstance(basis, GridBasis):
        for place, knots in zip(model.sources(0), _knots(basis, len(model.sources(0))), strict=True):
            knots, slack = (
                knots * model.input_scale[place].item() + model.input_shift[place].item(),
                1e-9 * np.ptp(ends[place]),
            )
            inner = np.unique(knots[(knots > low[place] + slack) & (knots < high[place] - slack)])
            ends[place] = np.array([low[place], *inner, high[place]])
    return ends


def _knots(basis: GridBasis, inputs: int) -> Array:
    return np.broadcast_to(basis.knots.numpy(force=True), (inputs, basis.grid + 1))


def _equal_shares(ends: Array, values: Array, errors: Array | None, grid: int) -> Array:
    """`grid` cells, spaced like the present ones or, given errors at some values, so as to even those out."""
    if errors is None:
        return equidistributed(ends, np.ones(len(ends) - 1), grid, 0)
    densities = np.log(error_masses(ends, values, errors, _ROOT, 1e-8) / (widths := np.diff(ends)))
    smoothed = np.convolve(np.pad(densities, 1, "edge"), [0.2, 0.6, 0.2], "valid")
    return equidistributed(ends, widths * np.exp(smoothed), grid, _EVEN_SHARE)


@torch.no_grad()
def place_knots(model: KAN, places: Array, errors: Array | None, ends: list[Array], grids: tuple[int, int]) -> None:
    """`ends` are as `cells` gives them, and `grids` are for the first layer and for the others.

    A move spoils the last digits, so knots stay where they still serve.
    """
    for index, layer in movable_layers(model).items():
        basis, nodes = layer.basis, model.nodes(torch.from_numpy(places).to(model.input_shift))[index].numpy(force=True)
        assert isinstance(basis, GridBasis)
        old, grid = _knots(basis, layer.in_features), grids[index > 0]
        if index:
            low, high = nodes.min(0), nodes.max(0)
            margin = _MARGIN * (high - low) + 1e-6 * (1 + np.abs(low))
            new = np.linspace(low - margin, high + margin, grid + 1, axis=1)
            is_good = (
                (old[:, 0] < low - margin / 8)
                & (old[:, -1] > high + margin / 8)
                & (np.ptp(old, 1) < 1.5 * np.ptp(new, 1))
            )
        else:
            sources = model.sources(0)
            new = np.array([_equal_shares(ends[source], places[:, source], errors, grid) for source in sources])
            new = np.sort(
                (new - model.input_shift.numpy(force=True)[sources, None])
                / model.input_scale.numpy(force=True)[sources, None]
            )
            is_good = np.isclose(old[:, [0, -1]], new[:, [0, -1]], 0, 1e-9).all(1) & (errors is None)
        if grid != basis.grid or not is_good.all():
            new = np.where(is_good[:, None], old, new) if grid == basis.grid else new
            move_curves(layer, basis.with_knots(new), nodes)
