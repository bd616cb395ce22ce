import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from sklearn.datasets import load_digits
from support import every_basis, run_python, state_of, uniform
from torch.testing import assert_close

import kanopy as kp

X = uniform(60, 2) * 40


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.kan"


def rewrite_header(path, edit):
    with safetensors.safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["kanopy"])
    edit(header)
    path.write_bytes(safetensors.torch.save(safetensors.torch.load(path.read_bytes()), {"kanopy": json.dumps(header)}))


@every_basis
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_a_round_trip_is_exact(basis, dtype, path):
    model = kp.KAN([2, 3, 1], basis, "identity", seed=0, input_names=["a", "ü"], output_names=["y"])
    kp.fit(model, X, X.prod(1), optimizer=kp.LevenbergMarquardt(steps=2))
    model.to(dtype).layers[0].bias.requires_grad_(False)
    kp.save(model, path)
    random_state, loaded = torch.get_rng_state(), kp.load(str(path))
    assert np.array_equal(kp.predict(loaded, X), kp.predict(model, X))
    assert_close(state_of(loaded), state_of(model), rtol=0, atol=0)
    assert [parameter.requires_grad for parameter in loaded.parameters()] == [
        parameter.requires_grad for parameter in model.parameters()
    ]
    assert (repr(loaded), loaded.input_names) == (repr(model), ["a", "ü"])
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_refined_model_opens_in_a_new_process(path):
    model = kp.refine(kp.KAN([2, 3, 1], seed=0), X, 13, "quantiles")
    kp.save(model, path)
    code = "import sys, kanopy as kp; print(kp.predict(kp.load(sys.argv[1]), [[3, 4]]).item())"
    assert float(run_python(code, path).stdout) == kp.predict(model, [[3, 4]]).item()


def test_the_file_of_format_2_still_opens():
    """It holds a product, a pruned input, and removed, frozen and named edges, one of them the user's own."""
    cube = kp.Function("cube", lambda x: x**3)
    model = kp.load(Path(__file__).with_name("format-2.kan"), functions=[cube])
    assert (model.shape(), model.columns) == ([3, (1, 1), 1], [0, 2])
    assert [layer[:3] for layer in kp.summary(model).layers] == [(4, 1, 1), (1, 1, 0)]
    assert kp.edge(model, (0, 2, 0)).is_frozen
    np.testing.assert_allclose(
        kp.predict(model, [[0.5, 9, -0.25], [2, 0, 1]])[:, 0], [5.4994247932719835, 6.373960176167004], rtol=1e-12
    )


def test_the_file_of_format_1_still_opens():
    model = kp.load(Path(__file__).with_name("format-1.kan"))
    x = uniform(50, 2) * 0.9
    assert (model.input_names, model.output_names) == (["a", "b"], ["y"])
    np.testing.assert_allclose(kp.predict(model, 100 + 10 * x)[:, 0], 50 * np.sin(x[:, 0] + x[:, 1] ** 2), atol=0.05)
    assert kp.predict(model, [[103, 120]]).item() == pytest.approx(2.4308775180089697, rel=1e-12)


def test_a_users_own_module_loads_into_a_new_one(path):
    def build(grid):
        shared = torch.nn.Linear(2, 2)
        return torch.nn.Sequential(shared, shared, kp.nn.KANLinear(2, 1, kp.BSpline(grid), spline_weight=True))

    model = build(9)
    kp.save(model, path)
    with pytest.raises(ValueError, match="your own Sequential"):
        kp.load(path)
    assert np.array_equal(kp.predict(kp.load(path, into=build(5)), X), kp.predict(model, X))
    other = torch.nn.Sequential(torch.nn.Linear(2, 2))
    before = state_of(other)
    with pytest.raises(ValueError, match="does not fit"):
        kp.load(path, into=other)
    assert_close(state_of(other), before)


def test_a_model_with_a_swapped_layer_is_not_rebuilt_as_something_else(path):
    model = kp.KAN([2, 3, 1])
    model.layers[1] = kp.nn.KANLinear(3, 1, base="identity")
    kp.save(model, path)
    with pytest.raises(ValueError, match="into="):
        kp.load(path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "cut short"),
        (lambda path: path.write_bytes(b""), "not a Kanopy model"),
        (lambda path: torch.save({"a": 1}, path), "not a Kanopy model"),
        (lambda path: safetensors.torch.save_file({"a": torch.ones(1)}, path), "not a Kanopy model"),
        (lambda path: rewrite_header(path, lambda header: header.update(format=99)), "format 99.*upgrade"),
        (lambda path: rewrite_header(path, lambda header: header["model"].update(kind="os.system")), "cannot build"),
        (
            lambda path: rewrite_header(path, lambda header: header["model"]["config"].update(device="cpu")),
            "cannot build",
        ),
        (
            lambda path: rewrite_header(path, lambda header: header["model"]["config"].update(widths=[10**6] * 3)),
            "lacks",
        ),
    ],
)
def test_a_bad_file_is_named(spoil, message, path):
    kp.save(kp.KAN([2, 3, 1]), path)
    spoil(path)
    with pytest.raises(ValueError, match=rf"model\.kan.*{message}"):
        kp.load(path)


def test_no_flipped_bit_gives_another_model(path):
    kp.save(model := kp.KAN([2, 1], kp.BSpline(2), seed=0, input_names=["a", "b"]), path)
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :])
        try:
            loaded = kp.load(path)
        except ValueError:
            refused += 1
        else:  # such as in the spaces that pad the header
            assert_close(state_of(loaded), state_of(model), rtol=0, atol=0)
            assert loaded.input_names == ["a", "b"]
    assert refused > 0.98 * len(whole)


def test_a_large_damaged_file_is_refused_before_it_reaches_the_users_module(path):
    kp.save(torch.nn.Linear(1000, 1000), path)
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    before = state_of(own := torch.nn.Linear(1000, 1000))
    with pytest.raises(ValueError, match="is damaged"):
        kp.load(path, into=own)
    assert_close(state_of(own), before)


def test_a_crash_while_saving_leaves_the_earlier_file(path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    kp.save(kp.KAN([2, 1]), path)
    earlier = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model\.kan"):
        kp.save(kp.KAN([2, 5, 1]), path)
    assert path.read_bytes() == earlier and list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_a_private_file_private_and_a_loaded_model_whole(path):
    kp.save(kp.KAN([2, 1], seed=0), path)
    path.chmod(0o600)
    loaded = kp.load(path)
    kp.save(kp.KAN([2, 1], seed=1), path)
    assert path.stat().st_mode & 0o077 == 0
    assert_close(state_of(loaded), state_of(kp.KAN([2, 1], seed=0)))


def test_weights_do_not_load_into_another_basis(path):
    kp.save(torch.nn.Sequential(kp.nn.KANLinear(2, 2, kp.Chebyshev())), path)
    with pytest.raises(ValueError, match=r"0\.basis was saved as .*Chebyshev.*Legendre"):
        kp.load(path, into=torch.nn.Sequential(kp.nn.KANLinear(2, 2, kp.Legendre())))


def test_the_image_classifier_of_format_1_still_opens():
    model, digits = kp.load(Path(__file__).with_name("format-1-images.kan")), load_digits()
    assert (kp.predict(model, digits.images[:, None]).argmax(1) == digits.target).mean() > 0.98


def test_the_estimator_of_format_3_still_opens():
    model = kp.load(Path(__file__).with_name("format-3.kan"))
    table = pd.DataFrame({"dose": [0.5, None], "site": ["s3", "new"], "day": ["03/02/2021", "04/02/2021"]})
    assert model.classes_.tolist() == ["high", "low"] and len(model.networks_) == 2
    np.testing.assert_allclose(model.predict_proba(table)[:, 0], [0.3970874279749418, 0.05883779437900355], rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("format-3-notation", [19.23272581807511, 16.756049584876934]),
        ("format-4", [18.86077954832422, 17.242909671618385]),
    ],
)
def test_an_estimator_reads_cells_as_it_did_when_it_was_saved(name, expected):
    """In format 3, times go by the wall clock and no unit is known."""
    model = kp.load(Path(__file__).with_name(f"{name}.kan"))
    times = ["03/02/90 12:00+09:00", "03/02/1990 12:00-08:00"]
    table = pd.DataFrame({"mass": "7,5 kg", "time": times, "name": ["n7", "n1"]})
    np.testing.assert_allclose(model.predict(table), expected, rtol=1e-9)
    assert model.features_.sources[0].notation.unit == ("kg" if name == "format-4" else None)


def test_a_file_of_format_3_forgets_its_backend():
    model = kp.load(Path(__file__).with_name("format-3-triton.kan"))
    np.testing.assert_allclose(kp.predict(model, X), kp.predict(kp.KAN([2, 1], seed=0), X), rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "sum_of_squares"),
    [
        ("ngram", 126.943),
        ("lstm", 3.56663),
        ("gpt", 15.6887),
        ("attention", 95.6981),
        ("transformer", 104.254),
        ("gcn", 0.543894),
        ("gin", 1.8812),
    ],
)
def test_the_architectures_of_format_3_still_open(name, sum_of_squares):
    model = kp.load(Path(__file__).with_name("format-3-architectures") / f"{name}.kan")
    x = tokens = np.array([[4, 5, 3], [5, 4, 3]])
    if isinstance(model, kp.nn.GraphKAN):
        x = tokens / 5, np.array([[0], [1]])
    elif isinstance(model, kp.text.Translator):
        x = tokens, tokens
        assert model.vocabulary.decode(model.vocabulary.encode("a Katze")) == "a Katze"
    assert np.square(kp.predict(model, x)).sum() == pytest.approx(sum_of_squares, rel=1e-4)
