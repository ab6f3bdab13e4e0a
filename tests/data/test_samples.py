import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxnn
from jaxnn._data.columns import Columns
from jaxnn._data.layout import Layout, common_shape
from jaxnn._data.samples import read_samples

SITES = ["205", "101", "205", "101"]
CELLS = {"size": [1.5, 2, 3, 4], "open": [True, False] * 2, "colour": ["red", "blue"] * 2}
ENCODED = [[1.5, 1, 0, 1, 0, 1], [2, 0, 1, 0, 1, 0], [3, 1, 0, 1, 0, 1], [4, 0, 1, 0, 1, 0]]
LIBRARIES = {
    "pandas": lambda sites: pd.DataFrame(CELLS | {"site": pd.Categorical(sites)}),
    "polars": lambda sites: pl.DataFrame(CELLS | {"site": pl.Series(sites, dtype=pl.Categorical)}),
    "enum": lambda sites: pl.DataFrame(
        CELLS | {"site": pl.Series(sites, dtype=pl.Enum(["101", "205", "330"]))}
    ),
    "arrow": lambda sites: pa.table(CELLS | {"site": pa.array(sites).dictionary_encode()}),
}
SIGNALS = np.arange(1200.0).reshape(60, 20)


@pytest.mark.parametrize("make", LIBRARIES.values(), ids=LIBRARIES)
def test_every_library_reads_alike(make):
    x = make(SITES)
    samples = read_samples(x, x["colour"], x["size"], categories=True, labels=True)
    assert samples.x.tolist() == ENCODED
    assert samples.columns.names == ("size", "open", "colour", "site")
    assert samples.classes[samples.y[:, 0]].tolist() == CELLS["colour"]
    assert samples.weight.tolist() == CELLS["size"]
    assert samples.columns.encode("x", LIBRARIES["pandas"](SITES).iloc[:, ::-1]).tolist() == ENCODED
    with pytest.raises(ValueError, match="Column 'site' of x holds nan at row 2, a missing"):
        read_samples(make(["205", "101", None, "101"]), x["size"], categories=True)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_records_lie_end_to_end_with_columns_matched_by_name(frame):
    x = [frame({"a": [1, 2], "b": [3, 4]}), frame({"b": [8, 9, 10], "a": [5, 6, 7]})]
    samples = read_samples(x, [[0, 1], [2, 3, 4]], [[1, 2], [3, 4, 5]], records=True)
    assert samples.x.T.tolist() == [[1, 2, 5, 6, 7], [3, 4, 8, 9, 10]]
    assert samples.bounds.tolist() == [0, 2, 5]
    assert [each.tolist() for each in samples.by_record(samples.weight)] == [[1, 2], [3, 4, 5]]
    with pytest.raises(ValueError, match="x holds nan at row 1, column 'b'"):
        read_samples(frame({"a": [1, 2], "b": [3, None]}), [0, 1])


@pytest.mark.parametrize(
    ("x", "y", "columns", "records", "channels"),
    [
        (list(SIGNALS), list(SIGNALS), None, 60, 1),
        (list(SIGNALS), SIGNALS, None, 60, 1),
        (None, list(map(pd.Series, SIGNALS)), None, 60, 0),
        (SIGNALS[:3].tolist(), SIGNALS[:3].tolist(), None, 3, 1),
        (SIGNALS, SIGNALS, Columns.numeric(1), 60, 1),
        (SIGNALS, SIGNALS, None, 1, 20),
        (SIGNALS.tolist(), SIGNALS.tolist(), Columns.numeric(20), 1, 20),
        (SIGNALS[:, :2].tolist(), SIGNALS[:, :2].tolist(), None, 1, 2),
        (SIGNALS.tolist(), SIGNALS[:, 0], None, 1, 20),
        (list(SIGNALS), SIGNALS[:, :2], None, 1, 20),
    ],
)
def test_records_are_told_from_rows(x, y, columns, records, channels):
    samples = read_samples(x, y, columns=columns, records=True)
    assert (len(samples.record_bounds) - 1, samples.x.shape[1]) == (records, channels)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (SIGNALS.tolist(), SIGNALS.tolist(), "may be 60 records of 20 ticks, or one record of 20"),
        (list(SIGNALS[:2]), SIGNALS[0], "x has 2 records but y has 1.*column_stack"),
        ([SIGNALS[0], SIGNALS[1, 1:]], list(SIGNALS[:2]), r"x\[1\] has 19 ticks but y\[1\] has 20"),
        (SIGNALS, None, "y is None"),
    ],
)
def test_signals_that_do_not_pair_up_are_refused(x, y, message):
    with pytest.raises(ValueError, match=message):
        read_samples(x, y, records=True)


def test_records_keep_their_declared_categories():
    x = [pl.DataFrame({"site": pl.Series(v, dtype=pl.Categorical)}) for v in (["1"], ["2", "1"])]
    samples = read_samples(x, [[0], [1, 2]], records=True, categories=True)
    assert samples.x.tolist() == [[1, 0], [0, 1], [1, 0]]


def test_a_lazy_frame_is_named():
    with pytest.raises(TypeError, match=r"lazy frame. Call .collect\(\)"):
        read_samples(pl.LazyFrame({"a": [1, 2]}), [1, 2])


def test_warm_up_and_padding_have_no_share_of_the_cost():
    start = np.array([0, 4])
    layout = Layout.of_stretches(start, np.array([4, 6]), start + 1)
    layout = layout.padded(common_shape([layout, Layout(np.zeros((3, 1)), np.zeros((3, 1)))]))
    values = np.arange(6.0)[:, None]
    problem = layout.problem(jaxnn.elman([1, 2, 1]), jaxnn.losses.mse, values, values, values[:, 0])
    assert problem.x[..., 0].tolist() == [[0, 1, 2, 3], [4, 5, 5, 5], [0, 1, 2, 3]]
    np.testing.assert_allclose(11 * problem.weight, [[0, 1, 2, 3], [0, 5, 0, 0], [0] * 4], 1e-6)
