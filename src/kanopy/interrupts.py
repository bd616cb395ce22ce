"""Ctrl-C, and the signals that stand for it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# A job scheduler's request to stop, and a closed terminal, which Windows lacks.
_TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def _handled(numbers: list[int], old: Any, new: Any) -> Iterator[None]:
    """Only those that have the `old` handler, so that nohup and a program's own handlers keep their say."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in numbers if is_main and signal.getsignal(number) == old]
    try:
        for number in numbers:
            signal.signal(number, new)
        yield
    finally:
        for number in numbers:
            signal.signal(number, old)


def terminations_as_interrupts() -> Any:
    return _handled(_TERMINATIONS, signal.SIG_DFL, signal.default_int_handler)


@contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """For the short steps between training and a saved result. The list holds the signals that came meanwhile."""
    came: list[int] = []
    with _handled([signal.SIGINT, *_TERMINATIONS], signal.default_int_handler, lambda number, _: came.append(number)):
        yield came
