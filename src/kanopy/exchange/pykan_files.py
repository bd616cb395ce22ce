"""Reads pykan's two files as data, into layers with its masks and scales multiplied out."""

import pickle
import reprlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor

# After some of pykan's edits the file holds the module itself, or pykan's own lambda for zero, in place of the name.
_BASES = {
    "silu": "silu",
    "identity": "identity",
    "zero": None,
    "object:torch.nn.modules.activation.SiLU": "silu",
    "object:torch.nn.modules.linear.Identity": "identity",
    "name:kan.MultKAN.<lambda>": None,
}
_CONFIG, _STATE = "_config.yml", "_state"


class _DataLoader(yaml.SafeLoader):
    """Gives the tag of a Python object, as text, in place of the object. A tuple becomes a list."""

    def construct_python(self, tag: str, node: Any) -> Any:
        return self.construct_sequence(node) if tag == "tuple" else tag


_DataLoader.add_multi_constructor("tag:yaml.org,2002:python/", _DataLoader.construct_python)


@dataclass
class SavedLayer:
    """In float64, with every matrix as (inputs, sums). A node is the product of its sums, plus its offset."""

    knots: Tensor  # (inputs, size + degree + 1); past the outer ones every spline is zero
    coefficients: Tensor  # (inputs, size, sums)
    base_weight: Tensor
    has_curve: Tensor
    named: dict[tuple[int, int], tuple[str, Tensor]]  # the function, and a, b, c and d
    bias: Tensor
    arities: list[int]
    offsets: Tensor  # (nodes,); zero but for products


@dataclass
class SavedModel:
    layers: list[SavedLayer]
    base: str | None
    dtype: torch.dtype


def read_model(prefix: str | PathLike[str]) -> SavedModel:
    if not isinstance(prefix, str | PathLike):
        raise TypeError(f"prefix must be a path, but got a {type(prefix).__name__}; in pykan, call saveckpt(prefix)")
    stem = (
        str(prefix) if Path(f"{prefix}{_CONFIG}").exists() else str(prefix).removesuffix(_CONFIG).removesuffix(_STATE)
    )
    config, state = _read_config(Path(stem + _CONFIG)), _read_state(Path(stem + _STATE))
    base = config.get("base_fun_name")
    if not isinstance(base, str) or base not in _BASES:
        raise ValueError(
            f"{stem}{_CONFIG} has the base function {reprlib.repr(base)}, but only silu, identity and zero can be read"
        )
    try:
        layers = [_read_layer(config, state, index) for index in range(len(config["width"]) - 1)]
        widths = [len(layer.knots) for layer in layers[1:]]
        if widths != [len(layer.offsets) for layer in layers[:-1]] or f"act_fun.{len(layers)}.coef" in state:
            raise ValueError("its layers do not join up")
        dtype = torch.promote_types(state["act_fun.0.coef"].dtype, torch.float32)
    except (IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{stem} is not a whole model as pykan 0.2 saves it: {fault}") from error
    return SavedModel(layers, _BASES[base], dtype)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        config = yaml.load(path.read_bytes(), _DataLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path} is not YAML: {' '.join(str(error).split())[:200]}") from error
    if not isinstance(config, dict):
        raise ValueError(f"{path} is not the configuration of a pykan model")
    return config


def _read_state(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        try:
            state = torch.load(file, "cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ValueError(f"{path} is damaged, or holds more than tensors; nothing in it was run") from error
        except Exception as error:  # torch's reader has many errors of its own
            raise ValueError(f"{path} is not a state that torch saved, or is cut short") from error
    if not isinstance(state, dict) or not all(isinstance(value, Tensor) for value in state.values()):
        raise ValueError(f"{path} is not the state of a pykan model")
    return state


def _read_layer(config: dict[str, Any], state: dict[str, Tensor], index: int) -> SavedLayer:
    state = _affine_of_a_new_layer(state, index) | state

    def tensor(name: str, *shape: int) -> Tensor:
        value = state[name := name.format(index)]
        if shape and value.shape != shape:
            raise ValueError(f"{name} has shape {tuple(value.shape)}, not {shape}")
        if not value.isfinite().all():
            raise ValueError(f"{name} holds NaN or infinity, so its training had failed")
        return value.detach().double()

    # The sizes in the configuration are stale after some of pykan's edits, so all are taken from the tensors.
    coefficients, knots, offsets = tensor("act_fun.{}.coef"), tensor("act_fun.{}.grid"), tensor("node_bias_{}")
    (inputs, sums, size), (nodes,) = coefficients.shape, offsets.shape
    if knots.ndim != 2 or len(knots) != inputs or knots.shape[1] <= size:
        raise ValueError(f"the knots of layer {index} do not fit its coefficients")
    arities = _arities(config["mult_arity"], index, sums, nodes)
    plain = nodes - len(arities)
    factors = torch.tensor([1] * plain + arities)
    gains = torch.ones(sums, dtype=torch.float64)
    gains[factors.cumsum(0) - factors] = tensor("node_scale_{}", nodes)  # a product's first factor carries its scale
    bias, gains = gains * tensor("subnode_bias_{}", sums), gains * tensor("subnode_scale_{}", sums)
    bias[:plain] += offsets[:plain]

    named = {}
    masks = state[f"symbolic_fun.{index}.mask"].T * bool(config["symbolic_enabled"])
    for i, j in masks.nonzero().tolist():
        constants = state[f"symbolic_fun.{index}.affine"][j, i].detach().double().clone()
        constants[2:] *= masks[i, j] * gains[j]
        name = config[f"symbolic.funs_name.{index}"][j][i]
        if not isinstance(name, str) or constants.shape != (4,) or not constants.isfinite().all():
            raise ValueError(f"the edge {index, i, j} lacks a function's name or four finite constants")
        if name == "0":
            bias[j] += constants[3]
        else:
            named[i, j] = name, constants

    mask = tensor("act_fun.{}.mask", inputs, sums)
    coefficients = coefficients * (mask * gains * tensor("act_fun.{}.scale_sp", inputs, sums)).unsqueeze(2)
    base_weight, has_curve = mask * gains * tensor("act_fun.{}.scale_base", inputs, sums), mask != 0
    for pair in named:  # `perturb` unmasks curves of zero
        has_curve[pair] = coefficients[pair].any() | (base_weight[pair] != 0)
    return SavedLayer(knots, coefficients.mT, base_weight, has_curve, named, bias, arities, offsets * (factors > 1))


def _affine_of_a_new_layer(state: dict[str, Tensor], index: int) -> dict[str, Tensor]:
    """pykan neither trains nor saves the scales and biases of a layer that `expand_depth` added."""
    ones = torch.ones(state[f"act_fun.{index}.coef"].shape[1])
    parts = {"node_scale": ones, "subnode_scale": ones, "node_bias": 0 * ones, "subnode_bias": 0 * ones}
    affine = {f"{name}_{index}": part for name, part in parts.items()}
    return affine if index and not affine.keys() & state.keys() else {}


def _arities(setting: Any, layer: int, sums: int, nodes: int) -> list[int]:
    """pykan gives one number for all products, or a list for each depth."""
    if sums == nodes:
        return []
    arities = [setting] * ((sums - nodes) // max(setting - 1, 1)) if isinstance(setting, int) else setting[layer + 1]
    is_valid = all(isinstance(arity, int) and arity > 1 for arity in arities) and len(arities) <= nodes
    if not is_valid or sum(arities) - len(arities) != sums - nodes:
        raise ValueError(f"mult_arity does not make {nodes} nodes of the {sums} sums of layer {layer}")
    return list(arities)
