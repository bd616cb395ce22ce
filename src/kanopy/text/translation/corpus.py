"""Pairs of sentences as they are trained on: sifted, split, and in batches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from kanopy.text.runs import checksum_of
from kanopy.text.translation.pieces import END, MAX_CHARACTERS, MAX_PIECES, START, Vocabulary, by_length, padded

Pair = tuple[str, str]
MIN_PAIRS = 10
_VALIDATION_SHARE, _MOST_VALIDATION = 0.05, 1000
_MERGES, _CHARACTERS_A_MERGE = 4000, 100  # fewer on a small corpus, where a whole word is met too seldom to be learned
_PIECES_A_BATCH = 1500


@dataclass(frozen=True)
class Corpus:
    """`notes` name the training pairs that were left out."""

    train: list[Pair]
    validation: list[Pair]
    vocabulary: Vocabulary
    notes: list[str]

    @classmethod
    def of(cls, pairs: Sequence[Pair], validation: Sequence[Pair] | None, seed: int) -> "Corpus":
        lines, notes = dict(enumerate(pairs, 1)), list[str]()

        def sift(is_usable: Callable[[Pair], bool], fault: str) -> None:
            if left := [line for line, pair in lines.items() if not is_usable(pair)]:
                notes.append(f"Left out because {fault}: {len(left)} of the pairs, the first on line {left[0]}.")
            for line in left:
                del lines[line]
            if len(lines) < MIN_PAIRS:
                raise ValueError(
                    " ".join([f"a translator needs {MIN_PAIRS} pairs of sentences, but has {len(lines)}.", *notes])
                )

        def fits(pair: Pair) -> bool:
            return all(len(vocabulary.encode(each)) <= MAX_PIECES for each in pair)

        sift(_is_filled, "a side is empty")
        sift(lambda pair: max(map(len, pair)) <= MAX_CHARACTERS, f"a side has over {MAX_CHARACTERS} characters")
        sentences = list(chain(*lines.values()))
        vocabulary = Vocabulary.learn(sentences, min(_MERGES, sum(map(len, sentences)) // _CHARACTERS_A_MERGE))
        sift(fits, f"a side has over {MAX_PIECES} pieces of words")
        if validation is None:
            count = min(math.ceil(_VALIDATION_SHARE * len(lines)), _MOST_VALIDATION)
            validation = [lines.pop(line) for line in np.random.default_rng(seed).choice(list(lines), count, False)]
        if not (usable := [each for each in validation if _is_filled(each) and fits(each)]):
            raise ValueError(
                f"every validation pair has a side that is empty, or has over {MAX_PIECES} pieces of words"
            )
        return cls(list(lines.values()), usable, vocabulary, notes)


def _is_filled(pair: Pair) -> bool:
    if isinstance(pair, str) or len(pair) != 2 or not all(isinstance(each, str) for each in pair):
        raise TypeError(f"each pair must be two strings, but got {pair!r:.80}")
    return all(each.strip() for each in pair)


class Batches(Dataset[tuple[Tensor, ...]]):
    """Of (source, target so far, next pieces). Sentences of like length go together, so there is little padding."""

    def __init__(self, pairs: Sequence[Pair], vocabulary: Vocabulary) -> None:
        encoded = sorted(([vocabulary.encode(each) for each in pair] for pair in pairs), key=lambda pair: len(pair[0]))
        lengths = [max(len(target), len(source) // 2) + 1 for source, target in encoded]  # a source's piece costs less
        self._batches = [
            (
                padded([[*encoded[each][0], END] for each in batch]),
                padded([[START, *encoded[each][1]] for each in batch]),
                padded([[*encoded[each][1], END] for each in batch]),
            )
            for batch in by_length(lengths, int(np.clip(sum(lengths) // 20, 100, _PIECES_A_BATCH)))
        ]
        self.checksum = checksum_of(chain(*self._batches))

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        return self._batches[index]
