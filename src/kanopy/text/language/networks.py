"""Neural language models. A saved model names its class, so a released one must not change."""

from typing import Any

import torch
from torch import Tensor, nn

from kanopy.checks import MAX_LAYERS, one_of, whole_number
from kanopy.nn import (
    KANGRU,
    KANLSTM,
    KANRNN,
    BasisChoice,
    KANEncoderBlock,
    KeyValueCache,
    settings_of,
)
from kanopy.nn.projection import module_list
from kanopy.text.language.model import LanguageModel
from kanopy.text.positions import with_positions

MAX_CONTEXT = 4096
CELLS = {"rnn": KANRNN, "lstm": KANLSTM, "gru": KANGRU}


class RecurrentLanguageModel(LanguageModel):
    """Embeddings of size `width`, then `layers` of the `cell` "rnn", "lstm" or "gru", with `hidden` units each."""

    def __init__(
        self,
        alphabet: str,
        cell: str = "gru",
        width: int = 32,
        hidden: int = 128,
        layers: int = 1,
        context: int = 64,
        dropout: float = 0.0,
        basis: BasisChoice = None,
    ) -> None:
        super().__init__(alphabet, whole_number("context", context, 2, MAX_CONTEXT))
        self.cell, self.width, self.hidden, self.layers = one_of("cell", cell, CELLS), width, hidden, layers
        self.embedding, self.dropout = nn.Embedding(len(alphabet), whole_number("width", width)), dropout
        self.recurrent = CELLS[cell](width, hidden, layers, basis=basis, batch_first=True, dropout=dropout)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(hidden, len(alphabet)))

    def advance(self, tokens: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        outputs, state = self.recurrent(self.embedding(tokens), state)
        return self.head(outputs), state

    def config(self) -> dict[str, Any]:
        names = "alphabet cell width hidden layers context dropout"
        return settings_of(self, names, basis=self.recurrent.config()["basis"])


class GPT(LanguageModel):
    """A stack of causal Transformer blocks of this `width`, whose feed-forward parts have `hidden` nodes.

    >>> GPT("abc", width=8, hidden=4)(torch.tensor([[0, 1, 2, 1]])).shape
    torch.Size([1, 4, 3])
    """

    def __init__(
        self,
        alphabet: str,
        width: int = 96,
        hidden: int = 64,
        layers: int = 4,
        heads: int = 4,
        context: int = 64,
        dropout: float = 0.0,
        basis: BasisChoice = None,
    ) -> None:
        super().__init__(alphabet, whole_number("context", context, 2, MAX_CONTEXT))
        self.width, self.hidden, self.heads, self.dropout = whole_number("width", width), hidden, heads, dropout
        self.layers, self.embedding = whole_number("layers", layers, 1, MAX_LAYERS), nn.Embedding(len(alphabet), width)
        self.blocks = module_list(KANEncoderBlock(width, heads, hidden, dropout, basis=basis) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(alphabet)))

    def forward(self, tokens: Tensor) -> Tensor:
        return self._logits(tokens, 0, [None] * self.layers)

    def advance(self, tokens: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """Positions past the context were never trained, so a full cache starts again from its later half."""
        seen, caches = state or (tokens[:, :0], [KeyValueCache() for _ in self.blocks])
        logits = []
        while tokens.shape[1]:
            if seen.shape[1] == self.context:
                seen, caches = self.advance(seen[:, self.context // 2 :])[1]
            new, tokens = tokens.tensor_split([self.context - seen.shape[1]], 1)
            logits.append(self._logits(new, seen.shape[1], caches))
            seen = torch.cat([seen, new], 1)
        return torch.cat(logits, 1), (seen, caches)

    def _logits(self, tokens: Tensor, start: int, caches: list[Any]) -> Tensor:
        x = with_positions(self.embedding(tokens), start)
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, is_causal=True, cache=cache)
        return self.head(x)

    def config(self) -> dict[str, Any]:
        names = "alphabet width hidden layers heads context dropout"
        return settings_of(self, names, basis=self.blocks[0].config()["basis"])
