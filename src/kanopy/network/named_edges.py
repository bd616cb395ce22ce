"""Edges with a closed form."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from kanopy.functions import Function

Pair = tuple[int, int]  # an edge within one layer: (input, output)


def named_curve(function: Function, constants: Tensor, x: Tensor) -> Tensor:
    """c * f(a*x + b) + d, where the last axis of `constants` holds a, b, c, d and any exponent."""
    a, b, c, d, *exponent = constants.unbind(-1)
    return torch.addcmul(d, c, function(torch.addcmul(b, a, x), *exponent))


class _Group(NamedTuple):
    function: Function
    keys: list[str]
    inputs: list[int]
    outputs: list[int]


class NamedEdges(torch.nn.Module):
    """One layer's named edges. Each has a parameter of its own, but those of one function are evaluated together."""

    def __init__(self, functions: Mapping[Pair, Function], like: Tensor) -> None:
        super().__init__()
        self.functions = dict(sorted(functions.items()))
        groups = {function: _Group(function, [], [], []) for function in self.functions.values()}
        for (i, j), function in self.functions.items():
            self.register_parameter(f"{i}_{j}", Parameter(like.new_zeros(4 + function.has_exponent)))
            groups[function].keys.append(f"{i}_{j}")
            groups[function].inputs.append(i)
            groups[function].outputs.append(j)
        self.groups = list(groups.values())

    def constants(self, pair: Pair) -> Parameter:
        return getattr(self, "{}_{}".format(*pair))

    def forward(self, x: Tensor, sums: Tensor) -> Tensor:
        """`sums` with these edges added."""
        for function, keys, inputs, outputs in self.groups:
            values = named_curve(function, torch.stack([getattr(self, key) for key in keys]), x[..., inputs])
            places, values = torch.tensor(outputs, device=x.device), values.to(sums.dtype)
            if torch.compiler.is_exporting():  # onnxruntime's threads race where an index repeats
                joins = places.unsqueeze(1) == torch.arange(sums.shape[-1], device=x.device)
                sums = sums + torch.where(joins, values.unsqueeze(-1), values.new_zeros(())).sum(-2)
            else:
                sums = sums.index_add(-1, places, values)
        return sums

    def row_gradients(self, x: Tensor, cotangent: Tensor) -> Iterator[tuple[Parameter, Tensor]]:
        """Each edge's constants, with every row's own gradient of them."""
        for function, keys, inputs, outputs in self.groups:
            parameters = [getattr(self, key) for key in keys]
            copies = torch.stack(parameters).detach().expand(len(x), -1, -1).requires_grad_()
            with torch.enable_grad():
                values = named_curve(function, copies, x[:, inputs])
            (gradients,) = torch.autograd.grad(values, copies, cotangent[:, outputs])
            # A row at the very end of a domain, such as 0 under a root, has no finite slope to offer.
            yield from zip(parameters, gradients.nan_to_num(0, 0, 0).unbind(1), strict=True)

    def extra_repr(self) -> str:
        return ", ".join(f"{pair}: {function.name}" for pair, function in self.functions.items())
