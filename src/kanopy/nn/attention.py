"""Attention whose projections may be KAN layers. As in torch, True in a mask hides a key."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout, scaled_dot_product_attention

from kanopy.checks import share, whole_number
from kanopy.nn.projection import BasisChoice, basis_of, projection, settings_of


@dataclass
class KeyValueCache:
    """What one attention layer has seen so far, each (batch, heads, keys, width)."""

    keys: Tensor | None = None
    values: Tensor | None = None

    @property
    def length(self) -> int:
        return 0 if self.keys is None else self.keys.shape[2]

    def __getitem__(self, rows: Tensor) -> "KeyValueCache":
        """For these sequences of the batch, as beam search needs."""
        return KeyValueCache(*(past if past is None else past[rows] for past in (self.keys, self.values)))

    def extended(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        if self.keys is not None and self.values is not None:
            if not keys.shape[2]:
                return self.keys, self.values
            keys, values = torch.cat([self.keys, keys], 2), torch.cat([self.values, values], 2)
        self.keys, self.values = keys, values
        return keys, values


def _additive(mask: Tensor, like: Tensor) -> Tensor:
    return mask.to(like.dtype) if mask.is_floating_point() else like.new_zeros(mask.shape).masked_fill(mask, -math.inf)


def _weights(scores: Tensor) -> Tensor:
    """A query with every key hidden attends to nothing."""
    is_all_masked = scores.isneginf().all(-1, keepdim=True)
    return scores.masked_fill(is_all_masked, 0).softmax(-1).masked_fill(is_all_masked, 0)


class KANMultiheadAttention(torch.nn.Module):
    """A replacement for `torch.nn.MultiheadAttention`, which `basis="linear"` equals.

    `is_causal` needs no mask. With a `cache`, the keys follow those of earlier calls, and masks cover them all.

    >>> x = torch.randn(5, 2, 8)
    >>> KANMultiheadAttention(8, 2)(x, x, x)[0].shape
    torch.Size([5, 2, 8])
    """

    # torch's encoders read these, and then leave their fused path, which would read weights directly.
    in_proj_bias, _qkv_same_embed_dim = None, False

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        basis: BasisChoice = None,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if whole_number("embed_dim", embed_dim) % whole_number("num_heads", num_heads):
            raise ValueError(f"num_heads must divide embed_dim, but got {num_heads} for {embed_dim}")
        self.embed_dim, self.num_heads, self.bias = embed_dim, num_heads, bias
        self.dropout = share("dropout", dropout)
        self.kdim, self.vdim, self.batch_first = kdim or embed_dim, vdim or embed_dim, batch_first
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            projection(width, embed_dim, basis, bias, device=device, dtype=dtype)
            for width in (embed_dim, self.kdim, self.vdim, embed_dim)
        )

    def config(self) -> dict[str, Any]:
        return settings_of(self, "embed_dim num_heads dropout bias kdim vdim batch_first", basis=basis_of(self.q_proj))

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
        cache: KeyValueCache | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        is_batch = query.ndim == 3

        def heads(x: Tensor) -> Tensor:
            x = x.unsqueeze(0) if not is_batch else x if self.batch_first else x.transpose(0, 1)
            return x.unflatten(2, (self.num_heads, self.embed_dim // self.num_heads)).transpose(1, 2)

        queries, keys, values = heads(self.q_proj(query)), heads(self.k_proj(key)), heads(self.v_proj(value))
        keys, values = (keys, values) if cache is None else cache.extended(keys, values)
        rate, has_masks = self.dropout * self.training, key_padding_mask is not None or attn_mask is not None
        is_fused = is_causal and not need_weights and not has_masks and queries.shape[2] == keys.shape[2]
        mask, weights = None if is_fused else _mask(queries, keys, key_padding_mask, attn_mask, is_causal), None
        if need_weights:
            scores = queries @ keys.mT / math.sqrt(queries.shape[3])
            weights = dropout(_weights(scores if mask is None else scores + mask), rate)
            mixed, weights = weights @ values, weights.mean(1) if average_attn_weights else weights
        else:
            mixed = scaled_dot_product_attention(queries, keys, values, mask, rate, is_fused)
        y = self.out_proj(mixed.transpose(1, 2).flatten(2))
        if not is_batch:
            return y[0], None if weights is None else weights[0]
        return y if self.batch_first else y.transpose(0, 1), weights


def _mask(
    queries: Tensor, keys: Tensor, padding: Tensor | None, pairs: Tensor | None, is_causal: bool
) -> Tensor | None:
    """What to add to the scores, (batch, heads, queries, keys), but for axes of length one."""
    (batch, heads, count), known = queries.shape[:3], keys.shape[2]
    parts = [] if pairs is None else [pairs.view(batch, heads, count, known) if pairs.ndim == 3 else pairs]
    if is_causal:  # the queries are the last of the keys
        parts.append(torch.ones(count, known, dtype=torch.bool, device=keys.device).triu(max(known - count, 0) + 1))
    if padding is not None:
        if padding.shape not in ((batch, known), (known,)):
            raise ValueError(f"key_padding_mask must have shape {(batch, known)}, but has shape {tuple(padding.shape)}")
        parts.append(padding.view(-1, 1, 1, known))
    return sum((_additive(part, queries) for part in parts[1:]), _additive(parts[0], queries)) if parts else None


class KANAdditiveAttention(torch.nn.Module):
    """Bahdanau's attention: a key scores v . tanh(f(query) + g(key)).

    It takes queries (batch, queries, query_size) and keys (batch, keys, key_size), and gives the weighted mean of the
    keys with the weights. A decoder that asks at every step can pass `from_keys(keys)` as `projected`.
    """

    def __init__(
        self,
        query_size: int,
        key_size: int,
        hidden_size: int,
        basis: BasisChoice = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.query_size, self.key_size, self.hidden_size = query_size, key_size, hidden_size
        self.from_queries = projection(query_size, hidden_size, basis, False, device=device, dtype=dtype)
        self.from_keys = projection(key_size, hidden_size, basis, device=device, dtype=dtype)
        self.score = torch.nn.Linear(hidden_size, 1, False, device, dtype)

    def config(self) -> dict[str, Any]:
        return settings_of(self, "query_size key_size hidden_size", basis=basis_of(self.from_keys))

    def forward(
        self, queries: Tensor, keys: Tensor, key_padding_mask: Tensor | None = None, projected: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        projected = self.from_keys(keys) if projected is None else projected
        scores = self.score((self.from_queries(queries).unsqueeze(2) + projected.unsqueeze(1)).tanh()).squeeze(3)
        weights = _weights(
            scores if key_padding_mask is None else scores + _additive(key_padding_mask, scores).unsqueeze(1)
        )
        return weights @ keys, weights
