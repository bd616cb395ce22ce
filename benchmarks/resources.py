"""Memory, start-up time and growth with the rows. Each figure comes from a process of its own. Linux only."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import medians, print_header, print_row

import kanopy as kp

WIDTHS, ROWS = [784, 256, 256, 256, 256], 36_864


def peak_megabytes(work: Callable[[], object]) -> float:
    """The most memory that the process takes during the work, beyond what it held before."""

    def read(field: str) -> float:
        return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = read("VmRSS")
    work()
    return read("VmHWM") - before


def step_memory(name: str) -> list[float]:
    from peers import cubic_peers, mlp

    model = {"Kanopy": kp.KAN(WIDTHS), "MLP": mlp(WIDTHS), **cubic_peers(WIDTHS, 5)}[name]
    x = torch.rand(ROWS, WIDTHS[0]) * 2 - 1
    for rows in 100, 200:  # compiles for any number of rows
        model(x[:rows]).square().mean().backward()
    return [peak_megabytes(lambda: model(x).square().mean().backward())]


def lm_cost(rows: str) -> list[float]:
    x = torch.rand(int(rows), 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) * 2 - 1
    y = (x[:, 0] * x[:, 1]).exp() + (3 * x[:, 2]).sin() * x[:, 3]

    def fit(rows: int) -> None:
        kp.fit(
            kp.KAN([4, 6, 1], seed=0, dtype=torch.float64), x[:rows], y[:rows], optimizer=kp.LevenbergMarquardt(20, 0)
        )

    fit(200)
    start = time.perf_counter()
    return [peak_megabytes(lambda: fit(len(x))), time.perf_counter() - start]


def first_result(_: str) -> list[float]:
    start = time.perf_counter()
    layer = kp.nn.KANLinear(16, 32)
    y = layer(torch.rand(100, 16))
    forward = time.perf_counter() - start
    y.sum().backward()
    return [forward, time.perf_counter() - start]


def measure(job: Callable[[str], list[float]], argument: object = "", **environment: str) -> list[float]:
    command = [sys.executable, job.__code__.co_filename, job.__name__, str(argument)]
    output = subprocess.run(command, env=os.environ | environment, check=True, capture_output=True, text=True).stdout
    return [float(word) for word in output.split()]


def commands() -> None:
    """From the start of a process to its end, with the kernels' cache filled."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        x = np.random.default_rng(0).normal(size=(100, 8))
        kp.save(kp.KANRegressor(random_state=0).fit(x, x[:, 0] * x[:, 1]), "model.kan")
        np.savetxt("rows.csv", x, delimiter=",", header=",".join("abcdefgh"), comments="")
        lines = {
            "kanopy --help": ["-m", "kanopy", "--help"],
            "import torch": ["-c", "import torch"],
            "kanopy predict, 100 rows": ["-m", "kanopy", "predict", "model.kan", "rows.csv"],
        }
        run = partial(subprocess.run, check=True, capture_output=True)
        times = medians({name: partial(run, [sys.executable, *line]) for name, line in lines.items()}, rounds=2)
    print_header("Whole commands", ["Command", "Seconds"])
    for row in times.items():
        print_row(row)


def main() -> None:
    print_header(f"Forward and backward through {WIDTHS} on {ROWS} rows", ["Layers", "Peak MB", "Times the MLP's"])
    peaks = {
        name: measure(step_memory, name)[0] for name in ("MLP", "Kanopy", "inkan/auto", "flashkan", "efficient-kan")
    }
    for name, peak in peaks.items():
        print_row([name.split("/")[0], peak, peak / peaks["MLP"]])
    print_header("A fit of [4,6,1] with 25 Levenberg-Marquardt steps", ["Rows", "Working MB", "Seconds"])
    for rows in 10_000, 100_000, 1_000_000:
        print_row([rows, *measure(lm_cost, rows)])
    print_header("Seconds from importing torch", ["Cache", "First output", "First gradient"])
    with tempfile.TemporaryDirectory() as cache:
        for state in "Empty", "Filled":
            print_row([state, *measure(first_result, NUMBA_CACHE_DIR=cache)])
    commands()


if __name__ == "__main__":
    if sys.argv[1:]:
        print(*globals()[sys.argv[1]](sys.argv[2]))
    else:
        main()
