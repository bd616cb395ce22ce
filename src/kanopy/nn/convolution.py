"""KAN convolutions."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from kanopy.bases import Basis
from kanopy.checks import one_of, whole_number
from kanopy.kernels import Operands, Recurrence, Stencil, Table
from kanopy.nn.edge_layer import EdgeLayer

Sizes = int | Sequence[int]


class _Phase(NamedTuple):
    """Along one axis, the taps of a strided convolution that read the same pixels. On those, their stride is one."""

    taps: slice
    pixels: slice
    dilation: int
    before: int


class _KANConv(EdgeLayer):
    axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        basis: Basis | None = None,
        *,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        base: str | None = "silu",
        backend: str = "auto",
        spline_weight: bool = False,
        init: str = "lines",
        generator: torch.Generator | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        """A convolution in which every tap of every filter is a learned curve.

        The arguments are those of torch's convolutions and of `KANLinear`. Padding pads x, so a tap on a padded zero
        adds its curve's value at zero.
        """
        inputs, outputs = whole_number("in_channels", in_channels), whole_number("out_channels", out_channels)
        if inputs % whole_number("groups", groups) or outputs % groups:
            raise ValueError(
                f"groups must divide in_channels and out_channels, but got {groups} for {inputs} and {outputs}"
            )
        kernel, strides, dilations = map(
            self._sizes, ("kernel_size", "stride", "dilation"), (kernel_size, stride, dilation)
        )
        is_named = isinstance(padding, str)
        self.padding = one_of("padding", padding, ("same", "valid")) if is_named else self._sizes("padding", padding, 0)
        if padding == "same" and max(strides) > 1:
            raise ValueError(f"padding='same' needs a stride of 1, but got {stride!r}")
        self.padding_mode = one_of("padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular"))
        self.in_channels, self.out_channels, self.groups = inputs, outputs, int(groups)
        self.kernel_size, self.stride, self.dilation = kernel, strides, dilations
        fans = inputs // self.groups * math.prod(kernel), outputs // self.groups * math.prod(kernel)
        options = spline_weight, init, generator, device, dtype
        super().__init__(inputs, fans[1], fans, outputs if bias else 0, basis, base, backend, *options)

    def _sizes(self, name: str, sizes: Any, least: int = 1) -> tuple[int, ...]:
        sizes = sizes[0] if isinstance(sizes, Sequence) and len(sizes) == 1 else sizes
        if isinstance(sizes, Sequence) and len(sizes) != self.axes:
            raise ValueError(f"{name} must be one number or {self.axes} of them, but got {sizes!r}")
        return tuple(
            whole_number(name, size, least) for size in (sizes if isinstance(sizes, Sequence) else [sizes] * self.axes)
        )

    def _reaches(self) -> list[int]:
        """Along each axis, the distance from the first tap to the last."""
        return [(kernel - 1) * dilation for kernel, dilation in zip(self.kernel_size, self.dilation, strict=True)]

    def _margins(self) -> list[tuple[int, int]]:
        """The padding before and after each axis."""
        if self.padding == "same":
            return [(reach // 2, reach - reach // 2) for reach in self._reaches()]
        return [(0, 0)] * self.axes if self.padding == "valid" else [(margin, margin) for margin in self.padding]

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim - self.axes not in (1, 2) or input.shape[-1 - self.axes] != self.in_channels:
            raise ValueError(
                f"the layer takes (images, {self.in_channels} channels, {self.axes} more axes), with or without the "
                f"first, but the input has shape {tuple(input.shape)}"
            )
        x, margins = input if input.ndim == self.axes + 2 else input.unsqueeze(0), self._margins()
        is_channels_last = self.axes > 1 and x.stride(1) == 1 and (x.shape[-1] > 1 or x.shape[-2] > 1)
        out_shape = tuple(
            (length + sum(margin) - reach - 1) // stride + 1
            for length, margin, reach, stride in zip(x.shape[2:], margins, self._reaches(), self.stride, strict=True)
        )
        if any(length < 1 for length in (*out_shape, *x.shape[2:])):
            raise ValueError(
                f"the input's size {tuple(x.shape[2:])} is too small for a kernel of {self.kernel_size} with "
                f"dilation {self.dilation} and padding {self.padding!r}"
            )
        if self.padding_mode != "zeros":
            x = torch.nn.functional.pad(x, [side for margin in margins[::-1] for side in margin], self.padding_mode)
            margins = [(0, 0)] * self.axes
        x, befores, (*weights, bias) = x.movedim(1, -1), [before for before, _ in margins], self.weights()
        is_tiled = self._takes_patches() and not any(map(sum, margins))
        y = self._by_patches(x, out_shape, weights) if is_tiled else self._convolve(x, befores, out_shape, weights)
        offset = None if bias is None else bias.to(y.dtype).view(*[1] * self.axes, -1)
        if any(map(sum, margins)):
            border = self._border(x, befores, out_shape, weights)
            offset = border if offset is None else border + offset
        # The offset is added in the output's own layout, so that it and its gradient follow the order of memory.
        if is_channels_last:
            y = (y if offset is None else y + offset.contiguous()).movedim(-1, 1)
        else:
            y = y.movedim(-1, 1).contiguous()
            y = y if offset is None else y.add_(offset.movedim(-1, 0).contiguous())
        return y if input.ndim == self.axes + 2 else y.squeeze(0)

    def _takes_patches(self) -> bool:
        """Whether each pixel meets one tap, and the taps can pass for more inputs because all share one basis."""
        if self.stride != self.kernel_size or self.groups > 1 or max(self.dilation) > 1:
            return False
        basis = self.edges().basis
        return isinstance(basis, Recurrence) or (isinstance(basis, Table) and len(basis.pieces) == 1)

    def _by_patches(self, x: Tensor, out_shape: tuple[int, ...], weights: list[Any]) -> Tensor:
        """One dense layer, in place of a convolution for each tap."""
        for axis, size in enumerate(self.kernel_size, 1):
            count = out_shape[axis - 1]
            x = x.narrow(axis, 0, count * size).unflatten(axis, (count, size)).movedim(axis + 1, -1)
        by_tap = [
            None if weight is None else weight.unflatten(-1, (-1, self.out_channels)).movedim(-2, 1).flatten(0, 1)
            for weight in weights
        ]
        y = self.sum_edges(self.edges(), Operands(x.reshape(-1, self.fans[0]), *by_tap))
        return y.view(x.shape[0], *out_shape, self.out_channels)

    def _convolve(self, x: Tensor, befores: list[int], out_shape: tuple[int, ...], weights: list[Any]) -> Tensor:
        """What the image's own pixels add. Channels come last from here on, in x and in the result."""
        parts = []
        for phases in product(*map(_phases, self.kernel_size, self.stride, self.dilation, befores)):
            taps, pixels, dilation, before = zip(*phases, strict=True)
            some_x = x[(slice(None), *pixels)]
            if all(length > 0 for length in some_x.shape[1:]):
                kernel = tuple(len(range(size)[some]) for size, some in zip(self.kernel_size, taps, strict=True))
                some_weights = [self._some_taps(weight, taps) for weight in weights]
                parts.append(self._apply_stencil(some_x, out_shape, kernel, dilation, before, some_weights))
        # If no tap reads the image, an empty sum still gives x its gradient of zero.
        return sum(parts[1:], parts[0]) if parts else x[:0].sum().expand(x.shape[0], *out_shape, self.out_channels)

    def _some_taps(self, weights: Tensor | None, taps: tuple[slice, ...]) -> Tensor | None:
        if weights is None or max(self.stride) == 1:
            return weights
        return weights.unflatten(-1, (*self.kernel_size, -1))[(..., *taps, slice(None))].flatten(-1 - self.axes)

    def _apply_stencil(
        self, x: Tensor, out_shape: tuple[int, ...], kernel: Any, dilation: Any, before: Any, weights: list[Any]
    ) -> Tensor:
        stencil = Stencil(self.groups, tuple(x.shape[1:-1]), out_shape, kernel, dilation, before)
        y = self.sum_edges(self.edges()._replace(stencil=stencil), Operands(x.reshape(-1, self.in_channels), *weights))
        return y.reshape(x.shape[0], *out_shape, self.out_channels)

    def _border(self, x: Tensor, befores: list[int], out_shape: tuple[int, ...], weights: list[Any]) -> Tensor:
        """What the padded zeros add to each output pixel. It is the same for every image, so they are never stored."""
        ones, kernel = (1,) * self.axes, self.kernel_size
        # One zero pixel, fully padded, meets each tap in turn, from the last to the first.
        zero, full = x.new_zeros(1, *ones, self.in_channels), tuple(size - 1 for size in kernel)
        at_zero = self._apply_stencil(zero, kernel, kernel, ones, full, weights)
        inside = at_zero[0]  # summed over the taps that fall inside the image, one axis at a time
        for axis, before in enumerate(befores):
            read = torch.arange(out_shape[axis], device=x.device).unsqueeze(1) * self.stride[axis] - before
            read = read + torch.arange(kernel[axis] - 1, -1, -1, device=x.device) * self.dilation[axis]
            is_inside = ((read >= 0) & (read < x.shape[1 + axis])).to(inside.dtype)  # (output pixels, taps)
            inside = torch.tensordot(is_inside, inside, ([1], [axis])).movedim(0, axis)
        return at_zero.flatten(0, -2).sum(0) - inside

    def curves(self, x: Tensor) -> Tensor:
        """Every tap's curve at the points x, as (points, out_channels, in_channels / groups, *kernel_size).

        After the first axis, that is the shape of a torch convolution's weight.
        """
        (coefficients, base_weight, _), edges = self.weights(), self.edges()
        points = x.to(coefficients).reshape(-1, 1).expand(-1, self.in_channels)
        values = torch.einsum("pin,inw->piw", edges.basis.features(points).to(coefficients), coefficients)
        if base_weight is not None:
            values = values + torch.einsum("pi,iw->piw", edges.base_values(points), base_weight)
        values = values.reshape(len(points), self.groups, -1, *self.kernel_size, self.out_channels // self.groups)
        return values.movedim(-1, 2).flatten(1, 2)

    def config(self) -> dict[str, Any]:
        names = "in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups", "padding_mode"
        return {name: getattr(self, name) for name in names} | super().config()


def _phases(kernel: int, stride: int, dilation: int, before: int) -> list[_Phase]:
    shared = math.gcd(stride, dilation)
    period, offsets = stride // shared, [tap * dilation - before for tap in range(min(kernel, stride // shared))]
    return [
        _Phase(slice(tap, None, period), slice(offset % stride, None, stride), dilation // shared, -(offset // stride))
        for tap, offset in enumerate(offsets)
    ]


class KANConv1d(_KANConv):
    """A replacement for `torch.nn.Conv1d` with a learned curve on every tap."""

    axes = 1


class KANConv2d(_KANConv):
    """A replacement for `torch.nn.Conv2d` with a learned curve on every tap.

    >>> KANConv2d(3, 8, 3, stride=2, padding=1)(torch.randn(4, 3, 10, 10)).shape
    torch.Size([4, 8, 5, 5])
    """

    axes = 2


class KANConv3d(_KANConv):
    """A replacement for `torch.nn.Conv3d` with a learned curve on every tap."""

    axes = 3
