"""What can be known of the GPU paths without a GPU. Triton runs in other processes, as it reads its mode on import."""

import copy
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
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor.numel()), lambda tensor: tensor):
        layer(torch.rand(1000, 7))
    assert max(saved) == 7000
    torch.compiler.reset()
    x, compiled = torch.rand(9, 7), torch.compile(layer, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(gpu_checks.results(compiled, x, 1), gpu_checks.results(layer, x, 1))


def test_triton_is_refused_where_it_cannot_run():
    with pytest.raises(ValueError, match="on a GPU"):
        kp.nn.KANLinear(2, 2, backend="triton")(torch.rand(3, 2))


@pytest.mark.parametrize(("dtype", "reach"), [(torch.bfloat16, 3), (torch.float16, 1000)], ids=str)
@pytest.mark.parametrize("backend", ["torch", "reference"])
@pytest.mark.parametrize("is_autocast", [False, True])
def test_half_precision_costs_only_its_own_rounding_on_a_fine_grid(dtype, reach, backend, is_autocast):
    for layer, shape in (
        (kp.nn.KANLinear(8, 4, kp.BSpline(500), backend=backend), (64, 8)),
        (kp.nn.KANConv1d(3, 4, 3, basis=kp.BSpline(500), backend=backend), (4, 3, 9)),
    ):
        layer.to(torch.float32 if is_autocast else dtype)
        x = (reach * (2 * torch.rand(shape) - 1)).to(dtype)
        with torch.autocast("cpu", dtype, enabled=is_autocast):
            y = layer(x.requires_grad_())
        exact = copy.deepcopy(layer).double()(wide := x.detach().double().requires_grad_())
        slopes = (torch.autograd.grad(values.sum(), at)[0] for values, at in ((y, x), (exact, wide)))
        for ours, expected in (y, exact), slopes:
            assert (ours - expected).norm() < torch.finfo(dtype).eps * expected.norm()


def test_a_convolution_on_a_gpu_is_a_matrix_product_and_so_follows_its_switch_for_tf32(monkeypatch):
    layer, x = kp.nn.KANConv2d(4, 6, (3, 2), padding=(4, 1), dilation=2, groups=2), torch.randn(3, 4, 2, 5)
    expected, layer.backend = gpu_checks.results(layer, x, 1), "torch"
    monkeypatch.delattr(torch.nn.functional, "conv2d")
    torch.testing.assert_close(gpu_checks.results(layer, x, 1), expected, rtol=1e-4, atol=1e-4)


def test_a_backend_is_no_part_of_a_saved_or_exported_model(tmp_path):
    model, x = kp.KAN([2, 3, 1], seed=0, backend="triton"), torch.rand(5, 2)
    kp.save(model, tmp_path / "m")
    kp.export(model, tmp_path / "m.onnx")
    assert (kp.predict(kp.load(tmp_path / "m"), x) == kp.predict(kp.KAN([2, 3, 1], seed=0), x)).all()


def test_the_default_optimiser_trains_a_model_on_triton():
    pytest.importorskip("triton")
    code = """
        import torch, kanopy as kp
        x, model = torch.rand(20, 2), kp.KAN([2, 3, 1], seed=0, backend="triton")
        assert kp.fit(model, x, x.sum(1)).optimizer == "lm"
        assert abs(kp.predict(model, x)[:, 0] - x.sum(1).numpy()).max() < 1e-2
    """
    run_python(code, TRITON_INTERPRET="1")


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


@pytest.mark.parametrize(("capability", "most_shared", "precision"), [(80, 163, "ieee"), (90, 227, "tf32")])
def test_triton_compiles_ahead_of_time(capability, most_shared, precision, tmp_path):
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
        torch.backends.cuda.matmul.fp32_precision = sys.argv[2]
        for grid in 5, 128:
            layer, x = kp.nn.KANLinear(16, 128, kp.BSpline(grid)), torch.rand(8, 16)
            edges, scale = layer.edges(), None if sys.argv[2] == "tf32" else x
            operands = Operands(x, *layer.weights(), scale, torch.rand(8, 128))
            with torch.no_grad():
                launch.forward(edges, operands), launch.backward(edges, operands, True, True)
        launch._expand(edges.basis, x)
    """
    lines = [
        line.split()
        for line in run_python(code, capability, precision, TRITON_CACHE_DIR=str(tmp_path)).stdout.splitlines()
    ]
    assert len({tuple(fields[:2]) for fields in lines}) == 7
    assert all(int(size) > 1000 and int(shared) <= most_shared * 1024 for *_, size, shared in lines), lines
