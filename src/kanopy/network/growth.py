"""Making a model larger without changing what it computes."""

import copy
from typing import Any

import torch

from kanopy.bases import BSpline, GridBasis
from kanopy.checks import whole_number
from kanopy.network.access import checked_rows, node_values
from kanopy.network.kan import KAN
from kanopy.network.parts import LayerParts
from kanopy.network.refinement import cover_nodes
from kanopy.nn import KANLinear


@torch.no_grad()
def widen(
    model: KAN, x: Any, depth: int, sums: int = 1, products: int = 0, product_arity: int = 2, seed: int | None = None
) -> KAN:
    """A copy with more nodes at a hidden depth (the first is 1). Their edges start random going in, and zero going out.

    >>> widen(KAN([2, 3, 1]), torch.rand(50, 2), 1, sums=1, products=2).shape()
    [2, (4, 2), 1]
    """
    rows = checked_rows(model, x)
    if len(model.layers) < 2:
        raise ValueError("the model has no hidden nodes to add to; give it some with deepen")
    depth = whole_number("depth", depth, 1, len(model.layers) - 1)
    sums, products = whole_number("sums", sums, 0), whole_number("products", products, 0)
    before, after = (LayerParts.of(layer) for layer in model.layers[depth - 1 : depth + 1])
    inputs, old_sums = before.source.in_features, model.widths[depth] - len(model.arities[depth - 1])

    def spliced(count: int, middle: int, end: int) -> list[int | None]:
        return [*range(old_sums), *[None] * middle, *range(old_sums, count), *[None] * end]

    wider = copy.deepcopy(model)
    cover_nodes(wider.layers[depth - 1], node_values(model, rows)[depth - 1], _without_curves(before))
    before = LayerParts.of(wider.layers[depth - 1])
    shape: list[Any] = [inputs, (sums, products)]
    fresh = KAN(shape, before.basis, before.source.base, seed, product_arity=product_arity).layers[0].to(before.bias)
    outputs = spliced(len(before.bias), sums, products * product_arity)
    before.select(outputs=outputs)
    new = [place for place, old in enumerate(outputs) if old is None]
    before.coefficients[..., new], before.bias[new] = fresh.coefficients, fresh.bias
    nodes = spliced(model.widths[depth], sums, products)
    after.select(inputs=nodes)

    wider.layers[depth - 1], wider.layers[depth] = before.layer(), after.layer()
    wider.widths[depth] = len(nodes)
    wider.arities[depth - 1] += [product_arity] * products
    cover_nodes(wider.layers[depth], node_values(wider, rows)[depth], [i for i, old in enumerate(nodes) if old is None])
    return wider


def _without_curves(parts: LayerParts) -> list[int]:
    """The inputs whose knots can move at no cost."""
    return (~parts.coefficients.flatten(1).any(1)).nonzero().flatten().tolist()


@torch.no_grad()
def deepen(model: KAN, x: Any, depth: int | None = None) -> KAN:
    """A copy with a new spline layer that passes on the nodes at `depth`; by default, the outputs.

    >>> deepen(KAN([2, 3, 1]), torch.rand(50, 2), 1).widths
    [2, 3, 3, 1]
    """
    rows, last = checked_rows(model, x), len(model.layers)
    depth = last if depth is None else whole_number("depth", depth, 0, last)
    neighbour, values = model.layers[min(depth, last - 1)], node_values(model, rows)[depth]
    old, width, like = neighbour.basis, len(values.low), model.input_shift
    basis = BSpline(old.grid, max(old.degree, 1)) if isinstance(old, GridBasis) else BSpline()
    options: dict[str, Any] = {"generator": torch.Generator(), "dtype": like.dtype, "device": like.device}
    layer = KANLinear(width, width, basis, neighbour.base, backend=neighbour.backend, **options).train(model.training)
    for parameter in layer.parameters():
        parameter.zero_()
    cover_nodes(layer, values, list(range(width)))
    layer.coefficients.diagonal(dim1=0, dim2=2).copy_(layer.basis.line_weights()[..., 0].T)

    deeper = copy.deepcopy(model)
    deeper.layers.insert(depth, layer)
    deeper.widths.insert(depth + 1, width)
    deeper.arities.insert(depth, [])
    return deeper
