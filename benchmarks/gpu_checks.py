"""Every GPU path against the reference. The tests run these in Triton's interpreter, and gpu.py on a real device."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

import kanopy as kp

UNEVEN = torch.rand(11, 31, generator=torch.Generator().manual_seed(0)).add(0.2).cumsum(1) / 10 - 1.2
# Rows, inputs and outputs that fill no tile, on both sides of the switch from expanding to gathering.
DENSE = {
    "cubic": (150, 11, 37, kp.BSpline(), {}),
    "one output, no base": (300, 1, 1, kp.BSpline(9, 5), {"base": None, "bias": False}),
    "steps": (5, 3, 130, kp.BSpline(4, 0), {"base": "identity"}),
    "bumps": (70, 3, 4, kp.ReLUBasis(), {}),
    "large grid": (270, 2, 131, kp.BSpline(80, 2), {}),
    "uneven knots for each input": (33, 11, 5, kp.BSpline(knots=UNEVEN), {}),
}


def results(layer: Any, x: torch.Tensor, order: int) -> list[torch.Tensor]:
    """The output, and the gradients of a sum over its derivatives."""
    x = x.clone().requires_grad_()
    y = values = layer(x)
    for _ in range(order - 1):
        (values,) = torch.autograd.grad(values.sin().sum(), x, create_graph=True)
    mix = torch.arange(values.numel(), device=x.device).view(values.shape).cos().to(values.dtype)
    return [y, *torch.autograd.grad(values, [x, *layer.parameters()], mix, materialize_grads=True)]


def compare(layer: Any, shape: tuple[int, ...], device: str, order: int = 1, half: Any = None) -> None:
    x = 1.4 * torch.rand(shape, generator=torch.Generator().manual_seed(1)) * 2 - 1.4
    reference = copy.deepcopy(layer).double()
    reference.backend = "reference"
    with torch.autocast(device, half, enabled=half is not None):
        got = results(layer.to(device), x.to(device), order)
    for ours, expected in zip(got, results(reference, x.double(), order), strict=True):
        tolerance = (3e-2 if half else 3e-4) * expected.abs().max().item()
        torch.testing.assert_close(ours.cpu().double(), expected, rtol=0, atol=tolerance + 1e-12)


def dense(name: str, backend: str, device: str, **options: Any) -> None:
    rows, inputs, outputs, basis, settings = DENSE[name]
    compare(kp.nn.KANLinear(inputs, outputs, basis, backend=backend, **settings), (rows, inputs), device, **options)


def convolution(backend: str, device: str) -> None:
    layer = kp.nn.KANConv2d(4, 6, 3, stride=(2, 1), padding=1, groups=2, backend=backend)
    compare(layer, (3, 4, 7, 5), device)


def wild_rows(backend: str, device: str) -> None:
    for grid in 5, 80:
        layer, x = (
            kp.nn.KANLinear(2, 3, kp.BSpline(grid), backend=backend, device=device),
            torch.ones(6, 2, device=device),
        )
        x[:4, 0] = torch.tensor([torch.nan, torch.inf, -torch.inf, 1e30])
        y, gradient, *_ = results(layer, x, 1)
        assert y[3:].isfinite().all() and gradient[4:].isfinite().all() and y[0].isnan().all()
        torch.testing.assert_close(y[4:], layer(x[4:]))


def checks(backend: str, device: str) -> Iterator[tuple[str, Callable[[], None]]]:
    for name in DENSE:
        yield name, partial(dense, name, backend, device)
    for name in "cubic", "uneven knots for each input":
        yield f"{name}, second derivatives", partial(dense, name, backend, device, order=2)
    for name, half in ("cubic", torch.float16), ("cubic", torch.bfloat16), ("large grid", torch.float16):
        yield f"{name}, {half}", partial(dense, name, backend, device, half=half)
    yield "convolution", partial(convolution, backend, device)
    yield "NaN and infinity", partial(wild_rows, backend, device)
