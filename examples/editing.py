"""Sets an edge by hand to a known law, freezes it and trains on, as in Spallanzani's thesis (Bologna, 2023/24).

The speed was measured only up to 1, so the data alone cannot say what it does up to 2.
"""

import numpy as np
import torch
from matplotlib.figure import Figure

import kanopy as kp

DRAG = (0, 1, 0)  # the edge in layer 0 from the speed to the output


def force(x: np.ndarray) -> np.ndarray:
    return np.sin(3 * x[:, 0]) + x[:, 1] ** 2


def run(figure: str = "editing.png") -> dict[str, float]:
    """The RMSE on the whole range of speeds, before and after the edit."""
    generator = np.random.default_rng(0)
    x, wider = generator.uniform([-1, 0], [1, 1], (200, 2)), generator.uniform([-1, 0], [1, 2], (1000, 2))
    y = force(x) + generator.normal(0, 0.05, len(x))

    learned = kp.KAN([2, 1], seed=0, dtype=torch.float64, input_names=["angle", "speed"])
    kp.fit(learned, x, y)
    edited = kp.freeze_edge(kp.set_edge(learned, wider, DRAG, lambda speed: speed**2), DRAG)
    kp.fit(edited, x, y)

    errors, speeds, axes = {}, np.linspace(0, 2), Figure(layout="constrained").subplots()
    for name, model in {"learned": learned, "edited": edited}.items():
        errors[name] = float(np.sqrt(np.mean((kp.predict(model, wider)[:, 0] - force(wider)) ** 2)))
        drag = kp.edge(model, DRAG)
        axes.plot(speeds, drag(speeds) - drag(0.0), label=name)
    axes.axvspan(0, 1, alpha=0.1, label="data")
    axes.set(xlabel="speed", ylabel="the edge's curve")
    axes.legend()
    axes.figure.savefig(figure)
    return errors


if __name__ == "__main__":
    for name, error in run().items():
        print(f"{name}: RMSE {error:.3f}")
