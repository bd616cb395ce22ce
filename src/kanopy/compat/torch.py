"""PyTorch's private interfaces."""

import ctypes
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Module
from torch.nn.modules import batchnorm, dropout

BatchNorm, Dropout = batchnorm._BatchNorm, dropout._DropoutNd  # the bases of all their kinds
is_autocast_anywhere = torch._C._is_any_autocast_enabled
is_in_func_transform = torch._C._are_functorch_transforms_active
outside_func_transforms = torch._C._DisableFuncTorch
_is_batched, _is_tracing = torch._C._functorch.is_legacy_batchedtensor, torch._C._is_tracing


def is_faked() -> bool:
    """Whether operations give fake tensors, which have no values to compare."""
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


def is_transformed(tensor: Tensor) -> bool:
    """Whether torch.func, forward mode or a tracer needs to see each operation on it."""
    return is_in_func_transform() or _is_batched(tensor) or forward_ad._current_level >= 0 or _is_tracing()


def version_of(tensor: Tensor) -> int:
    """It rises with each write in place, but for those through `.data`."""
    return 0 if tensor.is_inference() else tensor._version


def buffers_of(module: Module) -> dict[str, Tensor]:
    """This and the next two are many times quicker to read than a module's attributes."""
    return module._buffers  # type: ignore[return-value]


def parameters_of(module: Module) -> dict[str, Any]:
    return module._parameters


def children_of(module: Module) -> dict[str, Any]:
    """Unlike `named_children`, with every name of a child that has several."""
    return module._modules


def has_forward_hooks(module: Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def replace_tensors(module: Module, replacement: Callable[[Tensor], Tensor]) -> Module:
    return module._apply(replacement)


def bare_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """Without the checks for torch.func, which cost a small layer 3 microseconds."""
    return super(torch.autograd.Function, cast(Any, function)).apply


def openmp_parallel() -> Any:
    """`GOMP_parallel` on torch's own threads, if this build has GNU's interface."""
    parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if parallel is not None:
        parallel.argtypes, parallel.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
    return parallel
