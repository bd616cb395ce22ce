"""What `fit` minimises, and what it reports."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kanopy.checks import one_of
from kanopy.devices import to_device

LOSSES: dict[str, Callable[[], "Loss"]] = {}  # by the key that `fit` takes


class Loss(ABC):
    """A loss for each row. `reported` is in the user's terms, and `normalised` is the same with its units taken out."""

    name: str
    unit = 1.0  # the reported loss at a normalised loss of one, where the two are proportional
    is_likelihood = False  # whether `normalised` and `linearised` are exact, as Levenberg-Marquardt needs
    takes_logits = False  # which get no scaling
    has_noise_level = True  # whether the loss's own size tells how noisy the data are

    def __init_subclass__(cls, key: str | None = None) -> None:
        super().__init_subclass__()
        if key and LOSSES.setdefault(key, cls) is not cls:
            raise ValueError(f"there is a loss called {key!r} already")

    @abstractmethod
    def reported(self, prediction: Tensor, targets: Tensor) -> Tensor:
        """(rows,)"""

    def normalised(self, prediction: Tensor, targets: Tensor) -> Tensor:
        """(rows,): up to the noise level, twice the negative log-likelihood."""
        return self.both(prediction, targets)[0]

    def both(self, prediction: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The normalised and the reported loss, from one pass: over many classes it can cost as much as the model."""
        reported = self.reported(prediction, targets)
        return reported / self.unit, reported.detach()

    def check(self, prediction: Tensor, targets: Tensor, name: str) -> None:
        """Refuse targets that do not suit the model. `prediction` is for a few rows only."""
        self.reported(prediction, to_device(targets[: len(prediction)], prediction.device))

    def calibrate(self, prediction: Tensor, targets: Tensor) -> None:
        """Find the units to take out."""
        if not self.is_likelihood:
            losses = self.reported(prediction, to_device(targets[: len(prediction)], prediction.device))
            self.unit = losses.mean().abs().item() or 1.0

    def linearised(self, prediction: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Residuals r, (rows, k), and directions d, (rows, k, outputs).

        Half the normalised loss has the gradient r d and the Hessian d'd in the prediction. By default that is rough:
        one curvature for each output, from a secant, because a loss with a kink has no useful Hessian.
        """

        def half_gradient(at: Tensor) -> Tensor:
            at = at.detach().requires_grad_()
            return torch.autograd.grad(self.normalised(at, targets).sum(), at)[0].nan_to_num(0, 0, 0) / 2

        reach = 0.1 * spread(prediction)[1].to(prediction) * (-1) ** torch.arange(prediction.shape[1]).to(prediction)
        secant = (half_gradient(prediction + reach) - half_gradient(prediction - reach)).mean(0) / (2 * reach)
        rate = secant.clamp(min=1e-30).sqrt()
        return half_gradient(prediction) / rate, rate.diag().expand(len(prediction), -1, -1)


class SquaredError(Loss, key="mse"):
    name = "mean squared error"
    is_likelihood = True
    _spread = torch.ones((), device="cpu")

    def check(self, prediction: Tensor, targets: Tensor, name: str) -> None:
        if not _same_shape(prediction, targets):
            raise ValueError(
                f"the model gives rows of shape {tuple(prediction.shape[1:])}, "
                f"but {name} has shape {tuple(targets.shape)}"
            )
        if targets.element_size() > prediction.element_size() == 4 and targets.ndim <= 2:
            deviation, mean = torch.std_mean(targets.cpu().double(), dim=0, correction=0)
            if ((deviation > 1e-14 * mean.abs()) & (deviation < 1e-6 * mean.abs())).any():
                raise ValueError(
                    f"{name} varies too little beside its mean for float32 to show; use dtype=torch.float64"
                )

    def calibrate(self, prediction: Tensor, targets: Tensor) -> None:
        """Each column of a table counts by its own spread, so that a target in large units hides no other."""
        self._spread = spread(targets if targets.ndim == 2 else targets.reshape(-1, 1))[1]

    def reported(self, prediction: Tensor, targets: Tensor) -> Tensor:
        return _by_row(_difference(prediction, targets).square()).mean(1)

    def both(self, prediction: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        errors = _by_row(_difference(prediction, targets))
        return (errors / self._spread.to(prediction)).square().sum(1), errors.detach().square().mean(1)

    def linearised(self, prediction: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        rate = 1 / self._spread.to(prediction).expand(prediction.shape[1])
        return _difference(prediction, targets) * rate, rate.diag().expand(len(prediction), -1, -1)


class CrossEntropy(Loss, key="cross_entropy"):
    """Of logits in the last axis against class numbers. A single logit is the log-odds of class 1."""

    name = "cross-entropy"
    unit = 0.5
    is_likelihood = takes_logits = True
    has_noise_level = False

    def check(self, prediction: Tensor, targets: Tensor, name: str) -> None:
        classes = _logits(prediction).shape[-1]
        if not _same_shape(_logits(prediction)[..., 0], targets):
            raise ValueError(
                f"cross-entropy takes one class number for each set of {classes} logits, but the model gives rows of "
                f"shape {tuple(prediction.shape[1:])} and {name} has shape {tuple(targets.shape)}"
            )
        labels = targets.long()
        faults = ((labels != targets) | (labels < 0) | (labels >= classes)).nonzero()
        if len(faults):
            raise ValueError(
                f"the model's classes are 0 to {classes - 1}, but {name} has {targets[tuple(faults[0])].item()} "
                f"in row {int(faults[0, 0])}"
            )

    def reported(self, prediction: Tensor, targets: Tensor) -> Tensor:
        logits = _logits(prediction).flatten(0, -2)
        losses = torch.nn.functional.cross_entropy(logits, targets.flatten().long(), reduction="none")
        return losses.view(len(prediction), -1).mean(1)

    def linearised(self, prediction: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = _logits(prediction).softmax(-1)
        roots, identity = probabilities.clamp(min=1e-200).sqrt(), torch.eye(probabilities.shape[1]).to(probabilities)
        directions = roots.unsqueeze(2) * (identity - probabilities.unsqueeze(1))
        return (probabilities - identity[targets.flatten().long()]) / roots, directions[..., -prediction.shape[1] :]


class UserLoss(Loss):
    """A function of (prediction, targets) that gives the mean over the rows, or a value for each row."""

    def __init__(self, function: Callable[[Tensor, Tensor], Tensor], needs_rows: bool) -> None:
        self._function, self._needs_rows = function, needs_rows
        self.name = getattr(function, "__name__", type(function).__name__)

    def reported(self, prediction: Tensor, targets: Tensor) -> Tensor:
        if _same_shape(prediction, targets):
            targets = targets.reshape(prediction.shape).to(prediction.dtype)
        losses = self._function(prediction, targets.to(prediction.dtype) if targets.is_floating_point() else targets)
        if not isinstance(losses, Tensor) or losses.shape[:1] not in ((), prediction.shape[:1]):
            got = f"shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else f"a {type(losses).__name__}"
            raise ValueError(f"loss must give a tensor with one number or one for each row, but gave {got}")
        if losses.ndim == 0 and self._needs_rows:
            raise ValueError("weights and knots='error' need a loss for each row, as from reduction='none'")
        return losses.expand(len(prediction)) if losses.ndim == 0 else _by_row(losses).mean(1)


def choose_loss(loss: Any, prediction: Tensor, targets: Tensor, needs_rows: bool) -> Loss:
    if isinstance(loss, Loss):
        return loss
    if callable(loss):
        return UserLoss(loss, needs_rows)
    if one_of("loss", loss, ("auto", *LOSSES)) == "auto":
        are_labels = (
            targets.dtype == torch.bool if _same_shape(prediction, targets) else (targets.long() == targets).all()
        )
        loss = "cross_entropy" if are_labels and _same_shape(_logits(prediction)[..., 0], targets) else "mse"
    return LOSSES[loss]()


def spread(columns: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean and deviation. A constant column gets a deviation of one."""
    deviation, mean = torch.std_mean(columns.cpu().double(), dim=0, correction=0)
    return mean, deviation.where(deviation > 1e-14 * mean.abs(), 1)


def _same_shape(prediction: Tensor, targets: Tensor) -> bool:
    """Whether their rows match, but for axes of length one."""
    return [n for n in prediction.shape[1:] if n != 1] == [n for n in targets.shape[1:] if n != 1]


def _difference(prediction: Tensor, targets: Tensor) -> Tensor:
    return prediction - targets.reshape(prediction.shape).to(prediction.dtype)


def _by_row(values: Tensor) -> Tensor:
    return values.reshape(len(values), -1)


def _logits(prediction: Tensor) -> Tensor:
    prediction = prediction.unsqueeze(1) if prediction.ndim == 1 else prediction
    return torch.nn.functional.pad(prediction, (1, 0)) if prediction.shape[-1] == 1 else prediction
