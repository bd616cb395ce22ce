"""A text as batches of windows, each with the characters that follow its own as targets."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils.data import IterableDataset

from kanopy.store import checksum_of

_MAX_A_ROUND = 1 << 20  # characters, so that a long text is still validated and saved now and then
_MIN_BATCHES = 25  # in a round


def windows(tokens: Tensor, starts: Tensor, length: int) -> tuple[Tensor, Tensor]:
    both = tokens.unfold(0, length + 1, 1)[starts].long()
    return both[:, :-1], both[:, 1:]


class RandomWindows(IterableDataset[tuple[Tensor, Tensor]]):
    """One round of training. It cuts the text at a new offset each time, and takes the windows in a new order."""

    def __init__(self, tokens: Tensor, length: int, batch_size: int) -> None:
        self._tokens, self._length, self._batch_size = tokens, length, batch_size
        self.batches = max(min(len(tokens), _MAX_A_ROUND) // (length * batch_size), _MIN_BATCHES)
        self.characters = self.batches * batch_size * length
        self.checksum = checksum_of([tokens])

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        wanted, room, starts = self.batches * self._batch_size, len(self._tokens) - self._length, torch.arange(0)
        while len(starts) < wanted:
            cuts = torch.arange(int(torch.randint(min(self._length, room), ())), room, self._length)
            starts = torch.cat([starts, cuts[torch.randperm(len(cuts))]])
        return (
            windows(self._tokens, some_starts, self._length) for some_starts in starts[:wanted].split(self._batch_size)
        )
