"""A progress bar for a fit."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from kanopy.training.history import History
from kanopy.training.monitor import Callback


@contextmanager
def progress_bar(is_wanted: bool | None) -> Iterator[list[Callback]]:
    """Callbacks that draw a bar on standard error; by default only if that is a terminal."""
    if not (sys.stderr is not None and sys.stderr.isatty() if is_wanted is None else is_wanted):
        yield []
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=Console(stderr=True), transient=sys.stderr.isatty(), redirect_stdout=sys.stdout.isatty()
    ) as progress:
        bar = progress.add_task("starting", total=1)

        def show(history: History) -> None:
            grid = f", grid {history.grid[-1]}" if history.grid[-1] else ""
            text = f"{history.optimizer} step {len(history.grid) - 1}{grid}: {history.losses(-1)}"
            progress.update(bar, description=text, completed=history.progress)

        yield [show]
