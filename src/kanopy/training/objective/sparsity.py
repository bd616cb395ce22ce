"""The penalty that leaves few edges: the L1 norm of their sizes, and the entropy of their shares of each layer.

An edge's size is its deviation on the data, so a constant costs nothing. With the node values held still, that is
|R w| for the edge's weights w and a matrix R of its input.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from kanopy.network import sample_rows
from kanopy.nn import KANLinear
from kanopy.nn.edge_layer import trainable_layers
from kanopy.training.objective.data import Data
from kanopy.training.objective.smoothing import Columns
from kanopy.training.runtime.modes import in_mode

_SAMPLE_ROWS = 512
_ENTROPY = 2.0  # its weight beside the L1 norm
_ROUNDED = 1e-5  # below this size the norm's kink is rounded off


class _LayerSparsity:
    def __init__(self, layer: KANLinear, x: Tensor) -> None:
        self._layer, edges = layer, layer.edges()
        features, base = edges.basis.features(x), edges.base_values(x)
        self._parameters = [layer.coefficients]
        if base is not None and layer.base_weight is not None:
            features = torch.cat([features, base.unsqueeze(2)], 2)
            self._parameters.append(layer.base_weight)
        centred = (features - features.mean(0)).transpose(0, 1).to(layer.coefficients)
        self._root = torch.linalg.qr(centred / len(x) ** 0.5, "r").R  # (inputs, rank, weights of an edge)

    def _state(self) -> tuple[Tensor, Tensor, Tensor]:
        """R w, each edge's size, and its share."""
        coefficients, base_weight, _ = self._layer.weights()
        weights = coefficients if base_weight is None else torch.cat([coefficients, base_weight.unsqueeze(1)], 1)
        images = self._root @ weights
        sizes = (images.square().sum(1) + _ROUNDED**2).sqrt()
        return images, sizes, sizes / sizes.sum()

    def value(self) -> float:
        _, sizes, shares = self._state()
        return (sizes.sum() + _ENTROPY * torch.special.entr(shares).sum()).item()

    def _derivatives(self) -> tuple[Tensor, Tensor]:
        """The gradient, (inputs, weights of an edge, outputs), and each edge's factor on R'R in a bounding Hessian."""
        images, sizes, shares = self._state()
        slopes = 1 - _ENTROPY * (shares.log() + torch.special.entr(shares).sum()) / sizes.sum()
        return self._root.mT @ images * (slopes / sizes).unsqueeze(1), slopes.abs() / sizes

    def add_gradient(self, factor: float) -> None:
        gradient, size = self._derivatives()[0], self._layer.basis.size
        if self._layer.spline_weight is not None:
            if self._layer.spline_weight.grad is not None:
                self._layer.spline_weight.grad += factor * (gradient[:, :size] * self._layer.coefficients).sum(1)
            gradient[:, :size] *= self._layer.spline_weight.unsqueeze(1)
        for parameter, part in zip(self._parameters, gradient.split(size, 1), strict=True):
            if parameter.grad is not None:
                parameter.grad.add_(part.reshape(parameter.shape), alpha=factor)

    def add_hessian(self, hessian: Tensor, gradient: Tensor, columns: Columns, factor: float) -> None:
        slope, curvature = self._derivatives()
        inputs, _, outputs = slope.shape
        every = torch.arange(len(hessian), device=slope.device)
        spans = [every[columns[parameter]] for parameter in self._parameters if parameter.requires_grad]
        # (inputs, outputs, trained weights of an edge)
        places = torch.cat([span.view(inputs, -1, outputs) for span in spans], 1).mT
        root = self._root[..., : places.shape[2]]
        blocks = (root.mT @ root).unsqueeze(1) * (factor * curvature)[..., None, None]
        hessian[places.unsqueeze(3), places.unsqueeze(2)] += blocks
        gradient[places] += factor * slope.mT[..., : places.shape[2]]


class Sparsity:
    """The penalty on every dense KAN layer of a model that is trained. Named and frozen edges are free of it."""

    def __init__(self, model: Module, data: Data, strength: float) -> None:
        self._layers = [layer for layer in trainable_layers(model) if isinstance(layer, KANLinear)]
        if not self._layers:
            raise ValueError("sparsity needs learned curves to act on, in a KAN or a KANLinear, but the model has none")
        self._model, self._strength, self._rows = model, strength, len(data)
        self._sample = data.sample().batch(sample_rows(len(data.sample()), _SAMPLE_ROWS)).inputs
        self._parts: list[_LayerSparsity] = []

    @torch.no_grad()
    def follow_nodes(self) -> None:
        def note(layer: Any, inputs: tuple[Tensor, ...]) -> None:
            x = inputs[0].reshape(-1, layer.in_features)
            self._parts.append(_LayerSparsity(layer, x[sample_rows(len(x), _SAMPLE_ROWS)]))

        self._parts, hooks = [], [layer.register_forward_pre_hook(note) for layer in self._layers]
        try:
            with in_mode(self._model, training=False):
                self._model(*self._sample)
        finally:
            for hook in hooks:
                hook.remove()

    @torch.no_grad()
    def value(self) -> float:
        return self._strength * self._rows * sum(part.value() for part in self._parts)

    @torch.no_grad()
    def add_gradient(self) -> None:
        for part in self._parts:
            part.add_gradient(self._strength)

    @torch.no_grad()
    def add_half_hessian(self, hessian: Tensor, gradient: Tensor, columns: Columns) -> None:
        for part in self._parts:
            part.add_hessian(hessian, gradient, columns, self._strength * self._rows / 2)
