"""Two single-threaded processes against one, on 200,000 rows."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from timing import print_header, print_row

import kanopy as kp

FITS = {
    "LM, [4,6,1], 20 steps": ([4, 6, 1], kp.LevenbergMarquardt(20, 0), torch.float64),
    "Adam, [4,64,64,1], 10 epochs in batches of 4096": ([4, 64, 64, 1], kp.Adam(10, batch_size=4096), torch.float32),
}


def work(folder: Path) -> None:
    x = np.random.default_rng(0).uniform(-1, 1, (200_000, 4))
    y = np.exp(np.sin(np.pi * (x[:, :2] ** 2).sum(1)) / 2 + np.sin(np.pi * (x[:, 2:] ** 2).sum(1)) / 2)
    for number, (widths, optimizer, dtype) in enumerate(FITS.values()):
        seconds = []
        for _ in range(3):  # the first also loads the kernels
            model = kp.KAN(widths, seed=0, dtype=dtype)
            seconds.append((history := kp.fit(model, x, y, optimizer=optimizer, seed=0)).seconds)
        if os.environ["RANK"] == "0":
            np.save(
                folder / f"{number}-{history.processes}.npy", np.append(np.median(seconds), kp.predict(model, x[:5000]))
            )


if __name__ == "__main__" and "RANK" in os.environ:
    work(Path(sys.argv[1]))
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for count in 1, 2:
            launcher = (
                sys.executable,
                "-m",
                "torch.distributed.run",
                "--master-addr=127.0.0.1",
                f"--nproc-per-node={count}",
            )
            subprocess.run([*launcher, __file__, folder], env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
        print_header("Several processes", ["Fit", "One, s", "Two, s", "Speed-up", "Largest difference in predictions"])
        for number, name in enumerate(FITS):
            one, two = (np.load(Path(folder) / f"{number}-{count}.npy") for count in (1, 2))
            print_row([name, one[0], two[0], f"{one[0] / two[0]:.2f}x", f"{np.abs(one - two)[1:].max():.1e}"])
