"""How an optimiser's learning rates change along a run."""

from collections.abc import Callable

from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from kanopy.training.objective.task import State
from kanopy.training.optimizers.fused_adamw import FusedAdamW


class Schedule:
    """By itself it leaves the rates as they are."""

    def __init__(self, optimizer: Optimizer | FusedAdamW) -> None:
        self.optimizer = optimizer

    def before_update(self, done: float) -> None:
        """`done` is the share of the run."""

    def after_update(self) -> None: ...

    def after_epoch(self, loss: float) -> None: ...

    def halve(self) -> None:
        self._scale_rates(0.5)

    def _scale_rates(self, factor: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["lr"] * factor

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None: ...


class FunctionSchedule(Schedule):
    """The first rate, times a function of the share of the run that is done."""

    def __init__(self, optimizer: FusedAdamW, factor: Callable[[float], float]) -> None:
        super().__init__(optimizer)
        self._factor, self._rate = factor, optimizer.param_groups[0]["lr"]

    def before_update(self, done: float) -> None:
        self.optimizer.param_groups[0]["lr"] = self._rate * self._factor(done)

    def halve(self) -> None:
        self._rate /= 2

    def state_dict(self) -> State:
        return {"rate": self._rate}

    def load_state_dict(self, state: State) -> None:
        self._rate = state["rate"]


class TorchSchedule(Schedule):
    """One of torch's schedulers, stepped as its documentation says: the cyclic ones by batch, and the rest by epoch."""

    def __init__(self, scheduler: LRScheduler) -> None:
        super().__init__(scheduler.optimizer)
        self._scheduler, self._goes_by_batch = scheduler, isinstance(scheduler, CyclicLR | OneCycleLR)
        self._factor = 1.0  # a scheduler may set the rates afresh, and would so undo a halving

    def after_update(self) -> None:
        # One cycle refuses to step past its end, and so stays at its last rate.
        is_over = (
            isinstance(self._scheduler, OneCycleLR) and self._scheduler.last_epoch + 1 >= self._scheduler.total_steps
        )
        if self._goes_by_batch and not is_over:
            self._step()

    def after_epoch(self, loss: float) -> None:
        if not self._goes_by_batch:
            self._step(*([loss] if isinstance(self._scheduler, ReduceLROnPlateau) else []))

    def _step(self, *loss: float) -> None:
        self._scale_rates(1 / self._factor)
        self._scheduler.step(*loss)  # type: ignore[arg-type]
        self._scale_rates(self._factor)

    def halve(self) -> None:
        super().halve()
        self._factor /= 2

    def state_dict(self) -> State:
        return {"factor": self._factor, "scheduler": self._scheduler.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self._factor = state["factor"]
        self._scheduler.load_state_dict(state["scheduler"])
