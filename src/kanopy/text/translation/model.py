"""What every translator offers."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from kanopy.checks import share, whole_number
from kanopy.text.translation.pieces import Vocabulary

State = list[Any]  # of a batch that is being translated; each part can be indexed by sentences


class Translator(torch.nn.Module, ABC):
    """Takes a padded source and the target so far, each (batch, pieces), and gives the logits of each next piece.

    One table of embeddings serves both languages and the output. `vocabulary` is a `Vocabulary`, as it is saved.
    """

    def __init__(self, vocabulary: str, width: int, dropout: float) -> None:
        super().__init__()
        self.vocabulary, self.drop = Vocabulary(vocabulary), torch.nn.Dropout(dropout)
        self.width, self.dropout = whole_number("width", width), share("dropout", dropout)
        self.embedding = torch.nn.Embedding(len(self.vocabulary), width)
        torch.nn.init.normal_(self.embedding.weight, std=width**-0.5)

    @abstractmethod
    def read(self, source: Tensor) -> State:
        """The state before any of the target is written."""

    @abstractmethod
    def write(self, target: Tensor, state: State) -> tuple[Tensor, State]:
        """Features (batch, pieces, width) for pieces that follow those of earlier calls, and the next state."""

    @abstractmethod
    def alignment(self, source: Tensor, target: Tensor) -> Tensor:
        """The attention, (batch, target pieces, source pieces)."""

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        return self.logits(self.write(target, self.read(source))[0])

    def logits(self, features: Tensor) -> Tensor:
        return features @ self.embedding.weight.T

    def embedded(self, pieces: Tensor) -> Tensor:
        return self.drop(self.embedding(pieces) * self.width**0.5)
