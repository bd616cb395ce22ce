"""The approximation theorem: on G intervals of degree d, the error of the r-th derivative falls as G**(r - d - 1)."""

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

import kanopy as kp

GRIDS = [12, 16, 24, 32, 48]


def target(x: torch.Tensor) -> torch.Tensor:
    return (torch.sin(torch.pi * x[:, 0]) + x[:, 1] ** 2).exp()


def errors(model: kp.KAN, x: torch.Tensor) -> list[float]:
    """The RMSE of the values and of their gradient."""
    difference = model(x.requires_grad_())[:, 0] - target(x)
    (gradient,) = torch.autograd.grad(difference.sum(), x)
    return [errors.square().mean().sqrt().item() for errors in (difference, gradient)]


def run(figure: str = "convergence.png") -> pd.DataFrame:
    """For each degree, the slopes of log error against log intervals."""
    x, test_x = torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, (2, 4000, 2)))
    slopes, page = pd.DataFrame(), Figure((9, 4), layout="constrained")
    panels = dict(zip(["values", "gradient"], page.subplots(1, 2), strict=True))
    for degree in range(1, 6):
        model, found = kp.KAN([2, 1, 1], kp.BSpline(degree=degree), seed=0, dtype=torch.float64), []
        kp.fit(model, x, target(x))
        for grid in GRIDS:
            kp.fit(model, x, target(x), grids=[grid])
            found.append(errors(model, test_x))
        for (name, axes), values in zip(panels.items(), np.transpose(found), strict=True):
            slopes.loc[degree, name] = slope = np.polyfit(np.log(GRIDS), np.log(values), 1)[0]
            axes.loglog(GRIDS, values, "o-", label=f"degree {degree}: slope {slope:.2f}")
            axes.set(title=name, xlabel="intervals", ylabel="test RMSE")
            axes.legend()
    page.savefig(figure)
    return slopes


if __name__ == "__main__":
    print(run().round(2))
