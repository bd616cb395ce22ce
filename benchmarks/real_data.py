"""The default settings on public data."""

import argparse
import gzip
from pathlib import Path

import numpy as np
import torch
from timing import print_header, print_row

import kanopy as kp


def read(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    images, labels = (
        gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()) for name in ("images-idx3", "labels-idx1")
    )
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784) / np.float32(255), np.frombuffer(
        labels, np.uint8, offset=8
    )


def mnist(folder: Path) -> None:
    train, (test_x, test_y) = read(folder, "train"), read(folder, "t10k")
    torch.manual_seed(0)
    models = {
        "KAN": kp.KAN([784, 64, 10], seed=0),
        "MLP": torch.nn.Sequential(torch.nn.Linear(784, 64), torch.nn.SiLU(), torch.nn.Linear(64, 10)),
    }
    print_header("MNIST, widths [784,64,10]", ["Model", "Test accuracy", "Seconds"])
    for name, model in models.items():
        history = kp.fit(model, *train, seed=0)
        print_row([name, f"{(kp.predict(model, test_x).argmax(1) == test_y).mean():.2%}", history.seconds])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with mnist/ (four packed IDX files)")
    data = parser.parse_args().data
    mnist(data / "mnist")
