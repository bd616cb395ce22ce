"""What a model remembers of its columns, and what it must not."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kanopy as kp

RANDOM = np.random.default_rng(0)


def fitted(cells, y=None):
    y = np.arange(len(cells)) if y is None else y
    return kp.KANRegressor(steps=5, random_state=0).fit(pd.DataFrame({"c": cells}), y)


def encoded(model, *cells):
    return model.encode(pd.DataFrame({"c": list(cells)})).to_numpy().tolist()


@pytest.fixture
def remembered(tmp_path):
    def reloaded(cells):
        kp.save(fitted(cells), tmp_path / "m")
        return kp.load(tmp_path / "m")

    return reloaded


@pytest.mark.parametrize(
    ("form", "alike", "other", "message"),
    [
        ("{} kg", ["7kg", "7", "7.0 kgs"], "7 lb", "'7 lb' is in another unit than the column's 'kg'"),
        ("${}", ["7 $", "7"], "€7", "'€7' is in another currency"),
        ("{} EUR", ["EUR 7"], "7 USD", "another unit"),
        ("{} °C", ["7°C"], "7 °F", "another unit"),
        ("{} m²", ["7m²"], "7 m", "another unit"),
        ("{}%", ["0.07"], "7", "far above the column's percentages"),
        ("{}", ["$7"], "7%", "is a share"),
        ("{}", ["7.0"], "7k", "not a finite number"),
        ("{} sq ft", ["7sq ft"], "7 m2", "another unit"),
        ("{} inches", ["7 inch"], "7 kilometres", "another unit"),
        ("0:00:{:02}", [pd.Timedelta(seconds=7), "7 s"], "7 min", "another unit"),
        ("{} min", ["7 mins"], pd.Timedelta(seconds=7), "the column was in 'min'"),
    ],
)
def test_a_column_remembers_its_unit(remembered, form, alike, other, message):
    model = remembered([form.format(number) for number in range(1, 21)] * 3)
    assert all(encoded(model, text) == encoded(model, form.format(7)) for text in alike)
    with pytest.raises(ValueError, match=message):
        encoded(model, other)


@pytest.mark.parametrize("share", [0.02, 0.5])
def test_two_units_in_one_column_are_refused(share):
    with pytest.raises(ValueError, match="another unit"):
        fitted([f"{weight} {'lb' if weight < 100 * share else 'kg'}" for weight in range(100)])


HOURS = pd.date_range("2024-03-25", periods=200, freq="h", tz="UTC")


@pytest.mark.parametrize(
    "cells",
    [
        HOURS,
        HOURS.tz_convert("Europe/Berlin"),
        *(HOURS.tz_convert(zone).map(pd.Timestamp.isoformat) for zone in ("UTC", "Europe/Berlin")),
    ],
    ids=["utc", "zone", "text", "summer time"],
)
def test_order_and_gaps_follow_the_instants(remembered, cells):
    model, instant = remembered(cells), pd.Timestamp("2024-03-29T12:00Z")
    spellings = (
        "2024-03-29T12:00:00Z",
        "2024-03-29T21:00:00+09:00",
        "29 Mar 2024 4:00 AM -0800",
        "2024-03-29 17:30+05:30",
    )
    features = np.array(encoded(model, *spellings) + encoded(model, instant.tz_convert("Asia/Tokyo")))
    assert (
        np.ptp(features[:, :1] if model.features_.sources[0].notation.zone == "several" else features, 0).max() < 1e-9
    )
    assert np.array_equal(
        model.encode(pd.DataFrame({"c": cells}))["c"], fitted(HOURS).encode(pd.DataFrame({"c": HOURS}))["c"]
    )


@pytest.mark.parametrize("as_text", [False, True])
def test_the_place_in_the_day_follows_the_wall_clock(as_text):
    times = HOURS.tz_convert("Europe/Berlin")
    cells = times.map(pd.Timestamp.isoformat) if as_text else times
    sines = fitted(cells).encode(pd.DataFrame({"c": cells}))["c: sin of day"]
    assert sines.groupby(times.hour).std().max() < 1e-6


def test_a_guessed_century_is_not_mixed_with_a_known_one():
    model = fitted(pd.date_range("1930", "1965", periods=99).strftime("%d/%m/%y"))
    with pytest.raises(ValueError, match="fit on years of 4 digits"):
        encoded(model, "1950-01-15")


def test_a_time_with_no_offset_is_on_the_columns_clock_if_it_has_one(remembered):
    berlin = HOURS.tz_convert("Europe/Berlin")
    assert encoded(model := remembered(berlin), "2024-04-01 14:00") == encoded(model, "2024-04-01T12:00Z")
    with pytest.raises(ValueError, match="needs its offset"):
        encoded(remembered(berlin.map(pd.Timestamp.isoformat)), "2024-04-01 14:00")
    with pytest.raises(ValueError, match="has a time zone, but the column's times had none"):
        encoded(remembered(HOURS.tz_localize(None)), "2024-04-01T14:00+09:00")


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%y", "%d-%b-%y"])
def test_two_digits_are_a_year_of_the_training_dates_century(remembered, form):
    model = remembered(pd.date_range("1950", "2000", periods=200).strftime(form))
    expected = encoded(model, "1970-01-15", "1970-01-15", "1960-01-15", "2003-01-15")
    assert encoded(model, "15-Jan-70", "15/01/70", "15/01/60", "Jan 15, 03") == expected
    with pytest.raises(ValueError, match="either century"):
        encoded(remembered(pd.date_range("1850", "2000", periods=200)), "15/01/70")


TYPED = pd.DataFrame(
    {
        "code": pd.Categorical(RANDOM.integers(100, 110, 80).astype(str)),
        "day": pd.date_range("2024", periods=80),
        "instant": HOURS[:80].tz_convert("Asia/Tokyo"),
        "duration": pd.to_timedelta(range(80), "s"),
        "count": pd.array([None, *range(79)], "Int64"),
        "truth": pd.array([None, True, False, True] * 20, "boolean"),
        "word": [None, "a", "b", "c"] * 20,
    }
)
TYPED.loc[3, ["code", "day", "instant", "duration"]] = None
LIBRARIES = {
    "polars": pl.from_pandas(TYPED),
    "other units": pl.from_pandas(TYPED).cast({"day": pl.Date, "duration": pl.Duration("ms")}),
    "enum": pl.from_pandas(TYPED).cast({"code": pl.Enum(TYPED["code"].cat.categories)}),
    "arrow": pa.Table.from_pandas(TYPED),
    "arrow in pandas": pa.Table.from_pandas(TYPED).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_librarys_table_gives_the_same_model(library):
    ours, theirs = (
        kp.KANRegressor(steps=5, random_state=0).fit(frame, np.arange(80)) for frame in (TYPED, LIBRARIES[library])
    )
    for predictions in ours.predict(LIBRARIES[library]), theirs.predict(TYPED):
        np.testing.assert_allclose(predictions, ours.predict(TYPED), rtol=1e-6)


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_a_plain_network_finds_their_columns_by_name(library):
    assert kp.predict(kp.from_formula("a - b"), library({"b": [1.0], "note": ["x"], "a": [3.0]})).item() == 2


@pytest.mark.parametrize(
    "odd",
    [["13-15years", ">16years"], ["13+"], ["<9"], ["9 to 11"], ["13 or more"], ["under 9"], ["5more"], ["$10-$20"]],
)
def test_few_values_among_ranges_or_bounds_are_categories(odd):
    usual = "12years" if "years" in odd[0] else "12"
    assert fitted([usual] * 3000 + odd * 4).features_.sources[0].categories == sorted([usual, *odd])


def test_a_bound_among_measurements_is_still_a_stray():
    with pytest.raises(ValueError, match="'<1' is not a finite number"):
        fitted([*map(str, range(2, 30)), "<1"])
    for cells in ["0.3", "1.2", "<0.1"], ["1", "2", "2024-01-05"]:
        with pytest.raises(ValueError, match="is not a finite number"):
            fitted(cells * 20)


def test_a_numbered_category_is_known_by_its_number():
    model = fitted(pd.Categorical([1, 2.5, 3] * 10))
    assert encoded(model, "3.0", "03", "3,00", 3.0, "2.50") == encoded(model, *"3333", "2.5")
    assert encoded(model, "3,000", "30") == encoded(model, "new", "new")


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_file_holds_no_name_of_a_category_with_few_rows(tmp_path, repeats):
    names = [f"person {number}" for number in range(200)] * repeats + [f"town {number}" for number in range(40)] * 5
    kp.save(model := fitted(names, RANDOM.normal(size=len(names))), tmp_path / "m")
    assert b"person" not in (tmp_path / "m").read_bytes() and b"town 39" in (tmp_path / "m").read_bytes()
    assert encoded(model, "person 1") == encoded(model, "stranger")
