"""What the report says. `page.html` lays it out, and escapes all text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kanopy.arrays import Array
from kanopy.network import sample_rows
from kanopy.pages import COLOURS, data_uri, page_style, render
from kanopy.plots import plot
from kanopy.symbolic import formula, to_text
from kanopy.tables.cells import NO_VALUE, Column
from kanopy.tables.columns import UNKNOWN, as_labels
from kanopy.tables.spellings import key_of
from kanopy.tables.table import Table
from kanopy.tabular.estimators import importances
from kanopy.tabular.evaluation.fitting import TableFit
from kanopy.tabular.evaluation.scores import Scores, classification_scores, regression_scores, shown
from kanopy.tabular.predictors import Predictor
from kanopy.tabular.report.effects import effect_of
from kanopy.tabular.report.figures import effect_figure, residual_figures, shared_limits

_EFFECTS, _IMPORTANCES, _CLASSES, _TARGETS = 18, 30, 20, 4  # the most that are shown
_DOTS, _NETWORK_ROWS = 5000, 500
_EFFECT_CELLS = 20_000  # in the rows that an effect is averaged over


def fit_report(result: TableFit, source: str) -> str:
    """Scores and errors are on the held-out rows."""
    predictor, data = Predictor(result.model), result.data
    held_out = data.inputs[result.is_held_out], data.target[result.is_held_out].to_frame()
    caption = f"On {len(held_out[0])} rows that were held out at random, and used for nothing else."
    errors = _errors(predictor, *held_out) | {"scores": _score_table(result.scores), "caption": caption}
    return _page(predictor, data.inputs, source, data.describe(), errors)


def table_report(predictor: Predictor, table: Table, targets: Sequence[str] = ()) -> str:
    """`targets` are the columns to score against; by default the model's own, if the table has them."""
    count = 1 if predictor.classes else predictor.network.widths[-1]
    if targets and len(targets) != count:
        raise ValueError(f"the model predicts {count} columns, so give --target that many times")
    names = list(map(table.find, targets or (predictor.targets if all(map(table.matches, predictor.targets)) else ())))
    table = table.without_total()
    inputs = predictor.inputs(table, names)
    if len(inputs) < 2:
        raise ValueError(f"a report needs at least 2 rows, but {table.path} has {len(inputs)}")
    if predictor.classes:
        truth = pd.DataFrame({name: _as_classes(table.read(name, "category")[0], predictor.classes) for name in names})
    else:
        notations = dict(
            zip(names, (predictor.notations.get(target, UNKNOWN) for target in predictor.targets), strict=False)
        )
        truth = table.frame(dict.fromkeys(names, "number"), notations).dropna()
    notes, errors = [f"{len(inputs)} rows of {inputs.shape[1]} inputs.", *table.notes, *predictor.notes(inputs)], {}
    if truth.empty:
        notes.append("There are no scores, because the table has no values of the target. --target names its column.")
    else:
        caption = f"On {len(truth)} rows. If the model was trained on some of them, it will do worse on new ones."
        errors = _errors(predictor, inputs.loc[truth.index], truth) | {"caption": caption}
    return _page(predictor, inputs, table.path.name, notes, errors)


def _as_classes(labels: Column, classes: list[str]) -> Column:
    """As the model spells them, without the empty cells."""
    spellings = {key_of(label): label for label in classes}
    known = labels.astype(object).map(lambda text: text if text in classes else spellings.get(key_of(text), text))
    return known[known.isin(classes) | ~known.map(str.lower).isin(NO_VALUE)]


def _page(predictor: Predictor, inputs: pd.DataFrame, source: str, notes: list[str], errors: dict[str, Any]) -> str:
    features = predictor.features(_some(inputs, _NETWORK_ROWS))
    estimator, network = predictor.estimator, predictor.network
    owners = estimator.features_.owners() if estimator else list(range(inputs.shape[1]))
    shares = pd.Series(importances(network, features, owners, inputs.shape[1]), inputs.columns)
    shares = shares.sort_values(ascending=False, kind="stable")
    networks = estimator.networks_ if estimator else [network]
    names = None if network.input_names else list(inputs.columns)
    with page_style():
        effects = _effects(predictor, inputs, list(shares.index[:_EFFECTS]))
        picture = plot(networks[0], features, names, predictor.output_names(), panels=0)
        drawing = {"picture": data_uri(picture), "width": round(60 * picture.get_figwidth())}
    return render(
        "tabular/report/page.html",
        title=", ".join(predictor.targets[:_TARGETS]) or "Predictions",
        notes=[f"A Kanopy model on {source}.", *notes],
        errors=errors,
        formulas=_formulas(predictor, names),
        importances=shares[:_IMPORTANCES].to_dict(),
        inputs=len(shares),
        effects=effects,
        network=drawing | {"count": len(networks), "shape": networks[0].shape(), "is_encoded": bool(estimator)},
    )


def _some(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    return rows.iloc[sample_rows(len(rows), most).numpy()]


def _score_table(scores: dict[str, Scores]) -> dict[str, dict[str, str]]:
    return {row: {name: shown(name, score) for name, score in row_scores.items()} for row, row_scores in scores.items()}


def _errors(predictor: Predictor, inputs: pd.DataFrame, truth: pd.DataFrame) -> dict[str, Any]:
    outputs = predictor.outputs(inputs)
    if predictor.classes:
        labels = as_labels(truth.iloc[:, 0]).astype(object).to_numpy()
        scores = {"Kanopy": classification_scores(pd.Index(predictor.classes).get_indexer(pd.Index(labels)), outputs)}
        return {"scores": _score_table(scores), "confusion": _confusion(labels, predictor.classes, outputs)}
    columns = {str(name): (truth[name].to_numpy(), values) for name, values in zip(truth, outputs.T, strict=True)}
    rows = sample_rows(len(truth), _DOTS).numpy()
    with page_style():
        figures = [residual_figures(a[rows], b[rows], name) for name, (a, b) in list(columns.items())[:_TARGETS]]
    scores = {name: regression_scores(*column) for name, column in columns.items()}
    return {"scores": _score_table(scores), "residuals": figures}


def _confusion(labels: Any, classes: list[str], probabilities: Array) -> dict[str, Any]:
    counts = pd.crosstab(labels, np.array(classes, object)[probabilities.argmax(1)])
    every = list(dict.fromkeys([*classes, *counts.index]))
    counts = counts.reindex(index=every, columns=every, fill_value=0)
    largest = counts.index.isin(counts.sum(axis=1).nlargest(_CLASSES).index)
    rows = {
        label: [(count, count / (row.sum() or 1)) for count in row[largest]]
        for label, row in counts[largest].iterrows()
    }
    return {"rows": rows, "classes": len(every)}


def _effects(predictor: Predictor, inputs: pd.DataFrame, names: Sequence[str]) -> list[dict[str, Any]]:
    """Groups of pictures: one for the classes, or one for each target."""
    rows = _some(inputs, int(np.clip(_EFFECT_CELLS // inputs.shape[1], 20, 200)))
    effects = {name: effect for name in names if (effect := effect_of(predictor, inputs[name], rows))}
    labels = predictor.output_names()
    if not predictor.classes:
        groups = [([place], label) for place, label in enumerate(labels[:_TARGETS])]
    elif len(labels) == 2:
        groups = [([1], f"probability of {labels[1]}")]
    else:
        groups = [(sorted(np.argsort(-predictor.outputs(rows).mean(0))[: len(COLOURS)]), "probability")]
    return [
        {
            "legend": {labels[output]: COLOURS[place] for place, output in enumerate(outputs) if len(outputs) > 1},
            "pictures": {
                name: effect_figure(effect, outputs, label, shared_limits(effects.values(), outputs))
                for name, effect in effects.items()
            },
        }
        for outputs, label in groups
    ]


def _formulas(predictor: Predictor, names: list[str] | None) -> dict[str, str]:
    try:
        expressions = formula(predictor.network, names)
    except ValueError:  # some edges are curves
        return {}
    labels = [f"logit of {name}" if predictor.classes else name for name in predictor.output_names()]
    return dict(zip(labels, map(to_text, expressions), strict=True))
