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

from kanopy.tabular.cells import Column, plain
from kanopy.tabular.columns import Kind, as_kind, kind_of
from kanopy.tabular.numbers import Array

MAX_CATEGORIES, MAX_FEATURES = 10_000, 5000
_OWN_INPUTS = 32  # the commonest categories of a column, at most
_MEANS = 4  # of the outputs, at most, whose mean in each category stands in for the rarer ones
_SAMPLE_NUMBERS = 2_000_000  # from which the scalings are learned
_NUMBERS_AT_ONCE = 1_000_000
_CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}
_MARGIN = 1.0  # past the training range, in deviations of a feature, beyond which it is held still


@dataclass
class Source:
    """One column, and the features that it gives."""

    name: str
    kind: Kind
    cycles: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)  # all that were seen
    shares: dict[str, float] = field(default_factory=dict)  # of the rows, for each one with an input of its own
    means: list[list[float]] = field(default_factory=list)  # (outputs, categories + 1), the last for an unseen one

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
        return (self._codes(column) < 0) & (column != "").to_numpy()

    def _codes(self, column: Column) -> NDArray[np.intp]:
        labels = column.cat.categories
        codes = pd.Index(self.categories).get_indexer(labels)
        if (codes < 0).sum() > 1:  # "" is always among the labels
            known = pd.Series(range(len(self.categories)), list(map(plain, self.categories)))
            known = known[~known.index.duplicated(keep=False)].reindex(list(map(plain, labels)), fill_value=-1)
            codes = np.where(codes < 0, known, codes)
        return codes[column.cat.codes]


def _days(dates: Column) -> Array:
    return np.asarray((dates - pd.Timestamp(0).as_unit("s")) / np.timedelta64(1, "D"), np.float64)


def _learn_source(name: str, kind: Kind, column: Column) -> Source:
    source = Source(name, kind)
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
    return source


def _learn_means(source: Source, column: Column, targets: Array, seed: int) -> Array:
    """Give a source its means. Those returned, (outputs, rows), are each from other rows, or they would leak."""
    codes, fitted = column.cat.remove_unused_categories().cat.codes.to_frame(), []
    for target in targets.T[np.argsort(-targets.var(0), kind="stable")[:_MEANS]]:
        encoder = TargetEncoder(target_type="continuous", cv=KFold(5, shuffle=True, random_state=seed))
        fitted.append(encoder.fit_transform(codes, target.astype(np.float64))[:, 0])
        source.means.append([*encoder.encodings_[0].tolist(), float(encoder.target_mean_)])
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
        cls, frame: pd.DataFrame, names: list[str], targets: Array, seed: int, is_scaled: bool
    ) -> tuple["Features", NDArray[Any]]:
        """Also gives the features of these rows to train on. `targets` are (rows, outputs)."""
        kinds = [kind_of(column) for _, column in frame.items()]
        columns = [as_kind(column, kind) for (_, column), kind in zip(frame.items(), kinds, strict=True)]
        self = cls(list(map(_learn_source, names, kinds, columns)))
        self._check_count()
        measures = [
            _learn_means(source, column, targets, seed)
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
        columns = [as_kind(column, each.kind) for (_, column), each in zip(frame.items(), self.sources, strict=True)]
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
