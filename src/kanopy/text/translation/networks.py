"""The translators. A saved model names its class, so a released one must not change."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from kanopy.checks import MAX_LAYERS, whole_number
from kanopy.nn import (
    KANGRU,
    BasisChoice,
    KANAdditiveAttention,
    KANDecoderBlock,
    KANEncoderBlock,
    KeyValueCache,
    projection,
    settings_of,
)
from kanopy.nn.projection import module_list
from kanopy.text.positions import with_positions
from kanopy.text.translation.model import State, Translator
from kanopy.text.translation.pieces import PADDING


class RecurrentTranslator(Translator):
    """A bidirectional GRU reads, and its last states, as one context vector, start the GRU that writes.

    Each output is drawn from the writer's state and that vector or, with `has_attention`, from the reader's states as
    additive attention weighs them. The writer does not see what it attended to, so it takes a whole target in one call.
    """

    def __init__(
        self,
        vocabulary: str,
        has_attention: bool = True,
        width: int = 128,
        hidden: int = 64,
        layers: int = 1,
        dropout: float = 0.1,
        basis: BasisChoice = None,
    ) -> None:
        super().__init__(vocabulary, width, dropout)
        self.has_attention, self.hidden, self.layers = bool(has_attention), hidden, layers
        options: dict[str, Any] = {"basis": basis, "batch_first": True, "dropout": dropout}
        self.reader = KANGRU(width, hidden, layers, bidirectional=True, **options)
        self.writer = KANGRU(width, 2 * hidden, layers, **options)
        self.attention = KANAdditiveAttention(2 * hidden, 2 * hidden, hidden, basis) if has_attention else None
        self.readout = nn.Sequential(projection(4 * hidden, width, basis), nn.LayerNorm(width))

    def read(self, source: Tensor) -> State:
        padding = source == PADDING
        states, ends = self.reader(pack_padded_sequence(self.embedded(source), (~padding).sum(1).cpu(), True, False))
        carried = ends.transpose(0, 1).reshape(len(source), self.layers, -1)  # both directions side by side
        if self.attention is None:
            return [carried, carried[:, -1:]]
        memory = self.drop(pad_packed_sequence(states, True, total_length=source.shape[1])[0])
        return [carried, memory, padding, self.attention.from_keys(memory)]

    def write(self, target: Tensor, state: State) -> tuple[Tensor, State]:
        carried, *known = state
        states, carried = self.writer(self.embedded(target), carried.transpose(0, 1))
        context = known[0].expand_as(states) if self.attention is None else self.attention(states, *known)[0]
        return self.readout(self.drop(torch.cat([states, context], 2))), [carried.transpose(0, 1), *known]

    def alignment(self, source: Tensor, target: Tensor) -> Tensor:
        if self.attention is None:
            raise ValueError("a seq2seq model has one context vector, and no attention to draw")
        carried, *known = self.read(source)
        return self.attention(self.writer(self.embedded(target), carried.transpose(0, 1))[0], *known)[1]

    def config(self) -> dict[str, Any]:
        names = "has_attention width hidden layers dropout"
        return settings_of(self, names, vocabulary=self.vocabulary.saved, basis=self.reader.config()["basis"])


class TransformerTranslator(Translator):
    """`layers` encoder blocks and as many decoder blocks, whose feed-forward parts have `hidden` nodes."""

    def __init__(
        self,
        vocabulary: str,
        width: int = 128,
        hidden: int = 64,
        layers: int = 3,
        heads: int = 4,
        dropout: float = 0.1,
        basis: BasisChoice = None,
    ) -> None:
        super().__init__(vocabulary, width, dropout)
        self.hidden, self.layers, self.heads = hidden, whole_number("layers", layers, 1, MAX_LAYERS), heads
        self.encoder = module_list(KANEncoderBlock(width, heads, hidden, dropout, basis=basis) for _ in range(layers))
        self.decoder = module_list(KANDecoderBlock(width, heads, hidden, dropout, basis=basis) for _ in range(layers))
        self.memory_norm, self.output_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def read(self, source: Tensor) -> State:
        x, padding = with_positions(self.embedded(source), 0), source == PADDING
        for block in self.encoder:
            x = block(x, padding)
        return [self.memory_norm(x), padding, *(KeyValueCache() for _ in range(2 * self.layers))]

    def write(self, target: Tensor, state: State) -> tuple[Tensor, State]:
        """The target's padding comes last, so the causal mask hides it."""
        memory, padding, *caches = state
        x = with_positions(self.embedded(target), caches[0].length)
        for block, cache, memory_cache in zip(self.decoder, caches[::2], caches[1::2], strict=True):
            x = block(x, memory, None, padding, cache, memory_cache)
        return self.output_norm(x), state

    def alignment(self, source: Tensor, target: Tensor) -> Tensor:
        """The mean over the blocks and their heads."""
        (memory, padding, *_), x, weights = self.read(source), with_positions(self.embedded(target), 0), []
        for block in self.decoder:
            weights.append(block.memory_weights(x, memory, padding))
            x = block(x, memory, None, padding)
        return torch.stack(weights).mean(0)

    def config(self) -> dict[str, Any]:
        basis = self.encoder[0].config()["basis"]
        return settings_of(self, "width hidden layers heads dropout", vocabulary=self.vocabulary.saved, basis=basis)
