"""The problems that the field judges a solver by. Their reference solutions are files of `points` and `values`."""

import argparse
import resource
from pathlib import Path
from typing import Any

import numpy as np
from known_equations import FLOW
from timing import print_header, print_row

import kanopy as kp

_WALL = ["u = 0", "v = 0"]
_HOLES = [f"(x - {x})^2 + (y - {y})^2 > 0.01" for x in (-0.3, 0.3) for y in (-0.3, 0.3)]
_PLATE = {"x": (-0.5, 0.5), "y": (-0.5, 0.5)}
_ON_HOLES = {hole.replace(">", "="): "u = 0" for hole in _HOLES}


def _periodic(equation: str, low: Any, high: Any, start: str, end: Any = 1) -> dict[str, Any]:
    conditions = {"x": "periodic", "t = 0": f"u = {start}"}
    return {"domain": {"x": (low, high), "t": (0, end)}, "equations": equation, "conditions": conditions}


def _flow(width: float, height: float, viscosity: float, conditions: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {
        "domain": {"x": (0, width), "y": (0, height)},
        "equations": FLOW,
        "conditions": {"boundary": _WALL} | conditions,
        "unknowns": ["u", "v", "p"],
        "parameters": {"nu": viscosity},
    } | more


# The arguments of each problem, and its time limit.
HARD: dict[str, tuple[dict[str, Any], float]] = {
    "allen-cahn": (_periodic("u_t = 0.0001*u_xx + 5*u - 5*u^3", -1, 1, "x^2*cos(pi*x)"), 15),
    "kdv": (_periodic("u_t + u*u_x + 0.022^2*u_xxx = 0", -1, 1, "cos(pi*x)"), 15),
    "schroedinger": (_periodic("I*u_t + u_xx/2 + abs(u)^2*u = 0", -5, 5, "2/cosh(x)", "pi/2"), 15),
    "kuramoto-sivashinsky": (
        _periodic("u_t + 100/16*u*u_x + 100/16^2*u_xx + 100/16^4*u_xxxx = 0", 0, "2*pi", "cos(x)*(1 + sin(x))"),
        30,
    ),
    "cavity": (_flow(1, 1, 0.01, {"y = 1": ["u = 4*x*(1 - x)", "v = 0"], "x = 0, y = 0": "p = 0"}), 10),
    "four-holes": (
        {
            "domain": _PLATE,
            "equations": "laplacian(u) = 0",
            "conditions": {"boundary": "u = 1"} | _ON_HOLES,
            "where": _HOLES,
        },
        10,
    ),
    "step": (
        _flow(4, 2, 0.01, {"x = 0": ["u = 4*y*(1 - y)", "v = 0"], "x = 4": ["p = 0", "v = 0"]}, where="x > 2 or y < 1"),
        60,
    ),
    "cavity-1000": (_flow(1, 1, 0.001, {"y = 1": ["u = 1", "v = 0"]}), 60),
    "heated-plate": (
        {
            "domain": _PLATE | {"t": (0, 1)},
            "equations": "u_t = 0.1*laplacian(u)",
            "conditions": {"boundary": "u = 1 - exp(-25*t^2)", "t = 0": "u = 0"} | _ON_HOLES,
            "where": _HOLES,
        },
        60,
    ),
}


def hard_problem(name: str) -> "kp.pde.Problem":
    return kp.pde.Problem(**HARD[name][0])


def scores(name: str, solution: "kp.pde.Solution", folder: Path) -> tuple[float | None, float | None]:
    """The error against the problem's file, and against an independent solution where that file is too rough."""
    import finite_elements
    from method_of_lines import POINTS, by_lines

    def distance(found: np.ndarray, truth: np.ndarray) -> float:
        return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))

    if name == "heated-plate":
        samples = finite_elements.heated_plate(100, 2000)
        return None, samples.distance(solution.predict(samples.points)[:, 0])
    file = np.load(folder / "equations" / f"{name}.npz")
    points, truth = file["points"], file["values"][:, :2]  # flows are judged on their velocities
    found = solution.predict(points).view(np.float64)[:, :2]
    if name == "allen-cahn":
        return distance(found, truth), distance(solution.predict(POINTS)[:, 0], by_lines(name, 8192, 1e-11))
    if name in ("step", "cavity-1000"):
        is_defined = (points[:, 1] < 1) | (points[:, 0] % 1 > 0)  # the ends of a sliding lid have two velocities
        elements = finite_elements.flow(name, points)
        print(f"Finite elements differ from the file of {name} by {distance(elements, truth):.1e}.")
        return distance(found, truth), distance(found[is_defined], elements[is_defined])
    return distance(found, truth), None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds equations/NAME.npz")
    parser.add_argument("--problems", nargs="+", choices=HARD, default=list(HARD))
    arguments = parser.parse_args()
    print_header(
        "Hard equations",
        [
            "Problem",
            "Limit, s",
            "Seconds",
            "Status",
            "Estimate",
            "Against the file",
            "Against another solver",
            "Peak GB",
        ],
    )
    for name in arguments.problems:
        solution = kp.pde.solve(hard_problem(name), time_limit=HARD[name][1])
        peak, estimate = (
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
            max([*solution.error_estimates.values()][:2]),
        )
        errors = (f"{error:.1e}" if error else "" for error in (estimate, *scores(name, solution, arguments.data)))
        print_row([name, HARD[name][1], solution.seconds, solution.status, *errors, peak])
