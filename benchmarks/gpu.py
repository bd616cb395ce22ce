"""On a GPU: check every kernel, run each feature, and time a training step against the peers that are installed.

It needs no installation of Kanopy. A failure is printed and the rest still runs; the exit status counts them.
"""

import argparse
import importlib.util
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent / "src"))

import numpy as np
import torch
from gpu_checks import checks
from timing import medians, print_header, print_row, training_step

import kanopy as kp

SHAPES = [([784, 64, 10], 5, 256), *(([1024] * 3, grid, 8192) for grid in (5, 32, 128))]
CHECK_SECONDS, SECONDS = 200, 410  # after which no further check, and no further timing, is started
PEERS = {"inkan": ("inkan", "KANLayer"), "flashkan": ("flashkan", "KANLayer")}


def features(device: str) -> Iterator[tuple[str, Callable[[], None]]]:
    x = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    y = np.sin(2 * x[:, 0]) + x[:, 1] ** 2

    def check(model: Any, error: float) -> None:
        assert {tensor.device.type for tensor in model.state_dict().values()} == {device}
        assert np.abs(kp.predict(model, x)[:, 0] - y).mean() < error

    def fit(optimizer: Any) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for _ in range(2):
                model = kp.KAN([2, 3, 1], seed=0, device=device)
                kp.fit(model, x, y, optimizer=optimizer, checkpoint=Path(folder) / "c")
                check(model, 0.1)

    def edit_and_save() -> None:
        kp.fit(model := kp.KAN([2, 1], seed=0, device=device), x, y)
        check(model := kp.refine(model, x, 10), 0.01)
        check(model := kp.prune(model, x), 0.01)
        check(model := kp.auto_symbolic(model, x, y), 1e-4)
        with tempfile.TemporaryDirectory() as folder:
            kp.save(model, Path(folder) / "m")
            check(kp.load(Path(folder) / "m").to(device), 1e-4)

    def solve() -> None:
        problem = kp.pde.Problem(
            {"x": (0, 1), "t": (0, 1)}, "u_t = u_xx/10", {"boundary": "u = 0", "t = 0": "u = sin(pi*x)"}
        )
        assert kp.pde.solve(problem, device=device).predict([[0.5, 0]]).round(5) == 1
        network = kp.KAN([2, 8, 1], kp.BSpline(3, 7), None, seed=0)
        assert kp.pde.solve(problem, network, tolerance=1e-3, time_limit=30, device=device).converged

    def estimator() -> None:
        assert kp.KANRegressor(steps=300, device=device).fit(x, y).score(x, y) > 0.99

    for optimizer in "lm", kp.LBFGS(5), kp.Adam(20):
        yield f"fit and resume, {optimizer}", partial(fit, optimizer)
    yield from {"refine, prune, name, save": edit_and_save, "solve": solve, "estimator": estimator}.items()


def captured(backend: str, grid: int) -> None:
    """A step in a CUDA graph, which forbids waiting for the device, gives the gradient that a plain one gives."""
    layer, x = kp.nn.KANLinear(40, 50, kp.BSpline(grid), backend=backend, device="cuda"), torch.randn(300, 40).cuda()
    expected = torch.autograd.grad(layer(x).square().sum(), layer.coefficients)[0]
    graphed = torch.cuda.make_graphed_callables(layer, (torch.zeros_like(x),))
    torch.testing.assert_close(torch.autograd.grad(graphed(x).square().sum(), layer.coefficients)[0], expected)


class DenseBaseline(torch.nn.Module):
    """Even cubic B-splines in closed form and one matrix product, for `torch.compile` to fuse."""

    def __init__(self, inputs: int, outputs: int, grid: int) -> None:
        super().__init__()
        self.grid, self.curves, self.base = (
            grid,
            torch.nn.Linear(inputs * (grid + 3), outputs),
            torch.nn.Linear(inputs, outputs),
        )

    @torch.compile(dynamic=False)
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        away = ((x.unsqueeze(2) + 1) * (self.grid / 2) + 1 - torch.arange(self.grid + 3, device=x.device)).abs()
        values = ((2 - away).relu() ** 3 - 4 * (1 - away).relu() ** 3) / 6
        return self.curves(values.flatten(1)) + self.base(torch.nn.functional.silu(x))


def layers(backends: list[str]) -> dict[str, Callable[[int, int, int], torch.nn.Module]]:
    found: dict[str, Any] = {
        f"Kanopy, {backend}": lambda i, o, grid, backend=backend: kp.nn.KANLinear(
            i, o, kp.BSpline(grid), backend=backend
        )
        for backend in backends
    }
    found["compiled dense"] = DenseBaseline
    for name, (module, layer) in PEERS.items():
        if importlib.util.find_spec(module):
            found[name] = getattr(importlib.import_module(module), layer)
    return found


def time_step(name: str, layer: Any, widths: list[int], grid: int, rows: int) -> None:
    torch._dynamo.reset()
    model = torch.nn.Sequential(*(layer(*pair, grid) for pair in pairwise(widths))).cuda()
    step = training_step(model, 2 * torch.rand(rows, widths[0], device="cuda") - 1)
    for precision in "ieee", "tf32":
        torch.backends.cuda.matmul.fp32_precision = precision
        seconds = medians({name: lambda: (step(), torch.cuda.synchronize())}, rounds=3)[name]
        torch.cuda.reset_peak_memory_stats()
        step()
        print_row(
            [f"{widths} / {grid} / {rows}", name, precision, 1000 * seconds, torch.cuda.max_memory_allocated() / 2**20]
        )


def main(device: str) -> int:
    start, failures = time.perf_counter(), 0

    def attempt(name: str, work: Callable[[], None], is_ours: bool = True, limit: float = CHECK_SECONDS) -> str:
        nonlocal failures
        if time.perf_counter() - start > limit:
            return "out of time"
        try:
            work()
        except Exception:
            failures += is_ours
            print(f"{name}:", traceback.format_exc(-4), file=sys.stderr)
            return "FAILED"
        return "passed"

    backends = ["triton", "torch"] if device == "cuda" else ["torch"]
    print_header(f"Checks on {torch.cuda.get_device_name() if device == 'cuda' else device}", ["Check", "Result"])
    work = [(f"{backend}: {name}", check) for backend in backends for name, check in checks(backend, device)]
    if device == "cuda":
        work += [
            (f"{backend}: CUDA graph, grid {grid}", partial(captured, backend, grid))
            for backend in backends
            for grid in (5, 80)
        ]
    for name, check in (*work, *features(device)):
        print_row([name, attempt(name, check)])
    if device == "cuda":
        print_header("A training step", ["Widths / intervals / rows", "Layers", "float32 products", "ms", "Peak MB"])
        for shape in SHAPES:
            for name, layer in layers(backends).items():
                if (
                    result := attempt(name, partial(time_step, name, layer, *shape), "Kanopy" in name, SECONDS)
                ) != "passed":
                    print_row([shape, name, result, "", ""])
    return failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu runs only what needs no GPU")
    if (device := parser.parse_args().device) == "cuda" and not torch.cuda.is_available():
        sys.exit("torch sees no CUDA device")
    sys.exit(main(device))
