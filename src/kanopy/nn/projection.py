"""The one place where an architecture becomes a KAN or its linear twin."""

from collections.abc import Iterable
from typing import Any, TypeVar, cast

import torch

from kanopy.bases import Basis
from kanopy.nn.linear import KANLinear

_Module = TypeVar("_Module", bound=torch.nn.Module)
LINEAR = "linear"
BasisChoice = Basis | str | None  # a basis, "linear", or None for the default splines


def projection(inputs: int, outputs: int, basis: BasisChoice, bias: bool = True, **options: Any) -> torch.nn.Module:
    """`options` are `device` and `dtype`."""
    if not isinstance(basis, str):
        return KANLinear(inputs, outputs, basis, bias=bias, **options)
    if basis != LINEAR:
        raise ValueError(f"basis must be a basis object such as kanopy.BSpline(), or 'linear', but got {basis!r}")
    return torch.nn.Linear(inputs, outputs, bias, **options)


def activation_for(basis: BasisChoice, kind: type[torch.nn.Module] = torch.nn.ReLU) -> torch.nn.Module:
    """What goes between two projections. Curves need nothing."""
    return kind() if basis == LINEAR else torch.nn.Identity()


def basis_of(layer: torch.nn.Module) -> Any:
    """What `projection` would need to build this layer again."""
    return layer.basis if isinstance(layer, KANLinear) else LINEAR


def settings_of(module: torch.nn.Module, names: str, **others: Any) -> dict[str, Any]:
    """A `config`, from the attributes that `names` lists."""
    return {name: getattr(module, name) for name in names.split()} | others


def module_list(modules: Iterable[_Module]) -> list[_Module]:
    """A `ModuleList`, whose items keep their type for a type checker."""
    return cast(list[_Module], torch.nn.ModuleList(modules))
