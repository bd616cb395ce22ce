"""How near translations are to their references."""

import unicodedata
from collections.abc import Sequence

from kanopy.text.files import composed


def bleu(translations: Sequence[str], references: Sequence[str]) -> float:
    """sacrebleu's score, from 0 to 100. It counts words or, if the references are in East Asian script, characters."""
    from sacrebleu.metrics.bleu import BLEU

    if isinstance(translations, str) or isinstance(references, str):
        raise TypeError("translations and references must be lists of strings, but got one string")
    if len(translations) != len(references) or not len(references):
        raise ValueError(
            f"BLEU needs a reference for each translation, but has {len(references)} for {len(translations)}"
        )
    widths = list(map(unicodedata.east_asian_width, "".join(references)))
    metric = BLEU(force=True, tokenize="char" if 2 * widths.count("W") > len(widths) else "13a")
    return metric.corpus_score(list(map(composed, translations)), [list(map(composed, references))]).score
