"""Sentences as numbered pieces of words, so that a word that was never seen can still be read and written."""

import base64
import io
from collections.abc import Iterable, Sequence

import sentencepiece
import torch
from torch import Tensor

from kanopy.text.files import composed

PADDING, UNKNOWN, START, END = range(4)
MAX_PIECES = 250  # in a sentence
MAX_CHARACTERS = 16 * MAX_PIECES  # as no piece is longer; SentencePiece may abort on a far longer line


class Vocabulary:
    """One set of pieces for both languages. `saved` is SentencePiece's model, in Base64."""

    def __init__(self, saved: str) -> None:
        self.saved, self._pieces = saved, sentencepiece.SentencePieceProcessor(model_proto=base64.b64decode(saved))

    @classmethod
    def learn(cls, sentences: Sequence[str], size: int) -> "Vocabulary":
        """Every character is a piece, and byte-pair merges add up to `size` more."""
        sentences, model = list(map(_tidied, sentences)), io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            model_type="bpe",
            vocab_size=size + len(set().union(*sentences)) + END + 2,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            max_sentence_length=4 * MAX_CHARACTERS,
            pad_id=PADDING,
            unk_id=UNKNOWN,
            bos_id=START,
            eos_id=END,
            minloglevel=2,
        )
        return cls(base64.b64encode(model.getvalue()).decode())

    def __len__(self) -> int:
        return len(self._pieces)

    def encode(self, sentence: str) -> list[int]:
        return self._pieces.encode(_tidied(sentence))

    def decode(self, numbers: Sequence[int]) -> str:
        return self._pieces.decode(list(numbers))

    def labels(self, numbers: Sequence[int]) -> list[str]:
        """A piece that goes on with a word starts with a hyphen."""
        pieces = self._pieces.id_to_piece(list(numbers))
        return [
            piece if number <= END else piece[1:] if piece[0] == "\N{LOWER ONE EIGHTH BLOCK}" else "-" + piece
            for number, piece in zip(numbers, pieces, strict=True)
        ]

    def unknown_characters(self, sentences: Iterable[str]) -> str:
        characters = set().union(*map(_tidied, sentences))
        return "".join(sorted(character for character in characters if UNKNOWN in self._pieces.encode(character)))


def _tidied(sentence: str) -> str:
    return " ".join(composed(sentence).split())


def padded(sentences: Sequence[Sequence[int]]) -> Tensor:
    longest = max(map(len, sentences))
    return torch.tensor([[*sentence, *[PADDING] * (longest - len(sentence))] for sentence in sentences])


def by_length(lengths: Sequence[int], most: int) -> list[list[int]]:
    """Batches of places, from short sentences to long, with about `most` pieces in each once it is padded."""
    batches: list[list[int]] = []
    for place in sorted(range(len(lengths)), key=lengths.__getitem__):
        if not batches or (len(batches[-1]) + 1) * lengths[place] > most:
            batches.append([])
        batches[-1].append(place)
    return batches
