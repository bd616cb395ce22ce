"""The time to a relative error of 1e-6, against scikit-fem, `solve_bvp` and `solve_ivp`.

Each library tries a ladder of settings, and is credited with its fastest run that reaches the error. Kanopy's one
setting is the tolerance, and its time includes stating the problem, estimating the error and building the model.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any

import finite_elements as elements
import numpy as np
import skfem as fem
from equations import read
from exact_solutions import EXACT
from hard_equations import hard_problem
from known_equations import KNOWN, relative_error
from method_of_lines import POINTS, by_lines
from numpy import exp, pi
from scipy.integrate import solve_bvp, solve_ivp
from timing import print_header, print_row

import kanopy as kp

GOAL = 1e-6
Run = Callable[[], Callable[[], float]]  # solves, and returns what then measures its error
Ladders = Iterable[Iterable[Run]]  # each from coarse to fine


def fastest(ladders: Ladders) -> float:
    best = np.inf
    for ladder in ladders:
        for run in ladder:
            seconds, error = timed(run)
            if error() <= GOAL:
                best = min(best, seconds, timed(run)[0], timed(run)[0])
                break
            if seconds > min(best, 20):
                break
    return best


def timed(run: Run) -> tuple[float, Callable[[], float]]:
    start = time.perf_counter()
    error = run()
    return time.perf_counter() - start, error


def distance(found: np.ndarray, truth: np.ndarray) -> float:
    return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


def ours(make: Callable[[], Any], error: Callable[[Any], float]) -> Ladders:
    def run(tolerance: float) -> Callable[[], float]:
        solution = kp.pde.solve(make(), tolerance=tolerance)
        return lambda: error(solution)

    return [[lambda each=each: run(each) for each in (3 * GOAL, GOAL, GOAL / 3)]]


def by_elements(
    meshes: Callable[[int], Any], sizes: Iterable[int], kinds: Iterable[Any], exact: Any, *terms: Any
) -> Ladders:
    def run(size: int, element: Any) -> Callable[[], float]:
        sample = elements.helmholtz(meshes(size), element(), *terms)
        return lambda: (samples := sample()).distance(exact(*samples.points.T))

    return [[lambda size=size, kind=kind: run(size, kind) for size in sizes] for kind in kinds]


def by_bvp(second: Callable[..., Any], ends: tuple[float, float], exact: Any) -> Ladders:
    def run(tolerance: float, count: int) -> Callable[[], float]:
        values, x = exact(np.array(ends, float)), np.linspace(*ends, 400_001)
        found = solve_bvp(
            lambda x, y: np.array([y[1], second(x, *y)]),
            lambda left, right: [left[0], right[0]] - values,
            np.linspace(*ends, count),
            np.zeros((2, count)),
            tol=tolerance,
            max_nodes=100_000,
        )
        return lambda: distance(found.sol(x)[0], exact(x))

    return [
        [lambda power=power, count=count: run(10.0**-power, count) for power in range(1, 9)]
        for count in (10, 100, 1000)
    ]


def lotka_volterra() -> Ladders:
    def run(tolerance: float, method: str) -> Callable[[], float]:
        t = np.linspace(0, 15, 1000)
        found = solve_ivp(
            lambda _, y: y * [1.5 - y[1], y[0] - 3],
            (0, 15),
            [10, 5],
            method,
            dense_output=True,
            rtol=tolerance,
            atol=tolerance / 100,
        )
        return lambda: distance(found.sol(t), EXACT["lotka-volterra"](t))

    return [
        [lambda power=power, method=method: run(10.0**-power, method) for power in range(5, 12)]
        for method in ("DOP853", "LSODA")
    ]


def comparisons() -> Iterator[tuple[str, str, Ladders, Ladders]]:
    def example(name: str) -> Ladders:
        return ours(lambda: read(name), lambda solution: relative_error(solution, EXACT[name]))

    def known(name: str) -> Ladders:
        return ours(KNOWN[name][0], lambda solution: relative_error(solution, KNOWN[name][1]))

    quadrilaterals, triangles = [lambda p=p: fem.ElementQuadP(p) for p in (4, 6, 8, 10)], elements.TRIANGLES.values()
    for name, shift, factor in ("poisson", 0, 2 * pi**2), ("helmholtz", -1, 17 * pi**2 - 1):
        terms = shift, lambda x, y, name=name, factor=factor: factor * EXACT[name](x, y)
        peer = by_elements(elements.square, [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48], quadrilaterals, EXACT[name], *terms)
        split = by_elements(
            lambda cells: elements.square(cells).to_meshtri(), range(2, 60, 2), triangles, EXACT[name], *terms
        )
        yield name, "scikit-fem", example(name), [*peer, *split]
    terms = 0, lambda x, y: exp(x) * (3 + 4 * x + x**2 + y**2)
    yield (
        "disc",
        "scikit-fem",
        example("disc"),
        by_elements(fem.MeshTri2.init_circle, range(1, 8), triangles, EXACT["disc"], *terms),
    )
    corner = KNOWN["inner corner"][1]
    peer = by_elements(elements.graded_l, range(4, 40, 2), triangles, corner, 0, lambda x, y: 0 * x, corner)
    yield "inner corner", "scikit-fem", known("inner corner"), peer
    for name, second, ends in (
        ("bratu", lambda x, u, slope: -3.5 * exp(u), (0, 1)),
        ("boundary layer", lambda x, u, slope: 1e4 * slope, (0, 1)),
        ("airy", lambda x, u, slope: x * u, (-40, 1)),
    ):
        yield name, "solve_bvp", known(name), by_bvp(second, ends, KNOWN[name][1])
    yield "lotka-volterra", "solve_ivp", example("lotka-volterra"), lotka_volterra()
    for name, count in ("burgers", 2048), ("kdv", 512), ("allen-cahn", 8192):
        truth = by_lines(name, count, 1e-11)

        def run(
            count: int, tolerance: float, method: str, name: str = name, truth: np.ndarray = truth
        ) -> Callable[[], float]:
            found = by_lines(name, count, tolerance, method)
            return lambda: distance(found, truth)

        counts = [128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096]
        settings = product((1e-6, 1e-8), ("DOP853", "RK45"))
        peer = [[lambda count=count, each=each, run=run: run(count, *each) for count in counts] for each in settings]
        make = (lambda: read("burgers")) if name == "burgers" else lambda name=name: hard_problem(name)
        yield (
            name,
            "solve_ivp, on Fourier lines",
            ours(make, lambda solution, truth=truth: distance(solution.predict(POINTS)[:, 0], truth)),
            peer,
        )


if __name__ == "__main__":
    print_header("Seconds to a relative error of 1e-6", ["Problem", "Kanopy", "Peer", "Its seconds", "Speed-up"])
    for name, library, own, peer in comparisons():
        seconds, others = fastest(own), fastest(peer)
        print_row([name, f"{seconds:.2g}", library, f"{others:.2g}", f"{others / seconds:.2g}"])
