"""Image classifiers with KAN convolutions, and plain ones of the same size to hold them against."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from kanopy.bases import BSpline
from kanopy.checks import checked_range, one_of, whole_number
from kanopy.nn import KANConv2d, KANLinear
from kanopy.vision.augmentation import Jitter

Size = tuple[int, int]


def _halved(size: Size, times: int) -> Size:
    return -(-size[0] // 2**times), -(-size[1] // 2**times)


def _pool() -> nn.Module:
    return nn.MaxPool2d(2, ceil_mode=True)


def _norm(channels: int) -> nn.Module:
    """Starts at half the usual spread, so that most values fall within a spline's domain."""
    norm = nn.BatchNorm2d(channels)
    nn.init.constant_(norm.weight, 0.5)
    return norm


def _head(channels: int, size: Size, most: int, dropout: float, layer: Callable[[int], nn.Module]) -> list[nn.Module]:
    """Larger maps are averaged down to `most` pixels a side, so that the head does not grow with the image."""
    kept = min(size[0], most), min(size[1], most)
    shrink = nn.Identity() if kept == size else nn.AdaptiveAvgPool2d(kept)
    return [shrink, nn.Flatten(), nn.Dropout(dropout), layer(channels * kept[0] * kept[1])]


def _thesis(
    channels: int, size: Size, classes: int, head: Callable[[int, int], nn.Module] = nn.Linear
) -> list[nn.Module]:
    """Zakharov's network (2025), with batch norm and dropout added."""
    return [
        *(KANConv2d(channels, 8, 3, 1, 1, BSpline(2), bias=False), _pool(), _norm(8)),
        *(KANConv2d(8, 16, 3, 1, 1, BSpline(4), bias=False), _pool(), _norm(16)),
        *(KANConv2d(16, 24, 3, 1, 1, BSpline(4), bias=False), _norm(24)),
        *_head(24, _halved(size, 2), 7, 0.2, lambda inputs: head(inputs, classes)),
    ]


def _quadratic(inputs: int, outputs: int) -> nn.Module:
    return KANConv2d(inputs, outputs, 3, 1, 1, BSpline(3, degree=2), bias=False)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            _quadratic(channels, channels), _norm(channels), _quadratic(channels, channels), _norm(channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


def _deep(channels: int, size: Size, classes: int) -> list[nn.Module]:
    return [
        *(_quadratic(channels, 16), _norm(16)),
        *(_quadratic(16, 32), _pool(), _norm(32), _Residual(32)),
        *(_quadratic(32, 48), _pool(), _norm(48), _Residual(48)),
        *_head(48, _halved(size, 2), 4, 0.2, lambda inputs: nn.Linear(inputs, classes)),
    ]


def _cnn(channels: int, size: Size, classes: int) -> list[nn.Module]:
    """The thesis's layout, with more channels in place of the curves."""
    return [
        *(nn.Conv2d(channels, 24, 3, 1, 1, bias=False), _pool(), nn.BatchNorm2d(24), nn.ReLU()),
        *(nn.Conv2d(24, 40, 3, 1, 1, bias=False), _pool(), nn.BatchNorm2d(40), nn.ReLU()),
        *(nn.Conv2d(40, 48, 3, 1, 1, bias=False), nn.BatchNorm2d(48), nn.ReLU()),
        *_head(48, _halved(size, 2), 7, 0.2, lambda inputs: nn.Linear(inputs, classes)),
    ]


def _mlp(channels: int, size: Size, classes: int) -> list[nn.Module]:
    hidden = _head(channels, size, 28, 0, lambda inputs: nn.Linear(inputs, 62, bias=False))
    return [*hidden, nn.BatchNorm1d(62), nn.ReLU(), nn.Linear(62, classes)]


# A saved model names its architecture, so a released one must not change. Add another instead.
ARCHITECTURES: dict[str, Callable[[int, Size, int], list[nn.Module]]] = {
    "thesis": _thesis,
    "thesis-kan-head": partial(_thesis, head=partial(KANLinear, basis=BSpline(3))),
    "deep": _deep,
    "cnn": _cnn,
    "mlp": _mlp,
}


class ImageClassifier(nn.Module):
    """Takes images (n, channels, height, width) in their own units, and gives a logit for each class.

    Args:
        architecture: one of `ARCHITECTURES`.
        shape: (channels, height, width).
        classes: their names.
        pixel_range: the values of black and white.
        augment: whether to jitter the images in training mode.

    >>> ImageClassifier("thesis", (3, 20, 30), ["cat", "dog"])(torch.zeros(4, 3, 20, 30)).shape
    torch.Size([4, 2])
    """

    def __init__(
        self,
        architecture: str,
        shape: Sequence[int],
        classes: Sequence[str],
        pixel_range: Sequence[float] = (0, 255),
        augment: bool = True,
    ) -> None:
        super().__init__()
        self.architecture = one_of("architecture", architecture, ARCHITECTURES)
        if len(shape) != 3:
            raise ValueError(f"shape must be (channels, height, width), but got {shape!r}")
        self.shape = channels, height, width = tuple(whole_number("shape", size) for size in shape)
        self.classes, self.augment = [str(label) for label in classes], bool(augment)
        self.pixel_range = checked_range("pixel_range", pixel_range)
        self.jitter = Jitter() if augment else nn.Identity()
        outputs = whole_number("the number of classes", len(classes), 2)
        self.layers = nn.Sequential(*ARCHITECTURES[architecture](channels, (height, width), outputs))

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1:] != self.shape:
            raise ValueError(f"the model takes images of shape {self.shape}, but the input has shape {tuple(x.shape)}")
        black, white = self.pixel_range
        return self.layers(self.jitter((x - black) / (white - black)).to(memory_format=torch.channels_last))

    def config(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("architecture", "shape", "classes", "pixel_range", "augment")}
