"""A network's derivatives in its inputs, carried forward with its values.

By Faà di Bruno's formula, a derivative of a layer's sum is a sum over the orders k of its curves' k-th derivatives,
each scaled by products of derivatives of the layer's inputs. The kernels take such a scale: nothing is nested.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, reduce
from itertools import combinations
from typing import Any

import torch
from torch import Tensor

from kanopy.kernels import Edges, Features, Operands, Table, sum_edges, write_jacobian
from kanopy.network import KAN, EditedLayer, named_curve
from kanopy.nn import KANLinear
from kanopy.pde.language.vocabulary import Derivative

Jet = dict[Derivative, Tensor]  # each (rows, nodes); one that is absent is zero
Scales = dict[int, Jet]  # by the order of the curves' derivative, from 1
Columns = Mapping[Tensor, slice]  # where each parameter lies in a row of the Jacobian


def _splits(derivative: Derivative) -> Iterator[tuple[Derivative, Derivative]]:
    places = range(len(derivative))
    for count in range(len(derivative) + 1):
        for chosen in combinations(places, count):
            yield tuple(derivative[i] for i in chosen), tuple(derivative[i] for i in places if i not in chosen)


@cache
def _partitions(derivative: Derivative) -> list[tuple[Derivative, ...]]:
    if not derivative:
        return [()]
    first = derivative[:1]
    return [(first + taken, *others) for taken, rest in _splits(derivative[1:]) for others in _partitions(rest)]


def _scales(nodes: Jet, wanted: Collection[Derivative]) -> Scales:
    scales: Scales = {}
    for derivative in filter(None, wanted):
        for blocks in _partitions(derivative):
            if all(block in nodes for block in blocks):
                jet, term = (
                    scales.setdefault(len(blocks), {}),
                    reduce(torch.mul, (nodes[block] for block in blocks)),
                )
                jet[derivative] = jet[derivative] + term if derivative in jet else term
    return scales


def _derivative(edges: Edges, order: int) -> Edges:
    return edges if not order else _derivative(edges.derivative(), order - 1)


def _add_curves(sums: Jet, layer: KANLinear, x: Tensor, scales: Scales, spread: Callable[[Tensor], Tensor]) -> None:
    coefficients, base_weight, _ = layer.weights()
    for order, jet in scales.items():
        operands = Operands(x.repeat(len(jet), 1), coefficients, base_weight, scale=torch.cat(list(jet.values())))
        terms = spread(sum_edges(_derivative(layer.edges(), order), operands, layer.backend))
        for derivative, term in zip(jet, terms.split(len(x)), strict=True):
            sums[derivative] = sums[derivative] + term if derivative in sums else term


class _LayerPass:
    def __init__(self, layer: KANLinear, nodes: Jet, wanted: Collection[Derivative]) -> None:
        self._layer, self._x, self._scales = layer, nodes[()], _scales(nodes, wanted)
        self._constants: list[tuple[list[Tensor], Tensor]] = []  # of named edges, and a copy for each row
        self.sums: Jet = {(): KANLinear.forward(layer, self._x)}
        _add_curves(self.sums, layer, self._x, self._scales, lambda terms: terms)
        if isinstance(layer, EditedLayer):
            self._add_frozen(layer)
            self._add_named(layer)

    def _add_frozen(self, layer: EditedLayer) -> None:
        for (i, j), curve in zip(layer.frozen_pairs, layer.frozen, strict=True):
            x, place = self._x[:, [i]], torch.eye(layer.out_features).to(self._x)[j]
            scales = {order: {name: part[:, [i]] for name, part in jet.items()} for order, jet in self._scales.items()}
            self.sums[()] = self.sums[()] + curve(x) * place
            _add_curves(self.sums, curve, x, scales, place.mul)

    def _add_named(self, layer: EditedLayer) -> None:
        has_graph = torch.is_grad_enabled()
        for function, keys, inputs, outputs in layer.named.groups:
            parameters, x = [getattr(layer.named, key) for key in keys], self._x[:, inputs]
            copies = torch.stack(parameters).detach().expand(len(x), -1, -1).requires_grad_(has_graph)
            self._constants.append((parameters, copies))
            with torch.enable_grad():
                slopes = [named_curve(function, copies, x.requires_grad_())]
                for _ in range(max(self._scales, default=0)):
                    total = (slopes[-1] + 0 * x).sum()  # a line's slope no longer depends on x
                    slopes += torch.autograd.grad(total, x, create_graph=True)
            terms = [((), slopes[0])] + [
                (name, slopes[order] * part[:, inputs])
                for order, jet in self._scales.items()
                for name, part in jet.items()
            ]
            for name, term in terms:
                self.sums[name] = self.sums[name].index_add(1, torch.tensor(outputs, device=x.device), term)

    def leaves(self) -> list[Tensor]:
        return [*self.sums.values(), *(copies for _, copies in self._constants)]

    def add_jacobian(self, gradients: Iterator[Tensor], jacobian: Tensor, columns: Columns) -> None:
        """Takes the gradients of the `leaves`."""
        layer, cotangents = self._layer, {name: next(gradients) for name in self.sums}
        jacobian[:, columns[layer.bias]] += cotangents[()]  # type: ignore[index]
        for parameters, _ in self._constants:
            for parameter, gradient in zip(parameters, next(gradients).nan_to_num(0, 0, 0).unbind(1), strict=True):
                jacobian[:, columns[parameter]] += gradient
        of_coefficients = jacobian[:, columns[layer.coefficients]]
        of_base = None if layer.base_weight is None else jacobian[:, columns[layer.base_weight]]
        edges = layer.edges()
        edges = (
            edges
            if isinstance(edges.basis, Table)
            else edges._replace(basis=Features(edges.basis.size, edges.basis.features))
        )
        scales: Scales = {0: {(): torch.ones_like(self._x)}, **self._scales}
        for order, jet in scales.items():
            derived = _derivative(edges, order)
            for name, scale in jet.items():
                operands = Operands(self._x, scale=scale, cotangent=cotangents[name])
                write_jacobian(derived, operands, of_coefficients, of_base, layer.backend)
        if isinstance(layer, EditedLayer):
            of_coefficients.unflatten(1, layer.coefficients.shape).mul_(layer.mask.unsqueeze(1))
            if of_base is not None:
                of_base.mul_(layer.mask.flatten())


def _nodes(model: KAN, layer: int, sums: Jet) -> Jet:
    """Products, by Leibniz's rule."""
    if not model.arities[layer]:
        return sums
    nodes = []
    for first, *others in model.sums_of_nodes(layer):
        node: dict[Derivative, Any] = {name: total[:, first] for name, total in sums.items()}
        for place in others:
            node = {name: sum(node[left] * sums[right][:, place] for left, right in _splits(name)) for name in sums}
        nodes.append(node)
    return {name: torch.stack([node[name] for node in nodes], 1) for name in sums}


class Jets:
    """One pass through a network. `outputs` holds the wanted derivatives and all lower ones, in the user's units."""

    def __init__(self, model: KAN, points: Tensor, derivatives: Collection[Derivative]) -> None:
        wanted = sorted({part for wanted_derivative in ((), *derivatives) for part, _ in _splits(wanted_derivative)})
        slopes, sources = torch.diag(1 / model.input_scale), model.sources(0)
        x = ((points - model.input_shift) / model.input_scale)[:, sources].requires_grad_(torch.is_grad_enabled())
        nodes: Jet = {(): x} | {
            derivative: slopes[derivative[0], sources].expand_as(x) for derivative in wanted if len(derivative) == 1
        }
        self._passes = []
        for index, layer in enumerate(model.layers):
            self._passes.append(_LayerPass(layer, nodes, wanted))
            nodes = _nodes(model, index, self._passes[-1].sums)
        self.outputs = {
            name: node * model.output_scale if name else model.raw_outputs(node) for name, node in nodes.items()
        }

    def add_jacobian(self, cotangents: Jet, jacobian: Tensor, columns: Columns) -> None:
        """Add each row's gradient, in the weights, of its outputs times their cotangents."""
        leaves = [leaf for layer_pass in self._passes for leaf in layer_pass.leaves()]
        outputs = [self.outputs[name] for name in cotangents]
        gradients = iter(torch.autograd.grad(outputs, leaves, list(cotangents.values()), True, allow_unused=True))
        filled = (
            torch.zeros_like(leaf) if gradient is None else gradient
            for leaf, gradient in zip(leaves, gradients, strict=True)
        )
        with torch.no_grad():
            for layer_pass in self._passes:
                layer_pass.add_jacobian(filled, jacobian, columns)
