"""The readable model."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from kanopy.arrays import as_tensor
from kanopy.bases import Basis
from kanopy.checks import whole_number
from kanopy.nn import KANLinear


class KAN(torch.nn.Module):
    """A stack of KAN layers that takes and gives raw units.

    The first `fit` sets the scalings, which map each input onto the basis's domain and each output from a deviation
    of one. Until then they change nothing.

    Args:
        widths: the number of inputs, of nodes in each hidden layer, and of outputs.
        basis: one basis for all layers, or a list with one for each.
        base: "silu", "identity" or None, as in `KANLinear`.
        seed: for the starting weights, in place of torch's global generator.
        input_names, output_names: saved with the model; a table's columns are found by them.

    >>> KAN([2, 5, 1], seed=0)(torch.zeros(10, 2)).shape
    torch.Size([10, 1])
    """

    input_shift: Tensor
    input_scale: Tensor
    output_shift: Tensor
    output_scale: Tensor
    is_fitted: Tensor  # only a first fit sets the scalings

    def __init__(
        self,
        widths: Sequence[int],
        basis: Basis | Sequence[Basis] | None = None,
        base: str | None = "silu",
        seed: int | None = None,
        dtype: torch.dtype | None = None,
        device: Any = None,
        backend: str = "auto",
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        if not hasattr(widths, "__len__") or len(widths) < 2:
            raise ValueError(f"widths must list the inputs, any hidden layers and the outputs, but got {widths!r}")
        self.widths = [whole_number(f"widths[{index}]", width) for index, width in enumerate(widths)]
        bases: list[Any] = list(basis) if isinstance(basis, list | tuple) else [basis] * (len(widths) - 1)
        if len(bases) != len(widths) - 1:
            raise ValueError(f"widths {self.widths} make {len(widths) - 1} layers, but got {len(bases)} bases")
        self.input_names = _checked_names("input_names", input_names, self.widths[0])
        self.output_names = _checked_names("output_names", output_names, self.widths[-1])
        generator = None if seed is None else torch.Generator().manual_seed(whole_number("seed", seed, 0))
        self.layers: Any = torch.nn.ModuleList(
            KANLinear(inputs, outputs, each, base, backend=backend, generator=generator, device=device, dtype=dtype)
            for (inputs, outputs), each in zip(pairwise(self.widths), bases, strict=True)
        )
        for side, width in ("input", self.widths[0]), ("output", self.widths[-1]):
            self.register_buffer(f"{side}_shift", torch.zeros(width, device=device, dtype=dtype))
            self.register_buffer(f"{side}_scale", torch.ones(width, device=device, dtype=dtype))
        self.register_buffer("is_fitted", torch.tensor(False, device=device))

    def forward(self, x: Tensor) -> Tensor:
        return self.raw_outputs(self.nodes(x)[-1])

    def _scaled_inputs(self, x: Tensor) -> Tensor:
        if x.shape[-1:] != (self.widths[0],):
            raise ValueError(f"the model takes {self.widths[0]} columns, but the input has shape {tuple(x.shape)}")
        buffers: Any = self._buffers  # much quicker to read than a module's attributes
        scaled, dtype = (x - buffers["input_shift"]) / buffers["input_scale"], buffers["input_shift"].dtype
        return scaled if scaled.dtype == dtype else scaled.to(dtype)  # narrowed last, so a large offset costs nothing

    def raw_outputs(self, nodes: Tensor) -> Tensor:
        buffers: Any = self._buffers
        return torch.addcmul(buffers["output_shift"], nodes, buffers["output_scale"])

    def nodes(self, x: Tensor) -> list[Tensor]:
        """The values of every layer of nodes, from the scaled inputs to the outputs before their scaling."""
        values = [self._scaled_inputs(x)]
        for layer in self.layers:
            values.append(layer(values[-1]))
        return values

    def rows_at_once(self) -> int:
        """A chunk of rows whose nodes stay in the cache, but for which the fixed cost of a call is small."""
        return max(512, (1 << 18) // max(16, *self.widths))

    def as_rows(self, name: str, x: Any) -> Tensor:
        """A user's inputs as (rows, columns). A model with one input also takes a plain vector."""
        columns = _column_names(x)
        if columns and self.input_names:
            if missing := [each for each in self.input_names if each not in columns]:
                raise ValueError(f"the model takes the columns {self.input_names}, but {name} lacks {missing}")
            x = x[self.input_names]
        rows = as_tensor(name, x)
        rows = rows.unsqueeze(1) if rows.ndim == 1 and self.widths[0] == 1 else rows
        if rows.ndim != 2 or rows.shape[1] != self.widths[0]:
            raise ValueError(
                f"the model takes rows of {self.widths[0]} columns, but {name} has shape {tuple(rows.shape)}"
            )
        return (
            rows if rows.is_floating_point() else rows.to(torch.float64 if rows.element_size() > 2 else torch.float32)
        )

    def learn_names(self, x: Any) -> None:
        """Take the names of a DataFrame's columns, unless the inputs have names already."""
        self.input_names = self.input_names or _column_names(x)

    def config(self) -> dict[str, Any]:
        first = self.layers[0]
        return {
            "widths": self.widths,
            "basis": [layer.basis for layer in self.layers],
            "base": first.base,
            "backend": first.backend,
            "input_names": self.input_names,
            "output_names": self.output_names,
        }


def _column_names(x: Any) -> list[str] | None:
    names = list(getattr(x, "columns", ()))
    return names if names and all(isinstance(each, str) for each in names) and len(set(names)) == len(names) else None


def _checked_names(name: str, names: Sequence[str] | None, count: int) -> list[str] | None:
    if names is None:
        return None
    if (
        isinstance(names, str)
        or not all(isinstance(each, str) for each in names)
        or not len(set(names)) == len(names) == count
    ):
        raise ValueError(f"{name} must be {count} different strings, but got {names!r}")
    return list(names)
