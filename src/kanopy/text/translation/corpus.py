"""Pairs of sentences as they are trained on: filtered, split, and in batches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from kanopy.splits import random_ranks
from kanopy.store import checksum_of
from kanopy.text.files import composed
from kanopy.text.translation.pieces import END, MAX_CHARACTERS, MAX_PIECES, START, Vocabulary, by_length, padded

Pair = tuple[str, str]
MIN_PAIRS = 10
_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.05, 1000  # for validation, and again for the test
_MERGES, _CHARACTERS_A_MERGE = 4000, 100  # fewer on a small corpus, where a whole word is met too seldom to be learned
_PIECES_A_BATCH = 1500


@dataclass(frozen=True)
class Corpus:
    """`notes` name the training pairs that were left out."""

    train: list[Pair]
    validation: list[Pair]
    test: list[Pair]
    vocabulary: Vocabulary
    notes: list[str]

    @classmethod
    def of(cls, pairs: Sequence[Pair], validation: Sequence[Pair] | None, seed: int) -> "Corpus":
        lines, notes = dict(enumerate(pairs, 1)), list[str]()

        def keep_only(is_usable: Callable[[Pair], bool], fault: str) -> None:
            if left := [line for line, pair in lines.items() if not is_usable(pair)]:
                notes.append(f"Left out because {fault}: {len(left)} of the pairs, the first on line {left[0]}.")
            for line in left:
                del lines[line]
            if len(lines) < MIN_PAIRS:
                raise ValueError(
                    " ".join([f"a translator needs {MIN_PAIRS} pairs of sentences, but has {len(lines)}.", *notes])
                )

        def fits(pair: Pair) -> bool:
            return all(len(vocabulary.encode(sentence)) <= MAX_PIECES for sentence in pair)

        keep_only(_is_filled, "a side is empty")
        keep_only(lambda pair: max(map(len, pair)) <= MAX_CHARACTERS, f"a side has over {MAX_CHARACTERS} characters")
        # The vocabulary too learns nothing from the pairs that are held out.
        given = {_source_key(pair) for pair in validation or () if _is_filled(pair)}
        groups = _by_source(lines, seed)
        groups = [group for group in groups if _source_key(lines[group[0]]) not in given] or groups
        count = min(math.ceil(_HELD_OUT_SHARE * len(groups)), _MAX_HELD_OUT)
        if count == 1:  # one long line must not leave a part empty
            groups.sort(key=lambda group: max(map(len, lines[group[0]])) >= MAX_PIECES)
        tested, chosen = groups[:count], groups[count : 2 * count if validation is None else count]
        held_out = set(chain(*tested, *chosen))
        sentences = [sentence for line, pair in lines.items() if line not in held_out for sentence in pair]
        vocabulary = Vocabulary.learn(sentences, min(_MERGES, sum(map(len, sentences)) // _CHARACTERS_A_MERGE))
        keep_only(fits, f"a side has over {MAX_PIECES} pieces of words")
        test, own = ([lines[group[0]] for group in part if group[0] in lines] for part in (tested, chosen))
        usable = [pair for pair in (own if validation is None else validation) if _is_filled(pair) and fits(pair)]
        for name, part in ("validation", usable), ("test", test):
            if not part:
                raise ValueError(
                    f"every {name} pair has a side that is empty, or has over {MAX_PIECES} pieces of words"
                )
        if len(set(map(_source_key, lines.values()))) < MIN_PAIRS:
            notes.append(f"With under {MIN_PAIRS} different sentences, BLEU is on copies of training pairs.")
        return cls([pair for line, pair in lines.items() if line not in held_out], usable, test, vocabulary, notes)


def _source_key(pair: Pair) -> str:
    return " ".join(composed(pair[0]).casefold().split())


def _by_source(lines: dict[int, Pair], seed: int) -> list[list[int]]:
    """The lines of each source sentence, in a random order. Copies stay together, if there are enough sentences."""
    copies: dict[str, list[int]] = {}
    for line, pair in lines.items():
        copies.setdefault(_source_key(pair), []).append(line)
    groups = list(copies.values()) if len(copies) >= MIN_PAIRS else [[line] for line in lines]
    return [groups[place] for place in random_ranks(len(groups), seed).argsort()]


def _is_filled(pair: Pair) -> bool:
    if isinstance(pair, str) or len(pair) != 2 or not all(isinstance(side, str) for side in pair):
        raise TypeError(f"each pair must be two strings, but got {pair!r:.80}")
    return all(side.strip() for side in pair)


class Batches(Dataset[tuple[Tensor, ...]]):
    """Of (source, target so far, next pieces). Sentences of like length go together, so there is little padding."""

    def __init__(self, pairs: Sequence[Pair], vocabulary: Vocabulary) -> None:
        encoded = sorted(
            ([vocabulary.encode(sentence) for sentence in pair] for pair in pairs), key=lambda pair: len(pair[0])
        )
        lengths = [max(len(target), len(source) // 2) + 1 for source, target in encoded]  # a source's piece costs less
        self._batches = [
            (
                padded([[*encoded[place][0], END] for place in batch]),
                padded([[START, *encoded[place][1]] for place in batch]),
                padded([[*encoded[place][1], END] for place in batch]),
            )
            for batch in by_length(lengths, int(np.clip(sum(lengths) // 20, 100, _PIECES_A_BATCH)))
        ]
        self.checksum = checksum_of(chain(*self._batches))

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        return self._batches[index]
