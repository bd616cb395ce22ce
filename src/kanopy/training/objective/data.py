"""Training data: checked once, then handed out in batches on the model's device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils.data import DataLoader

from kanopy.arrays import as_tensor, check_finite
from kanopy.devices import to_device
from kanopy.splits import held_out
from kanopy.store import checksum_of
from kanopy.training.objective.feeder import Feeder
from kanopy.training.runtime.processes import Group
from kanopy.training.runtime.seeding import seeded


class OutputRows(NamedTuple):
    """Some of the `total` rows that a graph's model gives."""

    places: Tensor
    total: int


class Batch(NamedTuple):
    inputs: tuple[Tensor, ...]
    targets: Tensor
    weights: Tensor | None
    chosen: OutputRows | None = None

    def through(self, model: Module) -> Tensor:
        """The model's outputs, a row for each target."""
        outputs = model(*self.inputs)
        if self.chosen is not None and len(outputs) != self.chosen.total:
            raise ValueError(
                f"the model gives {len(outputs)} rows for the graph, but y has {self.chosen.total}; give a target "
                "for each, and pass the mask of those that count as weights"
            )
        return outputs if self.chosen is None else outputs[self.chosen.places]


Part = tuple[Batch, int]  # one process's share of a batch, and the rows in the whole of it


@dataclass(frozen=True)
class Rows:
    """Data held in memory. Weights have a mean of one."""

    feeder: Feeder
    inputs: tuple[Tensor, ...]
    targets: Tensor
    weights: Tensor | None = None

    def __len__(self) -> int:
        return len(self.targets)

    def select(self, index: Tensor | slice) -> "Rows":
        weights = None if self.weights is None else self.weights[index]
        return Rows(self.feeder, tuple(tensor[index] for tensor in self.inputs), self.targets[index], weights)

    def batch(self, index: Tensor | slice = slice(None)) -> Batch:
        rows, device = self.select(index), self.feeder.device
        weights = None if rows.weights is None else to_device(rows.weights, device)
        return Batch(self.feeder.moved(rows.inputs), to_device(rows.targets, device), weights)

    def chunks(self, size: int | None = None) -> Iterator[Batch]:
        size = size or self.feeder.rows_at_once(self.inputs)
        return (self.batch(slice(start, start + size)) for start in range(0, len(self), size))

    def batch_count(self, size: int) -> int:
        return -(-len(self) // size)

    def shuffled(self, size: int, group: Group, generator: torch.Generator | None) -> Iterator[Part]:
        # Batches of nearly equal size: a last batch of one row would upset batch norm and Adam alike.
        batches = group.broadcast(torch.randperm(len(self), generator=generator)).tensor_split(self.batch_count(size))
        return (self.part(group, batch) for batch in batches)

    def resampled(self, size: int, count: int, group: Group, generator: torch.Generator | None) -> Iterator[Part]:
        """`count` batches, drawn with replacement."""
        batches = group.broadcast(torch.randint(len(self), (count, size), generator=generator))
        return (self.part(group, batch) for batch in batches)

    def part(self, group: Group, index: Tensor | slice = slice(None)) -> Part:
        """A process with no row to take gets one that counts for nothing, as it must still join in the step."""
        if group.size == 1:
            return (batch := self.batch(index)), len(batch.targets)
        rows = self.select(index)
        if (own := group.share(len(rows))).start < own.stop:
            return rows.batch(own), len(rows)
        return rows.batch(slice(1))._replace(weights=torch.zeros(1, device=self.feeder.device)), len(rows)

    def share(self, group: Group) -> tuple["Rows", float]:
        """What this process scores, and the factor on its sums."""
        return self if group.size == 1 else self.select(group.share(len(self))), 1.0

    def sample(self) -> "Rows":
        return self

    def checksum(self, start: int = 0) -> int:
        return checksum_of([*self.inputs, self.targets, *([] if self.weights is None else [self.weights])], start)


@dataclass(frozen=True, kw_only=True)
class GraphRows(Rows):
    """Targets for some of a graph's nodes. The model needs the whole graph for any of them, so they are one batch."""

    chosen: OutputRows

    def select(self, index: Tensor | slice) -> "GraphRows":
        weights = None if self.weights is None else self.weights[index]
        chosen = self.chosen._replace(places=self.chosen.places[index])
        return replace(self, targets=self.targets[index], weights=weights, chosen=chosen)

    def batch(self, index: Tensor | slice = slice(None)) -> Batch:
        return super().batch(index)._replace(chosen=self.select(index).chosen)

    def chunks(self, size: int | None = None) -> Iterator[Batch]:
        return super().chunks(max(len(self), 1))

    def batch_count(self, size: int) -> int:
        return 1

    def checksum(self, start: int = 0) -> int:
        return checksum_of([self.chosen.places], super().checksum(start))


class Stream:
    """Data from a loader of batches (input, ..., target)."""

    def __init__(self, feeder: Feeder, loader: DataLoader[Any], prefix: str) -> None:
        self.feeder, self._loader, self._prefix = feeder, loader, prefix
        self._checksum = 0
        self._sample, self._rows, self._batches = self._read_through()

    def __len__(self) -> int:
        return self._rows

    def _checked(self) -> Iterator[Rows]:
        for number, batch in enumerate(self._loader):
            if not isinstance(batch, list | tuple) or len(batch) < 2:
                raise ValueError(
                    f"a DataLoader must give (input, ..., target), but gave a {type(batch).__name__} that is not"
                )
            yield _checked_rows(self.feeder, tuple(batch[:-1]), batch[-1], f"{self._prefix}batch {number}'s ")

    def _read_through(self) -> tuple[Rows, int, int]:
        """Check every batch before the model changes, and keep evenly spread rows."""
        kept: list[Rows] = []
        rows = batches = numbers = 0
        stride, most = 1, self.feeder.sample_size
        for batch in self._checked():
            if batches % stride == 0:
                kept.append(batch)
                numbers += batch.inputs[0].numel()
            if numbers > most and len(kept) > 1:
                kept, numbers, stride = kept[::2], numbers // 2, stride * 2
            rows, batches, self._checksum = rows + len(batch), batches + 1, batch.checksum(self._checksum)
        if not kept:
            raise ValueError(f"the {self._prefix}DataLoader gave no batches")
        if self.feeder.takes_graph:
            return kept[0], rows, batches
        kept = [part for part in kept if _row_shapes(part) == _row_shapes(kept[0])]  # sequences may differ in length
        inputs = tuple(map(torch.cat, zip(*(part.inputs for part in kept), strict=True)))
        return Rows(self.feeder, inputs, torch.cat([part.targets for part in kept])), rows, batches

    def chunks(self) -> Iterator[Batch]:
        return (rows.batch() for rows in self._checked())

    def batch_count(self, size: int) -> int:
        return self._batches

    def shuffled(self, size: int, group: Group, generator: torch.Generator | None) -> Iterator[Part]:
        batches = self._checked()
        if group.size > 1:  # every process must see the same order, which a loader draws as it starts
            seed = group.broadcast(int(torch.randint(2**62, (), generator=generator)))
            with seeded(seed):
                batches = chain([next(batches)], batches)
        return (rows.part(group) for rows in batches)

    def share(self, group: Group) -> tuple["Stream", float]:
        """Each process's loader may have an order of its own, so all of them score all of it."""
        return self, 1 / group.size

    def sample(self) -> Rows:
        return self._sample

    def checksum(self) -> tuple[int, Any]:
        """Of its first pass, and the dataset's own if it has one, since a pass may draw on only part of it."""
        return self._checksum, getattr(self._loader.dataset, "checksum", None)


Data = Rows | Stream


def read_data(feeder: Feeder, x: Any, y: Any, weights: Any = None, prefix: str = "") -> Data:
    if isinstance(x, DataLoader):
        if y is not None or weights is not None:
            raise ValueError("a DataLoader gives its own targets, and takes no weights: leave out y and weights")
        return Stream(feeder, x, prefix)
    if y is None:
        raise ValueError(f"{prefix}y is missing: only a DataLoader comes without it")
    rows = _checked_rows(feeder, x, y, prefix)
    return rows if weights is None else _weighted(rows, as_tensor(prefix + "weights", weights), prefix + "weights")


def hold_out(rows: Rows) -> tuple[Rows, Rows]:
    """Nine tenths and one tenth, drawn at random, but the same each time so that a later fit has not seen the tenth."""
    is_held = torch.from_numpy(held_out(len(rows), 0.1, 0))
    return rows.select(~is_held), rows.select(is_held)


def _row_shapes(rows: Rows) -> list[torch.Size]:
    return [tensor.shape[1:] for tensor in (*rows.inputs, rows.targets)]


def _checked_rows(feeder: Feeder, x: Any, y: Any, prefix: str) -> Rows:
    inputs, targets = feeder.checked(prefix + "x", x), as_tensor(prefix + "y", y)
    if (len(targets) != len(inputs[0]) and not feeder.takes_graph) or not len(targets):
        raise ValueError(
            f"{prefix}x and y need equally many rows, at least one, but have {len(inputs[0])} and {len(targets)}"
        )
    for name, tensor in (*(("x", tensor) for tensor in inputs), ("y", targets)):
        check_finite(prefix + name, tensor, feeder.dtype)
    if feeder.takes_graph:
        return GraphRows(feeder, inputs, targets, chosen=OutputRows(torch.arange(len(targets)), len(targets)))
    return Rows(feeder, inputs, targets)


def _weighted(rows: Rows, weights: Tensor, name: str) -> Rows:
    if weights.shape not in ((len(rows),), (len(rows), 1)):
        raise ValueError(
            f"{name} must hold one number for each of {len(rows)} rows, but has shape {tuple(weights.shape)}"
        )
    weights = weights.flatten().cpu().double()
    check_finite(name, weights)
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError(
            f"{name} must be at least 0 and not all 0, but row {int(weights.argmin())} has {weights.min()}"
        )
    counted = weights > 0  # other rows must not even move a scaling
    if weights[counted].min() < weights.max():
        rows = replace(rows, weights=weights / weights[counted].mean())
    return rows if counted.all() else rows.select(counted)
