"""`save` and `load`."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from kanopy.compat.torch import replace_tensors
from kanopy.serialization.kinds import (
    MissingFunctionError,
    UnknownKindError,
    build,
    describe,
    put_together,
    settings,
    take_apart,
)
from kanopy.store import files

_DTYPES = {
    str(dtype).removeprefix("torch."): dtype for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64)
}


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a model to one safetensors file, with no pickle. A crash leaves any earlier file as it was.

    Kanopy's own models and estimators are saved whole. Of any other module only the state is saved: see `load`.
    """
    model, estimator = take_apart(model)
    if not isinstance(model, Module):
        raise TypeError(f"save takes a model and then a path, but got a {type(model).__name__} as the model")
    state = model.state_dict()
    for name, value in state.items():
        if not isinstance(value, Tensor):
            raise TypeError(f"only tensors can be saved, but the model's {name} is a {type(value).__name__}")
    header = {
        "class": type(model).__name__,
        "model": _structure(model),
        "settings": settings(model),
        "dtype": next((str(parameter.dtype).removeprefix("torch.") for parameter in model.parameters()), None),
        "frozen": [name for name, parameter in model.named_parameters() if not parameter.requires_grad],
        "training": model.training,
        "estimator": estimator,
    }
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in state.items()}
    files.write(Path(path), header, tensors)


def _structure(model: Module) -> Any:
    """The model's description, unless building from that would give another model, as after swapping a layer."""
    try:
        description = describe(model)
    except UnknownKindError:
        return None
    networks: list[Any] = [module for module in model.modules() if type(module).__name__ == "KAN"]
    functions = _by_name(function for network in networks for function in network.functions())
    with torch.device("meta"):
        return description if settings(build(description, functions)) == settings(model) else None


def _by_name(functions: Iterable[Any]) -> dict[str, Any]:
    """The user's own functions. Those of the library are saved as plain names."""
    named: dict[str, Any] = {}
    for function in functions:
        if not hasattr(function, "symbolic"):
            raise TypeError(f"functions must be a list of kanopy.Function, but holds {function!r}")
        if (
            type(function).__name__ == "Function"
            and named.setdefault(function.name, function).symbolic is not function.symbolic
        ):
            raise ValueError(
                f"two different functions are called {function.name!r}, so a file could not tell them apart"
            )
    return named


def _check_fit(into: Module, saved: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    for name, own in settings(into).items():
        if saved.get(name, own) != own:
            raise ValueError(f"{name or 'it'} was saved as {saved[name]}, not {own}")
    copy.deepcopy(into).load_state_dict(tensors)  # a failure part of the way must not spoil the user's module


def load(path: str | PathLike[str], into: Module | None = None, functions: Iterable[Any] = ()) -> Any:
    """Read a model that `save` wrote, onto the CPU. Nothing in the file is executed.

    For a module of your own, build one and pass it as `into`. It takes the saved state and is returned. Its KAN
    layers take on the saved grids. If edges are named after a `Function` of your own, list it in `functions`.
    """
    return load_with(put_together, path, into, functions)


def load_with(
    combine: Callable[[Module, Any], Any],
    path: str | PathLike[str],
    into: Module | None = None,
    functions: Iterable[Any] = (),
) -> Any:
    """`load`, but `combine` makes the result of the module and, if there is one, the rest of the estimator."""
    own = _by_name(functions)
    try:
        with files.reading(Path(path)) as (header, tensors):
            if "checkpoint" in header:
                raise ValueError(f"{path} is the checkpoint of a fit, not a model: finish the fit, and save the model")
            if into is None:
                return _built(combine, path, header, tensors, own)
        # Only now that the file is known to be sound may it change the user's module.
        with _named(f"{path} does not fit the {type(into).__name__} given as into="):
            _check_fit(into, header["settings"], tensors)
            return _filled(into, header, tensors)
    except MissingFunctionError as error:
        raise ValueError(
            f"{path} has edges named after your own function {error.args[0]!r}: pass it in functions=[...]"
        ) from None


@contextmanager
def _named(fault: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{fault}: {' '.join(str(error).split())}") from error


def _built(
    combine: Callable[[Module, Any], Any],
    path: Any,
    header: dict[str, Any],
    tensors: dict[str, Tensor],
    functions: Mapping[str, Any],
) -> Any:
    if header["model"] is None:
        raise ValueError(f"{path} holds the state of your own {header.get('class')}: build one, and pass it as into=")
    with _named(f"{path} is damaged"):
        return combine(_filled(_empty_model(header, tensors, functions), header, tensors), header["estimator"])


def _filled(model: Module, header: dict[str, Any], tensors: dict[str, Tensor]) -> Module:
    model.load_state_dict(tensors)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(name not in header["frozen"])
    return model


def _empty_model(header: dict[str, Any], tensors: dict[str, Tensor], functions: Mapping[str, Any]) -> Module:
    """Build without memory or random numbers, and take memory only for shapes that the file really holds."""
    with torch.device("meta"):
        model = build(header["model"], functions)
    for name, parameter in model.named_parameters():
        if name not in tensors or tensors[name].shape != parameter.shape:
            raise ValueError(f"it lacks a tensor {name} of shape {tuple(parameter.shape)}")
    dtype = _DTYPES[header["dtype"] or "float64"]

    def allocated(meta: Tensor) -> Tensor:
        return torch.empty(meta.shape, dtype=dtype if meta.is_floating_point() else meta.dtype, device="cpu")

    return replace_tensors(model.train(header["training"]), allocated)
