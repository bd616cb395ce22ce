"""A Markov model of text, with interpolated Kneser-Ney smoothing and three discounts (Chen and Goodman, 1998)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import Buffer, Parameter

from kanopy.checks import whole_number
from kanopy.nn.projection import module_list
from kanopy.text.language.model import LanguageModel

MAX_ORDER = 12


class _Level(torch.nn.Module):
    """The strings of one length, each known by its place in `keys`.

    A key is the place of the string without its last character, times the alphabet's size, plus that character. So the
    strings that continue one context lie side by side.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.keys = Buffer(torch.zeros(size, dtype=torch.int64))
        self.shares = Parameter(torch.zeros(size), False)  # of the context's probability, after the discount


class NGram(LanguageModel):
    """Predicts from the last few characters alone. `sizes` are the numbers of strings of each length up to its order.

    >>> model = NGram.count("abcabcabc", "abc", order=2)
    >>> model(model.encode("ab")[None]).argmax(2)
    tensor([[1, 2]])
    """

    def __init__(self, alphabet: str, sizes: Sequence[int]) -> None:
        self.order = whole_number("order", len(sizes), 1, MAX_ORDER)
        super().__init__(alphabet, max(2, 2 * (self.order - 1)))
        self.sizes = [whole_number("each size", size) for size in sizes]
        self.levels = module_list(map(_Level, sizes))

    @classmethod
    def count(cls, text: str, alphabet: str, order: int = 7) -> "NGram":
        tokens = cls(alphabet, [1]).encode(text).numpy()
        keys: list[NDArray[np.int64]] = []
        counts: list[NDArray[np.int64]] = []
        places = np.zeros(len(tokens) + 1, np.int64)  # of the string that starts at each position
        for length in range(1, whole_number("order", order, 1, min(MAX_ORDER, len(tokens))) + 1):
            shorter = places
            found, firsts, places, times = np.unique(
                shorter[:-1] * len(alphabet) + tokens[length - 1 :], True, True, True
            )
            if counts:  # a shorter string counts by the different characters that come before it
                counts[-1] = np.bincount(shorter[firsts + 1], minlength=len(keys[-1]))
            keys.append(found)
            counts.append(times)
        model = cls(alphabet, list(map(len, keys)))
        for level, found, times in zip(model.levels, keys, counts, strict=True):
            contexts = found // len(alphabet)
            totals = np.bincount(contexts, times)[contexts].clip(min=1)
            level.keys.copy_(torch.from_numpy(found))
            level.shares.copy_(torch.from_numpy((times - _discounts(times)[times.clip(max=3)]) / totals))
        return model

    def advance(self, tokens: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        seen, letters = (tokens if state is None else torch.cat([state, tokens], 1)).long(), len(self.alphabet)
        probabilities = self.levels[0].shares.new_full((seen.numel(), letters), 1 / letters)
        contexts = torch.zeros_like(seen)  # the place of the string that ends at each position, or -1 if it is new
        for length, level in enumerate(self.levels):
            starts, ends = (torch.searchsorted(level.keys, (contexts.flatten() + step) * letters) for step in (0, 1))
            rows = torch.repeat_interleave(ends - starts)
            strings = torch.arange(len(rows), device=rows.device) + (ends - (ends - starts).cumsum(0))[rows]
            shares = level.shares[strings]
            probabilities *= 1 - shares.new_zeros(len(probabilities)).index_add_(0, rows, shares).unsqueeze(1)
            probabilities[rows, level.keys[strings] % letters] += shares
            before = torch.nn.functional.pad(contexts, (1, -1), value=-1 if length else 0)
            places = torch.searchsorted(level.keys, wanted := before * letters + seen).clamp(max=len(level.keys) - 1)
            contexts = places.where(level.keys[places] == wanted, -1)
        probabilities = probabilities.view(*seen.shape, letters)[:, seen.shape[1] - tokens.shape[1] :]
        return probabilities.clamp(min=torch.finfo(probabilities.dtype).tiny).log(), seen[:, -self.order :]

    def config(self) -> dict[str, Any]:
        return {"alphabet": self.alphabet, "sizes": self.sizes}


def _discounts(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """For strings that were counted 0, 1, 2, and more times. The bounds only matter where there are very few."""
    times, strings = np.arange(1, 4), np.bincount(counts.clip(max=5), minlength=6)[1:5].clip(min=1)
    estimates = times - (times + 1) * strings[0] / (strings[0] + 2 * strings[1]) * strings[1:] / strings[:3]
    return np.append(0, estimates.clip(0.1, times))
