"""The one door for files of earlier formats: each step rewrites a header as the next format would have it."""

from collections.abc import Callable
from typing import Any

FORMAT = 4
Header = dict[str, Any]


def _to_format_4(header: Header) -> Header:
    """A backend is no longer saved, and an estimator's columns say how their cells were written."""
    state = header["estimator"]["state"] if header.get("estimator") else None
    if state:
        state["ensemble"] = state.pop("committee")
    for source in state["features"]["sources"] if state else ():
        source["notation"] = {
            "decimal": source.pop("decimal"),
            "is_day_first": source.pop("is_day_first"),
            "unit": None,  # unknown
            "zone": "wall clock",
            "last_year": 2068,  # as in POSIX
        }
    return {"training": True, "estimator": None} | header | {"model": _without_backend(header.get("model"))}


def _without_backend(description: Any) -> Any:
    if isinstance(description, list):
        return list(map(_without_backend, description))
    if isinstance(description, dict):
        return {name: _without_backend(value) for name, value in description.items() if name != "backend"}
    return description


# Formats 2 and 3 only added to what a header may hold.
_STEPS: dict[int, Callable[[Header], Header]] = {4: _to_format_4}


def migrated(header: Header) -> Header:
    for version, step in _STEPS.items():
        header = step(header) if header["format"] < version else header
    return header
