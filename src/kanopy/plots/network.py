"""A network with each edge's curve drawn on it, and panels of the edges that matter most."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from kanopy.arrays import default_names
from kanopy.checks import distinct_names, whole_number
from kanopy.network import KAN, Attribution, Edge, LayerParts, Named, attribute, checked_rows, locate, node_values
from kanopy.plots.layouts import Key, Layout, arrange

CURVE_COLOUR, NAMED_COLOUR = "#1f3a5f", "#d1495b"
_MAX_NODES = 24  # drawn at one depth
_PANELS, _PANEL_INCHES = 8, (3.1, 2.3)
_POINTS = 100
_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


class _NotebookFigure(Figure):
    """A notebook shows a plain figure only if pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def plot(
    model: KAN,
    x: Any,
    names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    panels: int | None = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw each curve over the values that it takes on `x`. Fainter edges matter less, and named edges are red.

    Args:
        names, output_names: by default the model's own, or x1, x2, ... and y.
        panels: how many of the most important edges to draw again with axes, in the user's units, above a histogram
            of the data. By default eight for a large network, and none for a small one.
        figure: to draw in, such as `plt.figure()` for a window. By default a new one, which pyplot does not hold.
    """
    view = _View(model, checked_rows(model, x, 2), names, output_names)
    layout, is_large = arrange(view.shown[0], view.groups(), set(view.scores))
    count = _PANELS * is_large if panels is None else whole_number("panels", panels, 0, 48)
    chosen = sorted(view.scores, key=lambda key: -view.scores[key])[:count]

    points = np.array([*layout.boxes.values(), *(point for nodes in layout.nodes for point in nodes.values())])
    inch = float(np.clip(9 / (np.ptp(points, axis=0).max() + 1), 0.42, 0.9))  # for one unit
    before, after = (0.3 + 0.085 * max(map(len, view.labels[end])) / inch for end in (0, -1))
    low = points.min(0) - [0.4 + before, 0.8 + after * layout.ends_downwards]
    high = np.add(points.max(0), [0.7 + after * (not layout.ends_downwards), 0.8])
    width, height = (high - low) * inch
    rows = min(len(chosen), max(2, round(height / _PANEL_INCHES[1])))
    columns = -(-len(chosen) // max(rows, 1))
    whole = width + columns * _PANEL_INCHES[0], max(height, rows * _PANEL_INCHES[1])

    figure = figure or _NotebookFigure()
    figure.set_size_inches(whole)
    axes = figure.add_axes((0, 0, width / whole[0], 1), xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect=1)
    axes.set_axis_off()
    _draw_edges(axes, view, layout)
    _draw_nodes(axes, view, layout)
    for number, key in enumerate(chosen):
        cell = np.array([_PANEL_INCHES[0], whole[1] / rows])
        corner = [width, whole[1] - cell[1]] + cell * [number % columns, -(number // columns)] + [0.75, 0.55]
        _draw_panel(figure.add_axes((*(corner / whole), *((cell - [0.9, 0.9]) / whole))), view, key)
    return figure


class _View:
    """What is drawn: the nodes that score highest, and the edges among them."""

    def __init__(self, model: KAN, x: torch.Tensor, names: Any, output_names: Any) -> None:
        self.model, self.values, self.parts = model, node_values(model, x), list(map(LayerParts.of, model.layers))
        scores: Attribution = attribute(model, x)
        ranked = [np.argsort(-node, kind="stable")[:_MAX_NODES].tolist() for node in scores.nodes]
        self.shown = [sorted(nodes) for nodes in ranked]
        inputs, *hidden, outputs = model.widths
        usual = ["y"] if outputs == 1 else [f"y{n + 1}" for n in range(outputs)]
        labels = [
            distinct_names("names", names, inputs) or model.input_names or default_names(inputs),
            *([f"node {depth},{n}" for n in range(width)] for depth, width in enumerate(hidden, 1)),
            distinct_names("output_names", output_names, outputs) or model.output_names or usual,
        ]
        self.labels = [[label if len(label) <= 28 else label[:27] + "…" for label in depth] for depth in labels]
        self.scores: dict[Key, float] = {}
        for index, (parts, groups) in enumerate(zip(self.parts, self.groups(), strict=True)):
            present, sums = parts.present().tolist(), [place for group in groups.values() for place in group]
            for i, source in enumerate(model.sources(index)):
                if source in self.shown[index]:
                    self.scores |= {(index, source, j): scores.edges[index][source, j] for j in sums if present[i][j]}

    def groups(self) -> list[dict[int, range]]:
        sums = [self.model.sums_of_nodes(index) for index in range(len(self.parts))]
        return [{node: total[node] for node in nodes} for total, nodes in zip(sums, self.shown[1:], strict=True)]

    @torch.no_grad()
    def curves(self, layer: int) -> np.ndarray:
        """(points, inputs, outputs), across each input's range."""
        low, high, _ = self.values[layer]
        points = torch.lerp(low, high, torch.linspace(0, 1, _POINTS).to(low).unsqueeze(1))
        return self.model.layers[layer].curves(points.to(self.model.input_shift)).cpu().double().numpy(force=True)

    def name_of(self, key: Key) -> str | None:
        layer, pair = locate(self.model, key)
        content = self.parts[layer].special.get(pair)
        return content.function.name if isinstance(content, Named) else None


def _draw_edges(axes: Axes, view: _View, layout: Layout) -> None:
    curves = [view.curves(index) for index in range(len(view.parts))]
    tops = [max((s for key, s in view.scores.items() if key[0] == index), default=0) for index in range(len(curves))]
    lines, colours, wires, wire_colours = [], [], [], []
    for key, centre in layout.boxes.items():
        name, (layer, pair) = view.name_of(key), locate(view.model, key)
        share = view.scores[key] / (tops[layer] or 1)
        opacity = 0.12 + 0.88 * np.tanh(2.5 * share)
        heights = np.ma.masked_invalid(curves[layer][:, pair[0], pair[1]])
        # An edge that is next to nothing is drawn flat, not blown up into a shape.
        stretch = min(1, 300 * share) / max(heights.ptp(), 1e-30)
        heights = (heights - (heights.max() + heights.min()) / 2) * stretch
        lines.append(centre + np.column_stack([np.linspace(-0.42, 0.42, _POINTS), 0.72 * heights.filled(np.nan)]))
        colours.append(to_rgba(NAMED_COLOUR if name else CURVE_COLOUR, opacity))
        wires += layout.wires[key]
        wire_colours += [to_rgba(colours[-1], 0.7 * opacity)] * len(layout.wires[key])
        if name:
            style: dict[str, Any] = {"color": NAMED_COLOUR, "size": 8, "va": "top", "parse_math": False, "zorder": 5}
            high_left = heights[: _POINTS // 3].max() > heights[-_POINTS // 3 :].max()
            across, side = (0.46, "right") if high_left else (-0.46, "left")
            axes.text(centre[0] + across, centre[1] + 0.47, name, ha=side, **style)
    boxes = [_SQUARE + centre for centre in layout.boxes.values()]
    axes.add_collection(LineCollection(wires, colors=wire_colours, linewidths=1.2, zorder=1), autolim=False)
    axes.add_collection(PolyCollection(boxes, facecolors="white", edgecolors=colours, linewidths=0.6, zorder=2), False)
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=1.8, zorder=3), autolim=False)


def _draw_nodes(axes: Axes, view: _View, layout: Layout) -> None:
    def discs(centres: list[Any], size: float) -> None:
        style: dict[str, Any] = {"facecolors": "white", "edgecolors": "black", "offset_transform": axes.transData}
        offsets = np.reshape(centres, (-1, 2))
        axes.add_collection(EllipseCollection(size, size, 0, units="xy", offsets=offsets, zorder=4, **style), False)

    axes.add_collection(LineCollection(layout.factors, colors="black", linewidths=1), autolim=False)
    if layout.factors:
        discs([factor for factor, _ in layout.factors], 0.16)
    discs([point for nodes in layout.nodes for point in nodes.values()], 0.46)
    text: dict[str, Any] = {"parse_math": False, "va": "center", "zorder": 5}
    below: dict[str, Any] = {**text, "va": "top"}
    for depth, nodes in enumerate(layout.nodes):
        for node, (x, y) in nodes.items():
            is_product = depth and len(view.model.sums_of_nodes(depth - 1)[node]) > 1
            mark = "\N{MULTIPLICATION SIGN}" if is_product else str(node)
            axes.text(x, y, mark, ha="center", size=7 + 4 * is_product, **text)
            if depth == 0:
                axes.text(x - 0.35, y, view.labels[0][node], ha="right", **text)
            elif depth == len(view.parts) and layout.ends_downwards:
                axes.text(x, y - 0.35, view.labels[-1][node], ha="center", rotation=90, **below)
            elif depth == len(view.parts):
                axes.text(x + 0.35, y, view.labels[-1][node], ha="left", **text)
    if max(view.model.widths) > _MAX_NODES:
        note = f"The {_MAX_NODES} most important nodes at each depth of {view.model.widths}"
        axes.text(0.5, 1, note, transform=axes.transAxes, ha="center", va="top", size=8)


def _draw_panel(axes: Axes, view: _View, key: Key) -> None:
    place, name = locate(view.model, key), view.name_of(key)
    edge = Edge.of(view.model, view.parts[place.layer], place)
    values = edge.units.shift + edge.units.scale * view.values[place.layer].of(place.pair[0]).numpy()
    points = np.linspace(values[0], values[-1], 3 * _POINTS)
    axes.plot(points, edge(points), color=NAMED_COLOUR if name else CURVE_COLOUR)
    axes.set_ylim(axes.get_ylim())  # or the histogram's foot would pull the axis to zero
    counts, bins = np.histogram(values[1:-1], np.linspace(values[0], values[-1], 31))
    axes.stairs(
        0.25 * counts / counts.max(), bins, fill=True, color="0.85", transform=axes.get_xaxis_transform(), zorder=0
    )
    sums = view.model.sums_of_nodes(place.layer)
    node = next(node for node, places in enumerate(sums) if key[2] in places)
    target = ("to " if len(sums[node]) == 1 else "a factor of ") + view.labels[place.layer + 1][node]
    axes.set_title(
        f"{key}{f' {name}' if name else ''}: score {view.scores[key]:.2g}", size=9, parse_math=False, loc="right"
    )
    axes.set_xlabel(view.labels[place.layer][key[1]], size=9, parse_math=False)
    axes.set_ylabel(target, size=9, parse_math=False)
    axes.tick_params(labelsize=8)
    axes.locator_params(nbins=4)
    for axis in axes.xaxis, axes.yaxis:
        axis.get_offset_text().set_fontsize(7)
    axes.ticklabel_format(scilimits=(-3, 6))
    axes.spines[["top", "right"]].set_visible(False)
