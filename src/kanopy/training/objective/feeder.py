"""How users' arrays reach a module."""

from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn import Embedding, EmbeddingBag, Module

from kanopy.arrays import as_tensor
from kanopy.nn import GraphLayer

_NUMBERS_AT_ONCE = 1 << 20


class Feeder:
    """Checks inputs, and moves them to the model's device and dtype."""

    has_modes = True  # whether training and evaluation may differ
    draws_globally = True  # whether it may draw from torch's global generator
    sample_size = _NUMBERS_AT_ONCE  # numbers to keep of a loader's inputs

    def __init__(self, model: Module) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"model must be a torch.nn.Module, but got a {type(model).__name__}")
        floats = (tensor for tensor in chain(model.parameters(), model.buffers()) if tensor.is_floating_point())
        like = next(floats, torch.empty(0))
        self.model, self.device, self.dtype = model, like.device, like.dtype
        self._kinds = kinds = set(map(type, model.modules()))
        self._takes_indices = any(issubclass(kind, (Embedding, EmbeddingBag)) for kind in kinds)
        self.takes_graph = any(issubclass(kind, GraphLayer) for kind in kinds)  # which cannot be cut in rows

    def checked(self, name: str, x: Any) -> tuple[Tensor, ...]:
        inputs = tuple(as_tensor(name, array) for array in (x if isinstance(x, tuple) else (x,)))
        if len(set(lengths := list(map(len, inputs)))) != 1 and not self.takes_graph:
            raise ValueError(f"the parts of {name} must have equally many rows, but have {lengths}")
        return inputs

    def moved(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Whole numbers stay whole where they may be indices."""
        features = int(not self._takes_indices and (len(inputs) == 1 or self.takes_graph))  # which come first
        return tuple(
            tensor.to(self.device, self.dtype if tensor.is_floating_point() or place < features else None)
            for place, tensor in enumerate(inputs)
        )

    def rows_at_once(self, inputs: tuple[Tensor, ...]) -> int:
        """A chunk that keeps memory flat. A module's inner widths are unknown, so allow for wide ones."""
        return max(32, _NUMBERS_AT_ONCE // max(64, 4 * sum(tensor.shape[1:].numel() for tensor in inputs)))

    def learn_names(self, x: Any) -> None:
        """For a model that keeps those of its columns."""
