"""A filter that a KAN can be and no linear kernel can, beside Sobel's (Zakharov's thesis, Kharkiv, 2025)."""

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from scipy import ndimage
from sklearn.datasets import load_sample_image

import kanopy as kp

FILTERS = {
    "Sobel": lambda image: ndimage.sobel(image, axis=1),
    "threshold": lambda image: np.where(image > 0.5, 1.0, 0.2) * image,
}
LAYERS = {
    "linear": lambda: torch.nn.Conv2d(1, 1, 3),
    "KAN": lambda: kp.nn.KANConv2d(1, 1, 3, basis=kp.BSpline(grid=64, degree=1, domain=(0, 1))),
}


def run(figure: str = "threshold_filter.png") -> pd.DataFrame:
    """Each layer learns each filter on one photograph. Its RMSE on another, as a share of that result's deviation."""
    train, test = (load_sample_image(name).mean(2)[::3, ::3] / 255 for name in ("china.jpg", "flower.jpg"))
    errors, page = pd.DataFrame(), Figure((10, 5), layout="constrained")
    torch.manual_seed(0)
    for (name, apply), row in zip(FILTERS.items(), page.subplots(2, 3), strict=True):
        pictures = {name: (wanted := apply(test)[1:-1, 1:-1])}
        for kind, build in LAYERS.items():
            kp.fit(layer := build(), train[None, None], apply(train)[None, None, 1:-1, 1:-1])
            pictures[f"{kind} convolution"] = got = kp.predict(layer, test[None, None])[0, 0]
            errors.loc[name, kind] = np.sqrt(np.mean((got - wanted) ** 2)) / wanted.std()
        for axes, (title, picture) in zip(row, pictures.items(), strict=True):
            axes.imshow(picture, "gray", vmin=wanted.min(), vmax=wanted.max())
            axes.set(title=title, xticks=[], yticks=[])
    page.savefig(figure)
    return errors


if __name__ == "__main__":
    print(run().round(3))
