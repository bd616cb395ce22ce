"""KAN convolutions against convkan, and against expanding the basis in compiled PyTorch before a plain convolution."""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import convkan
import torch
from resources import measure, peak_megabytes
from timing import medians, print_header, print_row, training_step

import kanopy as kp


class Expanded(torch.nn.Module):
    """Cubic B-splines on even knots by their closed form, and SiLU, as the channels of one convolution."""

    def __init__(self, inputs: int, outputs: int, grid: int, axes: int = 2, channels_last: bool = False) -> None:
        super().__init__()
        self.grid, self.axes, self.channels_last = grid, axes, channels_last
        self.convolution = getattr(torch.nn, f"Conv{axes}d")(inputs * (grid + 4), outputs, 3)
        self.compile(dynamic=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = torch.nn.functional.pad(x, [1, 1] * self.axes)
        x = x.movedim(1, -1).unsqueeze(-1) if self.channels_last else x.unsqueeze(2)
        index = torch.arange(self.grid + 4).view(-1, *[1] * (0 if self.channels_last else self.axes))
        distance = ((x + 1) * (self.grid / 2) + 1 - index).abs()
        splines = ((2 - distance).relu() ** 3 - 4 * (1 - distance).relu() ** 3) / 6
        features = torch.where(index < self.grid + 3, splines, torch.nn.functional.silu(x))
        return self.convolution(features.flatten(-2).movedim(-1, 1) if self.channels_last else features.flatten(1, 2))


def ours(inputs: int, outputs: int, grid: int, axes: int = 2) -> torch.nn.Module:
    return getattr(kp.nn, f"KANConv{axes}d")(inputs, outputs, 3, padding=1, basis=kp.BSpline(grid))


LAYERS = {"Kanopy": ours, "baseline": Expanded, "baseline, channels last": partial(Expanded, channels_last=True)}


def reset_compiler() -> None:
    torch._dynamo.reset()
    torch._dynamo.config.recompile_limit = 64  # all baseline layers share one function


def thesis_network(layer: Callable[[int, int, int], torch.nn.Module]) -> torch.nn.Module:
    pool = torch.nn.MaxPool2d(2)
    head = torch.nn.Flatten(), torch.nn.Linear(24 * 49, 10)
    return torch.nn.Sequential(layer(1, 8, 2), pool, layer(8, 16, 4), pool, layer(16, 24, 4), *head)


def whole_network() -> None:
    layers = LAYERS | {
        "convkan": lambda i, o, grid: convkan.ConvKAN(
            i, o, 3, padding=1, grid_size=grid, enable_standalone_scale_spline=False
        ),
        "plain CNN": lambda i, o, _: torch.nn.Sequential(torch.nn.Conv2d(i, o, 3, padding=1), torch.nn.SiLU()),
    }
    reset_compiler()
    x = torch.rand(128, 1, 28, 28)
    inputs = {"contiguous": x, "channels last": x.to(memory_format=torch.channels_last)}
    times = medians(
        {
            f"{name}/{layout}": training_step(thesis_network(layers[name]), images)
            for name in layers
            for layout, images in inputs.items()
        },
        5,
    )
    best = {
        name: min(time for key, time in times.items() if key.startswith(name)) for name in layers if "," not in name
    }
    print_header("A training step of the thesis's network on 128 images", ["Layers", "ms", "Times Kanopy's"])
    for name, time in best.items():
        print_row([name, 1e3 * time, time / best["Kanopy"]])


class Case(NamedTuple):
    inputs: int
    outputs: int
    grid: int
    shape: tuple[int, ...]
    images: int

    def __str__(self) -> str:
        return f"{self.inputs}>{self.outputs} / {'x'.join(map(str, self.shape))} / {self.images} / {self.grid}"

    def step(self, name: str) -> Callable[[], object]:
        """Forward and backward on contiguous tensors, with the gradient of the input."""
        layer = LAYERS[name](self.inputs, self.outputs, self.grid, len(self.shape))
        x = (torch.rand(self.images, self.inputs, *self.shape) * 2 - 1).requires_grad_()
        cotangent = torch.randn(self.images, self.outputs, *self.shape)
        return lambda: torch.autograd.grad(layer(x), [x, *layer.parameters()], cotangent)


CASES = [
    Case(inputs, outputs, grid, shape, images)
    for inputs, outputs, shape, images in (
        (3, 32, (64, 64), 32),
        (64, 64, (16, 16), 32),
        (16, 32, (1024,), 32),
        (8, 16, (16, 16, 16), 8),
    )
    for grid in (5, 20)
]


def extra_memory(argument: str) -> list[float]:
    """The peak beyond the input, the output and their gradients. The input and the cotangent exist beforehand."""
    index, name = argument.split("/")
    case = CASES[int(index)]
    step = case.step(name)
    step()
    tensors = case.images * (case.inputs + case.outputs) * torch.Size(case.shape).numel() * 4 / 2**20
    return [peak_megabytes(step) - tensors]


def single_layers() -> None:
    columns = [
        "Channels / size / images / intervals",
        "Kanopy, ms",
        "Baseline, ms",
        "Speed-up",
        "Kanopy, MB",
        "Baseline, MB",
    ]
    print_header("Forward and backward through one layer", columns)
    for index, case in enumerate(CASES):
        reset_compiler()
        fast, *slow = medians({name: case.step(name) for name in LAYERS}, 5).values()
        # A fixed threshold makes malloc hand large blocks back, so that the peak counts those in use.
        lean, *large = (measure(extra_memory, f"{index}/{name}", MALLOC_MMAP_THRESHOLD_="65536")[0] for name in LAYERS)
        print_row([case, 1e3 * fast, 1e3 * min(slow), f"{min(slow) / fast:.1f}x", f"{lean:.1f}", f"{min(large):.1f}"])


if __name__ == "__main__":
    if sys.argv[1:]:
        print(*extra_memory(sys.argv[2]))
    else:
        whole_network()
        single_layers()
