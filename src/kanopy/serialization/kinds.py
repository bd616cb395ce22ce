"""The classes that a file may name, and their structure as JSON. Nothing else in a file is ever imported or run."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import kanopy
from kanopy.bases import KernelBasis

_KINDS = {
    "functions": "Function",
    "nn": "KANLinear KANConv1d KANConv2d KANConv3d KANRNN KANGRU KANLSTM KANMultiheadAttention KANAdditiveAttention "
    "KANEncoderBlock KANDecoderBlock KANGCNConv KANGINConv GraphKAN",
    "network": "EditedLayer KAN",
    "vision": "ImageClassifier",
    "text": "NGram RecurrentLanguageModel GPT RecurrentTranslator TransformerTranslator",
}
_PACKAGES = {kind: f"kanopy.{package}" for package, kinds in _KINDS.items() for kind in kinds.split()}
_ESTIMATORS = ("KANClassifier", "KANRegressor")  # not modules: each is one network, and a state in JSON
_NEVER_SAVED = {"device", "dtype"}  # arguments with which a file could take memory before its shapes are checked
_FREE_SETTINGS = {"basis", "grid", "init", "input_names", "output_names", "units"}


class UnknownKindError(TypeError):
    """Something in a model is the user's own, so a file cannot describe it."""


class MissingFunctionError(LookupError):
    """A file names a function of the user's own, and holds no more of it than that."""


def _class_of(kind: str) -> Any:
    """One of `_KINDS`, or any basis that Kanopy exports."""
    if kind in _PACKAGES:
        return getattr(import_module(_PACKAGES[kind]), kind)
    public = getattr(kanopy, kind) if kind in dir(kanopy) else None
    return public if isinstance(public, type) and issubclass(public, KernelBasis) else None


def take_apart(model: Any) -> tuple[Any, dict[str, Any] | None]:
    """The module to save and, for an estimator, the rest of it."""
    kind = type(model).__name__
    if kind not in _ESTIMATORS or getattr(kanopy, kind) is not type(model):
        return model, None
    network, state = model.parts()
    return network, {"kind": kind, "state": state}


def put_together(module: Any, estimator: dict[str, Any] | None) -> Any:
    if estimator is None:
        return module
    if estimator["kind"] not in _ESTIMATORS:
        raise ValueError(f"this version of Kanopy cannot build a {estimator['kind']!r}")
    return getattr(kanopy, estimator["kind"]).from_parts(module, estimator["state"])


def describe(value: Any) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    kind = type(value).__name__
    if _class_of(kind) is not type(value):
        raise UnknownKindError(kind)
    return {"kind": kind, "config": {name: describe(argument) for name, argument in value.config().items()}}


def settings(model: Any) -> dict[str, Any]:
    """For each of Kanopy's modules in a model, what gives its tensors their meaning but is not in them."""
    return {
        name: {"kind": type(module).__name__}
        | {key: describe(value) for key, value in module.config().items() if key not in _FREE_SETTINGS}
        for name, module in model.named_modules()
        if _class_of(type(module).__name__) is type(module)
    }


def build(description: Any, functions: Mapping[str, Any]) -> Any:
    if isinstance(description, list):
        return [build(item, functions) for item in description]
    if not isinstance(description, dict):
        return description
    kind, config = description["kind"], description["config"]
    if kind == "Function":
        if config["name"] not in functions:
            raise MissingFunctionError(config["name"])
        return functions[config["name"]]
    if _class_of(kind) is None or _NEVER_SAVED & set(config):
        raise ValueError(f"this version of Kanopy cannot build a {kind!r} from {list(config)}")
    return _class_of(kind)(**{name: build(argument, functions) for name, argument in config.items()})
