import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_wine, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import uniform

import kanopy as kp
from kanopy import KANClassifier, KANRegressor
from kanopy.tabular.networks.ensemble import Ensemble, split
from kanopy.training.optimizers import fused_adamw

BY_CHANCE = {"check_sample_weight_equivalence_on_dense_data": "batches are drawn at random, so equal only on average"}


@parametrize_with_checks([KANRegressor(steps=60), KANClassifier(steps=60)], expected_failed_checks=lambda _: BY_CHANCE)
def test_the_conventions_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("hidden", [0, 3])
def test_the_merged_network_is_the_members_mean(hidden):
    x = uniform(50, 4).astype(np.float32)
    ensemble = Ensemble(x, 5, 3, hidden, 2, torch.Generator())
    with torch.no_grad():
        for parameter in ensemble.parameters():
            parameter.normal_()
        np.testing.assert_allclose(kp.predict(ensemble.merged(), x), ensemble(torch.tensor(x)).mean(1), atol=1e-4)
        if hidden:
            apart = np.stack([kp.predict(member, x) for member in split(ensemble.merged(), 3)], 1)
            np.testing.assert_allclose(apart, ensemble(torch.tensor(x)), atol=1e-4)


def test_it_beats_gradient_boosting_on_a_smooth_function():
    x, y = make_friedman1(1200, noise=1, random_state=0)
    ours, trees = (
        estimator.fit(x[:600], y[:600]) for estimator in (KANRegressor(random_state=0), HistGradientBoostingRegressor())
    )
    assert ours.score(x[600:], y[600:]) > trees.score(x[600:], y[600:])
    assert set(np.argsort(ours.feature_importances_)[-5:]) == set(range(5))


def test_text_labels():
    x, y = load_wine(return_X_y=True)
    labels = np.array(["a", "b", "c"])[y]
    assert KANClassifier(random_state=0).fit(x[::2], labels[::2]).score(x[1::2], labels[1::2]) > 0.94


def mixed_table(rows):
    generator = np.random.default_rng(rows)
    days, size = generator.integers(0, 1500, rows), generator.lognormal(0, 2, rows)
    colour, flag = generator.choice(["red", "blue", None], rows), generator.random(rows) < 0.5
    gappy = np.where(generator.random(rows) < 0.2, np.nan, generator.normal(size=rows))
    table = pd.DataFrame(
        {
            "day": pd.Timestamp("2020") + pd.to_timedelta(days, "D"),
            "size": size,
            "colour": colour,
            "flag": flag,
            "gappy": gappy,
        }
    )
    return table, np.sin(2 * np.pi * days / 365.25) + np.log(size) / 2 + (colour == "red") + flag + np.nan_to_num(
        gappy, nan=2
    )


def test_every_kind_of_column_is_learned_from():
    model, (table, y) = KANRegressor(steps=600, random_state=0).fit(*mixed_table(800)), mixed_table(300)
    assert model.score(table, y) > 0.98
    assert np.isfinite(model.predict(table.assign(colour="green", size=1e300, day=pd.NaT))).all()


def test_a_stray_cell_is_named():
    table = pd.DataFrame({"dose": [*map(str, range(30)), "high"]})
    with pytest.raises(ValueError, match="row 30, column 'dose': 'high' is not a finite number"):
        KANRegressor().fit(table, np.arange(31))


def test_no_hidden_nodes_give_an_additive_model():
    x = uniform(200, 2)
    model = KANRegressor(hidden=0, steps=100, random_state=0).fit(x, x.prod(1) + x[:, 0])
    assert model.predict([[0, 0], [1, 1], [0, 1], [1, 0]]) @ [1, 1, -1, -1] == pytest.approx(0, abs=1e-12)


def test_a_few_good_columns_are_found_among_many():
    x = uniform(900, 150)
    y = np.sin(3 * x[:, 7]) + x[:, 70] * x[:, 71] + x[:, 70]
    model = KANRegressor(steps=600, random_state=0).fit(x[:600], y[:600])
    assert model.score(x[600:], y[600:]) > 0.85
    assert set(np.argsort(model.feature_importances_)[-3:]) == {7, 70, 71}


def test_hundreds_of_categories_are_learned_and_an_identifier_leaks_nothing():
    generator = np.random.default_rng(0)
    codes, levels = generator.integers(300, size=3000), generator.normal(size=300)
    table = pd.DataFrame({"place": [f"p{code}" for code in codes], "key": [f"k{number}" for number in range(3000)]})
    y = levels[codes] + 0.1 * generator.normal(size=3000)
    assert KANRegressor(steps=300, random_state=0).fit(table[:2500], y[:2500]).score(table[2500:], y[2500:]) > 0.93


def test_an_unseen_category_is_the_average_one_and_case_does_not_make_one():
    table = pd.DataFrame({"kind": ["low", "low", "low", "high"] * 20})
    model = KANRegressor(hidden=0, steps=300, random_state=0).fit(table, (table["kind"] == "high") * 8.0)
    assert model.predict(pd.DataFrame({"kind": ["new", " HIGH", "low"]})) == pytest.approx([2, 8, 0], abs=0.2)


def test_spellings_of_a_word_are_one_category_but_codes_keep_their_case():
    kinds = ["Malé", "Malé", "MALÉ", "male\u0301", "New  York", "new york", "new york", "AA", "aa", "AaBb", "AABB", ""]
    model = KANRegressor(steps=1).fit(pd.DataFrame({"kind": kinds * 3}), np.arange(36.0))
    assert model.features_.sources[0].categories == ["", "AA", "AABB", "AaBb", "Malé", "aa", "new york"]
    assert model.predict(pd.DataFrame({"kind": ["MALÉ"]})) == model.predict(pd.DataFrame({"kind": ["Malé"]}))


def test_weights_decide_between_rows_that_disagree():
    x, y = np.tile(uniform(100, 1), (2, 1)), np.repeat([0.0, 1.0], 100)
    model = KANRegressor(steps=200, random_state=0).fit(x, y, sample_weight=1 + 3 * y)
    assert model.predict(x).mean() == pytest.approx(0.8, abs=0.04)


def test_units_and_text_spellings_change_nothing():
    table, y = mixed_table(200)
    other = table.assign(
        day=table["day"].dt.strftime("%d %b %Y"), flag=table["flag"].astype(str), size=table["size"] * 1e-20
    )
    one, two = (KANRegressor(steps=30, random_state=0).fit(frame, y).encode(frame) for frame in (table, other))
    pd.testing.assert_frame_equal(one, two)


def test_one_network_prunes_to_a_formula_in_the_tables_units(tmp_path):
    table = pd.DataFrame(uniform(400, 3) * [20, 1, 1] + [300, 0, 0], columns=["heat", "dose", "junk"])
    y = 0.5 * table["heat"] + 4 * table["dose"] ** 2
    model = KANRegressor(networks=1, hidden=0, random_state=0).fit(table, y)
    x = model.encode(table)
    model.network_ = kp.auto_symbolic(kp.prune(model.network_, x), x, y)
    kp.save(model, tmp_path / "m.kan")
    formula = kp.formula(kp.load(tmp_path / "m.kan").network_)[0]
    assert {symbol.name for symbol in formula.free_symbols} == {"heat", "dose"}
    np.testing.assert_allclose(kp.to_numpy(formula)(table), y, rtol=1e-6)


@pytest.mark.parametrize("kind", ["one target", "two targets", "text", "truths", "numbers"])
def test_a_saved_estimator_is_the_same(tmp_path, kind):
    table, y = mixed_table(120)
    targets = {"one target": y, "two targets": np.c_[y, -y], "text": np.where(y > 1, "a", "b"), "truths": y > 1}
    model = (KANRegressor if "target" in kind else KANClassifier)(steps=20, random_state=3)
    kp.save(model.fit(table, targets.get(kind, (y > 1) * 7)), tmp_path / "m.kan")
    loaded = kp.load(tmp_path / "m.kan")
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table), strict=True)
    assert loaded.get_params() == model.get_params() and len(loaded.networks_) == 8
    assert json.dumps(loaded.parts()[1]) == json.dumps(model.parts()[1])


def test_ctrl_c_stops_the_caller_but_leaves_a_model(monkeypatch):
    step, calls = fused_adamw.adamw, iter(range(200, -1, -1))

    def interrupted(*arguments, **options):
        if not next(calls):
            raise KeyboardInterrupt
        step(*arguments, **options)

    monkeypatch.setattr(fused_adamw, "adamw", interrupted)
    model, x = KANRegressor(random_state=0), uniform(200, 2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(x, x[:, 0])
    assert model.score(x, x[:, 0]) > 0.99


@pytest.mark.parametrize(
    ("settings", "x", "message"),
    [
        ({}, np.zeros((10, 5001)), "5001 columns; the limit is 5000"),
        ({}, pd.DataFrame({"key": [f"k{number}" for number in range(10_001)]}), "10001 categories; the limit is 10000"),
        ({"hidden": 256, "grid": 256}, uniform(10, 50), "weights; the limit is 20,000,000"),
        ({"hidden": -1}, uniform(10, 2), "hidden must be a whole number"),
    ],
)
def test_limits(settings, x, message):
    with pytest.raises(ValueError, match=message):
        KANRegressor(**settings).fit(x, np.arange(len(x)))


def test_a_row_is_predicted_alone_as_among_others():
    days = pd.date_range("2020-02-03", periods=60).strftime("%d/%m/%Y")
    table = pd.DataFrame({"region": ["NA", "EU", None] * 20, "day": days, "price": ["2.500", "1,5"] * 30})
    model = KANRegressor(steps=30, random_state=0).fit(table, np.arange(60) * 1e200)
    assert model.predict(table[:1]) == pytest.approx(model.predict(table)[0])


def test_arrow_dtypes_are_the_same_columns():
    table, y = mixed_table(60)
    arrow = table.convert_dtypes(dtype_backend="pyarrow").astype({"day": "date32[pyarrow]"})
    model = KANRegressor(steps=5).fit(arrow, y)
    pd.testing.assert_frame_equal(model.encode(arrow), model.encode(table))


def test_rows_of_next_to_no_weight_do_not_reach_the_categories_means():
    codes, levels = np.arange(2000) % 100, uniform(100, 1)[:, 0]
    table, is_sound = pd.DataFrame({"place": pd.Categorical(codes)}), np.arange(2000) < 1000
    y = np.where(is_sound, levels[codes], 3 * uniform(2000, 1)[::-1, 0])
    model = KANRegressor(steps=200, random_state=0).fit(table, y, sample_weight=is_sound + 1e-9)
    assert model.score(table, levels[codes]) > 0.98


@pytest.mark.parametrize("networks", [1, 2])
@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, lambda: torch.autocast("cpu")])
def test_the_callers_mode_does_not_reach_the_training(mode, networks):
    x, model = uniform(100, 2), KANRegressor(networks=networks, hidden=2, steps=20, random_state=0)
    wanted = model.fit(x, x[:, 0]).predict(x)
    with mode():
        model.fit(x, x[:, 0])
    assert np.array_equal(model.predict(x), wanted)


@pytest.mark.parametrize("seed", range(4))
def test_a_few_noisy_held_out_rows_never_leave_the_ensemble_untrained(seed):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(6, 3))
    y = x[:, 0] + x[:, 1] ** 2 + 0.3 * generator.normal(size=6)
    assert KANRegressor(random_state=seed).fit(x, y).score(x, y) > 0.3
