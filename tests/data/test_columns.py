import datetime
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxnn._data.columns import Columns
from jaxnn._data.labels import encode_labels
from jaxnn._data.scaling import standardizer

TABLE = pd.DataFrame(
    {
        "size": [1.5, 2, 3, 4, 5, 6],
        "count": pd.array([1, 2, 3, 4, 5, 6], "Int64"),
        "open": [True, False] * 3,
        "colour": ["red", "blue", "red"] * 2,
        "floor": pd.Categorical([7, 9] * 3),
    }
)
COLUMNS = Columns.of("x", TABLE)
FIRST_ROW = [1.5, 1, 1, 0, 1, 1, 0]


def test_numbers_pass_and_categories_become_one_hot():
    assert COLUMNS.encode("x", TABLE)[:2].tolist() == [FIRST_ROW, [2, 2, 0, 1, 0, 0, 1]]


@pytest.mark.parametrize(
    "table",
    [
        TABLE.iloc[:1, ::-1],
        TABLE.iloc[:1].assign(extra="ignored"),
        TABLE.iloc[0],
        TABLE.iloc[0].to_dict(),
        TABLE.to_numpy()[:1],
        [[1.5, 1, True, "red", 7]],
        [1.5, 1, True, "red", 7],
    ],
    ids=["reversed", "extra", "series", "dict", "objects", "lists", "list"],
)
def test_a_row_means_the_same_however_it_is_held(table):
    assert COLUMNS.encode("x", table).tolist() == [FIRST_ROW]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2, np.nan, 4, 5, 6], "nan at row 2, a missing value"),
        ([1, 2, 3, np.inf, 5, 6], "inf at row 3"),
        (["a", None, "a", "b", "b", "a"], "at row 1, a missing value"),
        (["1", "2", "3", "?", "5", "6"], r"'\?' at row 3, a missing value"),
        (["120", "007", "120"] * 2, "'007' at row 1, which may be a code"),
        (["1", "2", "n.d.", "2", "1", "1"], "'n.d.' at row 2, where a number belongs"),
        (["05/01/2020", "05/02/2020"] * 3, "'05/01/2020' at row 0.*give its format"),
        (list("abcdef"), "'a' at row 0.*free text"),
    ],
)
def test_what_is_no_number_and_no_category_is_named(values, message):
    table = TABLE.assign(odd=values)
    with pytest.raises(ValueError, match=f"Column 'odd' of x holds .*{message}"):
        Columns.of("x", table).encode("x", table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.drop(columns="open"), r"lacks the columns \['open'\]"),
        (TABLE.assign(size="big"), "'size' of x holds 'big' at row 0"),
        (np.ones((3, 4)), "takes rows of 5 columns: size, count"),
        (TABLE[:0], "is empty"),
        (pd.concat([TABLE, TABLE["size"]], axis=1), "two columns named 'size'"),
    ],
)
def test_new_data_must_match_the_training_columns(table, message):
    with pytest.raises(ValueError, match=message):
        COLUMNS.encode("x", table)


@pytest.mark.parametrize(
    ("text", "which", "numbers"),
    [
        (["27,3", "-1,5", "4", "?"], 0, [27.3, -1.5, 4, np.nan]),
        (["1,200", "30", "2,000,000"], 1, [1200, 30, 2e6]),
        (["1,200.5", "30"], 0, [1200.5, 30]),
        (["3.184,8", "−3,5"], 0, [3184.8, -3.5]),
        (["31,85 EUR", "-2 EUR", "7,5 EUR"], 0, [31.85, -2, 7.5]),
        (["$5.5", "$60"], 0, [5.5, 60]),
        (["12%", "7.5%"], 0, [12, 7.5]),
        (["1", "n.d.", "2.5"], 0, [1, np.nan, 2.5]),
    ],
)
def test_the_advice_for_numbers_held_as_text_works(text, which, numbers):
    def encoded(column):
        return Columns.of("x", column, np.ones(len(text), bool)).encode("x", column)

    column = pd.Series(text, name="t")
    with pytest.raises(ValueError, match="where a number belongs") as caught:
        encoded(column)
    advice = re.findall(r"use ((?:column|pd)\..*?\))\.(?: |$)", str(caught.value))[which]
    np.testing.assert_array_equal(encoded(eval(advice))[:, 0], numbers)


def spelled(**counts):
    return pd.DataFrame({"c": np.repeat(list(counts), list(counts.values()))})


@pytest.mark.parametrize(
    ("counts", "levels"),
    [
        ({"male": 50, "female": 50, "MALE": 2, " female ": 30}, ("female", "male")),
        ({"male": 50, "Male": 40}, ("Male", "male")),
        ({"male": 50, "Male": 40, "MALE": 1}, ("MALE", "Male", "male")),
        ({"AA": 200, "Aa": 9, "aa": 1}, ("AA", "Aa", "aa")),
        ({"M": 50, "F": 50, "m": 1}, ("F", "M")),
    ],
)
def test_case_is_folded_only_for_a_rare_spelling_of_one_level(counts, levels):
    columns = Columns.of("x", spelled(**counts), fold_case=True)
    assert columns.categories == (levels,)
    assert (columns.encode("x", spelled(**counts)).sum(axis=1) == 1).all()


def test_a_new_spelling_or_level_is_named_and_the_other_rows_are_untouched():
    columns = Columns.of("x", spelled(AA=3, Aa=3, bb=3))
    with pytest.warns(UserWarning, match="'c' of x") as caught:
        rows = columns.encode("x", {"c": ["Aa ", "BB", "aa", "z"]}, average=[0.2, 0.3, 0.5])
    assert rows.tolist() == [[0, 1, 0], [0, 0, 1], [0.2, 0.3, 0.5], [0.2, 0.3, 0.5]]
    assert "'BB' at row 1, which is read as 'bb'" in str(caught[0].message)
    assert "'aa' at row 2, which training never saw, nor 'z'" in str(caught[1].message)
    assert caught[0].filename == __file__


MOMENTS = ["1970-01-01 06:00", "1970-01-04 12:00", "2024-07-01 18:00"]
DATES = pd.Series(pd.to_datetime(MOMENTS), name="at")


@pytest.mark.parametrize(
    "table",
    [
        DATES,
        DATES.to_numpy(),
        DATES.dt.to_period("h"),
        pd.Series(MOMENTS),
        [datetime.datetime.fromisoformat(each) for each in MOMENTS],
        DATES.dt.tz_localize("Europe/Rome"),
        pl.DataFrame({"at": DATES.to_numpy()}),
        pl.Series(DATES.to_numpy()).dt.replace_time_zone("Asia/Tokyo"),
    ],
    ids=["pandas", "numpy", "periods", "text", "objects", "zoned", "polars", "zoned polars"],
)
def test_a_date_gives_its_phases_by_the_local_clock(table):
    seconds, day, week, year, *cosines = Columns.of("x", table).encode("x", table).T
    assert seconds.tolist() == [6 * 3600, 3.5 * 86400, 1719856800]
    np.testing.assert_allclose([day, cosines[0]], [[1, 0, -1], [0, -1, 0]], atol=1e-12)
    np.testing.assert_allclose([week[1], cosines[1][1]], [0, -1], atol=1e-12)
    np.testing.assert_allclose([year[2], cosines[2][2]], [0, -1], atol=0.02)


def test_the_same_moment_in_another_zone_gives_the_same_inputs():
    rome = DATES.dt.tz_localize("Europe/Rome")
    columns = Columns.of("x", rome)
    np.testing.assert_array_equal(
        columns.encode("x", rome.dt.tz_convert("UTC")), columns.encode("x", rome)
    )


@pytest.mark.parametrize(
    ("values", "varies"),
    [
        ([0.1, float(np.float32(0.1))], False),
        (np.array([1, 1 - 6e-8, 1 + 1.2e-7], np.float32), False),
        ([1, 0.99999994, 1.0000001], False),
        ([1.7e9, 1.7e9 + 30], True),
        (1 + 1e-9 * np.arange(9), True),
    ],
)
def test_round_off_in_float32_is_no_variation(values, varies):
    assert bool(standardizer(np.tile(values, 3)[:, None]).gain[0]) == varies


def test_a_column_of_lists_is_named():
    with pytest.raises(ValueError, match="Column 'odd' holds lists"):
        Columns.of("x", TABLE.assign(odd=[[1, 2]] * 6))


def test_offsets_tiny_scales_and_constants_are_standardized():
    z = np.array([-1.0, 1, -1, 1])
    values = np.column_stack([1.7e9 + 30 * z, 1e-200 * z, 1e200 * z, np.full(4, 0.1)])
    scaling = standardizer(values)
    np.testing.assert_allclose(scaling.on_host(values), np.column_stack([z, z, z, 0 * z]))
    np.testing.assert_allclose(scaling.inverse().on_host(scaling.on_host(values)), values)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", np.nan, "b"], "no label at row 1"),
        (np.ma.masked_equal([0, 1, -1], -1), "no label at row 2"),
        ([0, 1, 0.5], "0.5 at row 2"),
        ([3, 3], "one class"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        encode_labels("y", labels)
