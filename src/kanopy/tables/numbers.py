"""Numbers as people write them: 1234.5, 1.234,5, $1,234.50, (1 234) 12%, 3 kg and 14:30."""

import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kanopy.tables.cells import FULL_WIDTH, NO_MEASUREMENT, Column, Notation, distinct, refuse

Array = NDArray[np.float64]
SYMBOL = re.compile(r"[A-Z]{0,2}\$|[€£¥₹]|%")  # unlike a word, these cannot make a number a code
_ASCII = FULL_WIDTH | str.maketrans("\N{MINUS SIGN}\u2019\u00a0\u202f\u2009", "-'   ")
_WORD = r"(?:(?:sq|cu|fl) )?(?:°|[^\W\d_])(?:[^\W\d_]|/){0,14}(?:(?<=[a-z])\^?[23])?"
_AMOUNT = re.compile(
    rf"(\()?([+-]?) ?({SYMBOL.pattern}|(?:USD|EUR|GBP|CHF|JPY) )? ?(-?)([.,]?\d[\d.,' ]*?(?:[eE][+-]?\d+)?)(-?) ?"
    rf"({SYMBOL.pattern}|{_WORD})?(?(1)\))"
)
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}([{gap}' ]\d{{3}})+(\{mark}\d*)?") for mark, gap in (".,", ",.")}
_GAPS = dict.fromkeys([*NO_MEASUREMENT, *map(str.upper, NO_MEASUREMENT)], "nan")
_CLOCK = re.compile(r"(?i)(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?")


def amount(text: str) -> tuple[float, float, str]:
    """A cell's value with a decimal point and with a decimal comma, or else NaN; and its unit."""
    text = text if text.isascii() else text.translate(_ASCII)
    if (found := _AMOUNT.fullmatch(text)) and not (found[6] and len(found[5]) < 3):  # 2- is a grade
        bracket, sign, currency, inner_sign, digits, last_sign, unit = found.groups("")
        factor, divisor = -1 if bracket or "-" in sign + inner_sign + last_sign else 1, 100 if unit == "%" else 1
        singular = re.sub("(?<=[cs]h)es$|(?<=[a-z]{2})s$", "", unit)  # lbs are lb
        unit = f"{currency.strip()} {singular}".strip()
        return factor * _value(digits, ".") / divisor, factor * _value(digits, ",") / divisor, unit
    if found := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (float(field or 0) for field in found.groups()[:4])
        hours = hours % 12 + 12 * (found[5].lower() == "pm") if found[5] else hours
        return (seconds := ((days * 24 + hours) * 60 + minutes) * 60 + seconds), seconds, "s"
    return (truth := {"true": 1.0, "false": 0.0}.get(text.lower(), math.nan)), truth, ""


def _value(digits: str, decimal: str) -> float:
    other = "," if decimal == "." else "."
    digits = re.sub(f"[{other}' ]", "", digits) if _GROUPED[decimal].fullmatch(digits) else digits
    try:
        return math.nan if other in digits else float(digits.replace(decimal, "."))
    except ValueError:
        return math.nan


def _read_plainly(cells: Column, given: Notation, usual: Notation) -> tuple[Array, Notation] | None:
    """The usual case, and many times quicker: bare numbers, with one mark that is known to be the decimal one."""
    with suppress(TypeError, ValueError):
        joined = "\n".join(cells.tolist())
        marks = "".join(mark for mark in "_.," if mark in joined)
        is_shown = len(marks) == 1 and re.search(rf"\{marks}(?!\d{{3}}\b)|\b0\{marks}", joined)
        known = given.decimal or (marks if is_shown else "." if usual.decimal is None else usual.decimal)
        if marks in ("", known) and marks != "_":
            lines = joined.replace(",", ".").split("\n")
            values = np.fromiter(map(float, map(_GAPS.get, lines, lines)), float)
            return values.reshape(len(cells)), Notation(marks or None)
    return None


def read_numbers(cells: Column, given: Notation, usual: Notation) -> tuple[Array, Notation]:
    """NaN for an empty cell. The decimal mark is the one given, or shown by the cells, or usual; "" is in doubt."""
    if found := _read_plainly(cells, given, usual):
        return found
    places, texts = distinct(cells)
    with_points, with_commas, units = map(np.array, zip(*map(amount, texts), strict=True))
    lead = np.isfinite(with_points).sum() - np.isfinite(with_commas).sum()
    decimal = given.decimal or ("." if lead > 0 else "," if lead < 0 else usual.decimal)
    values, others = (with_commas, with_points) if decimal == "," else (with_points, with_commas)
    is_filled, other = np.array(texts, object) != "", "." if decimal == "," else ","
    advice = "mend or empty it, or fit with --categories if the column holds labels"
    refuse(cells, (is_filled & np.isnan(values) & np.isnan(others))[places], "is not a finite number", advice)
    advice = f"if {other!r} marks the column's decimals, pass --decimal {other}"
    refuse(cells, (is_filled & np.isnan(values))[places], "is not a finite number", advice)
    if not decimal:
        is_open = (np.abs(values - others) > 0) & ((decimal == "") | (np.abs(values) > np.abs(others)))
        refuse(cells, is_open[places], "may have decimals or thousands", "pass --decimal . or --decimal ,")
    counts = Counter(units[places][is_filled[places]].tolist())
    unit = usual.unit or given.unit or max(counts, key=lambda name: (name != "", counts[name]), default="")
    fault = f"is in another {'currency' if SYMBOL.fullmatch(unit) else 'unit'} than the column's {unit!r}"
    refuse(cells, ((units != "") & (units != unit))[places], fault, "convert it")
    if not (usual.unit or given.unit or SYMBOL.fullmatch(unit)):
        is_stray = counts[unit] < counts[""] or (usual.largest is not None and unit in ("k", "M", "bn"))  # 5k for 5000
        refuse(cells, (is_stray & (units != ""))[places], "is not a finite number like the others", "mend or empty it")
    if "%" in counts and not usual.unit and (usual.largest or 0) > 5:
        refuse(cells, (units == "%")[places], f"is a share, but the column held numbers up to {usual.largest:g}")
    return values[places], Notation(decimal or None, unit or None)


def checked_numbers(cells: Column, values: Array, shown: Notation, usual: Notation) -> Notation:
    """Refuse what is no measurement of the usual kind, and complete the notation."""
    refuse(cells, np.isinf(values), "is not a finite number")
    if usual.unit and shown.unit and shown.unit != usual.unit:
        refuse(cells, ~np.isnan(values), f"is in {shown.unit!r}, but the column was in {usual.unit!r}", "convert it")
    if usual.unit == "%" and usual.largest:
        refuse(cells, np.abs(values) > max(3 * usual.largest, 1), "is far above the column's percentages", "add %")
    return replace(shown, largest=float(f"{np.fmax.reduce(np.abs(values), initial=0):.1g}"))
