"""Dates as people write them: 2024-01-31, 31.01.24, 1/31/2024 2:30 PM, 31 Jan 2024 and 2024-01-31T14:30+09:00."""

import re
from dataclasses import replace
from datetime import timezone

import numpy as np
import pandas as pd

from kanopy.tables.cells import Column, Notation, distinct, refuse

# A column's zone, where it has no name: its times had no offset, or several, or their offsets count for nothing.
NO_ZONE, SEVERAL_ZONES, WALL_CLOCK = "none", "several", "wall clock"
_MONTH, _DAY = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?", r"\d\d?(?:st|nd|rd|th|\.)?"
DATE = re.compile(  # by its look alone: pandas would also take "May" and "3" for dates
    rf"(?i)(?:(?P<whole>\d{{4}}[-/.](?:0?\d|1[0-2])[-/.]\d\d?|(?:19|20)\d\d-(?:0[1-9]|1[0-2])|{_MONTH}[- ]\d{{4}})"
    r"|(?:(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?"  # 1.2.10 is a version
    rf"|(?P<named>(?:[a-z]+,? )?(?:{_DAY}[- /]?{_MONTH}|{_MONTH} {_DAY})),?[- /]?)(?P<year>\d{{4}}|\d\d))"
    r"(?:(?P<time>,?[ t]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?) ?(?P<zone>(?:z|utc|gmt)?(?:[+-]\d\d(?::?\d\d)?)?))?"
)


def read_dates(cells: Column, given: Notation, usual: Notation) -> tuple[Column, Column, Notation]:
    """Each cell's time on the wall clock and its offset from UTC. A date that could be read in two ways is refused."""
    places, texts = distinct(cells)
    parts = [found.groupdict("") if (found := DATE.fullmatch(text)) else {} for text in texts]
    pairs = np.array([(int(part.get("first") or 0), int(part.get("second") or 0)) for part in parts])
    left, right = (pairs > 12).sum(0)
    orders = given.is_day_first, bool(left > right) if left or right else None, usual.is_day_first
    if (is_day_first := next((order for order in orders if order is not None), None)) is None:
        advice = "pass --dates day-first or --dates month-first"
        refuse(cells, (pairs[:, 0] != pairs[:, 1])[places], "may start with the day or with the month", advice)
    years = [part.get("year") or (part.get("whole", "") and re.findall(r"\d{4}", part["whole"])[0]) for part in parts]
    last_year = usual.last_year if usual.zone else _last_year({int(year) for year in years if year})
    if last_year is None:
        refuse(cells, np.array([len(year) == 2 for year in years])[places], "may be of either century; write 4 digits")
    spelled = pd.Series([_year_first(part, is_day_first, last_year or 0) if part else None for part in parts])
    wall = pd.to_datetime(spelled, format="ISO8601", errors="coerce").to_numpy("datetime64[us]", copy=True)
    rest = np.isnat(wall) & (pairs[:, int(bool(is_day_first))] <= 12)  # this parser would swap such a month and day
    wall[rest] = pd.to_datetime(spelled[rest], format="mixed", errors="coerce").to_numpy("datetime64[us]")
    is_stray = np.isnat(wall) & (np.array(texts, object) != "")
    refuse(cells, is_stray[places], "is not a date like the column's others", "mend or empty it")
    offsets = np.array([_minutes(part["zone"]) if part.get("zone") else "NaT" for part in parts], "timedelta64[m]")
    times, zones = (pd.Series(values[places], cells.index, name=cells.name) for values in (wall, offsets))
    return times, zones, Notation(is_day_first=is_day_first, has_short_years=set(map(len, years)) - {0} == {2})


def _last_year(years: set[int]) -> int | None:
    """Years of two digits lie around any of four, or else in the shortest span that ends from 1969 to 2068."""
    if whole := [year for year in years if year > 99]:
        return (min(whole) + max(whole)) // 2 + 50 if max(whole) - min(whole) < 100 else None
    ordered = np.array(sorted(years) or [0])
    gaps = np.diff(ordered, append=ordered[0] + 100)
    return int(2068 - (68 - ordered[gaps.argmax()]) % 100) if gaps.max() > 1 else None


def _year_first(parts: dict[str, str], is_day_first: bool | None, last_year: int) -> str:
    if parts["whole"]:
        return parts["whole"] + parts["time"]
    year = parts["year"] if len(parts["year"]) == 4 else last_year - (last_year - int(parts["year"])) % 100
    month, day = (parts["second"], parts["first"]) if is_day_first else (parts["first"], parts["second"])
    return (f"{parts['named']} {year}" if parts["named"] else f"{year}-{month}-{day}") + parts["time"]


def _minutes(zone: str) -> int:
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    return (-1 if "-" in zone else 1) * (60 * int(digits[:2]) + int(digits[2:]))


def as_instants(
    cells: Column, wall: Column, offsets: Column, shown: Notation, usual: Notation
) -> tuple[Column, Notation]:
    """Times in the column's zone or, where it has several, each with its own offset. With none they stay bare."""
    zones = {offset: timezone(offset.to_pytimedelta()) for offset in offsets.dropna().unique()}
    own = NO_ZONE if not zones else str(*zones.values()) if len(zones) == 1 else SEVERAL_ZONES
    zone, last_year = usual.zone or shown.zone or own, usual.last_year
    if not usual.zone and wall.notna().any():
        last_year = _last_year({wall.min().year, wall.max().year})
    if usual.has_short_years and last_year:
        is_far = (wall.dt.year > last_year) | (wall.dt.year <= last_year - 100)
        refuse(cells, is_far, f"is far from the training years, about {last_year - 50}; fit on years of 4 digits")
    if zone == NO_ZONE:
        fault = "has a time zone, but the column's times had none; give its time on their clock, with no zone"
        refuse(cells, offsets.abs() > pd.Timedelta(0), fault)
    elif zone != WALL_CLOCK:
        instants, is_bare = (wall - offsets).dt.tz_localize("UTC"), wall.notna() & offsets.isna()
        if is_bare.any() and zone != SEVERAL_ZONES:
            local = wall.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").dt.tz_convert("UTC")
            instants = instants.where(~is_bare, local)
        refuse(cells, wall.notna() & instants.isna(), "needs its offset from UTC, as the column's times had several")
        wall = instants.dt.tz_convert(zone) if zone != SEVERAL_ZONES else instants.astype(object)
        for offset, fixed in zones.items() if zone == SEVERAL_ZONES else ():
            own_clocks = np.where(offsets == offset, instants.dt.tz_convert(fixed).astype(object), wall)
            wall = pd.Series(own_clocks, wall.index, object, wall.name)
    return wall, replace(shown, zone=zone, last_year=last_year)


def clocks(times: Column) -> tuple[Column, Column]:
    """Each time on its own wall clock, and its offset from UTC if it has one."""
    if times.dtype == object:
        offsets = pd.to_timedelta(times.map(pd.Timestamp.utcoffset, "ignore").astype("timedelta64[us]"))
        return pd.to_datetime(times, utc=True).dt.tz_localize(None) + offsets, offsets
    wall = times.dt.tz_localize(None)
    return wall, wall - (times.dt.tz_convert(None) if times.dt.tz else wall.where(np.zeros(len(wall), bool)))
