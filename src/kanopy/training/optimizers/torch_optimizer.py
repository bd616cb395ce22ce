"""Any of torch's optimisers and schedulers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from torch import optim
from torch.nn import Parameter
from torch.optim.lr_scheduler import LRScheduler

from kanopy.checks import whole_number
from kanopy.training.objective.task import Optimizer, State, Steps, Task
from kanopy.training.optimizers.minibatch import BATCH_SIZE, Epochs, run_epochs
from kanopy.training.optimizers.schedules import Schedule, TorchSchedule


@dataclass(frozen=True)
class TorchOptimizer(Optimizer):
    """Minibatch training by any `torch.optim` optimiser. A step is one epoch, as for `Adam`.

    Args:
        factory: a function from the list of trainable parameters to the optimiser. It is called anew on each grid.
        scheduler: a function from that optimiser to one of torch's schedulers. It steps after each epoch, or after
            each batch if it is a `CyclicLR` or a `OneCycleLR`. `ReduceLROnPlateau` follows the training loss.
        epochs, batch_size: as for `Adam`, with the same defaults.

    >>> import torch
    >>> from kanopy import KAN, fit
    >>> x = torch.linspace(0, 3, 100)
    >>> sgd = TorchOptimizer(lambda parameters: torch.optim.SGD(parameters, 0.1), epochs=5)
    >>> len(fit(KAN([1, 1], seed=0), x, x.sin(), optimizer=sgd).train_loss)
    6
    """

    name: ClassVar[str] = "torch"
    takes_batches: ClassVar[bool] = True
    factory: Callable[[list[Parameter]], optim.Optimizer]
    scheduler: Callable[[optim.Optimizer], LRScheduler] | None = None
    epochs: int | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if not callable(self.factory):
            raise TypeError(
                "the optimizer must be a function of the parameters, such as lambda parameters: "
                f"torch.optim.SGD(parameters, 0.1), but got a {type(self.factory).__name__}"
            )
        if self.scheduler is not None and not callable(self.scheduler):
            raise TypeError(f"scheduler must be a function of the optimiser, but got a {type(self.scheduler).__name__}")
        whole_number("epochs", 1 if self.epochs is None else self.epochs)
        whole_number("batch_size", 1 if self.batch_size is None else self.batch_size)

    def run(self, task: Task, is_last: bool, state: State | None = None) -> Steps:
        optimizer = self.factory(task.parameters())
        if not isinstance(optimizer, optim.Optimizer):
            raise TypeError(f"the factory must give a torch.optim.Optimizer, but gave a {type(optimizer).__name__}")
        if not set(task.model.parameters()) & {held for group in optimizer.param_groups for held in group["params"]}:
            raise ValueError("the factory's optimiser holds none of the model's parameters")
        schedule = Schedule(optimizer)
        if self.scheduler is not None:
            scheduler = self.scheduler(optimizer)
            if getattr(scheduler, "optimizer", None) is not optimizer:
                raise TypeError(f"scheduler must give one for the optimiser that it gets, but gave {scheduler!r}")
            schedule = TorchSchedule(scheduler)
        return run_epochs(task, schedule, Epochs(self.epochs, self.batch_size or BATCH_SIZE), state)
