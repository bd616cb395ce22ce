"""Numbers as people write them: 1234.5, 1.234,5, $1,234.50, (1 234) 12%, 3 kg and 14:30."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kanopy.tabular.cells import CellError, Column, filled, sample

Array = NDArray[np.float64]
_OTHER = {".": ",", ",": "."}
_CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹]"
_UNIT = r"\d ?([A-Za-z°µ][A-Za-z/²³]{0,7})$"
_CLOCK = r"(?i)^(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?$"
_GAPS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"


def _floats(cells: Column) -> Array:
    return pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan, copy=True)


def _spelled(text: Column, decimal: str) -> Array:
    """NaN where a cell is no number with this decimal mark."""
    text = text.str.replace(f"{_CURRENCY}|%$", "", regex=True).str.strip().str.replace("\N{MINUS SIGN}", "-")
    text = text.str.replace(r"^\((.+)\)$", r"-\1", regex=True)
    gap = f"[{_OTHER[decimal]}{_GAPS}]"
    is_grouped = text.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(?:{gap}\d{{3}})+(?:{re.escape(decimal)}\d*)?")
    text = text.mask(is_grouped, text[is_grouped].str.replace(gap, "", regex=True))
    return _floats(text.mask(text.str.contains(_OTHER[decimal], regex=False)).str.replace(decimal, "."))


def without_units(cells: Column) -> Column:
    """Clock times as seconds, and amounts without a unit that nine in ten of them share."""
    text = sample(cells).iloc[:200]
    if np.isfinite(_floats(text)).all():
        return cells
    if 2 * text.str.match(_CLOCK).sum() > len(text):
        *fields, half = (each for _, each in cells.astype("string").str.strip().str.extract(_CLOCK).items())
        days, hours, minutes, seconds = (np.nan_to_num(_floats(each)) for each in fields)
        hours = np.where(half.isna(), hours, hours % 12 + 12 * half.str.lower().isin(["pm"]))
        return cells.astype(object).mask(
            fields[1].notna(), (((days * 24 + hours) * 60 + minutes) * 60 + seconds).astype(str)
        )
    units = text.str.extract(_UNIT, expand=False).value_counts()
    if len(units) and units.iloc[0] >= 0.9 * len(text):
        return cells.astype("string").str.strip().str.removesuffix(str(units.index[0]))
    return cells


def are_numbers(text: Column) -> NDArray[np.bool_]:
    """With either decimal mark."""
    found = ~np.isnan(_floats(text))
    if not found.all():
        found[~found] = ~np.isnan(np.fmin(*(_spelled(text[~found], mark) for mark in _OTHER)))
    return found


def decimal_mark(cells: Column) -> str | None:
    """The mark with which more of the cells are numbers. 1,234 and 1.234 are numbers with both."""
    text = sample(cells)
    if not text.str.contains(",", regex=False).any():  # the usual case, which a wide table needs to be quick
        points = text[text.str.contains(".", regex=False)]
        if np.isfinite(_floats(points[~points.str.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}")])).any():
            return "."
    point, comma = (np.isfinite(_spelled(text, mark)).sum() for mark in _OTHER)
    return None if point == comma else "." if point > comma else ","


def read_numbers(cells: Column, decimal: str | None, is_point_likely: bool = True) -> Array:
    """NaN for an empty cell. With no decimal mark given, a cell that depends on it is refused."""
    values = np.full(len(cells), np.nan) if decimal == "," else _floats(cells)
    unread = ~np.isfinite(values) | (decimal is None and not is_point_likely)
    if not unread.any():
        return values
    text = filled(cells.reset_index(drop=True)[unread])
    places, text = text.index, text.set_axis(cells.index[text.index])
    found = _spelled(text, decimal or ".")
    if len(strays := text[~np.isfinite(found)]):
        other = _OTHER[decimal or "."]
        advice = "mend or empty it, or fit with --categories if the column holds labels"
        if np.isfinite(_spelled(strays.iloc[:1], other)).all():
            advice = f"if {other!r} marks the column's decimals, pass --decimal {other}"
        raise CellError.at_first(strays, "is not a finite number", advice)
    if decimal is None and len(doubtful := text[np.abs(found - _spelled(text, ",")) > 0]):
        raise CellError.at_first(doubtful, "may have decimals or thousands", "pass --decimal . or --decimal ,")
    currencies = text.str.extract(f"({_CURRENCY})", expand=False)
    if currencies.nunique() > 1:
        is_foreign = currencies.notna() & (currencies != currencies.mode()[0])
        raise CellError.at_first(text[is_foreign], "is in another currency than the rest")
    values[places] = np.where(text.str.endswith("%"), found / 100, found)
    return values
