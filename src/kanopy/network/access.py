"""What every edit and inspection starts with: a checked model, rows and edge, and the values at a node."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from kanopy.arrays import as_tensor, check_finite
from kanopy.checks import whole_number
from kanopy.devices import to_device
from kanopy.network.kan import KAN
from kanopy.network.named_edges import Pair

_SAMPLE_ROWS = 4096


class Place(NamedTuple):
    layer: int
    pair: Pair  # within the layer, whose inputs are fewer than the columns once some are pruned


def checked_model(model: Any) -> KAN:
    if not isinstance(model, KAN):
        raise TypeError(f"model must be a kanopy.KAN, but got a {type(model).__name__}")
    return model


def checked_rows(model: Any, x: Any, least: int = 1) -> Tensor:
    rows = checked_model(model).as_rows("x", x)
    check_finite("x", rows, model.input_shift.dtype)
    if len(rows) < least:
        raise ValueError(f"x needs at least {least} rows, to show what varies" if len(rows) else "x has no rows")
    return rows


def checked_targets(model: KAN, y: Any, rows: int) -> Tensor:
    targets, shape = as_tensor("y", y), (rows, model.widths[-1])
    if (targets.unsqueeze(1) if targets.ndim == 1 else targets).shape != shape:
        raise ValueError(f"y must have shape {shape}, but has shape {tuple(targets.shape)}")
    check_finite("y", targets)
    return targets.reshape(shape)


def locate(model: Any, edge: Any) -> Place:
    if not hasattr(edge, "__len__") or len(edge) != 3:
        raise ValueError(f"an edge is (layer, from, to), counted from 0, but got {edge!r}")
    name = f"in the edge {tuple(edge)},"
    layer = whole_number(f"{name} the layer", edge[0], 0, len(checked_model(model).layers) - 1)
    start = whole_number(f"{name} the start", edge[1], 0, model.widths[layer] - 1)
    end = whole_number(f"{name} the end", edge[2], 0, model.layers[layer].out_features - 1)
    if start not in model.sources(layer):
        raise ValueError(f"there is no edge {tuple(edge)}: input {start} has been pruned")
    return Place(layer, (model.sources(layer).index(start), end))


def sample_rows(count: int, most: int = _SAMPLE_ROWS) -> Tensor:
    """All rows or, of many, the same random ones each time."""
    if count <= most:
        return torch.arange(count, device="cpu")
    return torch.randint(count, (most,), generator=torch.Generator().manual_seed(0), device="cpu")


def node_chunks(model: KAN, x: Tensor, rows: int | None = None) -> Any:
    """The nodes and sums of each chunk of rows in turn."""
    for chunk in x.split(rows or model.rows_at_once()):
        with torch.no_grad():
            nodes, sums = model.nodes_and_sums(to_device(chunk, model.input_shift.device))
        if not all(node.isfinite().all() for node in nodes):
            raise ValueError("the model's nodes are not finite on x; a named edge may be outside its domain there")
        yield nodes, sums


class NodeValues(NamedTuple):
    """What one layer's inputs were on some data, in float64 on the CPU."""

    low: Tensor  # (inputs,), over all rows
    high: Tensor
    sample: Tensor  # (rows, inputs), on the `sample_rows`

    def of(self, node: int) -> Tensor:
        """One node's sampled values with both extremes, in rising order."""
        return torch.cat([self.low[[node]], self.sample[:, node].sort().values, self.high[[node]]])


def node_values(model: KAN, x: Tensor, scanned: slice = slice(None)) -> list[NodeValues]:
    """The extremes are those of the `scanned` rows."""
    ends = [[torch.stack(node.aminmax(dim=0)) for node in nodes] for nodes, _ in node_chunks(model, x[scanned])]
    extremes = [torch.cat(layer).cpu().double().aminmax(dim=0) for layer in zip(*ends, strict=True)]
    samples, _ = next(node_chunks(model, x[sample_rows(len(x))], _SAMPLE_ROWS))
    return [NodeValues(*extreme, rows.cpu().double()) for extreme, rows in zip(extremes, samples, strict=True)]
