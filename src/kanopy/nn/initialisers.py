"""Starting weights for a layer's edges."""

import math

import torch
from torch import Tensor

from kanopy.bases import Basis

INITS = ("lines", "normal", "xavier_uniform", "xavier_normal")
_NEAR_ZERO = 0.1


def initial_weights(
    init: str, basis: Basis, shape: torch.Size, fans: tuple[int, int], generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Coefficients of this shape, (inputs, size, outputs), and base weights (inputs, outputs).

    They are drawn in float32 on the CPU, so that a seed gives the same start on any device and in any dtype.
    """

    def normal(*shape: int) -> Tensor:
        return torch.randn(*shape, generator=generator, dtype=torch.float32, device="cpu")

    (inputs, _, outputs), noise = shape, normal(*shape)
    if init == "lines":
        # Slopes of variance 1 / fan-in keep the size of values and gradients from layer to layer.
        deviation = 1 / math.sqrt(fans[0])
        lines = _line(basis).float() * normal(inputs, 1, outputs) * deviation
        return lines.add_(noise, alpha=deviation * 0.5 / basis.size), normal(inputs, outputs) * (deviation * 0.3)
    base_weight = normal(inputs, outputs) * _NEAR_ZERO
    if init != "normal":
        getattr(torch.nn.init, init + "_")(base_weight, math.sqrt((inputs + outputs) / sum(fans)), generator)
    return noise * _NEAR_ZERO, base_weight


def _line(basis: Basis) -> Tensor:
    """Weights (inputs or 1, size, 1) of the curve nearest to a line of slope one through the domain's centre."""
    points = basis.sample_points()
    return basis.line_weights((points[0] + points[-1]) / 2)
