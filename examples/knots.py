"""Even knots, and knots that follow the data or the error, as in Spallanzani's thesis (Bologna, 2023/24)."""

import numpy as np
import torch
from matplotlib.figure import Figure

import kanopy as kp


def target(x: np.ndarray) -> np.ndarray:
    return np.sin(x) + np.exp(-((10 * x) ** 2))


def run(figure: str = "knots.png") -> dict[str, float]:
    """The test RMSE on 20 intervals, for each placement."""
    x, test_x = np.sort(np.random.default_rng(0).laplace(0, 0.5, (2, 2000)).clip(-3, 3))
    errors, page = {}, Figure((12, 3.5), layout="constrained")
    for knots, axes in zip(["range", "quantiles", "error"], page.subplots(1, 3, sharey=True), strict=True):
        model = kp.KAN([1, 1], seed=0, dtype=torch.float64)
        kp.fit(model, x, target(x), grids=[20] * 4, knots=knots)  # each repeat moves them again
        curve = kp.predict(model, test_x)[:, 0]
        errors[knots] = float(np.sqrt(np.mean((curve - target(test_x)) ** 2)))
        axes.plot(test_x, target(test_x), "silver", test_x, curve)
        axes.vlines(kp.edge(model, (0, 0, 0)).spline.t, -1.3, -1.15, "black")
        axes.set(title=f"knots={knots!r}: RMSE {errors[knots]:.1e}", xlim=(-3, 3))
    page.savefig(figure)
    return errors


if __name__ == "__main__":
    for knots, error in run().items():
        print(f"{knots}: RMSE {error:.1e}")
