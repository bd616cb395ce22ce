"""From pairs of sentences to a trained and scored translator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, RandomSampler

from kanopy.bases import Basis
from kanopy.checks import one_of
from kanopy.nn import LINEAR, BasisChoice
from kanopy.text.runs import chosen_sizes, rounds_for, unless_interrupted
from kanopy.text.translation.corpus import Batches, Corpus, Pair
from kanopy.text.translation.loss import smoothed_cross_entropy
from kanopy.text.translation.model import Translator
from kanopy.text.translation.networks import RecurrentTranslator, TransformerTranslator
from kanopy.text.translation.scoring import bleu
from kanopy.text.translation.translating import translate
from kanopy.text.twins import build_twin, count_parameters
from kanopy.training import Adam, History, find_device, fit

_EPOCHS, _MIN_UPDATES, _MAX_EPOCHS = 10, 1000, 100
_MAX_A_ROUND = 500  # batches, so that a large corpus is still validated and saved now and then
_RATE, _DECAY = 3e-3, 0.05
_SIZES = {"seq2seq": (128, 1), "attention": (128, 1), "transformer": (128, 3)}  # width and layers


@dataclass(frozen=True)
class TranslatorFit:
    """`bleu` is on `test_pairs`, which had no other use; it is None after Ctrl-C in the scoring."""

    model: Translator
    bleu: float | None
    history: History
    notes: list[str]  # on what was left out
    test_pairs: list[Pair]

    def scores(self) -> dict[str, Any]:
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
        validation: pairs that choose the weights. By default a twentieth, and at most 1,000. As many again are always
            held out for the score.
        width: of the embeddings. The inner width follows.
        epochs: by default ten, or more for a small corpus.
        time_limit: seconds to train for, as in `Adam`.
    """
    sizes = chosen_sizes(width, layers, _SIZES[one_of("architecture", architecture, _SIZES)])
    corpus = Corpus.of(pairs, validation, seed)
    model = build_twin(*_builder(architecture, corpus.vocabulary.saved, *sizes), basis, seed).to(find_device(device))
    batches = Batches(corpus.train, corpus.vocabulary)
    order = RandomSampler(batches, num_samples=min(len(batches), _MAX_A_ROUND))
    if epochs is None and time_limit is None:
        epochs = int(np.clip(_MIN_UPDATES // len(batches), _EPOCHS, _MAX_EPOCHS))
    rounds = None if epochs is None else rounds_for(epochs, len(batches) / len(order))
    history = fit(
        model,
        DataLoader(batches, None, sampler=order),
        validation=DataLoader(Batches(corpus.validation, corpus.vocabulary), None),
        loss=smoothed_cross_entropy,
        optimizer=Adam(rounds, _RATE, weight_decay=_DECAY, time_limit=time_limit),
        seed=seed,
        checkpoint=checkpoint,
    )
    sources, references = zip(*corpus.test, strict=True)
    score = unless_interrupted(lambda: bleu(translate(model, sources), references))
    return TranslatorFit(model.cpu().eval(), score, history, corpus.notes, corpus.test)


def _builder(
    architecture: str, vocabulary: str, width: int, layers: int
) -> tuple[Callable[[int, BasisChoice], Translator], int]:
    """A function of the inner width and the basis, and the inner width for splines."""

    def build(hidden: int, basis: BasisChoice) -> Translator:
        if architecture == "transformer":
            return TransformerTranslator(vocabulary, width, hidden, layers, math.gcd(width, 4), basis=basis)
        return RecurrentTranslator(vocabulary, architecture == "attention", width, hidden, layers, basis=basis)

    return build, -(-width // 2)
