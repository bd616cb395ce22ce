import re
import runpy
from pathlib import Path

import pytest
from support import run_python

import kanopy as kp

ROOT = Path(__file__).parent.parent


def test_importing_loads_no_heavy_library():
    loaded = run_python("import sys, kanopy, kanopy.cli; print(*sys.modules)").stdout.split()
    assert not {"torch", "numba", "numpy", "pandas"} & set(loaded)


def test_every_public_name_resolves():
    assert all(getattr(kp, name) is not None for name in kp.__all__)
    with pytest.raises(AttributeError, match="no_such_name"):
        kp.no_such_name  # noqa: B018


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_the_code_in_the_docs_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    exec(compile("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), page.name, "exec"), {})
    for link in re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"```.*?```", "", text, flags=re.DOTALL)):
        assert (page.parent / link).exists()


def test_the_api_reference_is_current_and_whole():
    writer = runpy.run_path(str(ROOT / "docs" / "write_api.py"))
    assert (ROOT / "docs" / "api.md").read_text() == writer["page"](), "run make docs"
    assert {name.split(".")[0] for names in writer["SECTIONS"].values() for name in names.split()} == set(kp.__all__)
