"""What `kanopy demo` shows."""

import numpy as np
import torch

from kanopy.network import KAN
from kanopy.training import fit, predict


def run() -> None:
    generator = np.random.default_rng(0)
    x, fresh_x = generator.uniform(-1, 1, (2, 1000, 2))
    y, fresh_y = (np.exp(np.sin(np.pi * rows[:, 0]) + rows[:, 1] ** 2) for rows in (x, fresh_x))
    print("A [2, 1, 1] KAN learns exp(sin(pi x) + y^2) from 1000 samples.", flush=True)
    fit(KAN([2, 1, 1], seed=0, dtype=torch.float64), x[:50], y[:50], progress=False)  # loads or compiles the kernels
    print("\nintervals  weights  RMSE on fresh points  seconds")
    model = KAN([2, 1, 1], seed=0, dtype=torch.float64)
    for grid in 3, 5, 10, 20, 50, 100:
        history = fit(model, x, y, grids=[grid], progress=False)
        rmse = np.sqrt(np.mean((predict(model, fresh_x)[:, 0] - fresh_y) ** 2))
        weights = sum(each.numel() for each in model.parameters())
        print(f"{grid:9}  {weights:7}  {rmse:20.1e}  {history.seconds:7.2f}", flush=True)
    print("\nFor your own data: kanopy fit TABLE --target COLUMN --out MODEL")
