"""Changing one edge. Each edit returns a new model, in which all other edges are as they were."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kanopy.bases import Basis, GridBasis
from kanopy.network.access import Place, checked_rows, locate, node_values
from kanopy.network.edge import Edge, Units
from kanopy.network.kan import KAN
from kanopy.network.parts import Curve, LayerParts, Named, Special
from kanopy.network.refinement import cover_nodes


def with_edges(model: KAN, contents: dict[Place, Special]) -> KAN:
    edited = copy.deepcopy(model)
    for index in {place.layer for place in contents}:
        parts = LayerParts.of(model.layers[index])
        parts.special |= {pair: content for (layer, pair), content in contents.items() if layer == index}
        edited.layers[index] = parts.layer()
    return edited


def freeze_edge(model: KAN, edge: tuple[int, int, int]) -> KAN:
    """A copy in which neither training, refining nor pruning changes this edge."""
    place = locate(model, edge)
    content = LayerParts.of(model.layers[place.layer]).content(place.pair)
    return with_edges(model, {place: content._replace(is_trained=False) if isinstance(content, Named) else content})


def unfreeze_edge(model: KAN, x: Any, edge: tuple[int, int, int]) -> KAN:
    """A copy in which a frozen edge is trained again. A curve moves onto the knots that its layer now has."""
    place = locate(model, edge)
    parts = LayerParts.of(model.layers[place.layer])
    if not parts.is_frozen(place.pair):
        raise ValueError(f"the edge {tuple(edge)} is not frozen")
    content = parts.special[place.pair]
    if isinstance(content, Named):
        return with_edges(model, {place: content._replace(is_trained=True)})
    assert isinstance(content, Curve)
    return _with_curve(model, x, place, Edge.of(model, parts, place).in_model_units, content.base_weight.item())


def unfix_symbolic(model: KAN, x: Any, edge: tuple[int, int, int]) -> KAN:
    """A copy in which a named or removed edge is a learned curve again, as near to what it was as its knots allow."""
    place = locate(model, edge)
    curve = Edge.of(model, LayerParts.of(model.layers[place.layer]), place)
    if curve.kind == "curve":
        raise ValueError(f"the edge {tuple(edge)} is a learned curve already")
    return _with_curve(model, x, place, curve.in_model_units)


def set_edge(model: KAN, x: Any, edge: tuple[int, int, int], curve: Callable[[Any], Any]) -> KAN:
    """A copy in which the edge is the learned curve nearest to a function of a NumPy array, in the units of `edge`.

    >>> from kanopy import edge
    >>> model = set_edge(KAN([2, 1]), torch.rand(50, 2), (0, 0, 0), lambda x: x**2)
    >>> edge(model, (0, 0, 0))(0.5).round(3)
    np.float64(0.25)
    """
    place = locate(model, edge)
    if not callable(curve):
        raise TypeError(f"curve must be a function of a NumPy array, but got {curve!r}")
    shift, scale, gain = Units.at(model, place)

    def within(nodes: Tensor) -> Tensor:
        values = np.asarray(curve(shift + scale * nodes.numpy()), dtype=np.float64)
        if values.shape not in ((), nodes.shape):
            raise ValueError(f"curve must give a number for each of {len(nodes)} points, but gave shape {values.shape}")
        return torch.tensor(values / gain).expand_as(nodes)

    return _with_curve(model, x, place, within)


@torch.no_grad()
def _with_curve(model: KAN, x: Any, place: Place, curve: Callable[[Tensor], Tensor], base_weight: float = 0) -> KAN:
    values, (i, j) = node_values(model, checked_rows(model, x))[place.layer], place.pair
    data = values.of(i)
    if not curve(data).isfinite().all():
        raise ValueError("the curve is not finite on all the values that the edge takes on x")
    edited = copy.deepcopy(model)
    cover_nodes(edited.layers[place.layer], values, [i])
    parts = LayerParts.of(edited.layers[place.layer])
    basis = parts.basis.for_inputs([i])
    points = _points(basis, data)
    wanted = curve(points)
    if (base := parts.source.edges().base_values(points)) is not None:
        wanted = wanted - base_weight * base
    # Past the data the curve may have no value, and then it is continued level.
    is_known = wanted.isfinite()
    filled = torch.from_numpy(np.interp(points, points[is_known], wanted[is_known])).where(~is_known, wanted)
    parts.coefficients[i, :, j] = basis.fit_curves(
        points[:, None], lambda some: torch.from_numpy(np.interp(some[:, 0], points, filled))[None, :, None]
    ).flatten()
    parts.base_weight[i, j], parts.has_set_curves = base_weight, True
    parts.special.pop(place.pair, None)
    edited.layers[place.layer] = parts.layer()
    return edited


def _points(basis: Basis, data: Tensor) -> Tensor:
    """Points in every interval, so that the fit has full rank, and more where the data are."""
    data = data[torch.linspace(0, len(data) - 1, 256).long()]
    spread = basis.sample_points()[:, 0] if isinstance(basis, GridBasis) else torch.linspace(data[0], data[-1], 256)
    return torch.cat([spread.double(), data]).sort().values
