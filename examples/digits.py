"""KANs beside the MLPs and the CNN of Zakharov's thesis (Kharkiv, 2025): accuracy, parameters and operations.

python examples/digits.py [FOLDER]

The folder holds MNIST's four files. Without it, scikit-learn's small digits stand in.
"""

import sys
from pathlib import Path

import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import nn

import kanopy as kp


def dense(architecture: tuple, *layers: nn.Module) -> nn.Module:
    """An image classifier's scaling of the pixels, and then these layers."""
    model = kp.vision.ImageClassifier("mlp", *architecture)
    model.layers = nn.Sequential(nn.Flatten(), *layers)
    return model


def multiply_adds(model: nn.Module, image: torch.Tensor) -> int:
    """For one image. An edge of a KAN takes one for each basis function that is not zero, and one for its base term."""
    counts = []

    def count(layer: nn.Module, _: tuple, output: torch.Tensor) -> None:
        if isinstance(layer, kp.nn.EdgeLayer):
            counts.append(output.numel() * layer.fans[0] * (layer.basis.degree + 2))
        elif isinstance(layer, nn.Linear | nn.Conv2d):
            counts.append(output.numel() * layer.weight[0].numel())

    with nn.modules.module.register_module_forward_hook(count):
        kp.predict(model.eval(), image)
    return sum(counts)


def run(figure: str = "digits.png", folder: Path | None = None, epochs: int = 20) -> pd.DataFrame:
    data = kp.vision.read_images(folder)
    shape, pixels = (data.train.pixels.shape[1:], data.classes, data.pixel_range, False), data.train.pixels[0].size
    torch.manual_seed(0)
    models = {name: kp.vision.ImageClassifier(name, *shape) for name in ("thesis", "thesis-kan-head", "cnn")}
    for name, basis in {"dense KAN": kp.BSpline(), "ChebyKAN": kp.Chebyshev()}.items():
        models[name] = dense(shape, kp.nn.KANLinear(pixels, 16, basis), kp.nn.KANLinear(16, 10, basis))
    for activation in nn.Sigmoid, nn.ReLU, nn.LeakyReLU, nn.ELU:
        models[f"MLP, {activation.__name__}"] = dense(shape, nn.Linear(pixels, 128), activation(), nn.Linear(128, 10))

    results = {}
    for name, model in models.items():
        kp.fit(model, *data.train, optimizer=kp.Adam(epochs, lr=0.01, batch_size=64), seed=0)
        results[name] = {
            "accuracy": (kp.predict(model, data.test.pixels).argmax(1) == data.test.labels).mean(),
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
            "multiply-adds": multiply_adds(model, data.test.pixels[:1]),
        }
    table, page = pd.DataFrame.from_dict(results, "index"), Figure((11, 3.5), layout="constrained")
    for axes, (title, column) in zip(page.subplots(1, 3, sharey=True), table[::-1].items(), strict=True):
        axes.plot(column, column.index, "o")
        axes.set(title=title, xlim=(None if title == "accuracy" else 0, None))
    page.savefig(figure)
    return table


if __name__ == "__main__":
    print(run(folder=Path(sys.argv[1]) if sys.argv[1:] else None).round(4))
