"""A tensor-product spline as a `KAN`: a sum of products of splines of one variable each."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import BSpline as SciPySpline
from scipy.sparse import csr_array
from scipy.sparse.linalg import spsolve

from kanopy.arrays import Array
from kanopy.bases import MAX_GRID, BSpline
from kanopy.network import KAN
from kanopy.network.knots import with_more_knots
from kanopy.pde.geometry.surfaces import Level
from kanopy.pde.splines.space.mesh import Mesh
from kanopy.pde.splines.space.quadrature import along, grid
from kanopy.pde.splines.space.spline import TensorSpline

MAX_KNOTS = MAX_GRID + 1
_USUAL_PRODUCTS = 1000  # for an output, at most
Product = list[Array]  # the coefficients of each variable's factor
# Of degree one on these knots: the identity, and the steps that are one below zero and above it.
_STEP_KNOTS, _IDENTITY, _STEPS = [-1, 0, 0, 1], [-1, 0, 0, 1], ([1, 1, 0, 0], [0, 0, 1, 1])


class _Layer(NamedTuple):
    basis: BSpline
    coefficients: Array
    arity: int = 1  # of the nodes that it feeds


def is_sum_of_products(model: KAN) -> bool:
    """Whether it has the form that `as_network` gives, and no named edges."""
    others = model.layers[1:]
    is_frozen = not all(each.requires_grad for each in model.parameters())
    if model.functions() or not model.is_trained or (is_frozen and not others):
        return False
    is_plain = all(isinstance(layer.basis, BSpline) and layer.base is None for layer in model.layers)
    has_products = len(model.arities[0]) == model.widths[1] if others else model.widths[0] == 1
    return is_plain and has_products and all(layer.basis.degree == 1 for layer in others)


def as_network(spline: TensorSpline, accuracy: float, inputs: Sequence[str], outputs: Sequence[str]) -> KAN:
    """Products that are smaller than `accuracy`, relative to their output, are left out.

    With curved interfaces, two more layers multiply each material's sum by steps in the interfaces' levels.
    """
    mesh, sizes = spline.mesh, np.array([_typical(each) for each in spline.coefficients])
    relative = spline.coefficients / sizes.reshape(-1, *[1] * len(mesh.shape))
    tensors = [*relative.reshape(-1, *mesh.shape[1:]), *(_interpolated(each, mesh) for each in mesh.materials.levels)]
    # A power of two scales without rounding, so knots that are very close stay apart.
    shifts, scales = np.array([axis.breaks[0] for axis in mesh.axes]), np.exp2(np.round(np.log2(mesh.lengths)))
    if len(mesh.axes) == 1:
        layers = [_Layer(*_curves(mesh, [np.transpose(tensors)], shifts, scales))]
    else:
        factors, weights = _decomposed(tensors, accuracy)
        layers = [_Layer(*_curves(mesh, factors, shifts, scales), arity=len(mesh.axes)), _sums(weights)]
    layers += _selection(mesh, len(outputs)) if mesh.materials.levels else []
    nodes = [layer.coefficients.shape[2] // layer.arity for layer in layers]
    model = KAN(
        [len(inputs), *((0, count) if layer.arity > 1 else count for layer, count in zip(layers, nodes, strict=True))],
        BSpline(1, 1),
        None,
        seed=0,
        dtype=torch.float64,
        device="cpu",
        input_names=inputs,
        output_names=outputs,
        product_arity=[
            each.arity for each, count in zip(layers, nodes, strict=True) for _ in range(count) if each.arity > 1
        ],
    )
    for own, layer in zip(model.layers, layers, strict=True):
        own.set_curves(layer.basis, torch.from_numpy(layer.coefficients))
    for buffer, values in (model.input_shift, shifts), (model.input_scale, scales), (model.output_scale, sizes):
        buffer.copy_(torch.from_numpy(values))
    model.is_fitted.fill_(True)
    return model


def building_seconds(slab: TensorSpline, axis: int, slabs: int) -> float:
    """About what `as_network` takes for that many such slabs. The first layer's weights are nearly all of it."""
    counts = sorted(count * (slabs if number == axis else 1) for number, count in enumerate(slab.mesh.shape[1:]))
    products = len(slab.coefficients) * min(math.prod(counts[:-1]), _USUAL_PRODUCTS)
    return 5e-8 * products * counts[-1] * len(counts) ** 2


def _decomposed(tensors: list[Array], accuracy: float) -> tuple[list[Array], Array]:
    """For each variable, its curves (B-splines, products, factors); and each product's weight in each tensor."""
    shape, zero = tensors[0].shape, [np.zeros(count) for count in tensors[0].shape]
    products = [
        (number, each) for number, tensor in enumerate(tensors) for each in list(_products(tensor, accuracy)) or [zero]
    ]
    curves, weights = (
        [np.zeros((count, len(products), len(shape))) for count in shape],
        np.zeros((len(products), len(tensors))),
    )
    for node, (number, factors) in enumerate(products):
        peaks = [np.abs(factor).max() or 1 for factor in factors]
        weights[node, number] = np.prod(peaks)
        for axis, factor in enumerate(factors):
            curves[axis][:, node, axis] = factor / peaks[axis]
    return curves, weights


def _sums(weights: Array) -> _Layer:
    """Straight edges with these slopes, (inputs, outputs)."""
    return _Layer(BSpline(1, 1), np.stack([-weights, weights], 1))


def _typical(coefficients: Array) -> float:
    """A size that the few large coefficients at the edge of a cut domain do not sway."""
    sizes = np.abs(coefficients[coefficients != 0])
    return (
        float(np.quantile(sizes, 0.8))
        if len(sizes) and np.median(sizes) > 1e-6 * sizes.max()
        else float(sizes.max(initial=0)) or 1
    )


def _products(tensor: Array, accuracy: float) -> Iterator[Product]:
    """By a singular value decomposition along the last variable, and then of what multiplies each of its factors."""
    if tensor.ndim == 1:
        yield [tensor]
        return
    left, singular, right = np.linalg.svd(tensor.reshape(-1, tensor.shape[-1]), full_matrices=False)
    for number in np.flatnonzero(singular > max(accuracy * tensor.size**0.25, 2e-16 * singular[0])):
        rest = (left[:, number] * singular[number]).reshape(tensor.shape[:-1])
        yield from ([*factors, right[number]] for factors in _products(rest, accuracy))


def _interpolated(level: Level, mesh: Mesh) -> Array:
    """By least squares along each variable in turn. It is exact for a polynomial, such as a circle's."""
    rules = [along(axis, np.full(len(axis.widths), mesh.degree + 1)) for axis in mesh.axes]
    values = np.nan_to_num(level(grid(rules).nodes), posinf=0, neginf=0).reshape([len(rule.nodes) for rule in rules])

    def fitted(values: Array, axis: int) -> Array:
        design = SciPySpline.design_matrix(rules[axis].nodes, mesh.knots[axis], mesh.degree)
        solved = spsolve((design.T @ design).tocsc(), design.T @ values.reshape(len(values), -1))
        return np.moveaxis(solved.reshape(-1, *values.shape[1:]), 0, -1)

    return reduce(fitted, range(len(rules)), values / np.abs(values).max())


def _selection(mesh: Mesh, outputs: int) -> list[_Layer]:
    sides, levels = mesh.materials.sides, len(mesh.materials.levels)
    count = outputs * len(sides)
    factors = np.zeros((count + levels, len(_IDENTITY), count, 1 + levels))
    for node in range(count):
        factors[node, :, node, 0] = _IDENTITY
        for bit in range(levels):
            factors[count + bit, :, node, 1 + bit] = _STEPS[sides[node % len(sides)] >> bit & 1]
    steps = _Layer(BSpline(degree=1, knots=_STEP_KNOTS), factors.reshape(*factors.shape[:2], -1), 1 + levels)
    return [steps, _sums(np.eye(outputs).repeat(len(sides), 0))]


def _curves(mesh: Mesh, curves: list[Array], shifts: Array, scales: Array) -> tuple[BSpline, Array]:
    """All of a layer's inputs have as many knots, and those past its ends are not repeated as the mesh's are."""
    degree = mesh.degree
    old = [(knots - shift) / scale for knots, shift, scale in zip(mesh.knots, shifts, scales, strict=True)]
    intervals = max(map(len, old)) - 2 * degree - 1
    basis = BSpline(degree=degree, knots=np.array([with_more_knots(each[degree:-degree], intervals) for each in old]))
    new = basis.extended(basis.exact_knots())
    return basis, np.array(
        [
            _on_knots(each.reshape(len(each), -1), before, after, degree)
            for each, before, after in zip(curves, old, new, strict=True)
        ]
    )


def _on_knots(coefficients: Array, old: Array, new: Array, degree: int) -> Array:
    """The Oslo algorithm: each new coefficient is the blossom of one of the old polynomials, at its own inner knots."""
    count = len(new) - degree - 1
    spans = (np.searchsorted(old, new[:count], "right") - 1).clip(degree, len(coefficients) - 1)
    live = spans[:, None] + np.arange(-degree, 1)
    weights = np.broadcast_to(np.eye(degree + 1), (count, degree + 1, degree + 1))
    for step in range(degree, 0, -1):
        starts, ends = old[live[:, degree - step + 1 :]], old[live[:, degree - step + 1 :] + step]
        shares = ((new[step : step + count, None] - starts) / (ends - starts))[..., None]
        weights = (1 - shares) * weights[:, :-1] + shares * weights[:, 1:]
    starts = np.arange(count + 1) * (degree + 1)
    return csr_array((weights.ravel(), live.ravel(), starts), (count, len(coefficients))) @ coefficients
