"""Fitting a `KAN` to data."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from kanopy.bases import BSpline, GridBasis
from kanopy.compat.torch import has_forward_hooks
from kanopy.network import KAN, movable_layers, move_knots, node_values
from kanopy.nn import KANLinear
from kanopy.training.kan.evidence import estimate_evidence
from kanopy.training.kan.jacobian import RowEquations
from kanopy.training.kan.scalings import scale_unless_trained
from kanopy.training.kan.starts import choose_start
from kanopy.training.monitoring.monitor import copy_state
from kanopy.training.objective.abilities import STAY, GivesJacobian, Grids, HasKnots
from kanopy.training.objective.task import Optimizer, Score, Task


@dataclass
class KANTask(Task, GivesJacobian, HasKnots):
    model: KAN

    def __post_init__(self) -> None:
        self.is_first_fit = self.adapts and not self.model.is_fitted
        self._keeps_function = False  # that some other loop has trained into it

    @property
    def degrees_of_freedom(self) -> int | None:
        return len(self.data) * self.model.widths[-1] if self.loss.has_noise_level else None

    @property
    def uses_every_parameter(self) -> bool:
        return not self.model.is_edited

    def tune_smoothing(self, score: Score) -> float:
        return estimate_evidence(self.model, self, score) if self.smoothing.is_automatic else 0.0

    def normal_equations(self) -> RowEquations:
        return RowEquations(self.model, self.data.sample(), self.loss, self.group)

    @torch.no_grad()
    def is_jacobian_true(self) -> bool:
        """A subclass's `forward`, or a hook, may do more than the layers do."""
        if type(self.model).forward is KAN.forward and not has_forward_hooks(self.model):
            return True
        batch = self.data.sample().batch(slice(64))
        outputs, plain = batch.through(self.model).flatten(), KAN.forward(self.model, *batch.inputs).flatten()
        return outputs.shape == plain.shape and torch.allclose(outputs, plain.to(outputs), equal_nan=True)

    def local_layer(self) -> KANLinear | None:
        """A penalty reaches everywhere, and so do hidden nodes. Only B-splines can stand in for a bias."""
        layer, *others = self.model.layers
        if self.adapts or others or self.smoothing.layers or self.sparsity or type(layer) is not KANLinear:
            return None
        return layer if isinstance(layer.basis, BSpline) and layer.coefficients.requires_grad else None

    def sum_widths(self) -> Iterator[tuple[KANLinear, Tensor]]:
        for index, (layer, after) in enumerate(pairwise(self.model.layers)):
            if isinstance(after.basis, GridBasis):
                low, high = after.basis.bounds()
                widths = (high - low).where(after.weights()[0].flatten(1).any(1).cpu(), math.inf)
                yield layer, widths[self.model.nodes_of_sums(index)]

    def layers_with_knots(self) -> dict[str, KANLinear]:
        return {f"layers.{index}": layer for index, layer in movable_layers(self.model).items()}

    def set_scalings(self) -> None:
        self._keeps_function = self.is_first_fit and scale_unless_trained(self.model, self)
        self.model.is_fitted.fill_(True)

    def plan_stages(self, method: Optimizer, grids: Sequence[int], placement: str, first: Score) -> Grids:
        stages: Grids = [*grids] or [None] * self.is_first_fit
        if self._keeps_function and not grids and placement == "auto" and not self._survives_new_knots(first):
            return [STAY]
        if self.is_first_fit and not self._keeps_function:
            if method.needs_jacobian:
                choose_start(self.model, self, stages[0], "auto" if placement == "error" else placement)
            if len(self.model.layers) > 1 and not method.takes_batches:  # whose stages are never short
                stages.insert(0, stages[0])  # hidden nodes wander far from where they start, and knots must follow
        return stages if stages and movable_layers(self.model) else [STAY]

    def _survives_new_knots(self, before: Score) -> bool:
        """Knots that suit the data would often blur what a model has learned on its own."""
        state = copy_state(self.model)
        self.place_knots(None, "auto")
        after = self.score()
        self.model.load_state_dict(state)
        return after.normalised <= before.normalised + 0.01 * abs(before.normalised)

    def place_knots(self, grid: int | None, placement: str) -> None:
        rows, group = self.data.sample(), self.group

        def row_losses(index: Tensor) -> Tensor:
            batch = rows.batch(index)
            losses = self.loss.normalised(batch.through(self.model), batch.targets).abs()
            return losses if batch.weights is None else losses * batch.weights

        scanned = group.share(len(rows)) if len(rows) >= group.size else slice(None)
        nodes = node_values(self.model, rows.inputs[0], scanned)
        for index, extremes in enumerate(zip(*group.all_gather([node[:2] for node in nodes]), strict=True)):
            lows, highs = map(torch.stack, zip(*extremes, strict=True))
            nodes[index] = nodes[index]._replace(low=lows.amin(0), high=highs.amax(0))
        move_knots(self.model, rows.inputs[0], grid, placement, row_losses, nodes=nodes)
