"""How the Transformers tell where a token stands."""

import torch
from torch import Tensor

from kanopy.nn import sinusoidal_positions


def with_positions(embeddings: Tensor, start: int) -> Tensor:
    """For (batch, time, width), whose first token is at `start`."""
    _, length, width = embeddings.shape
    positions = torch.arange(start, start + length, device=embeddings.device)
    return embeddings + sinusoidal_positions(positions, width).to(embeddings)
