"""Runge's oscillation: eleven functions of each basis pass through eleven points (Spallanzani's thesis, 2023/24)."""

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

import kanopy as kp

BASES = {
    "powers": kp.Power(10, squash=False),
    "Legendre": kp.Legendre(10, squash=False),
    "Chebyshev": kp.Chebyshev(10, squash=False),
    "ReLU bumps": kp.ReLUBasis(grid=8),
    "B-splines": kp.BSpline(grid=8),
}


def runge(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + 25 * x**2)


def run(figure: str = "runge.png") -> pd.DataFrame:
    """The largest error, and the share of the domain that moves when one weight does."""
    x, dense = np.linspace(-1, 1, 11), np.linspace(-1, 1, 1000)
    results, page = pd.DataFrame(), Figure((13, 5), layout="constrained")
    for (name, basis), (above, below) in zip(BASES.items(), page.subplots(2, 5, sharey="row").T, strict=True):
        model = kp.KAN([1, 1], basis, base=None, seed=0, dtype=torch.float64)
        kp.fit(model, x, runge(x), adapt=False)  # which also adds no smoothing
        curve, functions = kp.predict(model, dense)[:, 0], basis(dense).numpy()
        results.loc[name, ["largest error", "reach"]] = (
            np.abs(curve - runge(dense)).max(),
            np.mean(functions[:, 5] != 0),
        )
        above.plot(dense, runge(dense), "k--", dense, curve, x, runge(x), "k.")
        above.set_title(name)
        below.plot(dense, functions, linewidth=1)
    page.savefig(figure)
    return results


if __name__ == "__main__":
    print(run().round(3))
