"""A layer in which some edges are not its own learned curves."""

import zlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from kanopy.bases import Basis
from kanopy.functions import LIBRARY, Function, find_function
from kanopy.network.named_edges import NamedEdges, Pair, named_curve
from kanopy.nn import KANLinear
from kanopy.nn.projection import module_list

# (input, output, what is there): None for no edge, the function of a named edge, or the basis of a frozen curve.
Edit = tuple[int, int, Function | str | Basis | None]


class EditedLayer(KANLinear):
    """A `KANLinear` with removed, named or frozen edges. A `KAN` takes one on only where an edit needs it.

    Such an edge's place in the coefficients is masked out. A frozen curve is a layer of one edge, with knots of its
    own, so that the knots of the others can move.
    """

    bias: Parameter
    mask: Tensor
    fingerprint: Tensor  # of the edits, without which a state of equal shapes could pass for another
    has_set_curves: Tensor

    def __init__(self, *arguments: Any, edits: Sequence[Edit] = (), **options: Any) -> None:
        super().__init__(*arguments, **options)
        contents = {(i, j): content for i, j, content in edits}
        if any(not (0 <= i < self.in_features and 0 <= j < self.out_features) for i, j in contents):
            raise ValueError(f"the edges {list(contents)} do not fit {self.in_features} by {self.out_features} nodes")
        self.masked, self.has_own_curves = sorted(contents), len(contents) < self.edge_count
        self.frozen_pairs = [pair for pair in self.masked if isinstance(contents[pair], Basis)]
        named = {
            pair: content for pair, content in contents.items() if content is not None and pair not in self.frozen_pairs
        }
        self.named = NamedEdges({pair: find_function(content) for pair, content in named.items()}, self.coefficients)
        self.frozen = module_list(self.lone_curve(contents[pair]) for pair in self.frozen_pairs)
        self._derive_mask(self.coefficients)
        self._edits_code = zlib.crc32(repr([self.masked, self.frozen_pairs, self.named.functions]).encode())
        self.register_buffer("fingerprint", torch.tensor(self._edits_code, device=self.bias.device))
        self.register_buffer("has_set_curves", torch.tensor(False, device=self.bias.device))
        for parameter in self.coefficients, self.base_weight, *self.basis.parameters():
            if parameter is not None:
                parameter.requires_grad_(self.has_own_curves)

    def lone_curve(self, basis: Any) -> KANLinear:
        like, generator = self.coefficients, torch.Generator()  # to leave the global one alone
        options: dict[str, Any] = {"generator": generator, "device": like.device, "dtype": like.dtype}
        return KANLinear(1, 1, basis, self.base, False, self.backend, **options).requires_grad_(False)

    def _derive_mask(self, like: Tensor) -> None:
        mask = torch.ones(self.in_features, self.out_features, device="cpu")
        mask[[i for i, _ in self.masked], [j for _, j in self.masked]] = 0
        self.register_buffer("mask", mask.to(like), persistent=False)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "mask":  # a loader has handed it bare memory, as it does to each buffer that is in no state
            self._derive_mask(value)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        if state.get(prefix + "fingerprint") != self._edits_code:
            raise RuntimeError(f"{prefix[:-1]} has other edited edges than the state; use kanopy.save and kanopy.load")
        super()._load_from_state_dict(state, prefix, *arguments)
        self._derive_mask(self.coefficients)

    @property
    def needs_its_units(self) -> bool:
        """Whether some edge has a meaning that a change of scale would spoil."""
        return bool(self.named.functions or self.frozen_pairs or self.has_set_curves)

    def weights(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        coefficients, base_weight, bias = super().weights()
        return coefficients * self.mask.unsqueeze(1), None if base_weight is None else base_weight * self.mask, bias

    def forward(self, input: Tensor) -> Tensor:
        # With no curves, an empty sum gives the result its shape and ties it to the input for autograd.
        sums = super().forward(input) if self.has_own_curves else self.bias + input[..., :0].sum(-1, keepdim=True)
        for (i, j), curve in zip(self.frozen_pairs, self.frozen, strict=True):
            sums = sums + torch.nn.functional.pad(curve(input[..., i : i + 1]), (j, self.out_features - j - 1))
        return self.named(input, sums)

    def curves(self, x: Tensor) -> Tensor:
        values = super().curves(x)
        for (i, j), curve in zip(self.frozen_pairs, self.frozen, strict=True):
            values[:, i, j] = curve(x[:, i : i + 1])[:, 0]
        for (i, j), function in self.named.functions.items():
            values[:, i, j] = named_curve(function, self.named.constants((i, j)), x[:, i])
        return values

    def edits(self) -> list[Edit]:
        """With the library's functions by name, as a file holds them."""
        contents: dict[Pair, Any] = dict(zip(self.frozen_pairs, (curve.basis for curve in self.frozen), strict=True))
        for pair, function in self.named.functions.items():
            contents[pair] = function.name if LIBRARY.get(function.name) is function else function
        return [(*pair, contents.get(pair)) for pair in self.masked]

    def config(self) -> dict[str, Any]:
        return {**super().config(), "edits": self.edits()}

    def extra_repr(self) -> str:
        removed = len(self.masked) - len(self.frozen) - len(self.named.functions)
        return f"in_features={self.in_features}, out_features={self.out_features}, removed_edges={removed}"
