"""What a table's columns are for: which task the target sets, and which inputs only identify a row."""

import re

import numpy as np
import pandas as pd

from kanopy.tables.cells import Column, distinct, plain
from kanopy.tables.columns import are_serials, as_labels, kind_of, without_markers
from kanopy.tables.table import Table

_MAX_NUMBERED_CLASSES = 10
_ROWS_A_CLASS = 5  # at least, on average, for whole numbers to be taken as classes
_DISTINCT = 0.9  # of the cells, in a column of text that identifies rows
_KEYS = r"id|uuid|key|index|idx|row|no|nr|num|number|serial"
_IDENTIFIER = re.compile(rf"(?i:(^|[\W_])({_KEYS})\.?$|^id[\W_]|^#$|^unnamed)|[a-z]I[Dd]$")
_CLOCK = re.compile(
    r"(?i)(^|[\W_])(t|time|second|minute|hour|day|week|month|quarter|year|age|step|epoch|cycle)s?($|[\W_])"
)


def read_target(table: Table, name: str, task: str | None, is_literal: bool = False) -> tuple[Column, str]:
    """Its cells without the empty ones, and the task. Unless that is given, text or a few whole numbers are classes."""
    cells = table.cells[name]
    kind, is_truth = kind_of(cells), set(map(str.lower, distinct(cells)[1])) <= {"true", "false", ""}
    if kind == "date" and task != "classification":
        raise ValueError(f"the target {name!r} holds dates, but must hold numbers or classes")
    if task == "regression" or (task is None and kind == "number" and not is_truth):
        values = table.read(name, "number")[0].dropna()
        is_few = values.nunique() <= min(_MAX_NUMBERED_CLASSES, len(values) / _ROWS_A_CLASS)
        if task or not (is_few and (values % 1 == 0).all()):
            return _varied(values), "regression"
        cells = cells[values.index]
    labels = without_markers(as_labels(cells))
    values = labels[labels != ""].astype(object)
    values = values.str.capitalize() if is_truth else values
    names = pd.Series(values.unique())
    keys = names.map(plain)
    if names.str.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0)?").all():
        values = values.astype(float).astype(np.int64)
    elif not is_literal and len(twins := names[keys[keys.duplicated(keep=False)].sort_values().index]):
        raise ValueError(
            f"the target {name!r} has both {twins.iloc[0]!r} and {twins.iloc[1]!r}; spell them alike, or pass "
            "--categories with its name if they are two classes"
        )
    return _varied(values), "classification"


def holds_serials(table: Table, name: str) -> bool:
    """Only its name tells a column of a spreadsheet's day numbers from amounts."""
    is_named_so = re.search(r"(^|(?<!to)\W)(date(time)?|(time)?stamp)$|^day$", plain(name))
    return bool(is_named_so) and are_serials(table.cells[name])


def _varied(target: Column) -> Column:
    if target.nunique() < 2:
        raise ValueError(f"the target {target.name!r} has {'only one value' if len(target) else 'no values'}")
    return target


def is_identifier(column: Column) -> bool:
    """Text that hardly repeats, or whole numbers that never do and either count the rows or are named like a key."""
    if column.dtype == "category":
        labels = column[without_markers(column) != ""]
        return labels.nunique() > max(_DISTINCT * len(labels), _MAX_NUMBERED_CLASSES - 1)
    if column.dtype.kind != "f" or not (column % 1 == 0).all() or not column.is_unique:
        return False
    name, is_run = str(column.name), np.ptp(column) == len(column) - 1 and column.is_monotonic_increasing
    counts_rows = is_run and (column.min() in (0, 1) or name.lower().endswith("id")) and not _CLOCK.search(name)
    return counts_rows or bool(_IDENTIFIER.search(name))
