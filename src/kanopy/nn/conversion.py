"""`kanify`."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from kanopy.bases import Basis
from kanopy.compat.torch import children_of, has_forward_hooks
from kanopy.nn.attention import KANMultiheadAttention
from kanopy.nn.convolution import KANConv1d, KANConv2d, KANConv3d
from kanopy.nn.edge_layer import EdgeLayer
from kanopy.nn.linear import KANLinear

_CONVOLUTIONS: dict[type, Any] = {nn.Conv1d: KANConv1d, nn.Conv2d: KANConv2d, nn.Conv3d: KANConv3d}
_CONVOLUTION_SETTINGS = (
    "in_channels",
    "out_channels",
    "kernel_size",
    "stride",
    "padding",
    "dilation",
    "groups",
    "padding_mode",
)


@torch.enable_grad()  # so that a view of a weight says whether it is trained
def kanify(model: nn.Module, layers: str | Sequence[str] | None = None, basis: Basis | None = None) -> nn.Module:
    """A copy with KAN layers for `Linear`, `Conv` and `MultiheadAttention` ones, which computes the same function.

    The weights become the slopes of an identity base term, and the curves start at zero.

    Args:
        layers: names as `named_modules` gives them, with * for any text. A name takes in all that is under it. By
            default every layer that can be converted.

    >>> type(kanify(nn.Sequential(nn.Linear(2, 3)))[0]).__name__
    'KANLinear'
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, but got a {type(model).__name__}")
    holder = nn.ModuleDict({"model": _copied(model)})
    modules = dict(holder["model"].named_modules(remove_duplicate=False))
    owners = Counter(parameter for module in holder.modules() for parameter in module.parameters(recurse=False))
    obstacles = {name: _obstacle(module, owners) for name, module in modules.items()}
    replaced: dict[nn.Module, nn.Module] = {}
    for name in _chosen(layers, obstacles):
        if modules[name] not in replaced:
            replaced[modules[name]] = _converted(modules[name], basis).train(modules[name].training)
    for parent in list(holder.modules()):
        for name, child in list(children_of(parent).items()):
            if child in replaced:
                setattr(parent, name, replaced[child])
    _leave_fused_paths(holder)
    return holder["model"]


def _copied(model: nn.Module) -> nn.Module:
    """Pruning and weight norm keep a weight that is computed from others, which `deepcopy` would refuse."""
    tensors = (held for module in model.modules() for held in vars(module).values() if isinstance(held, Tensor))
    return copy.deepcopy(model, {id(tensor): tensor.detach().clone() for tensor in tensors if not tensor.is_leaf})


def _obstacle(module: Any, owners: Counter[Any]) -> str | None:
    if type(module) not in (nn.Linear, nn.MultiheadAttention, *_CONVOLUTIONS):
        return f"a {type(module).__name__}, not a plain Linear, Conv or MultiheadAttention"
    if any(owners[parameter] > 1 for parameter in module.parameters()):
        return "tied to another module's weights"
    if has_forward_hooks(module):
        return "changed by a hook"
    if isinstance(module, nn.MultiheadAttention) and (module.bias_k is not None or module.add_zero_attn):
        return "attention with add_bias_kv or add_zero_attn"
    return None


def _chosen(layers: Any, obstacles: dict[str, str | None]) -> list[str]:
    names: list[str] = []
    for pattern in ["*"] if layers is None else layers if isinstance(layers, list | tuple | set) else [layers]:
        if not isinstance(pattern, str):
            raise TypeError(f"layers must be names, as named_modules gives them, but got {pattern!r}")
        matches = [name for name in obstacles if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")]
        if not matches:
            raise ValueError(f"no module is called {pattern!r}; the model has {', '.join(list(obstacles)[1:13])}")
        if all(obstacles[name] for name in matches):
            raise ValueError(
                f"nothing in {pattern!r} can be converted: {matches[-1] or 'the model'} is {obstacles[matches[-1]]}"
            )
        names += [name for name in matches if not obstacles[name]]
    return names


def _converted(module: Any, basis: Basis | None) -> nn.Module:
    if type(module) is nn.Linear:
        return _dense(module.weight, module.bias, basis)
    if type(module) is nn.MultiheadAttention:
        return _attention(module, basis)
    settings = {name: getattr(module, name) for name in _CONVOLUTION_SETTINGS}
    slopes = module.weight.unflatten(0, (module.groups, -1)).movedim(1, -1).reshape(module.in_channels, -1)
    return _lines(lambda **options: _CONVOLUTIONS[type(module)](**settings, **options), slopes, module.bias, basis)


def _dense(weight: Tensor, bias: Tensor | None, basis: Basis | None) -> EdgeLayer:
    return _lines(lambda **options: KANLinear(*weight.T.shape, **options), weight.T, bias, basis)


def _lines(build: Callable[..., Any], slopes: Tensor, bias: Tensor | None, basis: Basis | None) -> EdgeLayer:
    like: dict[str, Any] = {"device": slopes.device, "dtype": slopes.dtype, "generator": torch.Generator()}
    layer = build(basis=basis, base="identity", bias=bias is not None, **like)
    for parameter, source in (layer.coefficients, slopes), (layer.base_weight, slopes), (layer.bias, bias):
        if source is not None:
            parameter.requires_grad_(source.requires_grad).detach().copy_(
                0 if parameter is layer.coefficients else source.detach()
            )
    return layer


def _attention(module: Any, basis: Basis | None) -> KANMultiheadAttention:
    settings = {
        name: getattr(module, name) for name in ("embed_dim", "num_heads", "dropout", "kdim", "vdim", "batch_first")
    }
    attention = KANMultiheadAttention(**settings, bias=module.in_proj_bias is not None, basis="linear", device="meta")
    apart = module.q_proj_weight, module.k_proj_weight, module.v_proj_weight
    weights = apart if module.in_proj_weight is None else module.in_proj_weight.chunk(3)
    biases = [None] * 3 if module.in_proj_bias is None else module.in_proj_bias.chunk(3)
    attention.q_proj, attention.k_proj, attention.v_proj = (
        _dense(*pair, basis) for pair in zip(weights, biases, strict=True)
    )
    attention.out_proj = _dense(module.out_proj.weight, module.out_proj.bias, basis)
    return attention


def _leave_fused_paths(model: nn.Module) -> None:
    """In evaluation, torch's encoders would read their parts' weights and never call them."""
    for module in model.modules():
        if any(isinstance(inner, EdgeLayer) for inner in module.modules()):
            if isinstance(module, nn.TransformerEncoderLayer):
                module.activation_relu_or_gelu = 0
            if isinstance(module, nn.TransformerEncoder):
                module.use_nested_tensor = False
