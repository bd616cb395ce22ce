"""A running average of the weights, as in Polyak averaging."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, float32, promote_types
from torch.nn import Parameter

from kanopy.training.objective.task import State

_INTERVAL = 5  # updates between two samples
_MEMORY = 0.1  # about the share of the updates so far that it spans


class WeightAverage:
    """The parameters hold the average, except while it is `set_aside` for the optimiser's own weights."""

    def __init__(self, parameters: list[Parameter]) -> None:
        self._weights = [parameter.detach() for parameter in parameters]
        self.restart()

    def restart(self) -> None:
        # Half precision would round each sample's small share away.
        self._means = [weights.to(promote_types(weights.dtype, float32), copy=True) for weights in self._weights]
        self._own, self._updates, self._pending = [weights.clone() for weights in self._weights], 0, 0

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        self._hold(self._own)
        try:
            yield
        finally:
            self._sample()
            self._own = [weights.clone() for weights in self._weights]
            self._hold(self._means)

    def after_update(self) -> None:
        self._updates, self._pending = self._updates + 1, self._pending + 1
        if self._pending == _INTERVAL:
            self._sample()

    def _sample(self) -> None:
        for mean, weights in zip(self._means, self._weights, strict=True):
            mean.lerp_(weights.to(mean.dtype), min(1, self._pending / (_MEMORY * self._updates or 1)))
        self._pending = 0

    def _hold(self, values: list[Tensor]) -> None:
        for weights, new in zip(self._weights, values, strict=True):
            weights.copy_(new)

    def state_dict(self) -> State:
        return {"tensors": [*self._means, *self._own], "updates": self._updates}

    def load_state_dict(self, state: State) -> None:
        for tensor, saved in zip([*self._means, *self._own], state["tensors"], strict=True):
            tensor.copy_(saved)
        self._updates = state["updates"]
