"""A model for one column of a table from the others, with honest scores."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kanopy import splits
from kanopy.interrupts import deferred_interrupts
from kanopy.tables.cells import Column, Notation
from kanopy.tables.columns import Kind
from kanopy.tables.table import MIN_ROWS, Table
from kanopy.tabular.estimators import MAX_OUTPUTS, KANClassifier, KANEstimator, KANRegressor
from kanopy.tabular.evaluation.baselines import baseline_outputs
from kanopy.tabular.evaluation.roles import holds_serials, is_identifier, read_target
from kanopy.tabular.evaluation.scores import Scores, classification_scores, regression_scores, shown

_HELD_OUT = 0.2


@dataclass(frozen=True)
class Dataset:
    inputs: pd.DataFrame
    target: Column
    task: str
    notes: list[str]  # on what was left out
    notations: dict[str, Notation]  # of the inputs and the target, as the file had them

    @classmethod
    def of(
        cls,
        table: Table,
        target: str,
        task: str | None = None,
        ignored: Sequence[str] = (),
        kept: Sequence[str] = (),
        categories: Sequence[str] = (),
    ) -> "Dataset":
        """`kept` are inputs even if they look like identifiers, and `categories` even if they look like numbers."""
        names, target = table.input_names(target, ignored), table.find(target)
        kept, categories = [table.find(name) for name in (*kept, *categories)], list(map(table.find, categories))
        table = table.without_total()
        notes = list(table.notes)
        is_literal = target in categories
        values, task = read_target(table, target, task or ("classification" if is_literal else None), is_literal)
        if len(values) < MIN_ROWS:
            raise ValueError(f"a fit needs at least {MIN_ROWS} rows, but only {len(values)} have a {target!r}")
        if task == "classification" and values.nunique() > MAX_OUTPUTS:
            raise ValueError(f"the target {target!r} has {values.nunique()} classes; the limit is {MAX_OUTPUTS}")
        kinds: dict[str, Kind] = {name: "date" for name in names if holds_serials(table, name)}
        read = {name: table.read(name, "category" if name in categories else kinds.get(name)) for name in names}
        inputs = pd.DataFrame({name: column for name, (column, _) in read.items()}, copy=False)
        read |= {target: table.read(target, "number")} if task == "regression" else {}
        notations = {name: replace(own, decimal=own.decimal or table.decimal) for name, (_, own) in read.items()}
        identifiers = [name for name in names if name not in kept and is_identifier(inputs[name])]
        if identifiers == names and inputs[names[0]].dtype != "category":
            identifiers = identifiers[1:]  # a series against 1, 2, 3, ...
        if identifiers == names:
            raise ValueError(f"every input of {table.path} only identifies its row; --keep COLUMN uses one anyway")
        if identifiers:
            notes.append(f"Left out as identifiers: {', '.join(map(repr, identifiers))}. --keep COLUMN uses one.")
        if len(values) < len(inputs):
            notes.append(f"Rows left out for want of a {target!r}: {len(inputs) - len(values)}.")
        return cls(inputs.drop(columns=identifiers).loc[values.index], values, task, notes, notations)

    def describe(self) -> list[str]:
        classes = f" into {self.target.nunique()} classes" if self.task == "classification" else ""
        shape = f"{self.inputs.shape[1]} columns and {len(self.inputs)} rows"
        is_guess = classes and self.target.dtype.kind == "i" and self.target.nunique() > 2
        advice = " --task regression treats them as amounts." if is_guess else ""
        return [f"{self.task.capitalize()} of {self.target.name!r}{classes}, from {shape}.{advice}", *self.notes]


@dataclass(frozen=True)
class TableFit:
    data: Dataset
    model: KANEstimator
    is_held_out: NDArray[np.bool_]
    scores: dict[str, Scores]  # on the held-out rows, of the model and then of the baselines
    seconds: float
    status: str

    def describe(self) -> list[str]:
        held_out = int(self.is_held_out.sum())
        rows = [[f"On {held_out} held-out rows", *self.scores["Kanopy"]]]
        rows += [[name, *(shown(*score) for score in scores.items())] for name, scores in self.scores.items()]
        trained = "Interrupted" if self.status == "interrupted" else "Trained"
        lines = [f"{first:<26}" + "".join(f"{cell:>11}" for cell in cells) for first, *cells in rows]
        return [f"{trained} on {len(self.is_held_out) - held_out} rows in {self.seconds:.1f} s.", "", *lines, ""]

    def as_dict(self) -> dict[str, Any]:
        scores = {
            model: {name: None if np.isnan(value) else value for name, value in score.items()}
            for model, score in self.scores.items()
        }
        return {"task": self.data.task, "inputs": list(self.data.inputs), "held_out": scores, "seconds": self.seconds}


def _hold_out(data: Dataset, seed: int) -> NDArray[np.bool_]:
    """A random fifth of the rows, or of each class's rows."""
    classes = data.target.factorize()[0] if data.task == "classification" else None
    is_held_out = splits.held_out(len(data.target), _HELD_OUT, seed, classes)
    if not is_held_out.any():
        raise ValueError(f"no class of {data.target.name!r} has three rows, so none can be held out")
    return is_held_out


def fit_table(data: Dataset, seed: int = 0, **settings: Any) -> TableFit:
    """Train on four fifths of the rows, and score once on the rest. After Ctrl-C, the model so far is scored."""
    seed, has_classes = seed % 2**32, data.task == "classification"
    is_held_out = _hold_out(data, seed)
    model = (KANClassifier if has_classes else KANRegressor)(random_state=seed, **settings)
    start, status = time.perf_counter(), "finished"
    try:
        model.fit(data.inputs[~is_held_out], data.target[~is_held_out])
    except KeyboardInterrupt:
        if not hasattr(model, "network_"):
            raise
        status = "interrupted"
    with deferred_interrupts() as signals:
        seconds, truth = time.perf_counter() - start, data.target[is_held_out].to_numpy()
        outputs = {"Kanopy": (model.predict_proba if has_classes else model.predict)(data.inputs[is_held_out])}
    status = "interrupted" if signals else status
    try:
        if status == "finished":
            outputs |= baseline_outputs(model, data.inputs, data.target, is_held_out, seed)
    except KeyboardInterrupt:
        status = "interrupted"
    for source in model.features_.sources:
        source.notation = data.notations[source.name]
    model.network_.units = {name: notation.unit for name, notation in data.notations.items() if notation.unit}
    score = classification_scores if has_classes else regression_scores
    truth = model.classes_.searchsorted(truth) if has_classes else truth
    scores = {name: score(truth, output) for name, output in outputs.items()}
    return TableFit(data, model, is_held_out, scores, seconds, status)
