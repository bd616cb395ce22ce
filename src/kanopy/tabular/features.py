"""A table's columns as the numbers that a network takes.

scikit-learn's transformers learn the settings. Only plain values are kept of them, so that a model saves as JSON.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder, RobustScaler, StandardScaler, TargetEncoder

from kanopy.tabular.cells import NO_VALUE, Column, plain
from kanopy.tabular.columns import Kind, Spelling, as_kind, in_one_spelling, is_text, kind_of, without_markers
from kanopy.tabular.dates import day_comes_first
from kanopy.tabular.numbers import Array, decimal_mark

MAX_CATEGORIES, MAX_FEATURES = 10_000, 5000
_OWN_INPUTS = 32  # the commonest categories of a column, at most
_MEANS = 4  # of the outputs, at most, whose mean in each category stands in for the rarer ones
_PRIOR_ROWS = 2.0  # of the overall mean, in each such mean
_SAMPLE_NUMBERS = 2_000_000  # from which the scalings are learned
_NUMBERS_AT_ONCE = 1_000_000
_CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}
_MARGIN = 1.0  # past the training range, in deviations of a feature, beyond which it is held still


@dataclass
class Source:
    """One column, and the features that it gives."""

    name: str
    kind: Kind
    decimal: str | None = None  # as the training rows spelled their numbers and dates, if they were text
    is_day_first: bool | None = None
    cycles: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)  # all that were seen
    shares: dict[str, float] = field(default_factory=dict)  # of the rows, for each one with an input of its own
    means: list[list[float]] = field(default_factory=list)  # (outputs, categories + 1), the last for an unseen one

    def read(self, column: Column) -> Column:
        return as_kind(
            column, self.kind, Spelling(usual_decimal=lambda: self.decimal, is_day_first_usual=self.is_day_first)
        )

    def measure_names(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name}: mean {number + 1}" for number in range(len(self.means))]
        return [self.name, *(f"{self.name}: {wave} of {each}" for each in self.cycles for wave in ("sin", "cos"))]

    def measures(self, column: Column) -> list[Array]:
        """The features that need scaling."""
        if self.kind == "category":
            return list(np.array(self.means)[:, self._codes(column)]) if self.means else []
        if self.kind == "number":
            return [column.to_numpy()]
        days = _days(column)
        return [days, *(wave(2 * np.pi * days / _CYCLES[each]) for each in self.cycles for wave in (np.sin, np.cos))]

    def indicators(self, column: Column) -> Array:
        """(shares, rows), one-hot. An unseen category is the average one."""
        rows = np.zeros((len(self.shares), len(self.categories) + 1))
        rows[range(len(rows)), pd.Index(self.categories).get_indexer(pd.Index(self.shares))] = 1
        rows[:, -1] = list(self.shares.values())
        return rows[:, self._codes(column)]

    def unseen(self, column: Column) -> NDArray[np.bool_]:
        return (self._codes(column) < 0) & ~column.str.lower().isin(NO_VALUE).to_numpy()

    def _codes(self, column: Column) -> NDArray[np.intp]:
        labels = column.cat.categories
        codes = pd.Index(self.categories).get_indexer(labels)
        if ((codes < 0) & (labels != "")).any():  # "" is always among the labels
            known = pd.Series(range(len(self.categories)), list(map(_loosely, self.categories)))
            known = known[~known.index.duplicated(keep=False)].reindex(list(map(_loosely, labels)), fill_value=-1)
            codes = np.where(codes < 0, known, codes)
        return codes[column.cat.codes]


def _loosely(label: str) -> str:
    """Without what a spreadsheet or a typist changes."""
    return "" if label.lower() in NO_VALUE else plain(label).lstrip("0") or "0"


def _days(dates: Column) -> Array:
    return np.asarray((dates - pd.Timestamp(0).as_unit("s")) / np.timedelta64(1, "D"), np.float64)


def _learn_source(name: str, cells: Column) -> tuple[Source, Column]:
    """Also gives the cells as values."""
    source = Source(name, kind := kind_of(cells))
    if is_text(cells):
        source.decimal = decimal_mark(cells) if kind == "number" else None
        source.is_day_first = day_comes_first(cells) if kind == "date" else None
    column = in_one_spelling(without_markers(source.read(cells))) if kind == "category" else source.read(cells)
    if kind == "date" and len(days := np.unique(_days(column.dropna()))) > 1:
        source.cycles = [each for each, length in _CYCLES.items() if 2 * np.diff(days).min() < length < np.ptp(days)]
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


@dataclass
class Features:
    """First the measures, then a flag for each that had empty cells, then the indicators of categories.

    An empty cell takes the median. If there is a `scaling`, measures are centred and their tails drawn in smoothly.
    """

    sources: list[Source]
    medians: list[float] = field(default_factory=list)
    flagged: list[int] = field(default_factory=list)
    scaling: list[list[float]] = field(default_factory=list)  # spread, mean, deviation, lowest and highest

    @classmethod
    def learn(
        cls, frame: pd.DataFrame, names: list[str], targets: Array, weights: Array, seed: int, is_scaled: bool
    ) -> tuple["Features", NDArray[Any]]:
        """Also gives the features of these rows to train on. `targets` are (rows, outputs)."""
        learned = [_learn_source(name, cells) for name, (_, cells) in zip(names, frame.items(), strict=True)]
        self, columns = cls([source for source, _ in learned]), [column for _, column in learned]
        self._check_count()
        measures = [
            _learn_means(source, column, targets, weights, seed)
            if len(source.categories) > _OWN_INPUTS + 1
            else source.measures(column)
            for source, column in zip(self.sources, columns, strict=True)
        ]
        flat = [each for group in measures for each in group]
        if flat:
            self._learn_scaling(flat, seed, is_scaled)
        self._check_count()
        x = np.empty((len(frame), len(self.names())), np.float32 if is_scaled else np.float64)
        for rows in self._slices(len(frame)):
            x[rows] = self._encode([each[rows] for each in flat], [each.iloc[rows] for each in columns])
        return self, x

    def _check_count(self) -> None:
        if (count := len(self.names())) > MAX_FEATURES:
            raise ValueError(f"the columns make {count} features, with their categories; the limit is {MAX_FEATURES}")

    def _learn_scaling(self, measures: list[Array], seed: int, is_scaled: bool) -> None:
        rows = np.random.default_rng(seed).permutation(len(measures[0]))[: max(_SAMPLE_NUMBERS // len(measures), 2000)]
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        values = imputer.fit_transform(np.stack([each[rows] for each in measures], 1))
        self.medians = np.nan_to_num(imputer.statistics_).tolist()
        self.flagged = [place for place, each in enumerate(measures) if 0 < np.isnan(each).sum() < len(each)]
        if is_scaled:
            # A spread of zero counts as 1 to the robust scaler, so put each measure in units of its own first.
            unit = np.abs(values - self.medians).mean(0)
            unit = np.where(unit > 1e-14 * np.abs(self.medians), unit, 1)
            robust = RobustScaler(quantile_range=(16, 84), unit_variance=True).fit((values - self.medians) / unit)
            ends = [
                [each.reduce(column, initial=median) for each in (np.fmin, np.fmax)]
                for column, median in zip(measures, self.medians, strict=True)
            ]
            spread = robust.scale_ * unit
            standard = StandardScaler().fit(np.arcsinh((values - self.medians) / spread))
            low, high = standard.transform(np.arcsinh((np.transpose(ends) - self.medians) / spread))
            margin = _MARGIN * (high > low)  # nothing was learned about a column that never varied
            self.scaling = np.array([spread, standard.mean_, standard.scale_, low - margin, high + margin]).tolist()

    def _owners_and_names(self) -> list[tuple[int, str]]:
        measures = [(place, name) for place, each in enumerate(self.sources) for name in each.measure_names()]
        flags = [(measures[each][0], f"{measures[each][1]} is empty") for each in self.flagged]
        indicators = [
            (place, f"{each.name} = {label}" if label else f"{each.name} is empty")
            for place, each in enumerate(self.sources)
            for label in each.shares
        ]
        return [*measures, *flags, *indicators] or [(0, "nothing")]

    def are_never_empty(self) -> list[bool]:
        """For each column, whether the model has had no chance to learn what an empty cell there means."""
        flagged = set(np.array(self.owners())[self.flagged].tolist())
        return [place not in flagged and "" not in each.categories for place, each in enumerate(self.sources)]

    def owners(self) -> list[int]:
        """For each feature, the place of its column."""
        return [owner for owner, _ in self._owners_and_names()]

    def names(self) -> list[str]:
        names: dict[str, None] = {}
        for _, name in self._owners_and_names():
            while name in names:
                name += "'"
            names[name] = None
        return list(names)

    def chunks(self, frame: pd.DataFrame) -> Iterator[Array]:
        columns = [each.read(column) for (_, column), each in zip(frame.items(), self.sources, strict=True)]
        measures = [each for pair in zip(self.sources, columns, strict=True) for each in Source.measures(*pair)]
        for rows in self._slices(len(frame)):
            yield self._encode([each[rows] for each in measures], [each.iloc[rows] for each in columns])

    def _slices(self, count: int) -> list[slice]:
        step = max(_NUMBERS_AT_ONCE // len(self.owners()), 2000)
        return [slice(start, start + step) for start in range(0, count, step)]

    def _encode(self, measures: list[Array], columns: list[Column]) -> Array:
        values = np.reshape(measures, (len(measures), len(columns[0]))).T
        is_empty = np.isnan(values)
        values = np.where(is_empty, self.medians, values)
        if self.scaling:
            spread, mean, deviation, low, high = np.array(self.scaling)
            with np.errstate(over="ignore"):
                values = ((np.arcsinh((values - self.medians) / spread) - mean) / deviation).clip(low, high)
        indicators = [
            each.indicators(column).T for each, column in zip(self.sources, columns, strict=True) if each.shares
        ]
        encoded = np.concatenate([values, is_empty[:, self.flagged], *indicators], axis=1)
        return encoded if encoded.shape[1] else np.zeros((len(encoded), 1))

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Features":
        return cls([Source(**each) for each in saved["sources"]], saved["medians"], saved["flagged"], saved["scaling"])
