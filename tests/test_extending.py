"""The recipes in docs/extending.md, followed on a copy of the package."""

import re
import shutil
from pathlib import Path

from support import run_python

import kanopy

RECIPES = (Path(__file__).parent.parent / "docs" / "extending.md").read_text()
ENTRY = '        _plain("exp", 2),\n'


def test_a_new_basis_function_and_loss_work_everywhere(tmp_path):
    package = shutil.copytree(Path(kanopy.__file__).parent, tmp_path / "kanopy", ignore=lambda *_: ["__pycache__"])
    for name, code in re.findall(r"```(?:py|text)\n# (\S+)\n(.*?)```", RECIPES, re.DOTALL):
        old = path.read_text() if (path := package / name).exists() else ""
        path.write_text(old.replace(ENTRY, ENTRY + code) if ENTRY in old else old + code)
    code = """
        import sys, numpy as np, onnxruntime, torch, kanopy as kp
        from scipy.special import erf, eval_hermitenorm
        folder, x = sys.argv[1], np.random.default_rng(0).uniform(-1, 1, (200, 2))

        t = torch.linspace(-1, 1, 5, dtype=torch.float64)
        assert np.allclose(kp.Hermite(3, squash=False)(t), eval_hermitenorm(np.arange(4), t.numpy()[:, None]))
        model, outlier = kp.KAN([2, 1], kp.Hermite(), seed=0, backend="reference"), 50 * (np.arange(200) == 0)
        assert kp.fit(model, x, x[:, 0] + outlier, loss="mae").loss == "mean absolute error"
        assert np.median(abs(kp.predict(model, x)[:, 0] - x[:, 0])) < 0.05
        kp.save(model, f"{folder}/m.kan")
        assert isinstance(kp.load(f"{folder}/m.kan").layers[0].basis, kp.Hermite)

        found = kp.discover(x, y := erf(3 * x[:, 0] - 1) * x[:, 1], time_limit=60)
        assert str(found.expression) == "x2*erf(3*x1 - 1)", found
        assert np.allclose(kp.predict(named := found.model(), x)[:, 0], y)
        kp.export(named, f"{folder}/m.c"), kp.export(named, f"{folder}/m.onnx")
        assert "erf(x)" in open(f"{folder}/m.c").read()
        assert np.allclose(onnxruntime.InferenceSession(f"{folder}/m.onnx").run(None, {"x": x})[0][:, 0], y, atol=1e-6)
    """
    run_python(code, tmp_path, PYTHONPATH=str(tmp_path))
