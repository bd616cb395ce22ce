"""A KAN's Jacobian on rows of data.

One row's Jacobian for a layer is its basis values times the gradient at the layer's outputs, so one backward pass
gives the rows of a whole chunk.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from kanopy.kernels import Operands, write_jacobian
from kanopy.network import KAN, EditedLayer
from kanopy.nn import KANLinear
from kanopy.training.objective.data import Batch, Rows
from kanopy.training.objective.linearisation import NormalEquations
from kanopy.training.objective.losses import Loss
from kanopy.training.runtime.processes import ALONE, Group


class RowEquations(NormalEquations):
    def __init__(self, model: KAN, data: Rows, loss: Loss, group: Group = ALONE) -> None:
        self._model, self._data, self._loss, self.group = model, data.share(group)[0], loss, group
        super().__init__(list(model.parameters()), len(data), model.layers[0].backend)

    def jacobians(self) -> Iterator[Tensor]:
        for batch in self._data.chunks(len(self.buffer)):
            yield from self._jacobians(batch)

    def _jacobians(self, batch: Batch) -> Iterator[Tensor]:
        """One matrix for each of the residuals that a row has."""
        layers = self._model.layers
        with torch.enable_grad():
            nodes, sums = self._model.nodes_and_sums(batch.inputs[0].detach().requires_grad_())
        with torch.no_grad():
            residuals, directions = self._loss.linearised(self._model.raw_outputs(nodes[-1]), batch.targets)
        directions = directions * self._model.output_scale
        if batch.weights is not None:
            roots = batch.weights.sqrt()[:, None]
            residuals, directions = residuals * roots, directions * roots[..., None]
        jacobian = self.buffer[: len(residuals)]
        for residual, direction in zip(residuals.T, directions.unbind(1), strict=True):
            is_direct = nodes[-1] is sums[0]
            cotangents = [direction] if is_direct else torch.autograd.grad(nodes[-1], sums, direction, True)
            for layer, x, cotangent in zip(layers, nodes, cotangents, strict=False):
                self._write_layer(jacobian, layer, x.detach(), cotangent)
            jacobian[:, self.size] = residual
            yield jacobian

    def _is_trained(self, parameter: Tensor | None) -> bool:
        return parameter is not None and self.columns[parameter].start < self.size

    def _write_layer(self, jacobian: Tensor, layer: KANLinear, x: Tensor, cotangent: Tensor) -> None:
        of_coefficients = jacobian[:, self.columns[layer.coefficients]]
        of_base = None if layer.base_weight is None else jacobian[:, self.columns[layer.base_weight]]
        has_curves = self._is_trained(layer.coefficients) or self._is_trained(layer.base_weight)
        if has_curves:
            write_jacobian(layer.edges(), Operands(x, cotangent=cotangent), of_coefficients, of_base, layer.backend)
        # Such as the ends of ReLU bumps.
        others: dict[str, Tensor] = dict(layer.basis.named_parameters("basis"))
        if isinstance(layer, EditedLayer):
            if has_curves:
                of_coefficients.unflatten(1, layer.coefficients.shape).mul_(layer.mask.unsqueeze(1))
                if of_base is not None:
                    of_base.mul_(layer.mask.flatten())
            for constants, gradient in layer.named.row_gradients(x, cotangent):
                jacobian[:, self.columns[constants]] = gradient
            others |= layer.get_submodule("frozen").named_parameters("frozen")
        if layer.bias is not None:
            jacobian[:, self.columns[layer.bias]] = cotangent
        shapes = {name: other for name, other in others.items() if self._is_trained(other)}
        if shapes:

            def row_sum(values: dict[str, Tensor], row: Tensor, row_cotangent: Tensor) -> Tensor:
                return torch.func.functional_call(layer, values, (row,)) @ row_cotangent

            gradients = torch.func.vmap(torch.func.grad(row_sum), (None, 0, 0))(shapes, x, cotangent)
            for name, parameter in shapes.items():
                jacobian[:, self.columns[parameter]] = gradients[name].flatten(1)
