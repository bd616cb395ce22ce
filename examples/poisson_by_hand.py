"""The Poisson problem by the steps of Spallanzani's thesis (Bologna, 2023/24): solve, look, name, and solve again.

python examples/poisson_by_hand.py [--seed N] [--figure FILE]
"""

import argparse

import numpy as np

import kanopy as kp

PROBLEM = kp.pde.Problem(
    domain={"x": (-1, 1), "y": (-1, 1)},
    equations=["u_xx + u_yy = 2*pi^2 * sin(pi*x) * sin(pi*y)"],
    conditions={"boundary": "u = 0"},
)
# A product of two waves is a sum of two waves along the diagonals: lines going in, and sines coming out.
NAMES = {(0, 0, 0): "x", (0, 0, 1): "x", (0, 1, 0): "x", (0, 1, 1): "x", (1, 0, 0): "sin", (1, 1, 0): "sin"}
STARTS = 20


def run(seed: int = 0, figure: str | None = None) -> list[float]:
    """The mean squared error before and after naming."""
    x = np.random.default_rng(seed).uniform(-1, 1, (2000, 2))
    for start in range(STARTS):  # two nodes can also settle on shapes that these names do not fit
        model = kp.KAN([2, 2, 1], kp.BSpline(grid=5, degree=5), seed=STARTS * seed + start)
        curves = kp.pde.solve(PROBLEM, model, grids=[5], points=441, sampling="mesh")
        model = curves.model
        for edge, name in NAMES.items():
            print(edge, kp.suggest_symbolic(model, x, edge), sep="\n")
            model = kp.fix_symbolic(model, x, edge, name)
        named = kp.pde.solve(PROBLEM, model, points=441, sampling="mesh")
        if named.converged:
            print(f"Start {start + 1}: u = {named.formula().expression}")
            break

    if figure:
        kp.plot(named.model, x).savefig(figure)
    exact = -np.sin(np.pi * x).prod(1)
    return [float(np.mean((fitted.predict(x)[:, 0] - exact) ** 2)) for fitted in (curves, named)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--figure", default="poisson_by_hand.png", help="where to draw the named network")
    print("Mean squared error {:.1e} with curves, and {:.1e} after naming".format(*run(**vars(parser.parse_args()))))
