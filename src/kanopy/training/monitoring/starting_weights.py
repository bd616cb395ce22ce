"""Whether two calls start from the same weights. A script with no seed draws new ones, and is still the same call."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import Conv1d, Conv2d, Conv3d, LayerNorm, Linear, Module
from torch.nn.parameter import is_lazy

from kanopy.compat.torch import BatchNorm
from kanopy.network import KAN
from kanopy.nn import EdgeLayer
from kanopy.store import checksum_of

Start = dict[str, Any]
_SAMPLE = 1024  # values kept of each tensor
_SURPRISE = 20.0  # two draws fail a test below once in about exp(this)


def chosen_seed() -> int | None:
    """That of `torch.manual_seed`. One that torch drew by itself is far larger than any that people choose."""
    return torch.initial_seed() if torch.initial_seed() < 2**32 else None


def start_of(model: Module, seed: int | None) -> Start:
    """A checksum of each tensor, and a sample of each that may have been drawn at random."""
    state = model.state_dict(keep_vars=True)
    tensors = {name: held for name, held in state.items() if isinstance(held, Tensor) and not is_lazy(held)}
    fixed, samples = set(_not_drawn(model)), {}
    # The coefficients of one curve are not independent, as the tests need.
    curves = {module.coefficients for module in model.modules() if isinstance(module, EdgeLayer)}
    for name, tensor in tensors.items():
        if tensor not in fixed:
            values = tensor.detach().flatten()[: 0 if tensor in curves else None]
            samples[name] = values[:: 1 + len(values) // _SAMPLE].real.to("cpu", torch.float32, copy=True)
    checksums = {name: checksum_of([tensor]) for name, tensor in tensors.items()}
    return {"seed": seed, "checksums": checksums, "samples": samples}


def _not_drawn(model: Module) -> Iterator[Tensor]:
    """Tensors that were seeded, loaded or trained, as far as a model shows that."""
    networks = [module for module in model.modules() if isinstance(module, KAN)]
    yield from (held for network in networks if network.seed is not None for held in network.parameters())
    own = {parameter for network in networks for parameter in network.parameters()}
    yield from (parameter for parameter in model.parameters() if not (parameter.requires_grad or parameter in own))
    for module in model.modules():
        if not isinstance(bias := getattr(module, "bias", None), Tensor) or is_lazy(bias):
            continue
        if isinstance(module, Linear | Conv1d | Conv2d | Conv3d):  # torch draws within 1 / sqrt(inputs)
            is_trained = (bias.abs() * module.weight.shape[1:].numel() ** 0.5 > 1.01).any()
        elif isinstance(module, EdgeLayer):  # one from `kanify` takes its bias over, but starts with no curves
            is_trained = bias.any() & module.coefficients.any()
        else:
            is_trained = bias.any() & isinstance(module, LayerNorm | BatchNorm)
        yield from [bias] if is_trained else []


def is_same_start(ours: Start, saved: Start) -> bool:
    changed = [name for name, checksum in ours["checksums"].items() if saved["checksums"].get(name) != checksum]
    pairs = [(ours["samples"].get(name), saved["samples"].get(name)) for name in changed]
    return not changed or (ours["seed"] == saved["seed"] and all(_are_two_draws(*pair) for pair in pairs))


def _are_two_draws(first: Tensor | None, second: Tensor | None) -> bool:
    """Of one distribution: neither constant, nor correlated as two tunings of a model are, nor differently spread."""
    if first is None or second is None or first.shape != second.shape:
        return False
    if not len(first):
        return True
    differ = first != second
    if differ.sum() < len(first) / 10:  # a draw may leave some values as they are, such as zeros, but not nearly all
        return False
    ours, theirs = first[differ].numpy(), second[differ].numpy()
    if len(ours) < 2:
        return True
    if ours.min() == ours.max() or theirs.min() == theirs.max():
        return False
    from scipy import stats  # slow to import, and needed only when a script with no seed resumes

    correlation = stats.spearmanr(ours, theirs).statistic
    distance = stats.ks_2samp(ours, theirs, method="asymp").statistic
    return len(ours) * max(correlation**2 / 2, distance**2) < _SURPRISE
