"""A model's size, layer by layer."""

from dataclasses import dataclass
from typing import NamedTuple

from kanopy.bases import GridBasis
from kanopy.network.access import checked_model
from kanopy.network.kan import KAN
from kanopy.network.parts import Curve, LayerParts, Named


class LayerSummary(NamedTuple):
    curves: int
    named: int
    removed: int
    parameters: int
    trained: int
    operations: int


@dataclass(frozen=True, repr=False)
class Summary:
    """Counts of what is in use. An operation is a multiply-add, or one function's value, for one row."""

    shape: list[int | tuple[int, int]]
    layers: list[LayerSummary]

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def operations(self) -> int:
        return sum(layer.operations for layer in self.layers)

    def __repr__(self) -> str:
        rows: list[tuple[object, ...]] = [("layer", *LayerSummary._fields)]
        rows += [(index, *layer) for index, layer in enumerate(self.layers)]
        rows.append(("all", *map(sum, zip(*self.layers, strict=True))))
        return "\n".join([f"KAN {self.shape}", *("".join(f"{cell:>11}" for cell in row)[6:] for row in rows)])


def summary(model: KAN) -> Summary:
    """The edges, parameters and operations of each layer. Print it for a table.

    >>> summary(KAN([2, 5, 1])).parameters
    141
    """
    pairs = zip(checked_model(model).layers, model.arities, strict=True)
    return Summary(model.shape(), [_count(LayerParts.of(layer), arities) for layer, arities in pairs])


def _count(parts: LayerParts, arities: list[int]) -> LayerSummary:
    layer, has_base = parts.source, parts.source.base is not None
    named = [content for content in parts.special.values() if isinstance(content, Named)]
    frozen = [content.basis for content in parts.special.values() if isinstance(content, Curve)]
    own = parts.present()
    for pair in parts.special:
        own[pair] = False
    # Each group of curves shares the values of its basis: (basis, inputs, curves).
    groups = [(parts.basis, int(own.any(1).sum()), int(own.sum())), *((basis, 1, 1) for basis in frozen)]
    weights, operations = [], 3 * len(named) + sum(arities) - len(arities)
    for basis, inputs, curves in groups:
        shapes = sum(parameter[0].numel() for parameter in basis.parameters())
        weights.append(curves * (basis.size + has_base) + inputs * shapes)
        live = basis.degree + 1 if isinstance(basis, GridBasis) and not shapes else basis.size
        operations += (inputs + curves) * (live + has_base)
    biases = 0 if layer.bias is None else len(layer.bias)
    trained = weights[0] * layer.coefficients.requires_grad + (
        biases if layer.bias is not None and layer.bias.requires_grad else 0
    )
    return LayerSummary(
        curves=int(own.sum()) + len(frozen),
        named=len(named),
        removed=int((~parts.present()).sum()),
        parameters=sum(weights) + biases + sum(len(edge.constants) for edge in named),
        trained=trained + sum(len(edge.constants) for edge in named if edge.is_trained),
        operations=operations,
    )
