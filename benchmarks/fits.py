"""Accuracy and time of whole fits, beside pykan; and how they grow with the rows."""

import argparse
import contextlib
import io
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from timing import print_header, print_row

import kanopy as kp

PYKAN_STEPS = 50  # of L-BFGS on each grid


class Problem(NamedTuple):
    name: str
    function: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    widths: list[int]
    degree: int
    rows: int
    grids: list[int]

    def data(self, seed: int) -> list[torch.Tensor]:
        """Training inputs and targets, then those of 1000 fresh rows."""
        x = torch.rand(self.rows + 1000, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(seed)) * 2 - 1
        y = self.function(*x.T).unsqueeze(1)
        return [x[: self.rows], y[: self.rows], x[self.rows :], y[self.rows :]]


PROBLEMS = [
    Problem(
        "exp(sin(pi x) + y^2)",
        lambda x, y: ((torch.pi * x).sin() + y**2).exp(),
        [2, 1, 1],
        3,
        1000,
        [3, 5, 10, 20, 50, 100],
    ),
    Problem("abs(x - cos y)", lambda x, y: (x - y.cos()).abs(), [2, 4, 1], 4, 3000, [3, 5, 10, 20]),
]


def fit_ours(problem: Problem, x: torch.Tensor, y: torch.Tensor, seed: int) -> torch.nn.Module:
    model = kp.KAN(problem.widths, kp.BSpline(degree=problem.degree), seed=seed, dtype=torch.float64)
    kp.fit(model, x, y, grids=problem.grids)
    return model


def fit_pykan(problem: Problem, x: torch.Tensor, y: torch.Tensor, seed: int) -> torch.nn.Module:
    import kan

    torch.set_default_dtype(torch.float64)
    dataset = {"train_input": x, "train_label": y, "test_input": x[:10], "test_label": y[:10]}
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model = kan.KAN(list(problem.widths), problem.grids[0], problem.degree, seed=seed, auto_save=False)
        for index, grid in enumerate(problem.grids):
            if index:
                model.get_act(x)
                model = model.refine(grid)
                model.auto_save = False  # refining turns it back on
            model.fit(dataset, opt="LBFGS", steps=PYKAN_STEPS)
    torch.set_default_dtype(torch.float32)
    return model


def trial(fit: Callable[..., torch.nn.Module], problem: Problem, seed: int) -> tuple[float, float]:
    """Test RMSE and seconds."""
    x, y, test_x, test_y = problem.data(seed)
    start = time.perf_counter()
    model = fit(problem, x, y, seed)
    seconds = time.perf_counter() - start
    return (model(test_x) - test_y).square().mean().sqrt().item(), seconds


def against_pykan(pykan_seeds: int) -> None:
    print_header("Whole fits", ["Function", "Library", "Test RMSE of each seed, sorted", "Median seconds", "Speed-up"])
    for problem in PROBLEMS:
        trial(fit_ours, problem, 0)  # loads the kernels
        ours, theirs = [], []
        for seed in range(10):
            ours.append(trial(fit_ours, problem, seed))
            theirs += [trial(fit_pykan, problem, seed)] if seed < pykan_seeds else []
        slow = statistics.median(seconds for _, seconds in theirs)
        for library, results in ("Kanopy", ours), ("pykan", theirs):
            errors, times = zip(*results, strict=True)
            seconds = statistics.median(times)
            print_row(
                [
                    problem.name,
                    library,
                    " ".join(f"{error:.1e}" for error in sorted(errors)),
                    seconds,
                    f"{slow / seconds:.0f}x",
                ]
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pykan-seeds", type=int, default=3)
    against_pykan(parser.parse_args().pykan_seeds)
