"""How much each input, node and edge matters."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kanopy.arrays import Array
from kanopy.network.access import checked_rows, node_chunks
from kanopy.network.kan import KAN

_NUMBERS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Attribution:
    """Scores as shares of the outputs' deviation: an edge that gives all of it scores about 1.

    Attributes:
        nodes: a vector for each depth, from the inputs to the outputs.
        edges: for each layer, a matrix (from, to).
    """

    nodes: list[Array]
    edges: list[Array]

    @property
    def inputs(self) -> Array:
        return self.nodes[0]


class _Moments:
    """Mean and deviation over chunks of rows, taken about the first row so that a large offset costs no digits."""

    def __init__(self, first: Tensor) -> None:
        self._origin, self._rows = first[0].clone(), 0
        self._sum = self._squares = torch.zeros(self._origin.shape, dtype=torch.float64, device="cpu")

    def add(self, values: Tensor) -> None:
        offsets = values - self._origin
        self._sum, self._squares = self._sum + offsets.sum(0).cpu(), self._squares + offsets.square_().sum(0).cpu()
        self._rows += len(values)

    def mean(self) -> Tensor:
        return self._origin.cpu() + self._sum / self._rows

    def deviation(self) -> Tensor:
        return (self._squares / self._rows - (self._sum / self._rows).square()).clamp(min=0).sqrt()


class EdgeScores(NamedTuple):
    """Of one layer's own edges, (inputs, outputs)."""

    scores: Tensor
    means: Tensor


def attribute(model: KAN, x: Any) -> Attribution:
    """How much each input, node and edge matters on the rows of `x`, as `.inputs`, `.nodes` and `.edges`.

    Each node shares its score among its edges by their deviations, and scores the sum of the edges that leave it.
    Edges that cancel each other can therefore score above 1.

    >>> attribute(KAN([3, 2, 1], seed=0), torch.rand(50, 3)).inputs.shape
    (3,)
    """
    edges = [layer.scores.numpy() for layer in score_edges(model, checked_rows(model, x, 2))]
    first = np.zeros((model.widths[0], edges[0].shape[1]))
    first[model.sources(0)] = edges[0]
    edges[0] = first
    return Attribution([*(edge.sum(1) for edge in edges), np.ones(model.widths[-1])], edges)


@torch.no_grad()
def score_edges(model: KAN, x: Tensor) -> list[EdgeScores]:
    node_scores, results = torch.ones(model.widths[-1], dtype=torch.float64, device="cpu"), []
    for index, (edges, nodes, leverage) in reversed(list(enumerate(_measure(model, x)))):
        rounding = 10 * torch.finfo(model.input_shift.dtype).eps
        deviations = edges.deviation().where(edges.deviation() > rounding * edges.mean().abs(), 0)
        rates = (node_scores / nodes.deviation()).where(nodes.deviation() > rounding * nodes.mean().abs(), 0)
        owners = model.nodes_of_sums(index)
        results.append(EdgeScores(deviations * rates[owners] * leverage.mean().sqrt(), edges.mean()))
        node_scores = results[-1].scores.sum(1)
    return results[::-1]


def _measure(model: KAN, x: Tensor) -> list[list[_Moments]]:
    """For each layer: its edges, the nodes that it feeds, and the square of each sum's effect on its node."""
    widest = max(layer.edge_count for layer in model.layers)
    moments: list[list[_Moments]] = []
    for nodes, sums in node_chunks(model, x, min(max(1, _NUMBERS_AT_ONCE // widest), model.rows_at_once())):
        for index, layer in enumerate(model.layers):
            values = layer.curves(nodes[index]), nodes[index + 1], _other_factors(model, index, sums[index]).square()
            if index == len(moments):
                moments.append([_Moments(value) for value in values])
            for total, value in zip(moments[index], values, strict=True):
                total.add(value)
    return moments


def _other_factors(model: KAN, layer: int, sums: Tensor) -> Tensor:
    sums = sums.cpu().double()
    others = torch.ones_like(sums)
    for places in model.sums_of_nodes(layer)[model.widths[layer + 1] - len(model.arities[layer]) :]:
        for place in places:
            others[:, place] = sums[:, [other for other in places if other != place]].prod(1)
    return others
