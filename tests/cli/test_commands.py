import io
import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from support import run_python, uniform

import kanopy as kp
from kanopy.cli.images import Architecture
from kanopy.tables import Table
from kanopy.tabular.evaluation.fitting import Dataset

FRAME = pd.DataFrame(uniform(150, 2) * [30, 0.01] + [300, 0], columns=["air temp", "dose"]).round(6)
FRAME["yield"] = (500 + 20 * np.sin(FRAME["air temp"] / 15) + 1000 * FRAME["dose"]).round(4)
CLEAN = FRAME.to_csv(index=False)


@pytest.fixture(autouse=True)
def clean_table(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    network = kp.KAN([2, 1], seed=0, input_names=["air temp", "dose"], output_names=["yield"])
    kp.fit(network, FRAME.iloc[:, :2], FRAME["yield"])
    path = tmp_path_factory.mktemp("model") / "m.kan"
    kp.save(network, path)
    return str(path)


def test_fit_then_predict(kanopy):
    report = kanopy("fit", "t.csv", "--target", "yield", "--out", "m.kan")
    assert "On 30 held-out rows" in report and "linear model" in report and "gradient boosting" in report
    assert float(re.search(r"^Kanopy +(\S+)", report, re.MULTILINE)[1]) < 0.3 and Path("m-report.html").exists()
    result = pd.read_csv(
        io.StringIO(kanopy("predict", "m.kan", "t.csv", table=FRAME[["dose", "air temp"]].to_csv(index=False)))
    )
    assert list(result.columns) == ["dose", "air temp", "predicted_yield"]
    np.testing.assert_allclose(result["predicted_yield"], FRAME["yield"], atol=1)


def test_formula_then_predict(kanopy):
    table = FRAME.assign(note="x").to_csv(sep=";", decimal=",")
    options = "--ignore", "note", "--decimal", ",", "--out", "m.kan", "--json", "f.json"
    report = kanopy("formula", "t.csv", "--target", "Yield", *options, table=table)
    assert report.startswith("yield = 1000*dose + 20*sin(`air temp`/15) + 500\nExact")
    assert json.loads(Path("f.json").read_text())["exact"] is True
    result = pd.read_csv(io.StringIO(kanopy("predict", "m.kan", "t.csv")))
    np.testing.assert_allclose(result["predicted_yield"], FRAME["yield"], atol=1e-4)
    assert "would overwrite the data" in kanopy("formula", "t.csv", "--target", "yield", "--json", "t.csv")


def test_row_numbers_and_ignored_columns_are_no_inputs(kanopy):
    kanopy(
        "fit", "t.csv", "--target", "Yield", "--ignore", "note", "--out", "m.kan", table=FRAME.assign(note="x").to_csv()
    )
    assert list(kp.load("m.kan").feature_names_in_) == ["air temp", "dose"]


def test_the_demo_fits_a_table_and_finds_a_formula(kanopy, tmp_path):
    output = kanopy("demo")
    assert float(re.search(r"^Kanopy +(\S+)", output, re.MULTILINE)[1]) < 56 and "f = exp(y**2 + sin(pi*x))" in output
    assert "body mass index" in (tmp_path / "kanopy-demo.html").read_text()


def test_classes_with_identifiers_gaps_and_new_categories(kanopy, capsys):
    table = FRAME.assign(
        row=range(150),
        sampleId=np.arange(150)[::-1] * 7,
        name=[f"n{number}" for number in range(150)],
        soil=["clay", "sand"] * 75,
    )
    table["yield"] = np.where(FRAME["air temp"] > 300, "=good", "poor")
    table.loc[3, "yield"] = table.loc[5, "dose"] = None
    output = kanopy(
        "fit", "t.csv", "--target", "yield", "--out", "m.kan", "--json", "s.json", table=table.to_csv(index=False)
    )
    assert "into 2 classes" in output and "identifiers: 'row', 'sampleId', 'name'" in output and "'yield': 1." in output
    assert json.loads(Path("s.json").read_text())["held_out"]["Kanopy"]["accuracy"] > 0.9
    rows = kanopy("predict", "m.kan", "t.csv", table="Soil,dose,air temp\npeat,,325\n,0,275\n").splitlines()
    assert [row.split(",")[-1] for row in rows] == ["predicted_yield", "'=good", "poor"]


@pytest.mark.parametrize(
    ("values", "option", "task"),
    [
        ([1, 2, 3] * 10, None, "classification"),
        ([1, 2, 3] * 10, "regression", "regression"),
        (range(30), None, "regression"),
        ([0.5, 1.5] * 15, None, "regression"),
        (["TRUE", "false"] * 15, None, "classification"),
        (["1", "2", "3+"] * 10, "classification", "classification"),
    ],
)
def test_the_task_follows_from_the_target(values, option, task):
    cells = pd.DataFrame({"x": uniform(30, 1)[:, 0], "y": values}).astype(str)
    assert Dataset.of(Table(Path("t"), cells), "y", option).task == task


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), []),
        (CLEAN.replace(",", "\t"), []),
        (CLEAN.replace(",", " ; "), []),
        ("\n,,\n" + CLEAN.replace("\n", "\n\n", 5) + ",,\n\n", []),
        (CLEAN.replace("\n", ",\n"), []),
        (CLEAN.replace("air temp", "Air_Temp ").replace("yield", "|yield|;net"), []),
        (FRAME.to_csv(index=False, sep=";", decimal=","), ["--decimal", ","]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
    ],
    ids=["windows", "tabs", "semicolons", "empty rows", "empty column", "names", "decimal commas", "utf-16"],
)
def test_files_as_people_save_them(kanopy, model, table, options):
    expected = pd.read_csv(io.StringIO(kanopy("predict", model, "t.csv"))).iloc[:, -1]
    output = kanopy("predict", model, "t.csv", *options, table=table)
    got = pd.read_csv(io.StringIO(output), **({"sep": ";", "decimal": ","} if "--decimal" in options else {})).iloc[
        :, -1
    ]
    assert got.tolist() == expected.tolist()


def test_classes_keep_their_spelling_and_a_total_is_no_data():
    cells = pd.DataFrame({"day": [*range(1, 31), "Total"], "x": 0.5, "y": ["1.1", "1.10", "01"] * 10 + [""]}).astype(
        str
    )
    data = Dataset.of(Table(Path("t"), cells), "y", "classification")
    assert set(data.target) == {"1.1", "1.10", "01"} and list(data.inputs) == ["day", "x"] and "Row 30" in data.notes[0]
    with pytest.raises(ValueError, match="both 'Yes' and 'yes'"):
        Dataset.of(Table(Path("t"), cells.assign(y=["Yes", "no", "yes"] * 10 + [""])), "y")


def test_a_spreadsheets_day_numbers_are_dates_under_such_a_name():
    numbers = np.arange(45292, 45322).astype(str)
    inputs = Dataset.of(
        Table(Path("t"), pd.DataFrame({"Start date": numbers, "pay": numbers, "y": range(30)})), "y"
    ).inputs
    assert inputs["Start date"].tolist() == list(pd.date_range("2024", periods=30)) and inputs["pay"].dtype == float


def test_a_model_of_decimal_commas_does_not_guess_at_a_point(kanopy):
    kanopy(
        "fit", "t.csv", "--target", "yield", "--hidden", "0", "--out", "m.kan", table=FRAME.to_csv(sep=";", decimal=",")
    )
    assert "pass --decimal" in kanopy("predict", "m.kan", "t.csv", table="air temp\tdose\n2.500\t0\n")


@pytest.mark.parametrize("source", ["-", "/dev/stdin"])
def test_rows_come_through_a_pipe(kanopy, model, source):
    command = [sys.executable, "-m", "kanopy", "predict", model, source]
    assert subprocess.run(command, input=CLEAN, capture_output=True, text=True).stdout == kanopy(
        "predict", model, "t.csv"
    )


@pytest.mark.parametrize("command", ["fit --hidden 0 --networks 1", "formula"])
@pytest.mark.parametrize(
    "training", ["x,y\n" + "{0} kg,{0}.5 m\n", "x,y\nkg,m\n" + "{0},{0}.5\n"], ids=["cells", "row"]
)
def test_a_model_from_a_file_remembers_its_units(kanopy, command, training):
    *head, row = training.splitlines(keepends=True)
    kanopy(
        *command.split(),
        "t.csv",
        "--target",
        "y",
        "--out",
        "m.kan",
        table="".join([*head, *map(row.format, range(30))]),
    )
    assert kanopy("predict", "m.kan", "t.csv", table="x\n7 kg\n").startswith("x,predicted_y\n7 kg,7.")
    for table in "x\n7 lb\n", "x\nlb\n7\n":
        assert "'kg'" in kanopy("predict", "m.kan", "t.csv", table=table)
    assert "'m'" in kanopy("report", "m.kan", "t.csv", table="x,y\n7,3 ft\n8,4 ft\n")


def test_times_with_offsets_go_through_fit_report_and_predict(kanopy):
    times = pd.date_range("2024-03-25", periods=200, freq="h", tz="Europe/Berlin").map(pd.Timestamp.isoformat)
    kanopy(
        "fit", "t.csv", "--target", "y", "--out", "m.kan", table=pd.DataFrame({"t": times, "y": range(200)}).to_csv()
    )
    rows = kanopy("predict", "m.kan", "t.csv", table="t\n2024-03-29T11:00Z\n2024-03-29T20:00+09:00\n").splitlines()[1:]
    first, second = (float(row.split(",")[1]) for row in rows)
    assert [first, second] == pytest.approx([108, 108], abs=2) and Path("m-report.html").exists()


def test_text_stays_text_and_nothing_is_overwritten(kanopy, model):
    table = "=name,air temp,dose,predicted_yield\n=1+1,300,-0.001,007\n"
    header, row = kanopy("predict", model, "t.csv", table=table).splitlines()
    assert header == "'=name,air temp,dose,predicted_yield,predicted_yield_new"
    assert row.startswith("'=1+1,300,-0.001,007,5")


@pytest.mark.parametrize(
    ("args", "table", "message"),
    [
        ("fit missing.csv --target yield", CLEAN, "missing.csv: No such file"),
        ("fit t.csv --target crop", CLEAN, "no column 'crop'; it names 'air temp', 'dose', 'yield'"),
        ("fit t.csv --target yield", "", "is empty"),
        ("fit t.csv --target yield", "a,yield\n1,2\n", "at least 10 rows, but t.csv has 1"),
        ("fit t.csv --target yield", "yield\n" + "1\n" * 20, "no column to predict"),
        ("formula t.csv --target yield", CLEAN + "1,,3\n", "row 152, column 'dose' is empty"),
        ("fit t.csv --target yield", CLEAN + "\n1,high,3\n", "row 153, column 'dose': 'high' is not a finite number"),
        ("fit t.csv --target yield", CLEAN + "1,inf,3\n", "'inf' is not a finite number"),
        ("fit t.csv --target yield", CLEAN + "1,2,3,4\n", "line 152"),
        ("fit t.csv --target yield", CLEAN.replace("dose", "yield"), "names two columns 'yield'"),
        ("fit t.csv --target yield", CLEAN + "1,2,high\n", "column 'yield': 'high' is not a finite number"),
        ("fit t.csv --target yield", "a,yield\n" + "1,2\n" * 20, "only one value"),
        ("report MODEL t.csv --out MODEL", CLEAN, "would overwrite the model"),
        ("fit t.csv --target yield --decimal ,", CLEAN, "pass --decimal ."),
        ("fit t.csv --target yield", CLEAN.encode("utf-16"), "pass --encoding"),
        ("fit t.csv --target yield", "a," * 3000, "the limit is 2000"),
        ("fit t.csv --target yield --out t.csv", CLEAN, "would overwrite the data"),
        ("fit t.csv --target yield --out no/m.kan", CLEAN, "cannot save"),
        ("predict MODEL t.csv", CLEAN + "300,500\n", "row 152 has 2 cells, not 3"),
        ("predict MODEL t.csv", '""', "is empty"),
        ("predict MODEL t.csv", "Dose,DOSE,air temp\n1,2,3\n", "several columns that could be 'dose'"),
        ("images missing", CLEAN, "missing: No such file"),
        ("images t.csv", CLEAN, "neither a folder nor a whole .npz"),
        ("images .", CLEAN, "no IDX files, and no folder of PNG or JPEG"),
        ("images --out a --json a", CLEAN, "would overwrite the file of --out"),
        ("images --figures t.csv/figures", CLEAN, "a file is in the way"),
        ("predict MODEL t.csv t.csv", CLEAN, "takes one table"),
        ("predict t.csv t.csv", CLEAN, "not a Kanopy model"),
        ("predict MODEL t.csv", "dose\n1\n", "no column 'air temp'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_bad_input_gets_one_line(kanopy, model, args, table, message):
    error = kanopy(*args.replace("MODEL", model).split(), table=table)
    assert error.startswith("kanopy: ") and message in error and "\n" not in error


def test_images_then_predict(kanopy, tmp_path):
    report = kanopy("images", "--epochs", "8", "--out", "digits.kan", "--json", "scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert set(scores) == {"accuracy", "f1", "parameters", "seconds"} and scores["accuracy"] > 0.97
    assert f"accuracy {scores['accuracy']:.2%}, macro F1 {scores['f1']:.2%}" in report
    assert {file.stem for file in tmp_path.glob("digits-figures/*.png")} == {
        "training",
        "confusion",
        "filters",
        "feature-maps",
    }
    for digit, pixels in enumerate(load_digits().images[:4]):
        Image.fromarray((pixels * 255 / 16).astype(np.uint8)).resize((50, 40), Image.NEAREST).convert("RGB").save(
            f"{digit}.jpg"
        )
    result = pd.read_csv(io.StringIO(kanopy("predict", "digits.kan", "3.jpg", "0.jpg", "1.jpg")))
    assert result.iloc[:, -1].tolist() == [3, 0, 1] and result["file"].tolist() == ["3.jpg", "0.jpg", "1.jpg"]
    assert "t.csv is not a PNG or JPEG picture" in kanopy("predict", "digits.kan", "0.jpg", "t.csv")


def test_class_names_stay_text(kanopy, tmp_path):
    for name, shade in ("=1+1", 0), ("$\\nope{$", 255):
        (tmp_path / "set" / name).mkdir(parents=True)
        for index in range(6):
            Image.new("L", (4, 4), shade).save(tmp_path / "set" / name / f"{index}.png")
    assert "accuracy 100.00%" in kanopy("images", "set", "--model", "mlp", "--out", "m.kan")
    assert kanopy("predict", "m.kan", "set/=1+1/0.png").endswith(",'=1+1\n")


def test_the_command_offers_every_network():
    assert list(get_args(Architecture)) == list(kp.vision.ARCHITECTURES)


def test_export(kanopy):
    kp.save(kp.from_formula("mass * speed^2"), "law.kan")
    output = kanopy("export", "law.kan", "--to", "c", "--out", "law.h", "--dtype", "float32", "--name", "energy")
    assert "x (float32): 'mass', 'speed'" in output
    assert "void energy_predict(const float *x, float *y)" in Path("law.h").read_text()
    assert "would overwrite the model" in kanopy("export", "law.kan", "--to", "c", "--out", "law.kan")


def test_predict_does_without_scikit_learn(tmp_path):
    kp.save(kp.KANClassifier(steps=5).fit(np.eye(4), [0, 1, 0, 1]), tmp_path / "m.kan")
    (tmp_path / "t.csv").write_text("a,b,c,d\n1,0,0,0\n")
    code = "import atexit, sys, kanopy.cli; atexit.register(lambda: print(*sys.modules)); kanopy.cli.main()"
    output = run_python(code, "predict", tmp_path / "m.kan", tmp_path / "t.csv").stdout
    assert "predicted_class" in output
    assert not {"sklearn", "sympy", "matplotlib", "torch._dynamo"} & set(output.split())


@pytest.mark.skipif(sys.platform != "linux", reason="needs Triton")
def test_a_command_that_loads_triton_ends_in_silence():
    """Its bindings list every object that outlives the interpreter."""
    assert not run_python("import triton, kanopy.cli; kanopy.cli.main()", "--help").stderr


def test_the_version_and_whole_summaries_are_shown(kanopy):
    assert kanopy("--version") == f"kanopy {version('kanopy')}\n"
    assert "...\n" not in kanopy("--help").split("Commands:")[1]
