import copy
import pickle

import numpy as np
import pytest
import torch
from scipy.interpolate import BSpline
from support import every_basis, rmse, state_of, uniform

import kanopy as kp

X = uniform(200, 3)
RAW = X * [20, 1e-3, 1] + [300, 0, 0]


def network(widths=(3, (2, 2), 1), basis=None, **options):
    options.setdefault("product_arity", [2, 3] if widths == (3, (2, 2), 1) else 2)
    return kp.KAN(widths, basis, seed=0, dtype=torch.float64, **options)


def fitted(widths, y, x=X, **options):
    model = network(widths)
    kp.fit(model, x, y, **options)
    return model


def assert_same(first, second, x=X, atol=1e-10):
    np.testing.assert_allclose(kp.predict(first, x), kp.predict(second, x), atol=atol)


def test_product_nodes_follow_their_definition():
    model = network()
    sums = model.layers[0](torch.tensor(X))
    nodes = torch.stack([sums[:, 0], sums[:, 1], sums[:, 2] * sums[:, 3], sums[:, 4] * sums[:, 5] * sums[:, 6]], 1)
    torch.testing.assert_close(model(torch.tensor(X)), model.layers[1](nodes))
    assert (model.widths, model.shape()) == ([3, 4, 1], [3, (2, 2), 1])


@pytest.mark.parametrize("optimizer", ["lm", "lbfgs", "adam"])
def test_a_product_node_learns_a_product(optimizer):
    model, y = network((3, (0, 1))), (2 + X[:, 0]) * (X[:, 1] ** 2 + X[:, 2])
    kp.fit(model, X, y, optimizer=optimizer, seed=0)
    assert rmse(model, X, y) < (1e-4 if optimizer == "lm" else 0.01)


@pytest.mark.parametrize(
    ("widths", "arity", "message"),
    [
        ([2, (0, 0)], 2, "sums in widths"),
        ([(1, 1), 1], 2, r"widths\[0\]"),
        ([2, (0, 1)], 1, "product_arity"),
        ([2, (0, 2)], [2], "each of 2"),
    ],
)
def test_bad_products_are_named(widths, arity, message):
    with pytest.raises(ValueError, match=message):
        kp.KAN(widths, product_arity=arity)


def test_edges_add_up_to_the_model_in_raw_units():
    model = fitted((3, 1), 1e4 + 50 * np.sin(RAW[:, 0] / 8) + 2e4 * RAW[:, 1], RAW)
    model = kp.fix_symbolic(model, RAW, (0, 1, 0), "x")
    total = sum(kp.edge(model, (0, i, 0))(RAW[:, i]) for i in range(3))
    assert np.ptp(kp.predict(model, RAW)[:, 0] - total) < 1e-9
    line = kp.edge(model, (0, 1, 0)).constants
    assert line["a"] * line["c"] == pytest.approx(2e4, rel=1e-2)


@pytest.mark.parametrize("degree", range(6))
def test_an_edges_spline_is_its_curve_inside_and_outside_the_knots(degree):
    model = network((3, 1), kp.BSpline(degree=degree), base=None)
    kp.fit(model, RAW, 7 * X[:, 0] ** 3, optimizer=kp.Adam(2))
    edge, points = kp.edge(model, (0, 0, 0)), np.linspace(250, 350, 97)
    assert isinstance(edge.spline, BSpline)
    np.testing.assert_allclose(edge.spline(points), edge(points), atol=1e-7)


def test_scores_of_an_additive_model_are_its_terms_deviations():
    terms = np.column_stack([np.sin(6 * X[:, 0]), 0.3 * X[:, 1], 0 * X[:, 2]])
    scores = kp.attribute(fitted((3, 1), terms.sum(1), grids=[20]), X)
    np.testing.assert_allclose(scores.inputs, terms.std(0) / terms.sum(1).std(), atol=1e-3)
    with pytest.raises(ValueError, match="at least 2 rows"):
        kp.attribute(network(), X[:1])


@pytest.mark.parametrize("optimizer", ["lm", "lbfgs", "adam"])
def test_sparsity_leaves_only_the_edges_that_are_needed(optimizer):
    x = uniform(600, 4)
    y = np.exp(np.sin(2 * x[:, 0]) + x[:, 2] ** 2)
    model = fitted((4, 4, 1), y, x, sparsity=3e-3, optimizer=optimizer, seed=0)
    pruned = kp.prune(model, x)
    assert pruned.columns == [0, 2]
    assert pruned.widths[1] <= (2 if optimizer == "adam" else 1)
    assert kp.summary(pruned).parameters <= sum(parameter.numel() for parameter in pruned.parameters()) <= 57
    kp.fit(pruned, x, y, grids=[10])
    assert rmse(pruned, x * [1, 1e3, 1, -5], y) < 1e-3
    with pytest.raises(ValueError, match="input 1 has been pruned"):
        kp.edge(pruned, (0, 1, 0))


def test_sparsity_on_noisy_data_shrinks_no_node_into_rounding():
    generator = np.random.default_rng(0)
    x = generator.uniform(-1, 1, (300, 9))
    model = kp.KAN([9, 6, 1], seed=0)
    kp.fit(model, x, np.sin(3 * x[:, 0]) + x[:, 1] ** 2 + generator.normal(0, 0.2, 300), sparsity=1e-2)
    pruned = kp.prune(model, x)
    assert pruned.nodes(torch.tensor(x))[1].std(0).max() > 0.1
    assert rmse(pruned, x, np.sin(3 * x[:, 0]) + x[:, 1] ** 2) < 0.15


def test_validation_does_not_undo_sparsity():
    y = np.sin(2 * X[:, 0])
    model = fitted((3, 3, 1), y)
    kp.fit(model, X[:150], y[:150], validation=(X[150:], y[150:]), sparsity=3e-3)
    assert kp.prune(model, X).widths == [3, 1, 1]


def test_sparsity_acts_on_layers_in_any_module():
    net = torch.nn.Sequential(kp.nn.KANLinear(3, 1, spline_weight=True))
    kp.fit(net, X, X[:, 0] + np.random.default_rng(0).normal(0, 0.1, 200), sparsity=0.03)
    assert net[0].curves(torch.tensor(X).float())[:, 1:].std(0).max() < 1e-3
    with pytest.raises(ValueError, match="sparsity needs"):
        kp.fit(torch.nn.Linear(3, 1), X, X[:, 0], sparsity=0.01)


@every_basis
def test_pruning_a_constant_edge_changes_no_prediction(basis):
    model = kp.fix_symbolic(network(basis=basis), X, (1, 2, 0), "x", constants=(0, 0, 0, 0.7))
    pruned = kp.prune(model, X, threshold=0)
    assert (pruned.shape(), pruned.arities) == ([3, (2, 1), 1], [[3], []])
    assert_same(pruned, model)


def test_a_threshold_above_every_score_is_refused():
    with pytest.raises(ValueError, match="no path"):
        kp.prune(network(), X, threshold=100)


def test_a_classifier_with_a_dead_node_stays_finite():
    x = uniform(300, 9)
    model = kp.KAN([9, 10, 2], kp.BSpline(3), seed=0)
    kp.fit(model, x, x[:, 0] > x[:, 1], optimizer=kp.LBFGS(2))
    for i in range(9):
        model = kp.remove_edge(model, x, (0, i, 4))
    finer = kp.refine(model, x, 10)
    assert np.abs(kp.predict(finer, x) - kp.predict(model, x)).std() < 0.01 * kp.predict(model, x).std()
    assert np.isfinite(kp.fit(finer, x, x[:, 0] > x[:, 1], optimizer=kp.LBFGS(2)).train_loss).all()
    assert kp.attribute(finer, x).nodes[1][4] == 0


EDITS = {
    "remove": lambda model: kp.remove_edge(model, X, (0, 1, 2)),
    "freeze": lambda model: kp.freeze_edge(model, (0, 1, 2)),
    "set": lambda model: kp.set_edge(model, X, (0, 1, 2), np.sin),
    "name": lambda model: kp.fix_symbolic(model, X, (0, 1, 2), "sin"),
    "unname": lambda model: kp.unfix_symbolic(EDITS["name"](model), X, (0, 1, 2)),
    "unfreeze": lambda model: kp.unfreeze_edge(EDITS["freeze"](model), X, (0, 1, 2)),
}
RESHAPINGS = {
    "widen": lambda model: kp.widen(model, X, 1, sums=2, products=1, product_arity=3, seed=0),
    **{f"deepen {depth}": lambda model, depth=depth: kp.deepen(model, X, depth) for depth in (0, 1, None)},
    "freeze": EDITS["freeze"],
    "unfreeze": EDITS["unfreeze"],
    "prune": lambda model: kp.prune(model, X, 0),
}


@every_basis
@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_changes_one_edge_of_a_copy(edit, basis):
    model = network(basis=basis)
    before, random_state = state_of(model), torch.get_rng_state()
    changes = (edit(model).layers[0].curves(torch.tensor(X)) - model.layers[0].curves(torch.tensor(X))).abs().amax(0)
    changes[1, 2] = 0
    assert changes.max() < 1e-12
    torch.testing.assert_close(state_of(model), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)


@every_basis
@pytest.mark.parametrize("edit", RESHAPINGS.values(), ids=RESHAPINGS)
def test_reshaping_keeps_the_function(edit, basis):
    model = kp.fix_symbolic(kp.remove_node(network(basis=basis), X, (0, 0)), X, (1, 3, 0), "tanh")
    assert_same(edit(model), model, 3 * X, atol=1e-7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("edit", [*EDITS.values(), *RESHAPINGS.values()], ids=[*EDITS, *RESHAPINGS])
def test_an_edited_model_is_copied_saved_and_trained_whole(edit, dtype, tmp_path):
    model = edit(kp.remove_node(network().to(dtype), X, (0, 0)))
    kp.fit(model, X, X[:, 1] * X[:, 2], grids=[7], optimizer=kp.LevenbergMarquardt(3))
    assert {tensor.dtype for tensor in model.state_dict().values() if tensor.is_floating_point()} == {dtype}
    kp.save(model, tmp_path / "model.kan")
    for twin in kp.load(tmp_path / "model.kan"), copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert_same(twin, model, atol=0)
        assert kp.summary(twin) == kp.summary(model)


@pytest.mark.parametrize("optimizer", ["lm", kp.LBFGS(3), kp.Adam(3, weight_decay=0.1)], ids=str)
def test_training_leaves_frozen_and_removed_edges_alone(optimizer):
    model = kp.fix_symbolic(kp.remove_edge(network((3, 2, 1)), X, (0, 0, 0)), X, (0, 2, 1), "sin")
    model = kp.freeze_edge(kp.freeze_edge(model, (0, 1, 0)), (0, 2, 1))
    places, points = [(0, 0, 0), (0, 1, 0), (0, 2, 1), (0, 0, 1)], np.linspace(-2, 2, 30)
    before = [kp.edge(model, place)(points) for place in places]
    kp.fit(model, X, np.sin(X.sum(1)), grids=[3, 7], optimizer=optimizer, sparsity=1e-3)
    after = [kp.edge(model, place)(points) for place in places]
    np.testing.assert_array_equal(after[:3], before[:3])
    assert not after[0].any() and not np.allclose(after[3], before[3])


def test_a_curve_is_set_in_raw_units_even_before_a_fit():
    model = kp.set_edge(network((3, 1), kp.BSpline(20)), RAW, (0, 0, 0), lambda x: 50 * np.sin(x / 8))
    model = kp.freeze_edge(model, (0, 0, 0))
    y = 50 * np.sin(RAW[:, 0] / 8) + X[:, 2] ** 2
    kp.fit(model, RAW, y)
    np.testing.assert_allclose(kp.edge(model, (0, 0, 0))(RAW[:, 0]), 50 * np.sin(RAW[:, 0] / 8), atol=2e-3)
    assert rmse(model, RAW, y) < 2e-3


@pytest.mark.parametrize(
    "grow",
    [lambda model: kp.widen(model, X, 1, 1, 2, seed=0), lambda model: kp.deepen(kp.widen(model, X, 1, 2, seed=0), X)],
)
def test_new_parts_learn(grow):
    y = X[:, 0] * X[:, 1] + X[:, 2] ** 2
    small = fitted((3, 1, 1), y)
    larger = grow(small)
    kp.fit(larger, X, y, grids=[5, 5])
    assert rmse(larger, X, y) < 0.05 * rmse(small, X, y)


def test_summary_counts_what_is_in_use():
    model = kp.fix_symbolic(kp.remove_edge(network((3, (1, 1))), X, (0, 0, 0)), X, (0, 1, 0), "x^p")
    (layer,) = kp.summary(kp.freeze_edge(model, (0, 2, 0))).layers
    assert layer[:3] == (7, 1, 1)
    assert (layer.parameters, layer.trained) == (7 * 9 + 5 + 3, 6 * 9 + 5 + 3)
    assert layer.operations == (3 + 6 + 1 + 1) * 5 + 3 + 1


@pytest.mark.parametrize("edge", [(2, 0, 0), (0, 3, 0), (0, 0, 7), (0, -1, 0), (0, 0), "abc", None])
def test_an_edge_that_is_not_there_is_named(edge):
    with pytest.raises(ValueError, match="edge"):
        kp.edge(network(), edge)


def test_a_removal_does_not_keep_the_first_fit_from_scaling():
    model, y = kp.remove_edge(network((3, 3, 1)), RAW, (0, 2, 0)), 1e4 + 50 * np.sin(RAW[:, 0] / 8) + 2e4 * RAW[:, 1]
    kp.fit(model, RAW, y)
    assert rmse(model, RAW, y) < 1e-3 * y.std()


def test_a_state_with_other_edits_is_refused():
    first, second = (kp.remove_edge(network(), X, (0, i, 0)) for i in (0, 1))
    for model, other in (first, second), (kp.from_formula("exp(x1)"), kp.from_formula("sin(2*x1)")):
        with pytest.raises(RuntimeError, match="other edited edges"):
            model.load_state_dict(other.state_dict())


def test_a_freshly_edited_model_works_under_torch_func():
    model, row = kp.fix_symbolic(network(), X, (1, 0, 0), "sin"), torch.tensor(X[0])
    torch.testing.assert_close(torch.func.jacrev(model)(row), torch.autograd.functional.jacobian(model, row))
