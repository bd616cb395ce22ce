"""The record of a fit."""

from dataclasses import dataclass, field


@dataclass(repr=False)
class History:
    """How a fit went. Each list has an entry for every step, and entry 0 is the model before any step.

    Attributes:
        optimizer: "lm", "lbfgs", "adam" or "torch".
        loss: what `train_loss` and `validation_loss` measure. They are in the targets' own units, with no penalty.
        validation_loss: empty without validation data.
        grid: the most intervals on any edge, or 0 where there are no knots.
        progress: the share of the allowed steps that is behind it.
        kept_step: the step whose weights the model was left with.
        processes: how many trained the model together.
        status: "converged", "out of steps", "out of time", "stopped early" (the validation loss stopped falling),
            "stopped by callback", "interrupted" (Ctrl-C) or "diverged" (the loss was no longer finite).
    """

    optimizer: str
    loss: str
    train_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    grid: list[int] = field(default_factory=list)
    kept_step: int = 0
    status: str = "running"
    seconds: float = 0.0
    progress: float = 0.0
    processes: int = 1

    def losses(self, step: int) -> str:
        validation = f", validation {self.validation_loss[step]:.4g}" if self.validation_loss else ""
        return f"{self.loss} {self.train_loss[step]:.4g}{validation}"

    def __repr__(self) -> str:
        steps = f"{len(self.train_loss) - 1} {self.optimizer} steps in {self.seconds:.3g} s"
        return f"History({self.status}, {steps}: {self.losses(self.kept_step)})" if self.train_loss else "History()"
