import base64
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import uniform

import kanopy as kp
from kanopy.tabular import Predictor
from kanopy.tabular.report.effects import effect_of

HOSTILE = "<script>document.title='run'</script> $\\nope{$ 温度"
TABLE = pd.DataFrame(uniform(120, 2) * [10, 1] + [50, 0], columns=["heat", HOSTILE]).assign(
    site=["</td><img src=x>", "$a$", None] * 40,
    day=pd.date_range("2020", periods=120, freq="11D"),
    wet=[True, False] * 60,
)
CHROMIUM = shutil.which("chromium")


@pytest.fixture(params=["regression", "classification"])
def page(request, kanopy):
    is_regression = request.param == "regression"
    y = TABLE["heat"] * 2 if is_regression else pd.cut(TABLE["heat"], 3, labels=["<b>", "$x^$", "c"])
    kp.save(
        (kp.KANRegressor if is_regression else kp.KANClassifier)(hidden=2, steps=60).fit(TABLE, y.rename("y")), "m.kan"
    )
    assert "Report in" in kanopy("report", "m.kan", "t.csv", table=TABLE.assign(Y=y).to_csv(index=False))
    return Path("report.html").read_text(), "residuals" if is_regression else "confusion"


def test_the_page_is_whole_offline_and_keeps_text_as_text(page):
    html, errors = page
    assert re.findall(r'<section id="(\w+)"', html) == ["scores", "importances", "effects", errors, "network"]
    assert "<script" not in html and "<b>" not in html and HOSTILE in unescape(html)
    sources = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert all(source.startswith("data:image/svg+xml;base64,") for source in sources)
    assert ">$a$ (33%)<" in "".join(base64.b64decode(source.split(",")[1]).decode() for source in sources)


def test_a_row_of_totals_is_not_scored(kanopy):
    kp.save(kp.from_formula("2*x"), "m.kan")
    kanopy("report", "m.kan", "t.csv", "--target", "y", table="day,x,y\nMon,1,2\nTue,2,4\nWed,3,7\nTotal,6,13\n")
    html = Path("report.html").read_text()
    assert "On 3 rows" in html and "Row 5 is left out" in html


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_a_browser_shows_every_picture_and_nothing_overflows(page, tmp_path):
    measure = """<script>onload = () => document.body.textContent = "seen " + [...document.body.children].map(
        ({contentDocument: page, clientWidth}) => [page.documentElement.scrollWidth <= clientWidth, page.title != "run",
        page.images.length > 5 && [...page.images].every(each => each.naturalWidth)])</script>"""
    frames = "".join(f'<iframe src="report.html" width="{width}"></iframe>' for width in (340, 1400))
    (tmp_path / "frames.html").write_text(measure + frames)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    result = subprocess.run([*command, (tmp_path / "frames.html").as_uri()], capture_output=True, text=True, timeout=60)
    assert "seen " + ",".join(["true"] * 6) in result.stdout


def test_a_named_network_shows_its_formula_and_needs_no_target(kanopy):
    kp.save(kp.from_formula("2*heat + dose**2"), "m.kan")
    table = pd.DataFrame(uniform(30, 2), columns=["heat", "dose"])
    kanopy("report", "m.kan", "t.csv", table=table.to_csv(index=False))
    html = Path("report.html").read_text()
    assert "dose**2 + 2*heat</pre>" in html and "There are no scores" in html
    kanopy(
        "report", "m.kan", "t.csv", "--target", "z", table=table.eval("z = 2*heat + dose**2 + 0.5").to_csv(index=False)
    )
    assert "<td>0.5</td><td>0.5</td>" in Path("report.html").read_text()


def test_an_effect_is_the_mean_prediction_in_the_inputs_units():
    rows = pd.DataFrame(uniform(100, 2) + np.array([300, 2]), columns=["a", "b"])
    effect = effect_of(Predictor(kp.from_formula("a*b")), rows["a"], rows)
    np.testing.assert_allclose(effect.mean[:, 0], effect.points * rows["b"].mean(), rtol=1e-6)
