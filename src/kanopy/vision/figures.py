"""Pictures of a trained image classifier."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kanopy.nn import KANConv2d
from kanopy.training import History, predict
from kanopy.vision.classification import ImageFit
from kanopy.vision.networks import ImageClassifier

_MAX_NAMED_CLASSES = 30
_SHOWN = 8  # filters or maps of each layer
_SHOWN_LAYERS = 4


def save_figures(result: ImageFit, image: Any, folder: Path) -> list[Path]:
    """Write the figures that suit the model as PNG files. `image` is the one whose feature maps are drawn."""
    figures = {
        "training": training_curve(result.history),
        "confusion": confusion_matrix(result),
        "filters": filter_curves(result.model),
        "feature-maps": feature_maps(result.model, image),
    }
    folder.mkdir(parents=True, exist_ok=True)
    drawn = {folder / f"{name}.png": figure for name, figure in figures.items() if figure is not None}
    for name in figures:  # none of an earlier model's may stay among them
        (folder / f"{name}.png").unlink(missing_ok=True)
    for path, figure in drawn.items():
        figure.savefig(path, dpi=110)
    return list(drawn)


def training_curve(history: History) -> Figure:
    figure = Figure((6, 4), layout="constrained")
    axes, first = figure.subplots(), min(1, len(history.train_loss) - 1)  # the untrained loss would flatten the rest
    for label, losses in ("training", history.train_loss), ("validation", history.validation_loss):
        axes.plot(range(first, len(losses)), losses[first:], marker=".", label=label)
    axes.axvline(history.kept_step, color="grey", linestyle=":", label="kept")
    axes.set(xlabel="epoch", ylabel=history.loss.replace("_", " "))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


def confusion_matrix(result: ImageFit) -> Figure:
    counts, classes = result.confusion, result.model.classes
    side = float(np.clip(2 + 0.45 * len(classes), 5, 14))
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(np.log1p(counts), cmap="Blues")  # on a linear scale the few mistakes would not show
    axes.set(xlabel="predicted", ylabel="true", title=f"{counts.sum()} test images: {result.accuracy:.2%} right")
    if len(classes) <= _MAX_NAMED_CLASSES:
        names = [name if len(name) <= 20 else name[:19] + "…" for name in classes]
        axes.set_xticks(range(len(names)), names, parse_math=False, rotation=90 if max(map(len, names)) > 3 else 0)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for true, predicted in np.argwhere(counts):
            is_dark = np.log1p(counts[true, predicted]) > 0.6 * np.log1p(counts.max())
            colour = "white" if is_dark else "black"
            axes.text(predicted, true, counts[true, predicted], ha="center", va="center", color=colour, size=8)
    return figure


@torch.no_grad()
def filter_curves(model: ImageClassifier) -> Figure | None:
    """For the first layers, the filters that vary most, with each tap's curve drawn in the tap's place."""
    layers = [module for module in model.modules() if isinstance(module, KANConv2d)][:_SHOWN_LAYERS]
    if not layers:
        return None
    figure = Figure((1.7 * _SHOWN, 0.4 + 1.9 * len(layers)), layout="constrained")
    figure.suptitle("Each tap's curve less its mean, over [0, 1] in layer 1 and [-1, 1] after; one scale a filter")
    for number, (layer, row) in enumerate(
        zip(layers, figure.subplots(len(layers), _SHOWN, squeeze=False), strict=True), 1
    ):
        curves = layer.curves(torch.linspace(0 if number == 1 else -1, 1, 40)).flatten(1, 2)  # (points, filters, 3, 3)
        curves = curves - curves.mean(0)
        row[0].set_ylabel(f"layer {number}")
        for axes, index in zip(row, curves.square().sum((0, 2, 3)).argsort(descending=True).tolist(), strict=False):
            heights = curves[:, index] * (0.45 / curves[:, index].abs().max().clamp(min=1e-30))
            for down, across in np.ndindex(3, 3):
                axes.plot(across + np.linspace(-0.45, 0.45, 40), heights[:, down, across] - down, color="C0")
            axes.set(xlim=(-0.5, 2.5), ylim=(-2.5, 0.5), xticks=[0.5, 1.5], yticks=[-0.5, -1.5], aspect=1)
            axes.set_title("channel {1} to {0}".format(*divmod(index, layer.in_channels)), size=9)
            axes.tick_params(length=0, labelbottom=False, labelleft=False)
            axes.grid()
    return figure


def feature_maps(model: ImageClassifier, image: Any) -> Figure | None:
    layers = [module for module in model.modules() if isinstance(module, KANConv2d | torch.nn.Conv2d)][:_SHOWN_LAYERS]
    if not layers:
        return None
    maps: list[torch.Tensor] = []
    hooks = [layer.register_forward_hook(lambda _, __, y: maps.append(y[0])) for layer in layers]
    try:
        predict(model, image[None])
    finally:
        for hook in hooks:
            hook.remove()
    figure = Figure((1.4 * (_SHOWN + 1), 1.6 * len(maps)), layout="constrained")
    grid = figure.subplots(len(maps), _SHOWN + 1, squeeze=False)
    shares = np.interp(image, model.pixel_range, (0, 1))
    grid[0, 0].imshow(shares.transpose(1, 2, 0) if len(shares) == 3 else shares.mean(0), cmap="gray", vmin=0, vmax=1)
    grid[0, 0].set_title("input", size=9)
    for number, (channels, row) in enumerate(zip(maps, grid, strict=True), 1):
        for channel, axes in enumerate(row[1:]):
            axes.imshow(channels[channel])
            axes.set_title(f"layer {number}, map {channel}", size=9)
    for axes in grid.flat:
        axes.set_axis_off()
    return figure
