"""The models that a fit is compared with, at scikit-learn's defaults."""

import warnings
from typing import Any

import pandas as pd
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kanopy.arrays import Array
from kanopy.tables.cells import Column
from kanopy.tables.dates import clocks
from kanopy.tabular.estimators import KANEstimator

_MAX_CATEGORIES = 254  # that gradient boosting takes, beside the rest as one


def _for_trees(column: Column) -> list[Column]:
    """Dates get their seasons, as they do for the other models."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return [column.cat.set_categories(column.value_counts().index[:_MAX_CATEGORIES].to_list())]
    if column.dtype.kind in "MO":
        column = clocks(column)[0]
        seconds = (column - column.min()).dt.total_seconds()
        return [seconds, column.dt.day_of_year, column.dt.day_of_week, column.dt.hour]
    return [column]


def baseline_outputs(
    fitted: KANEstimator, inputs: pd.DataFrame, target: Column, is_held_out: Any, seed: int
) -> dict[str, Array]:
    """Each one's predictions or probabilities for the held-out rows. The linear model gets the network's features."""
    has_classes = is_classifier(fitted)
    linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300) if has_classes else Ridge())
    trees = (HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor)(random_state=seed)
    if has_classes and target[~is_held_out].value_counts().min() < 2:
        trees.set_params(early_stopping=False)  # its own split needs two rows of each class
    # Gradient boosting cannot bin a column that holds nothing.
    filled = dict(enumerate(feature for _, column in inputs.items() for feature in _for_trees(column)))
    filled = {
        name: feature if feature[~is_held_out].notna().any() else feature.fillna(0) for name, feature in filled.items()
    }
    outputs = {}
    for name, model, x in (
        ("linear model", linear, fitted.encode(inputs)),
        ("gradient boosting", trees, pd.DataFrame(filled)),
    ):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(x[~is_held_out], target[~is_held_out])
        outputs[name] = (model.predict_proba if has_classes else model.predict)(x[is_held_out])
    return outputs
