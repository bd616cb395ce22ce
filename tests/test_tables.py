import bz2
import csv
import gzip
import io
import lzma

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from kanopy.tables import read_table, write_csv
from kanopy.tables.columns import as_labels, kind_of, read_column, without_markers

FRAME = pd.DataFrame(
    {
        "day": pd.to_datetime(["2024-01-02", "2024-02-13", None, "1999-12-01"]),
        "price": [1234.5, -0.25, np.nan, 1_000_000.0],
        "site": ["north", "a, b", "", "south"],
        "count": [1.0, 20.0, 3000.0, 4.0],
    }
)
CLEAN = FRAME.to_csv(index=False)


def read(tmp_path, text, expected=("price",), width=None, **options):
    (path := tmp_path / "t.csv").write_text(text, newline="")
    table = read_table(path, expected, width, **options)
    return table.frame(dict.fromkeys(table.cells.columns))


def assert_is_the_frame(frame):
    got = frame.astype({"site": str, "day": FRAME["day"].dtype}).reset_index(drop=True)
    pd.testing.assert_frame_equal(got, FRAME)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + FRAME.to_csv(index=False, sep=";", decimal=","),
        "Prices, by day\n\n" + CLEAN,
        "price\n" + CLEAN,
        "# run 4, day, price, site, count\n" + CLEAN,
        "# day,price,site,run\n" + CLEAN + "# the end\n",
        "# from the lab\n# " + CLEAN,
        '# setting, "3\n' * 100 + CLEAN,
        "% run 4, day, price, site\n" + CLEAN,
        "```csv\n" + CLEAN + "```\n",
        CLEAN.replace("\n", "\n,$,,-\n", 1),
        CLEAN.replace("\n", "\n[UTC],[EUR],,[pieces]\n", 1),
        FRAME.assign(price=["1234.5", "0.25-", "", "\uff11e6"]).to_csv(index=False),
        "Of:,price,2024\n" + CLEAN,
        FRAME.assign(count=["1 kg", "20 kg", "3,000 kg", "4kg"]).to_csv(index=False),
        FRAME.assign(count=["0:00:01", "12:00:20 AM", "0:50", "0 days 00:00:04"]).to_csv(index=False),
        "Exported:,today,by,me\n,,,\n" + CLEAN,
        "a,title,with,far,more,cells\n" + CLEAN,
        "Prices, by day\n" + FRAME.to_csv(index=False, sep="\t", na_rep="N/A"),
        FRAME.to_csv(index=False, date_format="%d.%m.%Y"),
        FRAME.to_csv(index=False, date_format="%m/%d/%y"),
        FRAME.to_csv(index=False, date_format="%B %d, %Y"),
        FRAME.to_csv(index=False, date_format="%d-%b-%y 12:00 AM"),
        FRAME.to_csv(index=False, date_format="%Y/%m/%d"),
        FRAME.to_csv(index=False, float_format="{:,}".format),
        FRAME.assign(price=["$1,234.50", "($0.25)", "-", "$1,000,000"]).to_csv(index=False),
        FRAME.assign(
            price=["1.234,5 €", "\N{MINUS SIGN}0,25 €", "", "1 000 000 €"], count=["1", "20", "3.000", "4"]
        ).to_csv(index=False, sep=";"),
        FRAME.assign(count=["100%", "2000%", "300000%", "400 %"]).to_csv(index=False),
    ],
    ids=lambda text: text[:60],
)
def test_every_spelling_gives_the_same_values(tmp_path, text):
    assert_is_the_frame(read(tmp_path, text))


def test_excel_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Prices"
    FRAME.to_parquet(tmp_path / "t.parquet")
    for name in "t.xlsx", "t.parquet":
        assert_is_the_frame(read_table(tmp_path / name, ["price"]).frame(dict.fromkeys(FRAME)))
    with pytest.raises(ValueError, match="'About', 'Data'; name one of them with --sheet"):
        read_table(tmp_path / "t.xlsx")
    (tmp_path / "t.xlsx").write_text(CLEAN)
    with pytest.raises(ValueError, match="not a whole Excel file"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("cell", "message", "options", "value"),
    [
        ("1,234", "--decimal . or --decimal ,", {"decimal": "."}, 1234),
        ("1.234", "--decimal . or --decimal ,", {"decimal": ","}, 1234),
        ("01/02/2024", "--dates day-first", {"dates": "day-first"}, pd.Timestamp("2024-02-01")),
        ("01/02/2024", "--dates day-first", {"dates": "month-first"}, pd.Timestamp("2024-01-02")),
    ],
)
def test_an_ambiguous_cell_is_refused_until_an_option_settles_it(tmp_path, cell, message, options, value):
    with pytest.raises(ValueError, match=f"row 2, column 'price'.*{message}"):
        read(tmp_path, f"price;n\n{cell};1\n")
    assert read(tmp_path, f"price;n\n{cell};1\n", **options)["price"].item() == value


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "tbc"], "row 4, column 'price': 'tbc' is not a finite number; mend"),
        (["1", "2", "2-"], "row 4.*not a finite number"),
        (["$1", "$2", "€3"], "row 4.*another currency"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 4.*not a date"),
        (["2024-01-01", "2024-01-02", "May"], "row 4.*not a date"),
    ],
)
def test_a_stray_cell_is_named(tmp_path, cells, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, "price,n\n" + "".join(f"{cell},1\n" for cell in cells))


def test_a_long_row_is_refused_though_it_ends_in_an_empty_cell(tmp_path):
    with pytest.raises(ValueError, match="row 3 has 4 cells, not 3"):
        read(tmp_path, "price,b,c\n1,x,\n2,500,y,\n3,z,\n")


def test_a_column_of_lists_matters_only_if_it_is_used(tmp_path):
    FRAME.assign(tags=[[1, 2]] * 4)[["tags", *FRAME]].to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet").without_total()
    assert_is_the_frame(table.frame(dict.fromkeys(FRAME)))
    with pytest.raises(ValueError, match="'tags' holds lists"):
        table.read("tags")


def test_a_workbooks_row_of_units(tmp_path):
    pd.DataFrame({"price": ["EUR", 1.234, 2], "n": ["-", 3, 4]}).to_excel(tmp_path / "t.xlsx", index=False)
    column, notation = read_table(tmp_path / "t.xlsx", ["price"]).read("price")
    assert (column.tolist(), notation.unit) == ([1.234, 2], "EUR")


def test_a_quote_that_is_never_closed_swallows_no_rows(tmp_path):
    with pytest.raises(ValueError, match="quote in row 2"):
        read(tmp_path, 'price,note\n1,"a\n2,b\n')


@pytest.mark.parametrize("cell", ["tbc", "ND", "n/d"])
def test_a_first_row_with_a_stray_cell_is_no_row_of_units(tmp_path, cell):
    with pytest.raises(ValueError, match=f"row 2, column 'price': '{cell}'"):
        read(tmp_path, f"price,name\n{cell},A\n1,B\n2,C\n")


@pytest.mark.parametrize("units", ["mol,mol", "metres,metres", ",deg", "1,m/s^2", "#s,m2", "[a.u.],-", "-,-"])
def test_a_row_of_units_is_no_data(tmp_path, units):
    assert read(tmp_path, f"price,n\n{units}\n1,2\n3,4\n").to_numpy().tolist() == [[1, 2], [3, 4]]


def test_a_row_that_only_starts_like_a_comment_is_kept(tmp_path):
    assert read(tmp_path, "#id,price\n#,1\n# A,3\nC,4\n").to_dict("list") == {
        "#id": ["#", "# A", "C"],
        "price": [1, 3, 4],
    }


def test_spaces_split_cells_where_the_names_show_it(tmp_path):
    assert read(tmp_path, "#  n  price\n  1 \t200\n2 300 \n").to_dict("list") == {"n": [1, 2], "price": [200, 300]}
    assert read(tmp_path, "x y\n1 200\n2 300\n", ["x y"]).to_dict("list") == {"x y": [1200, 2300]}
    assert read(tmp_path, "price\n1 200\n2 300\n", [], width=1).to_dict("list") == {"price": [1200, 2300]}
    assert list(read(tmp_path, "x y\n1 200\n2 300\n", [], width=2)) == ["x", "y"]
    with pytest.raises(ValueError, match="pass --separator"):
        read(tmp_path, "x y\n1 200\n2 300\n", [], width=1)
    assert list(read(tmp_path, "x y\n1 200\n2 300\n", [], width=1, separator=",")) == ["x y"]


def test_long_decimals_are_read_exactly(tmp_path):
    values = np.random.default_rng(0).normal(size=200) * 1e-5
    for gap in "", "-,1\n":
        text = "price,n\n" + "".join(f"{value:.25f},1\n" for value in values) + gap
        assert read(tmp_path, text)["price"].dropna().tolist() == values.tolist()


@settings(max_examples=300)
@given(
    separator=st.sampled_from(",;\t| "),
    decimal=st.sampled_from(".,"),
    dates=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%y", "%d.%m.%Y"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    above=st.sampled_from(["", "\ufeff", "Prices by day\n\n", "# price, run 4\n", "# site;price\n#\n"]),
    units=st.booleans(),
    below=st.sampled_from(["", "\n\n", "# end\n"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    ending=st.sampled_from(["", ".gz", ".bz2", ".xz"]),
)
def test_any_way_of_saving_a_table_gives_the_same_values(
    tmp_path_factory, separator, decimal, dates, quoting, above, units, below, line_end, ending
):
    frame = FRAME.replace({"site": {"": "NA"}})
    text = frame.to_csv(index=False, sep=separator, decimal=decimal, date_format=dates, quoting=quoting, na_rep="NA")
    text = text.replace("\n", f"\n{separator.join(['-', 'EUR', '-', 'kg'])}\n", units)
    path = tmp_path_factory.mktemp("table") / f"t.csv{ending}"
    pack = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}.get(ending, bytes)
    path.write_bytes(pack((above + text + below).replace("\n", line_end).encode()))
    got = read_table(path, ["price"]).frame(dict.fromkeys(FRAME))
    assert_is_the_frame(got.assign(site=without_markers(got["site"])))


def test_one_column_of_decimal_commas(tmp_path):
    assert read(tmp_path, "price\n1,5\n2,25\n3\n")["price"].tolist() == [1.5, 2.25, 3]


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_amounts(cents, marks):
    cells = pd.Series([f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents])
    assert kind_of(cells) == "number"
    np.testing.assert_allclose(read_column(cells, "number")[0], np.array(cents) / 100, rtol=1e-14)


def test_labels():
    assert as_labels(pd.Series([1.0, np.nan, 2.5])).tolist() == ["1", "", "2.5"]
    assert without_markers(as_labels(pd.Series(["NA", "EU"]))).tolist() == ["NA", "EU"]
    assert without_markers(as_labels(pd.Series(["NA", "None ", "Aa", "aa"]))).tolist() == ["", "None", "Aa", "aa"]
    assert kind_of(pd.Series(["1.2.10", "1.3.11"])) == kind_of(pd.Series(["May", "June"])) == "category"


def test_no_cell_is_a_formula_and_no_number_is_spoiled():
    write_csv({"=a": ["=1+1", "-1+2", "@x", "-1.5", "-1e-3", "-"]}, stream := io.StringIO())
    assert stream.getvalue().split() == ["'=a", "'=1+1", "'-1+2", "'@x", "-1.5", "-1e-3", "-"]
