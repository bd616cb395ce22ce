import copy

import numpy as np
import pytest
import scipy.interpolate
import scipy.special
import torch
from hypothesis import assume, given, settings, strategies as st
from support import BASES, every_basis
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import kanopy as kp

LAYERS = {1: kp.nn.KANConv1d, 2: kp.nn.KANConv2d, 3: kp.nn.KANConv3d}
NUMPY_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def direct(layer, x, margins):
    """The definition, one output and one tap at a time, for inputs within the default spline's domain."""
    x = np.pad(x, [(0, 0), (0, 0), *margins], NUMPY_MODES[layer.padding_mode])
    reach = (np.array(layer.kernel_size) - 1) * layer.dilation
    shape = (np.array(x.shape[2:]) - reach - 1) // layer.stride + 1
    inputs, outputs = layer.in_channels // layer.groups, layer.out_channels // layer.groups
    coefficients = layer.coefficients.detach().numpy().reshape(layer.in_channels, -1, *layer.kernel_size, outputs)
    base_weight = layer.base_weight.detach().numpy().reshape(layer.in_channels, *layer.kernel_size, outputs)
    y = np.zeros((len(x), layer.out_channels, *shape))
    for o, i, *tap in np.ndindex(layer.out_channels, inputs, *layer.kernel_size):
        channel = o // outputs * inputs + i
        spline = scipy.interpolate.BSpline(np.linspace(-2.2, 2.2, 12), coefficients[channel, :, *tap, o % outputs], 3)
        read = x[:, channel][
            :,
            *np.ix_(
                *(np.arange(n) * s + k * d for n, s, k, d in zip(shape, layer.stride, tap, layer.dilation, strict=True))
            ),
        ]
        y[:, o] += spline(read) + base_weight[channel, *tap, o % outputs] * read * scipy.special.expit(read)
    return y + layer.bias.detach().numpy().reshape(-1, *[1] * layer.axes)


def reference_twin(layer):
    plain = copy.deepcopy(layer)
    plain.backend = "reference"
    return plain


def results(layer, x):
    y = layer(x)
    return y, torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()], allow_unused=True, materialize_grads=True)


@settings(max_examples=150)
@given(data=st.data(), axes=st.integers(1, 3), groups=st.integers(1, 3), mode=st.sampled_from(list(NUMPY_MODES)))
def test_any_geometry_matches_a_direct_loop(data, axes, groups, mode):
    kernel, stride, dilation, padding, shape = (
        data.draw(st.tuples(*[st.integers(*limits)] * axes)) for limits in ((1, 3), (1, 3), (1, 3), (0, 3), (1, 8))
    )
    assume(
        all(
            n + 2 * p > (k - 1) * d and (p < n or mode == "zeros")
            for n, p, k, d in zip(shape, padding, kernel, dilation, strict=True)
        )
    )
    inputs, outputs = (groups * data.draw(st.integers(1, 2)) for _ in range(2))
    options = {"dilation": dilation, "groups": groups, "padding_mode": mode, "init": "normal", "dtype": torch.float64}
    layer, x = (
        LAYERS[axes](inputs, outputs, kernel, stride, padding, **options),
        torch.rand(2, inputs, *shape).double() * 2 - 1,
    )
    torch.nn.init.normal_(layer.bias)
    np.testing.assert_allclose(layer(x).detach(), direct(layer, x.numpy(), [(p, p) for p in padding]), atol=1e-12)
    assert_close(results(layer, x.requires_grad_()), results(reference_twin(layer), x))


@pytest.mark.parametrize(("kernel", "shape"), [((4,), (13,)), ((2, 3), (7, 6)), ((2, 1, 3), (4, 3, 8))])
@pytest.mark.parametrize("images", [0, 2])
def test_patches_match_a_direct_loop(kernel, shape, images):
    layer = LAYERS[len(kernel)](3, 2, kernel, kernel, init="normal", dtype=torch.float64)
    x = torch.rand(images, 3, *shape, dtype=torch.float64) * 2 - 1
    np.testing.assert_allclose(layer(x).detach(), direct(layer, x.numpy(), [(0, 0)] * len(kernel)), atol=1e-12)


@every_basis
def test_patches_match_every_other_pixel_of_a_stride_of_one(basis):
    patches, x = kp.nn.KANConv2d(2, 3, 2, 2, basis=basis).double(), torch.randn(2, 2, 4, 6).double().requires_grad_()
    dense = copy.deepcopy(patches)
    dense.stride = 1, 1
    dense.register_forward_hook(lambda _, __, y: y[..., ::2, ::2])
    assert_close(results(patches, x), results(dense, x))


@pytest.mark.parametrize(("padding", "margins"), [("same", [(1, 2), (2, 2)]), ("valid", [(0, 0), (0, 0)])])
@pytest.mark.parametrize("mode", NUMPY_MODES)
def test_padding_by_name(padding, margins, mode):
    layer = kp.nn.KANConv2d(2, 3, (4, 3), 1, padding, dilation=(1, 2), padding_mode=mode, dtype=torch.float64)
    x = torch.rand(2, 2, 6, 7, dtype=torch.float64)
    np.testing.assert_allclose(layer(x).detach(), direct(layer, x.numpy(), margins), atol=1e-12)


@pytest.mark.parametrize("threads", [2, 5])
@pytest.mark.parametrize(
    ("inputs", "outputs", "groups", "shape"),
    [
        (3, 31, 1, (1, 70, 45)),
        (40, 14, 2, (3, 17, 9)),
        (33, 33, 33, (5, 12, 12)),
        (2, 5, 1, (1, 9000)),
        (2, 3, 1, (1, 12, 13, 14)),
    ],
)
def test_work_that_spans_blocks_and_threads(inputs, outputs, groups, shape, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    basis = kp.BSpline(knots=torch.rand(inputs, 6).add(0.1).cumsum(1) - 2)
    layer = LAYERS[len(shape) - 1](inputs, outputs, 3, 1, 2, basis, dilation=2, groups=groups, dtype=torch.float64)
    x = torch.randn(shape[0], inputs, *shape[1:], dtype=torch.float64, requires_grad=True)
    assert_close(results(layer, x), results(reference_twin(layer), x))


@every_basis
def test_every_basis_to_the_second_order(basis):
    layer = kp.nn.KANConv2d(2, 2, 2, (2, 1), 1, basis, groups=2, spline_weight=True, dtype=torch.float64)
    names, values = zip(*layer.named_parameters(), strict=True)
    arguments = [tensor.detach().clone().requires_grad_() for tensor in (torch.randn(2, 2, 3, 2).double(), *values)]

    def function(x, *parameters):
        return torch.func.functional_call(layer, dict(zip(names, parameters, strict=True)), (x,))

    assert_close(results(layer, arguments[0]), results(reference_twin(layer), arguments[0]))
    assert gradcheck(function, arguments, fast_mode=True, check_batched_grad=True)
    assert gradgradcheck(function, arguments, fast_mode=True, check_batched_grad=True)


def test_straight_curves_give_torchs_convolution_and_curves_gives_its_weight():
    layer, x = kp.nn.KANConv2d(4, 6, (3, 2), 2, 1, groups=2, base="identity"), torch.randn(2, 4, 7, 8)
    torch.nn.init.zeros_(layer.coefficients)
    assert_close(layer(x), torch.nn.functional.conv2d(x, layer.curves(torch.ones(1))[0], layer.bias, 2, 1, groups=2))


@pytest.mark.parametrize("channels", [1, 3])
def test_layouts_are_those_of_torchs_convolution(channels):
    layer, twin = kp.nn.KANConv2d(channels, 4, 3, padding=1), torch.nn.Conv2d(channels, 4, 3, padding=1)
    x = torch.randn(2, channels, 5, 6)
    for images in x, x.to(memory_format=torch.channels_last), x[0], x[:0], x.mT:
        assert_close(layer(images), layer(images.clone(memory_format=torch.contiguous_format)))
        assert layer(images).shape == twin(images).shape
        assert layer(images).is_contiguous() == twin(images).is_contiguous()
    assert_close(copy.deepcopy(layer).to(memory_format=torch.channels_last)(x), layer(x))


def test_a_nan_spoils_only_the_pixels_that_see_it():
    x = torch.randn(2, 2, 9, 9)
    x[0, 1, 4, 4] = torch.nan
    assert kp.nn.KANConv2d(2, 3, 3, padding=1)(x).isnan().sum() == 3 * 9


@pytest.mark.parametrize("name", ["BSpline", "trainable-relu"])
def test_compile_export_func_and_autocast(name):
    torch.compiler.reset()
    layer = kp.nn.KANConv2d(2, 3, 3, (2, 1), 1, BASES[name])
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for size in 5, 8:
        x = torch.randn(2, 2, size, 6, requires_grad=True)
        assert_close(results(compiled, x), results(layer, x))
    program, more = torch.export.export(layer, (x,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]), torch.cat([x, -x])
    assert_close(program.module()(more), layer(more))
    assert_close(torch.func.vmap(layer)(x), layer(x))
    with torch.autocast("cpu"):
        half = layer(x)
    assert_close(half, layer(x).bfloat16(), atol=0.05, rtol=0.05)


def test_saving_and_loading(tmp_path):
    layer, x = (
        kp.nn.KANConv3d(2, 4, (1, 2, 3), padding="same", groups=2, padding_mode="circular"),
        torch.randn(2, 3, 4, 5),
    )
    kp.save(layer, tmp_path / "layer.kan")
    assert torch.equal(kp.load(tmp_path / "layer.kan")(x), layer(x))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kp.nn.KANConv2d(3, 4, 3, groups=2), "groups must divide"),
        (lambda: kp.nn.KANConv2d(3, 4, (3, 3, 3)), "kernel_size must be one number or 2"),
        (lambda: kp.nn.KANConv2d(3, 4, 3, padding=-1), "padding must be"),
        (lambda: kp.nn.KANConv2d(3, 4, 3, 2, "same"), "stride of 1"),
        (lambda: kp.nn.KANConv2d(3, 4, 3)(torch.zeros(1, 2, 5, 5)), r"3 channels.*\(1, 2, 5, 5\)"),
        (lambda: kp.nn.KANConv2d(3, 4, 3)(torch.zeros(1, 3, 2, 5)), r"size \(2, 5\) is too small"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_what_a_large_padded_kernel_keeps_for_the_backward_pass_is_about_the_input():
    layer, x, kept = kp.nn.KANConv2d(1, 1, 15, padding=7), torch.randn(1, 1, 128, 128), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor) or tensor, lambda tensor: tensor):
        layer(x)
    assert sum(tensor.numel() for tensor in kept) < 2 * x.numel()


def test_an_image_that_no_tap_reads_has_a_gradient_of_zero():
    x = torch.randn(1, 2, 1, 1, requires_grad=True)
    assert not torch.autograd.grad(kp.nn.KANConv2d(2, 3, 1, 2, 1)(x).sum(), x)[0].any()
