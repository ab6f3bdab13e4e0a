import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import jaxnn
from benchmarks import systems
from jaxnn import plot
from jaxnn.identification import _closing, _horizons
from jaxnn.identification._corrections import Correction, Form
from jaxnn.identification._horizons import with_drift
from jaxnn.identification._lags import Lags, candidate_lags
from jaxnn.identification._pieces import Pieces
from jaxnn.identification._policy import FOLDS
from jaxnn.models._intervals import ErrorSample, half_width_ahead

NOISE = 0.02


def record(ticks, seed):
    """Two inputs and two outputs, with a dead time and a saturation. Returns (u, y, clean y)."""
    random = np.random.default_rng(seed)
    u = random.uniform(-1, 1, (ticks + 50, 2))
    first = lfilter([0, 0, 0, 0.5], [1, -0.7], np.tanh(2 * u[:, 0]))
    clean = np.column_stack([first, 100 + lfilter([0.5], [1, -0.5], u[:, 1] + first)])[50:]
    frames = (
        pd.DataFrame(u[50:], columns=["valve", "heat"]),
        pd.DataFrame(random.normal(clean, NOISE), columns=["level", "$T$"]),
    )
    return *frames, clean


FIXED = {"input_delays": [0, 3], "feedback_delays": [1], "neurons": 4, "penalty": 0.1}
U, Y, CLEAN = record(610, 9)
PAST, U, Y, CLEAN = (U[:10], Y[:10]), U[10:], Y[10:], CLEAN[10:]


@pytest.fixture(scope="module")
def model():
    u, y, _ = zip(record(500, 0), record(230, 1), strict=True)
    return jaxnn.fit_dynamics(list(u), list(y), **FIXED)


def timed(frame):
    return frame.set_axis(pd.to_datetime(frame.index, unit="s"))


def rmse(errors):
    return np.sqrt(np.mean(np.asarray(errors) ** 2))


def test_a_free_run_follows_the_system_more_closely_than_the_noise(model):
    run = model.free_run(U, past=PAST)
    assert (run.shape, run.dtype) == ((600, 2), np.float64)
    assert rmse(run - CLEAN) < NOISE / 2


def test_printing_shows_the_equation_and_both_errors(model):
    text = repr(model)
    assert "[level, $T$](t) = f([valve, heat](t), [valve, heat](t-3), [level, $T$](t-1))" in text
    assert "one step ahead" in text
    assert "in free run, 129 to 497 ticks ahead" in text


def test_the_band_covers_its_share(model):
    _, low, high = model.forecast(U, past=PAST, level=0.9)
    assert np.mean((low <= Y) & (high >= Y)) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("ahead", [1, 4])
def test_no_output_newer_than_ahead_and_no_future_input_leaks(model, ahead):
    before = model.predict(U, Y, past=PAST, ahead=ahead)
    later = (np.arange(600) >= 300)[:, None]
    for (u, y), first_affected in [((U, Y + later), 300 + ahead), ((U + later / 9, Y), 300)]:
        changed = (model.predict(u, y, past=PAST, ahead=ahead) != before).any(axis=1)
        assert np.argmax(changed) == first_affected


def test_k_steps_ahead_is_a_free_run_from_k_steps_back(model):
    run = model.free_run(U[97:101], past=(U[:97], Y[:97]))
    np.testing.assert_allclose(model.predict(U, Y, past=PAST, ahead=4)[100], run[-1], rtol=1e-12)


def test_stepping_equals_the_whole_run_with_and_without_measurements(model):
    free, corrected = model.start(PAST), model.start(PAST)
    steps = [free.step(row) for row in U.to_numpy()[:20]]
    np.testing.assert_allclose(steps, model.free_run(U, past=PAST)[:20], rtol=1e-12)
    steps = [corrected.step(U.iloc[t, ::-1], Y.iloc[t]) for t in range(20)]
    np.testing.assert_allclose(steps, model.predict(U, Y, past=PAST)[:20], rtol=1e-12)


LOST = Y.mask(np.random.default_rng(0).random(Y.shape) < 0.3)


def test_a_step_and_a_prediction_coast_over_each_lost_output_alone(model):
    one = model.replace(params=jax.tree.map(lambda a: np.repeat(a[:1], len(a), 0), model.params))
    filled, plant = LOST[:20].copy(), one.start(PAST)
    for t, row in enumerate(U.to_numpy()[:20]):
        own = one.predict(U[: t + 1], filled[: t + 1].fillna(0), past=PAST)[-1]
        filled.iloc[t] = np.where(filled.iloc[t].isna(), own, filled.iloc[t])
        np.testing.assert_allclose(plant.step(row, LOST.to_numpy()[t]), own, rtol=1e-12)
    for ahead in (1, 4):
        found, wanted = (
            one.predict(U[:20], y, past=PAST, ahead=ahead) for y in (LOST[:20], filled)
        )
        np.testing.assert_allclose(found, wanted, rtol=1e-12)


def test_a_past_that_ends_in_an_outage_is_a_free_run_from_before_it(model):
    u, y = U[:100].to_numpy(copy=True), np.ma.masked_array(Y[:100], copy=True)
    u[50], y[90:] = np.nan, np.ma.masked
    wanted = model.free_run(U[90:120], past=(U[:90], Y[:90]))[10:]
    np.testing.assert_allclose(model.free_run(U[100:120], past=(u, y)), wanted, rtol=1e-12)
    every_other = Y[:100].mask(Y[:100].index.to_series() % 2 == 0, axis=0)
    assert rmse(model.free_run(U[100:120], past=(U[:100], every_other)) - CLEAN[100:120]) < NOISE


def test_outputs_that_are_never_measured_together_are_both_learned():
    u, y, _ = zip(record(500, 0), record(230, 1), strict=True)
    for each in y:
        each.iloc[1::2, 0] = each.iloc[::2, 1] = np.nan
    model = jaxnn.fit_dynamics(list(u), list(y), **FIXED)
    run, low, high = model.forecast(U, past=PAST, level=0.9)
    assert rmse(run - CLEAN) < NOISE / 2
    assert np.mean((low <= Y) & (high >= Y)) > 0.85


@pytest.mark.parametrize(("target", "call"), [("train_members", 5), ("evaluate_members", 1)])
def test_ctrl_c_gives_the_best_model_so_far(target, call, monkeypatch):
    module, calls = _closing if target == "train_members" else _horizons, itertools.count(1)
    real = getattr(module, target)

    def interrupted(*arguments):
        if next(calls) == call:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(module, target, interrupted)
    u, y, _ = zip(record(500, 0), record(230, 1), strict=True)
    with pytest.warns(UserWarning, match="interrupted"):
        model = jaxnn.fit_dynamics(list(u), list(y), **FIXED)
    assert "best model so far" in model.summary
    assert rmse(model.free_run(U, past=PAST) - CLEAN) < NOISE
    calls, call = itertools.count(1), 1
    monkeypatch.setattr(_closing, "train_members", interrupted)
    with pytest.raises(KeyboardInterrupt):
        jaxnn.fit_dynamics(list(u), list(y), **FIXED)


def test_a_frame_of_forecasts_has_a_column_for_each_output(model):
    frame = model.forecast_frame(U, past=PAST)
    for name, part in zip(["forecast", "low", "high"], model.forecast(U, past=PAST), strict=True):
        pd.testing.assert_frame_equal(frame[name], pd.DataFrame(part, U.index, Y.columns))


def test_a_step_takes_plain_numbers_in_any_form_and_refuses_the_rest(model):
    u, y = [1, 0], [0.5, 100.0]
    forms = [(u, y), (tuple(u), np.array(y)), ({"heat": 0, "valve": 1}, y), (np.float32(u), [y])]
    plants = [model.start(PAST) for _ in forms]
    for plant, row in zip(plants, forms, strict=True):
        plant.step(*row)
    for bad, message in [([np.nan, 0], "u holds nan"), ([1], "u has shape"), (U[:2], "one tick")]:
        with pytest.raises(ValueError, match=message):
            plants[0].step(bad)
    wanted = model.predict([u, u], [y, y], past=PAST)[1]
    np.testing.assert_allclose([plant.step(u) for plant in plants], [wanted] * 4, rtol=1e-12)


def test_it_is_the_same_after_saving_and_with_columns_in_another_order(model, tmp_path):
    jaxnn.save(model, tmp_path / "model")
    again = jaxnn.load(tmp_path / "model").free_run(
        U.iloc[:, ::-1], past=[p.iloc[:, ::-1] for p in PAST]
    )
    np.testing.assert_array_equal(again, model.free_run(U, past=PAST))


def unstable(model, members):
    """The model with the linear feedback of some members made explosive."""
    params = jax.tree.map(np.array, model.params)
    params[0][-1]["weight"][members, 0, -2] = 30
    return model.replace(params=params)


def test_members_that_blow_up_never_reach_the_prediction(model):
    assert rmse(unstable(model, [0, 1]).free_run(U, past=PAST) - CLEAN) < NOISE


def test_a_diverging_simulation_says_at_which_step(model):
    broken = unstable(model, slice(None))
    with pytest.raises(jaxnn.DivergenceError, match=r"diverges at step \d") as caught:
        broken.free_run(U, past=PAST)
    assert np.isfinite(broken.free_run(U[: caught.value.step], past=PAST)).all()
    plant = broken.start(PAST)
    with pytest.raises(jaxnn.DivergenceError, match=f"at step {caught.value.step}"):
        [plant.step(row) for row in U.to_numpy()]


def test_the_plots_show_the_run_and_the_correlations(model):
    lines = plot.free_run(model, U, Y, past=PAST, output="$T$").lines
    np.testing.assert_array_equal(lines[1].get_ydata(), model.free_run(U, past=PAST)[:, 1])
    errors = (Y - model.predict(U, Y, past=PAST)).level
    own, *_ = plot.residual_correlations(model, U, Y, past=PAST).lines
    assert own.get_ydata()[0] == pytest.approx(errors.autocorr(), abs=0.01)
    errors = (LOST - model.predict(U, LOST, past=PAST)).level
    own, *_ = plot.residual_correlations(model, U, LOST, past=PAST).lines
    assert own.get_ydata()[0] == pytest.approx(errors.autocorr(), abs=0.03)
    errors = (LOST - model.free_run(U, past=PAST)).level.dropna()
    assert plot.free_run(model, U, LOST, past=PAST).get_title() == f"RMSE {rmse(errors):.3g}"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.free_run(U, past=(U[:2], Y[:2])), "past has 2 ticks, but 3 are needed"),
        (lambda m: m.free_run(U), r"Pass past=\(u, y\)"),
        (lambda m: m.free_run(U, past=(U[:5], Y[:6])), "past u has 5 ticks but past y has 6"),
        (lambda m: m.free_run(U[["valve"]], past=PAST), r"lacks the columns \['heat'\]"),
        (lambda m: m.predict(U), "use free_run"),
        (lambda _: jaxnn.fit_dynamics(U, Y[1:]), "u has 600 ticks but y has 599"),
        (lambda _: jaxnn.fit_dynamics(U, Y.assign(level=np.nan)), "level has no values"),
        (lambda _: jaxnn.fit_dynamics(U, Y.assign(level=np.inf)), "y holds inf at row 0"),
        (lambda _: jaxnn.fit_dynamics(U[::-1], Y[::-1]), "u is not sampled evenly"),
        (lambda m: m.free_run(U.drop(50), past=PAST), "u has a gap at row 40"),
        (lambda m: m.free_run(U.drop(50).reindex(U.index), past=PAST), "row 40, column 'valve'"),
        (lambda m: m.free_run(U, past=(U[:9].drop(17), Y[:9].drop(17))), "1 ticks since its last"),
        (lambda m: m.free_run(U, past=(U[:3], Y[:3].shift())), "2 measured ticks, but 3"),
        (lambda _: jaxnn.fit_dynamics(U[:-5], Y[5:]), "index 10 in u but 15 in y"),
        (lambda _: jaxnn.fit_dynamics(U, Y, input_delays=3), r"Pass \[3\] or range\(1, 4\)"),
        (lambda m: m.free_run(timed(U[9:]), past=(timed(U), timed(Y))), "has a gap at row 600"),
        (lambda _: jaxnn.fit_dynamics(U, Y, feedback_delays=[0, 1]), "feedback_delays.*at least 1"),
        (lambda _: jaxnn.fit_dynamics([U[:30], U[:3]], [Y[:30], Y[:3]], **FIXED), "leave 27 "),
        (lambda _: jaxnn.fit_dynamics(U, Y, net=jaxnn.mlp([2, 2])), "net must have a state"),
    ],
)
def test_bad_input_is_named(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)


def test_a_default_fit_follows_the_system_more_closely_than_the_noise():
    random = np.random.default_rng(0)
    u = random.uniform(-1, 1, 500)
    clean = lfilter([0, 0, 0.4], [1, -0.6], np.tanh(2 * u))
    past = u[:300], random.normal(clean[:300], NOISE)
    model = jaxnn.fit_dynamics(*past, progress=False)
    assert rmse(model.free_run(u[300:], past=past) - clean[300:]) < NOISE


@pytest.mark.slow
def test_a_default_fit_of_an_integrating_plant_holds_at_another_level():
    (u, y), (new_u, new_y) = (systems.record(systems.carriage, 8000, 0, seed) for seed in (0, 1))
    model, new_y = jaxnn.fit_dynamics(u, y, progress=False), new_y + 10 * y.std()
    run = model.free_run(new_u[50:1000], past=(new_u[:50], new_y[:50]))
    assert rmse(run - new_y[50:1000]) < 0.05 * y.std()


def test_the_search_finds_a_dead_time_and_beats_the_noise():
    (u, y), (new_u, new_y) = (systems.record(systems.dead_time, 500, 0.05, seed) for seed in (0, 1))
    model = jaxnn.fit_dynamics(u, y, feedback_delays=[1, 2], neurons=4, penalty=3, members=4)
    assert (
        rmse(model.free_run(new_u[50:], past=(new_u[:50], new_y[:50])) - new_y[50:])
        < 0.08 * y.std()
    )
    table = pd.DataFrame({"valve": new_u, "level": new_y})
    with pytest.raises(ValueError, match="with the input first"):
        model.free_run(table.valve[50:], past=(table.level[:50], table.valve[:50]))
    alike = table.valve[50:].rename("value"), (new_u[:50], table.level[:50].rename("value"))
    assert len(model.free_run(alike[0], past=alike[1])) == 450


@pytest.mark.parametrize(
    ("system", "needed"),
    [(systems.dead_time, {30}), (systems.echoes, {20, 43}), (systems.long_memory, set(range(35)))],
)
def test_some_candidate_holds_the_delays_that_matter(system, needed):
    u, y = ((v - v.mean())[:, None] / v.std() for v in systems.record(system, 2000, 0.05, 3))
    found = candidate_lags([(u, y)], 50)
    assert any(needed <= set(lags.inputs) for lags in found)
    assert max(lags.longest for lags in candidate_lags([(u, y)], 25)) <= 25


def test_a_series_without_input_is_forecast():
    wave = np.sin(0.3 * np.arange(400))
    model = jaxnn.fit_dynamics(
        None, wave[:300], feedback_delays=[1, 2], neurons=2, penalty=3, members=2
    )
    np.testing.assert_allclose(model.free_run(steps=100, past=wave[:300]), wave[300:], atol=1e-3)


def test_an_elman_network_runs_its_state_in_from_the_past():
    u = np.random.default_rng(0).uniform(-1, 1, 400)
    y = lfilter([0.3], [1, -0.7], u)
    model = jaxnn.fit_dynamics(
        u[:300], y[:300], net=jaxnn.elman([1, 2, 1]), max_lag=20, penalty=0.1, members=2
    )
    assert rmse(model.free_run(u[300:], past=(u[:300], y[:300])) - y[300:]) < 0.02 * y.std()


@pytest.mark.parametrize("linear_input", [False, True])
def test_the_trained_coordinates_fold_into_an_equal_plain_narx(float64, linear_input):
    random, u = np.random.default_rng(0), U.to_numpy()
    correction = Correction.of(
        [(u, CLEAN - CLEAN.mean(0))], Form(Lags((0, 3), (2,)), 3, linear_input=linear_input)
    )
    params = jax.tree.map(lambda a: random.normal(a, 0.01), correction.start(1, random))
    folded = correction.folded(params, Lags((0, 1, 3), (1, 2)), neurons=5)
    pairs = (
        (correction.net, params),
        (jaxnn.narx([2, 5, 2], (0, 1, 3), (1, 2), bypass=True), folded),
    )
    first, second = (
        net.simulate(jax.tree.map(lambda a: a[0], each), u[:30])[1] for net, each in pairs
    )
    np.testing.assert_allclose(first, second, atol=1e-10)


def test_an_integrating_plant_is_noticed_and_modelled_alike_at_any_level(float64):
    u, y = (signal[:, None] for signal in systems.record(systems.carriage, 8000, 0, 0))
    lags = Lags((1,), (1, 2))
    assert Correction.of([(u, y)], Form(lags, 3)).may_integrate
    assert not Correction.of([(U.to_numpy(), CLEAN)], Form(lags, 3)).may_integrate
    correction = Correction.of([(u, y)], Form(lags, 3, integrating=True))
    params = jax.tree.map(lambda a: a[0] + 0.1, correction.start(1, np.random.default_rng(0)))
    low, high = (
        correction.net.simulate(params, u[:50], state=(u[:1], np.full((2, 1), level)))[1]
        for level in (0, 5)
    )
    np.testing.assert_allclose(high - low, 5, atol=1e-6)


def test_a_linear_input_acts_in_proportion_at_any_size(float64):
    u, y = (signal[:, None] for signal in systems.record(systems.duffing, 300, 0.02, 0))
    correction = Correction.of([(u, y)], Form(Lags((0, 1), (1, 2)), 3, linear_input=True))
    params = jax.tree.map(lambda a: a[0] + 0.5, correction.start(1, np.random.default_rng(0)))
    rest, small, large = correction.net.simulate(params, np.reshape([0, 1, 50], (3, 1, 1)))[1]
    np.testing.assert_allclose(large - rest, 50 * (small - rest))


def test_the_band_of_an_integrating_plant_grows_in_proportion_past_one_stretch():
    pieces = Pieces.cut([(np.zeros((802, 1)), np.zeros((802, 1)))], 2, None, None)
    errors = map(ErrorSample.of, with_drift([np.ones((100, 1))] * 11, pieces))
    widths = half_width_ahead(list(errors), 1000, 0.9)[:, 0]
    np.testing.assert_allclose(widths[[0, 63, 127, 999]], [1, 1, 2, 1000 / 64])


def test_every_fold_of_a_short_series_has_ticks_to_validate_on():
    pieces = Pieces.cut([(np.zeros((144, 0)), np.zeros((144, 1)))], 13, horizon=20, longest=4096)
    for _, validation in pieces.problems(None, 0.0, range(FOLDS), FOLDS):
        assert np.count_nonzero(validation.weight) >= 16


def test_pieces_count_every_tick_once_and_never_cross_records():
    records = [
        (np.zeros((n, 1)), 1e5 * i + np.arange(n)[:, None]) for i, n in enumerate([9000, 40])
    ]
    pieces = Pieces.cut(records, lead=5, horizon=None, longest=4096)
    counted = np.concatenate([pieces.y[pieces.held_out(fold, FOLDS)] for fold in range(FOLDS)])
    np.testing.assert_array_equal(
        np.sort(counted, axis=0), np.concatenate([y[5:] for _, y in records])
    )
    assert np.abs(np.diff(pieces.y, axis=1)).max() == 1


def test_lost_outputs_stay_out_of_the_regressions_and_the_pieces():
    u, y = np.zeros((400, 1)), np.random.default_rng(0).normal(size=(400, 1))
    y[[1, 100, 102, 300]] = np.nan
    taps, targets = Lags((0,), (1, 2)).regression([(u, y)])
    windows = np.lib.stride_tricks.sliding_window_view(y[:, 0], 3)
    complete = windows[~np.isnan(windows).any(axis=1)]
    assert sorted(np.c_[taps[:, :0:-1], targets].tolist()) == sorted(complete.tolist())
    pieces = Pieces.cut([(u, y)], lead=2, horizon=None, longest=4096)
    np.testing.assert_array_equal(np.flatnonzero(~pieces.counted), [0, 1, 2, 3, 100, 102, 300])


def test_a_simulator_runs_on_its_present_weights(model):
    edited = jax.tree.map(np.copy, model)
    assert edited.free_run(U, past=PAST).std(axis=0).min() > 0.1
    for leaf in jax.tree.leaves(edited.params):
        leaf *= 0
    assert edited.free_run(U, past=PAST).std(axis=0).max() < 1e-9
