"""The steps from a fitted network to a formula, and the time that each takes on a small and a larger network."""

import io
import runpy
import time
from pathlib import Path

import numpy as np
import sympy
from timing import medians, print_header, print_row

import kanopy as kp


def function_fitting() -> None:
    run = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "function_fitting.py"))["run"]
    run(seed=10)  # compiles or loads the kernels
    results = []
    for seed in range(10):
        start = time.perf_counter()
        results.append((run(seed), time.perf_counter() - start))
    right = sum(found.expression == sympy.sympify("Abs(x1 - cos(x2))") for found, _ in results)
    worst = [f"{max(getattr(found, name) for found, _ in results):.1e}" for name in ("refined_rmse", "named_rmse")]
    print_header("Function fitting, ten seeds", ["Right formula", "Worst RMSE, refined", "Named", "Longest s"])
    print_row([right, *worst, max(seconds for _, seconds in results)])


def steps(widths: list[int], rows: int) -> list[float]:
    x = np.random.default_rng(0).uniform(-1, 1, (rows, widths[0]))
    y = np.sin(x @ np.random.default_rng(1).normal(size=(widths[0], widths[-1])) / widths[0] ** 0.5)
    model = kp.KAN(widths, seed=0)
    kp.fit(model, x[:1000], y[:1000], optimizer=kp.LevenbergMarquardt(10), sparsity=1e-3)
    work = {
        "attribute": lambda: kp.attribute(model, x),
        "prune": lambda: kp.prune(model, x),
        "suggest_symbolic": lambda: kp.suggest_symbolic(model, x, (0, 0, 0)),
        "plot": lambda: kp.plot(model, x).savefig(io.BytesIO()),
    }
    return [1e3 * seconds for seconds in medians(work, 2).values()]


if __name__ == "__main__":
    function_fitting()
    print_header("Milliseconds", ["Widths / rows", "`attribute`", "`prune`", "`suggest_symbolic`", "`plot`, saved"])
    for widths, rows in ([2, 5, 1], 1000), ([13, 8, 3], 1000), ([13, 8, 3], 10_000), ([13, 8, 3], 100_000):
        print_row([f"{widths} / {rows}".replace(", ", ","), *steps(widths, rows)])
