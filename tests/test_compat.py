"""Each test fails if a new release of a library changes a private interface that Kanopy relies on."""

import ctypes
import platform
import sys

import numba
import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad

from kanopy.compat import numba as of_numba, torch as of_torch


def test_the_bases_of_batch_norm_and_dropout():
    assert all(issubclass(kind, of_torch.BatchNorm) for kind in (nn.BatchNorm1d, nn.BatchNorm3d, nn.SyncBatchNorm))
    assert all(issubclass(kind, of_torch.Dropout) for kind in (nn.Dropout, nn.Dropout2d, nn.AlphaDropout))


def test_autocast_is_seen():
    with torch.autocast("cpu"):
        assert of_torch.is_autocast_anywhere()
    assert not of_torch.is_autocast_anywhere()


def test_transforms_and_tracers_are_seen():
    x, seen = torch.ones(2), []

    def note(tensor):
        seen.append((of_torch.is_transformed(tensor), of_torch.is_in_func_transform(), of_torch.is_faked()))
        return 2 * tensor

    note(x), torch.func.vmap(note)(x), torch.jit.trace(note, x, check_trace=False)
    with forward_ad.dual_level():
        note(x)
    with FakeTensorMode():
        note(torch.ones(2))
    assert seen == [(0, 0, 0), (1, 1, 0), (1, 0, 0), (1, 0, 0), (0, 0, 1)]


def test_batched_gradients_are_seen():
    x, seen = torch.ones(2, requires_grad=True), []
    (y := 2 * x).register_hook(lambda gradient: seen.append(of_torch.is_transformed(gradient)))
    torch.autograd.grad(y, x, torch.eye(2), is_grads_batched=True)
    assert seen == [True]


def test_a_tensor_made_outside_the_transforms_outlives_them():
    made = []

    def make(x):
        with of_torch.outside_func_transforms():
            made.append(torch.ones(2))
        return x.sum()

    torch.func.grad(make)(torch.ones(2))
    assert torch.func.debug_unwrap(made[0]) is made[0]


def test_a_write_raises_the_version():
    x = torch.ones(2)
    assert of_torch.version_of(x) < of_torch.version_of(x.mul_(2))


def test_a_modules_own_dictionaries():
    norm = nn.BatchNorm1d(2)
    assert of_torch.buffers_of(norm)["running_mean"] is norm.running_mean
    assert of_torch.parameters_of(norm)["weight"] is norm.weight
    assert of_torch.children_of(nn.Sequential(norm, norm)) == {"0": norm, "1": norm}
    assert of_torch.replace_tensors(norm, torch.zeros_like).weight.sum() == 0


@pytest.mark.parametrize("register", [nn.Module.register_forward_hook, nn.Module.register_forward_pre_hook])
def test_hooks_are_seen(register):
    module = nn.ReLU()
    assert not of_torch.has_forward_hooks(module)
    register(module, print)
    assert of_torch.has_forward_hooks(module)


def test_moves_and_loads_pass_through_the_methods_that_layers_override():
    calls = []

    class Child(nn.Module):
        def _apply(self, fn, recurse=True):
            calls.append("move")

        def _load_from_state_dict(self, state, prefix, *rest):
            calls.append(prefix)

    nn.Sequential(Child()).double().load_state_dict({})
    assert calls == ["move", "0."]


def test_a_bare_apply_is_differentiable():
    class Twice(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, x: 2 * x)

    of_torch.bare_apply(Twice)(x := torch.ones((), requires_grad=True)).backward()
    assert x.grad == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other builds have no GNU OpenMP")
def test_torchs_threads_run_a_c_function():
    calls = []
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(calls.append)
    of_torch.openmp_parallel()(ctypes.cast(function, ctypes.c_void_p), 7, 2, 0)
    assert calls == [7, 7]


def test_numbas_target():
    triple, _, features = of_numba.target()
    assert triple.startswith(platform.machine().lower().replace("amd64", "x86_64")) and isinstance(features, str)


def twice(x):
    return 2 * x


def test_numbas_cache_is_written_read_and_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def hits():
        compiled = of_numba.cached_njit(twice)
        assert compiled(2) == 4
        return sum(compiled.stats.cache_hits.values())

    assert (hits(), hits()) == (0, 1)
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(entry.read_bytes() + b"?")
    assert hits() == 0
    signature = numba.int64(numba.int64)
    assert of_numba.cached_cfunc(twice, signature, **of_numba.NO_ALLOCATION).ctypes(3) == 6


def test_numbas_typing_reads_a_variant_as_constants():
    """This needs `AttributeTemplate` and `lower_constant`."""
    from kanopy.kernels.cpu.job import Variant
    from kanopy.kernels.cpu.primitives import language  # noqa: F401

    variant = Variant(8, 4, 3)
    assert numba.njit(lambda: variant.itemsize)() == 8
