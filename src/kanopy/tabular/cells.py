"""What every reading of a column's cells shares: which are empty, and how to point at one that is wrong."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    Column: TypeAlias = pd.Series[Any]
else:
    Column = pd.Series

NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "<na>"})
NO_MEASUREMENT = NO_VALUE | {"none", "?", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"}  # these can also be categories
_SAMPLE = 2000


class CellError(ValueError):
    """A cell that cannot be read. `advice` says how a command's options settle it."""

    advice = ""

    @classmethod
    def at_first(cls, cells: Column, fault: str, advice: str = "") -> "CellError":
        error = cls(f"row {cells.index[0]}, column {cells.name!r}: {str(cells.iloc[0])[:40]!r} {fault}")
        error.advice = advice
        return error


def filled(cells: Column) -> Column:
    """As stripped text, without the cells that hold no measurement."""
    text = cells.dropna().astype(str).str.strip()
    return text[~text.str.lower().isin(NO_MEASUREMENT)]


def sample(cells: Column) -> Column:
    """Filled cells from all over a column, enough to tell what it holds."""
    if len(cells) <= _SAMPLE:
        return filled(cells)
    some = filled(cells.iloc[np.random.default_rng(0).integers(len(cells), size=_SAMPLE)])
    return some if len(some) > _SAMPLE // 10 else filled(cells).iloc[:_SAMPLE]


def plain(name: str) -> str:
    """Without what people vary when they type a name again."""
    return " ".join(name.replace("_", " ").casefold().split())
