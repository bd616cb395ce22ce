"""One edge, read out of a model."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from kanopy.arrays import Array
from kanopy.bases import BSpline
from kanopy.kernels import Edges, Operands, sum_edges
from kanopy.network.access import Place, locate
from kanopy.network.kan import KAN
from kanopy.network.named_edges import named_curve
from kanopy.network.parts import Curve, LayerParts, Named, Special


class Units(NamedTuple):
    """How an edge looks from outside: it takes shift + scale * node, and gives its value times `gain`."""

    shift: float
    scale: float
    gain: float

    @classmethod
    def at(cls, model: KAN, place: Place) -> "Units":
        layer, (i, j) = place
        shift, scale, gain = 0.0, 1.0, 1.0
        if layer == 0:
            shift, scale = (scaling[model.sources(0)[i]].item() for scaling in (model.input_shift, model.input_scale))
        if layer == len(model.layers) - 1:  # a product's first factor carries the scale for all of them
            firsts = [sums.start for sums in model.sums_of_nodes(layer)]
            gain = model.output_scale[firsts.index(j)].item() if j in firsts else 1.0
        return cls(shift, scale, gain)

    def outer_constants(self, constants: Tensor) -> dict[str, float]:
        a, b, c, d, *exponent = constants.tolist()
        outer = a / self.scale, b - a * self.shift / self.scale, c * self.gain, d * self.gain, *exponent
        return dict(zip("abcdp", outer, strict=False))

    def inner_constants(self, constants: list[float]) -> Tensor:
        a, b, c, d, *exponent = constants
        inner = [a * self.scale, b + a * self.shift, c / self.gain, d / self.gain, *exponent]
        return torch.tensor(inner, dtype=torch.float64, device="cpu")


class Edge:
    """A copy of one edge's curve. Call it on an array.

    An edge from an input takes the user's units, and one into an output gives them.

    Attributes:
        kind: "curve", "named" or "removed".
        is_frozen: whether training leaves it alone.
        function, constants: of a named edge, f's name and the a, b, c, d and any exponent p in c * f(a*x + b) + d.
    """

    def __init__(self, content: Special, base: str | None, units: Units, is_frozen: bool = False) -> None:
        self._base, self.units, self.is_frozen = base, units, is_frozen
        self.kind = "removed" if content is None else "named" if isinstance(content, Named) else "curve"
        self.function: str | None = None
        self.constants: dict[str, float] = {}
        if isinstance(content, Named):
            self.function = content.function.name
            self.constants = units.outer_constants(content.constants)
            content = content._replace(constants=content.constants.cpu().double())
        elif content is not None:
            basis = copy.deepcopy(content.basis).exact()
            content = Curve(basis, content.coefficients.cpu().double(), content.base_weight.cpu().double())
        self._content = content

    @classmethod
    def of(cls, model: KAN, parts: LayerParts, place: Place) -> "Edge":
        return cls(parts.content(place.pair), parts.source.base, Units.at(model, place), parts.is_frozen(place.pair))

    def __call__(self, x: ArrayLike) -> Array:
        points = torch.as_tensor(x.detach().cpu() if isinstance(x, Tensor) else x, dtype=torch.float64)
        nodes = (points.flatten() - self.units.shift) / self.units.scale
        return (self.in_model_units(nodes) * self.units.gain).view(points.shape).numpy()

    @torch.no_grad()
    def in_model_units(self, nodes: Tensor) -> Tensor:
        """The curve in the model's own units, at a vector of float64 values."""
        content = self._content
        if content is None:
            return torch.zeros_like(nodes)
        if isinstance(content, Named):
            return named_curve(content.function, content.constants, nodes)
        base_weight = content.base_weight.view(1, 1) if self._base else None
        operands = Operands(nodes.reshape(-1, 1), content.coefficients.view(1, -1, 1), base_weight)
        return sum_edges(Edges(content.basis.expansion(), self._base), operands)[:, 0]

    @property
    def spline(self) -> Any:
        """The curve less its base term as a `scipy.interpolate.BSpline`, with the straight lines past both ends."""
        from scipy.interpolate import make_lsq_spline

        if not isinstance(self._content, Curve) or not isinstance(self._content.basis, BSpline):
            what = f"on a {type(self._content.basis).__name__}" if isinstance(self._content, Curve) else self.kind
            raise ValueError(f"only a curve on a BSpline has a spline, but this edge is {what}")
        degree, knots = self._content.basis.degree, self._content.basis.knots[0].numpy()
        knots = self.units.shift + self.units.scale * np.r_[2 * knots[0] - knots[1], knots, 2 * knots[-1] - knots[-2]]
        ends, within = np.unique(knots), (np.arange(degree + 1) + 0.5) / (degree + 1)
        points = (ends[:-1, None] + np.diff(ends)[:, None] * within).ravel()
        repeats = np.ones(len(knots), int)
        repeats[[1, -2]], repeats[[0, -1]] = max(degree - 1, 1), degree + 1  # a tangent joins with one derivative
        values = Edge(self._content, None, self.units)(points)
        return make_lsq_spline(points, values, knots.repeat(repeats), degree)

    def __repr__(self) -> str:
        constants = "".join(f", {name}={value:.4g}" for name, value in self.constants.items())
        return f"Edge({self.function or self.kind}{constants}{', frozen' * self.is_frozen})"


def edge(model: KAN, edge: tuple[int, int, int]) -> Edge:
    """A copy of one edge's curve, to call on an array.

    An edge is (layer, from, to), counted from 0. After the sum nodes, `to` counts each factor of each product.

    >>> edge(KAN([2, 1], seed=0), (0, 1, 0))([-0.5, 0.0, 0.5]).shape
    (3,)
    """
    place = locate(model, edge)
    return Edge.of(model, LayerParts.of(model.layers[place.layer]), place)
