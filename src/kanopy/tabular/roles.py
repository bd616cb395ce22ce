"""What a table's columns are for: which task the target sets, and which inputs only identify a row."""

import re

import numpy as np

from kanopy.tabular.cells import Column, sample
from kanopy.tabular.columns import kind_of
from kanopy.tabular.tables import Table

_MOST_NUMBERED_CLASSES = 10
_ROWS_A_CLASS = 5  # at least, on average, for whole numbers to be taken as classes
_DISTINCT = 0.9  # of the cells, in a column of text that identifies rows
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key|index|idx|row|no|nr|serial)\.?$|^id[\W_]|^#$|^unnamed)|[a-z]I[Dd]$"
)


def read_target(table: Table, name: str, task: str | None) -> tuple[Column, str]:
    """Its cells without the empty ones, and the task. Unless that is given, text or a few whole numbers are classes."""
    cells = table.cells[name]
    kind, is_truth = kind_of(cells), sample(cells).str.lower().isin(["true", "false"]).all()
    if kind == "date" and task != "classification":
        raise ValueError(f"the target {name!r} holds dates, but must hold numbers or classes")
    has_labels = kind != "number" or is_truth or (task == "classification" and not _are_all_numbers(table, name))
    if has_labels and task != "regression":
        labels = table.column(name, "category")
        values = labels[labels != ""].astype(object)
        values, task = values.str.capitalize() if is_truth else values, "classification"
    else:
        values = table.column(name, "number").dropna()
        count, is_whole = values.nunique(), bool(((values % 1 == 0) & (values.abs() < 2**53)).all())
        is_few = count <= min(_MOST_NUMBERED_CLASSES, len(values) / _ROWS_A_CLASS)
        task = task or ("classification" if is_whole and is_few else "regression")
        if task == "classification":
            values = values.astype(np.int64 if is_whole else str)
    if values.nunique() < 2:
        raise ValueError(f"the target {name!r} has {'only one value' if len(values) else 'no values'}")
    return values, task


def _are_all_numbers(table: Table, name: str) -> bool:
    try:
        table.column(name, "number")
    except ValueError:
        return False
    return True


def is_identifier(column: Column) -> bool:
    """Text that hardly repeats, or whole numbers that never do and either count the rows or are named like a key."""
    if column.dtype == "category":
        labels = column[column != ""]
        return labels.nunique() > max(_DISTINCT * len(labels), _MOST_NUMBERED_CLASSES - 1)
    if column.dtype.kind != "f" or not (column % 1 == 0).all() or not column.is_unique:
        return False
    counts_rows = column.min() in (0, 1) and np.ptp(column) == len(column) - 1 and column.is_monotonic_increasing
    return counts_rows or bool(_IDENTIFIER.search(str(column.name)))
