"""The fits share one size of table, so that they share their compiled programs."""

import contextlib

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import jaxnn
from jaxnn import plot
from jaxnn._engine import driver
from jaxnn.fitting import _cross_training as cross_training
from jaxnn.fitting import _stacking as stacking
from jaxnn.fitting._candidates import candidates
from jaxnn.fitting._folds import held_out_rows
from jaxnn.fitting._stacking import calibrated_loss, regression_weights
from jaxnn.training._members import train_members

NOISE = 0.1


def table(rows, seed):
    random = np.random.default_rng(seed)
    a, b, c = random.uniform(-1, 1, (3, rows))
    kind = random.choice(["new", "old"], rows)
    x = pd.DataFrame(
        {"time": 1.7e9 + 30 * a, "tiny": 1e-12 * b, "useless": c, "same": 5, "kind": kind}
    )
    return x, np.sin(2 * a) + 2 * b + (kind == "old")


def noisy(rows, seed):
    x, truth = table(rows, seed)
    return x, 1e6 + np.random.default_rng(seed).normal(truth, NOISE)


def labelled(rows, seed):
    x, truth = table(rows, seed)
    chance = 1 / (1 + np.exp(-2 * truth))
    return x, np.where(np.random.default_rng(seed + 9).random(rows) < chance, "yes", "$no$"), chance


X, Y = noisy(400, 0)
NEW_X, NEW_Y = noisy(2000, 1)


@pytest.fixture(scope="module")
def model():
    return jaxnn.fit_regressor(X, Y)


@pytest.fixture(scope="module")
def classifier():
    return jaxnn.fit_classifier(*labelled(400, 0)[:2])


def test_awkward_columns_are_fitted_down_to_the_noise(model):
    predicted = model.predict(NEW_X)
    assert (predicted.shape, predicted.dtype) == ((2000,), np.float64)
    assert np.sqrt(np.mean((predicted - NEW_Y) ** 2)) < 1.1 * NOISE


def test_it_says_what_was_chosen_and_why_it_stopped(model):
    for words in [
        "6-16-1 tansig",
        "BayesianRegularization",
        "stopped by",
        "held-out rows: RMSE 0.",
    ]:
        assert words in repr(model)


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_intervals_cover_their_share(model, level):
    low, high = model.predict_interval(NEW_X, level)
    assert np.mean((low <= NEW_Y) & (high >= NEW_Y)) == pytest.approx(level, abs=0.05)


def test_intervals_widen_away_from_the_data(model):
    near, far = (
        np.ptp(model.predict_interval(x), axis=0) for x in (X, X.assign(time=X.time + 300))
    )
    assert np.median(far) > 2 * np.median(near)


def test_sensitivities_rank_the_columns_in_the_users_units(model):
    found = model.sensitivities(NEW_X)
    assert list(found.index) == ["tiny", "time", "kind", "useless", "same"]
    assert found.slope["tiny"] == pytest.approx(2e12, rel=0.05)
    assert found.effect["kind"] == pytest.approx(0.5, rel=0.15)
    assert 0 < found.effect_spread["tiny"] < 0.1


def test_the_order_of_rows_and_rows_without_weight_change_nothing(model, compilations):
    x, y = pd.concat([X[::-1], NEW_X[:9]]), np.r_[Y[::-1], np.zeros(9)]
    again = jaxnn.fit_regressor(x, y, sample_weight=np.r_[np.ones(400), np.zeros(9)])
    assert not compilations
    np.testing.assert_array_equal(again.predict(NEW_X[X.columns[::-1]]), model.predict(NEW_X))


def test_kinds_without_weight_are_left_out(monkeypatch):
    monkeypatch.setattr(stacking, "regression_weights", lambda *_: np.array([0, 0.6, 0.4, 1e-9]))
    model = jaxnn.fit_regressor(X, Y)
    assert model.net.parameter_count == 10 * ((7 * 16 + 17) + (7 * 10 + 11 * 10 + 11))
    assert np.sqrt(np.mean((model.predict(NEW_X) - NEW_Y) ** 2)) < 1.1 * NOISE


def test_heavier_rows_pull_harder():
    heavy = np.arange(400) % 2 == 0
    model = jaxnn.fit_regressor(X, Y + heavy, sample_weight=np.where(heavy, 9, 1))
    assert np.mean(model.predict(NEW_X) - NEW_Y) == pytest.approx(0.9, abs=0.05)


def test_calling_the_model_matches_a_frames_columns_too(model):
    np.testing.assert_allclose(model(X.iloc[:5, ::-1]), model.predict(X[:5]), rtol=1e-6)


def test_regressors_combine_in_their_own_units(model):
    with pytest.raises(ValueError, match="transfer='linear'"):
        jaxnn.combine([model, model], [0.25, 0.75])
    both = jaxnn.combine([model, model], [0.25, 0.75], transfer="linear")
    np.testing.assert_allclose(both.predict(X[:5]), model.predict(X[:5]), rtol=0, atol=0.2)


def test_a_constant_target_is_predicted_exactly():
    assert (jaxnn.fit_regressor(X, np.full(400, 0.1)).predict(NEW_X) == 0.1).all()


def test_one_member_is_one_plain_network():
    single = jaxnn.fit_regressor(X, Y, members=1)
    assert single.net in [each.net for each in candidates(360, 6, 1)]
    assert np.sqrt(np.mean((single.predict(NEW_X) - NEW_Y) ** 2)) < 1.3 * NOISE


def test_an_own_network_and_trainer_fit_several_named_outputs():
    x = 1.7e9 + np.arange(50.0)
    y = pd.DataFrame({"up": 2 * (x - x[0]), "down": 7 - (x - x[0]) / 1e3})
    model = jaxnn.fit_regressor(x, y, net=jaxnn.Dense(1, 2), trainer=jaxnn.LevenbergMarquardt())
    assert model.output_names == ("up", "down")
    np.testing.assert_allclose(model.predict(x), y, atol=1e-4)
    np.testing.assert_allclose(model(x[:, None]), y, atol=1e-4)
    # 1.7e9 is a float32, and the offset, 24.5 further on, is not.
    np.testing.assert_allclose(jax.jit(lambda m, x: m(x))(model, x[:1, None]), y[:1], atol=1e-4)


def test_probabilities_are_calibrated_and_labels_are_the_users(classifier):
    x, labels, chance = labelled(2000, 1)
    probabilities = classifier.predict_proba(x)
    assert classifier.classes.tolist() == ["$no$", "yes"]
    assert log_loss(labels, probabilities) < log_loss(labels, chance) + 0.03
    assert np.mean(classifier.predict(x) == labels) == pytest.approx(
        probabilities.max(1).mean(), abs=0.04
    )


def test_the_plots_show_the_data(model, classifier):
    points = plot.predicted_against_actual(model, NEW_X, NEW_Y).collections[0].get_offsets()
    np.testing.assert_array_equal(points, np.column_stack([NEW_Y, model.predict(NEW_X)]))
    points = plot.residuals(model, NEW_X, NEW_Y).collections[0].get_offsets()
    np.testing.assert_array_equal(points[:, 1], NEW_Y - model.predict(NEW_X))
    ax = plot.confusion_matrix(classifier, *labelled(2000, 1)[:2])
    assert sum(int(text.get_text()) for text in ax.texts) == 2000
    assert ax.get_yticklabels()[0].get_text() == r"\$no\$"


@pytest.mark.parametrize(("rows", "inputs"), [(60_000, 784), (1_000_000, 8)])
def test_wide_or_long_data_gets_a_first_order_trainer(rows, inputs):
    assert not any(each.trainer.full_batch for each in candidates(rows, inputs, 10))


@pytest.mark.parametrize("interrupt", [False, True])
def test_a_fit_that_overfits_goes_back_to_its_best_checkpoint(monkeypatch, interrupt):
    def train_until_pressed(*arguments, **options):
        for runs in train_members(*arguments, **options):
            if interrupt and runs.epochs.max() == 1000:
                raise KeyboardInterrupt
            yield runs

    monkeypatch.setattr(cross_training, "train_members", train_until_pressed)
    x, noise = np.split(np.random.default_rng(0).normal(size=(600, 6)), [5], axis=1)
    options = {"net": jaxnn.mlp([5, 32, 1]), "trainer": optax.adam(0.01), "epochs": 1000}
    with pytest.warns(UserWarning, match="interrupted") if interrupt else contextlib.nullcontext():
        model = jaxnn.fit_regressor(x[:80], (x[:, :1] + noise)[:80, 0], **options)
    assert "early_stop" in repr(model)
    assert np.std(model.predict(x[80:]) - x[80:, 0]) < 0.5


@pytest.mark.parametrize(("epochs", "gives_up"), [(None, True), (120, False)])
def test_second_order_steps_end_when_they_overfit_unless_the_caller_sets_the_epochs(
    monkeypatch, epochs, gives_up
):
    limits = []

    def counting(*arguments, **options):
        for runs in train_members(*arguments, **options):
            limits.append(runs.epochs.max())
            yield runs

    monkeypatch.setattr(cross_training, "train_members", counting)
    noise = np.random.default_rng(0).normal(size=400)
    jaxnn.fit_regressor(X, noise, net=jaxnn.mlp([6, 10, 10, 1]), epochs=epochs)
    assert 30 < limits[-1] <= 120
    assert (limits[-1] < 120) == gives_up


def test_ctrl_c_between_two_kinds_of_network_keeps_the_finished_one(monkeypatch):
    presses = iter([False, True])

    def train_until_pressed(*arguments, **options):
        if next(presses):
            raise KeyboardInterrupt
        return train_members(*arguments, **options)

    monkeypatch.setattr(cross_training, "train_members", train_until_pressed)
    with pytest.warns(UserWarning, match="interrupted"):
        model = jaxnn.fit_regressor(X, Y)
    assert "100%  6-1 purelin" in repr(model)


def test_ctrl_c_within_training_keeps_the_work_and_warns_at_the_call(monkeypatch):
    chunks = []

    def run_until_pressed(*arguments):
        chunks.append(arguments)
        if len(chunks) == 7:
            raise KeyboardInterrupt
        run_chunk(*arguments)

    run_chunk = driver._run
    monkeypatch.setattr(driver, "_run", run_until_pressed)
    with pytest.warns(UserWarning, match="Fitting was interrupted") as caught:
        model = jaxnn.fit_regressor(X, Y, net=jaxnn.mlp([6, 16, 1]))
    assert caught[0].filename == __file__
    assert np.sqrt(np.mean((model.predict(NEW_X) - NEW_Y) ** 2)) < 2 * NOISE


def test_the_effective_parameters_are_those_of_the_kept_weights(monkeypatch):
    reports = []

    def recording(*arguments, **options):
        for runs in train_members(*arguments, **options):
            np.testing.assert_array_equal(runs.best_epoch, runs.epochs)
            reports.append((runs.last_params[0]["weight"], runs.details["effective_parameters"]))
            yield runs

    monkeypatch.setattr(cross_training, "train_members", recording)
    model = jaxnn.fit_regressor(X, Y, net=jaxnn.mlp([6, 16, 1]))
    gamma = next(g for w, g in reports if np.array_equal(w, model.params[0]["weight"]))
    assert f" {np.median(gamma):.0f} effective parameters" in model.summary


def test_whole_numbers_that_may_be_codes_are_pointed_out(model):
    coded = jaxnn.fit_regressor(X.assign(same=np.arange(400) % 30), Y, net=jaxnn.mlp([6, 1]))
    assert "Read as amounts: 'same'. Declare any codes as categories." in coded.summary
    assert "amounts" not in model.summary


def test_each_row_is_held_out_once_and_classes_are_spread():
    labels = np.repeat([0, 1], [90, 13])
    folds = held_out_rows(labels, 3, 10, np.random.default_rng(0))
    assert sorted(np.concatenate(folds)) == list(range(103))
    assert {labels[rows].sum() for rows in folds} == {1, 2}


def test_copied_rows_change_neither_the_fit_nor_the_intervals(model):
    copied = jaxnn.fit_regressor(pd.concat([X] * 4), np.tile(Y, 4))
    np.testing.assert_array_equal(copied.predict_interval(NEW_X), model.predict_interval(NEW_X))


def test_overconfidence_alone_does_not_count_against_a_checkpoint():
    random = np.random.default_rng(0)
    logit = random.normal(0, 2, 20_000)
    chance = 1 / (1 + np.exp(-logit))
    labels = random.random(20_000) < chance
    loss = calibrated_loss(np.c_[0 * logit, 5 * logit], np.c_[~labels, labels], np.ones(20_000))
    assert loss == pytest.approx(log_loss(labels, chance), abs=1e-3)


def test_stacking_weighs_independent_errors_by_their_precision():
    errors = np.random.default_rng(0).normal(size=(2, 20_000, 1)) * [[[1]], [[2]]]
    assert regression_weights(errors, 0, np.ones(20_000)) == pytest.approx([0.8, 0.2], abs=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y[:-1]}, "x has 400 rows but y has 399"),
        ({"y": np.r_[Y[:-1], np.inf]}, "y holds inf at row 399"),
        ({"y": Y * np.nan}, "y has no values"),
        ({"groups": np.arange(399)}, "one for each of the 400 rows"),
        ({"groups": np.ones(400)}, "groups needs at least 2 different groups"),
        ({"groups": np.arange(400) // 398}, "one has 398 of 400 rows"),
        ({"groups": np.arange(400), "split_by": "time"}, "Pass one"),
        ({"split_by": "group"}, "Choose from: time, random"),
        ({"x": X[:1], "y": Y[:1]}, "needs two rows"),
        ({"net": jaxnn.mlp([5, 1])}, "needs 6 inputs"),
        ({"net": jaxnn.mlp([6, 1], output="logsig")}, "need a linear output"),
        ({"x": X.sort_values("time"), "y": pd.Series(Y)}, r"y.loc\[x.index\]"),
        ({"members": 0}, "members must be"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        jaxnn.fit_regressor(**{"x": X, "y": Y} | change)


def test_the_public_tables_fit_with_their_gaps(shared_data):
    cars = pd.read_csv(shared_data / "auto_mpg" / "auto-mpg.data", sep=r"\s+", header=None)
    with pytest.raises(ValueError, match="Column 8 of x .* free text"):
        jaxnn.fit_regressor(cars.drop(columns=0), cars[0])
    model = jaxnn.fit_regressor(cars.drop(columns=[0, 8]), cars[0], net=jaxnn.mlp([7, 1]))
    assert "6 missing cells in '3'" in model.summary
    assert np.std(model.predict(cars) - cars[0]) == pytest.approx(3.3, abs=0.05)
