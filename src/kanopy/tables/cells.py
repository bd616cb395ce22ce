"""What every reading of a column's cells shares: which are empty, how they are written, and which one is wrong."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

if TYPE_CHECKING:
    Column: TypeAlias = pd.Series[Any]
else:
    Column = pd.Series

NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "<na>"})
NO_MEASUREMENT = NO_VALUE | {"none", "?", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"}  # these can also be categories
FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # to ASCII, from what East Asian keyboards type


@dataclass(frozen=True)
class Notation:
    """How a column writes its values, as far as that is known. A model remembers that of its training rows."""

    decimal: str | None = None
    unit: str | None = None  # or currency
    largest: float | None = None  # of the numbers, which tells shares from percentages
    is_day_first: bool | None = None
    last_year: int | None = None  # of the hundred that two digits stand for
    has_short_years: bool = False  # only, so that their century was a guess
    zone: str | None = None  # of times with no offset: its name, or one of the three cases in `dates`


class CellError(ValueError):
    """A cell that cannot be read. `advice` says how a command's options settle it."""

    advice = ""


def refuse(cells: Column, are_wrong: Any, fault: str, advice: str = "") -> None:
    if are_wrong.any():
        row, cell = next(iter(cells[are_wrong].items()))
        error = CellError(f"row {row}, column {cells.name!r}: {str(cell).strip()[:40]!r} {fault}")
        error.advice = advice
        raise error


class NestedCellError(TypeError, ValueError):
    """scikit-learn asks for the first kind, and the commands report the second."""


def factorized(cells: Column) -> tuple[Any, list[Any]]:
    try:
        places, values = pd.factorize(cells)
    except TypeError as error:
        fault = "holds lists or records, but each argument must be a string or a number; leave it out"
        raise NestedCellError(f"column {cells.name!r} {fault}") from error
    return places, values.tolist()


def distinct(cells: Column) -> tuple[Any, list[str]]:
    """Each cell's place among the different texts, stripped. The last is "", as is any with no measurement."""
    places, values = factorized(cells)
    texts = (str(value).strip() for value in values)
    return places, [*("" if text.lower() in NO_MEASUREMENT else text for text in texts), ""]


def bare_name(name: str) -> str:
    """Of a column, which may have stood first in a comment."""
    return plain(name).lstrip("# ") or name


def plain(name: str) -> str:
    """Without what people vary when they type a name again."""
    return " ".join(name.translate(FULL_WIDTH).replace("_", " ").casefold().split()).removesuffix(".")
