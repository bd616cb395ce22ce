"""Test accuracy of the image networks with the default settings, on one set of images."""

import argparse
from pathlib import Path

from timing import print_header, print_row

from kanopy.vision import ARCHITECTURES, fit_images, read_images

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="anything that `kanopy images` reads")
    parser.add_argument("--models", nargs="+", choices=ARCHITECTURES, default=list(ARCHITECTURES))
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    data = read_images(arguments.data)
    print_header(arguments.data.name, ["Model", "Seed", "Test accuracy", "Macro F1", "Seconds"])
    for model in arguments.models:
        for seed in range(arguments.seeds):
            result = fit_images(data, model, seed=seed)
            print_row([f"`{model}`", seed, f"{result.accuracy:.2%}", f"{result.f1:.2%}", result.history.seconds])
