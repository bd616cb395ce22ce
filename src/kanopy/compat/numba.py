"""Numba's private interfaces: its target, parts of its typing, and a cache that survives a crash or a full disk."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, ccallback, imputils, registry, sigutils
from numba.core.typing import templates

AttributeTemplate, lower_constant = templates.AttributeTemplate, imputils.lower_constant
NO_ALLOCATION = {"_nrt": False}  # an option of the compiler


def target() -> tuple[str, str, str]:
    """The triple, the processor and its features."""
    return registry.cpu_target.target_context.codegen().magic_tuple()


class _CheckedFiles(caching.IndexDataCacheFile):
    """A damaged entry is a miss. Machine code would load whatever its bytes, so it carries a checksum."""

    def _load_index(self) -> dict[Any, str]:
        try:
            return super()._load_index()
        except Exception:  # a damaged pickle can raise anything
            return {}

    def _dump(self, content: Any) -> bytes:
        pickled = super()._dump(content)
        return pickled + zlib.crc32(pickled).to_bytes(4)  # pickle ignores what follows its end

    def _load_data(self, name: str) -> Any:
        content = Path(self._data_path(name)).read_bytes()
        return pickle.loads(content) if content[-4:] == zlib.crc32(content[:-4]).to_bytes(4) and content[:-4] else None


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)


def _with_cache(compiled: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled._cache = _Cache(function)
    return compiled


def cached_njit(function: Callable[..., Any], **options: Any) -> Any:
    return _with_cache(numba.njit(**options)(function), function)


def cached_cfunc(function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    compiled = _with_cache(ccallback.CFunc(function, sigutils.normalize_signature(signature), {}, options), function)
    compiled.compile()
    return compiled
