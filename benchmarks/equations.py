"""The problems of examples/equations, at the default settings, against DeepXDE."""

import argparse
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import torch
from exact_solutions import EXACT
from timing import best_case_clock, print_header, print_row

import kanopy as kp

EXAMPLES = Path(__file__).parent.parent / "examples" / "equations"


def read(name: str) -> kp.pde.Problem:
    return kp.pde.read_problem(
        EXAMPLES / f"{name}.toml", lambda path, *names: [pd.read_csv(path)[column] for column in names]
    )


def relative_error(name: str, problem: kp.pde.Problem, predict: Any) -> float:
    domain = problem.domain
    points = np.random.default_rng(12345).uniform(domain.low, domain.high, (20_000, len(domain.low)))
    points = points[domain.contains(points)]
    truth = EXACT[name](*points.T).reshape(-1, len(points)).T
    return float(np.linalg.norm(predict(points) - truth) / np.linalg.norm(truth))


def run(library: str, name: str, seed: int, time_limit: float) -> tuple[float, float, str]:
    """The error, the seconds, and what else is to be said."""
    problem = read(name)
    if library == "DeepXDE":
        import deepxde_peer

        threads, start = torch.get_num_threads(), best_case_clock()
        torch.set_num_threads(1)
        (predict, constants), remarks = deepxde_peer.solve(problem, seed), []
        seconds = best_case_clock() - start
        torch.set_num_threads(threads)
    else:
        solution = kp.pde.solve(problem, seed=seed, time_limit=time_limit)
        predict, constants, seconds, remarks = solution.predict, solution.constants, solution.seconds, [solution.status]
        if name == "poisson":
            found = solution.formula()
            remarks.append(f"{found.expression}, {'exact' if found.exact else 'not exact'}, in {found.seconds:.1f} s")
    remarks += [f"{name} = {value:.5f}" for name, value in constants.items()]
    return relative_error(name, problem, predict), seconds, ", ".join(remarks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=EXACT, default=list(EXACT))
    parser.add_argument("--libraries", nargs="+", choices=["Kanopy", "DeepXDE"], default=["Kanopy", "DeepXDE"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--time-limit", type=float, default=300)
    arguments = parser.parse_args()
    print_header(
        "Differential equations", ["Problem", "Library", "Median error", "Worst", "Median s", "Longest", "Remarks"]
    )
    for name in arguments.problems:
        for library in arguments.libraries:
            runs = [run(library, name, seed, arguments.time_limit) for seed in range(arguments.seeds)]
            errors, seconds, remarks = zip(*runs, strict=True)
            figures = f"{median(errors):.1e}", f"{max(errors):.1e}", median(seconds), max(seconds)
            print_row([name, library, *figures, "; ".join(dict.fromkeys(remarks))])
