"""Where a network's nodes, curves and wires go. A curve's box is one unit wide and high."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

Point = tuple[float, float]
Key = tuple[int, int, int]  # (layer, from, to)
_PITCH = 1.18
_MAX_IN_A_COLUMN = 15


@dataclass
class Layout:
    nodes: list[dict[int, Point]] = field(default_factory=list)  # by depth and number
    factors: list[tuple[Point, Point]] = field(default_factory=list)  # each with the product that it feeds
    boxes: dict[Key, Point] = field(default_factory=dict)
    wires: dict[Key, list[list[Point]]] = field(default_factory=dict)
    ends_downwards: bool = False

    def add_nodes(self, sums: dict[int, Point], groups: dict[int, range], step: Point) -> None:
        """A sum node lies where its edges meet, and a product one step on from its factors."""
        nodes = {}
        for node, places in groups.items():
            x, y = np.mean([sums[place] for place in places], axis=0) + np.multiply(step, len(places) > 1)
            nodes[node] = x, y
            self.factors += [(sums[place], nodes[node]) for place in places if len(places) > 1]
        self.nodes.append(nodes)


def arrange(inputs: list[int], layers: Sequence[dict[int, range]], edges: set[Key]) -> tuple[Layout, bool]:
    """`layers` map the nodes to draw to their sums. Also says whether the network is a large one."""
    most = max(sum(key[0] == index for key in edges) for index in range(len(layers)))
    is_large = max(most, len(inputs), *(sum(map(len, layer.values())) for layer in layers)) > _MAX_IN_A_COLUMN
    return _staircase(inputs, layers, edges) if is_large else _columns(inputs, layers, edges, most), is_large


def _columns(inputs: list[int], layers: Sequence[dict[int, range]], edges: set[Key], most: int) -> Layout:
    """Left to right, with each layer's curves in one column."""
    height, gap = _PITCH * max(most, 0.6 * len(inputs), 2), max(1.6, 0.22 * most)

    def spread(items: Sequence[int] | Sequence[Key], x: float) -> dict[object, Point]:
        return {item: (x, -height * (place + 0.5) / len(items)) for place, item in enumerate(items)}

    layout, x = Layout(), 0.0
    layout.nodes.append(dict(zip(inputs, spread(inputs, x).values(), strict=True)))
    for index, groups in enumerate(layers):
        places = [place for group in groups.values() for place in group]
        sums = dict(zip(places, spread(places, x + 2 * gap).values(), strict=True))
        keys = sorted(key for key in edges if key[0] == index)
        for key, (middle, y) in zip(keys, spread(keys, x + gap).values(), strict=True):
            layout.boxes[key] = middle, y
            layout.wires[key] = [[layout.nodes[-1][key[1]], (middle - 0.5, y)], [(middle + 0.5, y), sums[key[2]]]]
        layout.add_nodes(sums, groups, (0.9, 0))
        x = max(point[0] for point in layout.nodes[-1].values())
    return layout


def _staircase(inputs: list[int], layers: Sequence[dict[int, range]], edges: set[Key]) -> Layout:
    """Each layer is a grid, entered along its rows and left along its columns or the reverse, so no wires cross."""
    layout = Layout([{node: (0, -_PITCH * place) for place, node in enumerate(inputs)}])
    for index, groups in enumerate(layers):
        along = np.array([0.0, -1.0] if index % 2 else [1.0, 0.0])
        across = -along[::-1]
        starts = {node: np.array(point) for node, point in layout.nodes[-1].items()}
        first, last = (max(point @ axis for point in starts.values()) + 1.1 for axis in (along, across))
        lanes = {place: first + _PITCH * n for n, place in enumerate(p for group in groups.values() for p in group)}
        sums = {place: tuple(lane * along + last * across) for place, lane in lanes.items()}
        for (node, start), (place, lane) in product(starts.items(), lanes.items()):
            if (key := (index, node, place)) in edges:
                layout.boxes[key] = tuple(lane * along + (start @ across) * across)
                layout.wires[key] = [[tuple(start), layout.boxes[key], sums[place]]]
        layout.add_nodes(sums, groups, tuple(0.8 * across))
        layout.ends_downwards = not index % 2
    return layout
