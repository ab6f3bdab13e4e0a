import _thread
import signal

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import jaxnn
from jaxnn import training
from jaxnn._engine import driver, tiles

NET = jaxnn.mlp([3, 5, 1])
random = np.random.default_rng(0)
X, HELD_X = random.normal(size=(2, 50, 3))
Y, HELD_Y = (np.sin(x[:, 0]) + random.normal(0, 0.5, 50) for x in (X, HELD_X))
START = NET.init(0)


def sgd(rate):
    return jaxnn.Optax(optax.sgd, learning_rate=rate)


def mse(params, x=X, y=Y):
    return np.mean((np.asarray(NET.apply(params, x))[:, 0] - y) ** 2)


def test_the_textbook_backpropagation_step():
    net = jaxnn.mlp([1, 2, 1], hidden="logsig")
    params = (
        {"weight": [[-0.27], [-0.41]], "bias": [-0.48, -0.13]},
        {"weight": [[0.09, -0.17]], "bias": [0.48]},
    )
    assert jaxnn.Model(net, params).predict([[1]]) == pytest.approx(0.446, abs=5e-4)
    run = jaxnn.train(net, params, [[1]], [1 + np.sin(np.pi / 4)], trainer=optax.sgd(0.1), epochs=1)
    found = np.concatenate(
        [layer[name].ravel() for layer in run.params for name in ("weight", "bias")]
    )
    np.testing.assert_allclose(
        found, [-0.265, -0.420, -0.475, -0.140, 0.171, -0.077, 0.732], atol=1e-3
    )


def test_it_equals_a_plain_optax_loop():
    adam, params, losses = optax.adam(0.01), START, []
    state = adam.init(params)

    @jax.jit
    def step(params, state):
        loss, slope = jax.value_and_grad(lambda p: jnp.mean((NET.apply(p, X)[:, 0] - Y) ** 2))(
            params
        )
        updates, state = adam.update(slope, state)
        return optax.apply_updates(params, updates), state, loss

    for _ in range(30):
        params, state, loss = step(params, state)
        losses.append(loss)
    run = jaxnn.train(NET, START, X, Y, epochs=30)
    chex.assert_trees_all_close(run.params, params, atol=1e-5)
    np.testing.assert_allclose(run.history["loss"], losses, rtol=1e-5)
    assert (run.status, run.epochs) == ("epoch_limit", 30)
    assert run.loss == pytest.approx(mse(params), rel=1e-5)


def test_a_short_last_batch_drops_no_row_and_repeats_none():
    # With one-hot inputs, each row trains a weight of its own, by 2·rate/(rows in its batch).
    net, zeros = jaxnn.Dense(10, 1, bias=False), {"weight": np.zeros((1, 10))}
    run = jaxnn.train(net, zeros, np.eye(10), np.ones(10), trainer=sgd(1), epochs=1, batch_size=4)
    np.testing.assert_allclose(np.sort(run.params["weight"][0]), [0.5] * 8 + [1] * 2, rtol=1e-6)
    assert run.history["loss"] == pytest.approx([1])


def test_a_whole_weight_counts_like_a_repeated_row():
    counts = np.arange(50) % 3
    weighted = jaxnn.train(NET, START, X, Y, sample_weight=counts)
    repeated = jaxnn.train(NET, START, X.repeat(counts, axis=0), Y.repeat(counts))
    chex.assert_trees_all_close(weighted.params, repeated.params, atol=1e-4)


def test_early_stopping_returns_the_best_weights():
    run = jaxnn.train(NET, START, X, Y, epochs=5000, validation=(HELD_X, HELD_Y), patience=20)
    curve = run.history["validation_loss"]
    assert (run.status, len(curve)) == ("early_stop", run.best_epoch + 20)
    assert run.best_epoch == curve.argmin() + 1
    assert mse(run.params, HELD_X, HELD_Y) == pytest.approx(curve.min(), rel=1e-5)
    assert run.resume(patience=30).epochs > run.epochs


def test_it_stops_at_the_first_epoch_that_meets_the_goal():
    run = jaxnn.train(NET, START, X, Y, epochs=10**9, goal=0.3)
    assert run.status == "goal"
    assert mse(run.params) <= 0.3 < jaxnn.train(NET, START, X, Y, epochs=run.epochs - 1).loss


def test_a_diverged_run_says_so_and_keeps_finite_weights():
    run = jaxnn.train(NET, START, X, Y, trainer=sgd(100))
    assert run.status == "diverged"
    assert "lower the learning rate" in repr(run)
    chex.assert_tree_all_finite(run.params)


def test_resuming_equals_never_stopping():
    whole = jaxnn.train(NET, START, X, Y, epochs=20, batch_size=16)
    first = jaxnn.train(NET, START, X, Y, epochs=7, batch_size=16)
    resumed = first.resume(13)
    chex.assert_trees_all_equal((resumed.params, resumed.history), (whole.params, whole.history))
    assert first.epochs == 7
    frozen = first.resume(5, trainer=jaxnn.Optax(optax.adam, learning_rate=0))
    chex.assert_trees_all_equal(frozen.params, first.params)


@pytest.fixture
def ctrl_c():
    """A way to press it, also in a background job, where the shell has switched it off."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield _thread.interrupt_main
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_keeps_what_was_done(monkeypatch, ctrl_c):
    whole = jaxnn.train(NET, START, X, Y, epochs=3000, batch_size=16)
    presses = [ctrl_c]

    def assign_and_press(*arguments):
        tiles.assign(*arguments)
        while presses:
            presses.pop()()

    monkeypatch.setattr(driver, "assign", assign_and_press)
    with pytest.warns(UserWarning, match="interrupted"):
        run = jaxnn.train(NET, START, X, Y, epochs=3000, batch_size=16)
    assert run.status == "interrupted"
    assert 0 < run.epochs == len(run.history["loss"]) < 3000
    chex.assert_trees_all_equal(run.resume().params, whole.params)


def test_long_work_shows_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(jaxnn._progress, "QUIET_SECONDS", 0)
    jaxnn.train(NET, START, X, Y, epochs=30, progress=False)
    assert not capsys.readouterr().err
    jaxnn.train(NET, START, X, Y, epochs=30)
    assert "/30" in capsys.readouterr().err


def test_an_optimizer_with_a_line_search_works():
    run = jaxnn.train(
        jaxnn.Dense(3, 1), jaxnn.Dense(3, 1).init(0), X, Y, trainer=optax.lbfgs(), epochs=20
    )
    exact = np.linalg.lstsq(np.column_stack([X, np.ones(50)]), Y)[0]
    np.testing.assert_allclose(run.params["weight"][0], exact[:3], atol=1e-3)


def test_cross_entropy_trains_a_softmax_output_through_its_logits():
    labels, linear, squashed = (
        np.arange(50) % 3,
        jaxnn.mlp([3, 3]),
        jaxnn.mlp([3, 3], output="softmax"),
    )
    runs = [
        jaxnn.train(net, linear.init(0), X, y, loss="cross_entropy")
        for net, y in [(linear, labels), (squashed, np.eye(3)[labels])]
    ]
    chex.assert_trees_all_equal(runs[0].params, runs[1].params)


def test_data_as_people_hold_it_gives_the_same_result():
    clean = jaxnn.train(NET, START, X.astype("float32"), Y[:, None], validation=(HELD_X, HELD_Y))
    frame, held = (pd.DataFrame(x, columns=["a", "b", "c"]) for x in (X, HELD_X))
    framed = jaxnn.train(
        NET, START, frame, Y.tolist(), validation=(held[["c", "a", "b"]], pd.Series(HELD_Y))
    )
    chex.assert_trees_all_equal(framed.history, clean.history)


def test_records_are_matched_by_column_name():
    net, frame = jaxnn.time_delay([3, 1], [1]), pd.DataFrame(X, columns=[*"abc"])
    same, swapped = (
        jaxnn.train(net, net.init(0), [frame, other], [Y, Y], epochs=2)
        for other in (frame, frame[[*"cab"]])
    )
    assert same.loss == swapped.loss


def test_the_pure_loop_runs_under_the_callers_jit_and_vmap():
    job = training.Job(
        training.Problem(NET, jnp.asarray(X), jnp.asarray(Y)[:, None]), batch_size=16
    )

    def final(rate):
        trainer = jax.tree.map(lambda _: rate, sgd(1))
        return training.advance(job, trainer, training.start(job, trainer, START, key=3), 5)

    states, history = jax.jit(jax.vmap(final))(jnp.array([0.01, 0.1]))
    run = jaxnn.train(NET, START, X, Y, trainer=sgd(0.1), epochs=5, batch_size=16, key=3)
    chex.assert_trees_all_close(jax.tree.map(lambda a: a[1], states.params), run.params, atol=1e-6)
    np.testing.assert_allclose(history["loss"][1], run.history["loss"], rtol=1e-5)


def test_a_masked_nan_target_does_not_poison_the_gradient():
    problem = training.Problem(NET, X[:2], np.array([[1], [np.nan]]), weight=np.array([1.0, 0.0]))
    chex.assert_tree_all_finite(jax.jit(jax.grad(problem.cost))(START))


def spoiled(values, index, value):
    values = np.array(values, object if value is None or isinstance(value, str) else float)
    values[index] = value
    return values


LOOP = jaxnn.narx([3, 1], output="logsig")
SQUASHED = {"net": LOOP, "params": LOOP.init(0)}
CLASSES = {"net": jaxnn.mlp([3, 3]), "params": jaxnn.mlp([3, 3]).init(0), "loss": "cross_entropy"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": spoiled(X, (4, 2), np.nan)}, "x holds nan at row 4, column 2"),
        ({"x": pd.DataFrame(spoiled(X, (4, 2), "?"), columns=[*"abc"])}, "row 4, column 'c'"),
        ({"y": spoiled(Y, 9, np.inf)}, "y holds inf at row 9"),
        ({"y": spoiled(Y, 9, None)}, "y holds None at row 9"),
        ({"y": Y[:-1]}, "x has 50 rows but y has 49"),
        ({"x": X[:, :2]}, r"x has shape \(50, 2\), but rows of 3 are needed"),
        ({"x": X.T}, "Transpose it"),
        ({"x": X[:0], "y": Y[:0]}, "is empty"),
        ({"x": X + np.array([0, 1.7e9, 0])}, "Column 1 of x .* float32 cannot resolve"),
        ({"validation": (HELD_X, spoiled(HELD_Y, 1, np.nan))}, "validation y holds nan at row 1"),
        ({"patience": 3}, "Pass validation"),
        ({"loss": "mae"}, "Unknown loss 'mae'. Choose from: mse"),
        ({"batch_size": 0}, "batch_size must be a whole number"),
        ({"trainer": optax.adam}, "trainer must be"),
        ({"sample_weight": -np.ones(50)}, "negative at row 0"),
        ({"net": jaxnn.mlp([3, 5, 1], hidden="hardlim")}, "hard limit hardlim"),
        ({"net": jaxnn.mlp([3, 4, 1])}, r"params\[0\]\['bias'\] has shape \(5,\)"),
        (CLASSES | {"y": spoiled(np.zeros(50), 7, -1)}, "label -1 at row 7"),
        (CLASSES | {"y": spoiled(np.zeros(50), 7, 3)}, "label 3 at row 7"),
        (SQUASHED | {"y": Y > 0, "loss": "cross_entropy"}, "needs logits"),
        (CLASSES | {"y": np.ones((50, 3))}, "no label or probability"),
        (CLASSES | {"y": np.zeros(50), "loss": "mse"}, "pass loss='cross_entropy'"),
        ({"y": np.arange(50) % 3, "loss": "cross_entropy"}, "at row 2"),
    ],
)
def test_bad_input_is_named_before_anything_compiles(change, message, compilations):
    with pytest.raises((ValueError, TypeError), match=message):
        jaxnn.train(**{"net": NET, "params": START, "x": X, "y": Y} | change)
    assert not compilations


def test_a_run_shares_no_array_with_its_caller():
    x, y, held_x = (np.array(each, np.float32) for each in (X, Y, HELD_X))
    options = {"batch_size": 16, "validation": (held_x, HELD_Y)}
    whole, part = (jaxnn.train(NET, START, x, y, epochs=n, **options) for n in (6, 3))
    views = part.last_params, part.trainer_state, part.history
    for array in [x, y, held_x, *(leaf for leaf in jax.tree.leaves(views) if np.ndim(leaf))]:
        array *= 0
    resumed = part.resume(3)
    chex.assert_trees_all_close((resumed.params, resumed.history), (whole.params, whole.history))


def test_a_row_without_weight_may_hold_anything():
    net, wild = jaxnn.mlp([3, 5, 1], jnp.exp), np.vstack([[1e4, -1e4, 1e4], X])
    weighted = jaxnn.train(net, START, wild, np.r_[0, Y], sample_weight=np.arange(51) > 0, epochs=3)
    chex.assert_trees_all_close(
        weighted.params, jaxnn.train(net, START, X, Y, epochs=3).params, atol=1e-6
    )


def test_weights_in_another_order_than_the_rows_are_refused():
    x, weight = pd.DataFrame(X), pd.Series(np.arange(50.0))
    with pytest.raises(ValueError, match=r"sample_weight.loc\[x.index\]"):
        jaxnn.train(NET, START, x, Y, sample_weight=weight[::-1])


def test_a_problem_reads_its_loss_as_train_does():
    net, labels = jaxnn.mlp([3, 2], output="softmax"), np.eye(2)[(Y > 0).astype(int)]
    params = net.init(0)
    expected = -np.log(np.sum(net.apply(params, X) * labels, axis=1)).mean()
    cost = training.Problem(net, X, labels, loss="cross_entropy").cost(params)
    assert float(cost) == pytest.approx(expected, rel=1e-5)


def test_an_own_trainer_may_keep_a_key_and_report_a_vector():
    class RandomWalk(training.Trainer):
        def init(self, params, problem):
            return jax.random.key(1)

        def step(self, params, key, batch):
            return training.Step(params, jax.random.fold_in(key, 0), batch.cost(params))

        def report(self, params, key, problem):
            return {"bias": params[0]["bias"], "draw": jax.random.uniform(key)}

    options = {"seeds": 2, "epochs": 1, "initializers": "nielsen"}
    runs = jaxnn.train_many(NET, X, Y, trainer=RandomWalk(), **options)
    frame = runs.to_frame()
    np.testing.assert_array_equal(np.stack(frame.bias), runs.params[0]["bias"])
    assert (frame.draw == float(jax.random.uniform(jax.random.fold_in(jax.random.key(1), 0)))).all()
