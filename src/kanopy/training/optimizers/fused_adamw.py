"""torch's AdamW update without its class, which imports the compiler: a second, where a small fit takes half of one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.optim.adamw import adamw

from kanopy.training.objective.task import State

_OPTIONS: dict[str, Any] = {"fused": True, "amsgrad": False, "maximize": False}


class FusedAdamW:
    """It has those parts of `torch.optim.Optimizer` that the loop over batches uses."""

    def __init__(self, parameters: list[Parameter], lr: float, betas: tuple[float, float], weight_decay: float) -> None:
        settings = {"lr": lr, "beta1": betas[0], "beta2": betas[1], "weight_decay": weight_decay, "eps": 1e-8}
        self._parameters, self.param_groups = parameters, list[dict[str, Any]]([settings])
        self.state: dict[int, list[Tensor]] = {}  # by each parameter's place: its two moments, and its count of steps

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def _state_of(self, place: int) -> list[Tensor]:
        if place not in self.state:
            like = self._parameters[place]
            self.state[place] = [*map(torch.zeros_like, (like, like)), like.new_zeros((), dtype=torch.float32)]
        return self.state[place]

    def step(self, backward: Callable[[], Any]) -> None:
        backward()
        used = [(place, parameter) for place, parameter in enumerate(self._parameters) if parameter.grad is not None]
        rows: list[tuple[Any, ...]] = [(parameter, parameter.grad, *self._state_of(place)) for place, parameter in used]
        weights, gradients, first, second, steps = ([row[field] for row in rows] for field in range(5))
        with torch.no_grad():
            adamw(weights, gradients, first, second, [], steps, **_OPTIONS, **self.param_groups[0])

    def state_dict(self) -> State:
        return {str(place): tensors for place, tensors in self.state.items()}

    def load_state_dict(self, state: State) -> None:
        for place, tensors in state.items():
            for own, saved in zip(self._state_of(int(place)), tensors, strict=True):
                own.copy_(saved)
