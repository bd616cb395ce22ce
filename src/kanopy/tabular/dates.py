"""Dates as people write them: 2024-01-31, 31.01.24, 1/31/2024 2:30 PM and 31 Jan 2024."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kanopy.tabular.cells import CellError, Column, filled

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d{1,2}(?:st|nd|rd|th|\.)?", r"(?:\d{4}|\d{2})"
_DATES = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
    r"(?:19|20)\d{2}-(?:0[1-9]|1[0-2])",
    rf"\d{{1,2}}[-/]\d{{1,2}}[-/]{_YEAR}",
    r"\d{1,2}\. ?\d{1,2}\. ?\d{4}|\d{2}\.\d{2}\.\d{2}",  # 1.2.10 is more likely a version
    rf"(?:[a-z]+,? )?(?:{_DAY}[- /]?{_MONTH}|{_MONTH} {_DAY}),?[- /]?{_YEAR}",
    rf"{_MONTH}[- ]\d{{4}}",
)
_TIME = r"(?:,?[ t]\d{1,2}:\d{2}(?::\d{2}(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[+-]\d{2}:?\d{2}))?)?"
_ZONE = r"(?i)(:\d{2}(?:\.\d+)?(?: ?[ap]m)?) ?(?:z|utc|gmt|[+-]\d{2}:?\d{2})$"
_YEAR_LAST = rf"^(\d{{1,2}})[-/.] ?(\d{{1,2}})[-/.] ?({_YEAR})(.*)"


def are_dates(text: Column) -> NDArray[np.bool_]:
    """By their look alone. pandas would also take "May" and "3" for dates."""
    return text.str.fullmatch(f"(?:{'|'.join(_DATES)}){_TIME}", case=False).to_numpy(bool)


def day_comes_first(cells: Column) -> bool | None:
    """None unless a day past the 12th shows it."""
    fields = filled(cells).drop_duplicates().str.extract(_YEAR_LAST).dropna()
    left, right = (int((fields[place].astype(int) > 12).sum()) for place in (0, 1))
    return left > right if left or right else None


def read_dates(cells: Column, is_day_first: bool | None) -> Column:
    """By the clock on the wall. If the order of day and month is not given, a date that depends on it is refused."""
    text = filled(cells.reset_index(drop=True))
    places, text = text.index, text.set_axis(cells.index[text.index])
    spelled = _year_first(text, is_day_first).str.replace(_ZONE, r"\1", regex=True).where(are_dates(text))
    dates = pd.to_datetime(spelled, format="ISO8601", errors="coerce").to_numpy("datetime64[us]", copy=True)
    if (unread := np.isnat(dates)).any():
        # This parser would swap a month past 12 with the day.
        rest = spelled[unread].mask(spelled[unread].str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)", na=False))
        dates[unread] = pd.to_datetime(rest, format="mixed", errors="coerce").to_numpy("datetime64[us]")
    if np.isnat(dates).any():
        raise CellError.at_first(text[np.isnat(dates)], "is not a date like the column's others", "mend or empty it")
    return pd.Series(dates, places, name=cells.name).reindex(range(len(cells))).set_axis(cells.index)


def _year_first(text: Column, is_day_first: bool | None) -> Column:
    is_year_last = text.str.match(_YEAR_LAST).to_numpy(bool)
    if not is_year_last.any():
        return text
    first, second, year, time = (each for _, each in text[is_year_last].str.extract(_YEAR_LAST).items())
    if is_day_first is None and (differ := (first.astype(int) != second.astype(int)).to_numpy()).any():
        advice = "pass --dates day-first or --dates month-first"
        raise CellError.at_first(text[is_year_last][differ], "may start with the day or with the month", advice)
    day, month = (first, second) if is_day_first else (second, first)
    year = year.where(year.str.len() == 4, year.radd("20").where(year < "69", year.radd("19")))  # as in POSIX
    rewritten = text.copy()
    rewritten[is_year_last] = (year + "-" + month + "-" + day + time).to_numpy()
    return rewritten
