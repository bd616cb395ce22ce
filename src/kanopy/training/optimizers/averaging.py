"""A running average of the weights, as in Polyak averaging."""

from collections.abc import Iterator
from contextlib import contextmanager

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
        self._others, self._updates, self._pending = [weights.clone() for weights in self._weights], 0, 0

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._sample()
            self._swap()

    def after_update(self) -> None:
        self._updates, self._pending = self._updates + 1, self._pending + 1
        if self._pending == _INTERVAL:
            self._sample()

    def _sample(self) -> None:
        for mean, weights in zip(self._others, self._weights, strict=True):
            mean.lerp_(weights, min(1, self._pending / (_MEMORY * self._updates or 1)))
        self._pending = 0

    def _swap(self) -> None:
        held = [weights.clone() for weights in self._weights]
        for weights, others in zip(self._weights, self._others, strict=True):
            weights.copy_(others)
        self._others = held

    def state_dict(self) -> State:
        return {"weights": self._others, "updates": self._updates}

    def load_state_dict(self, state: State) -> None:
        self._others = [saved.to(weights) for saved, weights in zip(state["weights"], self._weights, strict=True)]
        self._updates = state["updates"]
