"""Five peaks, taught one after another to a KAN and to an MLP, as in Spallanzani's thesis (Bologna, 2023/24)."""

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch.nn import Linear, Sequential, Tanh

import kanopy as kp

CENTRES = np.linspace(-0.8, 0.8, 5)


def peaks(x: np.ndarray) -> np.ndarray:
    return np.exp(-300 * (x - CENTRES) ** 2).sum(1, keepdims=True)


def run(figure: str = "continual_learning.png") -> pd.DataFrame:
    """The RMSE on fresh points of each peak, after the last was taught."""
    lessons = np.linspace(-1, 1, 1000).reshape(5, -1, 1)
    tests = np.sort(np.random.default_rng(0).uniform(-0.2, 0.2, (5, 500, 1)), 1) + CENTRES[:, None, None]
    everywhere = tests.reshape(-1, 1)
    torch.manual_seed(0)
    models = {
        "KAN": kp.KAN([1, 1], kp.BSpline(grid=200)),
        "MLP": Sequential(Linear(1, 32), Tanh(), Linear(32, 32), Tanh(), Linear(32, 1)),
    }
    errors, page = pd.DataFrame(), Figure((13, 4.5), layout="constrained")
    for (name, model), row in zip(models.items(), page.subplots(2, 5, sharex=True, sharey=True), strict=True):
        for x, axes in zip(lessons, row, strict=True):
            kp.fit(model, x, peaks(x), adapt=False)
            axes.plot(everywhere, peaks(everywhere), "silver", everywhere, kp.predict(model, everywhere))
            axes.axvspan(x.min(), x.max(), alpha=0.1)
        row[0].set(ylabel=name, ylim=(-1, 2))
        errors[name] = [np.sqrt(np.mean((kp.predict(model, x) - peaks(x)) ** 2)) for x in tests]
    page.savefig(figure)
    return errors


if __name__ == "__main__":
    print(run().to_string(float_format="{:.1e}".format))
