"""What can be known of the GPU paths without a GPU. Triton runs in other processes, as it reads its mode on import."""

from pathlib import Path

import gpu_checks
import pytest
import torch
from support import every_basis, run_python

import kanopy as kp
from kanopy.kernels import chunked

BENCHMARKS = str(Path(gpu_checks.__file__).parent)
CHECKS = dict(gpu_checks.checks("torch", "cpu"))


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunked, "_NUMBERS_AT_ONCE", 5000)


@pytest.mark.parametrize("name", CHECKS)
def test_pytorch_in_chunks(name):
    CHECKS[name]()


@every_basis
def test_pytorch_in_chunks_keeps_no_basis_values(basis):
    layer, saved = kp.nn.KANLinear(7, 3, basis, backend="torch"), []
    gpu_checks.compare(layer, (90, 7), "cpu")
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each.numel()), lambda each: each):
        layer(torch.rand(1000, 7))
    assert max(saved) == 7000
    torch.compiler.reset()
    x, compiled = torch.rand(9, 7), torch.compile(layer, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(gpu_checks.results(compiled, x, 1), gpu_checks.results(layer, x, 1))


def test_triton_is_refused_where_it_cannot_run():
    with pytest.raises(ValueError, match="on a GPU"):
        kp.nn.KANLinear(2, 2, backend="triton")(torch.rand(3, 2))


def test_triton_in_its_interpreter():
    pytest.importorskip("triton")
    code = """
        import sys
        sys.path.append(sys.argv[1])
        import gpu_checks
        for name, check in gpu_checks.checks("triton", "cpu"):
            print(name, file=sys.stderr)
            check()
    """
    assert "NaN and infinity" in run_python(code, BENCHMARKS, TRITON_INTERPRET="1").stderr


@pytest.mark.parametrize(("capability", "most_shared", "half"), [(80, 163, "float32"), (90, 227, "bfloat16")])
def test_triton_compiles_ahead_of_time(capability, most_shared, half, tmp_path):
    """Each launch that the launchers make is compiled in place of being run."""
    pytest.importorskip("triton")
    code = """
        import sys
        import torch, triton
        from triton.backends.compiler import GPUTarget
        from triton.runtime.jit import JITFunction, mangle_type
        import kanopy as kp
        from kanopy.kernels import Operands
        from kanopy.kernels.gpu import launch

        def compile_instead(kernel, *arguments, grid, warmup, num_stages, num_warps, **constants):
            given = dict(zip(kernel.arg_names, arguments))
            constants |= {name: None for name, each in given.items() if each is None or repr(each) == "1"}
            types = {name: "constexpr" if name in constants else mangle_type(given[name]) for name in kernel.arg_names}
            source = triton.compiler.ASTSource(kernel, types, constants)
            options = {"num_stages": num_stages, "num_warps": num_warps}
            compiled = triton.compile(source, GPUTarget("cuda", int(sys.argv[1]), 32), options)
            print(kernel.fn.__module__, kernel.fn.__name__, len(compiled.asm["cubin"]), compiled.metadata.shared)

        JITFunction.run = compile_instead
        for grid in 5, 128:
            layer, x, half = kp.nn.KANLinear(16, 128, kp.BSpline(grid)), torch.rand(8, 16), getattr(torch, sys.argv[2])
            edges = layer.edges()._replace(half=None if half == torch.float32 else half)
            operands = Operands(x, *layer.weights(), None if edges.half else x, torch.rand(8, 128))
            with torch.no_grad():
                launch.forward(edges, operands), launch.backward(edges, operands, True, True)
        launch._expand(edges.basis, x)
    """
    lines = [
        each.split() for each in run_python(code, capability, half, TRITON_CACHE_DIR=str(tmp_path)).stdout.splitlines()
    ]
    assert len({tuple(each[:2]) for each in lines}) == 7
    assert all(int(size) > 1000 and int(shared) <= most_shared * 1024 for *_, size, shared in lines), lines
