"""Bases that the kernels can evaluate, from buffers that follow from their settings."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Collection
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from kanopy.arrays import Array
from kanopy.bases.basis import Basis
from kanopy.compat.torch import buffers_of
from kanopy.kernels import Expansion


class KernelBasis(Basis):
    @abstractmethod
    def expansion(self) -> Expansion: ...

    @abstractmethod
    def config(self) -> dict[str, Any]:
        """Arguments from which the constructor makes a basis of this shape."""

    @abstractmethod
    def derived_buffers(self, dtype: torch.dtype) -> dict[str, Array]:
        """The buffers for a layer of this dtype. Only one named "knots" is saved."""

    def forward(self, x: Tensor) -> Tensor:
        x, like = torch.as_tensor(x), next(self.buffers())
        basis = copy.deepcopy(self).to(x) if x.is_floating_point() and x.dtype != like.dtype else self
        return basis.expansion().features(x.reshape(-1, x.shape[-1] if x.ndim else 1)).reshape(*x.shape, self.size)

    @torch.inference_mode(False)  # the buffers may serve in training later
    def _derive(self, device: Any = "cpu", dtype: torch.dtype = torch.float64, kept: Collection[str] = ()) -> None:
        dtype = dtype if dtype.itemsize >= 4 else torch.float32
        for name, array in self.derived_buffers(dtype).items():
            if name not in kept:
                tensor = torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=device)
                self.register_buffer(name, tensor, persistent=name == "knots")

    def materialise(self, like: Tensor) -> None:
        """Give a basis that was built on the meta device its buffers, which no state holds."""
        self._derive(like.device, like.dtype)

    def __setattr__(self, name: str, value: Any) -> None:
        """Loaders such as Hugging Face's build on the meta device, and then hand each buffer bare memory."""
        held = buffers_of(self).get(name) if isinstance(value, Tensor) and hasattr(self, name) else None
        super().__setattr__(name, value)
        if held is not None and held.is_meta and not any(buffer.is_meta for buffer in self.buffers()):
            self.materialise(value)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Derive the buffers anew after a move, so that `.double()` gives double precision. Never go below float32."""

        def move(tensor: Tensor) -> Tensor:
            moved = fn(tensor)
            if moved.element_size() >= 4:
                return moved
            return (moved if tensor.is_meta else tensor).to(moved.device, torch.float32)

        before = next(self.buffers())
        super()._apply(move, recurse)
        after = next(self.buffers())
        if not after.is_meta and (after is not before or not all(buffer.is_contiguous() for buffer in self.buffers())):
            self._derive(after.device, after.dtype)
        return self

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.config().items())
