"""Whole studies, with real training."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error

import jaxnn
from jaxnn import initializers as init
from jaxnn.comparison import _scoring


def test_identical_arms_differ_by_exactly_zero_and_a_bad_one_is_found(compare):
    arms = {"a": init.uniform(0.5), "b": init.uniform(0.5), "stuck": init.uniform(1e-12)}
    report = compare(initializers=arms, epochs=10)
    same, *others = report.pairs.itertuples()
    assert (same.difference, same.low, same.high, same.verdict) == (0, 0, 0, "equivalent")
    assert [pair.verdict for pair in others] == ["better", "better"]
    assert (report.winner, report.unbeaten) == (None, ["a", "b"])
    assert report.conclusion.startswith("No winner. Unbeaten: a and b. These are equivalent")


def test_a_steady_loser_without_a_verdict_is_pointed_out(compare):
    report = compare(splits=12).analyze(level=0.99999)
    assert (report.pairs.verdict[1], report.pairs.wins[1]) == ("inconclusive", 12)
    assert "huge lost to another in all 12 splits" in str(report)


def test_a_replayed_run_has_its_score_in_the_callers_units(report, arguments):
    row = report.runs.iloc[7]
    run = report.replay(row)
    assert run.validation_loss == pytest.approx(row.validation_loss, rel=1e-4)

    x, y = arguments["x"], arguments["y"]
    train, _, test = report.splits[row.split]
    first, last = jax.device_get(run.params)
    z = (x[test] - x[train].mean(axis=0)) / x[train].std(axis=0)
    scaled = np.tanh(z @ first["weight"].T + first["bias"]) @ last["weight"][0] + last["bias"]
    errors = scaled * y[train].std() + y[train].mean() - y[test]
    assert row.score == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)


def test_the_frames_follow_from_the_trials(report):
    means = report.trials.groupby(["initializer", "split", "learning_rate"]).validation_loss.mean()
    tuned = report.runs.groupby(["initializer", "split"]).learning_rate.first()
    assert tuned.tolist() == means.unstack().idxmin(axis=1).tolist()

    scores = report.runs.pivot_table("score", "split", "initializer")
    differences, pair = scores["a"] - scores["huge"], report.pairs.iloc[1]
    assert pair.difference == pytest.approx(differences.mean())
    assert pair.standard_error == pytest.approx(differences.std() * np.sqrt(1 / 6 + 12 / 48))
    np.testing.assert_allclose(report.summary.score, scores.mean())
    assert "grid's edge" in str(report)


def test_an_arms_place_and_the_datas_form_change_nothing(report, compare, arguments, compilations):
    other = compare(
        x=pd.DataFrame(arguments["x"], columns=["p", "q"], index=np.arange(60)[::-1]),
        y=arguments["y"][:, None].tolist(),
        initializers=dict(reversed(arguments["initializers"].items())),
    )
    np.testing.assert_array_equal(other.summary.score[::-1], report.summary.score)
    assert not compilations


def test_test_rows_have_no_say_in_training_or_tuning(report, compare, arguments):
    split = report.splits[0]
    x, y = arguments["x"].copy(), arguments["y"].copy()
    x[split.test] *= 3
    y[split.test] = 0
    columns = ["validation_loss", "loss", "chosen", "best_epoch"]
    spoiled = compare(x=x, y=y).trials.query("split == 0")
    pd.testing.assert_frame_equal(spoiled[columns], report.trials.query("split == 0")[columns])


def test_diverged_runs_are_counted_and_score_as_a_constant(compare, arguments):
    report = compare(learning_rates=[1e4, 1e5])
    assert report.summary.diverged.tolist() == report.summary.runs.tolist() == [12] * 3
    y, (train, _, test) = arguments["y"], report.splits[2]
    constant = np.sqrt(np.mean((y[test] - y[train].mean()) ** 2))
    np.testing.assert_allclose(report.runs.query("split == 2").score, constant, rtol=1e-6)
    assert "36 of 36 runs diverged" in str(report)
    assert set(compare(learning_rates=[0.02, 1e4]).runs.query("initializer == 'a'").status) == {
        "epoch_limit"
    }


def test_an_own_metric_decides_and_another_can_be_chosen_later(report, compare):
    own = compare(metric=mean_absolute_error, margin=2)
    assert (own.runs.score < own.runs.rmse).all()
    assert "test mean_absolute_error" in str(own)
    pd.testing.assert_frame_equal(own.analyze(metric="rmse").pairs, report.pairs)
    assert set(report.analyze(margin=1e4).pairs.verdict) == {"equivalent"}
    assert report.analyze(level=0.99).pairs.high[1] > report.pairs.high[1]


def test_data_sets_networks_and_trainers_are_crossed(report, compare, arguments):
    x, y, net, sgd = (arguments[name] for name in ("x", "y", "net", "trainer"))
    crossed = compare(
        net={"fixed": net, "fitted": lambda inputs, outputs: jaxnn.mlp([inputs, 3, outputs])},
        x={"metres": (x, y), "kilometres": jaxnn.Dataset(x, y / 1000, margin=0.001)},
        y=None,
        trainer=[sgd],
    )
    assert list(crossed.pairs)[:4] == ["dataset", "network", "trainer", "first"]
    part = crossed.select(dataset="metres", network="fitted")
    pd.testing.assert_frame_equal(part.pairs.iloc[:, 3:], report.pairs)
    assert crossed.select(dataset="kilometres", network="fixed").margin == 0.001
    assert crossed.ranks.mean_rank.tolist() == [1.5, 1.5, 3] * 2
    assert crossed.across.wins.tolist() == [0, 2, 2] * 2
    assert "needs 7 data sets" in str(crossed)
    assert crossed.replay(100).loss == pytest.approx(crossed.runs.loss[100], rel=1e-3)
    with pytest.raises(ValueError, match=r"4 settings.*select\(dataset='metres'"):
        crossed.only()


def test_a_sweep_finds_the_scale(arguments):
    options = {name: value for name, value in arguments.items() if name != "initializers"}
    report = jaxnn.sweep_scale(**options | {"epochs": 4}, scales=[30, 1e-6, 0.5])
    assert report.best_scale.iloc[0].tolist() == [0.5, 0.5, 0.5, False]
    assert str(report).startswith("Best scale: 0.5 (95% interval 0.5 to 0.5)")


def test_labels_of_any_kind(compare, arguments):
    labels = np.where(arguments["y"] > np.quantile(arguments["y"], 0.75), "high", "low")

    def missed(true, predicted):
        assert set(predicted) <= {"high", "low"}
        return np.mean(true != predicted)

    report = compare(y=labels, loss="cross_entropy", metric=missed, epochs=60)
    np.testing.assert_array_equal(report.runs.score, report.runs.error_rate)
    assert report.only().baseline == 0.25
    assert report.summary.score[0] < 0.15


def test_a_task_without_a_split_counts_censored_epochs(compare):
    x, y = jaxnn.tasks.xor()
    arms = {"tiny": init.uniform(1e-9), "one": init.uniform(1), "two": init.uniform(2)}
    report = compare(x=x, y=y, initializers=arms, splits=None, seeds=60, goal=0.01, epochs=150)
    runs, summary = report.runs, report.summary
    assert runs.seed.tolist() == list(range(60)) * 3
    assert (runs.loss[runs.reached] <= 0.01).all()
    assert (runs.score == runs.epochs.where(runs.reached, 150)).all()
    assert (summary.reached[0], summary.score[0]) == (0, 150)
    assert summary.reached[1] > 0.5
    differences = runs.score[:60].to_numpy() - runs.score[60:120].to_numpy()
    assert report.pairs.standard_error[0] == pytest.approx(differences.std(ddof=1) / np.sqrt(60))


def test_a_sequence_is_scored_in_free_run_after_its_past(compare):
    u = np.random.default_rng(0).normal(size=200)
    net = jaxnn.time_delay([1, 1], delays=[0, 2])
    report = compare(net=net, x=u, y=7 + u - np.roll(u, 2), warmup=2, epochs=100)
    # A test stretch that started from an empty delay line would be wrong at its first two ticks.
    assert report.summary.score[0] < 1e-3
    assert "windows split 60/20/20 in time" in str(report)


def test_runs_that_diverge_now_and_then_count_against_their_arm(compare):
    class Brittle(init.Initializer):
        def draw(self, key, layer):
            weight, bias = init.uniform(0.5).draw(key, layer)
            return weight, bias + jax.numpy.where(weight[0, 0] > 0.25, np.nan, 0)

    arms = {"brittle": Brittle(), "sound": init.uniform(0.5), "same": init.uniform(0.5)}
    report = compare(initializers=arms, splits=20)
    assert 5 < report.summary.diverged[0] < 30
    assert report.summary.runs.tolist() == [40] * 3
    assert report.pairs.difference[0] > 5


@pytest.mark.parametrize("output", ["linear", jnp.exp])
def test_a_poisson_loss_needs_no_further_code(compare, output):
    def cost(a, t):
        return jnp.exp(a) - t * a  # Negative at these counts.

    poisson = jaxnn.losses.Loss(
        "poisson", cost, likelihood=True, inverse_link=jnp.exp, link=jnp.log
    )
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 2))
    y = random.poisson(np.exp(2.5 + 0.7 * x[:, 0]))
    options = {"net": jaxnn.mlp([2, 1], output=output), "learning_rates": [0.01, 100]}
    report = compare(x=x, y=y, loss=poisson, splits=2, **options)
    train, _, test = report.splits[0]

    row = report.runs.iloc[0]
    (layer,) = jax.device_get(report.replay(row).params)
    z = (x[test] - x[train].mean(axis=0)) / x[train].std(axis=0)
    counts = np.exp(z @ layer["weight"][0] + layer["bias"])
    assert row.rmse == pytest.approx(np.sqrt(np.mean((counts - y[test]) ** 2)), rel=1e-4)
    assert row.test_loss == pytest.approx(np.mean(counts - y[test] * np.log(counts)), rel=1e-4)
    assert report.summary.diverged[0] == 0
    assert report.summary.score[0] < report.only().baseline / 2

    lost, mean = report.trials.query("split == 0 and diverged").iloc[0], y[train].mean()
    assert lost.rmse == pytest.approx(np.sqrt(np.mean((mean - y[test]) ** 2)), rel=1e-5)
    assert lost.test_loss == pytest.approx(np.mean(mean - y[test] * np.log(mean)), rel=1e-5)


def test_scoring_a_few_members_at_a_time_changes_nothing(report, compare, monkeypatch):
    monkeypatch.setattr(_scoring, "_OUTPUTS_AT_ONCE", 60)
    pd.testing.assert_frame_equal(compare().trials, report.trials, rtol=1e-5)
