"""Records as people hold them: with lost samples, gaps, dates and trials."""

import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.tseries.holiday import USFederalHolidayCalendar
from scipy.signal import lfilter

import jaxnn
from jaxnn._data.sample_times import SampleTime
from jaxnn._data.timelines import Timeline
from jaxnn.identification._recorded import Recorded

RANDOM = np.random.default_rng(0)
U = RANDOM.uniform(-1, 1, 700)
CLEAN = lfilter([0, 0, 0.4], [1, -0.6], np.tanh(2 * U))
Y = RANDOM.normal(CLEAN, 0.02)
FIXED = {"input_delays": [2], "feedback_delays": [1], "neurons": 4, "penalty": 1}

DAYS, HOURS = (pd.date_range("2020-03-01", periods=700, freq=freq) for freq in "Dh")
LOCAL = {f: pd.date_range("2020-03-01", periods=700, freq=f, tz="Europe/Berlin") for f in "Dh"}
HOLIDAYS = pd.offsets.CustomBusinessDay(calendar=USFederalHolidayCalendar())


def dates(freq, start="1950"):
    return pd.date_range(start, periods=700, freq=freq)


INDEXES = {
    "hours": (HOURS, "1 hour"),
    "quarter hours": (dates("15min"), "15 minutes"),
    "weeks": (dates("W"), "7 days"),
    "four weeks": (dates("28D"), "28 days"),
    "local hours": (LOCAL["h"], "1 hour"),
    "local days": (LOCAL["D"], "1 day"),
    "month starts": (dates("MS"), "1 month"),
    "month ends": (dates("ME"), "1 month"),
    "last business days": (dates("BME"), "1 month"),
    "mid months": (dates("MS") + pd.Timedelta(days=14), "1 month"),
    "quarters": (dates("QS"), "3 months"),
    "business days": (dates("B"), "1 business day"),
    "six-day weeks": (
        dates("D")[dates("D").day_of_week < 6],
        "1 business day (Mon Tue Wed Thu Fri Sat)",
    ),
    "periods": (pd.period_range("1950", periods=700, freq="M"), "1 month"),
    "durations": (pd.timedelta_range(0, periods=700, freq="20ms"), "0.02 seconds"),
    "seconds as floats": (pd.Index(np.arange(700) / 4), "0.25 index units"),
    "counts": (pd.Index(np.arange(700) * 5), None),
}
WRITTEN = {
    "text": (DAYS.strftime("%Y-%m-%d"), "1 day"),
    "day first": (DAYS.strftime("%d/%m/%Y"), "1 day"),
    "month first": (DAYS.strftime("%m/%d/%Y"), "1 day"),
    "month names": (dates("MS").strftime("%b %Y"), "1 month"),
    "text with offsets": (LOCAL["h"].astype(str), "1 hour"),
    "date objects": (pd.Index(DAYS.date), "1 day"),
    "times of day": (pd.Index(dates("s").time), "1 second"),
    "categories": (pd.CategoricalIndex(DAYS), "1 day"),
    "intervals": (pd.IntervalIndex.from_breaks(HOURS), "1 hour"),
    "jitter": (HOURS + pd.to_timedelta(RANDOM.uniform(0, 20, 700), "s"), "1 hour"),
    "holidays": (dates(HOLIDAYS, "2020"), "1 business day"),
}


def read(u, y):
    return Recorded.read(u, y, 50, True)


def lengths(data):
    return [len(y) for _, y in data.records]


def on(index, rows=slice(None)):
    return tuple(pd.Series(each[: len(index)], index)[rows] for each in (U, Y))


@pytest.mark.parametrize("kind", INDEXES | WRITTEN)
def test_every_index_shows_its_sample_time_and_its_gaps(kind):
    index, wanted = (INDEXES | WRITTEN)[kind]
    with warnings.catch_warnings(action="error"):
        data = read(*on(index))
    assert (data.sample_time and str(data.sample_time), lengths(data)) == (wanted, [len(index)])
    with pytest.warns(UserWarning, match="split at 1 index gap, first at row 200"):
        data = read(*on(index.delete(range(200, 205))))
    assert (data.sample_time and str(data.sample_time), lengths(data)[0]) == (wanted, 200)
    for rows in (slice(2), slice(3, 7), slice(None)):
        line = Timeline.of("u", index[rows], expected := wanted and SampleTime.parse(wanted))
        line.require_rate(expected, "the model", "")
        assert not line.jumps(expected).any()


@pytest.mark.parametrize("kind", INDEXES)
def test_an_index_is_continued(kind):
    index, text = INDEXES[kind]
    for past in (index[:20], pd.Index(list(index[:20]))):  # The second has no `freq`.
        following = Timeline.of("past", past).after(400, text and SampleTime.parse(text))
        assert list(following) == list(index[20:420])


@pytest.mark.parametrize(
    ("fitted", "freq"),
    [
        ("1 hour", "15min"),
        ("1 hour", "50min"),
        ("1 day", "B"),
        ("1 day", "MS"),
        ("1 business day", "D"),
        ("1 business day", "W-MON"),
        ("1 business day", "min"),
        ("1 month", "QS"),
        ("1 month", "D"),
    ],
)
def test_another_rate_is_refused(fitted, freq):
    with pytest.raises(ValueError, match=f"but the model has one of {fitted}"):
        Timeline.of("u", dates(freq, "2024")[:60]).require_rate(
            SampleTime.parse(fitted), "the model", ""
        )


def test_records_of_two_rates_and_uneven_ones_are_refused():
    with pytest.raises(ValueError, match=r"u\[1\] has a sample time of 1 day, but u\[0\] has one"):
        read(*map(list, zip(on(HOURS), on(DAYS[:99]), strict=True)))
    for index in (HOURS[RANDOM.permutation(700)], pd.Index(RANDOM.exponential(size=700).cumsum())):
        with pytest.raises(ValueError, match="not sampled evenly"):
            read(*on(index))


@pytest.mark.parametrize("interleaved", [False, True])
def test_a_multiindex_of_trials_is_several_records(interleaved):
    u, y = on(pd.MultiIndex.from_product([list("abcdefg"), HOURS[:100]]))
    if interleaved:
        u, y = (each.swaplevel().sort_index() for each in (u, y))
    with pytest.warns(UserWarning, match="read as 7 records"):
        found = read(u, y)
    wanted = read(np.split(U, 7), np.split(Y, 7))
    np.testing.assert_allclose(found.records, wanted.records)
    with pytest.raises(ValueError, match="either may be the time"):
        read(*on(pd.MultiIndex.from_product([DAYS[:100], range(7)])))


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("when", [DAYS.to_numpy("M8[us]"), DAYS.date, DAYS.strftime("%Y-%m-%d")])
def test_a_date_column_is_the_index(library, when):
    module = pytest.importorskip(library)
    when = np.delete(np.asarray(when), 300).tolist()
    u = getattr(module, "DataFrame", None) or module.table
    with pytest.warns(UserWarning, match="first at row 300"):
        data = read(u({"when": when, "valve": U[1:]}), Y[1:])
    assert (data.given.columns.names, str(data.sample_time)) == (("valve",), "1 day")
    assert lengths(data) == [300, 399]


def test_lost_inputs_and_long_outages_split_a_record():
    u, y = U.tolist(), np.ma.masked_array(Y, copy=True)
    u[100] = u[102] = None
    y[200:205] = y[300:400] = np.ma.masked
    data = read(u, y)
    assert lengths(data) == [100, 1, 197, 300]
    assert data.notes == [
        "The records are split at 2 lost inputs, first at row 100.",
        "Left out of the errors: 105 lost output samples.",
        "The records start afresh after 1 long outage.",
    ]


def test_spikes_are_named_and_only_those_of_an_output_are_removed():
    u, y = (each.rename(name) for each, name in zip(on(HOURS), "uy", strict=True))
    u.iloc[50], y.iloc[400] = 30, -999
    data = read([u[:300], u[300:]], [y[:300].to_frame("level"), y[300:].to_frame("level")])
    assert "level = -999 at row 100 (2020-03-17 16:00:00) of record 1" in data.notes[1]
    assert "u = 30 at row 50" in data.notes[2]
    assert (lengths(data), np.isnan(data.records[1][1]).nonzero()[0].tolist()) == (
        [300, 400],
        [100],
    )
    assert not np.isnan(Recorded.read(u, y, 50, repair=False).records[0][1]).any()


@pytest.fixture(scope="module")
def model():
    return jaxnn.fit_dynamics(*on(HOURS, slice(500)), **FIXED)


def error(model):
    return np.std(model.free_run(U[500:], past=(U[:500], Y[:500])) - Y[500:])


@pytest.mark.parametrize(
    ("rows", "value"),
    [([100], -999), ([100, 102, 300], np.nan), (1 + RANDOM.permutation(498)[:150], np.nan)],
)
def test_spikes_and_lost_outputs_cost_little(model, rows, value):
    y = Y[:500].copy()
    y[rows] = value
    spoiled = jaxnn.fit_dynamics(U[:500], y, **FIXED)
    assert error(spoiled) < 1.1 * error(model)
    _, low, high = spoiled.forecast(U[500:], past=(U[:500], Y[:500]))
    assert np.mean((low <= Y[500:]) & (Y[500:] <= high)) == pytest.approx(0.95, abs=0.04)


def test_records_too_short_for_the_delays_are_left_out_and_counted(model):
    u, y = (np.split(each[:503], [500, 500, 502]) for each in (U, Y))
    fitted = jaxnn.fit_dynamics(u, y, **FIXED)
    assert "Left out as too short for the delays: 3 records (3 ticks)." in fitted.summary
    assert error(fitted) == pytest.approx(error(model), rel=0.05)


def test_a_saved_model_refuses_another_sample_time(model, tmp_path):
    jaxnn.save(model, tmp_path / "model")
    model, (u, y) = jaxnn.load(tmp_path / "model"), on(dates("15min"))
    assert model.sample_time == "1 hour"
    for call in (
        lambda: model.free_run(u, past=(U, Y)),
        lambda: model.forecast(U, past=(u, y)),
        lambda: model.predict(U, y, past=(U, Y)),
        lambda: model.start((u, y)),
    ):
        with pytest.raises(ValueError, match="15 minutes, but the model has one of 1 hour"):
            call()
    with pytest.raises(ValueError, match="past, with what follows it, has a gap at row 9"):
        model.free_run(on(HOURS, slice(10, 11))[0], past=on(HOURS.astype(str), slice(9)))


def test_forecasts_come_on_the_callers_index(model):
    past, (u, _) = on(HOURS, slice(500)), on(HOURS, slice(500, None))
    wanted = np.column_stack(model.forecast(U[500:], past=(U[:500], Y[:500])))
    for given in (u, U[500:], u.reset_index(name="valve")):
        frame = model.forecast_frame(given, past=past)
        assert (list(frame.index), list(frame)) == (list(u.index), ["forecast", "low", "high"])
        np.testing.assert_array_equal(frame, wanted)
