"""How often a formula is recovered from 1000 rows, by Kanopy and by Operon.

The file lists formulas in the columns name, formula and ranges; the last holds low:high for each of x1, x2, ...
"""

import argparse
import csv
import os
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import sympy
from timing import print_header, print_row

import kanopy as kp
from kanopy.functions import parse_formula

OPERON_SECONDS = 15


def kanopy(x: Any, y: Any, noise: float, seed: int) -> Any:
    return kp.discover(x, y, seed=seed, progress=False).expression


def operon(x: Any, y: Any, noise: float, seed: int) -> Any:
    """It is told the noise level, and gets every core. On exact data its most accurate formula is taken."""
    from pyoperon.sklearn import SymbolicRegressor

    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,square,sqrt,exp,log,sin,cos,tanh,abs,asin,constant,variable",
        objectives=["r2", "length"],
        optimizer_iterations=10,
        max_length=30,
        generations=10**6,
        max_evaluations=10**12,
        max_time=OPERON_SECONDS,
        model_selection_criterion="minimum_description_length" if noise else "mean_squared_error",
        uncertainty=[noise or 1.0],
        n_threads=os.cpu_count(),
        random_state=seed,
    ).fit(np.asfortranarray(x), y)
    return parse_formula(model.get_model_string(model.model_, 20, [f"x{n + 1}" for n in range(x.shape[1])]))


def trial(method: Any, row: dict[str, str], noise: float, seed: int) -> tuple[float, bool, float]:
    """The error against clean fresh values over their deviation, whether the size is in bounds, and the seconds."""
    truth = parse_formula(row["formula"])
    low, high = np.array([span.split(":") for span in row["ranges"].split()], float).T
    generator = np.random.default_rng([seed, 1])
    x, fresh_x = generator.uniform(low, high, (2, 1000, len(low)))
    y, fresh_y = map(kp.to_numpy(truth), (x, fresh_x))
    start = time.perf_counter()
    found = method(x, y + generator.normal(0, noise * y.std(), len(y)), noise * y.std(), seed)
    seconds = time.perf_counter() - start
    with np.errstate(all="ignore"):
        error = np.sqrt(np.mean((kp.to_numpy(found)(fresh_x) - fresh_y) ** 2)) / fresh_y.std()
    return float(error), sympy.count_ops(found) <= 2 * sympy.count_ops(truth) + 6, seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--noise", type=float, default=0, help="as a share of the target's deviation")
    parser.add_argument("--libraries", nargs="+", choices=["kanopy", "operon"], default=["kanopy", "operon"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rows = list(csv.DictReader(arguments.file.read_text().splitlines()))
    strict, loose = (3e-3, 3e-3) if arguments.noise else (1e-8, 1e-5)
    kp.discover(np.arange(10), np.arange(10))  # compiles or loads the machine
    title = f"{arguments.file.name}, {len(rows)} formulas, noise {arguments.noise:g}"
    print_header(title, ["Library", "Recovered", f"Within {loose:g}, any size", "Median s", "Longest s", "Missed"])
    for name in arguments.libraries:
        results = [trial(globals()[name], row, arguments.noise, arguments.seed) for row in rows]
        missed = [
            row["name"]
            for row, (error, is_small, _) in zip(rows, results, strict=True)
            if not (error < strict and is_small)
        ]
        errors, _, seconds = zip(*results, strict=True)
        close = sum(error < loose for error in errors)
        print_row([name, len(rows) - len(missed), close, statistics.median(seconds), max(seconds), " ".join(missed)])
