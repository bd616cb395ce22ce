"""Image classifiers: their files, networks, training and figures."""

from kanopy.vision.classification import ImageFit, fit_images, label_pictures
from kanopy.vision.datasets import ImageData, Images, read_images
from kanopy.vision.networks import ARCHITECTURES, ImageClassifier

__all__ = [
    "ARCHITECTURES",
    "ImageClassifier",
    "ImageData",
    "ImageFit",
    "Images",
    "fit_images",
    "label_pictures",
    "read_images",
]
