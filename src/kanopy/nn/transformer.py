"""Transformer blocks with a KAN feed-forward part. Batches come first, and each part normalises its input."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from kanopy.nn.attention import KANMultiheadAttention, KeyValueCache
from kanopy.nn.projection import LINEAR, BasisChoice, activation_for, basis_of, module_list, projection, settings_of


def sinusoidal_positions(positions: Tensor, width: int) -> Tensor:
    """(*positions.shape, width): sines and cosines in turn, with wavelengths from 2 pi to 20,000 pi.

    >>> sinusoidal_positions(torch.tensor(0), 4)
    tensor([0., 1., 0., 1.])
    """
    angles = positions.unsqueeze(-1) * 1e4 ** -(torch.arange(0, width, 2, device=positions.device) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)[..., :width]


class _Block(torch.nn.Module):
    attentions: ClassVar[int]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        *,
        basis: BasisChoice = None,
        attention_basis: BasisChoice = LINEAR,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        """With `basis="linear"` it equals torch's layer with GELU, `batch_first` and `norm_first`."""
        super().__init__()
        self.d_model, self.nhead, self.dim_feedforward, self.dropout = d_model, nhead, dim_feedforward, dropout
        options: dict[str, Any] = {"device": device, "dtype": dtype}
        self.attention = module_list(
            KANMultiheadAttention(d_model, nhead, dropout, basis=attention_basis, batch_first=True, **options)
            for _ in range(self.attentions)
        )
        self.norms = torch.nn.ModuleList(torch.nn.LayerNorm(d_model, **options) for _ in range(self.attentions + 1))
        self.feed_forward = torch.nn.Sequential(
            projection(d_model, dim_feedforward, basis, **options),
            activation_for(basis, torch.nn.GELU),
            torch.nn.Dropout(dropout),
            projection(dim_feedforward, d_model, basis, **options),
        )

    def config(self) -> dict[str, Any]:
        bases = {"basis": basis_of(self.feed_forward[0]), "attention_basis": basis_of(self.attention[0].q_proj)}
        return settings_of(self, "d_model nhead dim_feedforward dropout", **bases)

    def _add(self, x: Tensor, change: Tensor) -> Tensor:
        return x + torch.nn.functional.dropout(change, self.dropout, self.training)

    def _attend(self, x: Tensor, padding: Tensor | None, is_causal: bool, cache: KeyValueCache | None) -> Tensor:
        normal = self.norms[0](x)
        return self._add(
            x, self.attention[0](normal, normal, normal, padding, False, is_causal=is_causal, cache=cache)[0]
        )

    def _feed(self, x: Tensor) -> Tensor:
        return self._add(x, self.feed_forward(self.norms[-1](x)))


class KANEncoderBlock(_Block):
    """Self-attention, then the feed-forward part. With `is_causal` it is a GPT's block.

    >>> KANEncoderBlock(8, 2, 16)(torch.randn(3, 5, 8), is_causal=True).shape
    torch.Size([3, 5, 8])
    """

    attentions = 1

    def forward(
        self, x: Tensor, padding: Tensor | None = None, is_causal: bool = False, cache: KeyValueCache | None = None
    ) -> Tensor:
        return self._feed(self._attend(x, padding, is_causal, cache))


class KANDecoderBlock(_Block):
    """Causal self-attention, attention to an encoder's `memory`, and the feed-forward part."""

    attentions = 2

    def forward(
        self,
        x: Tensor,
        memory: Tensor,
        padding: Tensor | None = None,
        memory_padding: Tensor | None = None,
        cache: KeyValueCache | None = None,
        memory_cache: KeyValueCache | None = None,
    ) -> Tensor:
        """With a `memory_cache`, only the first call projects the memory."""
        x, new = self._attend(x, padding, True, cache), memory[:, memory_cache.length if memory_cache else 0 :]
        recalled, _ = self.attention[1](self.norms[1](x), new, new, memory_padding, False, cache=memory_cache)
        return self._feed(self._add(x, recalled))

    def memory_weights(self, x: Tensor, memory: Tensor, memory_padding: Tensor | None = None) -> Tensor:
        """Where each position looks, (batch, positions, memory positions), as the mean over the heads."""
        return self.attention[1](self.norms[1](self._attend(x, None, True, None)), memory, memory, memory_padding)[1]
