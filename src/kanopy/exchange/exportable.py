"""What there is to export in each kind of model, and how the exported one is called."""

import copy
import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import torch
from torch.nn import Module

from kanopy.arrays import default_names
from kanopy.checks import one_of
from kanopy.network import KAN
from kanopy.nn import EdgeLayer
from kanopy.tabular import Features, Predictor
from kanopy.vision import ImageClassifier

_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Interface:
    """How to call an exported model. Of a user's own module, only the dtype is known.

    Attributes:
        dtype: of `x` and `y`, "float32" or "float64".
        shape: of one row or image of `x`.
        inputs: the columns of `x`. Last come the offsets of times whose offset from UTC varies.
        dates: those of them that are days since 1970, in UTC if the training times had a zone.
        categories: the columns of the input of that name, each with the labels that the model knows.
        gives: what `y` holds: "values", "probabilities" or "logits".
        outputs: the columns of `y`.
    """

    dtype: str
    shape: list[int] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    dates: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    gives: str = "values"
    outputs: list[str] = field(default_factory=list)

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    def __str__(self) -> str:
        def line(title: str, names: list[str]) -> str:
            shown = [*map(repr, names[:_NAMES_SHOWN]), *["..."] * (len(names) > _NAMES_SHOWN)]
            return f"{title}: {', '.join(shown)}" if names else title

        size = f", {' by '.join(map(str, self.shape))}" * (len(self.shape) > 1)
        lines = [
            line(f"x ({self.dtype}{size})", self.inputs) * bool(self.inputs or not self.categories),
            line("  of which in days since 1970", self.dates) * bool(self.dates),
            line("categories (text)", list(self.categories)) * bool(self.categories),
            line(f"y ({self.dtype} {self.gives})", self.outputs),
        ]
        return "\n".join(filter(None, lines))


@dataclass(frozen=True)
class Exportable:
    """A copy of a model's network on the CPU, and the steps that an estimator takes before it."""

    network: Any
    interface: Interface
    features: Features | None = None

    @property
    def dtype(self) -> torch.dtype:
        return getattr(torch, self.interface.dtype)

    @classmethod
    def of(cls, model: Any, dtype: torch.dtype | str | None) -> Self:
        if isinstance(model, KAN) or hasattr(model, "network_"):
            table = Predictor(model)
            network, name = _copy(table.network, dtype)
            return cls(network, _table_interface(table, name), table.encoding)
        if not isinstance(model, Module):
            advice = "; pass its model" * hasattr(model, "model") + " that has not been fitted" * hasattr(model, "fit")
            raise TypeError(f"export takes a module or a fitted estimator, not a {type(model).__name__}{advice}")
        network, name = _copy(model, dtype)
        if isinstance(model, ImageClassifier):
            return cls(network, Interface(name, list(model.shape), gives="logits", outputs=model.classes))
        return cls(network, Interface(name))


def _table_interface(table: Predictor, dtype: str) -> Interface:
    kinds = dict(zip(table.names or default_names(len(table.kinds)), table.kinds, strict=True))
    inputs = [name for name, kind in kinds.items() if kind != "category"]
    sources = table.encoding.sources if table.encoding else []
    offsets = [f"{source.name}: hours from UTC" for source in sources if source.offset is None]
    return Interface(
        dtype,
        [len(inputs + offsets)],
        inputs + offsets,
        [name for name in inputs if kinds[name] == "date"],
        {source.name: source.categories for source in sources if source.kind == "category"},
        "probabilities" if table.classes else "values",
        table.output_names(),
    )


def _copy(model: Module, dtype: torch.dtype | str | None) -> tuple[Module, str]:
    if dtype is None:
        dtype = "float64" if any(parameter.dtype == torch.float64 for parameter in model.parameters()) else "float32"
    name = one_of("dtype", getattr(dtype, "__name__", str(dtype)).removeprefix("torch."), ("float32", "float64"))
    # An activation that the module has kept is tied to a graph, which deepcopy refuses.
    held = (value for part in model.modules() for value in vars(part).values() if isinstance(value, torch.Tensor))
    network = copy.deepcopy(model, {id(tensor): tensor.detach() for tensor in held if not tensor.is_leaf})
    network.cpu().to(getattr(torch, name)).eval().requires_grad_(False)
    for layer in (module for module in network.modules() if isinstance(module, EdgeLayer)):
        layer.backend = "auto"
    for label, values in network.named_parameters():
        if not values.isfinite().all():
            raise ValueError(f"the model's {label} is not finite in {name}")
    return network, name
