"""Random changes to training images."""

import math

import torch
from torch import Tensor

_SHIFT, _TURN, _ZOOM = 0.07, math.radians(12), 0.1  # at most; the shift is a share of the side


class Jitter(torch.nn.Module):
    """While training, shifts, turns and zooms some of the images a little. It never mirrors them: text would suffer."""

    share = 0.5  # of the images; resampling blurs fine texture, so the others stay as they are

    def forward(self, x: Tensor) -> Tensor:
        count = int(self.share * len(x)) if self.training else 0  # the first ones, for batches come shuffled
        if not count:
            return x
        turn, zoom, *shift = 2 * torch.rand(4, count, dtype=x.dtype, device=x.device) - 1
        cos, sin = (_TURN * turn).cos() * (1 + _ZOOM * zoom), (_TURN * turn).sin() * (1 + _ZOOM * zoom)
        aspect = x.shape[2] / x.shape[3]  # each axis runs from -1 to 1, whatever its length
        rows = cos, -sin * aspect, 2 * _SHIFT * shift[0], sin / aspect, cos, 2 * _SHIFT * shift[1]
        grid = torch.nn.functional.affine_grid(torch.stack(rows, 1).view(count, 2, 3), [count, *x.shape[1:]], False)
        return torch.cat([torch.nn.functional.grid_sample(x[:count], grid, "bilinear", "border", False), x[count:]])
