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
from kanopy.tabular.committee import Committee, quantile_knots

BY_CHANCE = {"check_sample_weight_equivalence_on_dense_data": "batches are drawn at random, so equal only on average"}


@parametrize_with_checks([KANRegressor(steps=60), KANClassifier(steps=60)], expected_failed_checks=lambda _: BY_CHANCE)
def test_the_conventions_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("hidden", [0, 3])
def test_the_merged_network_is_the_members_mean(hidden):
    x = uniform(50, 4).astype(np.float32)
    committee = Committee(quantile_knots(x, 5), 3, hidden, 2, torch.Generator())
    with torch.no_grad():
        for parameter in committee.parameters():
            parameter.normal_()
        np.testing.assert_allclose(kp.predict(committee.merged(), x), committee(torch.tensor(x)).mean(1), atol=1e-4)


def test_it_beats_gradient_boosting_on_a_smooth_function():
    x, y = make_friedman1(1200, noise=1, random_state=0)
    ours, trees = (
        each.fit(x[:600], y[:600]) for each in (KANRegressor(random_state=0), HistGradientBoostingRegressor())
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
    with pytest.raises(ValueError, match="'dose' holds numbers, but row 30 has 'high'"):
        KANRegressor().fit(table, np.arange(31))


def test_no_hidden_nodes_give_an_additive_model():
    x = uniform(200, 2)
    model = KANRegressor(hidden=0, steps=100, random_state=0).fit(x, x.prod(1) + x[:, 0])
    assert model.predict([[0, 0], [1, 1], [0, 1], [1, 0]]) @ [1, 1, -1, -1] == pytest.approx(0, abs=1e-12)
