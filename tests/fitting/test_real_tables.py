"""Nearly all fits here have one small network and one size of table, and so share programs."""

import io
import re
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxnn
from jaxnn import plot
from jaxnn._data.samples import read_samples
from jaxnn.fitting import _second_validation
from jaxnn.fitting._rows import in_time
from jaxnn.sklearn import NetworkRegressor

NET = jaxnn.mlp([3, 16, 1])
ROWS, NOISE = 400, 0.1


def fit(x, y, **options):
    return jaxnn.fit_regressor(x[:ROWS], y[:ROWS], **{"net": NET} | options)


def rmse(model, x, y):
    return np.sqrt(np.mean((model.predict(x[ROWS:]) - y[ROWS:]) ** 2))


def covered(model, x, y):
    low, high = model.predict_interval(x[ROWS:])
    return np.asarray((low <= y[ROWS:]) & (y[ROWS:] <= high))


def printed(model):
    return [float(each) for each in re.findall(r"RMSE ([-+.e\d]*\d)", model.summary)]


def clean(seed=0, noise=NOISE):
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, (3400, 3))
    return x, 5 + np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 4 + noise * random.normal(size=3400)


def batches(seed=0):
    random, batch = np.random.default_rng(seed), np.repeat(np.arange(340), 10)
    x = np.c_[random.normal(size=(340, 2))[batch], random.normal(size=3400)]
    return x, x[:, 0] + x[:, 2] + random.normal(size=340)[batch] + random.normal(0, NOISE, 3400)


def log(seed, trend=0.0, step=0.05):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.uniform(-2, 2, (530, 2)), columns=["a", "b"]).assign(row=range(530))
    level = random.normal(trend, step, 530).cumsum()
    return x, x.a + x.b + level + random.normal(0, NOISE, 530)


X, Y = clean()


@pytest.fixture(scope="module")
def model():
    return fit(X, Y)


def test_clean_data_needs_no_repair_and_no_second_validation(model):
    assert model.repair is None
    assert len(model.summary.splitlines()) == 3


@pytest.mark.parametrize("how", ["given", "found", "found when shuffled"])
def test_the_error_is_that_for_new_batches(how):
    x, y = batches()
    if "shuffled" in how:
        order = np.random.default_rng(0).permutation(ROWS)
        x[:ROWS], y[:ROWS] = x[order], y[order]
    model = fit(x, y, groups=np.arange(ROWS) // 10 if how == "given" else None)
    assert rmse(model, x, y) < 1.15
    assert printed(model)[0] == pytest.approx(rmse(model, x, y), rel=0.25)
    assert covered(model, x, y).mean() > 0.88
    if how != "given":
        assert "with equal 'x0', 'x1'" in model.summary
        assert printed(model)[1] == printed(fit(x, y, split_by="random"))[0] < 0.5


def test_a_classifier_tells_its_accuracy_on_new_batches():
    x, _ = batches()
    labels = np.random.default_rng(0).choice(["a", "b"], 340).repeat(10)
    model = jaxnn.fit_classifier(x[:ROWS], labels[:ROWS], net=jaxnn.mlp([3, 16, 2]))
    on_new, on_known = map(float, re.findall(r"accuracy ([.\d]+)%", model.summary))
    assert on_new < 70 < 85 < on_known


def test_a_classifier_keeps_neighbours_together_in_stretches():
    """Each run of rows is one object, seen from nearly the same place, with a label of its own."""
    random = np.random.default_rng(0)
    x = random.normal(size=(50, 3)).repeat(8, axis=0) + random.normal(0, 0.2, (ROWS, 3))
    labels = random.choice(["a", "b"], 50).repeat(8)
    model = jaxnn.fit_classifier(x, labels, net=jaxnn.mlp([3, 16, 2]))
    on_new, on_known = map(float, re.findall(r"accuracy ([.\d]+)%", model.summary))
    assert "in ten unbroken stretches" in model.summary
    assert on_new < 65 < 75 < on_known


def test_the_estimator_passes_groups_on():
    (x, y), groups = batches(), np.arange(ROWS) // 10
    estimator = NetworkRegressor(net=NET).fit(x[:ROWS], y[:ROWS], groups=groups)
    assert_array_equal(estimator.predict(x), fit(x, y, groups=groups).predict(x))


def test_the_error_of_a_drifting_log_is_that_for_later_rows():
    logs = [log(seed) for seed in range(5)]
    models = [fit(*each) for each in logs]
    pairs = list(zip(models, logs, strict=True))
    assert 1 / 1.5 < np.median([rmse(m, *data) / printed(m)[0] for m, data in pairs]) < 1.5
    assert np.median([covered(m, *data).mean() for m, data in pairs]) > 0.88
    assert all("On later rows (in the table's order)" in each.summary for each in models)


def test_intervals_for_later_rows_do_not_narrow_where_the_noise_is_low():
    random = np.random.default_rng(0)
    x = random.uniform(0, 3, (400, 3))
    y = 10 + x[:, 0] + random.normal(0, 0.02 * np.exp(x[:, 0]))
    low, high = fit(x, y, split_by="time").predict_interval([[0, 1, 1], [1.5, 1, 1], [3, 1, 1]])
    quiet, usual, noisy = high - low
    assert 0.8 * usual < quiet < 0.6 * noisy


def test_a_counter_is_held_for_a_random_walk_and_followed_for_a_trend():
    x, y = log(0)
    walk = fit(x, y, split_by="time")
    assert_array_equal(walk.predict(x.assign(row=399)), walk.predict(x.assign(row=900)))
    assert "Held at the end of its range" in walk.summary
    x, y = log(0, trend=0.01, step=0)
    assert rmse(fit(x, y, split_by="time"), x, y) < 2 * NOISE


@pytest.mark.parametrize("as_text", [False, True])
def test_a_date_index_gives_the_order_of_shuffled_rows(as_text):
    x, y = log(1)
    hours = pd.date_range("2025", periods=530, freq="h")
    x.index = y.index = hours.astype(str) if as_text else hours
    order = np.random.default_rng(0).permutation(ROWS)
    shuffled, in_order = fit(x.iloc[order], y.iloc[order]), fit(x, y, split_by="time")
    assert "On later rows (by the index)" in shuffled.summary
    assert_allclose(shuffled.predict(x), in_order.predict(x))


@pytest.mark.parametrize("seed", range(3))
def test_a_sign_alone_changes_nothing(seed):
    x, y = clean(seed)
    dated = fit(pd.DataFrame(x, pd.date_range("2025", periods=len(x))), y)
    assert "Holding out later rows by the index was not clearly worse." in dated.summary
    assert_array_equal(dated.predict(x), fit(x, y).predict(x))


def test_ctrl_c_in_the_second_validation_keeps_the_first_fit(monkeypatch):
    def pressed(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(_second_validation, "train_again", pressed)
    x, y = batches()
    with pytest.warns(UserWarning, match="interrupted"):
        model = fit(x, y)
    assert_array_equal(model.predict(x), fit(x, y, split_by="random").predict(x))


def test_a_wild_feature_costs_little_and_only_its_column_is_bounded(model):
    x = X.copy()
    x[7, 1] = 9999
    spoiled = fit(x, Y)
    assert rmse(spoiled, X, Y) < 1.05 * rmse(model, X, Y)
    assert "Bounded: 'x1', which lies far out in row 7 (9999)" in spoiled.summary
    a, b, c, d = spoiled.predict([[0, 50, 1], [0, 9999, 1], [0, 1, 5], [0, 1, 9]])
    assert a == b
    assert c != d
    assert_allclose(spoiled.sensitivities(x).effect, model.sensitivities(X).effect, rtol=0.05)
    assert rmse(fit(x, Y, repair=False), X, Y) > 2 * NOISE


def test_a_code_that_recurs_is_learned_and_has_ordinary_intervals():
    coded = np.arange(len(X)) % 20 == 0
    x, y = np.c_[X[:, :2], np.where(coded, 9999, X[:, 2])], np.where(coded, X[:, 0], Y)
    model = fit(x, y)
    assert rmse(model, x, y) < 1.5 * NOISE
    assert np.ptp(model.predict_interval([0, 0, 9999])) < 10 * NOISE
    with pytest.warns(UserWarning, match="has 50 in column 'x2'"):
        model.predict_interval([0, 0, 50])


def test_a_far_target_that_recurs_is_kept_and_pointed_out():
    model = fit(X, np.where(np.arange(len(X)) % 50, Y, -999))
    assert "Kept: 8 targets far out, such as -999." in model.summary


@pytest.mark.parametrize("seed", range(3))
def test_a_true_target_at_a_remote_input_is_kept(seed):
    x, noise = clean(seed)[0], np.random.default_rng(seed).normal(0, NOISE, len(X))
    x[:, 0] = np.r_[3, 4, 5, np.zeros(len(X) - 3)]
    assert "Set aside" not in fit(x, 2 * x[:, 0] + x[:, 1] + noise).summary


def test_a_column_of_yes_or_nothing_counts_without_a_flag():
    x = {"a": X[:ROWS, 0], "b": X[:ROWS, 1], "c": ["yes" if v > 0 else np.nan for v in X[:ROWS, 2]]}
    model = jaxnn.fit_regressor(x, X[:ROWS, 0] + (X[:ROWS, 2] > 0), net=NET)
    assert model.predict({"a": [0, 0], "b": [0, 0], "c": ["yes", None]}) == pytest.approx(
        [1, 0], abs=0.01
    )


def test_slips_in_labels_join_the_usual_spelling():
    labels = np.array([" low", " high"], object)[HIGH]
    labels[np.flatnonzero(HIGH)[:2]] = "high", "HIGH"
    model = jaxnn.fit_classifier(X[:ROWS], labels[:ROWS], net=jaxnn.mlp([3, 16, 2]))
    assert model.classes.tolist() == [" high", " low"]
    assert "The label 'HIGH' is read as ' high'." in model.summary


@pytest.mark.parametrize("order", [np.arange(100), np.random.default_rng(0).permutation(100)])
def test_the_visit_and_not_the_birth_is_the_time(order):
    birth = pd.Timestamp("1970") + pd.to_timedelta(3000 * X[:100, 0], "D")
    x = pd.DataFrame({"birth": birth, "visit": pd.date_range("2025", periods=100)}).iloc[order]
    assert in_time(read_samples(x, Y[:100], categories=True, gaps=True)).reason == "by 'visit'"


@pytest.mark.parametrize(
    "factors", [{7: 10}, {7: 0.1}, {7: 1e6}, {7: 1e6, 20: 10}, {7: 100, 20: 80, 21: 90}]
)
def test_wild_targets_are_named_and_cost_little(model, factors):
    y = Y.copy()
    y[list(factors)] *= list(factors.values())
    spoiled = fit(X, y)
    assert rmse(spoiled, X, Y) < 1.05 * rmse(model, X, Y)
    assert all(f"row {row} ({y[row]:.6g})" in spoiled.summary for row in factors)
    with_them = np.sqrt(NOISE**2 + np.sum((y - Y) ** 2) / ROWS)
    assert printed(spoiled) == pytest.approx([NOISE, with_them], rel=0.15)
    assert "Set aside" not in fit(X, y, repair=False).summary


@pytest.mark.parametrize("seed", range(4))
def test_claims_keep_their_mean(seed):
    random = np.random.default_rng(seed)
    claims = (random.random(ROWS) < 0.2) * random.lognormal(7, 1.5, ROWS)
    model = fit(X, claims)
    assert "Set aside" not in model.summary
    assert model.predict(X[:ROWS]).mean() == pytest.approx(claims.mean(), rel=1e-4)


def test_a_single_claim_is_no_wild_target():
    assert "Set aside" not in fit(X, 1000 * np.eye(1, ROWS)[0]).summary


def test_intervals_cover_every_fifth_of_a_skewed_target_and_stay_positive():
    y = np.exp(X[:, 0] + X[:, 1] / 2 + np.random.default_rng(1).normal(0, 0.3, len(X)))
    model = fit(X, y)
    fifths = covered(model, X, y)[np.argsort(model.predict(X[ROWS:]))].reshape(5, -1)
    assert fifths.mean(axis=1).min() > 0.88
    assert np.mean(model.predict_interval(X)[0] < 0) < 0.02


def test_intervals_follow_noise_that_depends_on_an_input():
    x, y = clean(noise=NOISE * np.exp(X[:, 2]))
    model = fit(x, y)
    fifths = covered(model, x, y)[np.argsort(x[ROWS:, 2])].reshape(5, -1)
    assert fifths.mean(axis=1).min() > 0.88
    # Where the noise is least, the fit's own error is as large, and belongs in the interval too.
    quiet, noisy = np.ptp(model.predict_interval([[0, 0, -1], [0, 0, 1]]), axis=0) / 2
    assert noisy == pytest.approx(1.96 * NOISE * np.e, rel=0.3)
    assert 1.96 * NOISE / np.e < quiet < noisy / 4


def test_a_heavy_row_does_not_set_the_intervals():
    x, y = np.vstack([np.zeros((3000, 3)), X[: ROWS - 1]]), np.r_[np.full(3000, 5), Y[: ROWS - 1]]
    assert covered(jaxnn.fit_regressor(x, y, net=NET), X, Y).mean() > 0.9


def test_far_from_the_data_an_interval_widens_and_the_row_is_named(model):
    with pytest.warns(UserWarning, match="1 of 2 rows .* Row 1 has 22 in column 'x2'") as caught:
        near, far = np.ptp(model.predict_interval([[0, 0, 0], [0, 0, 22]]), axis=0)
    assert far > 9 * near
    assert caught[0].filename == __file__


def test_a_constant_column_that_changes_is_named():
    model = fit(np.c_[X[:, :2], np.full(len(X), 0.1)], Y)
    assert "Constant, and so ignored: 'x2'" in model.summary
    with pytest.warns(UserWarning, match="200 in column 'x2', which ran from 0.1 to 0.1"):
        model.predict_interval([0, 0, 200])


def test_gaps_in_an_array_are_filled_in_every_way_of_calling(tmp_path):
    x = np.c_[np.where(X[:, :1] > 1.5, np.nan, X[:, :1]), np.full(len(X), np.nan), X[:, 1]]
    y = X[:, 0] + X[:, 1]
    model = fit(np.ma.masked_invalid(x), y)
    # The flag tells that the value was large, so only its spread above 1.5 is lost.
    assert rmse(model, x, y) == pytest.approx(np.sqrt(1 / 8 * 0.5**2 / 12), rel=0.2)
    assert "Left out: 1 empty column, 'x1'." in model.summary
    jaxnn.onnx.export(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    both = jaxnn.combine([model, model], [0.5, 0.5], transfer="linear")
    for answer in jax.jit(model.__call__)(x), session.run(None, {"x": x})[0], both.predict(x):
        assert_allclose(answer, model.predict(x), atol=1e-4)
    assert model.sensitivities(x).slope[["x0", "x1", "x2"]].tolist() == pytest.approx(
        [1, 0, 1], abs=0.05
    )
    with pytest.raises(ValueError, match="Column 2 of x holds nan at row 0, a missing value"):
        model.predict([[0, 0, np.nan]])
    assert np.isnan(session.run(None, {"x": np.array([[0, 0, np.nan]])})[0]).all()


def test_rows_without_a_target_change_nothing_and_are_counted(model):
    again = jaxnn.fit_regressor(X[:409], np.r_[Y[:ROWS], [np.nan] * 9], net=NET)
    assert_array_equal(again.predict(X), model.predict(X))
    assert "Left out: 9 rows without a target." in again.summary
    title = plot.predicted_against_actual(model, X[:3], [Y[0], "?", None]).get_title()
    assert title == f"RMSE {abs(model.predict(X[0]) - Y[0]):.3g}"


HIGH = (Y[:409] > 5).astype(int)
LOST = np.arange(409) >= ROWS


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (np.ma.masked_array(HIGH - 5 * LOST, LOST), [0, 1]),
        (pd.Series(HIGH, dtype="Int64").mask(LOST), [0, 1]),
        (pl.Series(HIGH).set(pl.Series(LOST), None), [0, 1]),
        (np.where(LOST, "?", HIGH), ["0", "1"]),
    ],
)
def test_missing_labels_are_no_class(labels, classes):
    model = jaxnn.fit_classifier(X[:409], labels, net=jaxnn.mlp([3, 16, 2]))
    assert list(map(repr, model.classes.tolist())) == list(map(repr, classes))
    assert "9 rows without a target" in model.summary
    counts = plot.confusion_matrix(model, X[:409], labels).texts
    assert sum(int(each.get_text()) for each in counts) == ROWS


def messy_file():
    """The text of a CSV file, and the target without noise."""
    random = np.random.default_rng(0)
    when = pd.Timestamp("2023") + pd.to_timedelta(random.integers(0, 17_520, 600), "h")
    load, sex = random.uniform(0, 4, 600).round(2), random.choice(["male", "female"], 600)
    truth = load + 2 * (sex == "male") + np.sin(2 * np.pi * when.hour.to_numpy() / 24)
    table = pd.DataFrame({"when": when, "load": load, "sex": sex, "note": None}, dtype=object)
    table["y"] = random.normal(truth, NOISE).astype(object)
    table.loc[np.flatnonzero(sex == "male")[:3], "sex"] = "MALE", " male", "?"
    table.loc[10, "load"], table.loc[11, "y"], table.loc[12, "load"] = "?", "?", 9999
    return table.to_csv(index=False), truth


@pytest.fixture(scope="module")
def messy():
    text, truth = messy_file()
    table = pd.read_csv(io.StringIO(text))
    x = table.drop(columns="y")
    return fit(x, table.y, net=jaxnn.mlp([12, 1]), split_by="random"), x, truth


def test_a_messy_file_fits_and_the_summary_tells_all(messy):
    model, x, truth = messy
    assert rmse(model, x.drop(columns="note"), truth) < NOISE / 2
    for words in [
        "1 row without a target",
        "1 empty column, 'note'",
        "2 missing cells in 'load', 'sex'",
        "phase in the day, week and year: 'when'",
        "In 'sex', 'MALE' is read as 'male'.",
        "row 12 (9999). That row is left out.",
        "repair=False",
    ]:
        assert words in model.summary


def test_polars_reads_the_messy_file_to_the_same_model(messy):
    model, x, _ = messy
    table = pl.read_csv(messy_file()[0].encode(), try_parse_dates=True, null_values="?")
    again = fit(table.drop("y"), table["y"], net=jaxnn.mlp([12, 1]), split_by="random")
    assert_allclose(again.predict(table), model.predict(x), atol=1e-4)


def test_an_unseen_category_is_the_average_level(messy):
    model, x, _ = messy
    rows = x.iloc[[500] * 3].assign(sex=["male", "female", "other"])
    with pytest.warns(UserWarning, match="'other' at row 2"):
        male, female, other = model.predict(rows)
    assert other == pytest.approx(
        female + (male - female) * np.mean(x.sex[:ROWS] == "male"), abs=0.02
    )


def test_the_messy_model_is_saved_and_exported_whole(messy, tmp_path):
    model, x, _ = messy
    jaxnn.save(model, tmp_path / "m.jaxnn")
    assert jaxnn.load(tmp_path / "m.jaxnn") == model
    jaxnn.onnx.export(model, tmp_path / "m.onnx")
    feed = {
        "when": (pd.to_datetime(x.when) - pd.Timestamp(0)).dt.total_seconds().to_numpy(),
        "load": pd.to_numeric(x.load, errors="coerce").to_numpy(),
        "sex": np.array([*x.sex[:-1], "other"], object),
        "note": x.note.to_numpy(),
    }
    (y,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)
    assert_allclose(y, [*model.predict(x)[:-1], np.nan], atol=1e-4)


def test_a_file_of_format_3_answers_as_it_did():
    model = jaxnn.load(Path(__file__).parents[1] / "fixtures" / "format3" / "messy.jaxnn")
    rows = {
        "when": ["2024-03-01 06:00"] * 3,
        "load": [1, None, 9999],
        "sex": ["MALE", "male", None],
    }
    with pytest.warns(UserWarning, match="far outside"):
        assert_allclose(
            model.predict_interval(rows),
            [[3.25976, 3.23434, -3248.46309], [4.6829, 5.43538, 3267.7552]],
            rtol=1e-4,
        )
