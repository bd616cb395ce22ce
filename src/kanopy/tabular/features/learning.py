"""Learns a table's `Features` with scikit-learn's transformers. Only plain values are kept, which save as JSON."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import RobustScaler, StandardScaler

from kanopy.arrays import Array
from kanopy.splits import random_ranks
from kanopy.tables.cells import Column
from kanopy.tables.columns import in_one_spelling, kind_of, read_column, without_markers
from kanopy.tables.dates import clocks
from kanopy.tabular.features.encoding import CYCLES, Features, Source, days_of

MAX_CATEGORIES, MAX_FEATURES = 10_000, 5000
_OWN_INPUTS = 32  # the commonest categories of a column, at most
_MIN_ROWS = 4  # of a category that is kept; one less will do where that is a twentieth of the table
_MEANS = 4  # of the outputs, at most, whose mean in each category stands in for the rarer ones
_FOLDS = 5  # of that target encoding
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
    flat = [measure for group in measures for measure in group]
    if flat:
        _learn_scaling(features, flat, seed, is_scaled)
    _check_count(features)
    x = np.empty((len(frame), len(features.names())), np.float32 if is_scaled else np.float64)
    for rows in features.slices(len(frame)):
        x[rows] = features.encode([measure[rows] for measure in flat], [column.iloc[rows] for column in columns])
    return features, x


def _check_count(features: Features) -> None:
    if (count := len(features.names())) > MAX_FEATURES:
        raise ValueError(f"the columns make {count} features, with their categories; the limit is {MAX_FEATURES}")


def _learn_scaling(features: Features, measures: list[Array], seed: int, is_scaled: bool) -> None:
    rows = np.random.default_rng(seed).permutation(len(measures[0]))[: max(_SAMPLE_NUMBERS // len(measures), 2000)]
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    values = imputer.fit_transform(np.stack([measure[rows] for measure in measures], 1))
    features.medians = np.nan_to_num(imputer.statistics_).tolist()
    features.flagged = [place for place, measure in enumerate(measures) if 0 < np.isnan(measure).sum() < len(measure)]
    if is_scaled:
        # A spread of zero counts as 1 to the robust scaler, so put each measure in units of its own first.
        unit = np.abs(values - features.medians).mean(0)
        unit = np.where(unit > 1e-14 * np.abs(features.medians), unit, 1)
        robust = RobustScaler(quantile_range=(16, 84), unit_variance=True).fit((values - features.medians) / unit)
        ends = [
            [extreme.reduce(column, initial=median) for extreme in (np.fmin, np.fmax)]
            for column, median in zip(measures, features.medians, strict=True)
        ]
        spread = robust.scale_ * unit
        standard = StandardScaler().fit(np.arcsinh((values - features.medians) / spread))
        low, high = standard.transform(np.arcsinh((np.transpose(ends) - features.medians) / spread))
        margin = _MARGIN * (high > low)  # nothing was learned about a column that never varied
        features.scaling = np.array([spread, standard.mean_, standard.scale_, low - margin, high + margin]).tolist()


def _learn_source(name: str, cells: Column) -> tuple[Source, Column]:
    """Also gives the cells as values."""
    column, notation = read_column(cells, kind := kind_of(cells))
    source = Source(name, kind, notation)
    if kind == "date" and len(days := np.unique(days_of(column.dropna())[0])) > 1:
        source.cycles = [cycle for cycle, length in CYCLES.items() if 2 * np.diff(days).min() < length < np.ptp(days)]
        source.offset = _fixed_offset(column.dropna()) if source.cycles else 0.0
    if kind == "category":
        column = in_one_spelling(without_markers(column))
        counts = column.value_counts(sort=False).loc[lambda counts: counts > 0]
        if len(counts) > MAX_CATEGORIES:
            raise ValueError(f"column {name!r} has {len(counts)} categories; the limit is {MAX_CATEGORIES}")
        # The name of a rarer one, with its mean, would tell whoever has the model about one person's row.
        counts = counts[(counts >= np.clip(len(column) / 20, _MIN_ROWS - 1, _MIN_ROWS)) | (counts.index == "")]
        common = counts if len(counts) <= _OWN_INPUTS + 1 else counts.nlargest(_OWN_INPUTS, keep="last").sort_index()
        source.categories = counts.index.to_list()
        source.shares = {str(label): count / len(column) for label, count in common.items()}
    return source, column


def _fixed_offset(times: Column) -> float | None:
    if times.dtype == object or times.dt.tz is None:
        return None if times.dtype == object else 0.0
    ahead = pd.Series(pd.date_range(times.max(), periods=12, freq="30D"))  # summer time may be yet to come
    offsets = clocks(pd.concat([times, ahead]))[1].unique()
    return offsets[0] / pd.Timedelta(days=1) if len(offsets) == 1 else None


def _learn_means(source: Source, column: Column, targets: Array, weights: Array, seed: int) -> Array:
    """Give a source its means. Those returned, (outputs, rows), are each from other rows, or they would leak."""
    codes, outputs = source.codes(column), targets.T[np.argsort(-targets.var(0), kind="stable")[:_MEANS]]

    def means(rows: NDArray[np.intp]) -> Array:
        """(outputs, categories + 1). The last, for pooled and unseen categories, is the mean of all rows."""
        overall, rows = np.average(outputs[:, rows], 1, weights[rows]), rows[codes[rows] >= 0]
        mass, *sums = (
            np.bincount(codes[rows], weights[rows] * values, len(source.categories) + 1)
            for values in (1, *outputs[:, rows])
        )
        return (np.array(sums) + _PRIOR_ROWS * overall[:, None]) / (mass + _PRIOR_ROWS)

    source.means, fitted = means(np.arange(len(codes))).tolist(), np.empty(outputs.shape)
    for rows in random_ranks(len(codes), seed) % _FOLDS == np.arange(_FOLDS)[:, None]:
        fitted[:, rows] = means(np.flatnonzero(~rows))[:, codes[rows]]
    return fitted
