import numpy as np
import pandas as pd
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
        (["1.5", "2", "2", "2", "1.5", "1.5"], "'1.5' at row 0.*numbers held as text"),
        (["1,200", "2", "n.d.", "2", "1", "1"], "'n.d.' at row 2.*numbers held as text"),
        (pd.date_range("2020", periods=6), "at row 0, a date"),
        (["2020-01-05", "2020-02-05"] * 3, "at row 0, a date"),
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
        (TABLE.replace({"blue": "green"}), "'colour' of x holds 'green' at row 1, which training"),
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
        ([0, 1, 0.5], "0.5 at row 2"),
        ([3, 3], "one class"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        encode_labels("y", labels)
