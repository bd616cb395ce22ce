import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kanopy as kp

EXAMPLES = Path(__file__).parents[2] / "examples" / "equations"


def test_solve_writes_everything_and_predict_takes_the_model(kanopy):
    assert "Converged" in kanopy("solve", str(EXAMPLES / "disc.toml"), "--tolerance", "1e-5", "--grid", "21")
    x, y, u = pd.read_csv("disc-solution/values.csv").to_numpy().T
    assert 300 < len(u) < 320
    np.testing.assert_allclose(u, (1 - x**2 - y**2) * np.exp(x), atol=1e-4)
    assert all(Path(f"disc-solution/{name}.png").stat().st_size > 5000 for name in ("solution", "residual"))
    output = kanopy("predict", "disc-solution/model.kan", "t.csv", table="y,x\n0,0\n")
    assert pd.read_csv(io.StringIO(output))["predicted_u"][0] == pytest.approx(1, abs=1e-4)


def test_measurements_come_from_a_table(kanopy):
    Path("p.toml").write_text('equations = "u_t = -k*u"\nconstants = {k = 1}\ndata = "t.csv"\n[domain]\nt = [0, 2]\n')
    kanopy("solve", "p.toml", table="Decay\nT;U\n0;8\n1;4,0\n1,5;\n2;2\n")
    assert json.loads(Path("p-solution/result.json").read_text())["constants"]["k"] == pytest.approx(np.log(2), 1e-4)


def test_a_solve_that_has_not_converged_fails_but_keeps_its_files(kanopy):
    assert kanopy("solve", str(EXAMPLES / "oscillator.toml"), "--time-limit", "0", "--out", "o") == 3
    assert json.loads(Path("o/result.json").read_text())["status"] == "out of time"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_every_example_is_a_problem(path):
    problem = kp.pde.read_problem(path, lambda table, *names: tuple(pd.read_csv(table)[file] for file in names))
    assert len(problem.equations) == len(problem.outputs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("equations = u_t = u", "need quotes"),
        ('equation = "u = 0"', "'equation' is none of the keys"),
        ('[domain]\nt = [0, 1]\nequations = "u_t = u"', "move it above"),
        ('equations = "u_t = v"\n[domain]\nt = [0, 1]', "p.toml: in the equation 'u_t = v': 'v' is unknown"),
    ],
)
def test_a_bad_file_gets_one_line(kanopy, text, message):
    Path("p.toml").write_text(text)
    assert message in kanopy("solve", "p.toml") and not Path("p-solution").exists()


def test_an_eigenproblem_on_a_polygon_with_an_integral(kanopy):
    Path("p.toml").write_text(
        'equations = "-laplacian(u) = E*u"\neigenvalue = "E"\npolygon = [[0, 0], [1, 0], [0, 1]]\n'
        'domain = {x = [0, 1], y = [0, 1]}\nconditions = {boundary = "u = 0"}\n'
    )
    assert "integral of u^2 = " in kanopy("solve", "p.toml", "--count", "2", "--integral", "u^2", "--tolerance", "1e-5")
    result = json.loads(Path("p-solution/result.json").read_text())
    np.testing.assert_allclose(
        [*result["eigenvalues"], result["integrals"]["u^2"]], [5 * np.pi**2, 10 * np.pi**2, 1], 1e-5
    )
    assert (
        list(pd.read_csv("p-solution/values.csv")) == ["x", "y", "u 1", "u 2"]
        and Path("p-solution/model-2.kan").exists()
    )
    assert "49.34" in Path("p-solution/report.html").read_text()
    assert "lies outside the domain" in kanopy("solve", "p.toml", "--integral", "u over x = 3")


def test_sigma_comes_from_the_table_and_the_page_keeps_text_as_text(kanopy):
    Path("<b>.toml").write_text(
        'equations = "u_t = -k*u*(1 if t<9 else 0)"\nconstants = {k = 1}\ndata = "t.csv"\nsigma = "error"\n'
        'domain = {t = [0, 2]}\nconditions = {"t = 0" = "u = 8"}\n'
    )
    kanopy("solve", "<b>.toml", "--out", "o", table="t,u,error\n1,4,0.01\n2,3,100\n")
    result, page = json.loads(Path("o/result.json").read_text()), Path("o/report.html").read_text()
    assert result["constants"]["k"] == pytest.approx(np.log(2), 1e-4) and result["standard_errors"][
        "k"
    ] == pytest.approx(0.0025, 0.01)
    assert "<b>" not in page and "t&lt;9" in page and "Where the error is" in page and "://" not in page


def test_a_complex_unknown_has_two_columns(kanopy):
    Path("p.toml").write_text('equations = "u_t = I*u"\ndomain = {t = [0, 2]}\nconditions = {"t = 0" = "u = 1"}\n')
    for _ in range(2):  # the second run replaces the first's files
        kanopy("solve", "p.toml")
    values = pd.read_csv("p-solution/values.csv")
    np.testing.assert_allclose(values["Re u"] + 1j * values["Im u"], np.exp(1j * values["t"]), atol=1e-8)
