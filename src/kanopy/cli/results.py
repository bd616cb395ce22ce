"""How commands hand over what they made."""

import io
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import typer

from kanopy.cli.destinations import is_stream
from kanopy.interrupts import deferred_interrupts


class Outputs:
    """Writes a command's files, and as a context ends the command with the right status.

    Save before printing: the terminal or the pipe may be gone by then.
    """

    def __init__(self, status: str = "finished") -> None:
        self.is_interrupted, self._failures = status == "interrupted", list[str]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._failures:
            raise ValueError("; ".join(self._failures))
        if self.is_interrupted and kind is None:
            raise typer.Exit(130)

    def write(self, path: Path, write: Callable[[Path], object]) -> Path | None:
        """Where the file went. If its own place fails, as a full disk does, that is any other which has room."""
        with deferred_interrupts() as signals:
            try:
                write(path)
                written: Path | None = path
            except OSError as error:
                written = _elsewhere(path, write)
                outcome = f"it is saved as {written} instead" if written else "no other folder had room for it"
                self._failures.append(f"{path}: {error.strerror}, and {outcome}")
        self.is_interrupted |= bool(signals)
        return written

    def content(self, path: Path, content: bytes) -> Path | None:
        from kanopy.store import write_atomically

        return self.write(path, lambda to: to.write_bytes(content) if is_stream(to) else write_atomically(to, content))

    def figure(self, path: Path, figure: Any, **options: Any) -> None:
        figure.savefig(picture := io.BytesIO(), format=path.suffix[1:].lower(), **options)
        self.content(path, picture.getvalue())

    def results(self, path: Path | None, results: dict[str, Any]) -> None:
        if path:
            self.content(path, (json.dumps(results, indent=2) + "\n").encode())

    def model(self, path: Path | None, model: Any) -> str:
        """Returns a line that says what became of it."""
        from kanopy import serialization

        if path is None:
            return "Not saved; pass --out MODEL to keep it."
        written = self.write(path, lambda to: serialization.save(model, to))
        return f"Saved to {written}" if written else "Not saved."

    def report(self, path: Path, page: str) -> None:
        if written := self.content(path, page.encode()):
            print(f"Report in {written}")


def _elsewhere(path: Path, write: Callable[[Path], object]) -> Path | None:
    for place in tempfile.gettempdir, Path.cwd, Path.home, lambda: "/var/tmp":
        with suppress(OSError, RuntimeError):
            folder = Path(tempfile.mkdtemp(prefix="kanopy-", dir=place()))  # new, so it replaces nothing, and private
            try:
                write(folder / path.name)
                return folder / path.name
            except OSError:
                shutil.rmtree(folder)
    return None


def is_secondary_rank() -> bool:
    """Whether torchrun started this process beside another, which does the printing and writing."""
    return "MASTER_ADDR" in os.environ and int(os.environ.get("RANK", 0)) > 0


def report_score(template: str, score: float | None) -> None:
    print("The scoring was interrupted." if score is None else template.format(score))


def report_training(name: str, scores: dict[str, Any], history: Any, step: str) -> None:
    kept = f"kept {step} {history.kept_step} of {len(history.grid) - 1}"
    print(f"{name}, {scores['parameters']} parameters: {kept}, in {history.seconds:.0f} s")
    if history.kept_step == 0:
        print(f"No {step} did better than the untrained network; try more --epochs.")
