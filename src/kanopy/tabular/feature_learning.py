"""Learns a table's `Features` with scikit-learn's transformers. Only plain values are kept, which save as JSON."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder, RobustScaler, StandardScaler, TargetEncoder

from kanopy.tabular.cells import Column
from kanopy.tabular.columns import in_one_spelling, is_text, kind_of, without_markers
from kanopy.tabular.dates import day_comes_first
from kanopy.tabular.features import CYCLES, Features, Source, days_of
from kanopy.tabular.numbers import Array, decimal_mark

MAX_CATEGORIES, MAX_FEATURES = 10_000, 5000
_OWN_INPUTS = 32  # the commonest categories of a column, at most
_MEANS = 4  # of the outputs, at most, whose mean in each category stands in for the rarer ones
_PRIOR_ROWS = 2.0  # of the overall mean, in each such mean
_SAMPLE_NUMBERS = 2_000_000  # from which the scalings are learned
_MARGIN = 1.0  # past the training range, in deviations of a feature, beyond which it is held still


def learn_features(
    frame: pd.DataFrame, names: list[str], targets: Array, weights: Array, seed: int, is_scaled: bool
) -> tuple[Features, NDArray[Any]]:
    """Also gives the features of these rows to train on. `targets` are (rows, outputs)."""
    learned = [_learn_source(name, cells) for name, (_, cells) in zip(names, frame.items(), strict=True)]
    features, columns = Features([source for source, _ in learned]), [column for _, column in learned]
    _check_count(features)
    measures = [
        _learn_means(source, column, targets, weights, seed)
        if len(source.categories) > _OWN_INPUTS + 1
        else source.measures(column)
        for source, column in zip(features.sources, columns, strict=True)
    ]
    flat = [each for group in measures for each in group]
    if flat:
        _learn_scaling(features, flat, seed, is_scaled)
    _check_count(features)
    x = np.empty((len(frame), len(features.names())), np.float32 if is_scaled else np.float64)
    for rows in features.slices(len(frame)):
        x[rows] = features.encode([each[rows] for each in flat], [each.iloc[rows] for each in columns])
    return features, x


def _check_count(features: Features) -> None:
    if (count := len(features.names())) > MAX_FEATURES:
        raise ValueError(f"the columns make {count} features, with their categories; the limit is {MAX_FEATURES}")


def _learn_scaling(features: Features, measures: list[Array], seed: int, is_scaled: bool) -> None:
    rows = np.random.default_rng(seed).permutation(len(measures[0]))[: max(_SAMPLE_NUMBERS // len(measures), 2000)]
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    values = imputer.fit_transform(np.stack([each[rows] for each in measures], 1))
    features.medians = np.nan_to_num(imputer.statistics_).tolist()
    features.flagged = [place for place, each in enumerate(measures) if 0 < np.isnan(each).sum() < len(each)]
    if is_scaled:
        # A spread of zero counts as 1 to the robust scaler, so put each measure in units of its own first.
        unit = np.abs(values - features.medians).mean(0)
        unit = np.where(unit > 1e-14 * np.abs(features.medians), unit, 1)
        robust = RobustScaler(quantile_range=(16, 84), unit_variance=True).fit((values - features.medians) / unit)
        ends = [
            [each.reduce(column, initial=median) for each in (np.fmin, np.fmax)]
            for column, median in zip(measures, features.medians, strict=True)
        ]
        spread = robust.scale_ * unit
        standard = StandardScaler().fit(np.arcsinh((values - features.medians) / spread))
        low, high = standard.transform(np.arcsinh((np.transpose(ends) - features.medians) / spread))
        margin = _MARGIN * (high > low)  # nothing was learned about a column that never varied
        features.scaling = np.array([spread, standard.mean_, standard.scale_, low - margin, high + margin]).tolist()


def _learn_source(name: str, cells: Column) -> tuple[Source, Column]:
    """Also gives the cells as values."""
    source = Source(name, kind := kind_of(cells))
    if is_text(cells):
        source.decimal = decimal_mark(cells) if kind == "number" else None
        source.is_day_first = day_comes_first(cells) if kind == "date" else None
    column = in_one_spelling(without_markers(source.read(cells))) if kind == "category" else source.read(cells)
    if kind == "date" and len(days := np.unique(days_of(column.dropna()))) > 1:
        source.cycles = [each for each, length in CYCLES.items() if 2 * np.diff(days).min() < length < np.ptp(days)]
    if kind == "category":
        counts = column.value_counts(sort=False).loc[lambda each: each > 0]
        if len(counts) > MAX_CATEGORIES:
            raise ValueError(f"column {name!r} has {len(counts)} categories; the limit is {MAX_CATEGORIES}")
        encoder = OneHotEncoder(max_categories=_OWN_INPUTS + 1, min_frequency=2).fit(column.cat.codes.to_frame())
        rare = encoder.infrequent_categories_[0]
        common = counts.drop(column.cat.categories[[] if rare is None else rare])
        source.categories = counts.index.to_list()
        source.shares = {str(label): count / len(column) for label, count in common.items()}
    return source, column


def _learn_means(source: Source, column: Column, targets: Array, weights: Array, seed: int) -> Array:
    """Give a source its means. Those returned, (outputs, rows), are each from other rows, or they would leak."""
    codes, fitted = column.cat.remove_unused_categories().cat.codes.to_frame(), []

    def means(values: Array) -> tuple[Array, Array]:
        folds = KFold(5, shuffle=True, random_state=seed)
        encoder = TargetEncoder(target_type="continuous", smooth=_PRIOR_ROWS, cv=folds)
        return encoder.fit_transform(codes, values)[:, 0], np.append(encoder.encodings_[0], encoder.target_mean_)

    masses = means(weights)  # the encoder takes no weights, but a weighted mean is a ratio of plain ones
    for target in targets.T[np.argsort(-targets.var(0), kind="stable")[:_MEANS]]:
        of_rows, of_categories = map(np.divide, means(weights * target), masses)
        fitted.append(of_rows)
        source.means.append(of_categories.tolist())
    return np.array(fitted)
