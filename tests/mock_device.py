"""A device called "mock" that holds CPU data, and refuses what CUDA refuses: mixed devices, NumPy and CPU generators.

Import this before building anything, in a process of its own, then pass device="mock". `is_cpu` and `is_cuda` are
both False, so code for `device.type == "cuda"`, autocast and torch.compile are not covered. With MOCK_LACKS_FLOAT64
set, it refuses that dtype, as Apple's GPUs do.
"""

import os

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("mock")
torch.autograd.set_multithreading_enabled(False)
DEVICE, aten = torch.device("mock", 0), torch.ops.aten
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Mock(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        if held.dtype == torch.float64 and "MOCK_LACKS_FLOAT64" in os.environ:
            raise TypeError("the mock device has no float64")
        self = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        self.held = held
        return self

    def __tensor_flatten__(self):  # with this, Module.to swaps parameters, and `held` goes with them
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return Mock(inner["held"])

    def __repr__(self):
        return f"Mock({self.held})"

    def tolist(self):
        return self.held.tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert a mock tensor to numpy")
        return self.held.numpy(force=True).copy()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, *args, **(kwargs or {}))


def _run(op, *args, **kwargs):
    checked = args[:1] + args[2:] if op.overloadpacket in _INDEXING and isinstance(args[0], Mock) else args
    for tensor in tree_leaves((checked, kwargs)) if op is not aten.copy_.default else ():
        if isinstance(tensor, torch.Generator):
            raise RuntimeError(f"{op}: a CPU generator")
        is_on_cpu = isinstance(tensor, torch.Tensor) and not isinstance(tensor, Mock)
        if is_on_cpu and (tensor.ndim or (tensor is args[0] and op._schema.is_mutable)):
            raise RuntimeError(f"{op}: tensors on mock and on cpu")
    given = {
        id(getattr(value, "held", value)): value for value in tree_leaves((args, kwargs)) if torch.is_tensor(value)
    }
    stays = torch.device(kwargs.get("device") or DEVICE).type == "mock"
    args, kwargs = tree_map(lambda value: value.held if isinstance(value, Mock) else value, (args, kwargs))
    result = op(*args, **(kwargs | {"device": torch.device("cpu")} if "device" in kwargs else kwargs))

    def wrap(each):
        if not torch.is_tensor(each) or not stays:
            return each
        if op._schema.is_mutable and id(each) in given:
            old = given[id(each)]
            if isinstance(old, Mock) and (old.shape, old.stride()) != (each.shape, each.stride()):
                with torch.utils._mode_utils.no_dispatch(), torch._C._SetExcludeDispatchKeyGuard(_META, False):
                    torch._C._set_meta_in_tls_dispatch_include(True)
                    try:
                        old.set_(old.untyped_storage(), each.storage_offset(), each.shape, each.stride())
                    finally:
                        torch._C._set_meta_in_tls_dispatch_include(False)
            return old
        return Mock(each)

    return tree_map(wrap, result)


def _copy(source, target, non_blocking=False):
    getattr(target, "held", target).copy_(getattr(source, "held", source))
    return target


_META = torch._C.DispatchKey.Meta
_library = torch.library.Library("aten", "IMPL")
_library.impl("_copy_from", _copy, "PrivateUse1")
_FACTORIES = "empty.memory_format empty_strided arange arange.start arange.start_step eye eye.m linspace logspace"
for _name in (*_FACTORIES.split(), "randperm", "tril_indices", "triu_indices"):
    _op = getattr(getattr(aten, _name.split(".")[0]), (_name + ".default").split(".")[1])
    _library.impl(_op, lambda *args, _op=_op, **kwargs: _run(_op, *args, **kwargs), "PrivateUse1")
