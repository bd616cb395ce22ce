import ctypes
import json
import subprocess
import uuid
from functools import reduce

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import sympy
import torch
from hypothesis import given, settings, strategies as st
from support import BASES, uniform

import kanopy as kp
from kanopy.functions import LIBRARY

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1", "-shared", "-fPIC"]
both_formats = pytest.mark.parametrize("to", ["c", "onnx"])


def compiled(source):
    library = source.with_name(f"{uuid.uuid4().hex}.so")
    subprocess.run(["cc", *STRICT, source, "-o", library, "-Wl,--no-undefined", "-lm"], check=True)
    return ctypes.CDLL(library)


@pytest.fixture
def exported(tmp_path):
    """Exports a model, and gives what the file makes of x."""

    def run(model, to, x, **options):
        interface = kp.export(model, path := tmp_path / f"model.{to}", **options)
        x = np.ascontiguousarray(x, interface.dtype)
        if to == "onnx":
            onnx.checker.check_model(path)
            session = onnxruntime.InferenceSession(path)
            assert len(session.run(None, {"x": x[:1]})[0]) == 1
            return session.run(None, {"x": x})[0]
        predict, y = compiled(path).kanopy_predict, np.empty((len(x), len(interface.outputs)), x.dtype)
        for row, result in zip(x, y, strict=True):
            predict(*(ctypes.c_void_p(array.ctypes.data) for array in (row, result)))
        return y

    return run


def assert_close(got, wanted, tolerance):
    np.testing.assert_allclose(got, wanted, 0, tolerance * np.nanmax(np.abs(wanted)))


@both_formats
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_every_basis_inside_and_outside_its_domain(exported, to, dtype, tolerance):
    bases = [*BASES.values(), kp.Legendre(2, (-3, 4), squash=False), kp.BSpline(7, 5)]
    model = kp.KAN([3] * (len(bases) + 1), bases, seed=0, dtype=dtype, backend="reference")
    with torch.no_grad():
        for layer in model.layers:
            layer.coefficients += 0.1 * torch.randn_like(layer.coefficients)
    x = np.vstack([uniform(200, 3) * np.linspace(1, 4, 200)[:, None], [-1, 0.2, 1], [np.nan, 0, 0]]).astype("float32")
    assert_close(exported(model, to, x, dtype=dtype), kp.predict(model, x), tolerance)


@pytest.mark.parametrize("grid", [1, 2, 60, 200])
def test_coarse_and_fine_grids_in_onnx(exported, grid):
    model, x = kp.KAN([2, 3], kp.BSpline(grid), seed=0, backend="reference"), 1.5 * uniform(500, 2)
    torch.nn.init.normal_(model.layers[0].coefficients, 0, 0.1)
    assert_close(exported(model, "onnx", x), kp.predict(model, x.astype("float32")), 1e-5)


@both_formats
@pytest.mark.parametrize("base", ["identity", None])
def test_a_step_belongs_to_the_same_side(exported, to, base):
    model = kp.KAN([1, 2], kp.BSpline(4, degree=0), base, seed=0, backend="reference")
    x = np.linspace(-1.5, 1.5, 13)[:, None]
    assert_close(exported(model, to, x), kp.predict(model, x), 1e-6)


@both_formats
def test_scaling_pruning_products_and_edited_edges(exported, to):
    x = (uniform(300, 4) * [20, 1e-3, 1, 5] + [300, 0, 0, 0]).astype("float32").astype(float)
    model = kp.KAN([4, (2, 1), (1, 1)], seed=0, product_arity=[3, 2], dtype=torch.float64)
    kp.fit(model, x, np.stack([x[:, 0] + 1e4 * x[:, 1], x[:, 0] * x[:, 3]], 1), optimizer=kp.Adam(10), seed=0)
    model = kp.freeze_edge(kp.remove_edge(kp.remove_node(model, x, (0, 2)), x, (0, 0, 1)), (0, 3, 2))
    model = kp.refine(kp.fix_symbolic(model, x, (0, 1, 0), "sin"), x, 7, "quantiles")
    x[:, 2] = np.nan  # it was pruned
    wanted = model(torch.from_numpy(x)).detach().numpy()
    assert_close(exported(model, to, x), wanted, 1e-12)
    assert_close(exported(model, to, x, dtype="float32"), wanted, 1e-5)
    assert model.input_shift.dtype == torch.float64


@both_formats
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_every_named_function(exported, to, dtype, tolerance):
    own = kp.Function("own", lambda x: sympy.erf(sympy.pi * x) / sympy.sqrt(2), lambda x: (x * np.pi).erf() / 2**0.5)
    edits = [[(0, j, function) for j, function in enumerate([*LIBRARY.values(), own])]]
    model, x = kp.KAN([1, len(edits[0])], dtype=dtype, edits=edits), uniform(50, 1)
    for constants in model.layers[0].named.parameters():
        constants.data.copy_(torch.tensor([-0.1, 0.8, -1.5, -0.3, 1.7])[: len(constants)])
    got, wanted = exported(model, to, x, dtype=dtype), kp.predict(model, x)
    assert_close(got[:, :-1], wanted[:, :-1], tolerance)
    assert_close(got[:, -1], wanted[:, -1], max(tolerance, 1e-6))  # onnxruntime has erf only in float32


def test_one_function_on_several_edges_of_a_node_over_many_rows(exported):
    x = uniform(100_000, 4)
    got = exported(kp.from_formula("sin(x1) + sin(x2) + sin(x3) + sin(x4)"), "onnx", x)
    assert_close(got[:, 0], np.sin(x).sum(1), 1e-12)


@both_formats
@pytest.mark.parametrize("estimator", [kp.KANRegressor(steps=30), kp.KANClassifier(networks=1, hidden=0)], ids=str)
def test_an_estimator_on_numbers_with_empty_cells(exported, to, estimator):
    x = uniform(300, 3) * [1, 50, 1] + [0, 300, 0]
    y = np.digitize(x[:, 0] + x[:, 2] ** 2, [0, 0.7])
    x[::7, 2] = np.nan
    estimator.set_params(random_state=0).fit(x, y)
    x[:2, :2] = [[np.nan, 310], [3, 100]]
    wanted = getattr(estimator, "predict_proba", estimator.predict)(x).reshape(len(x), -1)
    assert_close(exported(estimator, to, x), wanted, 1e-11)


@pytest.mark.parametrize("columns", [["day", "town", "size", "sex"], ["sex"]])
def test_categories_and_dates_in_onnx(tmp_path, columns):
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"day": pd.date_range("2020", periods=600), "size": generator.normal(size=600)})
    table["town"], table["sex"] = generator.choice([f"Ort ä{n}" for n in range(50)], 600), ["Male", "Female", ""] * 200
    y = table["size"] + table["town"].str.len() + (table["sex"] == "Male") + table["day"].dt.day_of_week
    model = kp.KANRegressor(steps=30, random_state=0).fit(table := table[columns], y)
    table.loc[:4, "sex"] = "MALE", "other", "n/a", "female", " Male"
    interface = kp.export(model, tmp_path / "m.onnx")
    inputs = {"categories": table[list(interface.categories)].to_numpy(object)}
    if interface.inputs:
        days = (table["day"] - pd.Timestamp(0)) / pd.Timedelta(days=1)
        inputs["x"] = table.assign(day=days)[interface.inputs].to_numpy()
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert_close(session.run(None, inputs)[0][:, 0], model.predict(table), 1e-10)
    assert json.loads(session.get_modelmeta().custom_metadata_map["kanopy"])["categories"]["sex"] == [
        "",
        "Female",
        "Male",
    ]
    with pytest.raises(ValueError, match=f"column '{columns[0]}' is a .*ONNX"):
        kp.export(model, tmp_path / "m.c")


def test_times_whose_offset_varies_take_it_as_one_more_input(tmp_path):
    times = pd.date_range("2024-03-25", periods=300, freq="h", tz="Europe/Berlin")
    model = kp.KANRegressor(steps=5).fit(table := pd.DataFrame({"t": times, "n": range(300)}), times.hour)
    assert kp.export(model, tmp_path / "m.onnx").inputs == ["t", "n", "t: hours from UTC"]
    x = np.array([[time.timestamp() / 86400, n, time.utcoffset().seconds / 3600] for n, time in enumerate(times)])
    (got,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": x})
    assert_close(got[:, 0], model.predict(table), 1e-9)


LABELS = ["", "Male", "New York", "Straße", "Zürich", "AA", "aa", "3", "-2.5", "0", "a.b", "(x|y)*", "007x"]


@pytest.fixture(scope="module")
def on_labels(tmp_path_factory):
    times = pd.date_range("2024", periods=10 * len(LABELS), freq="5h", tz="Asia/Tokyo")
    table, path = pd.DataFrame({"time": times, "label": LABELS * 10}), tmp_path_factory.mktemp("onnx") / "m.onnx"
    kp.export(model := kp.KANRegressor(steps=5, random_state=0).fit(table, range(len(table))), path)
    return model, onnxruntime.InferenceSession(path)


EDITS = [str.upper, str.swapcase, "  {}\t".format, "\xa0{}".format, "0{}".format, "x{}".format, "{}\n".format]
EDITS += [f"{{}}{ending}".format for ending in (".", ".0", "0", ",0", ",000", "_")]
EDITS += [
    lambda text, old=old, new=new: text.replace(old, new)
    for old, new in (" _", (" ", "  "), ".,", "a\uff41", ("ü", "u\u0308"))
]


@settings(max_examples=400)
@given(st.sampled_from([*LABELS, "n/a", "NULL"]), st.lists(st.sampled_from(EDITS), max_size=3))
def test_onnx_knows_a_category_by_the_same_spellings_as_predict(on_labels, label, edits):
    (model, session), label = on_labels, reduce(lambda text, edit: edit(text), edits, label)
    time = pd.Timestamp("2024-01-05T09:00Z")
    inputs = {"x": np.full((2, 1), time.timestamp() / 86400), "categories": np.array([[label], ["Male"]], object)}
    wanted = model.predict(pd.DataFrame({"time": time, "label": [label, "Male"]}))
    assert_close(session.run(None, inputs)[0][:, 0], wanted, 1e-9)


@both_formats
@pytest.mark.parametrize("estimator", [kp.KANRegressor(steps=5), kp.KANClassifier(steps=5)], ids=str)
def test_an_infinite_cell_which_predict_refuses_gives_nan(exported, to, estimator):
    x = uniform(30, 2)
    estimator.fit(x, x[:, 0] > 0)
    x[:2] = [[np.inf, 0], [0, -np.inf]]
    assert np.isnan(exported(estimator, to, x)).all(1).tolist() == [True] * 2 + [False] * 28


def test_an_image_classifier_in_onnx(exported, tmp_path):
    model, x = kp.vision.ImageClassifier("thesis-kan-head", (3, 33, 10), "abc"), 255 * torch.rand(5, 3, 33, 10)
    model(x)  # moves the batch norms' statistics
    assert_close(exported(model, "onnx", x), kp.predict(model, x), 1e-5)
    assert model.training
    assert b"kanopy/" not in (tmp_path / "model.onnx").read_bytes()  # no path on this machine


def test_a_module_of_ones_own_in_onnx(exported):
    convolution = kp.nn.KANConv1d(2, 4, 3, stride=2, padding=1, groups=2)
    model, x = torch.nn.Sequential(convolution, kp.nn.KANLinear(5, 3)), torch.randn(6, 2, 9)
    with pytest.raises(ValueError, match="example="):
        exported(model, "onnx", x)
    assert_close(exported(model, "onnx", x, example=x[:1]), kp.predict(model, x), 1e-5)


@pytest.mark.parametrize("shape", [lambda x: np.exp(-8 * (x + 1)), lambda x: np.exp(-2000 * x**2)])
def test_a_curve_that_is_mostly_zero_passes_the_check(exported, shape):
    model, x = kp.KAN([1, 1], seed=0), np.linspace(-1, 1, 3000, dtype="float32")[:, None]
    kp.fit(model, x, shape(x), grids=[60])
    assert_close(exported(model, "onnx", x), kp.predict(model, x), 1e-5)


def test_whole_numbers_as_a_networks_example_and_a_numpy_dtype(exported):
    model, x = kp.KAN([2, 1], seed=0), uniform(5, 2)
    assert_close(exported(model, "onnx", x, example=[[1, 2]], dtype=np.float64), kp.predict(model, x), 1e-6)


def test_a_layer_without_a_bias_in_c_and_a_kept_activation(exported):
    model, x = kp.KAN([2, 1], seed=0), uniform(5, 2)
    model.layers[0] = kp.nn.KANLinear(2, 1, bias=False)
    model.last = model(torch.rand(3, 2))
    assert_close(exported(model, "c", x), kp.predict(model, x), 1e-6)


def test_names_stay_text_in_c(tmp_path):
    names = ['"}; int evil; /*', "*/ \\", "a??/", "line\n#error", "é1 %s", "{{ 7 * 7 }}", "int"]
    kp.export(kp.KAN([7, 1], input_names=names, output_names=["// y"]), tmp_path / "m.c", name="pump")
    found = (ctypes.c_char_p * 7).in_dll(compiled(tmp_path / "m.c"), "pump_input_names")
    assert [label.decode() for label in found] == names


def test_a_c_file_is_its_own_header(tmp_path):
    kp.export(kp.KAN([1, 1], seed=0), tmp_path / "m.c")
    main = "int main(void) { double x = 1, y; kanopy_predict(&x, &y); return kanopy_input_count + 6; }"
    (tmp_path / "main.c").write_text(f'#define KANOPY_DECLARATIONS_ONLY\n#include "m.c"\n{main}\n')
    subprocess.run(["cc", "-Werror", "main.c", "m.c", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.run(tmp_path / "a.out").returncode == 7


def test_refusals_name_the_cause_and_leave_an_earlier_file(tmp_path):
    (path := tmp_path / "m.txt").write_text("earlier")
    bessel = kp.KAN([1, 1], edits=[[(0, 0, kp.Function("j0", lambda x: sympy.besselj(0, x)))]])
    diverged = kp.KAN([1, 1])
    diverged.layers[0].bias.data.fill_(np.nan)
    for model, options, message in [
        (kp.KAN([1, 1]), {}, "neither .onnx nor .c"),
        (kp.KAN([1, 1]), {"to": "rust"}, "to must be one of"),
        (kp.KAN([1, 1]), {"to": "c", "name": "x(); y"}, "name must be"),
        (kp.KAN([1, 1]), {"to": "c", "dtype": torch.float16}, "dtype must be"),
        (kp.nn.KANConv1d(1, 1, 1), {"to": "c"}, "KANConv1d"),
        (bessel, {"to": "c"}, "'j0'"),
        (bessel, {"to": "onnx"}, "'j0'"),
        (kp.nn.KANGRU(3, 4), {"to": "onnx", "example": torch.rand(5, 2, 3)}, "batch_first"),
        (diverged, {"to": "c"}, "bias is not finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            kp.export(model, path, **options)
    with pytest.raises(TypeError, match="has not been fitted"):
        kp.export(kp.KANRegressor(), path, "c")
    assert path.read_text() == "earlier"


@both_formats
@pytest.mark.parametrize("repeats", [3, 4])
def test_kinks_and_jumps_at_repeated_knots(exported, to, repeats):
    basis = kp.BSpline(knots=np.repeat([-1, -0.5, 0, 0.5, 1], [1, repeats, repeats, repeats, 1]))
    model, x = kp.KAN([1, 2], basis, seed=0, dtype=torch.float64), np.linspace(-1.2, 1.2, 50)[:, None]
    model.layers[0].coefficients.data.normal_(generator=torch.Generator().manual_seed(0))
    np.testing.assert_allclose(exported(model, to, x), kp.predict(model, x), atol=1e-10)
