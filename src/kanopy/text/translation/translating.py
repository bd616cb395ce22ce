"""Sentences in, translations out."""

from collections.abc import Sequence
from typing import Any

import torch

from kanopy.checks import whole_number
from kanopy.text.translation.beam_search import beam_search
from kanopy.text.translation.model import Translator
from kanopy.text.translation.pieces import END, MAX_PIECES, by_length, padded
from kanopy.training import in_mode

MAX_BEAM = 50
_PIECES_AT_ONCE = 8000  # of the sources, over all their beams


def translate_pieces(model: Any, sentences: Sequence[str], beam: int) -> tuple[list[list[int]], list[list[int]]]:
    """The pieces of the sentences and of their translations."""
    if not isinstance(model, Translator):
        raise ValueError(f"only a translator translates, but the model is a {type(model).__name__}")
    if isinstance(sentences, str):
        raise TypeError("sentences must be a list of strings, but got one string")
    whole_number("beam", beam, 1, MAX_BEAM)
    sources = list(map(model.vocabulary.encode, sentences))
    for line, source in enumerate(sources, 1):
        if len(source) > MAX_PIECES:
            raise ValueError(
                f"line {line} has {len(source)} pieces of words, but the limit is {MAX_PIECES}; "
                "put each sentence on a line of its own"
            )
    found: dict[int, list[int]] = {}
    lines = [line for line, source in enumerate(sources) if source]
    with in_mode(model, training=False), torch.no_grad():
        for batch in by_length([len(sources[line]) + 1 for line in lines], _PIECES_AT_ONCE // beam):
            rows = padded([[*sources[lines[place]], END] for place in batch]).to(model.embedding.weight.device)
            found.update(zip((lines[place] for place in batch), beam_search(model, rows, beam), strict=True))
    return sources, [found.get(line, []) for line in range(len(sources))]


def translate(model: Translator, sentences: Sequence[str], beam: int = 5) -> list[str]:
    """A translation for each sentence, by beam search. An empty one stays empty."""
    return [model.vocabulary.decode(pieces) for pieces in translate_pieces(model, sentences, beam)[1]]
