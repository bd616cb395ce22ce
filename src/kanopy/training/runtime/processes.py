"""Several processes that train one model together. Each holds all the data, and works on a share of the rows."""

import atexit
import gc
import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import Module

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Group:
    """By default a process alone, for which every method does nothing."""

    rank: int = 0
    size: int = 1
    device: torch.device = _CPU  # on which tensors travel between them

    def share(self, count: int) -> slice:
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """In place."""
        if self.size > 1:
            travelling = tensor.to(self.device)
            dist.all_reduce(travelling)
            tensor.copy_(travelling)
        return tensor

    def sums(self, *numbers: float) -> list[float]:
        if self.size == 1:
            return list(numbers)
        return self.all_reduce(torch.tensor(numbers, dtype=torch.float64, device="cpu")).tolist()

    def broadcast(self, value: Any) -> Any:
        """Rank 0's value."""
        values = [value]
        if self.size > 1:
            with self._current():
                dist.broadcast_object_list(values)
        return values[0]

    def all_gather(self, value: Any) -> list[Any]:
        values = [value] * self.size
        if self.size > 1:
            with self._current():
                dist.all_gather_object(values, value)
        return values

    def _current(self) -> AbstractContextManager[Any]:
        """torch sends objects by way of the current GPU, which is the first in every process unless it was set."""
        return torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()

    def together(self, work: Callable[[], Any]) -> Any:
        """This process's result. If the work fails in any, it fails in all, or the others would wait for ever."""
        try:
            result = work()
        except Exception:
            self.sums(1)
            raise
        if self.sums(0)[0]:
            raise RuntimeError("the fit failed in another process")
        return result

    def broadcast_state(self, model: Module) -> None:
        """Give every process rank 0's weights, knots and statistics. Their parameters stay the same objects."""
        if self.size > 1:
            model.load_state_dict(self.broadcast(None if self.rank else _on_cpu(model.state_dict())))


def _on_cpu(state: dict[str, Any]) -> dict[str, Any]:
    return {name: value.cpu() if isinstance(value, Tensor) else value for name, value in state.items()}


ALONE = Group()


def _leave() -> None:
    """The group's threads need the interpreter to free their last tensors, and abort the process if it has gone."""
    gc.collect()  # a DistributedDataParallel in a cycle would keep those threads alive
    time.sleep(0.2)
    if dist.is_initialized():
        dist.destroy_process_group()


def join(device: torch.device) -> Group:
    """The process group that is running, or the one that torchrun describes."""
    if not dist.is_available():
        return ALONE
    if not dist.is_initialized() and int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        atexit.register(_leave)
    return Group(dist.get_rank(), dist.get_world_size(), _carrier(device)) if dist.is_initialized() else ALONE


def _carrier(device: torch.device) -> torch.device:
    """The model's device if the backend takes it, and else one that it does take."""
    # However the backend was spelled, this is of the form "cpu:gloo,cuda:nccl".
    kinds = [pair.partition(":")[0] for pair in dist.get_backend_config().split(",")]
    if device.type in kinds:
        return device
    return _CPU if "cpu" in kinds else torch.device(kinds[0], int(os.environ.get("LOCAL_RANK", 0)))
