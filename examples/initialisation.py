"""How a stack of six layers trains from the starts in Spallanzani's thesis (Bologna, 2023/24), and from Kanopy's."""

from itertools import pairwise

import numpy as np
import torch
from matplotlib.figure import Figure

import kanopy as kp

WIDTHS = [4, 16, 16, 16, 16, 16, 1]


def run(figure: str = "initialisation.png") -> dict[str, float]:
    """The validation RMSE after 30 epochs."""
    x = np.random.default_rng(0).uniform(-1, 1, (3000, 4))
    y = np.sin(2 * x[:, 0] * x[:, 1]) + np.abs(x[:, 2] - x[:, 3])
    errors, axes = {}, Figure(layout="constrained").subplots()
    for init in "normal", "xavier_normal", "xavier_uniform", "lines":
        torch.manual_seed(0)
        model = torch.nn.Sequential(*(kp.nn.KANLinear(*pair, init=init) for pair in pairwise(WIDTHS)))
        history = kp.fit(model, x[:2000], y[:2000], validation=(x[2000:], y[2000:]), optimizer=kp.Adam(30), seed=0)
        errors[init] = history.validation_loss[history.kept_step] ** 0.5
        axes.semilogy(np.sqrt(history.validation_loss), label=init)
    axes.set(xlabel="epoch", ylabel="validation RMSE")
    axes.legend()
    axes.figure.savefig(figure)
    return errors


if __name__ == "__main__":
    for init, error in run().items():
        print(f"{init}: RMSE {error:.3f}")
