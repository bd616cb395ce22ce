"""A table's columns as the numbers that a network takes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kanopy.arrays import Array
from kanopy.network import KAN
from kanopy.tables.cells import NO_VALUE, Column, Notation
from kanopy.tables.columns import UNKNOWN, Kind, read_column
from kanopy.tables.dates import clocks
from kanopy.tables.spellings import key_of
from kanopy.training import predict

_NUMBERS_AT_ONCE = 1_000_000
CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}


@dataclass
class Source:
    """One column, and the features that it gives."""

    name: str
    kind: Kind
    notation: Notation = UNKNOWN
    cycles: list[str] = field(default_factory=list)
    offset: float | None = 0.0  # from UTC in days, of the clock by which the cycles go; None if it varies
    categories: list[str] = field(default_factory=list)  # all that had enough rows
    shares: dict[str, float] = field(default_factory=dict)  # of the rows, for each one with an input of its own
    means: list[list[float]] = field(default_factory=list)  # (outputs, categories + 1), the last for an unseen one

    def read(self, column: Column) -> Column:
        return read_column(column, self.kind, usual=self.notation)[0]

    def measure_names(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.name}: mean {number + 1}" for number in range(len(self.means))]
        return [self.name, *(f"{self.name}: {wave} of {cycle}" for cycle in self.cycles for wave in ("sin", "cos"))]

    def measures(self, column: Column) -> list[Array]:
        """The features that need scaling."""
        if self.kind == "category":
            return list(np.array(self.means)[:, self.codes(column)]) if self.means else []
        if self.kind == "number":
            return [column.to_numpy()]
        days, local_days = days_of(column)
        phases = (2 * np.pi * local_days / period for period in self.periods())
        return [days, *(wave(phase) for phase in phases for wave in (np.sin, np.cos))]

    def periods(self) -> list[float]:
        return [CYCLES[cycle] for cycle in self.cycles]

    def indicators(self, column: Column) -> Array:
        return self.indicator_table()[:, self.codes(column)]

    def indicator_table(self) -> Array:
        """(shares, categories + 1), one-hot. The last is for an unseen category, which is the average one."""
        rows = np.zeros((len(self.shares), len(self.categories) + 1))
        rows[range(len(rows)), pd.Index(self.categories).get_indexer(pd.Index(self.shares))] = 1
        rows[:, -1] = list(self.shares.values())
        return rows

    def keys(self) -> dict[str, int]:
        """The place of each category that no other shares its `key_of` with, by that key."""
        keys = list(map(key_of, self.categories))
        counts = Counter(keys)
        return {key: place for place, key in enumerate(keys) if counts[key] == 1}

    def unseen(self, column: Column) -> NDArray[np.bool_]:
        return (self.codes(column) < 0) & ~column.str.lower().isin(NO_VALUE).to_numpy()

    def codes(self, column: Column) -> NDArray[np.intp]:
        """Each cell's place among the categories, or -1."""
        labels = column.cat.categories.to_numpy(object)
        places = {name: place for place, name in enumerate(self.categories)}
        codes = np.array([places.get(label, -1) for label in labels], np.intp)
        if len(others := np.flatnonzero((codes < 0) & (labels != ""))):  # "" is always among the labels
            keys = self.keys()
            codes[others] = [keys.get(key_of(label), -1) for label in labels[others]]
        return codes[column.cat.codes]


def days_of(dates: Column) -> tuple[Array, Array]:
    """Since 1970 began, in UTC and on the wall clock. Dates with no zone have only the second."""
    wall, offsets = (column.to_numpy() for column in clocks(dates))
    instants = np.where(np.isnat(offsets), wall, wall - offsets)
    days, local_days = ((times - np.datetime64(0, "s")) / np.timedelta64(1, "D") for times in (instants, wall))
    return days, local_days


@dataclass
class Features:
    """First the measures, then a flag for each that had empty cells, then the indicators of categories.

    An empty cell takes the median. If there is a `scaling`, measures are centred and their tails drawn in smoothly.
    """

    sources: list[Source]
    medians: list[float] = field(default_factory=list)
    flagged: list[int] = field(default_factory=list)
    scaling: list[list[float]] = field(default_factory=list)  # spread, mean, deviation, lowest and highest

    def _owners_and_names(self) -> list[tuple[int, str]]:
        measures = [(place, name) for place, source in enumerate(self.sources) for name in source.measure_names()]
        flags = [(measures[place][0], f"{measures[place][1]} is empty") for place in self.flagged]
        indicators = [
            (place, f"{source.name} = {label}" if label else f"{source.name} is empty")
            for place, source in enumerate(self.sources)
            for label in source.shares
        ]
        return [*measures, *flags, *indicators] or [(0, "nothing")]

    def are_never_empty(self) -> list[bool]:
        """For each column, whether the model has had no chance to learn what an empty cell there means."""
        flagged = set(np.array(self.owners())[self.flagged].tolist())
        return [place not in flagged and "" not in source.categories for place, source in enumerate(self.sources)]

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

    def of(self, frame: pd.DataFrame) -> Array:
        return np.concatenate(list(self.chunks(frame)))

    def through(self, network: KAN, frame: pd.DataFrame) -> Array:
        """The network's outputs, without holding all the features at once."""
        return np.concatenate([predict(network, chunk) for chunk in self.chunks(frame)])

    def chunks(self, frame: pd.DataFrame) -> Iterator[Array]:
        columns = [source.read(column) for (_, column), source in zip(frame.items(), self.sources, strict=True)]
        measures = [measure for pair in zip(self.sources, columns, strict=True) for measure in Source.measures(*pair)]
        for rows in self.slices(len(frame)):
            yield self.encode([measure[rows] for measure in measures], [column.iloc[rows] for column in columns])

    def slices(self, count: int) -> list[slice]:
        step = max(_NUMBERS_AT_ONCE // len(self.owners()), 2000)
        return [slice(start, start + step) for start in range(0, count, step)]

    def encode(self, measures: list[Array], columns: list[Column]) -> Array:
        values = np.reshape(measures, (len(measures), len(columns[0]))).T
        is_empty = np.isnan(values)
        values = np.where(is_empty, self.medians, values)
        if self.scaling:
            spread, mean, deviation, low, high = np.array(self.scaling)
            with np.errstate(over="ignore"):
                values = ((np.arcsinh((values - self.medians) / spread) - mean) / deviation).clip(low, high)
        indicators = [
            source.indicators(column).T for source, column in zip(self.sources, columns, strict=True) if source.shares
        ]
        encoded = np.concatenate([values, is_empty[:, self.flagged], *indicators], axis=1)
        return encoded if encoded.shape[1] else np.zeros((len(encoded), 1))

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Features":
        sources = [Source(**source | {"notation": Notation(**source["notation"])}) for source in saved["sources"]]
        return cls(sources, saved["medians"], saved["flagged"], saved["scaling"])
