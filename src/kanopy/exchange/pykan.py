"""A model of pykan's as a `KAN` that computes the same."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kanopy.bases import BSpline
from kanopy.exchange.pykan_files import SavedLayer, read_model
from kanopy.functions import Function, find_function
from kanopy.network import KAN, LayerParts, Named

# pykan's own. Any other name is a user's, and may mean something else than the library's function of that name.
_NAMES = (
    "x x^2 x^3 x^4 x^5 1/x 1/x^2 1/x^3 1/x^4 1/x^5 sqrt x^0.5 1/sqrt(x) 1/x^0.5 exp log abs sin cos tan tanh sgn "
    "arcsin arccos arctan arctanh gaussian"
)


@torch.no_grad()
def from_pykan(prefix: str | PathLike[str], *, functions: Iterable[Function] = ()) -> KAN:
    """Read what pykan's `saveckpt(prefix)` wrote. pykan need not be installed, and nothing in the files is run.

    Args:
        prefix: the path without its `_config.yml` or `_state`.
        functions: one for each name that was given to pykan's `add_symbolic`.
    """
    saved, own = read_model(prefix), {function.name: function for function in map(find_function, functions)}
    if sum(name == "anonymous" for layer in saved.layers for name, _ in layer.named.values()) > 1:
        raise ValueError("several edges are named 'anonymous'; in pykan, give their functions names with add_symbolic")
    layers: list[tuple[SavedLayer, dict[tuple[int, int], Named]]] = []
    offsets = torch.zeros(len(saved.layers[0].knots), dtype=torch.float64)
    for index, given in enumerate(saved.layers):
        layer = _with_rising_knots(given, index)
        doubled = sorted({i for i, j in layer.named if layer.has_curve[i, j]})
        for stage in _with_relay(layer, offsets, doubled) if doubled or offsets.any() else [layer]:
            layers.append((stage, {pair: _named(*edge, own, index) for pair, edge in stage.named.items()}))
        offsets = layer.offsets

    splines = [_splines(saved_layer) for saved_layer, _ in layers]
    nodes = [(len(layer.offsets) - len(layer.arities), len(layer.arities)) for layer, _ in layers]
    widths: list[int | tuple[int, int]] = [len(layers[0][0].knots), *nodes]
    arities = [arity for layer, _ in layers for arity in layer.arities]
    model = KAN(widths, [basis for basis, _ in splines], saved.base, 0, torch.float64, product_arity=arities)
    for index, ((layer, named), (basis, coefficients)) in enumerate(zip(layers, splines, strict=True)):
        removed = dict.fromkeys(map(tuple, (~layer.has_curve).nonzero().tolist()))
        parts = LayerParts(
            basis, coefficients, layer.base_weight, layer.bias, {**removed, **named}, model.layers[index]
        )
        model.layers[index] = parts.layer()
    model.output_shift.copy_(offsets)
    model.is_fitted.fill_(True)
    return model.to(saved.dtype)


def _named(name: str, constants: Tensor, own: Mapping[str, Function], layer: int) -> Named:
    if name in own:
        return Named(own[name], constants)
    if name == "x^1.5":
        return Named(find_function("x^p"), pad(constants, (0, 1), value=1.5))
    if name in _NAMES.split():
        return Named(find_function(name), constants)
    raise ValueError(
        f"an edge of layer {layer} is named {name!r}, and pykan saves no more of it than that: pass a "
        "kanopy.Function of that name in functions=[...]"
    )


def _with_rising_knots(layer: SavedLayer, index: int) -> SavedLayer:
    """A node that was constant has all its knots in one place, and then pykan's splines are zero."""
    coefficients = layer.coefficients * (layer.knots.diff() != 0).any(1).view(-1, 1, 1)
    is_tied = (layer.knots.diff() <= 0).any(1)
    for node in (is_tied & coefficients.flatten(1).any(1)).nonzero()[:1]:
        raise ValueError(
            f"the knots of node {node.item()} in layer {index} do not rise, so pykan's curves there are no splines; "
            "in pykan, prune the node, or update the grid with a grid_eps above 0"
        )
    even = torch.linspace(-1, 1, layer.knots.shape[1], dtype=torch.float64)
    return replace(layer, knots=layer.knots.where(~is_tied.unsqueeze(1), even), coefficients=coefficients)


def _splines(layer: SavedLayer) -> tuple[BSpline, Tensor]:
    """Splines whose domain spans pykan's outer knots too. They reach zero within it, so their tangents are zero."""
    degree = layer.knots.shape[1] - layer.coefficients.shape[1] - 1
    spare = int(degree < 2)  # such a spline still has a slope at its last knot
    knots = np.pad(layer.knots.numpy(), ((0, 0), (spare, spare)), "reflect", reflect_type="odd")
    return BSpline(degree=degree, knots=knots), pad(layer.coefficients, (0, 0, degree + spare, degree + spare))


def _with_relay(layer: SavedLayer, offsets: Tensor, doubled: list[int]) -> list[SavedLayer]:
    """The layer, after one of straight edges that does two things for which a `KAN` has no other place.

    It adds the offsets of products, and copies the `doubled` nodes, from which an edge is both a curve and a function.
    """
    inputs = len(layer.knots)
    sources, copies = [*range(inputs), *doubled], {node: inputs + number for number, node in enumerate(doubled)}
    nothing = offsets.new_zeros(inputs, len(sources))
    relay = SavedLayer(
        layer.knots,
        nothing.unsqueeze(1).repeat(1, layer.coefficients.shape[1], 1),
        nothing,
        nothing.bool(),
        {(i, j): ("x", offsets.new_tensor([1, 0, 1, 0])) for j, i in enumerate(sources)},
        offsets[sources],
        [],
        nothing[0].clone(),
    )
    widened = replace(
        layer,
        knots=layer.knots[sources],
        coefficients=pad(layer.coefficients, (0, 0, 0, 0, 0, len(doubled))),
        base_weight=pad(layer.base_weight, (0, 0, 0, len(doubled))),
        has_curve=pad(layer.has_curve, (0, 0, 0, len(doubled))),
        named={(copies[i] if layer.has_curve[i, j] else i, j): edge for (i, j), edge in layer.named.items()},
    )
    return [relay, widened]
