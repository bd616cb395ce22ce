"""What every language model offers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kanopy.text.files import composed

MAX_ALPHABET = 10_000


class LanguageModel(torch.nn.Module, ABC):
    """Takes places in `alphabet`, (batch, time), and gives the logits of each next one, (batch, time, alphabet).

    `context` is how many characters it was trained to look back over.
    """

    def __init__(self, alphabet: str, context: int) -> None:
        super().__init__()
        if not isinstance(alphabet, str) or len(set(alphabet)) != len(alphabet):
            raise ValueError("alphabet must be a string that has no character twice")
        if not 2 <= len(alphabet) <= MAX_ALPHABET:
            raise ValueError(f"a text must have from 2 to {MAX_ALPHABET} different characters, not {len(alphabet)}")
        self.alphabet, self.context = alphabet, context

    @abstractmethod
    def advance(self, tokens: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """The logits for tokens that follow those of an earlier call, and the state for the next."""

    def forward(self, tokens: Tensor) -> Tensor:
        return self.advance(tokens)[0]

    @property
    def device(self) -> torch.device:
        return next(iter(self.state_dict().values())).device

    def encode(self, text: str) -> Tensor:
        """Each character's place in the alphabet."""
        text = composed(text)
        if unknown := sorted(set(text).difference(self.alphabet)):
            raise ValueError(f"the model has never seen the characters {''.join(unknown[:20])!r}")
        places = text.translate({ord(character): place for place, character in enumerate(self.alphabet)})
        return torch.from_numpy(np.frombuffer(places.encode("utf-16-le"), "<u2").astype(np.int32))
