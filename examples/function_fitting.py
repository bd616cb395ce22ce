"""From samples of |x1 - cos(x2)| to that formula, by the steps of Spallanzani's thesis (Bologna, 2023/24).

python examples/function_fitting.py [--seed N] [--figure FILE]
"""

import argparse
import time
from typing import Any, NamedTuple

import numpy as np
import torch

import kanopy as kp

FUNCTIONS = ["x", "x^2", "x^3", "x^4", "exp", "log", "sqrt", "tanh", "sin", "cos", "abs"]


class Result(NamedTuple):
    expression: Any
    refined_rmse: float
    named_rmse: float


def run(seed: int = 0, figure: str | None = None) -> Result:
    x, test_x = np.random.default_rng(seed).uniform(-1, 1, (2, 3000, 2))
    y, test_y = (np.abs(rows[:, 0] - np.cos(rows[:, 1])) for rows in (x, test_x))

    def test_rmse(model: kp.KAN) -> float:
        return float(np.sqrt(np.mean((kp.predict(model, test_x)[:, 0] - test_y) ** 2)))

    model = kp.KAN([2, 4, 1], kp.BSpline(degree=4), seed=seed, dtype=torch.float64)
    kp.fit(model, x, y, grids=[3, 5, 10, 20])
    refined_rmse = test_rmse(model)

    kp.fit(model, x, y, sparsity=1e-3)
    if figure:
        kp.plot(model, x).savefig(figure)
    model = kp.prune(model, x)
    kp.fit(model, x, y)

    model = kp.auto_symbolic(model, x, y, FUNCTIONS)
    return Result(kp.tidy(kp.formula(model)[0], x, y).expression, refined_rmse, test_rmse(model))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--figure", default="function_fitting.png", help="where to draw the network before it is pruned"
    )
    start = time.perf_counter()
    result = run(**vars(parser.parse_args()))
    print(f"Test RMSE {result.refined_rmse:.1e} after refinement, and {result.named_rmse:.1e} after naming")
    print(f"{result.expression}, in {time.perf_counter() - start:.1f} s")
