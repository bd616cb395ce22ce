"""The same stack of layers from each library, in each of its fast settings."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import flashkan
import inkan
import kan
import torch
from convkan.kanlinear import KANLinear as GroupedLayer


class EfficientKANLinear(GroupedLayer):
    """efficient-kan's layer, which convkan ships with a leading axis for groups."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.unsqueeze(0)).squeeze(0)


def stack(widths: Sequence[int], layer: Callable[[int, int], torch.nn.Module]) -> torch.nn.Module:
    return torch.nn.Sequential(*(layer(inputs, outputs) for inputs, outputs in pairwise(widths)))


def mlp(widths: Sequence[int]) -> torch.nn.Module:
    return torch.nn.Sequential(*(m for pair in pairwise(widths) for m in (torch.nn.Linear(*pair), torch.nn.SiLU())))[
        :-1
    ]


def cubic_peers(widths: Sequence[int], grid: int) -> dict[str, torch.nn.Module]:
    """Names are "library" or "library/setting"; a library is credited with its best setting."""
    torch._dynamo.reset()  # inkan and flashkan would run out of recompilations and fall back to eager mode
    return {
        "inkan/auto": stack(widths, lambda i, o: inkan.KANLayer(i, o, grid)),
        "inkan/dense": stack(widths, lambda i, o: inkan.KANLayer(i, o, grid, basis_mode="dense", contraction="dense")),
        "inkan/eager": stack(widths, lambda i, o: inkan.KANLayer(i, o, grid, compile_basis=False)),
        "flashkan": stack(widths, lambda i, o: flashkan.KANLayer(i, o, grid)),
        "efficient-kan": stack(
            widths, lambda i, o: EfficientKANLinear(i, o, grid, enable_standalone_scale_spline=False)
        ),
        "pykan": kan.KAN(list(widths), grid=grid, k=3, auto_save=False).speed(),
    }
