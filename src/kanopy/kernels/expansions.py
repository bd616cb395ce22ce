"""The forms in which a basis describes itself to the kernels.

`features` defines each in plain PyTorch: x of shape (rows, inputs) gives (rows, inputs, size). Those with a kernel
are their number of functions followed by tensors, in which a leading axis of length 1 is shared by all inputs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Table(NamedTuple):
    """Piecewise polynomials, of which only `taps` neighbours are non-zero in any cell.

    The window of live functions moves up by one from cell to cell, and stands still over the spare cells, which lie
    half at each end. The two outermost cells hold straight lines. A basis's functions are continuous, unless their
    pieces are constants.
    """

    size: int
    breaks: Tensor  # (inputs, cells - 1): cell c is breaks[c - 1] <= x < breaks[c]
    frames: Tensor  # (inputs, cells, 2): the position in a cell is t = (x - frames[0]) * frames[1]
    pieces: Tensor  # (inputs, cells, powers, taps): the factor of t**power in each live function

    def features(self, x: Tensor) -> Tensor:
        tables, cells, powers, _ = self.pieces.shape
        if torch.compiler.is_exporting():  # ONNX has no search
            cell = (x >= self.breaks.T.unsqueeze(1)).to(x.dtype).sum(0).long()
        elif tables == 1:
            cell = torch.searchsorted(self.breaks[0], x.detach().contiguous(), right=True)
        else:
            cell = torch.searchsorted(self.breaks, x.detach().T.contiguous(), right=True).T
        entry = cell + cells * torch.arange(tables, device=x.device)
        frame, piece = self.frames.flatten(0, 1)[entry], self.pieces.flatten(0, 1)[entry]
        position = ((x - frame[..., 0]) * frame[..., 1]).unsqueeze(-1)
        values, near = torch.zeros_like(position), position.clamp(-1, 2)  # far out, a power would overflow
        for power in reversed(range(powers)):
            values = values * (near if power else position) + piece[..., power, :]
        return values.new_zeros(*x.shape, self.size).scatter(-1, self.live(cell), values)

    def live(self, cell: Tensor) -> Tensor:
        """The numbers of the functions that are not zero in each cell, along a new last axis."""
        _, cells, _, taps = self.pieces.shape
        last = self.size - taps
        first = (cell - (cells - last - 1) // 2).clamp(0, last)
        return first.unsqueeze(-1) + torch.arange(taps, device=cell.device)

    def derivative(self) -> "Table":
        exponents = torch.arange(self.pieces.shape[2], device=self.pieces.device).unsqueeze(-1)
        return self._replace(pieces=(self.pieces * exponents).roll(-1, 2) * self.frames[..., 1, None, None])


class Recurrence(NamedTuple):
    """Polynomials P[0] = 1, P[n + 1] = a[n] t P[n] - b[n] P[n - 1], in a position t that tanh may squash."""

    size: int
    steps: Tensor  # (size - 1, 2): a and b
    frame: Tensor  # (3,): t = (x - frame[0]) * frame[1], squashed where frame[2] is not zero

    def features(self, x: Tensor) -> Tensor:
        position = (x - self.frame[0]) * self.frame[1]
        position = torch.where(self.frame[2] != 0, position.tanh(), position)
        terms = [torch.zeros_like(x), torch.ones_like(x)]
        for n in range(self.size - 1):
            terms.append(self.steps[n, 0] * position * terms[-1] - self.steps[n, 1] * terms[-2])
        return torch.stack(terms[1:], -1)


class Bumps(NamedTuple):
    """Quartic bumps of height 1, each between two ends that may be trained."""

    size: int
    starts: Tensor  # (inputs, size)
    ends: Tensor  # (inputs, size)

    def features(self, x: Tensor) -> Tensor:
        # Written about the centre, so that ends which cross during training still give a bump.
        position = (2 * x.unsqueeze(-1) - self.starts - self.ends) / (self.ends - self.starts)
        return (1 - position.clamp(-1, 1).square()).square()


class Features(NamedTuple):
    """Any differentiable PyTorch function. It has no kernel."""

    size: int
    features: Callable[[Tensor], Tensor]


Expansion = Table | Recurrence | Bumps | Features
EXPANSIONS: dict[str, Any] = {kind.__name__: kind for kind in (Table, Recurrence, Bumps)}


def tensors_of(expansion: Expansion) -> tuple[Tensor, ...]:
    """Of one that has a kernel."""
    return expansion[1:]  # type: ignore[return-value]
