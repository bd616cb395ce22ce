"""Training and scoring an image classifier, and labelling new pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kanopy.interrupts import deferred_interrupts
from kanopy.training import Adam, History, find_device, fit, predict, seeded
from kanopy.vision.augmentation import Jitter
from kanopy.vision.datasets import ImageData
from kanopy.vision.networks import ImageClassifier
from kanopy.vision.pictures import read_pictures

_EPOCHS, _DEEP_EPOCHS = 24, 20
_JITTERED = 0.8  # of the run; the rest lets the network settle on images as they really are
_MIN_UPDATES = 600  # so that a small set gets more epochs
_VALIDATION_SHARE, _MAX_VALIDATION = 0.1, 3000
_PICTURES_AT_ONCE = 1024


@dataclass(frozen=True)
class ImageFit:
    model: ImageClassifier
    history: History
    confusion: NDArray[np.int64]  # test images by (true class, predicted class)
    accuracy: float
    f1: float  # the mean over the classes that are present or predicted

    def scores(self) -> dict[str, float]:
        parameters = sum(parameter.numel() for parameter in self.model.parameters())
        return {"accuracy": self.accuracy, "f1": self.f1, "parameters": parameters, "seconds": self.history.seconds}


def smoothed_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.03)


def fit_images(
    data: ImageData,
    architecture: str = "thesis",
    epochs: int | None = None,
    seed: int = 0,
    augment: bool = True,
    device: str = "cpu",
    checkpoint: Path | None = None,
) -> ImageFit:
    """Train, keep the epoch that does best on a split of the training images, and score the test images once."""
    train, validation = data.train.split(min(_VALIDATION_SHARE, _MAX_VALIDATION / len(data.train.labels)), seed)
    with seeded(seed):
        model = ImageClassifier(architecture, train.pixels.shape[1:], data.classes, data.pixel_range, augment)
    model.to(find_device(device))
    batch_size = int(np.clip(len(train.labels) // 20, 16, 128))
    if epochs is None:
        least = _DEEP_EPOCHS if architecture == "deep" else _EPOCHS
        epochs = max(least, min(_MIN_UPDATES * batch_size // len(train.labels), 100))
    optimizer = Adam(epochs, 0.02, batch_size, weight_decay=0.05)

    def end_jitter(history: History) -> None:
        if isinstance(model.jitter, Jitter) and history.progress >= _JITTERED:
            model.jitter.share = 0

    # The rate falls to the end, so no epoch is a reason to stop.
    history = fit(
        model,
        *train,
        validation=validation,
        loss=smoothed_cross_entropy,
        optimizer=optimizer,
        patience=epochs + 1,
        callback=end_jitter,
        seed=seed,
        checkpoint=checkpoint,
    )
    if augment:
        model.jitter = Jitter()  # whole again, for any further training
    with deferred_interrupts() as signals:
        from sklearn import metrics

        labels = data.test.labels, predict(model, data.test.pixels).argmax(1)
        confusion = metrics.confusion_matrix(*labels, labels=range(len(data.classes)))
        accuracy, f1 = metrics.accuracy_score(*labels), metrics.f1_score(*labels, average="macro")
    history.status = "interrupted" if signals else history.status
    return ImageFit(model.cpu().eval(), history, confusion, accuracy, f1)


def label_pictures(model: ImageClassifier, paths: Sequence[Path]) -> list[tuple[str, float]]:
    """For each PNG or JPEG file, the likeliest class and its probability."""
    (black, white), answers = model.pixel_range, list[tuple[str, float]]()
    for start in range(0, len(paths), _PICTURES_AT_ONCE):
        shares = read_pictures(paths[start : start + _PICTURES_AT_ONCE], model.shape) / np.float32(255)
        probabilities, labels = torch.from_numpy(predict(model, black + (white - black) * shares)).softmax(1).max(1)
        answers += zip([model.classes[label] for label in labels.tolist()], probabilities.tolist(), strict=True)
    return answers
