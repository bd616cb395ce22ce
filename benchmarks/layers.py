"""Layer speed: against the peers, on awkward shapes, and for the other bases."""

import argparse
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from peers import cubic_peers, mlp, stack
from timing import inference, medians, print_header, print_row, training_step

import kanopy as kp

MODES = {"Training step": training_step, "Inference": inference}


class Shape(NamedTuple):
    widths: Sequence[int]
    grid: int
    rows: int

    def __str__(self) -> str:
        return f"[{','.join(map(str, self.widths))}] / {self.grid} / {self.rows}"

    def data(self, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.rand(self.rows, self.widths[0], dtype=dtype) * 2 - 1

    def multiply_adds(self, degree: int = 3) -> int:
        return self.rows * (degree + 2) * sum(inputs * outputs for inputs, outputs in pairwise(self.widths))


SHAPES = [
    Shape([2, 5, 1], 5, 1000),
    Shape([2, 5, 1], 50, 1000),
    Shape([16, 32, 1], 10, 4096),
    Shape([16, 32, 1], 10, 1),
    Shape([784, 64, 10], 5, 256),
    Shape([256, 256, 256], 5, 512),
    Shape([256, 256, 256], 32, 512),
]


def ours(widths: Sequence[int], basis: kp.Basis, dtype: torch.dtype = torch.float32) -> torch.nn.Module:
    return stack(widths, lambda inputs, outputs: kp.nn.KANLinear(inputs, outputs, basis, dtype=dtype))


def against_peers() -> None:
    libraries = ["inkan", "flashkan", "efficient-kan", "pykan"]
    for title, mode in MODES.items():
        print_header(
            f"{title}, ms", ["Widths / intervals / rows", "Kanopy", *libraries, "Speed-up", "MLP", "No bias", "`KAN`"]
        )
        ratios = []
        for shape in SHAPES:
            models = {"ours": ours(shape.widths, kp.BSpline(shape.grid)), "mlp": mlp(shape.widths)}
            models["no bias"] = stack(shape.widths, partial(kp.nn.KANLinear, basis=kp.BSpline(shape.grid), bias=False))
            models["KAN"] = kp.KAN(shape.widths, kp.BSpline(shape.grid))
            models |= cubic_peers(shape.widths, shape.grid)
            times = medians({name: mode(model, shape.data()) for name, model in models.items()})
            best = [min(time for name, time in times.items() if name.startswith(library)) for library in libraries]
            ratios.append(min(best) / times["ours"])
            beside = [1e3 * times[name] for name in ("mlp", "no bias", "KAN")]
            print_row([shape, *(1e3 * duration for duration in (times["ours"], *best)), f"{ratios[-1]:.2f}x", *beside])
        print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(ratios):.1f}x")


def awkward_cases() -> None:
    ragged = {2: 3, 5: 7, 16: 17, 32: 33, 784: 781, 64: 67, 256: 259}
    print_header(
        "Time per multiply-add relative to the plain case (training step / inference)",
        ["Plain case", "Ragged widths", "Uneven knots", "float64", "Degree 5"],
    )
    for shape in SHAPES:
        odd = shape._replace(widths=[ragged.get(width, width) for width in shape.widths])
        knots = np.sin(np.linspace(-np.pi / 2, np.pi / 2, shape.grid + 1))
        cases = {
            "plain": (shape, kp.BSpline(shape.grid), torch.float32),
            "ragged": (odd, kp.BSpline(shape.grid), torch.float32),
            "uneven": (shape, kp.BSpline(knots=knots), torch.float32),
            "float64": (shape, kp.BSpline(shape.grid), torch.float64),
            "degree": (shape, kp.BSpline(shape.grid, degree=5), torch.float32),
        }
        columns = []
        for mode in MODES.values():
            times = medians(
                {name: mode(ours(s.widths, b, dtype), s.data(dtype)) for name, (s, b, dtype) in cases.items()}
            )
            plain, *others = (times[name] / s.multiply_adds(b.degree) for name, (s, b, _) in cases.items())
            columns.append([seconds / plain for seconds in others])
        print_row([shape, *(f"{train:.2f} / {infer:.2f}" for train, infer in zip(*columns, strict=True))])


class PlainPolynomials(torch.nn.Module):
    """A degree 4 layer as it is usually written, with the base term in the same matrix product."""

    def __init__(self, inputs: int, outputs: int, step: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.step, self.linear = step, torch.nn.Linear(6 * inputs, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        t = x.tanh()
        terms = [torch.ones_like(t), t]
        for n in range(1, 4):
            terms.append(self.step(n, t, terms[-1], terms[-2]))
        return self.linear(torch.cat([*terms, torch.nn.functional.silu(x)], dim=1))


class PlainBumps(torch.nn.Module):
    def __init__(self, inputs: int, outputs: int, trainable: bool) -> None:
        super().__init__()
        starts = (torch.arange(-3, 5) * 0.4 - 1).unsqueeze(1).repeat(1, inputs)
        self.starts, self.ends = (torch.nn.Parameter(edge, trainable) for edge in (starts, starts + 1.6))
        self.linear, self.base = torch.nn.Linear(8 * inputs, outputs), torch.nn.Linear(inputs, outputs, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        height = 4 / (self.ends - self.starts).square()
        bumps = ((x.unsqueeze(1) - self.starts).relu() * (self.ends - x.unsqueeze(1)).relu() * height).square()
        return self.linear(bumps.flatten(1)) + self.base(torch.nn.functional.silu(x))


def other_bases() -> None:
    pairs = {
        "Chebyshev": (kp.Chebyshev(), lambda i, o: PlainPolynomials(i, o, lambda n, t, p, q: 2 * t * p - q)),
        "Legendre": (
            kp.Legendre(),
            lambda i, o: PlainPolynomials(i, o, lambda n, t, p, q: (2 * n + 1) / (n + 1) * t * p - n / (n + 1) * q),
        ),
        "ReLU": (kp.ReLUBasis(), lambda i, o: PlainBumps(i, o, False)),
        "ReLU, trainable": (kp.ReLUBasis(trainable=True), lambda i, o: PlainBumps(i, o, True)),
    }
    print_header("Speed-up over plain PyTorch (training step / inference)", ["Widths / rows", *pairs])
    for shape in (SHAPES[0], *SHAPES[2:6]):
        cells = []
        for basis, plain_layer in pairs.values():
            models = {"ours": ours(shape.widths, basis), "plain": stack(shape.widths, plain_layer)}
            runs = [
                medians({name: mode(model, shape.data()) for name, model in models.items()}) for mode in MODES.values()
            ]
            cells.append(" / ".join(f"{times['plain'] / times['ours']:.1f}x" for times in runs))
        print_row([f"{list(shape.widths)} / {shape.rows}".replace(", ", ","), *cells])


if __name__ == "__main__":
    parts = {"peers": against_peers, "awkward": awkward_cases, "bases": other_bases}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    torch.manual_seed(0)
    for part in [only] if only else parts:
        parts[part]()
