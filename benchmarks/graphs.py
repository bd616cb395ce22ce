"""Two-layer graph convolutional networks on Cora's usual split, with equally many parameters and seconds."""

import argparse
from pathlib import Path

import numpy as np
import torch
from timing import print_header, print_row

import kanopy as kp

SPLINE = kp.BSpline(3, degree=2)
# Hidden nodes, bases, dropout and weight decay, chosen on the validation nodes.
LINEAR = 66, "linear", 0.7, 0.1
KANS = {"linear, then KAN": (64, ["linear", SPLINE], 0.7, 0.5), "KAN": (11, SPLINE, 0.5, 0.5)}
EPOCHS = 100


def report(name: str, cora: dict[str, np.ndarray], form: tuple, seeds: int, **length: float) -> float:
    """Prints a row, and gives the seconds of one training. The epoch that is kept is the best on validation."""
    graph, y = (np.float32(cora["x"] / cora["x"].sum(1, keepdims=True)), cora["edge_index"]), cora["y"]
    train, valid, test = (np.isin(np.arange(len(y)), cora[part]) for part in ("train", "valid", "test"))
    hidden, basis, dropout, decay = form
    adam, accuracies, times = kp.Adam(lr=0.03, weight_decay=decay, **length), [], []
    for seed in range(seeds):
        torch.manual_seed(seed)
        model = kp.nn.GraphKAN([graph[0].shape[1], hidden, y.max() + 1], "gcn", basis, dropout)
        history = kp.fit(model, graph, y, weights=train, validation=(graph, y, valid), optimizer=adam, patience=10**6)
        accuracies.append((kp.predict(model, graph).argmax(1) == y)[test].mean())
        times.append(history.seconds)
    parameters, seconds = sum(parameter.numel() for parameter in model.parameters()), float(np.median(times))
    print_row([name, f"{np.mean(accuracies):.1%}", f"{np.std(accuracies):.1%}", parameters, seconds])
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with cora/cora.npz: x, y, edge_index, train, valid and test")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    cora = dict(np.load(arguments.data / "cora" / "cora.npz"))
    print_header("Cora", ["Form", "Test accuracy", "Deviation", "Parameters", "Seconds"])
    for name, form in KANS.items():
        seconds = report(name, cora, form, arguments.seeds, epochs=EPOCHS)
        report("linear, for as long", cora, LINEAR, arguments.seeds, time_limit=seconds)
