"""The fixed cost of small calls, and the cost of loading, as ratios to another checkout of Kanopy in the same run."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from timing import Work, medians, print_header, print_row, training_step

import kanopy as kp

_ROUNDS = 9


def work(folder: Path) -> dict[str, Work]:
    network, x = kp.KAN([2, 5, 1], seed=0), np.random.default_rng(0).uniform(-1, 1, (200, 2))
    kp.fit(network, x, x.prod(1))
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "site": ["north", "south"] * 100})
    estimator, row = kp.KANRegressor(steps=20, random_state=0).fit(table, x.prod(1)), table[:1]
    layer, rows = kp.nn.KANLinear(4, 4), torch.randn(32, 4)
    calls: dict[str, Work] = {
        "A 4 x 4 layer on 32 rows, forward and backward": lambda: layer(rows).sum().backward(),
        "The same, with a loss and Adam's step": training_step(layer, rows),
        "`predict` of a [2,5,1], one row": lambda: kp.predict(network, x[:1]),
        "An estimator's `predict`, one row": lambda: estimator.predict(row),
    }
    for number, model in enumerate([network, estimator, kp.KAN([784, 64, 10]), kp.KAN([784, 512, 512, 10])]):
        kp.save(model, path := folder / str(number))
        size = f"{path.stat().st_size / 1e6:.2g} MB"
        calls[f"`load` of {'an estimator' if model is estimator else model.widths}, {size}"] = lambda path=path: (
            kp.load(path)
        )
    return calls


def serve() -> None:
    """Time each call when the parent asks, so that the two checkouts take turns."""
    with tempfile.TemporaryDirectory() as folder:
        calls = list(work(Path(folder)).items())
        print(len(calls), flush=True)
        for line in sys.stdin:
            name, call = calls[int(line)]
            print(medians({name: call}, rounds=1, seconds_a_turn=0.2)[name], name, flush=True)


def compare(other: Path) -> None:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environments = os.environ, os.environ | {"PYTHONPATH": str(other / "src")}
    workers = [subprocess.Popen([sys.executable, __file__], env=environment, **pipes) for environment in environments]
    count = max(int(worker.stdout.readline()) for worker in workers)

    def ask(worker: subprocess.Popen[str], number: int) -> list[str]:
        print(number, file=worker.stdin, flush=True)
        return worker.stdout.readline().rstrip().split(" ", 1)

    print_header("Overheads", ["Call", "This checkout, µs", "The other, µs", "Ratio"])
    for number in range(count):
        rounds = [[ask(worker, number) for worker in workers] for _ in range(_ROUNDS)]
        ours, theirs = (statistics.median(float(seconds) for seconds, _ in side) for side in zip(*rounds, strict=True))
        print_row([rounds[0][0][1], 1e6 * ours, 1e6 * theirs, ours / theirs])
    for worker in workers:
        worker.communicate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, nargs="?", help="The root of the other checkout.")
    other = parser.parse_args().other
    compare(other) if other else serve()
