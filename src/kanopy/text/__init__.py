"""Language models and translators, each with KAN layers or with linear ones."""

from kanopy.text.files import paired, read_lines, read_pairs, read_text
from kanopy.text.language.generation import generate
from kanopy.text.language.model import LanguageModel
from kanopy.text.language.networks import GPT, RecurrentLanguageModel
from kanopy.text.language.ngram import NGram
from kanopy.text.language.scoring import text_loss
from kanopy.text.language.training import TextFit, fit_text
from kanopy.text.translation.figures import plot_attention
from kanopy.text.translation.model import Translator
from kanopy.text.translation.networks import RecurrentTranslator, TransformerTranslator
from kanopy.text.translation.scoring import bleu
from kanopy.text.translation.training import TranslatorFit, fit_translator
from kanopy.text.translation.translating import translate

__all__ = [
    "GPT",
    "LanguageModel",
    "NGram",
    "RecurrentLanguageModel",
    "RecurrentTranslator",
    "TextFit",
    "TransformerTranslator",
    "Translator",
    "TranslatorFit",
    "bleu",
    "fit_text",
    "fit_translator",
    "generate",
    "paired",
    "plot_attention",
    "read_lines",
    "read_pairs",
    "read_text",
    "text_loss",
    "translate",
]
