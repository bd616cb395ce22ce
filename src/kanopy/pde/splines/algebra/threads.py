"""BLAS's threads during a solve.

NumPy and SciPy each bring a pool, whose threads spin after every call. With both awake, the small products of a
solve take twice as long. So it runs on one thread, but for large factorisations, and then puts the counts back.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limiters: list[Any] = []  # one for each running solve; the first holds the counts to put back


@cache
def _pools() -> Any:
    return ThreadpoolController().select(internal_api="openblas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _lock:
        _limiters.append(_pools().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            _limiters.pop().restore_original_limits()


@contextmanager
def blas_threads(is_large: bool) -> Iterator[None]:
    """Within `one_blas_thread`, the user's own counts for one call."""
    if not is_large or len(_limiters) != 1:
        yield
        return
    _limiters[0].restore_original_limits()
    try:
        yield
    finally:
        _pools().limit(limits=1)
