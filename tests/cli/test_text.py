import json
import signal
from pathlib import Path

import pytest

import kanopy as kp

SMALL = "--width", "8", "--layers", "1", "--epochs", "1"


def test_a_text_is_learned_and_continued(kanopy):
    Path("t.txt").write_bytes(b"\xef\xbb\xbf" + b"one two three\r\n" * 40)
    assert "Validation loss 0.0" in kanopy("text", "train", "t.txt", "--model", "ngram", "--out", "m.kan")
    written = kanopy("text", "generate", "m.kan", "--prompt", "one t", "--length", "12", "--temperature", "0")
    assert written == "one two three\none\n"
    assert "would overwrite the data" in kanopy("text", "train", "t.txt", "--out", "t.txt")
    assert "only a translator" in kanopy("translate", "run", "m.kan", "t.txt")


def test_a_checkpoint_gives_the_same_result_again(kanopy):
    Path("t.txt").write_text("one two three\n" * 40)
    command = "text", "train", "t.txt", "--kan", "chebyshev", *SMALL, "--checkpoint", "c", "--json", "j"
    assert "gpt, chebyshev" in kanopy(*command)
    first = json.loads(Path("j").read_text())
    kanopy(*command)
    assert json.loads(Path("j").read_text()) == first
    Path("t.txt").write_text("two one three\n" + "one two three\n" * 39)
    assert "checkpoint of a fit with other data" in kanopy(*command)


def test_ctrl_c_in_the_scoring_still_saves(kanopy, monkeypatch):
    monkeypatch.setattr("kanopy.text.language.training.text_loss", lambda *_: signal.raise_signal(signal.SIGINT))
    Path("t.txt").write_text("one two three\n" * 40)
    assert kanopy("text", "train", "t.txt", *SMALL, "--out", "m.kan", "--json", "j") == 130
    assert not kp.load("m.kan").training and json.loads(Path("j").read_text())["validation_loss"] is None


def test_a_translation_has_a_line_for_each_line(kanopy):
    Path("a").write_text("a cat\n\nthe dog\fran\n" * 8)
    Path("b").write_text("eine Katze\nnichts\nder Hund\n" * 8 + "\n\n")
    assert "8 of the pairs, the first on line 2" in kanopy("translate", "train", "a", "b", *SMALL, "--out", "m.kan")
    lines = kanopy("translate", "run", "m.kan", "a", "--reference", "b", "--attention", "a.png").split("\n")
    assert [bool(line) for line in lines] == [True, False, True] * 8 + [False]
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    Path("b").write_text("eine Katze\n")
    assert "a has 24 lines and b has 1" in kanopy("translate", "train", "a", "b")
    assert "would overwrite the data" in kanopy("translate", "train", "a", "b", "--out", "b")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "t").write_text("café\r", encoding)
    with pytest.raises(ValueError, match="pass --encoding"):
        kp.text.read_text(tmp_path / "t")
    assert kp.text.read_text(tmp_path / "t", encoding) == "café\n"
