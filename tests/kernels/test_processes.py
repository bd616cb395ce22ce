"""Threads, forks, caches and other machines."""

import copy
import platform
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import run_python

import kanopy as kp
from kanopy.kernels.cpu import threads

CHECK = """
    import torch, kanopy as kp
    layer, x = kp.nn.KANLinear(37, 70), torch.randn(500, 37, requires_grad=True)
    def results(backend):
        layer.backend = backend
        y = layer(x)
        return y, torch.autograd.grad(y.square().mean(), [x, *layer.parameters()])
    torch.testing.assert_close(results("numba"), results("reference"))
"""


def step(layer, x):
    return torch.autograd.grad(layer(x).square().sum(), list(layer.parameters()))


def test_four_threads_at_once():
    jobs = [(kp.nn.KANLinear(40, 20), torch.randn(900 + index, 40)) for index in range(4)]
    expected = [step(*job) for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(lambda job: step(*job), jobs * 20)), expected * 20)


@pytest.mark.parametrize("count", [1, 3, 7])
@pytest.mark.parametrize("has_openmp", [True, False])
def test_any_number_of_threads_gives_the_same_result(count, has_openmp, monkeypatch):
    layer, x = kp.nn.KANLinear(50, 20, dtype=torch.float64), torch.randn(1000, 50, dtype=torch.float64)
    plain = copy.deepcopy(layer)
    plain.backend = "reference"
    monkeypatch.setattr(torch, "get_num_threads", lambda: count)
    monkeypatch.setattr(threads, "_parallel", threads._parallel if has_openmp else None)
    torch.testing.assert_close(step(layer, x), step(plain, x))


def test_one_thread_means_one_thread():
    run_python("""
        import os, torch, kanopy as kp
        torch.set_num_threads(1)
        layer, x = kp.nn.KANLinear(64, 20), torch.randn(4000, 64)
        layer(x[:1])
        before = os.listdir("/proc/self/task") if os.path.exists("/proc") else None
        layer(x)
        assert torch.get_num_threads() == 1 and before in (None, os.listdir("/proc/self/task"))
    """)


@pytest.mark.skipif(platform.system() == "Windows", reason="has no fork")
def test_forked_children_and_loader_workers():
    run_python("""
        import multiprocessing, numpy, torch, kanopy as kp
        torch.set_grad_enabled(False)
        layer, x = kp.nn.KANLinear(64, 20), torch.randn(2000, 64)
        expected = layer(x).numpy()
        def agrees(_):
            return numpy.allclose(layer(x).numpy(), expected)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert all(pool.map_async(agrees, range(4)).get(60))
        assert all(torch.utils.data.DataLoader(range(4), collate_fn=agrees, num_workers=2, timeout=60))
    """)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx,+avx2,+fma"), ("x86-64", "")])
def test_older_processors_and_the_cache(cpu, features, tmp_path):
    environment = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(CHECK, **environment).stderr.count("compiling") == 1
    assert run_python(CHECK, **environment).stderr == ""


def test_no_writable_folder_for_the_cache():
    run_python(
        """
    import tempfile
    def refuse(*args, **kwargs):
        raise PermissionError
    tempfile.TemporaryFile = refuse  # how Numba tries a folder; file modes would not stop root
    """
        + CHECK
    )


def test_without_openmp_one_pool_serves_every_launch(monkeypatch):
    layer, x = kp.nn.KANLinear(50, 20), torch.randn(1000, 50)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(threads, "_parallel", None)
    layer(x)
    monkeypatch.setattr(ThreadPoolExecutor, "__init__", None)
    step(layer, x)


def test_a_damaged_cache_is_compiled_again(tmp_path):
    code = """
        import numpy, torch, kanopy as kp
        from kanopy.discovery.expressions import machine
        machine._raise_to(numpy.full(1, 3.0), 2.0, out := numpy.empty(1))
        print(out, kp.nn.KANLinear(4, 2, generator=torch.Generator().manual_seed(0))(torch.ones(4)).tolist())
    """
    expected = run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout
    for pattern, spoil in ("*.nbi", lambda _: b""), ("*.nbc", lambda old: old[:900] + bytes(900) + old[1800:]):
        for path in tmp_path.rglob(pattern):
            path.write_bytes(spoil(path.read_bytes()))
        done = run_python(code, NUMBA_CACHE_DIR=str(tmp_path))
        assert done.stdout == expected and "compiling" in done.stderr
    assert not run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr
