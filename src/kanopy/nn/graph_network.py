"""A whole network for the nodes of a graph."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast

import torch
from torch import Tensor

from kanopy.checks import one_of, share, whole_number
from kanopy.nn.graph import KANGCNConv, KANGINConv
from kanopy.nn.projection import BasisChoice, activation_for, module_list, settings_of

_LAYERS: dict[str, Any] = {"gcn": KANGCNConv, "gin": KANGINConv}


class GraphKAN(torch.nn.Module):
    """Takes node features and an `edge_index`, and gives a row of outputs or logits for each node.

    Args:
        widths: the features, and then each layer's outputs.
        layer: "gcn" or "gin".
        basis: one for all layers, or a list with one for each. A ReLU comes before each linear layer but the first.
        dropout: on each layer's inputs.

    >>> GraphKAN([5, 16, 3])(torch.randn(4, 5), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([4, 3])
    """

    def __init__(
        self,
        widths: Sequence[int],
        layer: str = "gcn",
        basis: BasisChoice | Sequence[BasisChoice] = None,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.widths = [whole_number("each width", width) for width in widths]
        self.layer, self.dropout = one_of("layer", layer, _LAYERS), share("dropout", dropout)
        is_list = isinstance(basis, list | tuple)
        bases = cast(Sequence[BasisChoice], basis if is_list else [basis] * (len(widths) - 1))
        if len(widths) < 2 or len(bases) != len(widths) - 1:
            raise ValueError(f"there must be a layer, and a basis for each, but got widths {widths} and {len(bases)}")
        pairs = zip(pairwise(self.widths), bases, strict=True)
        self.layers = module_list(_LAYERS[layer](*sizes, own_basis) for sizes, own_basis in pairs)
        self.preparations = torch.nn.ModuleList(
            torch.nn.Sequential(activation_for(own_basis) if place else torch.nn.Identity(), torch.nn.Dropout(dropout))
            for place, own_basis in enumerate(bases)
        )

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        for prepare, layer in zip(self.preparations, self.layers, strict=True):
            x = layer(prepare(x), edge_index, edge_weight)
        return x

    def config(self) -> dict[str, Any]:
        return settings_of(self, "widths layer dropout", basis=[layer.config()["basis"] for layer in self.layers])
