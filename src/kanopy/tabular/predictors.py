"""One view of the two kinds of model that predict from a table: an estimator, and a plain `KAN`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from kanopy.arrays import Array
from kanopy.network import KAN
from kanopy.tables.cells import Notation
from kanopy.tables.columns import Kind, as_labels
from kanopy.tables.numbers import amount
from kanopy.tables.table import Table
from kanopy.tabular.features.encoding import Features
from kanopy.training import predict


class Predictor:
    """A model, as a table's reader and the report need it.

    Attributes:
        names: of the input columns. A model without them takes a table's columns in order.
        targets: the names of the columns that it predicts, if it knows them.
        notations: what a plain `KAN` knows of its columns, and an estimator of its targets.
        classes: of a classifier, as text.
        encoding: how an estimator turns the columns into its network's inputs.
    """

    def __init__(self, model: Any, state: dict[str, Any] | None = None) -> None:
        """`state` is the rest of a saved estimator, of which `model` is the network."""
        self.estimator = model if hasattr(model, "network_") else None
        network, state = model.parts() if self.estimator else (model, state)
        if not isinstance(network, KAN):
            raise ValueError(
                f"only a KAN or an estimator predicts from a table, but the model is a {type(model).__name__}"
            )
        self.network, self.encoding = network, Features.from_json(state["features"]) if state else None
        self.classes = as_labels(pd.Series(state["classes"])).to_list() if state and "classes" in state else None
        if state and self.encoding:
            self.names = [source.name for source in self.encoding.sources] if state["has_names"] else []
            self.targets = state["targets"] or []
            self.kinds: list[Kind] = [source.kind for source in self.encoding.sources]
        else:
            self.names, self.targets = network.input_names or [], network.output_names or []
            self.kinds = ["number"] * network.widths[0]
        self.notations = {name: Notation(unit=unit) for name, unit in network.units.items()}

    def inputs(self, table: Table, targets: Sequence[str] = ()) -> pd.DataFrame:
        names = self.names or [name for name in table.cells.columns if name not in targets]
        if len(names) != len(self.kinds):
            raise ValueError(
                f"the model takes {len(self.kinds)} columns and has no names for them, "
                f"but {table.path} has {len(names)}"
            )
        if (
            not self.names
            and names != list(map(str, range(len(names))))
            and not any(np.isnan(amount(name)[:2]).all() for name in names)
        ):
            raise ValueError(f"the first row of {table.path} holds numbers, but it must name the columns")
        if self.encoding:
            notations = dict(zip(names, (source.notation for source in self.encoding.sources), strict=True))
            return table.frame(dict(zip(names, self.kinds, strict=True)), notations)
        return pd.DataFrame(table.numbers(names, self.notations), table.cells.index, names)

    def outputs(self, inputs: pd.DataFrame) -> Array:
        """(rows, outputs): values, or each class's probability."""
        if inputs.empty:
            return np.empty((0, self.network.widths[-1]))
        if not self.encoding:
            return predict(self.network, inputs.to_numpy())
        outputs = self.encoding.through(self.network, inputs)
        return torch.from_numpy(outputs).softmax(1).numpy() if self.classes else outputs

    def features(self, inputs: pd.DataFrame) -> Array:
        """What the network takes."""
        return self.encoding.of(inputs) if self.encoding else inputs.to_numpy()

    def output_names(self) -> list[str]:
        return self.classes or self.targets or [f"y{number + 1}" for number in range(self.network.widths[-1])]

    def notes(self, inputs: pd.DataFrame) -> list[str]:
        """On cells of a kind that the model never met."""
        if not self.encoding:
            return []
        notes, features = [], self.encoding
        for source, is_full, (name, column) in zip(
            features.sources, features.are_never_empty(), inputs.items(), strict=True
        ):
            if source.kind == "category" and len(unseen := column[source.unseen(column)]):
                notes.append(
                    f"Column {name!r} has categories that the model does not know, such as {unseen.iloc[0]!r} in row "
                    f"{unseen.index[0]}. Those rows ({len(unseen)}) are predicted for an average category."
                )
            if is_full and len(empty := column[column == "" if source.kind == "category" else column.isna()]):
                notes.append(
                    f"Column {name!r} has no value in row {empty.index[0]}, but always had one in training. Such rows "
                    f"({len(empty)}) are predicted for a typical value."
                )
        return notes


def predict_table(predictor: Predictor, table: Table) -> tuple[dict[str, Any], list[str]]:
    """The table's columns followed by the predictions, and what the user should know about them."""
    try:
        inputs = predictor.inputs(table)
    except ValueError:  # as a word such as Total causes among numbers or dates
        inputs = predictor.inputs(table := table.without_total())
    outputs, names = predictor.outputs(inputs), predictor.output_names()
    if predictor.classes:
        new: dict[str, Any] = {
            f"probability_{name}": column.round(6) for name, column in zip(names, outputs.T, strict=True)
        }
        new[f"predicted_{(predictor.targets or ['class'])[0]}"] = np.array(names, object)[outputs.argmax(1)]
    else:
        new = {f"predicted_{name}": column for name, column in zip(names, outputs.T, strict=True)}
    columns: dict[Any, Any] = dict(table.cells.items())
    for label, values in new.items():
        while label in columns:
            label += "_new"
        columns[label] = values
    return columns, [*table.notes, *predictor.notes(inputs)]
