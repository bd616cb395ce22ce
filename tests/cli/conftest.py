import sys

import pytest

from kanopy.cli import main


@pytest.fixture
def kanopy(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and gives its output, or the message with which it failed."""
    monkeypatch.chdir(tmp_path)

    def run(*args, table=None):
        if table is not None:
            (tmp_path / "t.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        monkeypatch.setattr(sys, "argv", ["kanopy", *args])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr().out
        return stop.value.code or output

    return run
