"""Cybenko's network of six logistic units learns a hyperbola, as in Zakharov's thesis (Kharkiv, 2025)."""

import numpy as np
import torch
from matplotlib.figure import Figure

import kanopy as kp


def is_inside(points: np.ndarray) -> np.ndarray:
    return 25 * (points[:, 1] - 0.5) ** 2 - 20 * (points[:, 0] - 0.5) ** 2 < 1


def centred(points: np.ndarray) -> np.ndarray:
    """Otherwise some units start and stay outside the square."""
    return 8 * (points - 0.5)


def run(figure: str = "cybenko.png") -> dict[str, float]:
    """Each network's accuracy on a fine mesh."""
    x = np.random.default_rng(0).uniform(0, 1, (1000, 2))
    mesh = np.dstack(np.meshgrid(*[np.linspace(0, 1, 200)] * 2)).reshape(-1, 2)

    torch.manual_seed(0)
    cybenko = torch.nn.Sequential(torch.nn.Linear(2, 6), torch.nn.Sigmoid(), torch.nn.Linear(6, 1))
    kp.fit(
        cybenko, centred(x), is_inside(x), loss="mse", optimizer=kp.Adam(epochs=3000, lr=0.05, batch_size=1000), seed=0
    )
    kan = kp.KAN([2, 1], seed=0)  # the boundary is a level set of a sum of two curves, so two edges are enough
    kp.fit(kan, x, is_inside(x))

    classes = {"Cybenko": kp.predict(cybenko, centred(mesh))[:, 0] > 0.5, "KAN": kp.predict(kan, mesh)[:, 0] > 0}
    units = {f"unit {number}": output for number, output in enumerate(kp.predict(cybenko[:2], centred(mesh)).T, 1)}
    page = Figure((10, 5.4), layout="constrained")
    for axes, (title, values) in zip(page.subplots(2, 4).flat, (classes | units).items(), strict=True):
        axes.imshow(values.reshape(200, 200), "Blues", origin="lower", vmin=0, vmax=1.3)
        axes.contour(is_inside(mesh).reshape(200, 200), [0.5], colors="crimson", linewidths=1)
        axes.set(title=title, xticks=[], yticks=[])
    page.savefig(figure)
    return {name: float(np.mean(predicted == is_inside(mesh))) for name, predicted in classes.items()}


if __name__ == "__main__":
    for name, accuracy in run().items():
        print(f"{name}: {accuracy:.1%}")
