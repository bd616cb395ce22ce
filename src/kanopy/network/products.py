"""Product nodes. A layer gives sums: first those of the sum nodes, then each product's factors side by side."""

import operator
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, groupby, islice, pairwise
from typing import Any

import torch
from torch import Tensor

from kanopy.checks import whole_number


def read_widths(widths: Any, product_arity: Any) -> tuple[list[int], list[list[int]]]:
    """The number of nodes at each depth, and for each layer the arities of the products that it feeds."""
    if not hasattr(widths, "__len__") or len(widths) < 2:
        raise ValueError(f"widths must list the inputs, any hidden layers and the outputs, but got {widths!r}")
    pairs = [(whole_number("widths[0]", widths[0]), 0)]
    for index, width in enumerate(widths[1:], 1):
        name = f"widths[{index}]"
        if isinstance(width, list | tuple) and len(width) == 2:
            products = whole_number(f"the products in {name}", width[1], 0)
            pairs.append((whole_number(f"the sums in {name}", width[0], 0 if products else 1), products))
        else:
            pairs.append((whole_number(name, width), 0))
    total = sum(products for _, products in pairs)
    given = product_arity
    if not isinstance(given, list | tuple):
        given = [given] * whole_number("the number of products", total, 0, 100_000)
    if len(given) != total:
        raise ValueError(f"product_arity must be one number, or one for each of {total} products, but got {given!r}")
    arities = iter([whole_number("product_arity", arity, 2) for arity in given])
    return [sum(pair) for pair in pairs], [list(islice(arities, products)) for _, products in pairs[1:]]


def sums_of_nodes(nodes: int, arities: Sequence[int]) -> list[range]:
    """For each node, the places of the sums that it is made from."""
    return [range(*ends) for ends in pairwise([0, *accumulate([1] * (nodes - len(arities)) + list(arities))])]


def multiply(sums: Tensor, arities: Sequence[int]) -> Tensor:
    """The nodes' values."""
    start = sums.shape[-1] - sum(arities)
    nodes = [sums[..., :start]]
    for arity, run in groupby(arities):
        end = start + arity * len(list(run))
        nodes.append(reduce(operator.mul, (sums[..., start + factor : end : arity] for factor in range(arity))))
        start = end
    return torch.cat(nodes, -1)
