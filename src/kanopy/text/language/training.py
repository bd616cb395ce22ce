"""From a text to a trained and scored language model."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from kanopy.bases import Basis
from kanopy.checks import one_of, whole_number
from kanopy.nn import LINEAR, BasisChoice
from kanopy.text.files import composed
from kanopy.text.language.model import LanguageModel
from kanopy.text.language.networks import CELLS, GPT, RecurrentLanguageModel
from kanopy.text.language.ngram import MAX_ORDER, NGram
from kanopy.text.language.scoring import text_loss
from kanopy.text.language.windows import RandomWindows, windows
from kanopy.text.runs import chosen_sizes, rounds_for, unless_interrupted
from kanopy.text.twins import build_twin, count_parameters
from kanopy.training import Adam, History, find_device, fit

ARCHITECTURES = ("ngram", *CELLS, "gpt")
MIN_CHARACTERS, MAX_COUNTED = 200, 20_000_000
_VALIDATION_SHARE, _MAX_VALIDATION = 0.05, 20_000  # of the training characters, to choose the round that is kept
_EPOCHS, _MAX_BY_DEFAULT = 10, 10_000_000  # characters
_MIN_ROUNDS = 10
_RATE, _DECAY, _CHARACTERS_A_BATCH = 5e-3, 0.1, 2048
_SIZES = {"gpt": (96, 4), **dict.fromkeys(CELLS, (128, 1))}  # width and layers


@dataclass(frozen=True)
class TextFit:
    """`loss` is in nats a character, on the last tenth of the text; it is None after Ctrl-C in the scoring."""

    model: LanguageModel
    loss: float | None
    seconds: float
    history: History | None  # an n-gram has none

    def scores(self) -> dict[str, Any]:
        return {"validation_loss": self.loss, "parameters": count_parameters(self.model), "seconds": self.seconds}


def fit_text(
    text: str,
    architecture: str = "gpt",
    basis: Basis | str = LINEAR,
    *,
    width: int | None = None,
    layers: int | None = None,
    context: int | None = None,
    epochs: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    device: str = "cpu",
    checkpoint: str | PathLike[str] | None = None,
) -> TextFit:
    """Train a model of the next character on nine tenths of a text, and score it once on the last tenth.

    Args:
        architecture: "ngram", "rnn", "lstm", "gru" or "gpt".
        basis: "linear", a basis object, or "bspline", "chebyshev", "legendre", "power" or "relu". The inner width is
            set so that all of them have about the same number of parameters.
        width: sets that number. It is a GPT's width, or the hidden units of a recurrent model with splines.
        context: the characters that it learns to look back over: 64, or 6 for an n-gram.
        epochs: passes over the text. By default ten, but fewer for a text of over a million characters.
        time_limit: seconds to train for, as in `Adam`.
    """
    text = composed(text)
    if len(text) < MIN_CHARACTERS:
        raise ValueError(f"a language model needs at least {MIN_CHARACTERS} characters, but the text has {len(text)}")
    alphabet, cut, start = "".join(sorted(set(text))), len(text) * 9 // 10, time.perf_counter()
    if one_of("architecture", architecture, ARCHITECTURES) == "ngram":
        unused = {
            "width": width,
            "layers": layers,
            "epochs": epochs,
            "time limit": time_limit,
            "checkpoint": checkpoint,
        }
        _refuse_for_ngram({"basis": None if basis == LINEAR else basis, **unused}, len(text))
        order = 7 if context is None else whole_number("an n-gram's context", context, 0, MAX_ORDER - 1) + 1
        model: LanguageModel = NGram.count(text[:cut], alphabet, order)
        history, seconds = None, time.perf_counter() - start
    else:
        context = (
            min(64, cut // 4) if context is None else whole_number("context, for this text,", context, 2, cut // 4)
        )
        sizes = chosen_sizes(width, layers, _SIZES[architecture])
        model = build_twin(*_builder(architecture, alphabet, *sizes, context), basis, seed).to(find_device(device))
        history = _train(model, text[:cut], epochs, time_limit, seed=seed, checkpoint=checkpoint)
        seconds = history.seconds
    loss = unless_interrupted(lambda: text_loss(model, text[cut - 1 :]))
    return TextFit(model.cpu().eval(), loss, seconds, history)


def _refuse_for_ngram(settings: dict[str, Any], characters: int) -> None:
    if given := [name for name, value in settings.items() if value is not None]:
        raise ValueError(f"an n-gram is counted, not trained, so it takes no {given[0]}")
    if characters > MAX_COUNTED:
        raise ValueError(f"an n-gram takes at most {MAX_COUNTED} characters, but the text has {characters}")


def _builder(
    architecture: str, alphabet: str, width: int, layers: int, context: int
) -> tuple[Callable[[int, BasisChoice], LanguageModel], int]:
    """A function of the inner width and the basis, and the inner width for splines."""

    def build(hidden: int, basis: BasisChoice) -> LanguageModel:
        if architecture == "gpt":
            return GPT(alphabet, width, hidden, layers, math.gcd(width, 4), context, basis=basis)
        return RecurrentLanguageModel(alphabet, architecture, -(-width // 4), hidden, layers, context, 0.1, basis)

    return build, -(-2 * width // 3) if architecture == "gpt" else width


def _train(model: LanguageModel, text: str, epochs: int | None, time_limit: float | None, **options: Any) -> History:
    tokens = model.encode(text)
    held_out = max(min(int(_VALIDATION_SHARE * len(tokens)), _MAX_VALIDATION), model.context + 1)
    train, validation = tokens[:-held_out], tokens[-held_out:]
    batch_size = max(min(_CHARACTERS_A_BATCH, len(train) // 16) // model.context, 4)
    rounds = RandomWindows(train, model.context, batch_size)
    if epochs is not None:
        count = rounds_for(epochs, len(train) / rounds.characters)
    else:
        count = max(round(min(_EPOCHS * len(train), _MAX_BY_DEFAULT) / rounds.characters), _MIN_ROUNDS)
    is_open = epochs is None and time_limit is not None
    return fit(
        model,
        DataLoader(rounds, None),
        validation=_tiled(validation, model.context),
        loss="cross_entropy",
        optimizer=Adam(None if is_open else count, _RATE, weight_decay=_DECAY, time_limit=time_limit),
        **options,
    )


def _tiled(tokens: Tensor, length: int) -> tuple[Tensor, Tensor]:
    return windows(tokens, torch.arange(0, len(tokens) - length, length), length)
