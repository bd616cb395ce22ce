"""How a convolution's taps carry each pixel's edge sums to the pixels of the output."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class Stencil(NamedTuple):
    """A convolution of stride one, to which pixels outside the image add nothing.

    Rows of x are then the pixels of a batch of images, and the weights' last axis runs over (tap, output of the
    group). Along each axis, tap k carries pixel p to output pixel p + before - k * dilation.
    """

    groups: int
    shape: tuple[int, ...]
    out_shape: tuple[int, ...]
    kernel: tuple[int, ...]
    dilation: tuple[int, ...]
    before: tuple[int, ...]

    def output_size(self, rows: int, width: int) -> tuple[int, int]:
        """The output's rows and columns, given x's rows and the length of the weights' last axis."""
        images = rows // math.prod(self.shape)
        return images * math.prod(self.out_shape), width // math.prod(self.kernel) * self.groups

    def width(self, channels: int) -> int:
        """The length of the weights' last axis, given the output's columns."""
        return channels // self.groups * math.prod(self.kernel)

    def convolve(self, features: Tensor, weights: Tensor) -> Tensor:
        """The definition in plain PyTorch, for features (rows, inputs, size) and weights (inputs, size, width)."""
        if features.is_cuda and not torch.compiler.is_exporting():
            return self.convolve_by_products(features, weights)
        (rows, inputs, size), taps = features.shape, math.prod(self.kernel)
        images = features.reshape(rows // math.prod(self.shape), *self.shape, inputs * size).movedim(-1, 1)
        filters = weights.reshape(self.groups, inputs // self.groups * size, taps, -1).permute(0, 3, 1, 2)
        padding: list[int] = []
        for length, out_length, kernel, dilation, before in zip(*self[1:], strict=True):
            padding = [before, out_length + (kernel - 1) * dilation - length - before, *padding]
        convolve = getattr(torch.nn.functional, f"conv{len(self.shape)}d")
        filters = filters.flatten(0, 1).unflatten(-1, self.kernel)
        y = convolve(torch.nn.functional.pad(images, padding), filters, dilation=self.dilation, groups=self.groups)
        return y.movedim(1, -1).flatten(0, -2)

    def convolve_by_products(self, features: Tensor, weights: Tensor) -> Tensor:
        """The same as a matrix product, whose taps are then shifted and added along one axis after another.

        cuDNN would round to TF32 by default, which the large terms that cancel in a slope or a tangent cannot bear.
        """
        by_group = features.flatten(1).unflatten(1, (self.groups, -1)).transpose(0, 1)
        y = by_group @ weights.reshape(self.groups, -1, weights.shape[2])  # (groups, rows, taps * outputs)
        y = y.unflatten(2, (*self.kernel, -1)).unflatten(1, (-1, *self.shape))
        for axis, (length, out_length, _, dilation, before) in enumerate(zip(*self[1:], strict=True), 2):
            shifted = []
            for number, tap in enumerate(y.unbind(2 + len(self.shape))):
                start = min(max(before - number * dilation, -length), out_length)
                padding = [0, 0] * (tap.ndim - 1 - axis) + [start, out_length - length - start]
                shifted.append(torch.nn.functional.pad(tap, padding))
            y = sum(shifted[1:], shifted[0])
        return y.flatten(1, -2).transpose(0, 1).flatten(1)

    def targets(self) -> NDArray[np.int32]:
        """For each tap and pixel of one image, the output pixel, or -1 for none."""
        targets = np.zeros((1, 1), np.int32)
        for length, out_length, kernel, dilation, before in zip(*self[1:], strict=True):
            along = (np.arange(length) + before - dilation * np.arange(kernel)[:, None]).astype(np.int32)[:, None]
            outer = targets[:, None, :, None]
            targets = np.where((outer >= 0) & (along >= 0) & (along < out_length), outer * out_length + along, -1)
            targets = targets.reshape(len(targets) * kernel, -1)
        return targets

    def flat(self) -> list[int]:
        return [self.groups, *self.shape, *self.out_shape, *self.kernel, *self.dilation, *self.before]

    @staticmethod
    def from_flat(numbers: list[int]) -> "Stencil":
        axes = len(numbers) // 5
        return Stencil(numbers[0], *(tuple(numbers[start : start + axes]) for start in range(1, 5 * axes + 1, axes)))
