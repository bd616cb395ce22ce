"""An estimator's preprocessing in PyTorch, from which it can be traced."""

import math

import numpy as np
import torch
from torch import Tensor

from kanopy.tabular import Features


class Encoder(torch.nn.Module):
    """`Features.chunks` for `x` (numbers, days, offsets) and `codes` (each category's place, or one past the last)."""

    def __init__(self, features: Features, dtype: torch.dtype) -> None:
        super().__init__()
        self.features, self.dtype = features, dtype
        sources = list(enumerate(features.sources))
        self.numeric = [source for _, source in sources if source.kind != "category"]
        self.categorical = [source for _, source in sources if source.kind == "category"]
        self.width = len(self.numeric) + sum(source.offset is None for source in self.numeric)  # of x
        # The measures are computed by kind, and then put in the order of their columns.
        owners = [place for place, source in sources if source.kind != "category"]
        owners += [place for place, source in sources for _ in 2 * source.cycles]
        owners += [place for place, source in sources for _ in source.means]
        self.order = np.argsort(owners, kind="stable").tolist()

    def _tensor(self, values: object) -> Tensor:
        return torch.tensor(np.asarray(values), dtype=self.dtype)

    def forward(self, x: Tensor | None, codes: Tensor | None) -> Tensor:
        measures: list[Tensor] = []
        indicators: list[Tensor] = []
        if x is not None:
            measures.append(x[:, : len(self.numeric)])
            hours = iter(x[:, len(self.numeric) :].T.unsqueeze(2))
            for column, source in enumerate(self.numeric):
                offset = next(hours) / 24 if source.offset is None else self._tensor(source.offset)
                for period in source.periods():
                    angle = (x[:, column, None] + offset) * self._tensor(2 * math.pi / period)
                    measures += angle.sin(), angle.cos()
        if codes is not None:
            for column, source in enumerate(self.categorical):
                for found, table in (measures, source.means), (indicators, source.indicator_table()):
                    if len(table):
                        found.append(self._tensor(table).T.index_select(0, codes[:, column]))
        encoded = [*self._scaled(torch.cat(measures, 1)[:, self.order]), *indicators] if measures else indicators
        return torch.cat(encoded, 1) if encoded else 0 * codes[:, :1].to(self.dtype)  # type: ignore[index]

    def _scaled(self, values: Tensor) -> list[Tensor]:
        is_empty, medians = values.isnan(), self._tensor(self.features.medians)
        values = torch.where(is_empty, medians, values)
        if self.features.scaling:
            spread, mean, deviation, low, high = map(self._tensor, self.features.scaling)
            values = (values - medians) / spread
            values = values.sign() * (values.abs() + (values * values + 1).sqrt()).log()  # runtimes lack a double asinh
            values = ((values - mean) / deviation).maximum(low).minimum(high)
        flagged = self.features.flagged
        return [values, is_empty[:, flagged].to(self.dtype)] if flagged else [values]
