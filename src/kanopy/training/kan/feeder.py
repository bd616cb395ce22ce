"""How users' tables reach a `KAN`."""

from typing import Any

from torch import Tensor
from torch.nn import ModuleList

from kanopy.arrays import column_names
from kanopy.devices import to_device
from kanopy.network import KAN
from kanopy.training.objective.feeder import Feeder


class KANFeeder(Feeder):
    model: KAN
    sample_size = 1 << 24  # scalings and knots are set from it

    def __init__(self, model: KAN) -> None:
        super().__init__(model)
        is_own = all(kind is ModuleList or kind.__module__.startswith("kanopy.") for kind in self._kinds)
        self.has_modes = self.draws_globally = not is_own

    def checked(self, name: str, x: Any) -> tuple[Tensor, ...]:
        if isinstance(x, tuple) and len(x) > 1:
            raise ValueError(f"a KAN takes one array of shape (rows, columns), but {name} is a tuple of {len(x)}")
        return (self.model.as_rows(name, x[0] if isinstance(x, tuple) else x),)

    def moved(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """It narrows its inputs itself, after scaling them."""
        return (to_device(inputs[0], self.device),)

    def rows_at_once(self, inputs: tuple[Tensor, ...]) -> int:
        return self.model.rows_at_once()

    def learn_names(self, x: Any) -> None:
        self.model.input_names = self.model.input_names or column_names(x)
