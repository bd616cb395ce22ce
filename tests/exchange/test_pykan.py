import pickle
from pathlib import Path

import numpy as np
import pytest
import sympy
import torch
import yaml
from hypothesis import given, settings, strategies as st
from scipy.interpolate import BSpline
from scipy.special import expit
from support import rmse, run_python, uniform

import kanopy as kp

FILES = Path(__file__).parent / "pykan"
FUNCTIONS = {
    "0": lambda x: 0 * x,
    "sin": np.sin,
    "x^5": lambda x: x**5,
    "1/x^4": lambda x: x**-4.0,
    "x^1.5": lambda x: x**1.5,
    "1/sqrt(x)": lambda x: x**-0.5,
    "arctanh": np.arctanh,
    "sgn": np.sign,
    "bump": lambda x: 1 / (1 + x**2),
}


def save_layer(prefix, knots, degree, sums=2, arity=2, nodes=None, names=None, dtype=torch.float64, **changes):
    """A model of one layer with random weights, and its definition in NumPy."""
    generator, inputs, nodes = np.random.default_rng(0), len(knots), nodes or sums
    size, normal = knots.shape[1] - degree - 1, generator.standard_normal
    names = names or [["0"] * inputs] * sums
    coef, (mask, base, scale), affine = (
        normal((inputs, sums, size)),
        normal((3, inputs, sums)),
        normal((sums, inputs, 4)),
    )
    affine[..., :2] = 0.02, 0.5
    named, subnode, node = normal((sums, inputs)), normal((2, sums)), normal((2, nodes))
    state = {
        **{f"act_fun.0.{key}": tensor for key, tensor in {"grid": knots, "coef": coef, "mask": mask}.items()},
        **{"act_fun.0.scale_base": base, "act_fun.0.scale_sp": scale, "symbolic_fun.0.mask": named},
        **{"symbolic_fun.0.affine": affine, "subnode_scale_0": subnode[0], "subnode_bias_0": subnode[1]},
        **{"node_scale_0": node[0], "node_bias_0": node[1]},
    }
    torch.save({key: torch.tensor(tensor, dtype=dtype) for key, tensor in state.items()}, f"{prefix}_state")
    config = {"width": [[inputs, 0], [nodes, 0]], "mult_arity": arity, "base_fun_name": "silu"}
    config |= {"symbolic_enabled": True, "symbolic.funs_name.0": names} | changes
    Path(f"{prefix}_config.yml").write_text(yaml.safe_dump(config))

    def forward(x):
        total = np.zeros((len(x), sums))
        for i, j in np.ndindex(inputs, sums):
            supports = [(n, knots[i, n : n + degree + 2]) for n in range(size)]
            values = [coef[i, j, n] * BSpline.basis_element(t, False)(x[:, i]) for n, t in supports if t[-1] > t[0]]
            spline, (a, b, c, d) = sum(map(np.nan_to_num, values)), affine[j, i]
            total[:, j] += mask[i, j] * (base[i, j] * x[:, i] * expit(x[:, i]) + scale[i, j] * spline)
            total[:, j] += config["symbolic_enabled"] * named[j, i] * (c * FUNCTIONS[names[j][i]](a * x[:, i] + b) + d)
        total, plain = total * subnode[0] + subnode[1], nodes - (sums - nodes) // (arity - 1)
        products = total[:, plain:].reshape(len(x), -1, arity).prod(2)
        return np.hstack([total[:, :plain], products]) * node[0] + node[1]

    return forward


def rising(inputs, count):
    return np.sort(np.random.default_rng(1).uniform(-2, 2, (inputs, count)))


@pytest.mark.parametrize("name", ["products", "named", "pruned_inputs", "compiled", "deepened"])
def test_pykans_own_outputs_inside_and_outside_the_grid(name, tmp_path):
    model, rows = kp.from_pykan(FILES / name), np.loadtxt(FILES / f"{name}.csv", delimiter=",")
    x, y = np.hsplit(rows, [model.widths[0]])
    np.testing.assert_allclose(kp.predict(model, x), y, rtol=1e-10, atol=1e-10)
    kp.save(model, tmp_path / "m.kan")
    np.testing.assert_array_equal(kp.predict(kp.load(tmp_path / "m.kan"), x), kp.predict(model, x))


@settings(max_examples=15)
@given(st.integers(0, 3), st.integers(1, 6), st.integers(0, 2), st.integers(2, 3), st.booleans())
def test_any_layer_equals_its_definition(tmp_path_factory, degree, grid, products, arity, is_symbolic):
    prefix, knots = tmp_path_factory.mktemp("pykan") / "m", rising(2, grid + 2 * degree + 1)
    sums = 1 + products * arity
    forward = save_layer(prefix, knots, degree, sums, arity, 1 + products, symbolic_enabled=is_symbolic)
    x = 5 * uniform(200, 2)
    np.testing.assert_allclose(kp.predict(kp.from_pykan(prefix), x), forward(x), rtol=1e-10, atol=1e-10)


def test_pykans_names_and_a_users_own(tmp_path):
    forward, x = save_layer(tmp_path / "m", rising(1, 9), 2, 9, names=[[name] for name in FUNCTIONS]), uniform(50, 1)
    with pytest.raises(ValueError, match=r"named 'bump'.*functions="):
        kp.from_pykan(tmp_path / "m")
    model = kp.from_pykan(tmp_path / "m_config.yml", functions=[kp.Function("bump", FUNCTIONS["bump"])])
    np.testing.assert_allclose(kp.predict(model, x), forward(x), rtol=1e-10)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-4)])
def test_the_knots_of_a_constant_input(tmp_path, dtype, tolerance):
    knots = np.array([[0.0] * 10, np.arange(10) - 4.5])
    forward, x = save_layer(tmp_path / "m", knots, 3, dtype=dtype), np.vstack([uniform(50, 2), [0, 0]])
    model = kp.from_pykan(tmp_path / "m")
    assert model.input_shift.dtype == dtype
    np.testing.assert_allclose(kp.predict(model, x), forward(x), atol=tolerance)


def test_an_imported_model_trains_prunes_plots_and_has_a_formula():
    model, x = kp.from_pykan(FILES / "pruned_inputs"), uniform(500, 2)
    y, knots = np.sin(3 * x[:, 0]) + x[:, 1] ** 2, model.layers[0].basis.knots.clone()
    before = rmse(model, x, y)
    kp.fit(model, x, y)
    assert rmse(model, x, y) < before
    assert torch.equal(model.layers[0].basis.knots, knots)
    kp.fit(model := kp.prune(model, x), x, y, grids=[20])
    assert rmse(model, x, y) < 1e-3
    assert kp.plot(model, x).axes
    (expression,) = kp.formula(kp.from_pykan(FILES / "compiled"))
    assert sympy.nsimplify(expression) == sympy.sympify("sin(x1*x2) + 2")


def test_pykan_is_not_imported():
    assert "kan" not in run_python(
        "import sys, kanopy; kanopy.from_pykan(sys.argv[1]); print(*sys.modules)", FILES / "pruned_inputs"
    ).stdout.split(" ")


class _Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_in_the_files_is_run(tmp_path):
    save_layer(prefix := tmp_path / "m", rising(2, 9), 2)
    with Path(f"{prefix}_config.yml").open("a") as config:
        config.write(f"device: !!python/object/apply:os.mkdir ['{tmp_path / 'sprung'}']\n")
    kp.from_pykan(prefix)
    for write in torch.save, lambda value, path: Path(path).write_bytes(pickle.dumps(value, 2)):
        write({"act_fun.0.coef": _Trap(tmp_path / "sprung")}, f"{prefix}_state")
        with pytest.raises(ValueError, match="nothing in it was run"):
            kp.from_pykan(prefix)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"base_fun_name": "relu"}, "base function 'relu'"),
        ({"width": [2, 2, 1]}, "lacks 'act_fun.1.coef'"),
        ({"sums": 4, "nodes": 1, "arity": 3}, "mult_arity"),
        ({"knots": rising(2, 9)[:, ::-1].copy()}, "do not rise"),
        ({"knots": rising(2, 9).round()}, "do not rise"),
        ({"names": [["anonymous"] * 2] * 2}, "several edges"),
        ({"names": [["Gaussian"] * 2] * 2}, "named 'Gaussian'"),
        ({"knots": rising(2, 9) * np.nan}, "holds NaN"),
    ],
)
def test_a_bad_model_is_named(tmp_path, changes, message):
    save_layer(tmp_path / "m", **{"knots": rising(2, 9), "degree": 2} | changes)
    with pytest.raises(ValueError, match=message):
        kp.from_pykan(tmp_path / "m")


def test_a_missing_or_cut_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"m_config\.yml"):
        kp.from_pykan(tmp_path / "m")
    save_layer(tmp_path / "m", rising(2, 9), 2)
    (tmp_path / "m_state").write_bytes((tmp_path / "m_state").read_bytes()[:900])
    with pytest.raises(ValueError, match=r"m_state .*cut short"):
        kp.from_pykan(tmp_path / "m")
