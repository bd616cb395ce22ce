"""From pairs of sentences to a trained and scored translator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from kanopy.bases import Basis
from kanopy.checks import one_of
from kanopy.nn import LINEAR, Kind
from kanopy.text.translation.loss import smoothed_cross_entropy
from kanopy.text.translation.model import Translator
from kanopy.text.translation.networks import RecurrentTranslator, TransformerTranslator
from kanopy.text.translation.pieces import END, MAX_PIECES, START, Vocabulary, by_length, padded
from kanopy.text.translation.using import bleu, translate
from kanopy.text.twins import build_twin, chosen_sizes, count_parameters
from kanopy.training import Adam, History, find_device, fit

Pair = tuple[str, str]
MIN_PAIRS = 10
_VALIDATION_SHARE, _MOST_VALIDATION = 0.05, 1000
_MERGES, _WORDS_A_MERGE = 4000, 20  # fewer on a small corpus, where a whole word is met too seldom to be learned
_PIECES_A_BATCH = 1500
_EPOCHS, _LEAST_UPDATES, _MOST_EPOCHS = 10, 1000, 100
_RATE, _DECAY = 3e-3, 0.05
_SIZES = {"seq2seq": (128, 1), "attention": (128, 1), "transformer": (128, 3)}  # width and layers


@dataclass(frozen=True)
class TranslatorFit:
    """`bleu` is on the validation pairs, which also chose the epoch that was kept. `notes` name what was left out."""

    model: Translator
    bleu: float
    history: History
    notes: list[str]

    def scores(self) -> dict[str, float]:
        parameters = count_parameters(self.model)
        return {"validation_bleu": self.bleu, "parameters": parameters, "seconds": self.history.seconds}


def fit_translator(
    pairs: Sequence[Pair],
    architecture: str = "transformer",
    basis: Basis | str = LINEAR,
    *,
    validation: Sequence[Pair] | None = None,
    width: int | None = None,
    layers: int | None = None,
    epochs: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    device: str = "cpu",
    checkpoint: str | PathLike[str] | None = None,
) -> TranslatorFit:
    """Train on pairs of a sentence and its translation. Pairs with an empty or overlong side are left out.

    Args:
        architecture: "seq2seq", "attention" or "transformer".
        basis: as in `fit_text`.
        validation: by default a twentieth of the pairs, and at most 1,000.
        width: of the embeddings. The inner width follows.
        epochs: by default ten, or more for a small corpus.
        time_limit: seconds to train for, as in `Adam`.
    """
    sizes, notes = chosen_sizes(width, layers, _SIZES[one_of("architecture", architecture, _SIZES)]), list[str]()
    train = _kept(dict(enumerate(pairs, 1)), _is_filled, "a side is empty", notes)
    held_out = _split_off(train, seed) if validation is None else dict(enumerate(validation, 1))
    sentences = [each for pair in train.values() for each in pair]
    vocabulary = Vocabulary.learn(sentences, min(_MERGES, sum(map(len, sentences)) // (5 * _WORDS_A_MERGE)))

    def fits(pair: Pair) -> bool:
        return all(len(vocabulary.encode(each)) <= MAX_PIECES for each in pair)

    train = _kept(train, fits, f"a side has over {MAX_PIECES} pieces of words", notes)
    usable = [each for each in held_out.values() if _is_filled(each) and fits(each)]
    if not usable:
        raise ValueError(f"every validation pair has a side that is empty, or has over {MAX_PIECES} pieces of words")
    model = build_twin(*_builder(architecture, vocabulary.saved, *sizes), basis, seed).to(find_device(device))
    batches = _batches(list(train.values()), vocabulary)
    if epochs is None and time_limit is None:
        epochs = int(np.clip(_LEAST_UPDATES // len(batches), _EPOCHS, _MOST_EPOCHS))
    history = fit(
        model,
        DataLoader(batches, None, shuffle=True),
        validation=DataLoader(_batches(usable, vocabulary), None),
        loss=smoothed_cross_entropy,
        optimizer=Adam(epochs, _RATE, weight_decay=_DECAY, time_limit=time_limit),
        seed=seed,
        checkpoint=checkpoint,
    )
    sources, references = zip(*usable, strict=True)
    score = bleu(translate(model, sources), references)
    return TranslatorFit(model.cpu().eval(), score, history, notes)


def _is_filled(pair: Pair) -> bool:
    if isinstance(pair, str) or len(pair) != 2 or not all(isinstance(each, str) for each in pair):
        raise TypeError(f"each pair must be two strings, but got {pair!r:.80}")
    return all(each.strip() for each in pair)


def _kept(pairs: dict[int, Pair], is_usable: Callable[[Pair], bool], fault: str, notes: list[str]) -> dict[int, Pair]:
    """`pairs` are by their line."""
    kept = {line: pair for line, pair in pairs.items() if is_usable(pair)}
    left = sorted(pairs.keys() - kept.keys())
    notes += [f"Left out because {fault}: {len(left)} of the pairs, the first on line {left[0]}."] if left else []
    if len(kept) < MIN_PAIRS - 1:
        raise ValueError(" ".join([f"a translator needs {MIN_PAIRS} pairs of sentences, but has {len(kept)}.", *notes]))
    return kept


def _split_off(pairs: dict[int, Pair], seed: int) -> dict[int, Pair]:
    count = min(math.ceil(_VALIDATION_SHARE * len(pairs)), _MOST_VALIDATION)
    return {line: pairs.pop(line) for line in np.random.default_rng(seed).choice(list(pairs), count, False).tolist()}


def _builder(architecture: str, pieces: str, width: int, layers: int) -> tuple[Callable[[int, Kind], Translator], int]:
    """A function of the inner width and the basis, and the inner width for splines."""

    def build(hidden: int, basis: Kind) -> Translator:
        if architecture == "transformer":
            return TransformerTranslator(pieces, width, hidden, layers, math.gcd(width, 4), basis=basis)
        return RecurrentTranslator(pieces, architecture == "attention", width, hidden, layers, basis=basis)

    return build, -(-width // 2)


def _batches(pairs: Sequence[Pair], vocabulary: Vocabulary) -> Any:
    """(source, target so far, next pieces), with sentences of like length together, so that there is little padding."""
    sources, targets = ([vocabulary.encode(each) for each in side] for side in zip(*pairs, strict=True))
    lengths = [
        len(target) + 1 + len(source) / (MAX_PIECES + 1) for source, target in zip(sources, targets, strict=True)
    ]
    return [
        (
            padded([[*sources[each], END] for each in batch]),
            padded([[START, *targets[each]] for each in batch]),
            padded([[*targets[each], END] for each in batch]),
        )
        for batch in by_length(lengths, int(np.clip(sum(lengths) // 20, 100, _PIECES_A_BATCH)))
    ]
