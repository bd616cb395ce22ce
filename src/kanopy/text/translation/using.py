"""Translating, scoring translations, and drawing the attention."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from kanopy.checks import whole_number
from kanopy.text.files import composed
from kanopy.text.translation.beam_search import beam_search
from kanopy.text.translation.model import Translator
from kanopy.text.translation.pieces import END, MAX_PIECES, START, by_length, padded
from kanopy.training import in_mode

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_BEAM = 50
_PIECES_AT_ONCE = 8000  # of the sources, over all their beams


def _search(model: Any, sentences: Sequence[str], beam: int) -> tuple[list[list[int]], list[list[int]]]:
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
            rows = padded([[*sources[lines[each]], END] for each in batch]).to(model.embedding.weight.device)
            found.update(zip((lines[each] for each in batch), beam_search(model, rows, beam), strict=True))
    return sources, [found.get(line, []) for line in range(len(sources))]


def translate(model: Translator, sentences: Sequence[str], beam: int = 5) -> list[str]:
    """A translation for each sentence, by beam search. An empty one stays empty."""
    return [model.vocabulary.decode(each) for each in _search(model, sentences, beam)[1]]


def bleu(translations: Sequence[str], references: Sequence[str]) -> float:
    """sacrebleu's score at its defaults, from 0 to 100, with one reference for each translation."""
    from sacrebleu.metrics.bleu import BLEU

    if len(translations) != len(references) or not len(references):
        raise ValueError(
            f"BLEU needs a reference for each translation, but has {len(references)} for {len(translations)}"
        )
    return BLEU(force=True).corpus_score(list(map(composed, translations)), [list(map(composed, references))]).score


def plot_attention(model: Translator, sentence: str, beam: int = 5) -> "Figure":
    """A row for each piece of the translation, dark at the pieces of the sentence that it looked at."""
    from matplotlib.figure import Figure

    (source,), (target,) = _search(model, [sentence], beam)
    if not source:
        raise ValueError("an empty sentence has no attention to draw")
    device = model.embedding.weight.device
    with in_mode(model, training=False), torch.no_grad():
        weights = model.alignment(padded([[*source, END]]).to(device), padded([[START, *target]]).to(device))[0]
    height, width = (min(2.5 + 0.28 * each, 30) for each in weights.shape)
    figure = Figure((width, height), 120, layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(weights.float().cpu(), "Blues", vmin=0), shrink=0.6, label="share of the attention")
    for axis, pieces in (axes.xaxis, source), (axes.yaxis, target):
        axis.set_ticks(range(len(pieces) + 1), [*model.vocabulary.labels(pieces), "(end)"], parse_math=False)
    axes.tick_params("x", top=True, labeltop=True, bottom=False, labelbottom=False, labelrotation=90)
    return figure
