"""A layer taken apart, so that edits can change its shape and its edges, and put together again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from kanopy.bases import Basis
from kanopy.functions import Function
from kanopy.network.edited_layer import EditedLayer
from kanopy.network.named_edges import Pair
from kanopy.nn import KANLinear


class Named(NamedTuple):
    function: Function
    constants: Tensor  # a, b, c, d and any exponent
    is_trained: bool = True


class Curve(NamedTuple):
    """One learned curve, on a basis for one input."""

    basis: Basis
    coefficients: Tensor  # (size,)
    base_weight: Tensor  # ()


Special = Named | Curve | None  # a named, a frozen or a removed edge


@dataclass
class LayerParts:
    basis: Basis
    coefficients: Tensor  # (inputs, size, outputs)
    base_weight: Tensor  # (inputs, outputs); zeros where there is no base term
    bias: Tensor
    special: dict[Pair, Special]
    source: KANLinear  # for its settings
    has_set_curves: bool = False

    @classmethod
    def of(cls, layer: KANLinear) -> Self:
        coefficients, base_weight, bias = layer.weights()
        zeros = torch.zeros_like(coefficients[:, 0])
        weights = coefficients, zeros if base_weight is None else base_weight, zeros[0] if bias is None else bias
        coefficients, base_weight, bias = (weight.detach().clone() for weight in weights)
        parts = cls(layer.basis, coefficients, base_weight, bias, {}, layer)
        if isinstance(layer, EditedLayer):
            parts.has_set_curves, parts.special = bool(layer.has_set_curves), dict.fromkeys(layer.masked)
            for pair, curve in zip(layer.frozen_pairs, layer.frozen, strict=True):
                parts.special[pair] = cls.of(curve).curve((0, 0))
            for pair, function in layer.named.functions.items():
                constants = layer.named.constants(pair)
                parts.special[pair] = Named(function, constants.detach().clone(), constants.requires_grad)
        return parts

    def curve(self, pair: Pair) -> Curve:
        i, j = pair
        return Curve(self.basis.for_inputs([i]), self.coefficients[i, :, j].clone(), self.base_weight[i, j].clone())

    def content(self, pair: Pair) -> Special:
        return self.special[pair] if pair in self.special else self.curve(pair)

    def is_frozen(self, pair: Pair) -> bool:
        content = self.special.get(pair)
        return isinstance(content, Curve) or (isinstance(content, Named) and not content.is_trained)

    def present(self) -> Tensor:
        """Which edges have not been removed, (inputs, outputs)."""
        present = torch.ones(self.base_weight.shape, dtype=torch.bool, device="cpu")
        for pair, content in self.special.items():
            present[pair] = content is not None
        return present

    def select(self, inputs: Sequence[int | None] | None = None, outputs: Sequence[int | None] | None = None) -> None:
        """Keep these inputs and outputs, in this order. None adds one, with curves of zero."""
        rows = range(self.base_weight.shape[0]) if inputs is None else inputs
        columns = range(self.base_weight.shape[1]) if outputs is None else outputs
        self.basis = self.basis.for_inputs([row or 0 for row in rows])
        self.coefficients = _taken(_taken(self.coefficients, 0, rows), 2, columns)
        self.base_weight = _taken(_taken(self.base_weight, 0, rows), 1, columns)
        self.bias = _taken(self.bias, 0, columns)
        row_of, column_of = ({old: new for new, old in enumerate(chosen_places)} for chosen_places in (rows, columns))
        self.special = {
            (row_of[i], column_of[j]): content
            for (i, j), content in self.special.items()
            if i in row_of and j in column_of
        }

    @torch.no_grad()
    def layer(self) -> KANLinear:
        source, like = self.source, self.coefficients
        options: dict[str, Any] = {"generator": torch.Generator(), "device": like.device, "dtype": like.dtype}
        arguments = len(like), like.shape[2], self.basis, source.base, True, source.backend
        if not (self.has_set_curves or self.special):
            return self._filled(KANLinear(*arguments, **options))
        edits = [(*pair, None if content is None else content[0]) for pair, content in self.special.items()]
        layer = EditedLayer(*arguments, edits=edits, **options)
        layer.has_set_curves.fill_(self.has_set_curves)
        for pair, content in self.special.items():
            if isinstance(content, Named):
                layer.named.constants(pair).requires_grad_(content.is_trained).copy_(content.constants)
            elif content is not None:
                _fill(layer.frozen[layer.frozen_pairs.index(pair)], *content)
            like[pair[0], :, pair[1]] = self.base_weight[pair] = 0
        return self._filled(layer)

    def _filled(self, layer: KANLinear) -> KANLinear:
        """With these weights, of which those stay untrained that the user had made so."""
        _fill(layer, self.basis, self.coefficients, self.base_weight)
        assert layer.bias is not None
        layer.bias.copy_(self.bias)
        had_curves = not isinstance(self.source, EditedLayer) or self.source.has_own_curves
        held = dict(self.source.named_parameters())
        for name, parameter in layer.named_parameters():
            if name in held and (name == "bias" or (had_curves and not name.startswith(("named.", "frozen.")))):
                parameter.requires_grad_(parameter.requires_grad and held[name].requires_grad)
        return layer.train(self.source.training)


def _fill(layer: KANLinear, basis: Basis, coefficients: Tensor, base_weight: Tensor) -> None:
    for own, given in zip(layer.basis.parameters(), basis.parameters(), strict=True):
        own.copy_(given)
    layer.coefficients.copy_(coefficients.view_as(layer.coefficients))
    if layer.base_weight is not None:
        layer.base_weight.copy_(base_weight)


def _taken(tensor: Tensor, axis: int, places: Sequence[int | None]) -> Tensor:
    padded = torch.cat([tensor, torch.zeros_like(tensor.narrow(axis, 0, 1))], axis)
    index = [tensor.shape[axis] if place is None else place for place in places]
    return padded.index_select(axis, torch.tensor(index, device=tensor.device))
