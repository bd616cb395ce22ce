"""What a task may offer beyond parameters and a loss."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from torch import Tensor

from kanopy.nn import KANLinear
from kanopy.training.objective.linearisation import NormalEquations
from kanopy.training.objective.smoothing import Columns
from kanopy.training.objective.task import Objective, Optimizer, Score

Grids = list[int | None]  # each stage's number of intervals. None keeps each layer's own number, but moves the knots
STAY = 0  # in place of a number: the knots do not move


class GivesJacobian(Objective):
    """All that Levenberg-Marquardt and the automatic smoothing need to know."""

    @abstractmethod
    def normal_equations(self) -> NormalEquations: ...

    def is_jacobian_true(self) -> bool:
        """Whether it is that of the outputs which are scored."""
        return True

    def local_layer(self) -> KANLinear | None:
        """The layer, if there is one, whose curves should stay as they are away from the rows."""
        return None

    def sum_widths(self) -> Iterator[tuple[KANLinear, Tensor]]:
        """Layers, and for each of their sums the width of the knots on which the next layer has curves of it."""
        yield from ()

    def penalised(self, gram: Tensor, gradient: Tensor, columns: Columns) -> tuple[Tensor, Tensor]:
        """Half the Hessian and half the gradient of the penalised loss, given those of the loss."""
        hessian, gradient = gram.clone(), gradient.clone()
        for penalty in self._penalties():
            penalty.add_half_hessian(hessian, gradient, columns)
        return hessian, gradient


class HasKnots(ABC):
    """A model whose scalings and knots are fitted to the data, between an optimiser's runs."""

    is_first_fit: bool

    @abstractmethod
    def layers_with_knots(self) -> dict[str, KANLinear]:
        """Those whose knots can move, by their names in the model's state."""

    @abstractmethod
    def set_scalings(self) -> None: ...

    @abstractmethod
    def plan_stages(self, method: Optimizer, grids: Sequence[int], placement: str, first: Score) -> Grids: ...

    @abstractmethod
    def place_knots(self, grid: int | None, placement: str) -> None: ...


def layers_with_knots(task: Objective) -> dict[str, KANLinear]:
    return task.layers_with_knots() if isinstance(task, HasKnots) else {}
