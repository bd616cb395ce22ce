"""No command loses work: neither a file that was there, nor the model that it has trained."""

import errno
import os
import signal
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from support import uniform

import kanopy as kp
from kanopy.training.monitoring import monitor

TABLE = pd.DataFrame(uniform(60, 1), columns=["x"]).eval("y = 2 * x").to_csv(index=False)
FIT = "fit t.csv --target y --hidden 0 --networks 1"
TEXT = "text train t.txt --model gru --width 8 --layers 1 --epochs 3"
PROBLEM = 'equations = "u_x = 1"\nconditions = {"x = 0" = "u = 0"}\n[domain]\nx = [0, 1]\n'


@pytest.fixture(autouse=True)
def inputs(tmp_path):
    for name, text in {"t.csv": TABLE, "t.txt": "one two three\n" * 40, "p.toml": PROBLEM}.items():
        (tmp_path / name).write_text(text)
    kp.save(kp.from_formula("2*x"), tmp_path / "law.kan")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((f"{FIT} --{option} precious", "precious") for option in ("out", "json", "report")),
        (f"{FIT} --out m.kan", "m-report.html"),
        ("formula t.csv --target y --json precious --out m.kan", "precious"),
        ("report law.kan t.csv", "report.html"),
        ("export law.kan --out main.c", "main.c"),
        ("export law.kan --out own.onnx", "own.onnx"),
        *((f"{TEXT} --{option} precious", "precious") for option in ("json", "checkpoint")),
        *(("solve p.toml --out .", name) for name in ("values.csv", "result.json", "solution.png")),
        ("images --model mlp --epochs 1 --figures . --json j", "training.png"),
    ],
)
def test_a_command_replaces_only_its_own_kind_of_file_or_an_empty_one(kanopy, command, name):
    for foreign in "x,u\n1,2\n", '{\n  "seconds": 1\n}\n', "<!doctype html>":
        Path(name).write_text(foreign)
        assert "would overwrite a file that is not a Kanopy" in kanopy(*command.split())
        assert Path(name).read_text() == foreign
    Path(name).write_text("")
    for _ in range(2):
        assert not kanopy(*command.split()).startswith("kanopy: ") and Path(name).stat().st_size


def test_a_model_is_no_report(kanopy):
    assert "not a Kanopy report" in kanopy(*FIT.split(), "--report", "law.kan")


def test_with_a_full_disk_everything_goes_elsewhere_and_the_command_fails(kanopy, monkeypatch, tmp_path_factory):
    replace, spare = Path.replace, tmp_path_factory.mktemp("spare")

    def fails_here(draft, target):
        if target.is_relative_to(Path.cwd()):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", fails_here)
    monkeypatch.setattr(tempfile, "tempdir", str(spare))
    message = kanopy(*FIT.split(), "--out", "m.kan", "--json", "s.json")
    saved = {path.name: path for path in spare.glob("*/*")}
    assert set(saved) == {"m.kan", "s.json", "m-report.html"} and all(str(path) in message for path in saved.values())
    assert message.startswith("kanopy: m.kan: No space left") and kp.load(saved["m.kan"]).n_features_in_ == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", [FIT, TEXT, "images --model mlp", "translate train t.txt t.txt --width 8"])
def test_a_request_to_stop_is_ctrl_c_and_a_second_one_does_not_spoil_the_saving(kanopy, monkeypatch, command, number):
    def stop_and_then(work):
        def stopped(*arguments):
            assert signal.getsignal(number) != signal.SIG_DFL
            signal.raise_signal(number)
            return work(*arguments)

        return stopped

    monkeypatch.setattr(monitor.Monitor, "_call_back", stop_and_then(None))
    monkeypatch.setattr(os, "fsync", stop_and_then(os.fsync))
    handler = signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
    try:
        assert kanopy(*command.split(), "--out", "m.kan") == 130 and kp.load("m.kan")
    finally:
        signal.signal(number, handler)


def test_a_closed_pipe_does_not_cost_the_model(kanopy, monkeypatch):
    def closed(*_, **__):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr("kanopy.cli.text.report_training", closed)
    assert "Input/output" in kanopy(*TEXT.split(), "--out", "m.kan") and kp.load("m.kan")
