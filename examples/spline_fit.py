"""A cubic spline through 100 noisy points, by least squares and by Adam, as in Zakharov's thesis (Kharkiv, 2025)."""

import numpy as np
import torch
from matplotlib.figure import Figure

import kanopy as kp

METHODS = {
    "least squares": {"optimizer": "lm", "smoothing": 0},
    "Adam": {"optimizer": kp.Adam(epochs=1000, lr=0.05), "smoothing": 0},
    "Kanopy's defaults": {},
}


def truth(x: np.ndarray) -> np.ndarray:
    return x**2 * np.exp(x / 8) * np.sin(2 * np.pi * x)


def run(figure: str = "spline_fit.png") -> dict[str, float]:
    """Each method's RMSE against the curve without its noise, which has a deviation of 0.1."""
    x, dense = np.linspace(-1, 1, 100), np.linspace(-1, 1, 1000)
    y = truth(x) + np.random.default_rng(0).normal(0, 0.1, len(x))
    axes = Figure(layout="constrained").subplots()
    axes.plot(x, y, ".", color="silver")
    axes.plot(dense, truth(dense), "k--", label="truth")

    errors = {}
    for name, settings in METHODS.items():
        model = kp.KAN([1, 1], kp.BSpline(grid=12), base=None, seed=0, dtype=torch.float64)
        kp.fit(model, x, y, seed=0, **settings)
        curve = kp.predict(model, dense)[:, 0]
        errors[name] = float(np.sqrt(np.mean((curve - truth(dense)) ** 2)))
        axes.plot(dense, curve, label=name)
    axes.legend()
    axes.figure.savefig(figure)
    return errors


if __name__ == "__main__":
    for name, error in run().items():
        print(f"{name}: RMSE {error:.3f}")
