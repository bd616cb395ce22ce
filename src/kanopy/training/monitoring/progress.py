"""Progress bars."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kanopy.training.monitoring.history import History
from kanopy.training.monitoring.monitor import Callback


@contextmanager
def status_bar(is_wanted: bool | None) -> Iterator[Callable[[str, float], None] | None]:
    """A function that shows a text and the share done on standard error; by default only if that is a terminal."""
    if not (sys.stderr is not None and sys.stderr.isatty() if is_wanted is None else is_wanted):
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=Console(stderr=True), transient=sys.stderr.isatty(), redirect_stdout=sys.stdout.isatty()
    ) as progress:
        bar = progress.add_task("starting", total=1)
        yield lambda text, done: progress.update(bar, description=text, completed=done)


@contextmanager
def progress_bar(is_wanted: bool | None) -> Iterator[list[Callback]]:
    """Callbacks that draw a fit's bar."""
    with status_bar(is_wanted) as update:

        def show(history: History) -> None:
            assert update is not None
            grid = f", grid {history.grid[-1]}" if history.grid[-1] else ""
            update(f"{history.optimizer} step {len(history.grid) - 1}{grid}: {history.losses(-1)}", history.progress)

        yield [show] if update else []
