"""The readable model."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kanopy.arrays import as_tensor, column_names, select_columns
from kanopy.bases import Basis
from kanopy.checks import distinct_names, whole_number
from kanopy.compat.torch import buffers_of
from kanopy.functions import Function
from kanopy.network.edited_layer import Edit, EditedLayer
from kanopy.network.products import multiply, read_widths, sums_of_nodes
from kanopy.nn import KANLinear


class KAN(torch.nn.Module):
    """A stack of KAN layers that takes and gives raw units.

    The first `fit` sets the scalings, which map each input onto the basis's domain and each output from a deviation
    of one. Until then they change nothing. A model that has been trained in some other way keeps its function.

    Args:
        widths: the number of inputs, of nodes in each hidden layer, and of outputs. A pair such as (2, 1) is two
            nodes that sum their edges, and one that multiplies several such sums.
        basis: one basis for all layers, or a list with one for each.
        base: "silu", "identity" or None, as in `KANLinear`.
        seed: for the starting weights, in place of torch's global generator.
        input_names, output_names: saved with the model; a table's columns are found by them.
        product_arity: the number of factors in every product node, or a list with one for each.

    >>> KAN([2, 5, 1], seed=0)(torch.zeros(10, 2)).shape
    torch.Size([10, 1])
    """

    input_shift: Tensor
    input_scale: Tensor
    output_shift: Tensor
    output_scale: Tensor
    is_fitted: Tensor  # only a first fit sets the scalings
    untrained_bias = 0.0  # the `total_bias` that no training has caused: the means of edges that were cut before any

    def __init__(
        self,
        widths: Sequence[int | Sequence[int]],
        basis: Basis | Sequence[Basis] | None = None,
        base: str | None = "silu",
        seed: int | None = None,
        dtype: torch.dtype | None = None,
        device: Any = None,
        backend: str = "auto",
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        *,
        product_arity: int | Sequence[int] = 2,
        # For saved models, as the edits leave them: the inputs that are in use, and each layer's special edges.
        columns: Sequence[int] | None = None,
        edits: Sequence[Sequence[Edit] | None] | None = None,
        units: Sequence[tuple[str, str]] = (),  # the name and the unit of each column that had one in a file
    ) -> None:
        super().__init__()
        self.widths, self.arities = read_widths(widths, product_arity)
        self.columns = columns and [whole_number("columns", column, 0, self.widths[0] - 1) for column in columns]
        bases: list[Any] = list(basis) if isinstance(basis, list | tuple) else [basis] * (len(widths) - 1)
        if len(bases) != len(widths) - 1:
            raise ValueError(f"widths {self.widths} make {len(widths) - 1} layers, but got {len(bases)} bases")
        self.input_names = distinct_names("input_names", input_names, self.widths[0])
        self.output_names = distinct_names("output_names", output_names, self.widths[-1])
        self.seed, self.units = seed, dict(units)
        generator = None if seed is None else torch.Generator().manual_seed(whole_number("seed", seed, 0))
        options: dict[str, Any] = {"backend": backend, "generator": generator, "device": device, "dtype": dtype}
        self.layers: Any = torch.nn.ModuleList()
        for index, (own_basis, special) in enumerate(zip(bases, edits or [None] * len(bases), strict=True)):
            inputs = len(self.columns) if self.columns and not index else self.widths[index]
            shape = inputs, self.widths[index + 1] + sum(self.arities[index]) - len(self.arities[index])
            kind = KANLinear if special is None else partial(EditedLayer, edits=special)
            self.layers.append(kind(*shape, own_basis, base, **options))
        for side, width in ("input", self.widths[0]), ("output", self.widths[-1]):
            self.register_buffer(f"{side}_shift", torch.zeros(width, device=device, dtype=dtype))
            self.register_buffer(f"{side}_scale", torch.ones(width, device=device, dtype=dtype))
        self.register_buffer("is_fitted", torch.tensor(False, device=device))

    def forward(self, x: Tensor) -> Tensor:
        return self.raw_outputs(self.nodes(x)[-1])

    def _scaled_inputs(self, x: Tensor) -> Tensor:
        if x.shape[-1:] != (self.widths[0],):
            raise ValueError(f"the model takes {self.widths[0]} columns, but the input has shape {tuple(x.shape)}")
        buffers = buffers_of(self)
        scaled, dtype = (x - buffers["input_shift"]) / buffers["input_scale"], buffers["input_shift"].dtype
        return scaled if scaled.dtype == dtype else scaled.to(dtype)  # narrowed last, so a large offset costs nothing

    def raw_outputs(self, nodes: Tensor) -> Tensor:
        buffers = buffers_of(self)
        return torch.addcmul(buffers["output_shift"], nodes, buffers["output_scale"])

    def nodes(self, x: Tensor) -> list[Tensor]:
        """The values of every layer of nodes, from the scaled inputs to the outputs before their scaling."""
        return self.nodes_and_sums(x)[0]

    def nodes_and_sums(self, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The nodes, and what each layer gave before any products were taken."""
        scaled = self._scaled_inputs(x)
        nodes, sums = [scaled[..., self.columns] if self.columns else scaled], []
        for layer, arities in zip(self.layers, self.arities, strict=True):
            sums.append(layer(nodes[-1]))
            nodes.append(multiply(sums[-1], arities) if arities else sums[-1])
        return nodes, sums

    def sums_of_nodes(self, layer: int) -> list[range]:
        """For each node after a layer, the layer's outputs that it is made from."""
        return sums_of_nodes(self.widths[layer + 1], self.arities[layer])

    def nodes_of_sums(self, layer: int) -> list[int]:
        """For each of a layer's outputs, the node that it goes into."""
        return [node for node, sums in enumerate(self.sums_of_nodes(layer)) for _ in sums]

    def sources(self, layer: int) -> list[int]:
        """The nodes, or for the first layer the columns, that a layer takes."""
        return list(self.columns) if self.columns and not layer else list(range(self.widths[layer]))

    def total_bias(self) -> float:
        return sum(layer.bias.detach().abs().sum().item() for layer in self.layers if layer.bias is not None)

    @property
    def is_trained(self) -> bool:
        """By `fit` or by any other loop. Biases start at zero, so they tell even after copying, saving and loading."""
        return bool(self.is_fitted) or not math.isclose(self.total_bias(), self.untrained_bias, rel_tol=1e-5)

    @property
    def is_edited(self) -> bool:
        return any(isinstance(layer, EditedLayer) for layer in self.layers)

    def functions(self) -> list[Function]:
        """Those of the named edges."""
        edited = (layer for layer in self.layers if isinstance(layer, EditedLayer))
        return list(dict.fromkeys(function for layer in edited for function in layer.named.functions.values()))

    def shape(self) -> list[Any]:
        """`widths` as the constructor takes them, with a pair wherever there are products."""
        products = [0, *map(len, self.arities)]
        return [(width - count, count) if count else width for width, count in zip(self.widths, products, strict=True)]

    def rows_at_once(self) -> int:
        """A chunk of rows whose nodes stay in the cache, but for which the fixed cost of a call is small."""
        return max(512, (1 << 18) // max(16, *self.widths))

    def as_rows(self, name: str, x: Any) -> Tensor:
        """A user's inputs as (rows, columns). A model with one input also takes a plain vector."""
        columns = column_names(x)
        if columns and self.input_names:
            if missing := [wanted for wanted in self.input_names if wanted not in columns]:
                raise ValueError(f"the model takes the columns {self.input_names}, but {name} lacks {missing}")
            x = select_columns(x, self.input_names)
        rows = as_tensor(name, x)
        rows = rows.unsqueeze(1) if rows.ndim == 1 and self.widths[0] == 1 else rows
        if rows.ndim != 2 or rows.shape[1] != self.widths[0]:
            raise ValueError(
                f"the model takes rows of {self.widths[0]} columns, but {name} has shape {tuple(rows.shape)}"
            )
        return (
            rows if rows.is_floating_point() else rows.to(torch.float64 if rows.element_size() > 2 else torch.float32)
        )

    def config(self) -> dict[str, Any]:
        first = self.layers[0]
        edits = [layer.edits() if isinstance(layer, EditedLayer) else None for layer in self.layers]
        where_used = {
            "product_arity": [arity for arities in self.arities for arity in arities],
            "columns": self.columns,
            "edits": self.is_edited and edits,
            "units": list(self.units.items()),
        }
        return {
            **{name: value for name, value in where_used.items() if value},
            "widths": self.shape(),
            "basis": [layer.basis for layer in self.layers],
            "base": first.base,
            "input_names": self.input_names,
            "output_names": self.output_names,
        }
