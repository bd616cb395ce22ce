import runpy
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
import sympy

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path):
    """Runs an example, which must draw its figure, and gives its result."""

    def run(name, **options):
        result = runpy.run_path(f"{EXAMPLES / name}.py")["run"](figure=tmp_path / "figure.png", **options)
        assert (tmp_path / "figure.png").stat().st_size > 10_000
        return result

    return run


def test_function_fitting_ends_on_the_formula(run):
    result = run("function_fitting")
    x1, x2 = sympy.symbols("x1 x2")
    assert result.expression == sympy.Abs(x1 - sympy.cos(x2))
    assert result.refined_rmse < 3.7e-3
    assert result.named_rmse < 1e-14


def test_poisson_by_hand_ends_at_rounding(run, capsys):
    assert run("poisson_by_hand")[1] < 1e-20
    assert "u = -sin(pi*x)*sin(pi*y)" in capsys.readouterr().out


def test_the_forecast_beats_persistence_and_last_year(run, tmp_path):
    days = np.arange(2500)
    values = 10 + 4 * np.sin(days / 58.13) + np.sin(days / 23) + np.random.default_rng(0).normal(0, 0.02, len(days))
    pd.Series(values, pd.date_range("2000", periods=len(days))).drop("2003-05-05").to_csv(tmp_path / "ice.csv")
    errors = run("sea_ice", path=tmp_path / "ice.csv", epochs=5)
    assert errors["KAN GRU"] < 0.3 * errors[["persistence", "same day last year", "usual change"]].min()


def test_least_squares_and_adam_find_the_same_spline(run):
    errors = run("spline_fit")
    assert max(errors.values()) < 0.1 * np.sqrt(15 / 100) * 1.2  # what 15 weights keep of the noise of 100 rows
    assert errors["Adam"] == pytest.approx(errors["least squares"], rel=0.02)


def test_cybenkos_network_and_a_kan_find_the_boundary(run):
    assert min(run("cybenko").values()) > 0.95


def test_only_a_kan_convolution_can_be_a_threshold(run):
    errors = run("threshold_filter")
    assert errors.loc["Sobel"].max() < 0.02
    assert errors.loc["threshold", "KAN"] < 0.3 * errors.loc["threshold", "linear"]


def test_polynomials_oscillate_and_local_bases_do_not(run):
    results = run("runge")
    polynomials = results.loc[["powers", "Legendre", "Chebyshev"]]
    np.testing.assert_allclose(polynomials.astype(float), [[1.9156, 1]] * 3, atol=1e-3)  # that of interpolation
    assert (results.drop(polynomials.index) <= [0.3, 0.5]).all(axis=None)


def test_the_error_falls_as_the_theorem_says(run):
    slopes = run("convergence")
    np.testing.assert_allclose(slopes["values"], -slopes.index - 1, atol=0.3)
    np.testing.assert_allclose(slopes["gradient"], -slopes.index, atol=0.3)


def test_the_kan_keeps_five_peaks_and_the_mlp_only_the_last(run):
    errors = run("continual_learning")
    assert errors["KAN"].max() < 0.01
    assert errors["MLP"][:4].min() > 0.1 > errors["MLP"][4]


def test_an_edge_set_by_hand_holds_past_the_data(run):
    errors = run("editing")
    assert errors["edited"] < min(0.02, errors["learned"] / 5)


def test_uneven_knots_resolve_a_peak(run):
    errors = run("knots")
    assert max(errors["error"], errors["quantiles"]) < errors["range"] / 3


def test_every_start_trains(run):
    assert max(run("initialisation").values()) < 0.1


def test_every_classifier_reads_digits(run):
    table = run("digits", epochs=5)
    assert table["accuracy"].min() > 0.85
    assert table.loc["MLP, ReLU", "multiply-adds"] == 128 * (64 + 10)
    assert table.loc["thesis", "multiply-adds"] == 5 * 9 * (64 * 8 + 16 * 8 * 16 + 4 * 16 * 24) + 4 * 24 * 10


def test_a_graph_kan_sees_what_an_average_hides(run):
    accuracies = run("graph")
    assert accuracies["KAN"] > max(0.9, accuracies["linear"])


def test_every_language_model_beats_the_frequencies_of_the_letters(run):
    losses = run("language_models", text=(EXAMPLES.parent / "LICENSE").read_text() * 8, width=16, epochs=4)
    assert losses.pop("1-gram") > max(losses.values()) + 0.1


def test_attention_beats_one_context_vector(run):
    scores = run("translation", epochs=10)
    assert scores["attention"] > scores["seq2seq"]


def test_the_tour_runs_and_shows_its_network(tmp_path):
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=240)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    assert "exp(x2**2 + sin(pi*x1))" in str(outputs)
