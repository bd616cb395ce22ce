"""Taking edges, nodes and inputs out of a model."""

import copy
from typing import Any

import torch

from kanopy.checks import non_negative, whole_number
from kanopy.network.access import checked_rows, locate
from kanopy.network.attribution import EdgeScores, score_edges
from kanopy.network.kan import KAN
from kanopy.network.named_edges import Pair
from kanopy.network.parts import LayerParts


def prune(model: KAN, x: Any, threshold: float = 0.02) -> KAN:
    """A copy without the edges that `attribute` scores at or below `threshold`, or the nodes and inputs left idle.

    A removed edge's mean moves into the bias, and frozen edges stay. The copy still takes the same columns.

    >>> model = KAN([3, 4, 1], seed=0)
    >>> prune(model, torch.rand(100, 3), threshold=0).widths
    [3, 4, 1]
    """
    rows, threshold = checked_rows(model, x, 2), non_negative("threshold", threshold)
    while True:  # each cut changes the scores of what is left
        layers, scored = [LayerParts.of(layer) for layer in model.layers], score_edges(model, rows)
        cuts = []
        for parts, edges in zip(layers, scored, strict=True):
            weak = ((edges.scores <= threshold) & parts.present()).nonzero().tolist()
            cuts.append([(i, j) for i, j in weak if not parts.is_frozen((i, j))])
        for parts, edges, pairs in zip(layers, scored, cuts, strict=True):
            _cut(parts, edges, pairs)
        best = min(edges.scores.max().item() for edges in scored)
        model = _without_idle_nodes(model, layers, f"threshold={threshold:g} (one layer's best score is {best:.3g})")
        if not any(cuts):
            return model


def remove_edge(model: KAN, x: Any, edge: tuple[int, int, int]) -> KAN:
    """A copy in which the edge's mean on `x` has moved into the bias. Every node keeps its number."""
    rows, place = checked_rows(model, x), locate(model, edge)
    parts, edited = LayerParts.of(model.layers[place.layer]), copy.deepcopy(model)
    _cut(parts, score_edges(model, rows)[place.layer], [place.pair])
    edited.layers[place.layer] = parts.layer()
    return _as_trained_as(model, edited)


def remove_node(model: KAN, x: Any, node: tuple[int, int]) -> KAN:
    """A copy without the input or hidden node (depth, number), or what fed only that. Its edges' means stay."""
    rows = checked_rows(model, x)
    if not hasattr(node, "__len__") or len(node) != 2:
        raise ValueError(f"a node is (depth, number), where depth 0 holds the inputs, but got {node!r}")
    depth = whole_number("the node's depth", node[0], 0, len(model.layers) - 1)
    number = whole_number("the node's number", node[1], 0, model.widths[depth] - 1)
    layers = [LayerParts.of(layer) for layer in model.layers]
    pairs = [locate(model, (depth, number, j)).pair for j in range(model.layers[depth].out_features)]
    _cut(layers[depth], score_edges(model, rows)[depth], pairs)
    return _without_idle_nodes(model, layers, f"removing the node {tuple(node)}")


def _cut(parts: LayerParts, edges: EdgeScores, pairs: list[Pair]) -> None:
    for pair in pairs:
        parts.bias[pair[1]] += edges.means[pair].item()
        parts.special[pair] = None


def _without_idle_nodes(model: KAN, layers: list[LayerParts], cause: str) -> KAN:
    pruned = copy.deepcopy(model)
    for index in reversed(range(len(layers))):
        kept = torch.nonzero(layers[index].present().any(1)).flatten().tolist()
        if not kept:
            raise ValueError(f"{cause} would leave no path from the inputs to the outputs")
        layers[index].select(inputs=kept)
        pruned.layers[index] = layers[index].layer()
        if index:
            sums = [model.sums_of_nodes(index - 1)[node] for node in kept]
            layers[index - 1].select(outputs=[place for places in sums for place in places])
            pruned.widths[index] = len(kept)
            pruned.arities[index - 1] = [len(factors) for factors in sums if len(factors) > 1]
        elif len(kept) < model.widths[0]:
            pruned.columns = [model.sources(0)[place] for place in kept]
    return _as_trained_as(model, pruned)


def _as_trained_as(model: KAN, pruned: KAN) -> KAN:
    """Means that move into the biases are no sign of training."""
    pruned.untrained_bias = 0.0 if model.is_trained else pruned.total_bias()
    return pruned
